"""How CPU kernels read an arc's weight, whose type they are told as one of `Weights`."""

from typing import Any

import numpy as np

from gimv.tasks.compiler.jit import inlined, pointer
from gimv.tasks.devices.cpu.bitmap import longs_at
from gimv.tasks.devices.kernels import Weights

INT64, FLOAT32 = int(Weights.INT64_WEIGHTS), int(Weights.FLOAT32_WEIGHTS)


@inlined
def float_weight(weights: int, kind: int, arc: int) -> Any:
    if kind == INT64:
        return np.float64(longs_at(weights)[arc])
    if kind == FLOAT32:
        return np.float64(pointer(weights, np.float32)[arc])
    return pointer(weights, np.float64)[arc]
