"""Arrow arrays over NumPy's. `pa.array` imports pandas, which takes 0.3 s."""

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import HostArray


def as_arrow(values: HostArray) -> pa.Array:
    if values.dtype.kind not in "iuf":
        return pa.array(values)
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)
