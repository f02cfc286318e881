"""Parses Pajek's networks.

NetworkX reads one list of edges. Given a whole file, it would merge vertices that have the same
label, and take every later section for more of the first.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gimv._files.head import Head
from gimv._files.text import LineError
from gimv._readers.common.source import Request
from gimv._readers.foreign.parsed import MIXED, Parsed, choose_weight, edge_attributes, is_directed
from gimv.tasks.errors import InputError

MAX_VERTICES = 5_000_000  # a file can declare them without listing them
_START = re.compile(r"\s*\*vertices\s+\d", re.I)
_SIZES = re.compile(r"\s*\*vertices\s+([0-9]{1,18})(?:\s+([0-9]{1,18}))?\s*", re.I)
_VERTEX = re.compile(r'\s*+(\S++)\s*+(?:"((?:\\"(?=[^"]*+")|[^"])*+)"|([^\s"]\S*)|$)')
_DIRECTED = {"*arcs": True, "*arcslist": True, "*matrix": True, "*edges": False}
_DIRECTED |= {"*edgeslist": False}
_OF_PROJECTS = ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy")


@dataclass
class _Section:
    number: int
    title: str
    lines: list[tuple[int, str]] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.title.split()[0].lower()


def recognize(head: Head) -> bool:
    named = bool(head.rows) and head.rows[0].text.lstrip().lower().startswith("*network")
    return any(_START.match(line.text) for line in head.rows[: 1 + named])


def parse(text: str, request: Request) -> Parsed:
    import networkx as nx

    (top, *sections), remarks = _first_network(text)
    if not (sizes := _SIZES.fullmatch(top.title)):
        raise LineError(top.number, "expected *Vertices and their number")
    count, first_mode = int(sizes[1]), int(sizes[2] or 0)
    if count > MAX_VERTICES:
        raise LineError(top.number, f"gimv reads at most {MAX_VERTICES:,} vertices as Pajek")
    labels: dict[str, str] = {}
    for number, line in top.lines:
        if not (match := _VERTEX.match(line)):
            raise LineError(number, "the label has no closing quote")
        if (vertex := _vertex(match[1], count, number)) in labels:
            raise LineError(number, f"vertex {vertex} is listed twice")
        labels[vertex] = (match[2] or match[3] or "").replace('\\"', '"')
    for section in sections:
        if section.kind not in _DIRECTED:
            raise LineError(section.number, "expected *Arcs, *Edges, a list of either, or *Matrix")
    directions = {_DIRECTED[section.kind] for section in sections if section.lines}
    directed = is_directed(directions, any(_DIRECTED[each.kind] for each in sections), request)
    lines = ["*vertices 0", "*arcs" if directed else "*edges"]
    for section in sections:
        for src, dst, rest in _edges(section, count, first_mode):
            rest = rest if request.weight is not None else rest.partition(" ")[0]
            lines.append(f"{src} {dst} {rest}")
            if directed and not _DIRECTED[section.kind] and src != dst:
                lines.append(f"{dst} {src} {rest}")
    graph = nx.parse_pajek(lines)
    graph.add_nodes_from(map(str, range(1, count + 1)))
    remarks += [MIXED] * (directed and len(directions) > 1)
    return Parsed("pajek", graph, labels, choose_weight(edge_attributes(graph), request), remarks)


def _first_network(text: str) -> tuple[list[_Section], list[str]]:
    """A project file has other networks, and other things that have *Vertices too."""
    sections: list[_Section] = []
    ended = False
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line.startswith("*"):
            section = _Section(number, line)
            if section.kind == "*network" and sections:
                return sections, [f"the network at line {number} and any after it are left out"]
            ended |= section.kind in _OF_PROJECTS
            sections += [section] * (not ended and section.kind != "*network")
        elif line and line[0] not in "%#" and not ended:
            if not sections:
                raise LineError(number, "expected *Vertices and their number")
            sections[-1].lines.append((number, line))
    if not sections:
        raise InputError("there is no *Vertices line")
    return sections, []


def _edges(section: _Section, count: int, first_mode: int) -> Iterator[tuple[str, str, str]]:
    """Each has its ends, and then perhaps a weight and other attributes."""
    kind, columns = section.kind, range(first_mode + 1, count + 1)
    if kind == "*matrix" and len(section.lines) != (rows := first_mode or count):
        raise LineError(section.number, f"expected {rows:,} rows, found {len(section.lines):,}")
    for row, (number, line) in enumerate(section.lines, 1):
        fields = line.split()
        if kind == "*matrix":
            if len(fields) != len(columns):
                raise LineError(number, f"expected {len(columns):,} numbers")
            cells = zip(columns, fields, strict=True)
            yield from ((str(row), str(dst), v) for dst, v in cells if _weight(v, number))
        elif kind.endswith("list"):
            src, *others = (_vertex(each.removeprefix("-"), count, number) for each in fields)
            yield from ((src, dst, "") for dst in others)
        elif len(fields) < 2:
            raise LineError(number, "expected two vertices, found one")
        else:
            src, dst = (_vertex(each, count, number) for each in fields[:2])
            rest = fields[2:]
            if rest and not (rest[0].isalpha() and len(rest) > 1 and len(rest) % 2 == 0):
                _weight(rest[0], number)
            elif rest:  # attributes, with no weight before them
                rest.insert(0, "none")
            yield src, dst, " ".join(rest)


def _weight(value: str, number: int) -> float:
    try:
        return float(value)
    except ValueError:
        raise LineError(number, f"the weight {value[:40]!r} is not a number") from None


def _vertex(word: str, count: int, number: int) -> str:
    if not (word.isdecimal() and len(word) < 20 and 1 <= int(word) <= count):
        raise LineError(number, f"expected a vertex from 1 to {count:,}, found {word[:40]!r}")
    return str(int(word))
