"""Numba with gimv's settings, and the raw pointers, atomics and prefetch that it lacks."""

import inspect
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast, get_args

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.runtime import rtsys
from numba.extending import intrinsic as _intrinsic

from gimv.tasks.cache import cache_folder
from gimv.tasks.errors import RunError

F = TypeVar("F", bound=Callable[..., Any])
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = _intrinsic
int64 = cast(Callable[[Any], int], np.int64)  # in a kernel, `int` would keep a value unsigned
_configuring = threading.Lock()
_INLINED: dict[str, Any] = {
    "error_model": "numpy",
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def kernel(function: F) -> F:
    """Compile on first call, release the GIL, and keep the machine code on disk."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    config: Any = numba.config
    with _configuring, suppress(RuntimeError, RunError):  # no folder can be written
        chosen = config.CACHE_DIR
        try:
            if not chosen and not os.access(Path(inspect.getfile(function)).parent, os.W_OK):
                config.CACHE_DIR = str(cache_folder() / "numba")
            compiled.enable_caching()
        finally:
            config.CACHE_DIR = chosen
        compiled._cache.save_overload = _unless_full(compiled._cache.save_overload)
        if load := getattr(compiled._cache, "_load_overload", None):
            compiled._cache.load_overload = _without_compiler(load)
    return cast(F, compiled)


def _without_compiler(load: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Numba would first import all that it can compile, for half a second. Kernels need none."""

    def attempt(signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError):
            return load(signature, context)

    return attempt


def _unless_full(save: Callable[..., None]) -> Callable[..., None]:
    def attempt(*arguments: Any) -> None:
        with suppress(OSError):
            save(*arguments)

    return attempt


def make_ready(*kernels: Any) -> None:
    """Compile or load kernels that take only integers and tuples of them, before they are timed."""
    for each in kernels:
        if not each.signatures:
            hints = [
                hint for name, hint in each.py_func.__annotations__.items() if name != "return"
            ]
            sizes = [len(get_args(hint)) for hint in hints]
            each.compile(
                tuple(types.UniTuple(types.int64, size) if size else types.int64 for size in sizes)
            )


def inlined(function: F) -> F:
    """A helper that only kernels call."""
    return cast(F, numba.njit(**_INLINED)(function))


def unordered(function: F) -> F:
    """An `inlined` helper whose additions may be regrouped, so that a loop can add in lanes."""
    return cast(F, numba.njit(fastmath={"reassoc"}, **_INLINED)(function))


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    """``pointer(address, np.float32)[i]``: no bounds, no negative indices, no reference counts."""
    result = types.CPointer(dtype.instance_type)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(types.int64, dtype), generate


def _atomic(operation: str) -> Callable[..., Any]:
    """``function(base, index, operand)`` changes ``base[index]``, and returns what it held."""

    def typed(_: Any, base: Any, index: Any, operand: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            place = builder.gep(arguments[0], [arguments[1]])
            return builder.atomic_rmw(operation, place, arguments[2], "acq_rel")

        return base.dtype(base, types.int64, base.dtype), generate

    return intrinsic(typed)


fetch_add, fetch_or, fetch_min = map(_atomic, ("add", "or", "min"))


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The number of zeros below the lowest one: 64 if there is none."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


@intrinsic
def reinterpret(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits as another type of the same size."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(dtype.instance_type))

    return dtype.instance_type(value, dtype), generate


@intrinsic
def compare_and_swap(_: Any, base: Any, index: Any, expected: Any, desired: Any) -> Any:
    """Atomically replace ``base[index]`` if it holds ``expected``, and say whether it did."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        place = builder.gep(arguments[0], [arguments[1]])
        outcome = builder.cmpxchg(place, arguments[2], arguments[3], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(base, types.int64, base.dtype, base.dtype), generate


@intrinsic
def prefetch(_: Any, base: Any, index: Any) -> Any:
    """Start bringing ``base[index]`` into the cache. The address need not be valid."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        word, place = ir.IntType(32), builder.gep(arguments[0], [arguments[1]])
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_reading, into_l2, data = word(0), word(2), word(1)
        builder.call(
            function, [builder.bitcast(place, cgutils.voidptr_t), for_reading, into_l2, data]
        )

    return types.void(base, types.int64), generate
