"""A digest of a live object's code and settings, since a class from a notebook has no source file."""

import hashlib
import inspect
from collections.abc import Mapping
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from torch import Tensor

from artbench.plugins.local_code import is_library


def object_digest(root: object) -> str:
    """Covers attributes, the user's bytecode and the variables that it reads, but not the values in tensors."""
    digest, waiting = hashlib.sha256(), [root]
    # Holds each object too, so that no other can take its id.
    seen: dict[int, tuple[int, object]] = {}
    while waiting:
        value = waiting.pop()
        if value is None or isinstance(value, str | bytes | Number):
            words = repr(value)
        elif id(value) in seen:
            words = f"seen {seen[id(value)][0]}"
        else:
            if not isinstance(value, tuple | frozenset):  # whether equal ones are one object is up to Python
                seen[id(value)] = len(seen), value
            parts = _parts(value)
            words = f"{type(value).__qualname__} of {len(parts)}"
            waiting += parts
        digest.update(f"{words}\n".encode())
    return digest.hexdigest()


def _is_users(function: object) -> bool:
    """What is typed at a prompt has a file name such as <stdin>."""
    if not isinstance(function, FunctionType):
        return False
    file = function.__code__.co_filename
    return not file.startswith("<frozen") if file.startswith("<") else not is_library(file)


def _parts(value: Any) -> list[object]:
    match value:
        case Tensor():
            return [value.requires_grad]
        case Mapping():
            return list(value.items())
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return sorted(value, key=repr)
        case ModuleType():
            return [value.__name__, getattr(value, "__version__", None)]
        case type():
            methods = [each for each in vars(value).values() if isinstance(each, FunctionType)]
            own = not methods or any(_is_users(inspect.unwrap(each)) for each in methods)
            members = {name: each for name, each in vars(value).items() if own and not name.startswith("__")}
            return [value.__module__, value.__qualname__, value.__bases__, members, methods if own else None]
        case FunctionType() if not _is_users(value):
            return [value.__module__, value.__qualname__, getattr(value, "__wrapped__", None)]
        case FunctionType():
            variables = inspect.getclosurevars(value)
            read = sorted({**variables.globals, **variables.nonlocals}.items())
            return [value.__code__, value.__defaults__, value.__kwdefaults__, read]
        case CodeType():
            return [value.co_code, value.co_names, value.co_consts]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, value.keywords]
        case property():
            return [value.fget]
        case staticmethod() | classmethod():
            return [value.__func__]
    return [type(value), getattr(value, "__name__", None), getattr(value, "__dict__", None)]
