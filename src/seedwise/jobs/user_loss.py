"""A user's own loss: finding it, hashing its source, and loading it in a worker."""

import ast
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from seedwise.errors import SpecError, suggestion
from seedwise.wording import listing


class LossFile(BaseModel):
    path: Path
    function: str
    fingerprint: str


def find(reference: str, base: Path) -> LossFile:
    """Locate and check `file.py:function`, without running any of it."""
    name, _, function = reference.rpartition(":")
    if not name or not function.isidentifier():
        raise SpecError(f'loss "{reference}" should have the form "file.py:function".')
    path = (base / Path(name).expanduser()).resolve()
    source = _source(path)
    try:
        tree = ast.parse(source, str(path))
    except SyntaxError as error:
        raise SpecError(f"{path}, line {error.lineno}: {error.msg}.") from error
    defined = {
        node.id if isinstance(node, ast.Name) else getattr(node, "asname", None) or node.name
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.alias)
        or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
    }
    if function not in defined:
        functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
        advice = suggestion(function, functions) or f" Its functions are: {listing(functions)}."
        raise SpecError(f'{path} has no function "{function}".{advice}')
    return LossFile(path=path, function=function, fingerprint=_file_fingerprint(source, function))


def load(file: LossFile) -> Callable[..., Any]:
    """Run the user's file and return its loss function. Raise if it changed since planning."""
    source = _source(file.path)
    if _file_fingerprint(source, file.function) != file.fingerprint:
        raise SpecError(f"{file.path} was edited after this run was planned. Run the study again.")
    module = types.ModuleType(f"_seedwise_loss_{file.fingerprint}")
    module.__file__ = str(file.path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    if str(file.path.parent) not in sys.path:
        sys.path.append(str(file.path.parent))
    exec(compile(source, file.path, "exec"), module.__dict__)
    return getattr(module, file.function)


def fingerprint(function: Callable[..., Any]) -> str:
    """Hash a callable's code, with the values and helper functions that it uses."""
    return _digest(repr(_as_plain_data(function, set())).encode())


def _as_plain_data(value: Any, seen: set[int]) -> object:
    """Convert a value to plain data for hashing. The result is the same in every process."""
    if value is None or isinstance(value, str | bytes | int | float | Path | np.generic):
        return repr(value)
    if isinstance(value, list | tuple):
        return [_as_plain_data(item, seen) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(_as_plain_data(item, seen)) for item in value)
    if isinstance(value, dict):
        return [(repr(key), _as_plain_data(item, seen)) for key, item in value.items()]
    if isinstance(value, types.ModuleType):
        return value.__name__
    if hasattr(value, "detach") and hasattr(value, "dtype"):  # a tensor
        return _as_plain_data(value.detach().cpu().double().numpy(), seen)
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        return array.shape, _digest(repr(array.tolist()).encode())
    if id(value) in seen:
        return "again"
    seen = seen | {id(value)}
    if isinstance(value, functools.partial):
        return _as_plain_data([value.func, value.args, value.keywords], seen)
    if isinstance(value, types.MethodType):
        return _as_plain_data([value.__func__, value.__self__], seen)
    if isinstance(value, types.FunctionType) and not _is_installed(value):
        return _function_as_plain_data(value, seen)
    if isinstance(value, type) and not _is_installed(value):
        members = {k: v for k, v in vars(value).items() if not k.startswith("__") or callable(v)}
        return _as_plain_data([members, value.__bases__], seen)
    if hasattr(value, "__qualname__"):
        return f"{getattr(value, '__module__', '')}.{value.__qualname__}"
    state = getattr(value, "__dict__", None)
    if state is None or (_is_installed(type(value)) and not callable(value)):
        text = repr(value)
        return type(value).__name__ if " at 0x" in text else text
    return _as_plain_data([type(value), state], seen)


def _function_as_plain_data(function: types.FunctionType, seen: set[int]) -> object:
    def code_parts(code: types.CodeType) -> list[Any]:
        inner = [code_parts(c) if isinstance(c, types.CodeType) else c for c in code.co_consts]
        return [code.co_code, code.co_names, inner]

    def used_names(code: types.CodeType) -> set[str]:
        inner = [used_names(c) for c in code.co_consts if isinstance(c, types.CodeType)]
        return set(code.co_names).union(*inner)

    # The compiled code, not the file: a file may have been edited since it was imported, and two
    # lambdas on one line share their source.
    code, scope = function.__code__, function.__globals__
    used = {name: scope[name] for name in sorted(used_names(code)) if name in scope}
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return _as_plain_data(
        [code_parts(code), function.__defaults__, function.__kwdefaults__, closure, used], seen
    )


def _is_installed(value: Any) -> bool:
    """Whether a function or class comes from a library, whose code is named and not hashed."""
    module = inspect.getmodule(value)
    top = getattr(module, "__name__", "").partition(".")[0]
    return top in sys.stdlib_module_names or "-packages" in str(getattr(module, "__file__", ""))


def _source(path: Path) -> bytes:
    try:
        return path.read_bytes().replace(b"\r\n", b"\n")
    except OSError as error:
        raise SpecError(
            f"Cannot read the loss's file {path}: {error.strerror}. "
            "Its path is relative to the study file."
        ) from error


def _file_fingerprint(source: bytes, function: str) -> str:
    return _digest(function.encode() + b"\n" + source)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
