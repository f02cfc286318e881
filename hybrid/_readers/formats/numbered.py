"""What the formats that declare their vertices and edges have in common."""

import re
from collections.abc import Callable

from gimv._files.head import Head, Line
from gimv._files.text import error_at
from gimv._readers.common.source import Facts, Shape, Source
from gimv._readers.delimited import scanning
from gimv._readers.delimited.scanning import Body, Parser
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import check_vertex_count

COUNT = re.compile(r"[0-9]{1,30}")


def counts(line: Line) -> list[int] | None:
    """A line's fields, if all are whole numbers."""
    fields = line.text.split()
    return list(map(int, fields)) if all(map(COUNT.fullmatch, fields)) else None


def declared(head: Head, line: Line, vertices: int, first: int = 1) -> range:
    try:
        check_vertex_count(vertices)
    except InputError as error:
        raise error_at(head.name, line.number, str(error)) from None
    if not vertices:
        raise error_at(head.name, line.number, "the graph has no vertices")
    return range(first, first + vertices)


def refuse_title(head: Head, rows: list[Line], first: Line, what: str) -> None:
    if rows and rows[0].number < first.number:
        cause = f"this stands above {what}; if it is a title, pass --skip-rows {first.number - 1}"
        raise error_at(head.name, rows[0].number, cause)


def check_count(head: Head, line: Line, promised: int, found: int, what: str) -> None:
    if promised != found:
        raise error_at(
            head.name,
            line.number,
            f"the header promises {promised:,} {what}, but the file has {found:,}",
        )


def source(head: Head, start: Line, parser: Parser, conclude: Callable[[Facts], Shape]) -> Source:
    """A header's count of edges is never trusted with memory, or even a guess."""
    return Source(
        scanning.parts_of([Body(head, start, parser)]),
        lambda facts: conclude(facts[head.name]),
        head.text_bytes // 8 if parser.in_order else scanning.guess_edges([head]),
        scanning.visible([head]),
    )
