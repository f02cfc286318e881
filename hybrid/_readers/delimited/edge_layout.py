"""Works out from an edge list's first rows where its edges start, and what each field is."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import islice

from gimv._files.head import SAMPLE_ROWS, Head, Line
from gimv._files.text import error_at
from gimv._ids import PLAIN_INTEGER
from gimv._readers.common import column_names, roles
from gimv._readers.common.roles import Roles
from gimv._readers.common.source import Request, Suspect
from gimv._readers.common.values import MISSING
from gimv._readers.delimited import headers
from gimv._readers.delimited.dialect import (
    Row,
    find_delimiter,
    is_number,
    rows_of,
    split,
    uses_decimal_comma,
)
from gimv._readers.delimited.edge_rows import ATTRIBUTES, EdgeRows
from gimv._readers.delimited.fields import Splitter
from gimv._readers.delimited.tokens import miscounted
from gimv.tasks.messages import warn

TAG = re.compile(r"[ \t]*[#%]+[^\s#%]")
_REWRITTEN = re.compile(r"-?(\d+\.0+|[\d.]+[eE]\+\d+)")  # an integer that has been a float
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_KONECT = re.compile(r"% *(?:a?sym|bip) +(\w+)")


@dataclass(frozen=True)
class EdgeLayout:
    parser: EdgeRows
    header: Row | None  # as it is written
    first: Row
    start: Line
    weights: str | None
    ends: tuple[str, ...]  # the names of their columns
    spare: tuple[str, ...]
    suspects: tuple[Suspect, ...]


def find_layout(head: Head, request: Request) -> EdgeLayout | None:
    attribute = None
    if head.rows and all(_has_attributes(line.text) for line in head.rows):
        attribute = "weight" if request.weight in (None, 3, "3") else str(request.weight)
        head = replace(head, lines=[_with_a_number_for_attributes(line) for line in head.lines])
        request = replace(request, weight=None if request.unweighted else 3, header=False)
    delimiter = find_delimiter(head, request.delimiter)
    everything = rows_of(head, delimiter)
    header, rows = _header_and_rows(head, delimiter, everything, request)
    if not rows:
        return None

    first = rows[0]
    names = headers.fitted_names(head.name, header, rows, request) if header else None
    count = len(names) if names else Counter(len(row.fields) for row in rows).most_common(1)[0][0]
    if count < 2:
        cause = (
            "expected a source and a destination, found 1 field; --delimiter says what divides them"
        )
        raise error_at(head.name, everything[0].line.number, cause)
    chosen = roles.assign(names, count, request, head.name)
    if not header:
        _refuse_likely_title(head, first, count, chosen, request)
    if not (rows := [row for row in rows if len(row.fields) == count]):
        number = first.line.number
        raise error_at(head.name, number, miscounted(number, count, len(first.fields)).cause)
    rows = [row for row in rows if not (header and row.fields == header.fields)] or rows
    if not names and chosen.weight is None and not request.unweighted:
        chosen = replace(chosen, weight=_implied_weight(head, rows, chosen))
    if doubt := chosen.doubt or _doubt_of_ends(head, rows, chosen, names, request):
        warn(doubt)
    if not request.id_type:
        _warn_of_stray_text(head, rows, chosen)
    _warn_of_dense_matrix(head, rows)

    weights = None
    if chosen.weight is not None:
        weights = f"column {names[chosen.weight]!r}" if names else f"column {chosen.weight + 1}"
        weights = f"the attribute {attribute!r}" if attribute else weights
    above = [row for row in [header, *everything] if row and row.line.number < first.line.number]
    has_tabs = any("\t" in row.line.text for row in everything)
    splitter = Splitter(delimiter, has_tabs, count, (), False)
    return EdgeLayout(
        _parser(splitter, rows, names, chosen, request, attribute),
        header,
        first,
        above[-1].line.following if above else below_commented_header(head, delimiter),
        weights,
        (names[chosen.src], names[chosen.dst]) if names else (),
        () if weights or request.unweighted else _spare_columns(rows, names, chosen),
        () if header or request.header is False else _suspects(head, rows, chosen),
    )


def _has_attributes(line: str) -> bool:
    return line.rstrip(" \t").endswith("}") and bool(ATTRIBUTES.search(line))


def _with_a_number_for_attributes(line: Line) -> Line:
    if not _has_attributes(line.text):
        return line
    return line._replace(text=ATTRIBUTES.sub(lambda found: found[0][0] + "1", line.text))


def _header_and_rows(
    head: Head, delimiter: str | None, rows: list[Row], request: Request
) -> tuple[Row | None, list[Row]]:
    if header := headers.commented_header(head, delimiter, rows, request):
        return header, rows
    header, rows = headers.split_header(head.name, rows, request)
    if header and delimiter and not rows:  # every source may be a hashtag
        below = (line for line in head.lines if line.number > header.line.number)
        tagged = (Row(line, split(line.text, delimiter)) for line in below if TAG.match(line.text))
        rows = list(
            islice((row for row in tagged if len(row.fields) == len(header.fields)), SAMPLE_ROWS)
        )
    return header, rows


def _parser(
    splitter: Splitter,
    rows: list[Row],
    names: list[str] | None,
    chosen: Roles,
    request: Request,
    attribute: str | None,
) -> EdgeRows:
    kind = roles.find(names, "type") if request.directed is None else None
    wanted = [index for index in (chosen.src, chosen.dst, chosen.weight, kind) if index is not None]
    present = [
        [row.fields[end] for row in rows if row.fields[end] not in MISSING] for end in wanted[:2]
    ]
    integers = [any(present) and all(map(PLAIN_INTEGER.fullmatch, each)) for each in present]
    whole = [any(present) and all(map(_is_whole, each)) for each in present]
    numbered = [whole[end] and bool(present[end] or whole[1 - end]) for end in (0, 1)]
    if request.id_type:
        numbered = [request.id_type == "integer"] * 2
    wordy = names and not all(is_number(names[end]) for end in wanted[:2])
    return EdgeRows(
        replace(
            splitter,
            wanted=list(dict.fromkeys([*wanted, *chosen.filtered.values()])),
            ids_may_look_like_comments=splitter.delimiter is not None
            and not (integers[0] and present[0]),
        ),
        chosen,
        kind,
        {index: names[index] for index in wanted} if names and wordy else {},
        all(integers) or request.id_type == "integer",
        (numbered[0], numbered[1]),
        chosen.weight is not None and uses_decimal_comma(rows, chosen.weight),
        replace(request, vertices=None, storage_options=None),
        attribute,
    )


def _is_whole(text: str) -> bool:
    return bool(PLAIN_INTEGER.fullmatch(text) or _REWRITTEN.fullmatch(text))


def _suspects(head: Head, rows: list[Row], chosen: Roles) -> tuple[Suspect, ...]:
    first, *below = (
        Row(row.line, [row.fields[chosen.src], row.fields[chosen.dst]]) for row in rows
    )
    if not headers.could_be_header(first, below):
        return ()
    warning = (
        f"{head.name}, line {first.line.number}: read as an edge, though neither "
        f"{first.fields[0]!r} nor {first.fields[1]!r} comes again; --header or --no-header says "
        "what it is"
    )
    return (Suspect(tuple(first.fields), 1, warning),)


def _spare_columns(rows: list[Row], names: list[str] | None, chosen: Roles) -> tuple[str, ...]:
    spare = []
    for index, column in enumerate(zip(*(row.fields for row in rows), strict=True)):
        name, present = names[index] if names else str(index + 1), set(column) - set(MISSING)
        unused = index not in (chosen.src, chosen.dst) and column_names.could_be_length(name)
        if unused and present and all(map(is_number, present)):
            numbers = [float(each.replace(",", ".")) for each in present]
            spare += [name] * (not roles.are_times(min(numbers), max(numbers)))
    return tuple(spare)


def _doubt_of_ends(
    head: Head, rows: list[Row], chosen: Roles, names: list[str] | None, request: Request
) -> str | None:
    """The first two columns, when nothing says that they are the ends."""
    filled = sum(map(any, zip(*(row.fields for row in rows), strict=True)))
    comments = [split(line.text.lstrip("#% "), None) for line in head.comments[-1:]]
    described = any(column_names.known_ends(each) == (0, 1) for each in comments)
    if request.src or request.dst or described or _konect_weights(head):
        return None
    taken = f"{head.name}: edges go from column {chosen.src + 1} to column {chosen.dst + 1}"
    ends = [row.fields[end] for row in rows for end in (chosen.src, chosen.dst)]
    fractions = sum(len(each) < 40 and bool(_FRACTION.fullmatch(each)) for each in ends)
    if filled > 2 and 4 * fractions > len(ends) and not column_names.known_ends(names or ()):
        return f"{taken}, which hold fractions; --src and --dst choose the columns"
    if filled > 3 and not names:
        return f"{taken}, of {filled} with no header; --src and --dst choose the columns"
    return None


def _konect_weights(head: Head) -> str | None:
    found = _KONECT.match(head.comments[0].text.strip()) if head.comments else None
    return found[1] if found else None


def below_commented_header(head: Head, delimiter: str | None) -> Line:
    """``#source,target`` is a comment, even where ``#tag,other`` is an edge."""
    for line in head.comments[:1]:
        names = split(line.text, delimiter)
        if not any(map(TAG.match, names[1:])) and headers.is_known_header(
            Row(line, names), rows_of(head, delimiter)
        ):
            return line.following
    return head.start


def _warn_of_stray_text(head: Head, rows: list[Row], chosen: Roles) -> None:
    """A total, a unit, or integers that were saved as 1.0."""
    ids = [(row.line.number, row.fields[end]) for row in rows for end in (chosen.src, chosen.dst)]
    ids = [(line, text) for line, text in ids if text not in MISSING]
    odd = [(line, text) for line, text in ids if not re.fullmatch(r"-?[0-9]+", text)]
    rewritten = all(_REWRITTEN.fullmatch(text) for _, text in odd)
    remedy = "integer makes them numbers" if rewritten else "text says so"
    if odd and (2 * len(odd) < len(ids) or rewritten):
        warn(
            f"{head.name}, line {odd[0][0]}: the id {odd[0][1][:40]!r} is no plain integer, so "
            f"every id is text; --id-type {remedy}"
        )


def _warn_of_dense_matrix(head: Head, rows: list[Row]) -> None:
    values = {field for row in rows for field in row.fields}
    if min(len(rows), len(rows[0].fields)) > 3 and values <= {"0", "1", "0.0", "1.0"}:
        warn(
            f"{head.name} looks like a dense adjacency matrix, but each row is read as one edge; "
            "pass gimv.read a SciPy sparse matrix instead"
        )


def _refuse_likely_title(
    head: Head, first: Row, count: int, chosen: Roles, request: Request
) -> None:
    number, fields = first.line.number, first.fields
    if all(map(is_number, filter(None, fields))):
        return
    hint = f"; if it is a title, pass --skip-rows {number}"
    if len(fields) != count:
        raise error_at(head.name, number, miscounted(number, count, len(fields), hint).cause)
    if not fields[chosen.dst] and not request.drop_missing:
        raise error_at(
            head.name, number, f"the destination is missing{hint}, or else --drop-missing"
        )


def _implied_weight(head: Head, rows: list[Row], chosen: Roles) -> int | None:
    """KONECT's third column, or the last of exactly three unless it holds times or labels."""
    filled = [
        index
        for index, column in enumerate(zip(*(row.fields for row in rows), strict=True))
        if any(column)
    ]
    if 2 not in filled or 2 in (chosen.src, chosen.dst):
        return None
    if konect := _konect_weights(head):
        return None if konect == "unweighted" else 2
    if filled != [0, 1, 2]:
        return None
    numbers = [float(row.fields[2].replace(",", ".")) for row in rows if is_number(row.fields[2])]
    if not numbers:
        warn(f"{head.name}: column 3 holds no numbers, so it is not used as a weight")
        return None
    named = head.comments and head.comments[-1].text.strip().lower().endswith("weight")
    return 2 if named or not roles.are_times(min(numbers), max(numbers)) else None
