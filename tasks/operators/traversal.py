"""What the algorithms that read CSR rows have in common on a worker."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.devices.protocol import reordering_bytes
from gimv.tasks.exchange.collectives import PIECE_ITEMS, Collectives
from gimv.tasks.graph.blocks import row_blocks, weighted_row_blocks
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest, Side, StoredGraph
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.pauses import Pauses
from gimv.tasks.system.threads import Check, Pool
from gimv.tasks.worker.job import Homes, Needs
from gimv.tasks.worker.worker_graph import WorkerGraph

PASSING_BYTES = 32  # for each item of a piece: a message, its places, or running totals of degrees
EXCHANGES = 20  # a team's many messages take as long as this many of a sweep's exchanges
ROUNDING_BYTES = 32 << 10  # a GPU gives each of many small arrays 512 bytes


def needs(manifest: Manifest, width: int, vertex_bytes: int, weight_bytes: int = 0) -> Needs:
    """For results of ``width`` words. ``vertex_bytes`` leaves out what the row cache keeps."""
    vertices = manifest.vertices
    kept = 4 * vertices * (3 + 2 * manifest.directed)
    passing = PASSING_BYTES * min(vertices, PIECE_ITEMS) + reordering_bytes(vertices, 4 * width)
    total = vertex_bytes * vertices + kept + passing + manifest.arcs // 64 + ROUNDING_BYTES
    return Needs(
        "uint32",
        width,
        total,
        kept,
        weight_bytes,
        packed=False,
        by_range=False,
        exchanges=EXCHANGES,
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class RowSpec:
    """The part of a spec that says which rows it reads."""

    weighted: bool = False

    iterates = False

    @property
    def layout(self) -> str:
        return "weighted-rows" if self.weighted else "rows"

    @property
    def cut(self) -> Callable[[StoredGraph, Pool], tuple[Block, ...]]:
        return weighted_row_blocks if self.weighted else row_blocks

    def cache(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> RowCache:
        return RowCache.at(worker_graph, self.layout, blocks, weighted=self.weighted)


class Traversal:
    values: DeviceArray
    sides: tuple[Side, ...] = ("in", "out")  # that are placed before the run
    findings: tuple[float, ...] = ()  # of the whole graph
    team: Collectives
    check: Check
    pauses: Pauses
    watcher: Callable[[int, int], None] | None = None
    detailed = False  # whether to find the frontiers that take work to count

    def __init__(self, worker_graph: WorkerGraph, cache: RowCache, name: str) -> None:
        self.graph = worker_graph.graph
        self.manifest = worker_graph.graph.manifest
        self.device = worker_graph.device
        self.kernels = worker_graph.device.traversal
        self.holding = cache
        cache.begin(name)
        self.kernels.prepare(name)
        self.mining = worker_graph.device.mining
        self.mining.prepare(name)
        self.rank = cache.rank

    def arrange(self, homes: Homes, spare_device: int, spare_host: int, check: Check) -> None:
        self.holding.arrange(homes)
        for side in self.sides:
            self.holding.resident(side)

    def run(self, team: Collectives, check: Check, pauses: Pauses | None = None) -> int:
        """Return the number of levels, rounds or phases."""
        self.team, self.check, self.pauses = team, check, pauses or Pauses(team)
        return self.traverse()

    def traverse(self) -> int:
        raise NotImplementedError

    def note(self, step: int, frontier: int) -> None:
        """Say how many vertices are active in this step."""
        if self.watcher:
            self.watcher(step, frontier)

    def conclude(self) -> int | None:
        """Put the leader's answer in ``values``. Return the edges that a search has traversed."""
        return None

    def restore(self, arrays: Mapping[str, DeviceArray]) -> None:
        """Fill these from the state that the run resumes from."""
        for name, array in arrays.items():
            self.device.write(self.pauses.resumed[name], array)

    def array(self, name: str, dtype: str) -> DeviceArray:
        return self.holding.scratch(name, self.manifest.vertices, dtype)

    def bitmap(self, name: str) -> DeviceArray:
        return self.holding.scratch(name, -(-self.manifest.vertices // 32), np.uint32)

    def on_host(self, array: DeviceArray) -> HostArray:
        """The array itself on a CPU. Otherwise a copy, which `put_back` returns to the device."""
        return array if isinstance(array, np.ndarray) else self.team.to_host(array)

    def put_back(self, copy: HostArray, array: DeviceArray) -> None:
        if copy is not array:
            self.device.write(copy, array)

    def edges_of(self, arcs: int) -> int:
        return arcs if self.manifest.directed else (arcs + 1) // 2
