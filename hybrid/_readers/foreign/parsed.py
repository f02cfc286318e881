"""What the parsers of other tools' files have in common."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from gimv._readers.common import roles
from gimv._readers.common.source import Request
from gimv.tasks.errors import InputError

MIXED = "some edges are directed and some are not, so each of those is read as two arcs"


@dataclass(frozen=True)
class Parsed:
    format: str
    graph: Any  # NetworkX's, with the file's ids for nodes
    labels: dict[Any, str]  # of the nodes that have a better name than that
    weight: str | None  # the attribute
    remarks: list[str] = field(default_factory=list)  # to warn of
    spare: tuple[str, ...] = ()  # attributes that hold numbers, and that ``graph`` lacks


def choose_weight(attributes: Iterable[str], request: Request) -> str | None:
    if request.unweighted:
        return None
    names = list(dict.fromkeys(attributes))
    index = roles.find(names, "weight" if request.weight is None else request.weight)
    if index is None and request.weight is not None:
        listed = f"; they have {', '.join(names[:20])}" if names else ""
        raise InputError(f"no edge has the attribute {request.weight!r}{listed}")
    return None if index is None else names[index]


def edge_attributes(graph: Any) -> Iterable[str]:
    return (name for *_, data in graph.edges(data=True) for name in data)


def is_directed(directions: set[bool], default: bool, request: Request) -> bool:
    """Of a graph whose edges have these directions. If it is, the undirected go both ways."""
    return request.directed is not False if len(directions) > 1 else next(iter(directions), default)
