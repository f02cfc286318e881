"""The array operations that gimv asks of a GPU, against NumPy. For OpenCL they are gimv's own."""

import gc

import numpy as np
import pytest
from support import gpu_device

pytestmark = pytest.mark.gpu


def assigned(array, index, values):
    (array := array.copy())[index] = values
    return array


def in_order(array):
    (array := array.copy()).sort()
    return array


OPERATIONS = {
    "arithmetic": lambda xp, a: (a * 3 - a + 1 >> 2 ^ a) & ~a | a << 1,
    "division": lambda xp, a: a.astype(np.float64) / 7.0,
    "comparison": lambda xp, a: xp.where(a < 0, a, xp.maximum(a, a * 2)),
    "mask": lambda xp, a: a[(a & 1) == 1],
    "step": lambda xp, a: a[1::3],
    "column": lambda xp, a: a.view(np.uint32).reshape(len(a), -1)[:, 1],
    "set a column": lambda xp, a: assigned(xp.zeros((len(a), 3), np.int64), np.s_[:, 1], a),
    "set one": lambda xp, a: assigned(assigned(a, 0, 7), -1, 9),
    "set a step": lambda xp, a: assigned(a, np.s_[::2], 5),
    "scatter": lambda xp, a: assigned(a, xp.arange(len(a))[::-1], a),
    "running total": lambda xp, a: (a >> 30).cumsum(),
    "sort": lambda xp, a: in_order(a),
    "sort unsigned": lambda xp, a: in_order(a.view(np.uint64)),
    "order": lambda xp, a: a[a.argsort()],
    "distinct": lambda xp, a: xp.unique(a >> 55),
    "search": lambda xp, a: in_order(a).searchsorted(a + 1),
    "join": lambda xp, a: xp.concatenate([a[2:], a[:0], a]),
    "folds": lambda xp, a: xp.asarray([int(a.min()), int(a.max()), int(xp.count_nonzero(a > 0))]),
}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_it_is_as_in_numpy(operation):
    xp = gpu_device().xp
    for size in (1, 65, 70_001):
        values = np.random.default_rng(size).integers(-(2**60), 2**60, size)
        found = operation(xp, xp.asarray(values)).get()
        np.testing.assert_array_equal(found, operation(np, values), strict=True)


def test_memory_that_a_cycle_held_is_lent_to_one_array_at_a_time():
    device = gpu_device()
    with device.budget(None):
        cycle = [device.empty(1000, np.int64) for _ in range(20)]
        cycle.append(cycle)
        del cycle
        gc.collect()
        arrays = [device.xp.zeros(1000, np.int64) + number for number in range(60)]
        assert [int(each.max()) for each in arrays] == list(range(60))
