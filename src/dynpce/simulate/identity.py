"""A digest of a simulator that is the same in every process, and changes when the simulator does."""

from __future__ import annotations

import ast
import dis
import functools
import hashlib
import inspect
import textwrap
import types
from pathlib import PurePath
from typing import Any

import numpy as np


def identity(simulator: Any) -> str:
    return hashlib.sha256(repr(_describe(simulator, ())).encode()).hexdigest()


def _describe(value: Any, parents: tuple[int, ...]) -> Any:
    """Code, and the constants and helpers that it refers to.

    Lists, and dicts without floats, that a function only refers to are left out: they are mostly its logs and counters.
    """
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
    fields = getattr(value, "__dataclass_fields__", None) or getattr(value, "__dict__", {})
    state = {name: getattr(value, name, None) for name in fields if not name.startswith("_")}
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
        if isinstance(value, dict):
            # Settings, by the look of it; a counter holds whole numbers.
            return (
                bool(value)
                and all(isinstance(k, str) for k in value)
                and any(isinstance(v, float) for v in value.values())
            )
        constant = (np.ndarray, np.generic, int, float, complex, str, bytes, tuple, functools.partial)
        return isinstance(value, constant) or hasattr(value, "__dataclass_fields__") or hasattr(value, "py_func")

    return {name: value for name, value in found.items() if name not in written and counts(value)}
