"""Runs the operators' kernels on the CPU's threads."""

import functools
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from gimv.tasks.arrays import HostArray
from gimv.tasks.compiler.emit_functions import numba_function
from gimv.tasks.compiler.functions import Call, TracedFunction
from gimv.tasks.devices.cpu import bitmap, neighbourhoods, search, sketches
from gimv.tasks.devices.cpu.bitmap import address
from gimv.tasks.devices.operator_kernels import (
    LIGHT_ROW,
    Advance,
    Balance,
    Fold,
    Front,
    FrontierSize,
    Masks,
)
from gimv.tasks.devices.rows import Rows
from gimv.tasks.graph.edges import NO_VERTEX
from gimv.tasks.system.threads import Pool

THREAD_LOAD = 1 << 15  # vertices and arcs: less is done before another thread has woken
TICKET_LOAD = 1 << 11
TEMPLATE = "gimv.tasks.devices.cpu.operator_template"


@functools.cache
def instantiate(
    function: TracedFunction,
    merge: str,
    pulls: bool = False,
    admit: TracedFunction | None = None,
    template: str = TEMPLATE,
) -> ModuleType:
    """The template's kernels, with this function in them."""
    signature, module = function.signature, ModuleType("gimv_operator")
    header = [
        "import numpy as np",
        "from gimv.tasks.compiler.jit import inlined, reinterpret",
        "from gimv.tasks.devices.cpu.merges import add, lower",
        f"merge = {'add' if merge == 'sum' else 'lower'}",
        f"scalar, weight_type = np.{signature.result_dtype}, np.{signature.weight or 'int64'}",
        f"WEIGHTED, PULLS = {bool(signature.weight)}, {pulls}",
        f"BY_MIN, BY_FIRST = {merge == 'min'}, {merge == 'first'}",
        numba_function(function, "function"),
        numba_function(admit, "admit") if admit else "",
    ]
    spec: Any = find_spec(template)
    exec("\n".join(header), vars(module))
    exec(spec.loader.get_code(template), vars(module))
    return module


class CpuOperators:
    """Threads take a few vertices at a time, so there is one balance, whichever is asked for."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def address(self, array: HostArray | None) -> int:
        return address(array)

    def mark(self, bits: HostArray, vertices: HostArray) -> None:
        bitmap.mark(address(bits), address(vertices), len(vertices))

    def collect(
        self,
        bits: HostArray,
        degrees: HostArray,
        queue: HostArray,
        known: HostArray | None = None,
        fresh: HostArray | None = None,
    ) -> FrontierSize:
        arrays = map(address, (bits, known, fresh, degrees, queue))
        parts = self._run(bitmap.collect, len(bits), len(bits), *arrays)
        vertices, arcs, widest = zip(*parts, strict=True)
        return FrontierSize(sum(vertices), sum(arcs), max(widest))

    def map(
        self, call: Call, among: tuple[int, int], vertices: int, kept: int, fold: Fold | None
    ) -> tuple[int, ...]:
        kernel = instantiate(call.traced, fold or "sum").map_vertices
        load = vertices // (16 if among[0] else 4)
        parts = self._run(kernel, load, call.words(), among, vertices, kept)
        return tuple(min(each) if fold == "min" else sum(each) for each in zip(*parts, strict=True))

    def advance(
        self, step: Advance, rows: Rows, size: FrontierSize, balance: Balance | None = None
    ) -> None:
        ticket = max(TICKET_LOAD * size.vertices // max(size.load, 1), 1)
        ticket = min(ticket, max(8 * TICKET_LOAD // (size.widest + 1), 16))  # hubs come together
        kernel = instantiate(step.offer.traced, step.merge, step.pulls).advance
        arguments = rows.record(address), step.offer.words(), step.into, step.changed
        self._run(kernel, size.load, ticket, *arguments)

    def find(
        self, offer: Call, rows: Rows, reached: int, firsts: HostArray | None, into: int
    ) -> None:
        assert rows.vertices is None, "a CPU has all its rows"
        assert firsts is not None
        arguments = rows.record(address), offer.words(), reached, address(firsts), into
        self._run(instantiate(offer.traced, "first").find, rows.rows.size, *arguments)

    def find_in_heads(self, *_: object) -> NoReturn:
        raise TypeError("a CPU has all its rows")

    def visit(self, front: Front, vertices: HostArray, entries: HostArray | None) -> None:
        self.mark(front.visited, vertices)
        if front.tree is not None:
            front.tree[vertices] = NO_VERTEX if entries is None else entries

    def stay(self, *_: object) -> NoReturn:
        raise TypeError("a CPU walks its thin levels on one core")

    walk = stay

    def legacy_expand(self, masks: Masks, tree: HostArray, rows: Rows, depth: int) -> None:
        arrays = map(address, (*masks[:3], tree))
        self._run(search.legacy_expand, rows.rows.size, rows.record(address), *arrays, depth)

    def legacy_update(self, masks: Masks) -> None:
        masks.frontier[:] = masks.updating
        np.bitwise_or(masks.visited, masks.updating, out=masks.visited)
        masks.more[0] = masks.updating.any()
        masks.updating.fill(0)

    def merge_sketches(
        self, rows: Rows, old: HostArray, new: HostArray, changed: HostArray, exact: bool
    ) -> None:
        arguments = rows.record(address), *map(address, (old, new, changed)), int(exact)
        self._run(sketches.merge_sketches, len(rows.columns), *arguments)

    def measure_sketches(
        self, old: HostArray, new: HostArray, sizes: HostArray, grown: HostArray, exact: bool
    ) -> None:
        arrays = map(address, (old, new, sizes, grown))
        self._run(sketches.measure_sketches, 8 * len(grown), len(grown), *arrays, int(exact))

    def intersect(self, rows: Rows, others: Rows, counts: HostArray) -> None:
        records = rows.record(address), others.record(address)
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
        records = sides[0].record(address), sides[-1].record(address)
        arguments = *records, len(sides), address(labels), address(chosen), int(distinct)
        long_rows = (side.offsets[: max(heavy - side.rows.start, 0) + 1] for side in sides)
        widest = sum(int(np.diff(offsets).max(initial=LIGHT_ROW)) for offsets in long_rows)

        def choose(tickets: int) -> None:
            table = np.zeros(4 * widest, np.int64)
            neighbourhoods.vote(tickets, *arguments, address(table))

        self._run(choose, len(sides[0].columns))

    def _run(self, kernel: Callable[..., Any], load: int, *arguments: Any) -> list[Any]:
        """On as many threads as ``load`` repays. They take their work by ticket."""
        counters = np.zeros(2, np.int64)  # the tickets, and the length of a list that is being made
        tickets = address(counters)
        threads = load // THREAD_LOAD + 1
        return self._pool.spread(lambda: kernel(tickets, *arguments), threads, counters)
