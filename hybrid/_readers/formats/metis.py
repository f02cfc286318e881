"""Reads METIS and DIMACS-10 files: after the header, line i lists the neighbours of vertex i."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gimv._files import text
from gimv._files.head import COMMENT, Head
from gimv._files.text import LineError, error_at
from gimv._readers.common.source import Facts, Reading, Request, Shape, Source
from gimv._readers.delimited.dialect import is_number
from gimv._readers.delimited.scanning import Add, Load, Map, Parser
from gimv._readers.delimited.tokens import Tokens
from gimv._readers.formats import numbered
from gimv.tasks.arrays import HostArray
from gimv.tasks.building.batches import Batch

_CODES = (0, 1, 10, 11, 100, 101, 110, 111)  # the header's fmt
_SUFFIXES = (".graph", ".metis")
RAGGED = 0.1  # of the first rows differ from the usual length; fewer are an edge list's bad rows


@dataclass(frozen=True)
class _Neighbours(Parser):
    ids: range
    leading: int  # a vertex's own weights
    paired: bool  # each neighbour is followed by a weight
    weighted: bool

    in_order: ClassVar[bool] = True
    longest: ClassVar[int] = text.MAX_LINE_BYTES

    def run(self, loads: Iterator[Load], add: Add, threads: Map) -> Iterator[Facts]:
        def numbered_pieces() -> Iterator[tuple[Tokens | LineError, int]]:
            vertex = self.ids.start
            for tokens in map(tokenized, loads):
                yield tokens, vertex
                if isinstance(tokens, Tokens):
                    vertex += tokens.lines - int(np.count_nonzero(tokens.starting_with(b"%")))

        def tokenized(load: Load) -> Tokens | LineError:
            try:
                return Tokens(load())
            except LineError as error:  # it waits its turn, so that the lines before it are counted
                return error

        def parse(piece: tuple[Tokens | LineError, int]) -> Facts:
            if isinstance(piece[0], LineError):
                raise piece[0]
            return self._parse(piece[0], piece[1], add)

        return threads(parse, numbered_pieces())

    def _parse(self, tokens: Tokens, vertex: int, add: Add) -> Facts:
        lines = np.flatnonzero(~tokens.starting_with(b"%"))
        lines, beyond = np.split(lines, [max(self.ids.stop - vertex, 0)])
        if (filled := beyond[tokens.counts[beyond] > 0]).size:
            raise LineError(
                filled[0] + 1,
                f"the header promises {len(self.ids):,} vertices, and this is one more",
            )
        degrees, odd = np.divmod(tokens.counts[lines] - self.leading, 1 + self.paired)
        if (wrong := (degrees < 0) | (odd > 0)).any():
            lacking = (
                "the vertex's weights are" if degrees[wrong.argmax()] < 0 else "the last weight is"
            )
            raise LineError(lines[wrong.argmax()] + 1, f"{lacking} missing")
        steps = np.arange(degrees.sum()) - np.repeat(degrees.cumsum() - degrees, degrees)
        places = np.repeat(tokens.firsts[lines] + self.leading, degrees) + (1 + self.paired) * steps
        src = np.repeat(np.arange(vertex, vertex + len(lines)), degrees)
        dst = tokens.integers(places, "neighbour", self.ids)
        weights = tokens.numbers(places + 1, "weight") if self.weighted else None
        add(Batch(src, dst, weights))
        balance = _fingerprint(src, dst, weights) - _fingerprint(dst, src, weights)
        loops = int(np.count_nonzero(src == dst))
        return Facts(tokens.lines, len(src), len(lines), loops, balance)


def _fingerprint(src: HostArray, dst: HostArray, weights: HostArray | None) -> int:
    """A sum of hashes, which does not depend on the order of the arcs."""
    bits = (src << 32 | dst).view(np.uint64)
    for mixed_in in (0, 0 if weights is None else (weights + 0.0).view(np.uint64), 0):
        bits = (bits ^ mixed_in) * np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return int(bits.sum())


def recognize(head: Head) -> bool:
    """A file that an edge list could be is one, unless its name and its header both say METIS."""
    if not head.rows or not (header := _header(numbered.counts(head.rows[0]))):
        return False
    vertices, edges, leading, paired = header
    lines = [
        each
        for each in head.lines
        if each.number > head.rows[0].number and not COMMENT.match(each.text)
    ]
    rows = [line.text.split() for line in lines]
    lengths = Counter(len(fields) for fields in rows if fields)
    usual, alike = lengths.most_common(1)[0] if lengths else (0, 0)
    uniform = alike == lengths.total() and usual in (0, len(head.rows[0].text.split()))
    neighbours = [each for fields in rows for each in fields[leading :: 1 + paired]]
    plausible = all(
        numbered.COUNT.fullmatch(each) and 1 <= int(each) <= vertices for each in neighbours
    )
    listed = len(neighbours) if head.whole else vertices * (usual - leading) // (1 + paired)
    counted = listed in (edges, 2 * edges) and not (
        head.whole and (len(rows) < vertices or any(rows[vertices:]))
    )
    if head.location.suffix in _SUFFIXES:
        return (plausible and counted) or not (uniform and usual > 1)
    if uniform or not plausible or not all(is_number(each) for fields in rows for each in fields):
        return False
    ragged = usual == 1 or alike < (1 - RAGGED) * lengths.total()
    short = head.whole and listed == 2 * edges and len(rows) < vertices
    return counted or short or (ragged and not head.whole and len(rows) <= vertices)


def read(head: Head, request: Request) -> Source:
    line = head.rows[0] if head.rows else head.start
    if not (header := _header(numbered.counts(line))):
        raise error_at(
            head.name,
            line.number,
            "expected a METIS header: vertices, edges, and perhaps fmt and ncon",
        )
    vertices, edges, leading, paired = header
    ids, weighted = numbered.declared(head, line, vertices), paired and not request.unweighted

    def conclude(facts: Facts) -> Shape:
        if facts.rows < vertices and facts.entries == 2 * edges:
            cause = (
                f"the header promises {vertices:,} vertices, but the file has {facts.rows:,}; an "
                "isolated vertex needs a blank line, even at the end"
            )
            raise error_at(head.name, line.number, cause)
        numbered.check_count(head, line, vertices, facts.rows, "vertices")
        mirrored = facts.balance == 0
        # DIMACS-10 counts entries where there are loops or repeats, and so does GAP for arcs.
        if edges != facts.entries and 2 * edges not in (facts.entries, facts.entries + facts.loops):
            cause = (
                f"the header promises {edges:,} edges, but the lines list {facts.entries:,} "
                "neighbours, not twice that"
            )
            raise error_at(head.name, line.number, cause)
        if not mirrored and edges != facts.entries and request.directed is None:
            raise error_at(
                head.name,
                line.number,
                "the header counts undirected edges, but some edge is not listed alike at both its "
                "ends; --directed or --undirected reads the file as it is",
            )
        why = (
            "each edge is listed at both ends"
            if mirrored
            else "the header counts arcs, and some have no reverse"
        )
        notes = ("the vertices' weights are not used",) * bool(leading)
        return Shape(
            Reading("metis", why, "the file" if weighted else None, notes),
            not mirrored,
            ids,
            mirrored,
        )

    return numbered.source(
        head, line.following, _Neighbours(ids, leading, paired, weighted), conclude
    )


def _header(fields: list[int] | None) -> tuple[int, int, int, bool] | None:
    """The vertices, the edges, how many weights each vertex has, and whether edges have one."""
    if not fields or not 2 <= len(fields) <= 4:
        return None
    vertices, edges, code, constraints = [*fields, *[0, 0, 0, 1][len(fields) :]]
    if code not in _CODES or constraints > text.MAX_LINE_BYTES:
        return None
    return vertices, edges, max(constraints, 1) * (code // 10 % 10), code % 10 == 1
