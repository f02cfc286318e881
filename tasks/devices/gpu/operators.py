"""Launches the operators' kernels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray, chunks
from gimv.tasks.compiler.functions import TOTALS, Call
from gimv.tasks.devices.gpu import sources
from gimv.tasks.devices.gpu.backend import Backend
from gimv.tasks.devices.gpu.module import Module, address, shared_module, struct
from gimv.tasks.devices.gpu.sources import HUB_THREADS, THREADS
from gimv.tasks.devices.operator_kernels import (
    GREATEST,
    HEAVY_ROW,
    PIECE_ITEMS,
    WALKED_LEVELS,
    Advance,
    Balance,
    Fold,
    Front,
    FrontierSize,
    Masks,
    Walked,
)
from gimv.tasks.devices.rows import Heads, Rows
from gimv.tasks.graph.layout import LANES

BLOCKS_EACH = 8  # that fill a multiprocessor
FEW_ROWS = 64  # for each multiprocessor: with fewer, whole rows cannot keep them all busy
LEGACY_THREADS = 512  # as in Rodinia
STAYING_BLOCKS = 64  # more would make the barrier slower
TRIANGLE_THREADS = 128
HUB_ROWS = 512  # the first rows may be very long, and their blocks are as large as can be


def _argument(rows: Rows) -> Any:
    return struct(*rows.record(address))


class GpuOperators:
    def __init__(self, gpu: Backend) -> None:
        self._xp, self._limits = gpu.xp, gpu.limits
        self._frontiers = Module(gpu, sources.frontier_source)
        self._neighbourhoods = Module(gpu, sources.neighbourhood_source)
        self._instantiate = functools.partial(shared_module, gpu, sources.operator_source)
        self._for_walks = functools.partial(shared_module, gpu, sources.walk_source)
        self._filling_threads = gpu.limits.processors * BLOCKS_EACH * THREADS

    def address(self, array: DeviceArray | None) -> int:
        return address(array)

    def mark(self, bits: DeviceArray, vertices: DeviceArray) -> None:
        self._frontiers.launch("mark", len(vertices), bits, vertices, len(vertices))

    def collect(
        self,
        bits: DeviceArray,
        degrees: DeviceArray,
        queue: DeviceArray,
        known: DeviceArray | None = None,
        fresh: DeviceArray | None = None,
    ) -> FrontierSize:
        size, words = self._xp.zeros(3, np.uint64), len(bits)
        self._frontiers.launch("collect", words, bits, known, fresh, words, degrees, queue, size)
        return FrontierSize(*size.get().tolist())

    def map(
        self, call: Call, among: tuple[int, int], vertices: int, kept: int, fold: Fold | None
    ) -> tuple[int, ...]:
        words, totals = -(-vertices // 32), self._xp.empty(TOTALS, np.int64) if fold else None
        if totals is not None:
            totals.fill(GREATEST if fold == "min" else 0)
        span = min(-(-LANES * words // self._filling_threads), LANES)
        arguments = struct(*call.words()), *among, vertices, span, kept, totals
        module = self._instantiate("map.cu", call.traced, fold or "sum")
        module.launch("map_vertices", LANES * -(-words // span), *arguments)
        return () if totals is None else tuple(totals.get().tolist())

    def advance(
        self, step: Advance, rows: Rows, size: FrontierSize, balance: Balance | None = None
    ) -> None:
        """expand.cu describes the balances."""
        launch = self._instantiate("expand.cu", step.offer.traced, step.merge, step.pulls).launch
        visit = struct(*step.offer.words(), step.into, step.changed)
        balance = balance or self._balance(size)
        if balance == "even":
            self._expand_evenly(launch, rows, visit)
        elif balance == "local":
            launch("expand_blocks", rows.items, _argument(rows), None, None, visit)
        else:
            # A short list of long rows gets more blocks than it fills.
            threads = max(rows.items, min(size.arcs, THREADS * rows.items, self._filling_threads))
            if size.widest <= HEAVY_ROW:  # no tile is listed, so any address will do for the list
                launch("expand_blocks", threads, _argument(rows), rows.columns, None, visit)
                return
            most = 2 * min(size.arcs, len(rows.columns)) // HEAVY_ROW + 1
            tiles, listed = self._xp.empty(most, np.uint64), self._xp.zeros(1, np.uint64)
            arguments = _argument(rows), tiles, listed, visit
            launch("expand_blocks", threads, *arguments)
            launch("expand_tiles", min(most * THREADS, self._filling_threads), *arguments)

    def find(
        self, offer: Call, rows: Rows, reached: int, firsts: DeviceArray | None, into: int
    ) -> None:
        arguments = _argument(rows), struct(*offer.words()), reached, firsts, into
        self._instantiate("find.cu", offer.traced, "first").launch("find", rows.items, *arguments)

    def find_in_heads(self, offer: Call, heads: Heads, reached: int, into: int) -> None:
        arguments = struct(*heads.record(address)), struct(*offer.words()), reached, into
        module = self._instantiate("find.cu", offer.traced, "first")
        module.launch("find_in_heads", heads.items, *arguments)

    def visit(self, front: Front, vertices: DeviceArray, entries: DeviceArray | None) -> None:
        arguments = vertices, entries, len(vertices), front.visited, front.tree
        self._frontiers.launch("visit_listed", len(vertices), *arguments)

    def stay(
        self, front: Front, rows: Rows, size: FrontierSize, depths: range, loads: range
    ) -> Callable[[], Walked]:
        """Only a cooperative launch assures that several blocks are resident at the barrier."""
        limits, state = self._limits, self._xp.zeros(8, np.uint64)
        blocks = min(STAYING_BLOCKS, max(limits.processors // 2, 1)) if limits.cooperative else 1
        arrays = front.visited, front.queue, front.degrees, front.tree
        bounds = size.vertices, depths.start, depths.stop, loads.start, loads.stop
        arguments = _argument(rows), *arrays, *bounds, state
        self._frontiers.launch_blocks(
            "stay", blocks, limits.block(THREADS), *arguments, cooperative=limits.cooperative
        )

        def wait() -> Walked:
            depth, first, end, load = state.get()[4:].tolist()
            return Walked(depth, front.queue[first:end], load + size.arcs)

        return wait

    def walk(
        self, step: Advance, admit: Call, rows: Rows, count: int, level: int, most: int
    ) -> list[FrontierSize]:
        module = self._for_walks(step.offer.traced, step.merge, admit.traced)
        calls = struct(*step.offer.words(), step.into, step.changed), struct(*admit.words())
        touched, sizes = self._xp.empty(most, np.uint32), self._xp.empty(WALKED_LEVELS + 2, "u8")
        arguments = _argument(rows), *calls, rows.vertices, touched, count, level, most, sizes
        module.launch_blocks("walk", 1, self._limits.block(HUB_THREADS), *arguments)
        steps, *found = sizes.get().tolist()
        walked = (divmod(each, 1 << 40) for each in found[: steps + 1])
        return [FrontierSize(vertices, arcs, arcs) for vertices, arcs in walked]

    def legacy_expand(self, masks: Masks, tree: DeviceArray, rows: Rows, depth: int) -> None:
        self._legacy("legacy_expand", rows.items, _argument(rows), *masks[:3], tree, depth)

    def legacy_update(self, masks: Masks) -> None:
        self._legacy("legacy_update", len(masks.visited), *masks, len(masks.visited))

    def merge_sketches(
        self, rows: Rows, old: DeviceArray, new: DeviceArray, changed: DeviceArray, exact: bool
    ) -> None:
        arguments = _argument(rows), old, new, changed, int(exact)
        self._neighbourhoods.launch("merge_sketches", LANES * rows.items, *arguments)

    def measure_sketches(
        self,
        old: DeviceArray,
        new: DeviceArray,
        sizes: DeviceArray,
        grown: DeviceArray,
        exact: bool,
    ) -> None:
        arguments = old, new, sizes, grown, len(grown), int(exact)
        self._neighbourhoods.launch("measure_sketches", LANES * len(grown), *arguments)

    def intersect(self, rows: Rows, others: Rows, counts: DeviceArray) -> None:
        arguments = _argument(rows), _argument(others), int(rows.weights is not None), counts
        threads = self._limits.block(TRIANGLE_THREADS)
        self._neighbourhoods.launch_blocks("count_triangles", rows.items, threads, *arguments)

    def vote(
        self,
        sides: Sequence[Rows],
        heavy: int,
        labels: DeviceArray,
        chosen: DeviceArray,
        distinct: bool,
    ) -> None:
        module, (start, stop) = self._neighbourhoods, sides[0].rows
        light = min(max(heavy, start), stop)
        hubs = min(max(HUB_ROWS, start), light)
        rows = _argument(sides[0]), _argument(sides[-1]), len(sides) - 1
        rest = labels, chosen, int(distinct)
        for first, end, threads in ((start, hubs, HUB_THREADS), (hubs, light, THREADS)):
            grid = end - first, self._limits.block(threads)
            module.launch_blocks("vote_heavy", *grid, *rows, first, *rest)
        module.launch("vote_light", LANES * (stop - light), *rows, light, *rest)

    def _balance(self, size: FrontierSize) -> Balance:
        """`local` reads the list in order, and `even` has the most launches."""
        if size.vertices < FEW_ROWS * self._limits.processors and size.arcs > self._filling_threads:
            return "even"
        is_few = size.vertices < min(self._filling_threads, size.arcs // 4)
        return "strided" if is_few or size.widest > HEAVY_ROW else "local"

    def _expand_evenly(self, launch: Callable[..., None], rows: Rows, visit: Any) -> None:
        assert rows.vertices is not None
        for part in chunks(rows.items, PIECE_ITEMS):
            offsets = rows.offsets[part.start :] if rows.packed else rows.offsets
            given = _argument(rows._replace(vertices=rows.vertices[part.slice], offsets=offsets))
            ends = self._xp.empty(part.size, np.int64)
            launch("list_degrees", part.size, given, ends)
            launch("expand_evenly", self._filling_threads, given, ends.cumsum(), visit)

    def _legacy(self, name: str, threads: int, *arguments: Any) -> None:
        block = self._limits.block(LEGACY_THREADS)
        self._frontiers.launch_blocks(name, -(-threads // block), block, *arguments)
