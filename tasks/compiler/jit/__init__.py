"""CPU kernels: Python functions that Numba compiles once, and that later runs load without it.

A kernel takes arrays, ints, floats, bools, NumPy scalars and tuples of those. It returns nothing, a
scalar or a flat tuple of scalars. It may call `inlined` helpers, intrinsics and the scalar
functions of NumPy and `math`. It cannot allocate, so it takes its scratch from the caller. The
globals that it reads are constants.
"""

import functools
import inspect
import struct
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from gimv.tasks.compiler.jit.ahead import compile_elsewhere
from gimv.tasks.compiler.jit.arguments import Kinds, flatten, signature_of
from gimv.tasks.compiler.jit.cache import Variant
from gimv.tasks.compiler.jit.intrinsics import (
    call_address,
    compare_and_swap,
    count_bits,
    fetch_add,
    fetch_min,
    fetch_or,
    lowest_bit,
    pointer,
    prefetch,
    reinterpret,
)
from gimv.tasks.compiler.jit.loader import Call, Loaded
from gimv.tasks.compiler.jit.source import F, Inlined, inlined, intrinsic, unordered

__all__ = [
    "call_address",
    "compare_and_swap",
    "compile_ahead",
    "count_bits",
    "fetch_add",
    "fetch_min",
    "fetch_or",
    "inlined",
    "int64",
    "intrinsic",
    "kernel",
    "lowest_bit",
    "pointer",
    "prefetch",
    "prepared",
    "reinterpret",
    "unordered",
]

int64 = cast(Callable[[Any], int], np.int64)  # in a kernel, `int` would keep a value unsigned


class Kernel(Inlined):
    """Another kernel may call it as it would a helper."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        functools.update_wrapper(self, function)
        self.loaded: dict[Kinds, Loaded] = {}
        self._variants: dict[Kinds, Variant] = {}

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        if named:
            arguments = inspect.signature(self.function).bind(*arguments, **named).args
        words: list[Any] = []
        kinds = flatten(arguments, words)
        try:
            return (self.loaded.get(kinds) or self.load(kinds))(words)
        except struct.error:
            raise OverflowError(f"{self.function.__name__} takes no int beyond int64") from None

    def __reduce__(self) -> str:
        return self.function.__qualname__

    def load(self, kinds: Kinds) -> Loaded:
        variant = self.variant(kinds)
        loaded = Loaded(self.function.__name__, variant.signature, variant.code())
        return self.loaded.setdefault(kinds, loaded)

    def variant(self, kinds: Kinds) -> Variant:
        if kinds not in self._variants:
            self._variants[kinds] = Variant.of(self.function, signature_of(kinds))
        return self._variants[kinds]


def kernel(function: F) -> F:
    """Compile on the first call with each mix of types, keep the code, and run without the GIL."""
    return cast(F, Kernel(function))


def prepared(function: Any, *arguments: Any) -> Call:
    """A call of that kernel, which is compiled now and made later."""
    words: list[Any] = []
    kinds = flatten(arguments, words)
    return Call(function.loaded.get(kinds) or function.load(kinds), words, arguments)


def compile_ahead(*calls: tuple[Any, ...]) -> None:
    """Say that calls like these, each ``(kernel, *arguments)``, will come soon and in this order.

    Spare cores start on those that are not cached. Only the arguments' types matter.
    """
    wanted = [(each, flatten(arguments, [])) for each, *arguments in calls]
    compile_elsewhere([each.variant(kinds) for each, kinds in wanted if kinds not in each.loaded])
