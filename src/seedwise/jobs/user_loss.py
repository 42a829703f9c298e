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
        cure = suggestion(function, functions) or f" Its functions are: {listing(functions)}."
        raise SpecError(f'{path} has no function "{function}".{cure}')
    return LossFile(path=path, function=function, fingerprint=_file_fingerprint(source, function))


def load(file: LossFile) -> Callable[..., Any]:
    """Runs the user's file, provided that it is still what the run's identity hashed."""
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
    """A hash of a callable's source and of the values and helper functions that it uses."""
    return _digest(repr(_described(function, set())).encode())


def _described(value: Any, seen: set[int]) -> object:
    """Plain data that stands for a value in a hash, and is the same in every process."""
    if value is None or isinstance(value, str | bytes | int | float | Path | np.generic):
        return repr(value)
    if isinstance(value, list | tuple):
        return [_described(item, seen) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(repr(_described(item, seen)) for item in value)
    if isinstance(value, dict):
        return [(repr(key), _described(item, seen)) for key, item in value.items()]
    if isinstance(value, types.ModuleType):
        return value.__name__
    if hasattr(value, "detach") and hasattr(value, "dtype"):  # a tensor
        return _described(value.detach().cpu().double().numpy(), seen)
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        return array.shape, _digest(repr(array.tolist()).encode())
    if id(value) in seen:
        return "again"
    seen = seen | {id(value)}
    if isinstance(value, functools.partial):
        return _described([value.func, value.args, value.keywords], seen)
    if isinstance(value, types.MethodType):
        return _described([value.__func__, value.__self__], seen)
    if isinstance(value, types.FunctionType) and not _is_installed(value):
        return _described_function(value, seen)
    if isinstance(value, type) and not _is_installed(value):
        members = {k: v for k, v in vars(value).items() if not k.startswith("__") or callable(v)}
        return _described([members, value.__bases__], seen)
    if hasattr(value, "__qualname__"):
        return f"{getattr(value, '__module__', '')}.{value.__qualname__}"
    state = getattr(value, "__dict__", None)
    if state is None or (_is_installed(type(value)) and not callable(value)):
        text = repr(value)
        return type(value).__name__ if " at 0x" in text else text
    return _described([type(value), state], seen)


def _described_function(function: types.FunctionType, seen: set[int]) -> object:
    def parts(code: types.CodeType) -> list[Any]:
        inner = [parts(c) if isinstance(c, types.CodeType) else c for c in code.co_consts]
        return [code.co_code, code.co_names, inner]

    def names(code: types.CodeType) -> set[str]:
        inner = [names(c) for c in code.co_consts if isinstance(c, types.CodeType)]
        return set(code.co_names).union(*inner)

    # The compiled code, not the file: a file may have been edited since it was imported, and two
    # lambdas on one line share their source.
    code, scope = function.__code__, function.__globals__
    used = {name: scope[name] for name in sorted(names(code)) if name in scope}
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return _described(
        [parts(code), function.__defaults__, function.__kwdefaults__, closure, used], seen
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
