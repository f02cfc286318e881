"""Arrow arrays over NumPy's. `pa.array` imports pandas, which takes 0.3 s."""

import numpy as np
import pyarrow as pa

from gimv.tasks.arrays import HostArray


def as_arrow(values: HostArray) -> pa.Array:
    if values.dtype.kind not in "iuf":
        return pa.array(values)
    buffers = [None, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def as_numpy(numbers: pa.Array) -> HostArray:
    """Of an array with no nulls. `to_numpy` imports pandas, and DLPack refuses a validity map."""
    kind = "f" if pa.types.is_floating(numbers.type) else "i"
    kind = "u" if pa.types.is_unsigned_integer(numbers.type) else kind
    dtype, stop = f"{kind}{numbers.type.byte_width}", numbers.offset + len(numbers)
    values: HostArray = np.frombuffer(numbers.buffers()[1] or b"", dtype, stop)
    return values[numbers.offset :]
