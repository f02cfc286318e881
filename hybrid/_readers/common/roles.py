"""Decides which columns of a table are the source, the destination and the weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gimv._readers.common import column_names
from gimv._readers.common.source import Request
from gimv.tasks.errors import InputError

_UNIX_TIMES = ((3e8, 4.2e9), (3e11, 4.2e12))  # 1979 to 2103, in seconds and in milliseconds


@dataclass(frozen=True)
class Roles:
    src: int
    dst: int
    weight: int | None
    filtered: dict[Any, int]  # the columns that the filters name
    doubt: str | None = None  # a warning, if the ends were a guess


def are_times(least: float, greatest: float) -> bool:
    return any(low <= least and greatest <= high for low, high in _UNIX_TIMES)


def find(names: Sequence[Any] | None, wanted: Any) -> int | None:
    """A column by its exact name, or else by its name in any letter case."""
    names = list(names or ())
    if wanted in names:
        return names.index(wanted)
    folded = [str(name).casefold() for name in names]
    if isinstance(wanted, str) and wanted.casefold() in folded:
        return folded.index(wanted.casefold())
    return None


def is_position(wanted: Any) -> bool:
    return isinstance(wanted, int) or (isinstance(wanted, str) and wanted.isdecimal())


def assign(names: Sequence[Any] | None, count: int, request: Request, where: str) -> Roles:
    """``names`` is None for a file with no header."""

    def column(option: str, wanted: Any) -> int:
        if (index := find(names, wanted)) is not None:
            return index
        if is_position(wanted) and 1 <= int(wanted) <= count:
            return int(wanted) - 1
        listed = "" if names is None else f" ({', '.join(map(str, names))})"
        raise InputError(
            f"{where} has no column {wanted!r} for {option}: it has {count} columns{listed}, "
            "and positions count from 1"
        )

    if count < 2:
        raise InputError(f"{where} has one column, but an edge needs a source and a destination")
    src, dst, weight = (
        None if (wanted := getattr(request, option)) is None else column(option, wanted)
        for option in ("src", "dst", "weight")
    )
    if weight is None and not request.unweighted and find(names, "weight") not in (src, dst):
        weight = find(names, "weight")
    chosen = src is not None or dst is not None
    usual, doubt = _usual_ends(names, {src, dst} - {None}) if names else ((0, 1), None)
    if src is None:
        src = usual[1] if dst == usual[0] else usual[0]
    if dst is None:
        dst = usual[0] if src == usual[1] else usual[1]
    if len({src, dst, weight}) < 3:
        raise InputError(
            f"{where}: the source, the destination and the weight must be different columns "
            "(positions count from 1); choose them with --src, --dst and --weight"
        )
    tested = request.filters.columns if request.filters else ()
    filtered = {name: column("--filter", name) for name in tested}
    return Roles(src, dst, weight, filtered, None if chosen or not doubt else f"{where}: {doubt}")


def _usual_ends(names: Sequence[Any], given: set[Any]) -> tuple[tuple[int, int], str | None]:
    """The columns with known names, or a pair of names, or the first two that could be ends."""
    if known := column_names.known_ends(names):
        return known, None
    weight = find(names, "weight")
    free = [
        index
        for index, name in enumerate(names)
        if index != weight and not column_names.is_index(name)
    ]
    if len(free) < 2:
        return (0, 1), None
    first = free[0], free[1]
    unfit = any(column_names.is_value(names[index]) for index in first)
    pairs = [pair for pair in column_names.pairs(names) if given <= set(pair[:2])]

    def guess(
        ends: tuple[int, int], instead: tuple[int, int] | None
    ) -> tuple[tuple[int, int], str]:
        taken = f"edges go from column {names[ends[0]]!r} to column {names[ends[1]]!r}"
        other = instead and f", and not from {names[instead[0]]!r} to {names[instead[1]]!r}"
        return ends, f"{taken}{other or ''}; --src and --dst choose the columns"

    if pairs and (given or set(pairs[0][:2]) == set(first)):
        return pairs[0][:2], None
    if pair := next((each for each in pairs if each.of_vertices), None):
        return (pair[:2], None) if unfit else guess(pair[:2], first)
    if pairs:
        return guess(pairs[0][:2], first) if unfit else guess(first, pairs[0][:2])
    doubtful = len(free) > 2 and (unfit or column_names.may_number_rows(names[free[0]]))
    return guess(first, None) if doubtful else (first, None)
