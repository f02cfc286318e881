"""Runs the steps of `gimv.tasks.building.on_gpu`, when this process drives a GPU with no budget.

Each method declines what the GPU cannot do, and `loading` then goes on in the usual way.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from gimv.scheduler.cluster.local_session import LocalSession
from gimv.scheduler.graphs.builder import Builder, as_run_errors, task_name
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.scheduler.planning.advice import Admit
from gimv.tasks.building import sort
from gimv.tasks.building.batches import EdgeBatch, Part
from gimv.tasks.building.context import Allowance, run_step
from gimv.tasks.building.order import Build
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.errors import DeviceFailedError, DeviceFullError
from gimv.tasks.graph.edges import Generated, Listed
from gimv.tasks.graph.store import VECTOR_BYTES
from gimv.tasks.worker.attaching import Introduction


class GpuLoader:
    def __init__(self, session: LocalSession, builder: Builder, expected_edges: int) -> None:
        self._session, self._builder, self._expected = session, builder, expected_edges
        self._store: Any = None

    @property
    def edges(self) -> int:
        """That the GPU has taken."""
        return int(self._store.edges) if self._store else 0

    def scan(self, work: str, part: Part) -> tuple[list[EdgeBatch], Any] | None:
        """None while the GPU is still waking: the CPU reads meanwhile, unless it is plain text.

        The GPU parses that 20 times as fast, and wakes sooner if it has the GIL to itself.
        """
        if not self._gpu(wait=getattr(part, "is_numeric", False)):
            return None
        return self._run("scan", work, part, self._opened())  # type: ignore[no-any-return]

    def build_scanned(
        self, work: str, edge_batches: list[EdgeBatch], recipe: Recipe, admit: Admit
    ) -> GraphSource | None:
        """If it declines, ``edge_batches`` has all the edges afterwards."""
        plain = not any(
            edge_batch.is_text or edge_batch.side is not None for edge_batch in edge_batches
        )
        if plain and not recipe.bipartite and self._gpu(wait=True):
            store = self._opened()
            edge_batches[:] = self._run("take_shards", work, edge_batches, store)
            with suppress(DeviceFullError):
                if store.slabs and not edge_batches:
                    edges, *on_gpu = self._run("describe", store, recipe)
                    admit(edges.vertices, 0)
                    if graph_source := self.build(edges, recipe, on_gpu):
                        return graph_source
        if self._store:
            edge_batches += self._run("give_back", work, self._store)
        return None

    def build(
        self, edges: Generated | Listed, recipe: Recipe, on_gpu: Sequence[Any] = ()
    ) -> GraphSource | None:
        if not self._gpu(wait=True):
            return None
        builder, nbytes = self._builder, sort.folder_bytes(Build("", edges, recipe))
        is_private, graph = builder.may_keep_private(nbytes), None
        name = builder.folder(VECTOR_BYTES * edges.vertices if is_private else nbytes)
        try:
            graph = self._run("build", Build(name, edges, recipe), *on_gpu)
        except DeviceFullError:
            pass
        except DeviceFailedError as error:
            if on_gpu:  # and so lost
                raise
            self._session.dismiss(error)
        builder.drop(name)
        if graph is None:
            return None
        graph.may_stay_private = is_private
        self._session.residents.add(graph_source := GraphSource.of(graph))
        return graph_source

    def _gpu(self, *, wait: bool) -> Introduction | None:
        return next((w for w in self._session.workers(wait=wait) if w.kind == "gpu"), None)

    def _opened(self) -> Any:
        self._store = self._store or self._run("open_store", self._expected)
        return self._store

    def _run(self, name: str, *arguments: Any) -> Any:
        """The steps are named, because importing them imports CuPy."""
        step: Callable[..., Any] = getattr(import_module("gimv.tasks.building.on_gpu"), name)
        session, gpu = self._session, self._gpu(wait=True)
        assert gpu is not None
        allowance = Allowance("gpu", gpu.cores, session.options.host_memory, keeps_memory=True)
        task = session.submit(task_name(step), gpu.address, run_step, allowance, step, *arguments)
        with session.lease(), as_run_errors():
            return session.result(task, [gpu.address])
