"""Ids as flat arrays: ``ids`` holds 64-bit integers, or else the offsets into ``ids-text``."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import DType, HostArray
from gimv.tasks.arrow import as_arrow, as_numpy
from gimv.tasks.graph.edges import IdKind

ARRAYS: dict[IdKind, dict[str, str]] = {
    "range": {},
    "integer": {"ids": "int64"},
    "text": {"ids": "int64", "ids-text": "uint8"},
}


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
