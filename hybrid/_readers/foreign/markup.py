"""Parses GraphML and GEXF.

NetworkX is given a flat graph with only the attributes that are used. It would skip nested graphs,
merge edges that share an id, and refuse a file for an attribute of a type that it does not know.
"""

import re
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, ParseError, SubElement
from xml.parsers.expat import ErrorString

from defusedxml.ElementTree import DefusedXMLParser  # type: ignore[import-untyped]
from networkx.readwrite.gexf import GEXFReader
from networkx.readwrite.graphml import GraphMLReader

from gimv._files.text import LineError
from gimv._readers.common import roles
from gimv._readers.common.source import Request
from gimv._readers.delimited.dialect import is_number
from gimv._readers.foreign.parsed import MIXED, Parsed, choose_weight, is_directed
from gimv.tasks.errors import InputError

_NUMBERED = re.compile(r"n\d+(::n\d+)*")  # by igraph and yEd
_DIRECTED = {"directed": True, "true": True, "1": True}
_DIRECTED |= {"undirected": False, "mutual": False, "false": False, "0": False}


def parse(data: bytes, request: Request) -> Parsed:
    root = _tree(data.decode(request.encoding) if request.encoding else data)
    space, _, format = root.tag.rpartition("}")
    space += "}" * bool(space)
    if format not in ("graphml", "gexf") or request.format not in (None, format):
        wanted = request.format or "GraphML or GEXF"
        raise InputError(f"this is XML whose root is <{format[:40]}>, so it is not {wanted}")
    if not (graphs := root.findall(f"{space}graph")):
        raise InputError("there is no <graph> element")
    if graphs[0].find(f".//{space}hyperedge") is not None:
        raise InputError("it has hyperedges, and gimv's edges have two ends")
    nodes, edges = (list(graphs[0].iter(space + tag)) for tag in ("node", "edge"))
    _check_ends(nodes, edges)
    read = _read_graphml if format == "graphml" else _read_gexf
    parsed = read(root, space, graphs[0], nodes, edges, request)
    if len(graphs) > 1:
        parsed.remarks.append(f"only the first of its {len(graphs):,} graphs is read")
    return parsed


def _tree(content: bytes | str) -> Element:
    """The parser finds the encoding, so it sees an entity in any."""
    parser = DefusedXMLParser()

    def check_doctype(_name: str, _system: str, _public: str, has_declarations: bool) -> None:
        if has_declarations:  # a default for an attribute multiplies as an entity does
            cause = "the DOCTYPE declares XML entities or the like, which gimv does not expand"
            raise LineError(parser.parser.CurrentLineNumber, cause)

    parser.parser.StartDoctypeDeclHandler = check_doctype
    try:
        parser.feed(content)
        root: Element = parser.close()
    except ParseError as error:
        raise LineError(error.position[0], f"bad XML: {ErrorString(error.code)}") from None
    except (ValueError, LookupError) as error:
        raise InputError(f"{error}; name the encoding with --encoding") from None
    return root


def _check_ends(nodes: Sequence[Element], edges: Sequence[Element]) -> None:
    """NetworkX would call what is missing None."""
    for what, elements, names in (("node", nodes, ["id"]), ("edge", edges, ["source", "target"])):
        for index, element in enumerate(elements, 1):
            for name in names:
                if not element.get(name):
                    raise InputError(f"<{what}> number {index:,} has no {name}")


def _read_graphml(
    root: Element,
    space: str,
    top: Element,
    nodes: Sequence[Element],
    edges: Sequence[Element],
    request: Request,
) -> Parsed:
    def keys(kind: str) -> list[tuple[str, Element]]:
        """One name may have several keys, one for each type."""
        return [
            (key.get("attr.name") or key.get("id", ""), key)
            for key in root.iterfind(f"{space}key")
            if key.get("for", "all") in (kind, "all")
        ]

    def values(elements: Iterable[Element], kind: str, name: str | None) -> list[str | None]:
        chosen = {key.get("id"): key for each, key in keys(kind) if each == name}
        default = next((key.findtext(f"{space}default") for key in chosen.values()), None)
        return [
            next((data.text for data in element if data.get("key") in chosen), default)
            for element in elements
        ]

    ids, labels = [node.attrib["id"] for node in nodes], {}
    numbered, names = all(map(_NUMBERED.fullmatch, ids)), [name for name, _ in keys("node")]
    if numbered or _are_serial(ids):
        found = (roles.find(names, name) for name in ["name"] * numbered + ["label"])
        name = next((names[index] for index in found if index is not None), None)
        for id, node, label in zip(ids, nodes, values(nodes, "node", name), strict=True):
            drawn = (each.text for each in node.iterfind(f"{space}data//{{*}}NodeLabel"))  # by yEd
            labels[id] = label or next((each.strip() for each in drawn if each), "")

    default = _direction(top.get("edgedefault"), False)
    directions = {
        edge: _direction(edge.get("directed"), _direction(graph.get("edgedefault"), default))
        for graph in top.iter(f"{space}graph")
        for edge in graph.iterfind(f"{space}edge")
    }
    weight = choose_weight((name for name, _ in keys("edge")), request)
    listed = [directions.get(edge, default) for edge in edges]
    directed = is_directed(set(listed), default, request)

    reader = GraphMLReader(force_multigraph=True)
    within = f"{{{reader.NS_GRAPHML}}}"
    flat = Element("graph", edgedefault="directed" if directed else "undirected")
    flat.extend([Element(f"{within}node", id=id) for id in ids])
    for edge, value, direction in zip(edges, values(edges, "edge", weight), listed, strict=True):
        for ends in _arcs(edge, both_ways=directed and not direction):
            arc = SubElement(flat, f"{within}edge", ends)
            if value and value.strip():
                SubElement(arc, f"{within}data", key="weight").text = value.strip()
    graph = reader.make_graph(flat, {"weight": {"name": weight, "type": str}}, {})
    named = {key.get("id"): name for name, key in keys("edge")}
    spare = _numeric((named.get(data.get("key")), data.text) for edge in edges[:1] for data in edge)
    return Parsed("graphml", graph, labels, weight, [MIXED] * (directed and False in listed), spare)


def _read_gexf(
    _root: Element,
    space: str,
    top: Element,
    nodes: Sequence[Element],
    edges: Sequence[Element],
    request: Request,
) -> Parsed:
    declared = {
        each.get("id", ""): each
        for each in top.iterfind(f"{space}attributes[@class='edge']/{space}attribute")
    }
    titles = {"weight": "weight"} | {id: each.get("title", id) for id, each in declared.items()}
    weight = choose_weight(titles.values(), request)
    chosen = {id for id, title in titles.items() if title == weight}
    defaults = (each.findtext(f"{space}default") for id, each in declared.items() if id in chosen)
    usual = next(defaults, None)

    ids = [node.attrib["id"] for node in nodes]
    labels = {node.get("id"): node.get("label", "") for node in nodes} if _are_serial(ids) else {}
    default = _direction(top.get("defaultedgetype"), False)
    kinds = [edge.get("type") or top.get("defaultedgetype") for edge in edges]
    listed = [kind == "mutual" or _direction(kind, default) for kind in kinds]
    directed = is_directed(set(listed), default, request) and request.directed is not False

    reader = GEXFReader()
    within = f"{{{reader.NS_GEXF}}}"
    flat = Element("graph", defaultedgetype="directed" if directed else "undirected")
    SubElement(flat, f"{within}nodes").extend([Element(f"{within}node", id=id) for id in ids])
    attributes = SubElement(flat, f"{within}attributes", {"class": "edge"})
    SubElement(attributes, f"{within}attribute", id="w", title=weight or "", type="string")
    arcs = SubElement(flat, f"{within}edges")
    for index, (edge, kind, direction) in enumerate(zip(edges, kinds, listed, strict=True), 1):
        found = {
            each.get("value")
            for each in edge.iterfind(f"{space}attvalues/{space}attvalue")
            if each.get("for", each.get("id")) in chosen
        }
        if len(found) > 1:
            raise InputError(
                f"the {weight} of <edge> number {index:,} changes with time; pass --unweighted"
            )
        value = next(iter(found), edge.get("weight", usual) if "weight" in chosen else usual)
        for ends in _arcs(edge, both_ways=directed and (kind == "mutual" or not direction)):
            arc = SubElement(arcs, f"{within}edge", ends)
            if value:
                said = {"for": "w", "value": value.strip()}
                SubElement(SubElement(arc, f"{within}attvalues"), f"{within}attvalue", said)
    reader.simple_graph = False  # spares a copy
    remarks = [MIXED] * (directed and False in listed)
    first = (each for edge in edges[:1] for each in edge.iter(f"{space}attvalue"))
    spare = _numeric((titles.get(each.get("for", "")), each.get("value")) for each in first)
    return Parsed("gexf", reader.make_graph(flat), labels, weight, remarks, spare)


def _numeric(attributes: Iterable[tuple[str | None, str | None]]) -> tuple[str, ...]:
    """By their values, since OSMnx declares its lengths as text."""
    return tuple(name for name, value in attributes if name and is_number(value or ""))


def _direction(said: str | None, default: bool) -> bool:
    if said and said.lower() not in _DIRECTED:
        raise InputError(
            f"{said[:40]!r} says neither that edges are directed nor that they are not"
        )
    return _DIRECTED[said.lower()] if said else default


def _arcs(edge: Element, *, both_ways: bool) -> list[dict[str, str]]:
    src, dst = edge.attrib["source"], edge.attrib["target"]
    ends = [(src, dst), (dst, src)] if both_ways and src != dst else [(src, dst)]
    return [{"source": src, "target": dst} for src, dst in ends]


def _are_serial(ids: Sequence[str]) -> bool:
    """Ids that only count the vertices say less than labels do."""
    numbers = {id.removeprefix("n").removesuffix(".0") for id in ids}
    return any(numbers == set(map(str, range(first, first + len(ids)))) for first in (0, 1))
