"""Reads files with a problem line, ``p KIND n m``: DIMACS-9, GTgraph, DIMACS colouring and PACE."""

import re
from dataclasses import dataclass

from gimv._files.head import Head, Line
from gimv._files.text import error_at
from gimv._readers.common.source import Facts, Reading, Request, Shape, Source
from gimv._readers.common.values import first_true
from gimv._readers.delimited.scanning import Add, Parser
from gimv._readers.delimited.tokens import Tokens
from gimv._readers.formats import numbered
from gimv.tasks.arrow import pc
from gimv.tasks.building.batches import Batch

_PROBLEM = re.compile(r"\s*p\s+([A-Za-z]\w*)\s+([0-9]{1,30})\s+([0-9]{1,30})\s*")
_OF_VERTICES = b"n"  # a flow's source and sink, or a vertex's weight


@dataclass(frozen=True)
class _Arcs(Parser):
    ids: range
    letter: str  # that starts each edge's line; PACE has none
    fields: int
    weighted: bool

    def parse(self, data: bytes, add: Add) -> Facts:
        tokens = Tokens(data)
        skipped, marks = tokens.starting_with(b"c" + _OF_VERTICES), {}
        if skipped.any() and (about_vertices := tokens.starting_with(_OF_VERTICES)).any():
            marks["vertices"] = int(about_vertices.argmax()) + 1
        columns = tokens.columns(self.fields, skipped)
        if self.letter:
            letters = columns.pop(0)
            if (row := first_true(pc.not_equal(tokens.text(letters), self.letter))) is not None:
                raise tokens.error(
                    letters, row, f"expected a line that starts with {self.letter!r} or 'c'"
                )
        src = tokens.integers(columns[0], "source", self.ids)
        dst = tokens.integers(columns[1], "destination", self.ids)
        add(Batch(src, dst, tokens.numbers(columns[2], "weight") if self.weighted else None))
        return Facts(tokens.lines, len(src), marks=marks)


def recognize(head: Head) -> bool:
    return _problem_line(head) is not None


def read(head: Head, request: Request) -> Source:
    if found := _problem_line(head):
        numbered.refuse_title(head, _rows(head), found, "the problem line")
    line, *rest = _rows(head) or [head.start]
    if not (problem := _PROBLEM.fullmatch(line.text)):
        raise error_at(head.name, line.number, "expected a problem line, as in 'p sp 5 8'")
    ids = numbered.declared(head, line, int(problem[2]))
    edges = [each.text.split() for each in rest if not each.text.lstrip().startswith("n")]
    first = (
        edges[0] if edges else ["a", "u", "v", "w"] if problem[1] in ("sp", "max") else ["u", "v"]
    )
    letter = (
        ""
        if (not edges and len(first) == 2) or first[0].isdigit()
        else "e"
        if first[0] == "e"
        else "a"
    )
    values = min(max(len(first) - bool(letter), 3 if problem[1] == "sp" else 2), 3)
    weighted = values == 3 and not request.unweighted

    def conclude(facts: Facts) -> Shape:
        numbered.check_count(head, line, int(problem[3]), facts.entries, "edges")
        why = f"a 'p {problem[1]}' file lists {'arcs' if letter == 'a' else 'edges'}"
        notes = ("the 'n' lines, which describe vertices, are not used",) * (
            "vertices" in facts.marks
        )
        return Shape(
            Reading("dimacs", why, "the file" if weighted else None, notes), letter == "a", ids
        )

    return numbered.source(
        head, line.following, _Arcs(ids, letter, bool(letter) + values, weighted), conclude
    )


def _problem_line(head: Head) -> Line | None:
    return next((line for line in head.rows if _PROBLEM.fullmatch(line.text)), None)


def _rows(head: Head) -> list[Line]:
    return [line for line in head.rows if not line.text.lstrip().startswith("c")]
