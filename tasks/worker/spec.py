"""How an algorithm is described to the scheduler and the workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest, StoredGraph
from gimv.tasks.system.threads import Pool
from gimv.tasks.worker.job import Job, Needs
from gimv.tasks.worker.worker_graph import WorkerGraph


class Spec(ABC):
    """An algorithm with its options, small enough to travel in every plan."""

    name: str
    iterates = True  # whether its job is `Iterated`. If not, it is written with operators.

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

    def for_later_epochs(self) -> "Spec":
        """Without what only a fresh start needs."""
        return self

    def on_rows(self) -> "Spec | None":
        """If it reads tiles: the same on the graph's rows, which starts sooner and runs slower."""
        return None
