"""Decides which columns of a table are the source, the destination and the weight."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gimv._formats.source import Request
from gimv.tasks.errors import InputError

_PAIRS = [
    *[("source", other) for other in ("target", "destination", "dest", "sink")],
    *[("src", other) for other in ("dst", "dest", "tgt", "trg", "target")],
    ("from", "to"),
    ("follower", "followee"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("citing", "cited"),
    ("1", "2"),  # node1 and node2, id_1 and id_2
]
_UNIX_TIMES = ((3e8, 4.2e9), (3e11, 4.2e12))  # 1979 to 2103, in seconds and in milliseconds
_FILLER = re.compile(r"node|vertex|id|user|[\W_]")


@dataclass(frozen=True)
class Roles:
    src: int
    dst: int
    weight: int | None


def known_ends(names: Sequence[Any]) -> tuple[int, int] | None:
    """The columns whose names say that they are an edge's ends, as FromNodeId and ToNodeId do."""
    cores = [
        _FILLER.sub("", str(name).lower()) if re.search("[a-zA-Z]", str(name)) else ""
        for name in names
    ]
    for src, dst in _PAIRS:
        if src in cores and dst in cores:
            return cores.index(src), cores.index(dst)
    return None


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

    def column(option: str) -> int | None:
        wanted = getattr(request, option)
        if wanted is None or (index := find(names, wanted)) is not None:
            return None if wanted is None else index
        if is_position(wanted) and 1 <= int(wanted) <= count:
            return int(wanted) - 1
        listed = "" if names is None else f" ({', '.join(map(str, names))})"
        raise InputError(
            f"{where} has no column {wanted!r} for {option}: it has {count} columns{listed}, "
            "and positions count from 1"
        )

    if count < 2:
        raise InputError(f"{where} has one column, but an edge needs a source and a destination")
    src, dst, weight = column("src"), column("dst"), column("weight")
    if weight is None and not request.unweighted and find(names, "weight") not in (src, dst):
        weight = find(names, "weight")
    usual = known_ends(names or ()) or (0, 1)
    if src is dst is None and count > 2 and (taken := find(names, "weight")) in usual:
        usual = (int(taken == 0), 2)
    if src is None:
        src = usual[1] if dst == usual[0] else usual[0]
    if dst is None:
        dst = usual[0] if src == usual[1] else usual[1]
    if len({src, dst, weight}) < 3:
        raise InputError(
            f"{where}: the source, the destination and the weight must be different columns "
            "(positions count from 1); choose them with --src, --dst and --weight"
        )
    return Roles(src, dst, weight)
