"""Runs the steps of `gimv.tasks.building.on_gpu`, when this process drives a GPU with no budget.

Each method declines what the GPU cannot do, and `loading` then goes on in the usual way.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from gimv.scheduler.advice import Admit
from gimv.scheduler.crew import Crew, as_run_errors, task_name
from gimv.scheduler.local_session import LocalSession
from gimv.scheduler.origin import Origin
from gimv.tasks.building import sort
from gimv.tasks.building.bench import Allowance, run_step
from gimv.tasks.building.order import Build
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.building.shards import Part, Shard
from gimv.tasks.edges import Generated, Listed
from gimv.tasks.errors import DeviceFailedError, DeviceFullError
from gimv.tasks.store import VECTOR_BYTES
from gimv.tasks.visit import Introduction


class GpuLoader:
    def __init__(self, session: LocalSession, crew: Crew, expected_edges: int) -> None:
        self._session, self._crew, self._expected = session, crew, expected_edges
        self._store: Any = None

    @property
    def edges(self) -> int:
        """That the GPU has taken."""
        return int(self._store.edges) if self._store else 0

    def scan(self, work: str, part: Part) -> tuple[list[Shard], Any] | None:
        """None while the GPU is still waking: the CPU reads meanwhile, unless it is plain text.

        The GPU parses that 20 times as fast, and wakes sooner if it has the GIL to itself.
        """
        if not self._gpu(wait=getattr(part, "is_numeric", False)):
            return None
        return self._run("scan", work, part, self._opened())  # type: ignore[no-any-return]

    def build_scanned(
        self, work: str, shards: list[Shard], recipe: Recipe, admit: Admit
    ) -> Origin | None:
        """If it declines, ``shards`` has all the edges afterwards."""
        plain = not any(shard.is_text or shard.side is not None for shard in shards)
        if plain and not recipe.bipartite and self._gpu(wait=True):
            store = self._opened()
            shards[:] = self._run("take_shards", work, shards, store)
            with suppress(DeviceFullError):
                if store.slabs and not shards:
                    edges, *on_gpu = self._run("describe", store, recipe)
                    admit(edges.vertices, 0)
                    if origin := self.build(edges, recipe, on_gpu):
                        return origin
        if self._store:
            shards += self._run("give_back", work, self._store)
        return None

    def build(
        self, edges: Generated | Listed, recipe: Recipe, on_gpu: Sequence[Any] = ()
    ) -> Origin | None:
        if not self._gpu(wait=True):
            return None
        crew, nbytes = self._crew, sort.folder_bytes(Build("", edges, recipe))
        is_private, graph = crew.may_keep_private(nbytes), None
        name = crew.folder(VECTOR_BYTES * edges.vertices if is_private else nbytes)
        try:
            graph = self._run("build", Build(name, edges, recipe), *on_gpu)
        except DeviceFullError:
            pass
        except DeviceFailedError as error:
            if on_gpu:  # and so lost
                raise
            self._session.dismiss(error)
        crew.drop(name)
        if graph is None:
            return None
        graph.may_stay_private = is_private
        self._session.residents.add(origin := Origin.of(graph))
        return origin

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
