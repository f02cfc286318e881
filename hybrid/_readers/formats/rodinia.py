"""Reads Rodinia's CSR text.

It holds n; n pairs ``start degree``; a source; m; and m pairs ``destination weight``.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gimv._files import text
from gimv._files.head import Head
from gimv._files.text import LineError, error_at
from gimv._readers.common.source import Facts, Reading, Request, Shape, Source
from gimv._readers.delimited.scanning import Add, Load, Map, Parser
from gimv._readers.delimited.tokens import Tokens
from gimv._readers.formats import numbered
from gimv.tasks.arrays import HostArray
from gimv.tasks.building.batches import Batch

_NATURAL = range(2**62)


@dataclass(frozen=True)
class _Sections(Parser):
    ids: range
    weighted: bool

    in_order: ClassVar[bool] = True
    longest: ClassVar[int] = text.MAX_LINE_BYTES

    def run(self, loads: Iterator[Load], add: Add, threads: Map) -> Iterator[Facts]:
        reader = _Reader(self.ids, self.weighted, add)
        for tokens in threads(lambda load: Tokens(load()), loads):
            reader.take(tokens)
            yield Facts(tokens.lines, found=reader.start)
        reader.finish()


class _Reader:
    """Only the order of the numbers matters, so a pair may be divided between two pieces."""

    def __init__(self, ids: range, weighted: bool, add: Add) -> None:
        self.start: int | None = None
        self._ids, self._weighted, self._add = ids, weighted, add
        self._seen = self._arcs = self._done = 0
        self._ends: list[HostArray] = []  # where each vertex's arcs end
        self._held: HostArray = np.empty(0, np.int64)  # the first half of a pair
        self._source_at = 1 + 2 * len(ids)

    def take(self, tokens: Tokens) -> None:
        def section(start: int, stop: int) -> HostArray:
            return np.arange(max(start - self._seen, 0), min(stop - self._seen, len(tokens.values)))

        if len(places := section(1, self._source_at)):
            self._take_vertices(tokens, places)
        if len(places := section(self._source_at, self._source_at + 1)):
            self.start = int(tokens.integers(places, "source", self._ids)[0])
            self._ends = [np.concatenate(self._ends)]
        if len(places := section(self._source_at + 1, self._source_at + 2)):
            promised = int(tokens.integers(places, "number of edges", _NATURAL)[0])
            if promised != self._arcs:
                cause = (
                    f"the file promises {promised:,} edges, but its degrees add up to "
                    f"{self._arcs:,}"
                )
                raise tokens.error(places, 0, cause)
        if self.start is not None:
            if len(places := section(self._source_at + 2, self._end)):
                self._take_arcs(tokens, places)
            if len(places := section(self._end, self._end + 1)):
                raise tokens.error(
                    places, 0, f"the file promises {self._arcs:,} edges, and this is one more"
                )
        self._seen += len(tokens.values)

    def finish(self) -> None:
        if self._seen < self._source_at + 2:
            raise LineError(0, f"the file ends before the edges of its {len(self._ids):,} vertices")
        if self._seen < self._end:
            raise LineError(
                0, f"the file promises {self._arcs:,} edges, but ends after {self._done:,}"
            )

    @property
    def _end(self) -> int:
        return self._source_at + 2 + 2 * self._arcs

    def _take_vertices(self, tokens: Tokens, places: HostArray) -> None:
        held = len(self._held)
        numbers = np.concatenate([self._held, tokens.integers(places, "start or degree", _NATURAL)])
        starts, degrees = numbers[: len(numbers) & ~1].reshape(-1, 2).T
        ends = self._arcs + degrees.cumsum()
        if (wrong := (starts != ends - degrees) & (degrees > 0) | (ends >= _NATURAL.stop)).any():
            row = int(wrong.argmax())
            cause = (
                f"the edges start at {starts[row]}, but those of the vertices before end at "
                f"{ends[row] - degrees[row]}"
            )
            raise tokens.error(places, 2 * row + 1 - held, cause)
        self._ends.append(ends)
        self._arcs, self._held = (
            int(ends[-1]) if len(ends) else self._arcs,
            numbers[2 * len(ends) :],
        )

    def _take_arcs(self, tokens: Tokens, places: HostArray) -> None:
        held = len(self._held)
        dst = np.concatenate(
            [self._held, tokens.integers(places[held::2], "destination", self._ids)]
        )
        weights = tokens.numbers(places[1 - held :: 2], "weight")
        dst, self._held = dst[: len(weights)], dst[len(weights) :]
        src = self._ends[0].searchsorted(np.arange(self._done, self._done + len(dst)), side="right")
        self._add(Batch(src, dst, weights if self._weighted else None))
        self._done += len(dst)


def recognize(head: Head) -> bool:
    """A lone count, and then starts that are the running total of the degrees."""
    rows = [numbered.counts(line) for line in head.rows]
    if len(rows) < 2 or not rows[0] or len(rows[0]) != 1 or not rows[0][0]:
        return False
    pairs, total = rows[1 : 1 + rows[0][0]], 0
    for pair in pairs:
        if not pair or len(pair) != 2 or (pair[1] and pair[0] != total):
            return False
        total += pair[1]
    rest = rows[1 + len(pairs) :]
    return len(rest[0] or ()) == 1 if rest else len(pairs) > 2


def read(head: Head, request: Request) -> Source:
    line = head.rows[0] if head.rows else head.start
    if not numbered.COUNT.fullmatch(first := (line.text.split() or [""])[0]):
        raise error_at(head.name, line.number, "expected the number of vertices")
    ids, weighted = numbered.declared(head, line, int(first), first=0), not request.unweighted

    def conclude(facts: Facts) -> Shape:
        weights = "the file" if weighted else None
        return Shape(
            Reading("rodinia", "the format lists arcs", weights, (), facts.found), True, ids
        )

    return numbered.source(head, line, _Sections(ids, weighted), conclude)
