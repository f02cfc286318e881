"""What the names of a table's columns say about them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_KNOWN = [
    *[("source", other) for other in ("target", "destination", "dest", "sink")],
    *[("src", other) for other in ("dst", "dest", "tgt", "trg", "target")],
    ("from", "to"),
    ("follower", "followee"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("citing", "cited"),
    ("1", "2"),  # node1 and node2, id_1 and id_2
]
_FILLER = re.compile(r"node|vertex|id|user|[\W_]")
_NEO4J = re.compile(r"[^:]*:(START_|END_|)ID(?:\((.*)\))?")
# Words that tell two otherwise equal names apart.
_DIRECTED = [
    *(pair for pair in _KNOWN if pair != ("1", "2")),
    *[(one, other) for one in ("origin", "orig") for other in ("destination", "dest")],
    ("start", "end"),
    ("caller", "callee"),
    ("payer", "payee"),
]
_UNORDERED = [("parent", "child"), ("u", "v"), ("head", "tail"), ("left", "right")]
_SUFFIXES = [("1", "2"), ("a", "b"), ("l", "r"), ("x", "y"), ("i", "j")]  # ids, when alone
_VERTEX = re.compile(
    r"id|key|node|vertex|name|addr(ess)?|account|acct|user|customer|wallet|ip|host|airport|station"
)
_VALUE = re.compile(
    r"date(time)?|time(stamp)?|ts|day|month|year|step|lat(itude)?|lo?ng?|longitude|weight|score"
    r"|prob(ability)?|amount|value|balance|count|cost|price|distance|length|type|port|hash|age"
)
_THING = re.compile(r"item|product|movie|book|song|track|device|card|merchant|tag|business|group")
_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__|\.\.\.1")  # pandas', and R's
LONGEST = 200


class Pair(NamedTuple):
    src: int
    dst: int
    of_vertices: bool  # the rest of the names says so, as in from_account but not from_city


def known_ends(names: Sequence[Any]) -> tuple[int, int] | None:
    """The columns whose names say that they are an edge's ends, as FromNodeId and ToNodeId do."""
    marked = [found[1] if (found := _NEO4J.fullmatch(str(name))) else None for name in names]
    if "START_" in marked and "END_" in marked:
        return marked.index("START_"), marked.index("END_")
    cores = [
        _FILLER.sub("", str(name).lower()) if re.search("[a-zA-Z]", str(name)) else ""
        for name in names
    ]
    for src, dst in _KNOWN:
        if src in cores and dst in cores:
            return cores.index(src), cores.index(dst)
    return None


def pairs(names: Sequence[Any]) -> list[Pair]:
    """Names that differ in one telling word, as from_address and to_address do, leftmost first."""
    places: dict[tuple[str, tuple[str, ...]], int] = {}
    for index, words in enumerate(map(_words, names)):
        for place, word in enumerate(words):
            places.setdefault((word, (*words[:place], *words[place + 1 :])), index)
    found = []
    for (word, rest), first in places.items():
        for pair in (*_DIRECTED, *_UNORDERED, *_SUFFIXES * bool(rest)):
            second = places.get((pair[1], rest)) if pair[0] == word else None
            if second is None or any(each.isdigit() or _VALUE.fullmatch(each) for each in rest):
                continue
            ends = (first, second) if pair in _DIRECTED else sorted((first, second))
            vague = pair[0] in ("start", "left")
            named = any(map(_VERTEX.fullmatch, rest)) if rest else not vague
            found.append(Pair(ends[0], ends[1], named))
    return sorted(found, key=lambda pair: max(pair[:2]))


def is_index(name: Any) -> bool:
    """Row labels, as a data frame saves them."""
    return isinstance(name, str) and bool(_INDEX.fullmatch(name))


def may_number_rows(name: Any) -> bool:
    return _words(name) in (["id"], ["index"], ["row"], ["row", "id"], ["edge", "id"])


def is_value(name: Any) -> bool:
    """A time, a place or a quantity, and so hardly a vertex."""
    return any(map(_VALUE.fullmatch, _words(name)[-1:]))


def is_id(name: Any) -> bool:
    neo4j = _NEO4J.fullmatch(str(name))
    return bool(neo4j and not neo4j[1]) or _words(name) in (
        ["id"],
        *([*each, "id"] for each in (["node"], ["vertex"])),
        ["nodeid"],
        ["vertexid"],
    )


def could_be_length(name: Any) -> bool:
    """Of a column of numbers."""
    return not (is_index(name) or may_number_rows(name) or _words(name)[-1:] == ["id"])


def are_two_kinds(src: Any, dst: Any) -> bool:
    """As userId and itemId are, but not user and friend."""
    spaces = [found and found[2] for found in map(_NEO4J.fullmatch, (str(src), str(dst)))]
    if all(spaces):
        return spaces[0] != spaces[1]
    kinds = [{word for word in _words(name) if _THING.fullmatch(word)} for name in (src, dst)]
    return kinds[0] != kinds[1] and not (known_ends([src, dst]) or pairs([src, dst]))


def _words(name: Any) -> list[str]:
    if not isinstance(name, str) or len(name) > LONGEST:
        return []
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
