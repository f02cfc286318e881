"""Runs the steps of `gimv.tasks.building` in order, on a `Builder`."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gimv.scheduler.cluster.gpus import BUILDING_WORK
from gimv.scheduler.cluster.local_session import LocalSession
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.dashboard.calls import current_call, warn_of_failure
from gimv.scheduler.graphs.builder import Builder
from gimv.scheduler.graphs.gpu_loading import GpuLoader
from gimv.scheduler.graphs.graph_source import GraphSource, Keeper
from gimv.scheduler.graphs.input import Input, is_large
from gimv.scheduler.graphs.sharded_loading import load_in_shards
from gimv.scheduler.planning.advice import Admit
from gimv.tasks.building import batches, order, renumber, sort
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.building.transpose import transpose
from gimv.tasks.devices.protocol import pass_arcs
from gimv.tasks.errors import AmnesiaError, InputError, RunError, ScratchFullError, WorkerError
from gimv.tasks.graph.edges import Generated, Listed
from gimv.tasks.graph.private_graph import PrivateGraph
from gimv.tasks.graph.store import VECTOR_BYTES, Manifest, StoredGraph
from gimv.tasks.system.memory_scratch import MemoryScratch

MAX_ATTEMPTS = 5
GPU_VERTEX_BYTES = 25  # degree counts, and the sort that orders them
GPU_EDGE_BYTES, GPU_PIECE_BYTES = 8, 128 << 20  # for each edge, or for a piece of them
GPU_PASSES = 2  # over the edges: if it would take more, the GPU deals them into buckets


def load(source: Input, session: Session | None, say: Callable[[str], None]) -> GraphSource:
    """A worker's failure is survived if the input can be read twice."""
    full: ScratchFullError | None = None
    for attempt in range(MAX_ATTEMPTS):
        try:
            if session and (sharded := load_in_shards(source, session, say, outgrown=bool(full))):
                return sharded
            if full:
                raise full
            try:
                return _load(source, session, say, may_stay_on_gpu=not attempt)
            except ScratchFullError as error:  # its size was only guessed
                if not (session and source.can_read) or session.in_process:
                    raise
                full, last = error.with_traceback(None), str(error)
        except WorkerError as error:
            assert session is not None
            if not isinstance(error, AmnesiaError):
                session.dismiss(error)
            if source.beside:
                source.beside.doubt()
            if not source.is_repeatable:
                raise RunError(f"the graph could not be built: {error}") from None
            last = str(error)
            warn_of_failure(last)
    raise RunError(f"the graph could not be built: {last}")


def _load(
    source: Input, session: Session | None, say: Callable[[str], None], *, may_stay_on_gpu: bool
) -> GraphSource:
    with Builder(session) as builder, ThreadPoolExecutor(1) as background:

        def start_gpus(edges: int) -> None:
            """They take seconds, which reading can use."""
            if isinstance(session, LocalSession):
                session.grow_for(BUILDING_WORK * 2 * edges)
            elif session:
                background.submit(session.grow_for, 2 * edges)

        def gpu_for(edges: int) -> GpuLoader | None:
            if not isinstance(session, LocalSession) or session.options.gpu_memory:
                return None
            is_worth_it = may_stay_on_gpu and is_large(edges)
            return GpuLoader(session, builder, edges) if is_worth_it else None

        admit = source.admit or (lambda *_: None)
        start_gpus(source.edges)
        delegated = source.is_delegated
        work = builder.settle(source.scratch_bytes, source.can_read if delegated else None)
        gpu = gpu_for(source.edges)
        if isinstance(source.parts, Generated):
            edges: Generated | Listed = source.parts
            recipe = source.conclude(iter(()))
            current_call().enter("building")
        else:
            # Edges that cannot be read again stay on the host, in case the GPU fails.
            takes_edges = source.is_repeatable and not source.open_ended
            found, recipe = _scan(builder, gpu if takes_edges else None, work, source, say)
            if (count := sum(edge_batch.edges for edge_batch in found)) > source.edges:
                start_gpus(count)
                gpu = gpu or gpu_for(count)
            current_call().enter("building")
            say("Numbering the vertices")
            if (
                gpu
                and takes_edges
                and (graph_source := gpu.build_scanned(work, found, recipe, admit))
            ):
                return graph_source
            edges = builder.run(renumber.renumber, work, found, recipe)
            builder.run(renumber.discard, work, found)
        background.shutdown()
        if not edges.vertices:
            raise InputError("the graph has no edges and no vertices")
        admit(edges.vertices, 0)

        say(f"Sorting {edges.count:,} edges")
        if gpu and (graph_source := gpu.build(edges, recipe)):
            return graph_source
        if delegated or is_large(edges.count):
            working = min(GPU_EDGE_BYTES * edges.count, GPU_PIECE_BYTES)
            builder.recruit(work, GPU_VERTEX_BYTES * edges.vertices + working)
        while True:
            try:
                return _sorted(builder, edges, recipe, admit)
            except WorkerError as error:
                builder.do_without(error)


def _sorted(
    builder: Builder, edges: Generated | Listed, recipe: Recipe, admit: Admit
) -> GraphSource:
    """Each attempt has a new folder, because a stalled worker may yet write in the last."""
    nbytes = sort.folder_bytes(order.Build("", edges, recipe))
    is_private = builder.may_keep_private(nbytes)
    name = builder.folder(VECTOR_BYTES * edges.vertices if is_private else nbytes)
    memory = MemoryScratch(name) if is_private else None
    try:
        manifest = _build(builder, order.Build(name, edges, recipe), admit)
        if builder.session and builder.keeper:
            return GraphSource(
                name, manifest, keeper=Keeper(builder.session, builder.keeper, builder.take(name))
            )
        if memory:
            arrays = {each: memory.open(each, dtype) for each, dtype in manifest.arrays.items()}
            return GraphSource.of(PrivateGraph(name, manifest, arrays))
        return GraphSource(name, manifest, StoredGraph.find(name))
    except BaseException:
        builder.drop(name)
        raise
    finally:
        if memory:
            memory.release()


def _scan(
    builder: Builder, gpu: GpuLoader | None, work: str, source: Input, say: Callable[[str], None]
) -> tuple[list[batches.EdgeBatch], Recipe]:
    assert not isinstance(source.parts, Generated)
    found: list[batches.EdgeBatch] = []
    calls = [(work, part) for part in source.parts]

    def scanned() -> Generator[Any, None, None]:
        if source.lazy:
            yield from builder.map_lazy(
                batches.scan,
                [(*call, each) for call, each in zip(calls, source.lazy, strict=False)],
            )
        if gpu:
            for call in calls[len(source.lazy) :]:
                yield gpu.scan(*call) or builder.run(batches.scan, *call)
        else:
            yield from builder.map(batches.scan, calls[len(source.lazy) :])

    results = scanned()

    def learned() -> Iterator[Any]:
        edges = 0
        for made, facts in results:
            found.extend(made)
            edges += sum(edge_batch.edges for edge_batch in made)
            say(f"Reading: {edges + (gpu.edges if gpu else 0):,} edges")
            yield facts

    try:
        return found, source.conclude(learned())
    finally:
        results.close()


def _needs_buckets(builder: Builder, build: order.Build) -> bool:
    at_once = pass_arcs(builder.gpu_bytes - 4 * build.edges.vertices, build.edges.weight_dtype)
    return builder.kind == "cpu" or sort.listed_arcs(build) > GPU_PASSES * builder.size * at_once


def _build(builder: Builder, build: order.Build, admit: Admit) -> Manifest:
    spill = builder.scratch(sort.spill_bytes(build)) if _needs_buckets(builder, build) else None
    if spill and builder.kind == "gpu":
        builder.keep_one()
        sort.claim_ahead(sort.Side(build, "in", spill))
    is_one_cpu = builder.kind == "cpu" and builder.size == 1
    try:
        connected = builder.run(order.order, build)
        admit(build.edges.vertices, connected)
        for name in build.sides:
            if name == "out" and is_one_cpu and builder.run(transpose, build):
                break
            side, size = sort.Side(build, name, spill), builder.size
            shares = builder.run(sort.divide, side, size)
            if spill:
                list(builder.map(sort.fill_buckets, [(side, me, size) for me in range(size)]))
            written = list(builder.map(sort.sort, [(side, rows) for rows in shares]))
            builder.run(sort.close_gaps, side, written)
    finally:
        if spill:
            builder.drop(spill)
    return builder.run(sort.finish, build, written)
