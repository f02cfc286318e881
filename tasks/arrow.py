"""Arrow without its slow imports: `pa.array` and `to_numpy` import pandas, which takes 0.3 s."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import HostArray


class _Compute:
    """`pyarrow.compute`, imported when it is first used. A file of plain numbers does without."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("pyarrow.compute"), name)


pc = _Compute()


def as_arrow(values: HostArray, missing: HostArray | None = None) -> pa.Array:
    if values.dtype.kind not in "iuf":
        return pa.array(values, mask=missing)
    valid = None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))
    buffers = [valid, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def as_table(columns: Mapping[str, HostArray | pa.Array]) -> pa.Table:
    arrays = [as_arrow(each) if isinstance(each, np.ndarray) else each for each in columns.values()]
    return pa.Table.from_arrays(arrays, list(columns))


def as_texts(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="surrogateescape") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def as_numpy(numbers: pa.Array) -> HostArray:
    """Of an array with no nulls. `to_numpy` imports pandas, and DLPack refuses a validity map."""
    kind = "f" if pa.types.is_floating(numbers.type) else "i"
    kind = "u" if pa.types.is_unsigned_integer(numbers.type) else kind
    dtype, stop = f"{kind}{numbers.type.byte_width}", numbers.offset + len(numbers)
    values: HostArray = np.frombuffer(numbers.buffers()[1] or b"", dtype, stop)
    return values[numbers.offset :]
