"""Runs the steps of `gimv.tasks.building` in order, on a crew."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from gimv.scheduler.crew import Crew, always
from gimv.scheduler.origin import Keeper, Origin
from gimv.scheduler.session import Session
from gimv.tasks.building import order, renumber, shards, sort
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.building.transpose import transpose
from gimv.tasks.edges import Generated, Listed
from gimv.tasks.errors import InputError, RunError, WorkerError
from gimv.tasks.store import VECTOR_BYTES, Manifest, StoredGraph

SMALL_EDGES = 1 << 18  # the client builds fewer in less time than the steps would spend in Dask
MAX_ATTEMPTS = 5
GPU_VERTEX_BYTES = 48  # degree counts, the order, and the sort that finds it
GPU_EDGE_BYTES = 8  # with less, it would read the edges over 16 times


@dataclass(frozen=True)
class Input:
    parts: Sequence[shards.Part] | Generated
    conclude: Callable[[Iterator[Any]], Recipe]  # from what each part returned, in order
    edges: int  # at a guess
    scratch_bytes: int = 0  # for reading, at a generous guess
    can_read: Callable[[], bool] | None = always  # asked of workers; None if only the client can
    lazy: Sequence[Any] = ()  # a delayed argument for each of the first parts


def load(source: Input, session: Session | None, say: Callable[[str], None]) -> Origin:
    """Workers are given only input that can be read twice, so any failure of theirs is survived."""
    for _ in range(MAX_ATTEMPTS):
        try:
            return _load(source, session, say)
        except WorkerError as error:
            assert session is not None
            session.roster.dismiss(error)
            last = str(error)
    raise RunError(f"the graph could not be built: {last}")


def _load(source: Input, session: Session | None, say: Callable[[str], None]) -> Origin:
    with Crew(session) as crew, ThreadPoolExecutor(1) as background:
        if session and isinstance(source.parts, Generated):
            session.grow_for(2 * source.edges)
        delegated = bool(source.can_read and source.edges >= SMALL_EDGES) or bool(source.lazy)
        work = crew.settle(source.scratch_bytes, source.can_read if delegated else None)

        def start_gpus(edges: int) -> None:
            """They take seconds, which reading can use."""
            if session:
                background.submit(session.grow_for, 2 * edges)

        if isinstance(source.parts, Generated):
            edges: Generated | Listed = source.parts
            recipe = source.conclude(iter(()))
        else:
            start_gpus(source.edges)
            found, recipe = _scan(crew, work, source, say)
            count = sum(shard.edges for shard in found)
            start_gpus(count)
            say(f"Numbering the vertices of {count:,} edges")
            edges = crew.run(renumber.renumber, work, found, recipe)
            crew.run(renumber.discard, work, found)
            background.shutdown()
        if not edges.vertices:
            raise InputError("the graph has no edges and no vertices")
        if delegated or edges.count >= SMALL_EDGES:
            crew.recruit(work, GPU_VERTEX_BYTES * edges.vertices + GPU_EDGE_BYTES * edges.count)

        say(f"Sorting {edges.count:,} edges")
        nbytes = sort.graph_bytes(order.Build("", edges, recipe)) + VECTOR_BYTES * edges.vertices
        while True:
            build = order.Build(crew.folder(nbytes), edges, recipe)
            try:
                manifest = _build(crew, build)
                break
            except WorkerError as error:
                crew.drop(build.graph)  # a stalled worker may yet write in it
                crew.do_without(error)
        if session and crew.keeper:
            keeper = Keeper(session, crew.keeper, crew.take(build.graph))
            return Origin(build.graph, manifest, keeper=keeper)
        return Origin(build.graph, manifest, StoredGraph.find(build.graph))


def _scan(
    crew: Crew, work: str, source: Input, say: Callable[[str], None]
) -> tuple[list[shards.Shard], Recipe]:
    assert not isinstance(source.parts, Generated)
    found: list[shards.Shard] = []
    calls = [(work, part) for part in source.parts]

    def scanned() -> Generator[Any, None, None]:
        if source.lazy:
            yield from crew.map_lazy(
                shards.scan, [(*call, each) for call, each in zip(calls, source.lazy, strict=False)]
            )
        yield from crew.map(shards.scan, calls[len(source.lazy) :])

    results = scanned()

    def learned() -> Iterator[Any]:
        edges = 0
        for made, facts in results:
            found.extend(made)
            edges += sum(shard.edges for shard in made)
            say(f"Reading: {edges:,} edges")
            yield facts

    try:
        return found, source.conclude(learned())
    finally:
        results.close()


def _build(crew: Crew, build: order.Build) -> Manifest:
    crew.run(order.order, build)
    spill = crew.folder(sort.spill_bytes(build)) if crew.kind == "cpu" else None
    try:
        for name in build.sides:
            if name == "out" and spill and crew.size == 1 and crew.run(transpose, build):
                break
            side, size = sort.Side(build, name, spill), crew.size
            shares = crew.run(sort.divide, side, size)
            if spill:
                list(crew.map(sort.fill_buckets, [(side, me, size) for me in range(size)]))
            written = list(crew.map(sort.sort, [(side, rows) for rows in shares]))
            crew.run(sort.close_gaps, side, written)
    finally:
        if spill:
            crew.drop(spill)
    return crew.run(sort.finish, build, written)
