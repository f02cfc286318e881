"""Reads delimited edge lists, in one file or many. docs/input.md gives the rules."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gimv._formats import roles, scanning
from gimv._formats.delimited import Splitter
from gimv._formats.dialect import Row, find_delimiter, is_number, rows_of, split, uses_decimal_comma
from gimv._formats.edge_rows import ATTRIBUTES, DIRECTIONS, EdgeRows
from gimv._formats.head import Head, Line
from gimv._formats.headers import MAX_TITLE_ROWS, is_known_header, is_likely_header, split_header
from gimv._formats.roles import Roles
from gimv._formats.scanning import Body
from gimv._formats.source import ASSUMED, Facts, Reading, Request, Shape, Source, side_names
from gimv._formats.text import error_at
from gimv._formats.tokens import miscounted
from gimv._ids import PLAIN_INTEGER
from gimv.tasks.errors import InputError

_DELIMITER_NAMES = {
    None: "spaces or tabs",
    " ": "spaces",
    "\t": "tabs",
    ",": "commas",
    ";": "semicolons",
    "|": "bars",
}
_UNDIRECTED = re.compile(r"\s*(# *Undirected graph|% *sym\b)", re.I)
_DIRECTED = re.compile(r"\s*(# *Directed graph|% *asym\b)", re.I)
_BIPARTITE = re.compile(r"\s*% *bip\b")
_PROMISE = re.compile(r"\s*#\s*Nodes: \d+ Edges: (\d{1,18})\s*")
_TAG = re.compile(r"[ \t]*[#%]+[^\s#%]")
_REWRITTEN = re.compile(r"\d+\.0+|[\d.]+[eE]\+\d+")  # an integer that has been a float
_WARNINGS = {
    "doubtful": "skipped as a comment, though it could be an edge",
    "header": "skipped, because it repeats the header",
    "like header": "read as an edge, though it repeats the header; if files were joined, give "
    "them as a glob instead",
    "text": "an id is no plain integer of 64 bits, so every id is text",
}


@dataclass(frozen=True)
class _Layout:
    parser: EdgeRows
    header: Row | None
    first: Row
    start: Line
    weights: str | None


def read_edge_list(heads: Sequence[Head], request: Request) -> Source:
    """The first file with rows sets the layout. The others may repeat its header."""
    found = ((head, layout) for head in heads if (layout := _find_layout(head, request)))
    first, layout = next(found, (heads[0], None))
    if layout is None:
        if request.vertices is None:
            hint = ", only comments; ids may start with # or % in a CSV file with a header"
            tagged = any(_TAG.match(line.text) for line in first.lines)
            raise InputError(f"{first.name} has no edges{hint * tagged}")
        return Source([], lambda _: Shape(Reading("edgelist", ASSUMED), directed=True), 0, [])
    earliest = next(head for head in heads if head.rows)
    repeated = layout.header and (
        is_known_header(layout.header, [layout.first])
        or layout.header.line.text.casefold() == earliest.rows[-1].text.casefold()
    )
    if earliest is not first and not repeated:  # the header has a file to itself
        joined = replace(first, lines=earliest.rows + first.lines)
        layout = replace(_find_layout(joined, request) or layout, start=first.start)

    heads = [first, *(head for head in heads if head is not first and head.lines)]
    starts = [layout.start, *(_later_start(head, first, layout) for head in heads[1:])]
    bodies = [Body(head, start, layout.parser) for head, start in zip(heads, starts, strict=True)]
    return Source(
        scanning.parts_of(bodies),
        lambda facts: _conclude(heads, layout, facts, request),
        scanning.guess_edges(heads),
        scanning.visible(heads),
    )


def _find_layout(head: Head, request: Request) -> _Layout | None:
    attribute = None
    if head.rows and all(ATTRIBUTES.search(line.text) for line in head.rows):
        attribute = "weight" if request.weight in (None, 3, "3") else str(request.weight)
        lines = [
            line._replace(text=ATTRIBUTES.sub(lambda m: m[0][0] + "1", line.text))
            for line in head.lines
        ]
        head = replace(head, lines=lines)
        request = replace(request, weight=None if request.unweighted else 3, header=False)
    delimiter = find_delimiter(head, request.delimiter)
    everything = rows_of(head, delimiter)
    header, rows = split_header(head.name, everything, request)
    if header and delimiter and not rows:  # every source may be a hashtag
        below = (line for line in head.lines if line.number > header.line.number)
        tagged = (Row(line, split(line.text, delimiter)) for line in below if _TAG.match(line.text))
        rows = [row for row in tagged if len(row.fields) == len(header.fields)]
    if not rows:
        return None

    names, first = header.fields if header else None, rows[0]
    count = len(names) if names else Counter(len(row.fields) for row in rows).most_common(1)[0][0]
    if count < 2:
        cause = (
            "expected a source and a destination, found 1 field; --delimiter says what divides them"
        )
        raise error_at(head.name, everything[0].line.number, cause)
    chosen = roles.assign(names, count, request, head.name)
    if not header:
        _refuse_likely_title(head, first, count, chosen)
    rows = [row for row in rows if len(row.fields) == count]
    rows = [row for row in rows if row.fields != names] or rows
    if not names and chosen.weight is None and not request.unweighted:
        chosen = replace(chosen, weight=_implied_weight(head, rows, chosen))
    kind = roles.find(names, "type") if request.directed is None else None
    wanted = [index for index in (chosen.src, chosen.dst, chosen.weight, kind) if index is not None]
    integers = [all(PLAIN_INTEGER.fullmatch(row.fields[end]) for row in rows) for end in wanted[:2]]
    _warn_of_stray_text(head, rows, chosen)
    _warn_of_dense_matrix(head, rows)
    wordy = names and not all(is_number(names[end]) for end in wanted[:2])
    has_tabs = any("\t" in row.line.text for row in everything)
    parser = EdgeRows(
        Splitter(
            delimiter,
            has_tabs,
            count,
            list(dict.fromkeys(wanted)),
            delimiter is not None and not integers[0],
        ),
        chosen,
        kind,
        {index: names[index] for index in wanted} if names and wordy else {},
        all(integers),
        chosen.weight is not None and uses_decimal_comma(rows, chosen.weight),
        attribute,
    )
    weights = None
    if chosen.weight is not None:
        weights = f"column {names[chosen.weight]!r}" if names else f"column {chosen.weight + 1}"
        weights = f"the attribute {attribute!r}" if attribute else weights
    above = [row for row in everything if row.line.number < first.line.number]
    start = above[-1].line.following if above else _below_commented_header(head, delimiter)
    return _Layout(parser, header, first, start, weights)


def _below_commented_header(head: Head, delimiter: str | None) -> Line:
    """``#source,target`` is a comment, even where ``#tag,other`` is an edge."""
    for line in head.comments[:1]:
        names = split(line.text, delimiter)
        if not any(map(_TAG.match, names[1:])) and is_known_header(
            Row(line, names), rows_of(head, delimiter)
        ):
            return line.following
    return head.start


def _warn_of_stray_text(head: Head, rows: list[Row], chosen: Roles) -> None:
    """A total, a unit, or integers that were saved as 1.0."""
    ids = [(row.line.number, row.fields[end]) for row in rows for end in (chosen.src, chosen.dst)]
    odd = [(line, text) for line, text in ids if not re.fullmatch(r"(-?[0-9]+)?", text)]
    if odd and (2 * len(odd) < len(ids) or all(_REWRITTEN.fullmatch(text) for _, text in odd)):
        warnings.warn(
            f"{head.name}, line {odd[0][0]}: the id {odd[0][1][:40]!r} is no plain integer, so "
            "every id is text",
            stacklevel=1,
        )


def _warn_of_dense_matrix(head: Head, rows: list[Row]) -> None:
    values = {field for row in rows for field in row.fields}
    if min(len(rows), len(rows[0].fields)) > 3 and values <= {"0", "1", "0.0", "1.0"}:
        warnings.warn(
            f"{head.name} looks like a dense adjacency matrix, but each row is read as one edge; "
            "pass gimv.read a SciPy sparse matrix instead",
            stacklevel=1,
        )


def _refuse_likely_title(head: Head, first: Row, count: int, chosen: Roles) -> None:
    number, fields = first.line.number, first.fields
    if all(map(is_number, filter(None, fields))):
        return
    hint = f"; if it is a title, pass --skip-rows {number}"
    if len(fields) != count:
        raise error_at(head.name, number, miscounted(number, count, len(fields), hint).cause)
    if not fields[chosen.dst]:
        raise error_at(head.name, number, f"the destination is missing{hint}")


def _implied_weight(head: Head, rows: list[Row], chosen: Roles) -> int | None:
    """KONECT's third column, or the last of exactly three unless it holds times or labels."""
    filled = [
        index
        for index, column in enumerate(zip(*(row.fields for row in rows), strict=True))
        if any(column)
    ]
    if 2 not in filled or 2 in (chosen.src, chosen.dst):
        return None
    comments = [line.text.strip() for line in head.comments]
    if konect := re.match(r"% *(?:a?sym|bip) +(\w+)", "\n".join(comments)):
        return None if konect[1] == "unweighted" else 2
    if filled != [0, 1, 2]:
        return None
    numbers = [float(row.fields[2].replace(",", ".")) for row in rows if is_number(row.fields[2])]
    if not numbers:
        warnings.warn(
            f"{head.name}: column 3 holds no numbers, so it is not used as a weight", stacklevel=1
        )
        return None
    named = comments and comments[-1].lower().endswith("weight")
    return 2 if named or not roles.are_times(min(numbers), max(numbers)) else None


def _later_start(head: Head, first: Head, layout: _Layout) -> Line:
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
        return _below_commented_header(head, layout.parser.splitter.delimiter)
    raise error_at(head.name, rows[0].line.number, f"the header differs from that of {first.name}")


def _titles(head: Head, layout: _Layout) -> list[list[str]]:
    rows = rows_of(head, layout.parser.splitter.delimiter)
    return [row.fields for row in rows if row.line.number < layout.start.number - 1]


def _conclude(
    heads: Sequence[Head], layout: _Layout, facts: dict[str, Facts], request: Request
) -> Shape:
    delimiter, total = layout.parser.splitter.delimiter, Facts()
    notes = [f"fields are divided by {_DELIMITER_NAMES.get(delimiter, repr(delimiter))}"]
    notes.append(
        f"line {layout.header.line.number} is the header" if layout.header else "there is no header"
    )
    for head in heads:
        marks = facts[head.name].marks
        for mark in sorted(_WARNINGS.keys() & marks.keys() - total.marks.keys()):
            warnings.warn(f"{head.name}, line {marks[mark]}: {_WARNINGS[mark]}", stacklevel=1)
        if "text" in marks.keys() - total.marks.keys():
            notes.append(
                f"the ids are text, because one on line {marks['text']} is no plain integer"
            )
        total.add(facts[head.name])
    if sum(bool(head.rows) for head in heads) == 1:
        _check_promises(heads[0], layout, total.entries)
    weights = (
        layout.weights if layout.parser.attribute is None or "weights" in total.marks else None
    )
    if request.weight is not None and weights is None:
        raise InputError(f"{heads[0].name}: no edge has the attribute {request.weight!r}")
    directed, why = _direction(heads, total)
    sides = None
    if request.bipartite or any(_BIPARTITE.match(line.text) for line in heads[0].comments[:1]):
        ends = layout.parser.roles.src, layout.parser.roles.dst
        sides = side_names(layout.header and [layout.header.fields[end] for end in ends])
    return Shape(Reading("edgelist", why, weights, tuple(notes), sides=sides), directed)


def _check_promises(head: Head, layout: _Layout, entries: int) -> None:
    """An edge list has no binding header, and people cut one down on purpose."""
    for line in head.comments:
        if (promise := _PROMISE.fullmatch(line.text)) and entries < int(promise[1]):
            warnings.warn(
                f"{head.name}, line {line.number}: the comment promises {int(promise[1]):,} edges, "
                f"but the file has {entries:,}",
                stacklevel=1,
            )
    first = layout.first
    counts_rest = not layout.header and first.fields[-1] == str(entries - 1)
    square = len(first.fields) <= 3 and first.fields[0] == first.fields[1] and entries > 2
    if counts_rest and (square or (len(first.fields) == 2 and entries > 10)):
        format = "metis" if len(first.fields) == 2 else "mtx"
        warnings.warn(
            f"{head.name}, line {first.line.number}: read as an edge, though it could be the "
            f"numbers of vertices and edges; if so, pass --skip-rows {first.line.number}"
            + f" or --format {format}"
            * square,
            stacklevel=1,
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
