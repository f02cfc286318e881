"""Reads delimited edge lists. docs/input.md gives the rules."""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from gimv._formats import roles
from gimv._formats.delimited import Splitter
from gimv._formats.dialect import Row, Sample, is_number, sample, uses_decimal_comma
from gimv._formats.roles import Roles
from gimv._formats.source import Request, Source, from_columns
from gimv._formats.text import Piece, error_at, read_pieces
from gimv._formats.values import BadValueError, parse_ids, parse_numbers
from gimv._ids import PLAIN_INTEGER
from gimv.tasks.errors import InputError
from gimv.tasks.threads import Pool

MAX_TITLE_ROWS = 10


def read_edge_list(path: str, request: Request, progress: Callable[[int], None]) -> Source:
    seen, pieces = sample(read_pieces(path))
    if request.format is None:
        _refuse_other_formats(path, seen)
    header, rows = _split_header(path, seen.rows, request)
    if not rows:
        if request.vertices is None:
            raise InputError(f"{path} has no edges")
        return Source(*from_columns([], [], None, request.vertices), directed=True)

    names = header.fields if header else None
    count = len(names) if names else Counter(len(row.fields) for row in rows).most_common(1)[0][0]
    if count < 2:
        raise error_at(
            path, seen.rows[0].line, "expected a source and a destination, found 1 field"
        )
    rows = [row for row in rows if len(row.fields) == count]
    chosen = roles.assign(names, count, request, path)
    if not names and chosen.weight is None and not request.unweighted:
        chosen = replace(chosen, weight=_implied_weight(path, seen, rows, chosen))
    kind = roles.find(names, "type") if request.directed is None else None
    wanted = [index for index in (chosen.src, chosen.dst, chosen.weight, kind) if index is not None]
    splitter = Splitter(
        path,
        seen.delimiter,
        seen.has_tabs,
        count,
        list(dict.fromkeys(wanted)),
        first_line=header.line + 1 if header else seen.first_line,
        ids_may_look_like_comments=seen.delimiter is not None
        and not _has_integer_ids(rows, chosen),
    )
    decimal_comma = chosen.weight is not None and uses_decimal_comma(rows, chosen.weight)

    def parse(piece: Piece) -> tuple[list[pa.Array], set[str], int | None]:
        split = splitter(piece)
        text = dict(zip(splitter.wanted, split.columns, strict=True))
        try:
            arrays = [
                parse_ids(text[chosen.src], "source"),
                parse_ids(text[chosen.dst], "destination"),
            ]
            if chosen.weight is not None:
                arrays += [
                    parse_numbers(text[chosen.weight], "weight", decimal_comma=decimal_comma)
                ]
        except BadValueError as error:
            raise error_at(path, split.lines[error.row], error.cause) from None
        kinds = [] if kind is None else pc.unique(pc.ascii_lower(text[kind])).to_pylist()
        return arrays, set(kinds) & {"directed", "undirected"}, split.doubtful

    parsed, edges = [], 0
    for result in Pool().map(parse, pieces):
        parsed.append(result)
        progress(edges := edges + len(result[0][0]))
    if doubtful := next((line for _, _, line in parsed if line), None):
        warnings.warn(
            f"{path}, line {doubtful}: skipped as a comment, though it could be an edge",
            stacklevel=1,
        )
    src, dst, *weights = zip(*(arrays for arrays, _, _ in parsed), strict=True)
    listed, ids = from_columns(src, dst, weights[0] if weights else None, request.vertices)
    origin = None
    if chosen.weight is not None:
        origin = f"column {names[chosen.weight]!r}" if names else f"column {chosen.weight + 1}"
    kinds = set().union(*(kinds for _, kinds, _ in parsed))
    return Source(listed, ids, _is_directed(path, seen, kinds), origin)


def _refuse_other_formats(path: str, seen: Sample) -> None:
    """These would otherwise be misread without an error."""
    comments, starts = "\n".join(seen.comments), [" ".join(row.fields) for row in seen.rows]
    name = re.sub(r"\.(gz|bz2|xz|zst)$", "", path)
    formats = {
        "a Matrix Market file": re.match(r"%+ ?MatrixMarket", comments, re.I)
        or name.endswith(".mtx"),
        "a DIMACS file": any(re.fullmatch(r"p \w+ \d+ \d+", start) for start in starts),
        "a NetworkX file of attribute dictionaries (write it with data=['weight'])": any(
            re.match(r"\S+ \S+ \{'.*\}$", start) for start in starts
        ),
        "a METIS file": name.endswith((".graph", ".metis")),
        "a bipartite KONECT file": re.match(r"% *bip\b", comments),
    }
    for what, found in formats.items():
        if found:
            raise InputError(
                f"{path} looks like {what}, and gimv reads only edge lists. "
                "If it is one, pass --format edgelist."
            )


def _split_header(path: str, rows: list[Row], request: Request) -> tuple[Row | None, list[Row]]:
    """The header, if there is one, and the rows below it. Titles may stand above a known header."""
    if request.header is False or not rows:
        return None, rows
    options = (request.src, request.dst, request.weight)
    named = [name for name in options if name is not None and not roles.is_position(name)]
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        asked_for = named and all(roles.find(row.fields, name) is not None for name in named)
        numbered = roles.known_ends(row.fields) and not _are_numbered_ids(row, rows[index + 1 :])
        titles = all(_is_title(above, row) for above in rows[:index])
        if titles and (asked_for or numbered):
            return row, rows[index + 1 :]
    first, *rest = rows
    if request.header or named or roles.find(first.fields[2:], "weight") is not None:
        return first, rest
    ends, below = first.fields[:2], [field for row in rest for field in row.fields[:2]]
    if below and all(ends) and not any(map(is_number, ends)) and all(map(is_number, below)):
        warnings.warn(
            f"{path}, line {first.line}: taken for a header; pass --no-header if it is an edge",
            stacklevel=1,
        )
        return first, rest
    return None, rows


def _is_title(row: Row, header: Row) -> bool:
    filled = [field for field in row.fields if field]
    return len(filled) != len([name for name in header.fields if name]) and not all(
        map(is_number, filled[:2])
    )


def _are_numbered_ids(row: Row, below: list[Row]) -> bool:
    """Whether "node1 node2" is an edge: it is when the rows below go on "node2 node3"."""
    stems = {re.sub(r"\d+$", "", field) for field in row.fields[:2] if field[-1:].isdigit()}
    others = [re.sub(r"\d+$", "", field) for each in below for field in each.fields[:2]]
    return bool(stems) and (not others or not stems.isdisjoint(others))


def _implied_weight(path: str, seen: Sample, rows: list[Row], chosen: Roles) -> int | None:
    """KONECT's third column, or the last of exactly three unless it holds times or labels."""
    filled = [
        index
        for index, column in enumerate(zip(*(row.fields for row in rows), strict=True))
        if any(column)
    ]
    if 2 not in filled or 2 in (chosen.src, chosen.dst):
        return None
    if konect := re.match(r"% *a?sym +(\w+)", "\n".join(seen.comments)):
        return None if konect[1] == "unweighted" else 2
    if filled != [0, 1, 2]:
        return None
    numbers = [float(row.fields[2].replace(",", ".")) for row in rows if is_number(row.fields[2])]
    if not numbers:
        warnings.warn(
            f"{path}: column 3 holds no numbers, so it is not used as a weight", stacklevel=1
        )
        return None
    return None if roles.are_times(min(numbers), max(numbers)) else 2


def _has_integer_ids(rows: list[Row], chosen: Roles) -> bool:
    return all(PLAIN_INTEGER.fullmatch(row.fields[chosen.src]) for row in rows)


def _is_directed(path: str, seen: Sample, kinds: set[str]) -> bool:
    if len(kinds) > 1:
        raise InputError(
            f"{path} has both directed and undirected edges in its Type column; "
            "pass --directed or --undirected"
        )
    said = any(re.match(r"# *Undirected graph|% *sym\b", line, re.I) for line in seen.comments)
    return not said and kinds != {"undirected"}
