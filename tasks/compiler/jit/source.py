"""What kernels are written with, marked without importing Numba, and a digest of all they use."""

import hashlib
import importlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])
_VERSIONED = ("builtins", "math", "numpy")  # their versions stand for their contents


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._name), name)

    def __repr__(self) -> str:
        return self._name

    def __reduce__(self) -> tuple[Any, ...]:
        return _LazyModule, (self._name,)


numba: Any = _LazyModule("numba")
types: Any = _LazyModule("numba.core.types")
cgutils: Any = _LazyModule("numba.core.cgutils")
ir: Any = _LazyModule("llvmlite.ir")
llvm: Any = _LazyModule("llvmlite.binding")


class Marked:
    """A function that the compiler will hand to Numba."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError(f"only a kernel can call {self.function.__name__}")


class Inlined(Marked):
    pass


class Unordered(Inlined):
    pass


class Intrinsic(Marked):
    pass


def inlined(function: F) -> F:
    """A helper that only kernels call."""
    return cast(F, Inlined(function))


def unordered(function: F) -> F:
    """An `inlined` helper whose additions may be regrouped, so that a loop can add in lanes."""
    return cast(F, Unordered(function))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """As `numba.extending.intrinsic`. Take `types`, `cgutils` and `ir` from this module."""
    return Intrinsic(function)


def names_in(code: CodeType) -> list[str]:
    """The globals and attributes that it names, in nested functions too."""
    nested = (name for each in code.co_consts if type(each) is CodeType for name in names_in(each))
    return list(dict.fromkeys([*code.co_names, *nested]))


def digest(function: Callable[..., Any]) -> str:
    """Changes with the function's bytecode, and with every helper and constant that it reaches."""
    return hashlib.sha256("\0".join(_describe(function, [], {})).encode()).hexdigest()


def _describe(value: Any, names: list[str], seen: dict[object, int]) -> Iterator[str]:
    """``names`` are the attributes that may be read from ``value``."""
    yield type(value).__name__
    if isinstance(value, Marked):
        yield from _describe(value.function, names, seen)
    elif isinstance(value, FunctionType | ModuleType | type):
        visit = value, *(() if isinstance(value, FunctionType) else names)
        if visit in seen:
            yield str(seen[visit])
        else:
            seen[visit] = len(seen)
            yield from _describe_contents(value, names, seen)
    elif isinstance(value, CodeType):
        yield repr((value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames))
        yield repr((value.co_argcount, value.co_flags))
        yield from _describe(value.co_consts, names, seen)
    elif isinstance(value, tuple):
        yield repr((len(value), getattr(value, "_fields", None)))
        for each in value:
            yield from _describe(each, names, seen)
    elif isinstance(value, np.ndarray | np.generic):
        yield repr((value.dtype, value.shape, value.tobytes()))
    else:
        yield repr(value)


def _describe_contents(value: Any, names: list[str], seen: dict[object, int]) -> Iterator[str]:
    home = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    if home.partition(".")[0] in _VERSIONED:
        yield f"{home}.{value.__name__}"
        return
    scope = vars(value)
    if isinstance(value, FunctionType):
        scope, names = value.__globals__, names_in(value.__code__)
        yield from _describe((value.__code__, value.__defaults__), names, seen)
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # it is empty
                yield from _describe(cell.cell_contents, names, seen)
    for name in names:
        if name in scope:
            yield name
            yield from _describe(scope[name], names, seen)
