"""A digest of everything that a kernel's machine code is made from.

numba copies into a kernel the kernels that it calls and the values of the globals that it reads,
from whichever module. So the digest follows the same references. It is taken from the loaded
objects and not from their files, which an upgrade may replace under a running process.
"""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from enum import Enum
from logging import Logger
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, cast

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core.dispatcher import Dispatcher

# 64 bits tell apart the few versions that one cache ever meets, and keep file names short.
_DIGEST_BYTES = 8


def digest(description: object) -> str:
    """A short hash of a value's `repr`."""
    return hashlib.blake2b(repr(description).encode(), digest_size=_DIGEST_BYTES).hexdigest()


# This folder is part of the compiler: it holds the flags, and the instructions behind lanes.
_COMPILER = digest(
    [
        *(sys.version, numba.__version__, llvmlite.__version__, np.__version__),
        *(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))),
    ]
)


def fingerprint(kernel: Dispatcher) -> str:
    """A digest of a kernel's code, the kernels and constants that it uses, and the compiler."""
    return digest((_COMPILER, _described(kernel, (), [])))


def described_type(argument: Any) -> object:
    """An argument's type in full: numba's name for a named tuple leaves its fields out."""
    if isinstance(argument, types.BaseTuple):
        items = cast(Iterable[Any], argument)
        return argument.name, getattr(argument, "fields", ()), *map(described_type, items)
    return str(argument)


def _described(value: Any, names: tuple[str, ...], seen: list[int]) -> object:
    """A value in a form whose `repr` is whole, and is the same in every process.

    `names` are those that the kernel uses. `seen` has the ids of the kernels described so far.
    """
    match value:
        case Dispatcher():
            if id(value) in seen:
                return seen.index(id(value))
            seen.append(id(value))
            function = value.py_func
            names = tuple(_names(function.__code__))
            cells = tuple(cell.cell_contents for cell in function.__closure__ or ())
            parts = function.__code__, function.__defaults__, cells
            used = _members(function.__globals__, names, seen)
            return value.targetoptions, _described(parts, names, seen), used
        case CodeType():
            code = value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames
            return code, value.co_argcount, _described(value.co_consts, names, seen)
        case ModuleType() | type():
            fields = getattr(value, "_fields", ()), getattr(value, "_field_defaults", ())
            return value.__name__, fields, _members(vars(value), names, seen)
        case np.ndarray():
            return value.dtype, value.shape, value.strides, digest(value.tobytes())
        case np.generic():  # Its own `repr` follows the print options.
            return value.dtype, value.tobytes()
        case tuple():
            return getattr(value, "_fields", ()), [_described(item, names, seen) for item in value]
        case frozenset():  # Its order differs between processes.
            return sorted(map(repr, value))
        case Enum():
            return value.name, value.value
        case Logger():  # No kernel can use one: it only shares its name with `math.log`.
            return None
        case _ if callable(value):  # numba or this folder implements it.
            return getattr(value, "__module__", None), getattr(value, "__name__", None)
        case _:
            return value


def _members(namespace: Any, names: tuple[str, ...], seen: list[int]) -> object:
    # A name is not followed twice, since modules can refer to each other.
    return {
        name: _described(namespace[name], tuple(other for other in names if other != name), seen)
        for name in names
        if name in namespace
    }


def _names(code: CodeType) -> Iterator[str]:
    """The globals and attributes that a function uses, and the functions inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
