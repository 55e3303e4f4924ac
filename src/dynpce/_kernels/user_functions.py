"""Compiling a caller's plain function, with the helpers that it calls."""

from __future__ import annotations

import types
from collections.abc import Hashable, Iterator
from typing import Any

import numba
import numpy as np

from dynpce._kernels.launch import OPTIONS


def _plain(value: Any) -> types.FunctionType | None:
    """The Python function behind `value`, unless it is one of those that numba has its own version of."""
    value = getattr(value, "py_func", value)
    if isinstance(value, types.FunctionType) and (value.__module__ or "").split(".")[0] not in ("numpy", "numba"):
        return value
    return None


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def fingerprint(value: Any, names: tuple[str, ...] = (), parents: tuple[int, ...] = ()) -> Hashable:
    """Everything that compiling `value` would freeze.

    numba takes globals and closure variables for constants, so a kernel may be reused only while they are the same.
    """
    if id(value) in parents:
        return "recursion"
    parents = (*parents, id(value))
    if function := _plain(value):
        names = tuple(_names(function.__code__))
        frozen = [function.__globals__.get(name) for name in names]
        frozen += [cell.cell_contents for cell in function.__closure__ or ()] + [function.__defaults__]
        return function.__code__, tuple(fingerprint(item, names, parents) for item in frozen)
    if isinstance(value, types.ModuleType):
        return value.__name__, tuple(fingerprint(vars(value).get(name), names, parents) for name in names)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.str, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return type(value), tuple(fingerprint(item, names, parents) for item in value)
    return repr(value) if isinstance(value, int | float | complex | str) else id(value)


def compile_inline(value: Any, parents: tuple[Any, ...] = ()) -> Any:
    """A plain function compiled for inlining, with the plain functions that it refers to; anything else unchanged."""
    function = _plain(value)
    if function is None or function in parents:
        return value
    parents = (*parents, function)
    known = function.__globals__
    scope = known | {name: compile_inline(known[name], parents) for name in _names(function.__code__) if name in known}
    cells = tuple(types.CellType(compile_inline(cell.cell_contents, parents)) for cell in function.__closure__ or ())
    copy = types.FunctionType(function.__code__, scope, function.__name__, function.__defaults__, cells)
    return numba.njit(forceinline=True, **OPTIONS)(copy)
