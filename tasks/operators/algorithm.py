"""How an algorithm that is written with operators is described, and run on one worker."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from gimv.tasks.arrays import DeviceArray
from gimv.tasks.compiler.functions import Field
from gimv.tasks.devices.operator_kernels import PIECE_ITEMS
from gimv.tasks.devices.protocol import reordering_bytes
from gimv.tasks.graph.blocks import row_blocks, weighted_row_blocks
from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest, Side, StoredGraph
from gimv.tasks.memory.row_cache import RowCache
from gimv.tasks.operators.context import Context
from gimv.tasks.system.threads import Check, Pool
from gimv.tasks.worker.job import Homes, Needs
from gimv.tasks.worker.spec import Spec
from gimv.tasks.worker.worker_graph import WorkerGraph

PASSING_BYTES = 32  # for each item of a piece: a message, its places, or running totals of degrees
EXCHANGES = 20  # a team's many messages take as long as this many of a sweep's exchanges
SKIPPING_PASSES = 0.25  # of a method that never reads most arcs
ROUNDING_BYTES = 32 << 10  # a GPU gives each of many small arrays 512 bytes


@dataclass(frozen=True)
class Answer:
    columns: Sequence[Field]  # their bytes, side by side, are the algorithm's `columns`
    steps: int
    findings: Mapping[str, Any] = field(default_factory=dict)  # of the whole graph
    traversed_edges: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Algorithm(Spec):
    """A subclass adds its options as fields, and gives a `name` and what is abstract here."""

    weighted: bool = False  # otherwise every weight is 1

    iterates = False
    core_slowness = 1.0  # see `Needs`

    @property
    @abstractmethod
    def columns(self) -> np.dtype[np.void]:
        """The name and type of each, in 4 or 8 bytes."""

    @property
    @abstractmethod
    def vertex_bytes(self) -> int:
        """Of its fields, sets and queues, and those of its operators."""

    @property
    def sides(self) -> tuple[Side, ...]:
        """Whose rows are placed before it starts."""
        return ("out",)

    @abstractmethod
    def run(self, graph: Context) -> Answer: ...

    @property
    def layout(self) -> str:
        return "weighted-rows" if self.weighted else "rows"

    @property
    def cut(self) -> Callable[[StoredGraph, Pool], tuple[Block, ...]]:
        return weighted_row_blocks if self.weighted else row_blocks

    def steps(self, manifest: Manifest) -> int:
        """How many its answer will count, if they all take about as long. Otherwise 1."""
        return 1

    def passes(self, manifest: Manifest) -> float:
        """About how often each of those `steps` reads an arc. The planner starts from this."""
        return 2

    def array_bytes(self, manifest: Manifest) -> tuple[int, int]:
        """Its own, and those that the row cache keeps for it: ranks, degrees and first arcs."""
        sides, vertices = 1 + manifest.directed, manifest.vertices
        kept = 4 * vertices + sides * (4 * (vertices + manifest.connected) + vertices // 8)
        return self.vertex_bytes * vertices, kept

    def needs(self, manifest: Manifest) -> Needs:
        vertices, width = manifest.vertices, self.columns.itemsize // 4
        passes, options = self.passes(manifest), (getattr(self, each.name) for each in fields(self))
        own, kept = self.array_bytes(manifest)
        passing = PASSING_BYTES * min(vertices, PIECE_ITEMS) + reordering_bytes(vertices, 4 * width)
        total = own + kept + passing + manifest.arcs // 64 + ROUNDING_BYTES
        return Needs(
            "uint32",
            width,
            total,
            kept,
            np.dtype(manifest.weight_dtype).itemsize if self.weighted else 0,
            packed=False,
            by_range=False,
            exchanges=int(EXCHANGES * max(passes, 1)),
            pauses=True,
            skims=self.skims,
            steps=self.steps(manifest),
            passes=passes,
            core_slowness=self.core_slowness,
            likeness=(type(self).__name__, *map(_size, options)),
        )

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> "AlgorithmJob":
        rows = RowCache.at(worker_graph, self.layout, blocks, weighted=self.weighted)
        return AlgorithmJob(self, rows)


def _size(option: Any) -> Hashable:
    """Sources count by their number, to within a factor of two."""
    if isinstance(option, np.ndarray):
        return len(option).bit_length()
    return option if isinstance(option, int | float | str) else type(option).__name__


class AlgorithmJob:
    values: DeviceArray  # once it has run: a row of words for each vertex

    def __init__(self, algorithm: Algorithm, rows: RowCache) -> None:
        self.algorithm, self.holding = algorithm, rows
        rows.begin(type(algorithm).__name__, skims=algorithm.skims)

    def arrange(self, homes: Homes, spare_device: int, spare_host: int, check: Check) -> None:
        self.holding.arrange(homes)
        self._spare_host = spare_host
        for side in self.algorithm.sides:
            self.holding.resident(side)

    def run(self, graph: Context) -> Answer:
        graph.spare_host_bytes = self._spare_host
        answer, vertices = self.algorithm.run(graph), graph.manifest.vertices
        parts = [each.array.view(np.uint32).reshape(vertices, -1) for each in answer.columns]
        self.values, start = parts[0], 0
        if len(parts) > 1:
            words = vertices * self.algorithm.columns.itemsize // 4
            self.values = graph.array("answer", np.uint32, words).reshape(vertices, -1)
            for part in parts:
                for column in range(part.shape[1]):
                    self.values[:, start], start = part[:, column], start + 1
        return answer
