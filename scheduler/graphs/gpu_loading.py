"""Runs the steps of `gimv.tasks.building.on_gpu`, when this process drives a GPU with no budget.

Each method declines what the GPU cannot do, and `loading` then goes on in the usual way. The steps
are imported only once there is a GPU, to keep a start without one short.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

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

R = TypeVar("R")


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
        from gimv.tasks.building import on_gpu

        return self._run(on_gpu.scan, work, part, self._opened())

    def build_scanned(
        self, work: str, edge_batches: list[EdgeBatch], recipe: Recipe, admit: Admit
    ) -> GraphSource | None:
        """If it declines, ``edge_batches`` has all the edges afterwards."""
        plain = not any(batch.is_text or batch.side is not None for batch in edge_batches)
        is_suited = plain and not recipe.bipartite and self._gpu(wait=True)
        if not (is_suited or self._store):
            return None
        from gimv.tasks.building import on_gpu

        if is_suited:
            store = self._opened()
            edge_batches[:] = self._run(on_gpu.take_batches, work, edge_batches, store)
            with suppress(DeviceFullError):
                if store.slabs and not edge_batches:
                    edges, *resident = self._run(on_gpu.describe, store, recipe)
                    admit(edges.vertices, 0)
                    if graph_source := self.build(edges, recipe, resident):
                        return graph_source
        edge_batches += self._run(on_gpu.give_back, work, self._store)
        return None

    def build(
        self, edges: Generated | Listed, recipe: Recipe, resident: Sequence[Any] = ()
    ) -> GraphSource | None:
        if not self._gpu(wait=True):
            return None
        from gimv.tasks.building import on_gpu

        builder, nbytes = self._builder, sort.folder_bytes(Build("", edges, recipe))
        is_private, graph = builder.may_keep_private(nbytes), None
        name = builder.folder(VECTOR_BYTES * edges.vertices if is_private else nbytes)
        try:
            graph = self._run(on_gpu.build, Build(name, edges, recipe), *resident)
        except DeviceFullError:
            pass
        except DeviceFailedError as error:
            if resident:  # and so lost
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
        from gimv.tasks.building import on_gpu

        self._store = self._store or self._run(on_gpu.open_store, self._expected)
        return self._store

    def _run(self, step: Callable[..., R], *arguments: Any) -> R:
        session, gpu = self._session, self._gpu(wait=True)
        assert gpu is not None
        allowance = Allowance("gpu", gpu.cores, session.options.host_memory, keeps_memory=True)
        task = session.submit(task_name(step), gpu.address, run_step, allowance, step, *arguments)
        with session.lease(), as_run_errors():
            result: R = session.result(task, [gpu.address])
        return result
