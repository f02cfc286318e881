"""Has the scheduler build a reader's source into a graph."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from gimv._display.progress import Progress
from gimv._files.locations import all_unchanged
from gimv._readers.common.source import Request, Scanned, Shape, Source, tally
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.graphs.graph_source import GraphSource
from gimv.scheduler.graphs.input import Input
from gimv.scheduler.graphs.loading import load
from gimv.scheduler.planning.advice import Admit
from gimv.tasks.building.recipe import Recipe
from gimv.tasks.graph.edges import Generated


def build(
    source: Source,
    request: Request,
    session: Session | None,
    progress: Progress,
    admit: Admit | None = None,
    *,
    again: bool = False,
) -> tuple[GraphSource, Shape]:
    """If the cluster has no workers, the client builds a graph ``again`` without waiting."""
    shapes: list[Shape] = []

    def conclude(results: Iterator[list[Scanned]]) -> Recipe:
        shape = source.conclude(tally(chain.from_iterable(results)))
        reading, directed = shape.reading, shape.directed
        if request.directed is not None:
            reading, directed = replace(reading, direction="as asked"), request.directed
        if request.duplicates == "sum" and not isinstance(source.parts, Generated):
            reading = replace(reading, weights=reading.weights or "the number of repeats")
        shapes.append(replace(shape, reading=reading, directed=directed))
        weighted, mirrored = shape.reading.weights is not None, shape.mirrored and not directed
        duplicates, sides = request.duplicates or "min", reading.sides or ()
        return Recipe(directed, duplicates, weighted, mirrored, shape.ids, bool(sides), sides)

    can_read = None if source.files is None else partial(all_unchanged, source.files)
    given = Input(
        source.parts,
        conclude,
        source.edges,
        source.scratch_bytes,
        can_read,
        source.lazy,
        source.open_ended,
        admit,
        source.beside,
    )
    if session and given.is_delegated and not again:
        session.await_workers()
    return load(given, session, progress.show), shapes[-1]
