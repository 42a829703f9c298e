"""Tells out-of-memory errors from GPU failures. torch raises most of both as RuntimeError."""

import re

# From torch's two allocators, the CUDA driver, and cuBLAS or cuDNN.
_NO_MEMORY = re.compile("can't allocate memory|out of memory|_ALLOC_FAILED|ALLOCATION_FAILED")
_CUDA = re.compile(r"\b(CUDA|HIP)[ _](driver )?error|cuBLAS|cuDNN|Triton Error", re.IGNORECASE)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(first_error(error), MemoryError) or _message_matches(error, _NO_MEMORY)


def is_cuda_error(error: BaseException) -> bool:
    return _message_matches(error, _CUDA)


def first_error(error: BaseException) -> BaseException:
    """Return the original error, which a failed CUDA graph capture hides behind a second one."""
    while "captur" in str(error) and error.__context__ is not None:
        error = error.__context__
    return error


def _message_matches(error: BaseException, pattern: re.Pattern[str]) -> bool:
    errors = error, first_error(error)
    return any(isinstance(e, RuntimeError) and pattern.search(str(e)) for e in errors)
