"""How an algorithm is described to the scheduler and the workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest, StoredGraph
from gimv.tasks.system.threads import Pool
from gimv.tasks.worker.job import Job, Needs
from gimv.tasks.worker.worker_graph import WorkerGraph

SWEEPS = 20  # of a typical run
MOST_RUNS = 4  # however often a small graph is read, its steps are too short for a GPU


class Spec(ABC):
    """An algorithm with its options, small enough to travel in every plan."""

    name: str
    iterates = True  # whether its job is `Iterated`. If not, it is written with operators.

    @property
    def skims(self) -> bool:
        """See `Needs`."""
        return False

    @property
    @abstractmethod
    def layout(self) -> str:
        """Specs with the same layout share their blocks on the workers."""

    @property
    @abstractmethod
    def cut(self) -> Callable[[StoredGraph, Pool], tuple[Block, ...]]: ...

    @abstractmethod
    def needs(self, manifest: Manifest) -> Needs: ...

    @abstractmethod
    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> Job: ...

    def work(self, manifest: Manifest) -> int:
        """In arcs that a typical run of sweeps goes over. It decides whether to wake a GPU."""
        if (needs := self.needs(manifest)).by_range:
            return manifest.arcs
        sweeps = needs.steps * needs.passes * needs.core_slowness
        return int(manifest.arcs * min(sweeps / SWEEPS, MOST_RUNS))

    def for_later_epochs(self) -> "Spec":
        """Without what only a fresh start needs."""
        return self

    def on_rows(self) -> "Spec | None":
        """If it reads tiles: the same on the graph's rows, which starts sooner and runs slower."""
        return None
