"""Ids as flat arrays: ``ids`` holds 64-bit integers, or else the offsets into ``ids-text``."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import DType, HostArray
from gimv.tasks.arrow import as_arrow
from gimv.tasks.edges import IdKind

ARRAYS: dict[IdKind, dict[str, str]] = {
    "range": {},
    "integer": {"ids": "int64"},
    "text": {"ids": "int64", "ids-text": "uint8"},
}


def as_numpy(numbers: pa.Array) -> HostArray:
    """Of an array with no nulls. `to_numpy` imports pandas, and DLPack refuses a validity map."""
    kind = "f" if pa.types.is_floating(numbers.type) else "i"
    kind = "u" if pa.types.is_unsigned_integer(numbers.type) else kind
    dtype, stop = f"{kind}{numbers.type.byte_width}", numbers.offset + len(numbers)
    values: HostArray = np.frombuffer(numbers.buffers()[1] or b"", dtype, stop)
    return values[numbers.offset :]


def flatten(ids: pa.Array) -> dict[str, HostArray]:
    if pa.types.is_integer(ids.type):
        return {"ids": as_numpy(ids)}
    ids = ids.cast(pa.large_string())
    _, places, text = ids.buffers()
    offsets = np.frombuffer(places, np.int64)[ids.offset :][: len(ids) + 1]
    data = np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]]
    return {"ids": offsets - offsets[0] if offsets[0] else offsets, "ids-text": data}


def assemble(kind: IdKind, read: Callable[[str, DType], HostArray]) -> pa.Array:
    """Copies nothing, and reads nothing but the last offset."""
    numbers = read("ids", np.int64)
    if kind == "integer":
        return as_arrow(numbers)
    buffers = [None, pa.py_buffer(numbers), pa.py_buffer(read("ids-text", np.uint8))]
    return pa.Array.from_buffers(pa.large_string(), len(numbers) - 1, buffers)
