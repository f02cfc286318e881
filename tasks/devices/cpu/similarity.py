"""Kernels that score two vertices by the neighbours that they share. Loops are passed over.

A graph is the addresses of its offsets, its columns, each vertex's number of other neighbours as a
float, and what each is worth as a shared neighbour.
"""

from typing import Any

import numpy as np

from gimv.tasks.compiler.jit import inlined, int64, kernel, pointer
from gimv.tasks.devices.cpu.bitmap import longs_at, words_at

MEASURES = "jaccard", "overlap", "cosine", "adamic-adar"
JACCARD, OVERLAP, COSINE = 0, 1, 2
STEP_ARCS = 1 << 24  # between looks at whether the run has been stopped

Graph = tuple[int, int, int, int]


@inlined
def _reals(place: int) -> Any:
    return pointer(place, np.float64)


@inlined
def _score(graph: Graph, measure: int, shared: float, first: int, second: int) -> Any:
    mine, theirs = _reals(graph[2])[first], _reals(graph[2])[second]
    if measure == JACCARD:
        return shared / (mine + theirs - shared)
    if measure == OVERLAP:
        return shared / min(mine, theirs)
    return shared / np.sqrt(mine * theirs) if measure == COSINE else shared


@inlined
def _first_from(columns: Any, start: int, stop: int, vertex: int) -> int:
    """The first place whose column is at least ``vertex``. Its cost follows how far that is."""
    step = 1
    while start + step < stop and columns[start + step] < vertex:
        start, step = start + step, 2 * step
    stop = min(start + step, stop)
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if columns[middle] < vertex else (start, middle)
    return start


@inlined
def _has(graph: Graph, row: int, vertex: int) -> bool:
    offsets, columns = longs_at(graph[0]), words_at(graph[1])
    place = _first_from(columns, offsets[row], offsets[row + 1], vertex)
    return bool(place < offsets[row + 1] and columns[place] == vertex)


@kernel
def count_neighbours(graph: Graph, span: tuple[int, int]) -> None:
    offsets = longs_at(graph[0])
    for vertex in range(span[0], span[1]):
        arcs = offsets[vertex + 1] - offsets[vertex]
        _reals(graph[2])[vertex] = arcs - _has(graph, vertex, vertex)


@kernel
def score_pairs(
    graph: Graph, measure: int, pairs: int, span: tuple[int, int], scores: int, adjacent: int
) -> None:
    offsets, columns = longs_at(graph[0]), words_at(graph[1])
    for pair in range(span[0], span[1]):
        ends = int64(words_at(pairs)[2 * pair]), int64(words_at(pairs)[2 * pair + 1])
        larger, smaller = min(ends[0], ends[1]), max(ends[0], ends[1])  # by degree
        place, stop, shared = offsets[larger], offsets[larger + 1], 0.0
        for arc in range(offsets[smaller], offsets[smaller + 1]):
            other = int64(columns[arc])
            place = _first_from(columns, place, stop, other)
            if place < stop and columns[place] == other and other != larger and other != smaller:
                shared += _reals(graph[3])[other]
        _reals(scores)[pair] = _score(graph, measure, shared, larger, smaller) if shared else 0.0
        pointer(adjacent, np.uint8)[pair] = _has(graph, smaller, larger)


@inlined
def _is_worse(score: float, rank: int, other_score: float, other_rank: int) -> bool:
    return score < other_score or (score == other_score and rank > other_rank)


@inlined
def _sink(scores: Any, ranks: Any, size: int, place: int, score: float, rank: int) -> None:
    """Put it at or below ``place``, in a heap with the worst on top."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size:
            child += _is_worse(scores[child + 1], ranks[child + 1], scores[child], ranks[child])
        if not _is_worse(scores[child], ranks[child], score, rank):
            break
        scores[place], ranks[place], place = scores[child], ranks[child], child
    scores[place], ranks[place] = score, rank


@inlined
def _tally(graph: Graph, source: int, sums: Any, touched: Any) -> tuple[int, int]:
    """What each vertex shares with the source. Returns how many share any, and the arcs read."""
    offsets, columns, count, arcs = longs_at(graph[0]), words_at(graph[1]), 0, 1
    for first in range(offsets[source], offsets[source + 1]):
        middle = int64(columns[first])
        worth = _reals(graph[3])[middle]
        for arc in range(offsets[middle], offsets[middle + 1] if middle != source else 0):
            other = int64(columns[arc])
            if other != middle and other != source:
                touched[count] = other
                count += sums[other] == 0
                sums[other] += worth
        arcs += offsets[middle + 1] - offsets[middle]
    return count, arcs


@kernel
def best_matches(
    graph: Graph,
    measure: int,
    exclude_adjacent: bool,
    sources: int,
    span: tuple[int, int],
    top: int,
    rank: int,
    scratch: tuple[int, int],
    into: tuple[int, int, int],
    room: int,
) -> tuple[int, int]:
    """Write each source's number of rows, and their ranks and scores from the best down.

    The scratch is a zero float and a word for each vertex, and one more word. It stops before it
    may run out of ``room`` for rows, and returns the next source and the rows written.
    """
    offsets, columns, work, rows = longs_at(graph[0]), words_at(graph[1]), 0, 0
    sums, touched = _reals(scratch[0]), words_at(scratch[1])
    for index in range(span[0], span[1]):
        if work > STEP_ARCS or rows + top > room:
            return index, rows
        source, size = int64(words_at(sources)[index]), 0
        ranks, scores = words_at(into[1] + 4 * rows), _reals(into[2] + 8 * rows)
        count, arcs = _tally(graph, source, sums, touched)
        for arc in range(offsets[source], offsets[source + 1] if exclude_adjacent else 0):
            sums[columns[arc]] = 0.0
        for place in range(count):
            other = int64(touched[place])
            if not sums[other]:
                continue
            score, sums[other] = _score(graph, measure, sums[other], source, other), 0.0
            if size < top:  # the heap grows from its leaves, and is whole once it is full
                size += 1
                _sink(scores, ranks, top, top - size, score, words_at(rank)[other])
            elif score >= scores[0] and _is_worse(
                scores[0], ranks[0], score, words_at(rank)[other]
            ):
                _sink(scores, ranks, top, 0, score, words_at(rank)[other])
        for place in range(size):
            scores[place], ranks[place] = scores[top - size + place], ranks[top - size + place]
        for place in range(size // 2 - 1, -1, -1):
            _sink(scores, ranks, size, place, scores[place], ranks[place])
        for last in range(size - 1, 0, -1):
            worst = scores[0], ranks[0]
            _sink(scores, ranks, last, 0, scores[last], ranks[last])
            scores[last], ranks[last] = worst
        longs_at(into[0])[index], rows, work = size, rows + size, work + arcs
    return span[1], rows
