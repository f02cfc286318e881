"""Runs the CPU's kernels for push PageRank, sketches, triangles and votes."""

from collections.abc import Sequence

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import make_ready
from gimv.tasks.devices.cpu import neighbourhoods, residuals, sketches
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.devices.cpu.launcher import CpuLauncher
from gimv.tasks.devices.kernels import FrontierSize, Weights, record
from gimv.tasks.devices.mining_kernels import LIGHT_ROW, Mass, Residuals
from gimv.tasks.devices.protocol import Rows

_KERNELS = {
    "push": (residuals.take_residuals, residuals.push_residuals),
    "radius": (sketches.merge_sketches, sketches.measure_sketches),
    "triangles": (neighbourhoods.count_triangles,),
    "communities": (neighbourhoods.vote,),
}


class CpuMining(CpuLauncher):
    def prepare(self, algorithm: str) -> None:
        make_ready(*_KERNELS.get(algorithm, ()))

    def take_residuals(self, state: Residuals, alpha: float, least: float) -> Mass:
        words, bits = (
            len(state.pending),
            np.array([alpha, least], np.float64).view(np.int64).tolist(),
        )
        parts = self._run(
            residuals.take_residuals, 4 * words, words, tuple(map(address, state)), *bits
        )
        return Mass(*map(sum, zip(*parts, strict=True)))

    def push_residuals(
        self, state: Residuals, rows: Rows, wave: FrontierSize, weights: Weights
    ) -> None:
        arrays = map(address, (state.arrived, state.shares, state.touched))
        self._expand(
            residuals.push_residuals,
            rows,
            wave,
            int(rows.weights is not None),
            int(weights),
            *arrays,
        )

    def merge_sketches(
        self, rows: Rows, old: HostArray, new: HostArray, changed: HostArray, exact: bool
    ) -> None:
        arrays = map(address, (old, new, changed))
        self._run(
            sketches.merge_sketches, len(rows.columns), record(rows, address), *arrays, int(exact)
        )

    def measure_sketches(
        self, old: HostArray, new: HostArray, sizes: HostArray, grown: HostArray, exact: bool
    ) -> None:
        arrays = map(address, (old, new, sizes, grown))
        self._run(sketches.measure_sketches, 8 * len(grown), len(grown), *arrays, int(exact))

    def count_triangles(self, rows: Rows, others: Rows, counts: HostArray) -> None:
        records = record(rows, address), record(others, address)
        arguments = *records, int(rows.weights is not None), address(counts)
        widest = int(np.diff(rows.offsets).max(initial=0))

        def count(tickets: int) -> None:
            marks, tallies = np.zeros(rows.rows.stop, np.uint32), np.zeros((widest, 2), np.int64)
            hits = np.zeros(widest + 1, np.int64)
            scratch = address(marks), address(tallies), address(hits)
            neighbourhoods.count_triangles(tickets, *arguments, scratch)

        self._run(count, len(rows.columns))

    def vote(
        self,
        sides: Sequence[Rows],
        heavy: int,
        labels: HostArray,
        chosen: HostArray,
        distinct: bool,
    ) -> None:
        records = record(sides[0], address), record(sides[-1], address)
        arguments = *records, len(sides), address(labels), address(chosen), int(distinct)
        long_rows = (side.offsets[: max(heavy - side.rows.start, 0) + 1] for side in sides)
        widest = sum(int(np.diff(offsets).max(initial=LIGHT_ROW)) for offsets in long_rows)

        def choose(tickets: int) -> None:
            table = np.zeros(4 * widest, np.int64)
            neighbourhoods.vote(tickets, *arguments, address(table))

        self._run(choose, len(sides[0].columns))
