"""A digest of a simulator that is the same in every process, and changes when the simulator does."""

from __future__ import annotations

import ast
import dis
import functools
import hashlib
import inspect
import textwrap
import types
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np


def identity(simulator: Any) -> str:
    return hashlib.sha256(repr(_describe(simulator, ())).encode()).hexdigest()


def _is_log(value: Any) -> bool:
    """Whether it is more likely a log or a counter than settings: a list, or a dict without named floats."""
    if isinstance(value, dict):
        return not any(isinstance(key, str) and isinstance(item, float) for key, item in value.items())
    return isinstance(value, list)


def _describe(value: Any, parents: tuple[int, ...]) -> Any:
    """Code, and the constants and helpers that it refers to."""
    if id(value) in parents:
        return None
    describe = functools.partial(_describe, parents=(*parents, id(value)))
    value = getattr(value, "py_func", value)
    if isinstance(value, np.ndarray | np.generic):
        return value.shape, hashlib.sha256(value.tobytes() if value.dtype.kind != "O" else b"").hexdigest()
    if value is None or isinstance(value, int | float | complex | str | bytes | PurePath):
        return str(value)
    if isinstance(value, tuple | list):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return [(str(key), describe(item)) for key, item in value.items()]
    if isinstance(value, functools.partial):
        return describe((value.func, value.args, value.keywords))
    if isinstance(value, types.MethodType):
        return describe((value.__func__, value.__self__))
    if isinstance(value, types.FunctionType):
        return _code(value), describe((value.__defaults__, value.__kwdefaults__, _referred(value)))
    if isinstance(value, types.ModuleType | type | types.BuiltinFunctionType | np.ufunc):
        return value.__name__
    if hasattr(type(value), "dynpce_identity"):
        return describe(value.dynpce_identity())
    if is_dataclass(value):
        state = {field.name: getattr(value, field.name) for field in fields(value)}
    else:
        # What a property has cached comes and goes with use.
        state = {
            name: item
            for name, item in getattr(value, "__dict__", {}).items()
            if not (
                name.startswith("_") or _is_log(item) or isinstance(getattr(type(value), name, None), cached_property)
            )
        }
    call = getattr(type(value), "__call__", None) if callable(value) else None  # noqa: B004
    own = isinstance(call, types.FunctionType) and not call.__module__.startswith("dynpce.")
    return type(value).__name__, describe((call if own else None, state))


def _code(function: types.FunctionType) -> Any:
    """Its syntax, so that comments, layout and the version of Python do not count; without source, its bytecode."""
    try:
        if function.__name__ != "<lambda>":
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
    except (OSError, SyntaxError):
        pass
    return [
        (step.opname, None if inspect.iscode(step.argval) else str(step.argval)) for step in _steps(function.__code__)
    ]


def _steps(code: types.CodeType) -> list[dis.Instruction]:
    inner = [step for constant in code.co_consts if inspect.iscode(constant) for step in _steps(constant)]
    return [*dis.get_instructions(code), *inner]


def _referred(function: types.FunctionType) -> dict[str, Any]:
    steps, cells = _steps(function.__code__), function.__closure__ or ()
    found = {step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
    found |= {name: cell.cell_contents for name, cell in zip(function.__code__.co_freevars, cells, strict=True)}
    written = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}

    def counts(value: Any) -> bool:
        if isinstance(value, types.FunctionType):
            return "-packages" not in value.__code__.co_filename and not value.__module__.startswith("dynpce.")
        constant = (np.ndarray, np.generic, int, float, complex, str, bytes, tuple, dict, functools.partial)
        return not _is_log(value) and (isinstance(value, constant) or is_dataclass(value) or hasattr(value, "py_func"))

    return {name: value for name, value in found.items() if name not in written and counts(value)}
