"""Launches the traversal kernels."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.devices.gpu.launcher import CudaLauncher, address, as_argument, struct
from gimv.tasks.devices.gpu.sources import THREADS, traversal_source
from gimv.tasks.devices.kernels import (
    Balance,
    Front,
    FrontierSize,
    Labelling,
    Masks,
    Paths,
    Walked,
)
from gimv.tasks.devices.protocol import Rows

LEGACY_THREADS = 512  # as in Rodinia
STAYING_BLOCKS = 64  # more would make the barrier slower


class CudaTraversal(CudaLauncher):
    def __init__(self) -> None:
        super().__init__(traversal_source)

    def prepare(self, algorithm: str) -> None:
        self._module.compiled()

    def mark(self, bits: DeviceArray, vertices: DeviceArray) -> None:
        self._module.launch("mark", len(vertices), bits, vertices, len(vertices))

    def visit(self, front: Front, vertices: DeviceArray, entries: DeviceArray | None) -> None:
        count = len(vertices)
        self._module.launch(
            "visit_listed", count, vertices, entries, count, front.visited, front.tree
        )

    def match(self, bits: DeviceArray, values: DeviceArray, value: int, *, equal: bool) -> None:
        self._module.launch(
            "match", 32 * len(bits), bits, len(bits), values, len(values), value, int(equal)
        )

    def collect(self, bits: DeviceArray, degrees: DeviceArray, queue: DeviceArray) -> FrontierSize:
        return self._collect(bits, None, None, len(bits), degrees, queue)

    def advance(self, front: Front) -> FrontierSize:
        return self._collect(*front[:3], len(front.visited), front.degrees, front.queue)

    def push(
        self, front: Front, rows: Rows, depth: int, wave: FrontierSize, balance: Balance | None
    ) -> None:
        visit = struct(address(front.visited), address(front.tree), depth)
        self._expand("push", rows, wave, visit, balance)

    def pull(self, front: Front, rows: Rows, depth: int) -> None:
        given, count = as_argument(rows)
        self._module.launch(
            "pull", count, given, front.visited, front.frontier, front.firsts, front.tree, depth
        )

    def stay(
        self, front: Front, rows: Rows, wave: FrontierSize, depths: range, loads: range
    ) -> Callable[[], Walked]:
        """The launch is cooperative, which assures that every block is resident at the barrier."""
        state, blocks = cupy.zeros(8, np.uint64), min(STAYING_BLOCKS, max(self._processors // 2, 1))
        arrays = front.visited, front.queue, front.degrees, np.uint64(address(front.tree))
        bounds = wave.vertices, depths.start, depths.stop, loads.start, loads.stop
        arguments = as_argument(rows)[0], *arrays, *bounds, state
        self._module["stay"].kernel(
            (blocks,), (THREADS,), arguments, enable_cooperative_groups=True
        )

        def wait() -> Walked:
            depth, first, end, load = state.get()[4:].tolist()
            return Walked(depth, front.queue[first:end], load + wave.arcs)

        return wait

    def finish(self, tree: DeviceArray, rank: DeviceArray, degrees: DeviceArray, limit: int) -> int:
        total, threads = cupy.zeros(1, np.uint64), min(len(tree), self._filling_threads)
        self._module.launch("finish", threads, tree, len(tree), rank, degrees, limit, total)
        return int(total.get()[0])

    def legacy_expand(self, masks: Masks, tree: DeviceArray, rows: Rows, depth: int) -> None:
        given, count = as_argument(rows)
        self._legacy("legacy_expand", count, given, *masks[:3], tree, depth)

    def legacy_update(self, masks: Masks) -> None:
        self._legacy("legacy_update", len(masks.visited), *masks, len(masks.visited))

    def select(self, paths: Paths, stamp: int, bound: int) -> None:
        words = len(paths.pending)
        self._module.launch("select_near", words, *paths[:7], words, stamp, bound)

    def relax(self, paths: Paths, rows: Rows, wave: FrontierSize) -> None:
        arrays = map(address, (paths.distances, paths.frozen, paths.improved))
        self._expand("relax", rows, wave, struct(paths.weights, *arrays))

    def adopt(
        self, paths: Paths, rows: Rows, wave: FrontierSize, rank: DeviceArray, parents: DeviceArray
    ) -> None:
        arrays = map(address, (paths.distances, paths.stamps, rank, parents))
        self._expand("adopt", rows, wave, struct(paths.weights, *arrays))

    def settle(
        self, labels: DeviceArray, first: DeviceArray, second: DeviceArray, label: int
    ) -> None:
        self._module.launch("settle", len(labels), labels, len(labels), first, second, label)

    def sweep(
        self,
        how: Labelling,
        rows: Rows,
        labels: DeviceArray,
        colours: DeviceArray,
        changed: DeviceArray,
    ) -> None:
        given, count = as_argument(rows)
        self._module.launch("sweep_active", count, given, int(how), labels, colours, changed)

    def _collect(self, *arguments: Any) -> FrontierSize:
        wave = cupy.zeros(3, np.uint64)
        self._module.launch("collect", len(arguments[0]), *arguments, wave)
        return FrontierSize(*wave.get().tolist())

    def _legacy(self, name: str, threads: int, *arguments: Any) -> None:
        self._module[name]((-(-threads // LEGACY_THREADS),), (LEGACY_THREADS,), arguments)
