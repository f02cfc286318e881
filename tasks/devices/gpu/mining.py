"""Launches the kernels for push PageRank, sketches, triangles and votes."""

from collections.abc import Sequence

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.gpu.launcher import CudaLauncher, address, as_argument, struct
from gimv.tasks.devices.gpu.sources import THREADS, mining_source
from gimv.tasks.devices.kernels import FrontierSize, Weights
from gimv.tasks.devices.mining_kernels import Mass, Residuals
from gimv.tasks.devices.protocol import Rows
from gimv.tasks.graph.layout import LANES

TRIANGLE_THREADS = 128
HUB_ROWS = 512  # the first rows may be very long, and their blocks are as large as can be
HUB_THREADS = 1024
_OWN = ("push", "radius", "triangles", "communities")


class CudaMining(CudaLauncher):
    def __init__(self) -> None:
        super().__init__(mining_source)

    def prepare(self, algorithm: str) -> None:
        if algorithm in _OWN:
            self._module.compiled()

    def take_residuals(self, state: Residuals, alpha: float, least: float) -> Mass:
        totals, words = cupy.zeros(3, np.uint64), len(state.pending)
        threads = min(32 * words, self._filling_threads)
        self._module.launch(
            "take_residuals", threads, *state, words, float(alpha), float(least), totals
        )
        return Mass(*totals.get().tolist())

    def push_residuals(
        self, state: Residuals, rows: Rows, wave: FrontierSize, weights: Weights
    ) -> None:
        arrays = map(address, (state.arrived, state.shares, state.touched))
        self._expand("send", rows, wave, struct(rows.weights is not None, weights, *arrays))

    def merge_sketches(
        self, rows: Rows, old: DeviceArray, new: DeviceArray, changed: DeviceArray, exact: bool
    ) -> None:
        given, count = as_argument(rows)
        self._module.launch("merge_sketches", LANES * count, given, old, new, changed, int(exact))

    def measure_sketches(
        self,
        old: DeviceArray,
        new: DeviceArray,
        sizes: DeviceArray,
        grown: DeviceArray,
        exact: bool,
    ) -> None:
        count = len(grown)
        self._module.launch(
            "measure_sketches", LANES * count, old, new, sizes, grown, count, int(exact)
        )

    def count_triangles(self, rows: Rows, others: Rows, counts: DeviceArray) -> None:
        given, count = as_argument(rows)
        arguments = given, as_argument(others)[0], int(rows.weights is not None), counts
        self._module["count_triangles"]((count,), (TRIANGLE_THREADS,), arguments)

    def vote(
        self,
        sides: Sequence[Rows],
        heavy: int,
        labels: DeviceArray,
        chosen: DeviceArray,
        distinct: bool,
    ) -> None:
        start, stop = sides[0].rows
        light = min(max(heavy, start), stop)
        hubs = min(max(HUB_ROWS, start), light)
        rows = as_argument(sides[0])[0], as_argument(sides[-1])[0], len(sides) - 1
        rest = labels, chosen, int(distinct)
        for first, end, threads in ((start, hubs, HUB_THREADS), (hubs, light, THREADS)):
            if first < end:
                self._module["vote_heavy"]((end - first,), (threads,), (*rows, first, *rest))
        self._module.launch("vote_light", LANES * (stop - light), *rows, light, *rest)
