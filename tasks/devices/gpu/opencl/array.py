"""The part of CuPy's arrays that gimv uses, for OpenCL. Each operation is a small kernel.

An array is contiguous, and is indexed along its first axis or by one column. What CuPy would give
as an array of no dimensions is a NumPy scalar here, and a column or a slice with a step is a copy.
"""

import math
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gimv.tasks.arrays import DType, HostArray
from gimv.tasks.compiler.emit_expressions import C_TYPES
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.module import shared_module
from gimv.tasks.devices.gpu.opencl.memory import Heap
from gimv.tasks.devices.gpu.sources import DIGIT_BITS, SORTED_TILE, each_source, sort_source
from gimv.tasks.graph.layout import LANES

FOLDING_THREADS = 1 << 14
CLEARED_BYTES = 4 << 20  # a driver starts on zeroing sooner than a kernel, but is slower at it
SCANNED_RUN = 64  # items for a thread
_TYPES = {
    np.dtype(name): spelled
    for name, spelled in (C_TYPES | {"bool": "u8", "uint8": "u8", "uint16": "u16"}).items()
}
_UFUNCS: dict[np.ufunc, str] = {
    np.add: "a + b",
    np.subtract: "a - b",
    np.multiply: "a * b",
    np.divide: "a / b",
    np.left_shift: "a << b",
    np.right_shift: "a >> b",
    np.bitwise_and: "a & b",
    np.bitwise_or: "a | b",
    np.bitwise_xor: "a ^ b",
    np.invert: "~a",
    np.less: "a < b",
    np.less_equal: "a <= b",
    np.greater: "a > b",
    np.greater_equal: "a >= b",
    np.equal: "a == b",
    np.not_equal: "a != b",
    np.minimum: "a < b || a != a ? a : b",
    np.maximum: "a > b || a != a ? a : b",
}


class Pointer(NamedTuple):
    ptr: int
    owner: object


class Arrays:
    """In place of the module."""

    def __init__(self, gpu: Backend, heap: Heap) -> None:
        self.gpu, self._heap = gpu, heap
        vars(self).update({ufunc.__name__: ufunc for ufunc in _UFUNCS})

    def each(self, count: int, statement: str, **given: Any) -> None:
        """Run C for each ``i`` below ``count``. It names arrays, NumPy scalars and integers."""
        parameters, arguments = ["i64 count"], [count]
        for name, value in given.items():
            if isinstance(value, Array):
                parameters.append(f"GLOBAL {_TYPES[value.dtype]}* {name}")
            else:
                value = np.int64(value) if isinstance(value, int) else value
                parameters.append(f"{_TYPES[value.dtype]} {name}")
            arguments.append(value)
        module = shared_module(self.gpu, each_source, ", ".join(parameters), statement)
        module.launch("each", count, *arguments)

    def empty(self, shape: Any, dtype: DType = np.float64) -> "Array":
        shape = tuple(map(int, shape)) if isinstance(shape, tuple | list) else (int(shape),)
        dtype = np.dtype(dtype)
        loan = self._heap.pool.lend(math.prod(shape) * dtype.itemsize)
        return Array(self, Pointer(loan.allocation.address, loan), shape, dtype)

    def empty_like(self, other: "Array") -> "Array":
        return self.empty(other.shape, other.dtype)

    def zeros(self, shape: Any, dtype: DType = np.float64) -> "Array":
        return self.empty(shape, dtype).fill(0)

    def ones(self, shape: Any, dtype: DType = np.float64) -> "Array":
        return self.empty(shape, dtype).fill(1)

    def asarray(self, values: Any) -> "Array":
        values = np.asarray(values)
        return self.empty(values.shape, values.dtype).set(values)

    def arange(self, *bounds: int, dtype: DType = np.int64) -> "Array":
        numbers = range(*bounds)
        out = self.empty(len(numbers), dtype)
        self.each(out.size, "out[i] = a + i * b;", out=out, a=numbers.start, b=numbers.step)
        return out

    def concatenate(self, parts: Iterable["Array"]) -> "Array":
        parts = list(parts)
        whole, start = self.empty(sum(map(len, parts)), parts[0].dtype), 0
        for part in parts:
            whole[start : start + len(part)] = part
            start += len(part)
        return whole

    def where(self, test: "Array", yes: "Array", no: "Array") -> "Array":
        out = self.empty(test.shape, np.result_type(yes.dtype, no.dtype))
        self.each(out.size, "out[i] = a[i] ? b[i] : c[i];", out=out, a=test, b=yes, c=no)
        return out

    def unique(self, values: "Array") -> "Array":
        (values := values.copy()).sort()
        firsts = self.empty(len(values), bool)
        self.each(len(values), "out[i] = !i || a[i] != a[i - 1];", out=firsts, a=values)
        found: Array = values[firsts]
        return found

    def count_nonzero(self, values: "Array") -> int:
        return int((values != 0).astype(np.int64).fold(np.add))


class Array(NDArrayOperatorsMixin):
    flags = SimpleNamespace(c_contiguous=True)

    def __init__(self, xp: Arrays, data: Pointer, shape: tuple[int, ...], dtype: Any) -> None:
        self._xp, self.data, self.shape, self.dtype = xp, data, shape, dtype
        self.size, self.ndim, self.itemsize = math.prod(shape), len(shape), dtype.itemsize
        self.nbytes = self.size * self.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, *_: Any, **__: Any) -> HostArray:
        raise TypeError("a device's array is copied to the host only by its get()")

    def __getitem__(self, index: Any) -> Any:
        if index is Ellipsis:
            return self
        if isinstance(index, Array):
            assert self.ndim == 1
            return self._where(index) if index.dtype == bool else self._gather(index)
        if isinstance(index, tuple):
            return self._gather(self._column(*index))
        rows = range(len(self))[index]
        if isinstance(rows, int):
            return self[rows : rows + 1].get()[0]
        if rows.step != 1:
            return self._gather(self._xp.arange(rows.start, rows.stop, rows.step))
        start = self.data.ptr + rows.start * math.prod(self.shape[1:]) * self.itemsize
        shape = len(rows), *self.shape[1:]
        return Array(self._xp, self.data._replace(ptr=start), shape, self.dtype)

    def __setitem__(self, index: Any, values: Any) -> None:
        is_array = isinstance(values, Array)
        if isinstance(index, tuple):
            index = self._column(*index)
        elif isinstance(index, int | np.integer):
            index = slice(index, index + 1 or None)
        if isinstance(index, slice) and index.step not in (None, 1):
            index = self._xp.arange(*index.indices(len(self)))
        if isinstance(index, Array):
            statement = f"out[at[i]] = {'a[i]' if is_array else 'a'};"
            values = values if is_array else self.dtype.type(values)
            self._xp.each(len(index), statement, out=self, at=index, a=values)
        elif not is_array:
            self[index].fill(values)
        elif (target := self[index]).size != values.size:
            raise ValueError(f"cannot put {values.size} values in {target.size} places")
        elif values.dtype != self.dtype:
            self._xp.each(values.size, "out[i] = a[i];", out=target, a=values)
        elif values.data.ptr != target.data.ptr:
            self._xp.gpu.stream.copy(values.data.ptr, target.data.ptr, target.nbytes)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc not in _UFUNCS:
            return NotImplemented
        given = [getattr(each, "dtype", type(each)) for each in inputs]
        *types, result = ufunc.resolve_dtypes((*given, None))
        if (forced := options.get("dtype")) is not None:
            types, result = [np.dtype(forced)] * len(inputs), np.dtype(forced)
        [out] = options.get("out") or [self._xp.empty(self.shape, result)]
        if any(each.size != out.size for each in inputs if isinstance(each, Array)):
            raise ValueError("the arrays differ in size")
        operands, lines = {}, []
        for name, value, dtype in zip("ab", inputs, types, strict=False):
            is_array = isinstance(value, Array)
            operands[f"{name}s"] = value if is_array else dtype.type(value)
            lines.append(f"const {_TYPES[dtype]} {name} = {name}s{'[i]' * is_array};")
        statement = f"{' '.join(lines)} out[i] = {_UFUNCS[ufunc]};"
        self._xp.each(out.size, statement, out=out, **operands)
        return out

    def view(self, dtype: DType) -> "Array":
        last = self.shape[-1] * self.itemsize // np.dtype(dtype).itemsize
        return Array(self._xp, self.data, (*self.shape[:-1], last), np.dtype(dtype))

    def reshape(self, *shape: Any) -> "Array":
        shape = np.empty(self.shape, "V0").reshape(*shape).shape
        return Array(self._xp, self.data, shape, self.dtype)

    def astype(self, dtype: DType, copy: bool = True) -> "Array":
        if dtype == self.dtype and not copy:
            return self
        (out := self._xp.empty(self.shape, dtype))[...] = self
        return out

    def copy(self) -> "Array":
        return self.astype(self.dtype)

    def fill(self, value: float) -> "Array":
        typed = self.dtype.type(value)
        if self.nbytes <= CLEARED_BYTES and not any(typed.tobytes()):
            self._xp.gpu.stream.clear(self.data.ptr, self.nbytes)
        else:
            self._xp.each(self.size, "out[i] = a;", out=self, a=typed)
        return self

    def get(self, out: HostArray | None = None) -> HostArray:
        is_direct = out is not None and out.flags.c_contiguous and out.dtype == self.dtype
        copy = out if out is not None and is_direct else np.empty(self.shape, self.dtype)
        self._exchange(self.data.ptr, copy.ctypes.data, copy)
        if out is not None and not is_direct:
            out[...] = copy
        return copy

    def set(self, values: HostArray) -> "Array":
        values = np.ascontiguousarray(values, self.dtype)
        self._exchange(values.ctypes.data, self.data.ptr, values)
        return self

    def tolist(self) -> Any:
        return self.get().tolist()

    def sum(self) -> Any:
        return self.fold(np.add)

    def min(self) -> Any:
        return self.fold(np.minimum)

    def max(self) -> Any:
        return self.fold(np.maximum)

    def fold(self, ufunc: np.ufunc) -> Any:
        """The host finishes what some thousands of threads have left."""
        parts, kind = self._xp.empty(min(self.size, FOLDING_THREADS), self.dtype), self.dtype
        statement = (
            f"{_TYPES[kind]} a = items[i]; for (i64 j = i + count; j < size; j += count) "
            f"{{ const {_TYPES[kind]} b = items[j]; a = {_UFUNCS[ufunc]}; }} out[i] = a;"
        )
        self._xp.each(len(parts), statement, out=parts, items=self, size=self.size)
        return ufunc.reduce(parts.get())

    def cumsum(self, dtype: DType = np.int64) -> "Array":
        """Of integers. A thread adds up a run, and again once it knows what came before."""
        xp, size = self._xp, self.size
        out, sums = xp.empty(size, dtype), xp.empty(-(-size // SCANNED_RUN), dtype)
        run = f"for (i64 j = i * {SCANNED_RUN}; j < min((i + 1) * {SCANNED_RUN}, size); ++j)"
        if len(sums) > 1:
            statement = f"i64 sum = 0; {run} sum += a[j]; out[i] = sum;"
            xp.each(len(sums), statement, out=sums, a=self, size=size)
            sums = sums.cumsum(dtype)
        statement = f"i64 sum = i ? sums[i - 1] : 0; {run} out[j] = sum += a[j];"
        xp.each(len(sums), statement, out=out, a=self, sums=sums, size=size)
        return out

    def searchsorted(self, values: "Array") -> "Array":
        out = self._xp.empty(len(values), np.int64)
        statement = (
            "i64 low = 0, high = size; while (low < high) { const i64 middle = (low + high) / 2; "
            "if (a[middle] < b[i]) low = middle + 1; else high = middle; } out[i] = low;"
        )
        self._xp.each(len(values), statement, out=out, a=self, b=values, size=len(self))
        return out

    def sort(self) -> None:
        self[...] = self._sorted(None)[0]

    def argsort(self) -> "Array":
        return self.copy()._sorted(self._xp.arange(len(self), dtype=np.uint32))[1]

    def _sorted(self, order: Any) -> tuple["Array", "Array"]:
        """For 64-bit integers, by each digit in which they differ. It spoils this array."""
        xp, count, tiles = self._xp, len(self), -(-len(self) // SORTED_TILE)
        assert self.dtype in (np.int64, np.uint64)
        if count < 2:
            return self, order
        differing = int((self ^ self[0]).fold(np.bitwise_or))
        launch, sign = shared_module(xp.gpu, sort_source).launch, -(self.dtype.kind == "i") << 63
        pairs = (self, order), (xp.empty_like(self), None if order is None else order.copy())
        counts = xp.empty(tiles << DIGIT_BITS, np.uint32)
        for shift in range(0, 64, DIGIT_BITS):
            if differing >> shift & (1 << DIGIT_BITS) - 1:
                given = pairs[0][0], count, sign, shift
                launch("count_digits", LANES * tiles, *given, counts)
                ends = counts.cumsum(np.uint32)
                launch("place_digits", LANES * tiles, *given, ends, pairs[0][1], *pairs[1])
                pairs = pairs[::-1]
        return pairs[0]

    def _column(self, rows: slice, column: int) -> "Array":
        """The places of its items."""
        assert rows == slice(None)
        return self._xp.arange(column, self.size, self.shape[1])

    def _gather(self, places: "Array") -> "Array":
        out = self._xp.empty(len(places), self.dtype)
        self._xp.each(len(places), "out[i] = a[at[i]];", out=out, a=self, at=places)
        return out

    def _where(self, mask: "Array") -> "Array":
        ends = mask.cumsum()
        out = self._xp.empty(ends[-1] if len(ends) else 0, self.dtype)
        statement = "if (mask[i]) out[ends[i] - 1] = a[i];"
        self._xp.each(len(mask), statement, out=out, a=self, mask=mask, ends=ends)
        return out

    def _exchange(self, source: int, target: int, on_host: HostArray) -> None:
        if on_host.nbytes != self.nbytes:
            raise ValueError(f"cannot copy between {self.nbytes} bytes and {on_host.nbytes}")
        self._xp.gpu.stream.copy(source, target, self.nbytes)
        self._xp.gpu.stream.synchronize()
