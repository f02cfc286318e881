"""Reads delimited edge lists, in one file or many. docs/input.md gives the rules."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gimv._files.head import Head, Line
from gimv._files.text import error_at
from gimv._readers.common.source import ASSUMED, Facts, Reading, Request, Shape, Source, side_names
from gimv._readers.delimited import scanning
from gimv._readers.delimited.dialect import rows_of
from gimv._readers.delimited.edge_layout import TAG, EdgeLayout, below_commented_header, find_layout
from gimv._readers.delimited.edge_rows import DIRECTIONS
from gimv._readers.delimited.headers import MAX_TITLE_ROWS, is_known_header, is_likely_header
from gimv._readers.delimited.scanning import Body
from gimv.tasks.errors import InputError
from gimv.tasks.messages import warn

_DELIMITER_NAMES = {
    None: "spaces or tabs",
    " ": "spaces",
    "\t": "tabs",
    ",": "commas",
    ";": "semicolons",
    "|": "bars",
}
_UNDIRECTED = re.compile(r"\s*(# *Undirected graph|% *(sym|bip)\b)", re.I)
_DIRECTED = re.compile(r"\s*(# *Directed graph|% *asym\b)", re.I)
_BIPARTITE = re.compile(r"\s*% *bip\b")
_PROMISE = re.compile(r"\s*#\s*Nodes: \d+ Edges: (\d{1,18})\s*")
_WARNINGS = {
    "doubtful": "skipped as a comment, though it could be an edge",
    "header": "skipped, because it repeats the header",
    "like header": "read as an edge, though it repeats the header; if files were joined, give "
    "them as a glob instead",
    "text": "an id is no plain integer of 64 bits, so every id is text; --id-type integer reads "
    "2.0 and 1e+05 as integers, and --id-type text keeps the text",
    "like missing": "among text ids, a word such as NA or NULL is an id; --filter can leave it out",
}


def read_edge_list(heads: Sequence[Head], request: Request) -> Source:
    """The first file with rows sets the layout. The others may repeat its header."""
    found = ((head, layout) for head in heads if (layout := find_layout(head, request)))
    first, layout = next(found, (heads[0], None))
    if layout is None:
        if unfinished := [head for head in heads if not head.whole]:
            cause = "the header is followed by too many comments or blank lines"
            raise error_at(unfinished[0].name, unfinished[0].lines[-1].number, cause)
        if request.vertices is None:
            hint = ", only comments; ids may start with # or % in a CSV file with a header"
            tagged = any(TAG.match(line.text) for line in first.lines)
            raise InputError(f"{first.name} has no edges{hint * tagged}")
        return Source([], lambda _: Shape(Reading("edgelist", ASSUMED), directed=True), 0, [])
    earliest = next((head for head in heads if head.rows), first)
    repeated = layout.header and (
        is_known_header(layout.header, [layout.first])
        or layout.header.line.text.casefold() == earliest.rows[-1].text.casefold()
    )
    if earliest is not first and not repeated:  # the header has a file to itself
        joined = replace(first, lines=earliest.rows + first.lines)
        layout = replace(find_layout(joined, request) or layout, start=first.start)

    heads = [first, *(head for head in heads if head is not first and head.lines)]
    starts = [layout.start, *(_later_start(head, first, layout) for head in heads[1:])]
    bodies = [Body(head, start, layout.parser) for head, start in zip(heads, starts, strict=True)]
    return Source(
        scanning.parts_of(bodies),
        lambda facts: _conclude(heads, layout, facts, request),
        scanning.guess_edges(heads),
        scanning.visible(heads),
        bipartite=_says_bipartite(first),
    )


def _later_start(head: Head, first: Head, layout: EdgeLayout) -> Line:
    for line in head.comments:
        if layout.header and line.text == layout.header.line.text:
            return line.following
    rows = rows_of(head, layout.parser.splitter.delimiter)
    names = [name.casefold() for name in layout.header.fields] if layout.header else None
    for row in rows[:MAX_TITLE_ROWS]:
        if [name.casefold() for name in row.fields] == names:
            if row is rows[0] or [each.fields for each in rows[: rows.index(row)]] == _titles(
                first, layout
            ):
                return row.line.following
            break
    numbered = layout.header and layout.parser.integer_ids
    if (
        not rows
        or rows[0].fields == layout.first.fields
        or not (
            is_known_header(rows[0], rows[1:]) or (numbered and is_likely_header(rows[0], rows[1:]))
        )
    ):
        return below_commented_header(head, layout.parser.splitter.delimiter)
    raise error_at(head.name, rows[0].line.number, f"the header differs from that of {first.name}")


def _titles(head: Head, layout: EdgeLayout) -> list[list[str]]:
    rows = rows_of(head, layout.parser.splitter.delimiter)
    return [row.fields for row in rows if row.line.number < layout.start.number - 1]


def _conclude(
    heads: Sequence[Head], layout: EdgeLayout, facts: dict[str, Facts], request: Request
) -> Shape:
    delimiter, total = layout.parser.splitter.delimiter, Facts()
    notes = [f"fields are divided by {_DELIMITER_NAMES.get(delimiter, repr(delimiter))}"]
    notes.append(
        f"line {layout.header.line.number} is the header" if layout.header else "there is no header"
    )
    if layout.ends:
        notes.append(f"edges go from column {layout.ends[0]!r} to column {layout.ends[1]!r}")
    for head in heads:
        marks = facts[head.name].marks
        for mark in sorted(_WARNINGS.keys() & marks.keys() - total.marks.keys()):
            warn(f"{head.name}, line {marks[mark]}: {_WARNINGS[mark]}")
        if "text" in marks.keys() - total.marks.keys():
            notes.append(
                f"the ids are text, because one on line {marks['text']} is no plain integer"
            )
        total.add(facts[head.name])
    if sum(bool(head.rows) for head in heads) == 1:
        _check_promises(heads[0], layout, total.entries + total.missing + total.filtered)
    weights = (
        layout.weights if layout.parser.attribute is None or "weights" in total.marks else None
    )
    if request.weight is not None and weights is None:
        raise InputError(f"{heads[0].name}: no edge has the attribute {request.weight!r}")
    directed, why = _direction(heads, total)
    sides = None
    if request.bipartite or _says_bipartite(heads[0]):
        sides = side_names(layout.ends)
    reading = Reading("edgelist", why, weights, tuple(notes), sides=sides, spare=layout.spare)
    return Shape(reading, directed, suspects=layout.suspects, ends=layout.ends)


def _says_bipartite(head: Head) -> bool:
    return any(_BIPARTITE.match(line.text) for line in head.comments[:1])


def _check_promises(head: Head, layout: EdgeLayout, entries: int) -> None:
    """An edge list has no binding header, and people cut one down on purpose."""
    for line in head.comments:
        if (promise := _PROMISE.fullmatch(line.text)) and entries < int(promise[1]):
            warn(
                f"{head.name}, line {line.number}: the comment promises {int(promise[1]):,} edges, "
                f"but the file has {entries:,}"
            )
    first = layout.first
    counts_rest = not layout.header and first.fields[-1] == str(entries - 1)
    square = len(first.fields) <= 3 and first.fields[0] == first.fields[1] and entries > 2
    if counts_rest and (square or (len(first.fields) == 2 and entries > 10)):
        format = "metis" if len(first.fields) == 2 else "mtx"
        warn(
            f"{head.name}, line {first.line.number}: read as an edge, though it could be the "
            f"numbers of vertices and edges; if so, pass --skip-rows {first.line.number}"
            + f" or --format {format}"
            * square
        )


def _direction(heads: Sequence[Head], facts: Facts) -> tuple[bool, str]:
    kinds = facts.marks.keys() & DIRECTIONS
    if len(kinds) > 1:
        raise InputError(
            f"{heads[0].name} has both directed and undirected edges in its Type column; "
            "pass --directed or --undirected"
        )
    comments = [line.text for head in heads for line in head.comments]
    if any(map(_UNDIRECTED.match, comments)):
        return False, "a comment says so"
    if kinds:
        return kinds == {"directed"}, "the Type column says so"
    return True, "a comment says so" if any(map(_DIRECTED.match, comments)) else ASSUMED
