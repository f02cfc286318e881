"""The CPU's kernel that finds each source's best matches. A thread takes one source at a time.

Like `operator_template`, it is run once for each traced function, and never imported.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from gimv.tasks.compiler.jit import inlined, int64, kernel, pointer
from gimv.tasks.devices.cpu.bitmap import longs_at, row_at, take, words_at
from gimv.tasks.devices.rows import Record

if TYPE_CHECKING:
    weight_type: Any = None
    function = weight_type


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
def _make_heap(scores: Any, ranks: Any, size: int) -> None:
    for place in range(size // 2 - 1, -1, -1):
        _sink(scores, ranks, size, place, scores[place], ranks[place])


@inlined
def _tally(rows: Record, source: int, middle: int, worth: Any, lists: Any, count: int) -> int:
    """Add ``worth`` to the sums of the middle's neighbours. Returns how many now have any."""
    offsets, columns, (sums, touched) = longs_at(rows[2]), words_at(rows[3]), lists
    for arc in range(offsets[middle], offsets[middle + 1]):
        other = int64(columns[arc])
        if other != middle and other != source:
            touched[count] = other
            count += sums[other] == 0
            sums[other] += worth
    return count


@kernel
def best_matches(
    tickets: int,
    ticket: int,
    rows: Record,
    span: tuple[int, int],
    sources: Record,
    given: tuple[int, ...],
    choice: tuple[int, int, int, int],
    scratch: tuple[int, int],
    best: tuple[int, int, int, int],
) -> None:
    """The scratch is a zero sum and a word for each column of the ``span``, and one more word."""
    worth, rank, top, exclude_adjacent = choice
    sums = pointer(scratch[0] - (8 if worth else 4) * span[0], weight_type)
    touched, middles = words_at(scratch[1]), words_at(sources[3])
    while True:
        first, last = take(tickets, ticket, sources[1])
        if first >= last:
            return
        for item in range(first, last):
            source, start, stop = row_at(sources, item)
            count = 0
            for arc in range(start, stop):
                middle = int64(middles[arc])
                if middle != source:
                    each = pointer(worth, weight_type)[middle] if worth else weight_type(1)
                    count = _tally(rows, source, middle, each, (sums, touched), count)
            for arc in range(start, stop if exclude_adjacent else start):
                if span[0] <= middles[arc] < span[1]:
                    sums[middles[arc]] = 0
            row, size = longs_at(best[0])[item], int64(words_at(best[1])[item])
            ranks, scores = words_at(best[2] + 4 * row), pointer(best[3] + 8 * row, np.float64)
            is_heap = False
            for place in range(count):
                other = int64(touched[place])
                if not sums[other]:
                    continue
                _, score = function(given, source, other, sums[other])
                sums[other] = 0
                if size < top:
                    scores[size], ranks[size], size = score, words_at(rank)[other], size + 1
                    continue
                if not is_heap:
                    _make_heap(scores, ranks, size)
                    is_heap = True
                if score >= scores[0] and _is_worse(
                    scores[0], ranks[0], score, words_at(rank)[other]
                ):
                    _sink(scores, ranks, size, 0, score, words_at(rank)[other])
            _make_heap(scores, ranks, 0 if is_heap else size)
            for end in range(size - 1, 0, -1):
                worst = scores[0], ranks[0]
                _sink(scores, ranks, end, 0, scores[end], ranks[end])
                scores[end], ranks[end] = worst
            words_at(best[1])[item] = size
