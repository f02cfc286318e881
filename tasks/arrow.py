"""Arrow arrays over NumPy's, and back. pyarrow's own ways import pandas, which takes 0.3 s."""

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import HostArray


def as_arrow(values: HostArray) -> pa.Array:
    if values.dtype.kind not in "iuf":
        return pa.array(values)
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def as_int64(values: pa.Array) -> HostArray:
    """Of an int64 array with no nulls."""
    return np.frombuffer(values.buffers()[1] or b"", np.int64)[values.offset :][: len(values)]
