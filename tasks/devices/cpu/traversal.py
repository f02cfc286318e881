"""Runs the CPU's traversal kernels on its threads."""

from typing import NoReturn

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.jit import make_ready
from gimv.tasks.devices.cpu import bitmap, search, strong
from gimv.tasks.devices.cpu import paths as shortest
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.devices.cpu.launcher import CpuLauncher
from gimv.tasks.devices.kernels import Balance, Front, FrontierSize, Labelling, Masks, Paths, record
from gimv.tasks.devices.protocol import Rows
from gimv.tasks.graph.edges import NO_VERTEX

_COMMON = bitmap.mark, bitmap.collect
_SEARCH = search.push, search.pull, search.walk_levels
_KERNELS = {
    "bfs": (*_COMMON, *_SEARCH, search.finish),
    "legacy": (search.legacy_expand, search.finish),
    "sssp": (
        *_COMMON,
        bitmap.match,
        shortest.select,
        shortest.relax,
        shortest.adopt,
        shortest.dijkstra,
    ),
    "push": (*_COMMON, bitmap.match),
    "radius": (*_COMMON, bitmap.match),
    "strong": (*_COMMON, *_SEARCH, bitmap.match, strong.settle, strong.sweep, strong.tarjan),
}


class CpuTraversal(CpuLauncher):
    """Threads take a few vertices at a time, so there is one balance, whichever is asked for."""

    def prepare(self, algorithm: str) -> None:
        make_ready(*_KERNELS.get(algorithm, ()))

    def mark(self, bits: HostArray, vertices: HostArray) -> None:
        bitmap.mark(address(bits), address(vertices), len(vertices))

    def visit(self, front: Front, vertices: HostArray, entries: HostArray | None) -> None:
        self.mark(front.visited, vertices)
        if front.tree is not None:
            front.tree[vertices] = NO_VERTEX if entries is None else entries

    def match(self, bits: HostArray, values: HostArray, value: int, *, equal: bool) -> None:
        arguments = address(bits), len(bits), address(values), len(values), value, int(equal)
        self._run(bitmap.match, 4 * len(bits), *arguments)

    def collect(self, bits: HostArray, degrees: HostArray, queue: HostArray) -> FrontierSize:
        return self._collect(
            len(bits), address(bits), 0, 0, len(bits), address(degrees), address(queue)
        )

    def advance(self, front: Front) -> FrontierSize:
        bitmaps, words = (
            map(address, (front.visited, front.known, front.frontier)),
            len(front.visited),
        )
        return self._collect(words, *bitmaps, words, address(front.degrees), address(front.queue))

    def push(
        self, front: Front, rows: Rows, depth: int, wave: FrontierSize, balance: Balance | None
    ) -> None:
        self._expand(search.push, rows, wave, address(front.visited), address(front.tree), depth)

    def pull(self, front: Front, rows: Rows, depth: int) -> None:
        assert rows.vertices is None, "a CPU has all its rows"
        arrays = map(address, (front.visited, front.frontier, front.firsts, front.tree))
        self._run(search.pull, rows.rows.size, record(rows, address), *arrays, depth)

    def stay(
        self, front: Front, rows: Rows, wave: FrontierSize, depths: range, loads: range
    ) -> NoReturn:
        raise TypeError("a CPU walks its thin levels on one core")

    def finish(self, tree: HostArray, rank: HostArray, degrees: HostArray, limit: int) -> int:
        arguments = address(tree), len(tree), address(rank), address(degrees), limit
        return sum(self._run(search.finish, len(tree) // 4, *arguments))

    def legacy_expand(self, masks: Masks, tree: HostArray, rows: Rows, depth: int) -> None:
        arrays = map(address, (*masks[:3], tree))
        self._run(search.legacy_expand, rows.rows.size, record(rows, address), *arrays, depth)

    def legacy_update(self, masks: Masks) -> None:
        masks.frontier[:] = masks.updating
        np.bitwise_or(masks.visited, masks.updating, out=masks.visited)
        masks.more[0] = masks.updating.any()
        masks.updating.fill(0)

    def select(self, paths: Paths, stamp: int, bound: int) -> None:
        words = len(paths.pending)
        paths.least[0] = min(
            self._run(shortest.select, words, words, *map(address, paths[:6]), stamp, bound)
        )

    def relax(self, paths: Paths, rows: Rows, wave: FrontierSize) -> None:
        arrays = map(address, (paths.distances, paths.frozen, paths.improved))
        self._expand(shortest.relax, rows, wave, int(paths.weights), *arrays)

    def adopt(
        self, paths: Paths, rows: Rows, wave: FrontierSize, rank: HostArray, parents: HostArray
    ) -> None:
        arrays = map(address, (paths.distances, paths.stamps, rank, parents))
        self._expand(shortest.adopt, rows, wave, int(paths.weights), *arrays)

    def settle(self, labels: HostArray, first: HostArray, second: HostArray, label: int) -> None:
        arguments = address(labels), len(labels), address(first), address(second), label
        self._run(strong.settle, len(labels) // 4, *arguments)

    def sweep(
        self, how: Labelling, rows: Rows, labels: HostArray, colours: HostArray, changed: HostArray
    ) -> None:
        count = record(rows, address)[1]
        wave = FrontierSize(count, 4 * count, 0)  # at a guess
        self._expand(strong.sweep, rows, wave, int(how), *map(address, (labels, colours, changed)))

    def _collect(self, load: int, *arguments: int) -> FrontierSize:
        vertices, arcs, widest = zip(*self._run(bitmap.collect, load, *arguments), strict=True)
        return FrontierSize(sum(vertices), sum(arcs), max(widest))
