"""Reads Matrix Market coordinate files. Entry (i, j) is the arc i -> j."""

import re
from dataclasses import dataclass

import numpy as np

from gimv._files.head import Head, Line
from gimv._files.text import error_at
from gimv._readers.common.source import ASSUMED, Facts, Reading, Request, Shape, Source
from gimv._readers.delimited.scanning import Add, Parser
from gimv._readers.delimited.tokens import Tokens
from gimv._readers.formats import numbered
from gimv.tasks.building.batches import Batch

_BANNER = re.compile(r"\s*%+ ?MatrixMarket", re.I)
_FIELDS = {"pattern": 2, "integer": 3, "unsigned-integer": 3, "real": 3, "double": 3, "complex": 4}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")


@dataclass(frozen=True)
class _Entries(Parser):
    ids: range
    fields: int
    weighted: bool
    real: bool
    mirror: (
        int  # what an entry is multiplied by to give the one across the diagonal, if it is listed
    )

    def parse(self, data: bytes, add: Add) -> Facts:
        tokens = Tokens(data)
        columns = tokens.columns(
            self.fields, tokens.starting_with(b"%") if tokens.unusual else None
        )
        src = tokens.integers(columns[0], "row", self.ids)
        dst = tokens.integers(columns[1], "column", self.ids)
        weights = tokens.numbers(columns[2], "weight") if self.weighted else None
        if weights is not None and self.real:
            weights = weights.astype(np.float64, copy=False)
        add(Batch(src, dst, weights))
        if self.mirror:
            off = src != dst
            add(Batch(dst[off], src[off], None if weights is None else self.mirror * weights[off]))
        return Facts(tokens.lines, len(src))


def recognize(head: Head) -> bool:
    """Network Repository leaves out some banners: then the line of sizes has to show."""
    if _banner(head):
        return True
    first, *rest = head.rows or [head.start]
    sizes = numbered.counts(first)
    if not sizes or len(sizes) != 3 or not rest:
        return False
    named = head.location.suffix == ".mtx"
    if named and sizes[0] == sizes[1] > 0:
        return True
    entries = [line.text.split() for line in rest]
    within = all(
        numbered.COUNT.fullmatch(end) and 1 <= int(end) <= max(sizes[:2])
        for fields in entries
        for end in fields[:2]
    )
    pairs = all(len(fields) == 2 for fields in entries) and sizes[0] == sizes[1]
    return within and (pairs or named)


def read(head: Head, request: Request) -> Source:
    banner, rows = _banner(head), head.rows
    field, symmetry = _qualities(head, banner, request) if banner else (None, "general")
    if banner:
        numbered.refuse_title(head, rows, banner, "the banner")
    if not rows or not (sizes := numbered.counts(rows[0])) or len(sizes) != 3:
        place = rows[0] if rows else head.lines[-1] if head.lines else head.start
        raise error_at(head.name, place.number, "expected the numbers of rows, columns and entries")
    line = rows[0]
    if sizes[0] != sizes[1]:
        cause = f"the matrix is {sizes[0]:,} by {sizes[1]:,}, and an adjacency matrix is square"
        raise error_at(head.name, line.number, cause)
    ids = numbered.declared(head, line, sizes[0])
    listed = max(len(rows[1].text.split()), 2) if len(rows) > 1 else 2
    fields = _FIELDS[field] if field else listed
    if field == "pattern" and listed == 3:  # some writers add a value all the same
        fields = listed
    weighted = field != "pattern" and fields > 2 and not request.unweighted
    skew = symmetry == "skew-symmetric" and weighted
    if skew and request.directed is False:
        raise error_at(head.name, 1, "a skew-symmetric matrix is undirected only with --unweighted")
    directed = symmetry == "general" or skew
    mirror = -1 if skew else int(symmetry != "general" and bool(request.directed))

    def conclude(facts: Facts) -> Shape:
        numbered.check_count(head, line, sizes[2], facts.entries, "entries")
        why = f"the matrix is {symmetry}" if banner else ASSUMED
        notes = () if banner else (f"there is no banner, and line {line.number} gives the sizes",)
        return Shape(Reading("mtx", why, "the entries" if weighted else None, notes), directed, ids)

    parser = _Entries(ids, fields, weighted, field in ("real", "double"), mirror)
    return numbered.source(head, line.following, parser, conclude)


def _banner(head: Head) -> Line | None:
    return next((line for line in head.lines if _BANNER.match(line.text)), None)


def _qualities(head: Head, banner: Line, request: Request) -> tuple[str, str]:
    words = _BANNER.sub("", banner.text, count=1).lower().split()
    what, form, field, symmetry = [*words, *["", "", "", "general"][len(words) :]][:4]
    if what == "vector":
        cause = "this is a vector, and a graph needs a square matrix"
    elif form == "array":
        cause = "this is a dense array, and gimv reads the coordinate form, which lists the edges"
    elif (
        (what, form) != ("matrix", "coordinate")
        or field not in _FIELDS
        or symmetry not in _SYMMETRIES
    ):
        cause = (
            f"the banner is not 'matrix coordinate', then one of {', '.join(_FIELDS)}, then one "
            f"of {', '.join(_SYMMETRIES)}"
        )
    elif field == "complex" and not request.unweighted:
        cause = "weights must be real, and these are complex; --unweighted reads the pattern"
    else:
        return field, symmetry
    raise error_at(head.name, banner.number, cause)
