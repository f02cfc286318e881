"""How many vertices each vertex reaches in h steps, for every h (HyperANF, Boldi et al. 2011).

What a vertex reaches in h steps is the union of what its neighbours reach in h - 1. A HyperLogLog
sketch of 128 registers stands for each such set. For exact answers the sketch is instead a bit for
each of 1,024 targets, so that a pass is 1,024 searches at once, in memory that stays bounded.

A vertex's value is its radius, and then its effective radius as float32. The findings are the
neighbourhood function: how many pairs are within each distance.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gimv.tasks.arrays import HostArray, Span, chunks
from gimv.tasks.devices.mining_kernels import SKETCH_BYTES
from gimv.tasks.exchange.collectives import PIECE_ITEMS
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.traversal import RowSpec, Traversal, needs
from gimv.tasks.worker.job import Needs
from gimv.tasks.worker.worker_graph import WorkerGraph

EFFECTIVE = 0.9
STANDARD_ERROR = 1.04 / SKETCH_BYTES**0.5  # of a sketch's size, as a fraction of it
VERTEX_BYTES = 2 * SKETCH_BYTES + 21  # sizes, flags, a queue, a bitmap and the result
TALLIES = ("totals", "radii", "pairs", "lacking", "effective")  # the last two in the second growth
Growth = Iterator[tuple[int, HostArray, HostArray]]  # a distance, some vertices, and their gains


@dataclass(frozen=True)
class RadiusSpec(RowSpec):
    exact: bool

    name = "radius"

    def needs(self, manifest: Manifest) -> Needs:
        return needs(manifest, 2, VERTEX_BYTES)

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> Traversal:
        return _Radius(self.exact, worker_graph, self.cache(worker_graph, blocks))


class _Radius(Traversal):
    sides = ("out",)

    def __init__(self, exact: bool, worker_graph: WorkerGraph, cache: RowCache) -> None:
        super().__init__(worker_graph, cache, "radius")
        self._exact, self._steps = exact, 0
        count = SKETCH_BYTES * self.manifest.connected
        self._old, self._new = (cache.scratch(name, count, np.uint8) for name in ("old", "new"))
        self._sizes = self.array("sizes", "float32")
        self._grown = self.array("grown", "uint32")[: self.manifest.connected]
        self._queue, self._changed = self.array("queue", "uint32"), self.bitmap("changed")
        self.values = self.array("values", "uint64").view(np.uint32).reshape(-1, 2)

    def traverse(self) -> int:
        """Finding 90% needs the total first. Growing twice takes less memory than a history."""
        resumed, vertices = self.pauses.resumed, self.manifest.vertices
        self._steps = int(resumed.pop("steps", 0))
        growth = self._exact_growth() if self._exact else self._estimated_growth
        tallies: dict[str, HostArray] = {
            "totals": np.ones(vertices),
            "radii": np.zeros(vertices, np.uint32),
            "pairs": np.zeros(1),
        }
        tallies |= {name: resumed[name] for name in TALLIES if name in resumed}
        self._tallies = tallies
        if "lacking" not in tallies:
            for distance, grown, gains in growth():
                tallies["totals"][grown] += gains
                tallies["radii"][grown] = distance
                tallies["pairs"] = np.append(tallies["pairs"], gains.sum())
            tallies["lacking"] = EFFECTIVE * tallies["totals"] - 1
            tallies["effective"] = np.zeros(vertices, np.float32)
        lacking, effective = tallies["lacking"], tallies["effective"]
        for distance, grown, gains in growth():
            before = lacking[grown]
            crossing = (before > 0) & (before <= gains)
            effective[grown[crossing]] = distance - 1 + before[crossing] / gains[crossing]
            lacking[grown] -= gains
        values = np.column_stack([tallies["radii"], effective.view(np.uint32)])
        self.device.write(values, self.values)
        self.findings = tuple((vertices + np.cumsum(tallies["pairs"])).tolist())
        return max(self._steps, 1)

    def _estimated_growth(self) -> Growth:
        sketches, resumed = {"old": self._old, "new": self._new}, self.pauses.resumed
        known, first = np.zeros(self.manifest.connected), int(resumed.pop("distance", 0))
        if first:
            known = resumed["known"]
            self.restore(sketches)
        else:
            self._seed_hashes()

        def offer(distance: int) -> None:
            place = {"steps": self._steps, "distance": distance, "known": known}
            self.pauses.offer(self._steps, {**self._tallies, **sketches, **place})

        return self._grow(known, first, offer)

    def _exact_growth(self) -> Callable[[], Growth]:
        resumed, connected = self.pauses.resumed, self.manifest.connected
        history = [resumed[f"gains-{h}"] for h in range(int(resumed.get("distances", 0)))]
        first = int(resumed.get("targets", 0))
        for start in range(first, connected, 8 * SKETCH_BYTES):
            if start > first:
                state = {f"gains-{h}": each for h, each in enumerate(history)}
                place = {"steps": self._steps, "targets": start, "distances": len(history)}
                self.pauses.offer(self._steps, {**state, **place})
            self._seed_targets(Span(start, min(start + 8 * SKETCH_BYTES, connected)))
            for distance, vertices, gains in self._grow(np.zeros(connected), 0, lambda _: None):
                if distance > len(history):
                    history.append(np.zeros(connected, np.uint32))
                history[distance - 1][vertices] += gains.astype(np.uint32)
        return lambda: (
            (h, np.flatnonzero(each), each[each > 0]) for h, each in enumerate(history, 1)
        )

    def _grow(self, known: HostArray, distance: int, between: Callable[[int], None]) -> Growth:
        """``known`` has the sizes before ``distance``, for which the new sketches stand."""
        while True:
            self.mining.measure_sketches(
                self._old, self._new, self._sizes, self._grown, self._exact
            )
            self.kernels.match(self._changed, self._grown, 0, equal=False)
            count = self.kernels.collect(
                self._changed, self.holding.degrees("out"), self._queue
            ).vertices
            if not count:
                return
            vertices = self.on_host(self._queue[:count]).astype(np.int64)
            gains = np.maximum(self.on_host(self._sizes)[vertices] - known[vertices], 0)
            known[vertices] += gains
            if distance:
                yield distance, vertices, gains
            distance, self._steps = distance + 1, self._steps + 1
            self.note(self._steps, count)
            self.check()
            for rows in self.holding.everything(self.sides, self.check):
                self.mining.merge_sketches(rows, self._old, self._new, self._changed, self._exact)
            if self._exact:
                self.team.fold(self._new.view(np.uint64), "bitwise_or")
            else:
                self.team.fold(self._new, "maximum")
            between(distance)

    def _seed_hashes(self) -> None:
        """Each vertex enters its own sketch, by a hash of its rank."""
        self._clear()
        for part in chunks(self.manifest.connected, PIECE_ITEMS):
            bits = self.graph.rank[part.slice].astype(np.uint64) + np.uint64(1)
            for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
                bits *= np.uint64(factor)
                bits ^= bits >> np.uint64(31)
            registers = (bits >> np.uint64(57)).astype(np.int64)
            runs = np.bitwise_count(bits ^ (bits - np.uint64(1)))  # the trailing zeros, and 1
            self._set(SKETCH_BYTES * np.arange(*part) + registers, runs)

    def _seed_targets(self, targets: Span) -> None:
        """Each target enters its own sketch, as its own bit."""
        self._clear()
        bits = np.arange(targets.size)
        self._set(SKETCH_BYTES * np.arange(*targets) + bits // 8, (1 << bits % 8).astype(np.uint8))

    def _clear(self) -> None:
        for array in (self._old, self._new):
            self.device.fill(array, 0)

    def _set(self, places: HostArray, values: HostArray) -> None:
        self._new[self.device.upload(places)] = self.device.upload(values)
