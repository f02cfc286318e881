"""Parses GML with NetworkX."""

import re

from gimv._files.head import Head
from gimv._files.text import LineError
from gimv._readers.common.source import Request
from gimv._readers.foreign.parsed import Parsed, choose_weight, edge_attributes
from gimv.tasks.errors import InputError

_START = re.compile(r'\s*+(?:\w++\s++(?:"[^"]*+"|[\d.]++)\s++)*+graph\s*+\[\s*+([\]A-Za-z]|$)')
_AWKWARD = re.compile(
    r'(?P<string>"[^"]*+")|(?P<comment>#.*+)|(?P<graph>\bgraph\s*+\[)'
    r"|(?<![\w.])(?:(?P<whole>\d++)(?=[eE][+-]?\d)|(?:NaN|nan|Inf|inf)\b(?=[ \t]*+[\]\n]))"
)
_PLACE = re.compile(r"(.*) at \((\d+), \d+\)", re.S)


def recognize(head: Head) -> bool:
    return bool(_START.match("\n".join(line.text[:4096] for line in head.rows)))


def parse(text: str, request: Request) -> Parsed:
    import networkx as nx

    try:
        graph = nx.parse_gml(_AWKWARD.sub(_mended, text).split("\n"), label=None)
    except nx.NetworkXError as error:
        if place := _PLACE.fullmatch(str(error)):
            raise LineError(min(int(place[2]), text.count("\n")), place[1][:200]) from None
        raise InputError(str(error).partition("\n")[0]) from None
    labels = {  # igraph writes names
        node: str(label)
        for node, data in graph.nodes(data=True)
        if (label := data.get("label", data.get("name"))) is not None
    }
    weight = choose_weight(edge_attributes(graph), request)
    values = (value for *_, value in graph.edges(data="value", default=1))
    if not (weight or request.unweighted) and all(isinstance(v, int | float) for v in values):
        weight = "value"  # as in Newman's files, and in Gephi's
    return Parsed("gml", graph, labels, weight)


def _mended(match: re.Match[str]) -> str:
    """NetworkX takes 1e-05 for 1, and refuses repeated edges and most strings of several lines."""
    found = match[0]
    match match.lastgroup:
        case "string":
            return found.replace("\n", " ") + "\n" * found.count("\n")
        case "comment":
            return ""
        case "graph":
            return f"{found} multigraph 1 "
        case "whole":
            return f"{found}.0"
    return found.upper()
