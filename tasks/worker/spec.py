"""How an algorithm is described to the scheduler and the workers."""

from collections.abc import Callable
from typing import Protocol

from gimv.tasks.graph.layout import Block
from gimv.tasks.graph.store import Manifest, StoredGraph
from gimv.tasks.system.threads import Pool
from gimv.tasks.worker.job import Job, Needs
from gimv.tasks.worker.worker_graph import WorkerGraph


class Spec(Protocol):
    """An algorithm with its options, small enough to travel in every plan."""

    @property
    def name(self) -> str: ...

    @property
    def iterates(self) -> bool:
        """Whether its job is `Iterated`. If not, it is a traversal."""

    @property
    def layout(self) -> str:
        """Specs with the same layout share their blocks on the workers."""

    @property
    def cut(self) -> Callable[[StoredGraph, Pool], tuple[Block, ...]]: ...

    def needs(self, manifest: Manifest) -> Needs: ...

    def open(self, worker_graph: WorkerGraph, blocks: tuple[Block, ...]) -> Job: ...
