"""Chooses the reader for some files, from their content."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from gimv._files.binary import KINDS
from gimv._files.head import Head, read_head
from gimv._files.text import error_at
from gimv._readers.common.notes import file_notes
from gimv._readers.common.source import Facts, Request, Shape, Source
from gimv._readers.delimited.edge_list import read_edge_list
from gimv._readers.delimited.vertex_list import with_vertices
from gimv._readers.foreign import gml, pajek, through_networkx
from gimv._readers.formats import adjacency, dimacs, matrix_market, metis, rodinia
from gimv.tasks.errors import InputError

_NUMBERED = {
    "mtx": (matrix_market, "a Matrix Market file"),
    "dimacs": (dimacs, "a DIMACS file"),
    "rodinia": (rodinia, "a Rodinia file"),
    "metis": (metis, "a METIS file"),
}
_XML = ("graphml", "gexf")
_JSON = re.compile(r'\s*+(\[?\s*\{\s*"[^"]*"\s*:|[\[{]\s*$)')  # a first key, or a lone bracket


def choose_format(heads: Sequence[Head], request: Request) -> str:
    filled = [head for head in heads if head.kind != "text" or head.rows or head.comments] or heads
    found = [
        request.format if request.format and head.kind == "text" else _detect(head, request)
        for head in filled
    ]
    for head, format in zip(filled, found, strict=True):
        fitting = _XML if format == "xml" else (format,)
        if head.kind != "text" and request.format not in (None, *fitting):
            raise InputError(f"{head.name} is {KINDS[head.kind]}, not {request.format}")
        if head.kind == "text" and format in KINDS:
            raise InputError(f"{head.name} is not {KINDS[format]}")
        if head.kind == "text" and format in _XML:
            raise InputError(f"{head.name} is not {format}: it does not start as XML does")
        if format != found[0]:
            raise InputError(
                f"{head.name} is {format}, but {filled[0].name} is {found[0]}; read one kind at a "
                "time"
            )
    if len(heads) > 1 and found[0] not in ("edgelist", "adjlist", "parquet", "feather"):
        raise InputError(
            f"{heads[0].name} is a whole graph ({found[0]}), so it cannot be read with "
            f"{heads[1].name}"
        )
    return found[0]


def _detect(head: Head, request: Request) -> str:
    if head.kind != "text":
        return head.kind
    if head.rows and _JSON.match(head.rows[0].text):
        raise error_at(
            head.name,
            head.rows[0].number,
            "this looks like JSON, which gimv does not read; pass it a table from "
            "pandas.read_json, or use --format edgelist if these are ids",
        )
    if head.location.suffix == ".adjlist":
        return "adjlist"
    if pajek.recognize(head):
        return "pajek"
    if gml.recognize(head):
        return "gml"
    for format, (module, _) in _NUMBERED.items():
        # Options for columns say that it is a table, unless it has a banner or a problem line.
        guessed = module in (metis, rodinia)
        if not (
            guessed and (request.delimiter or request.header or request.src)
        ) and module.recognize(head):
            return format
    return (
        "graphalytics"
        if head.location.suffix == ".e" and head.location.beside(".v")
        else "edgelist"
    )


def read_files(heads: Sequence[Head], format: str, request: Request, pipes: ExitStack) -> Source:
    if format == "parquet":
        from gimv._readers.tables import parquet

        source = parquet.read([head for head in heads if head.kind == format], request)
    elif format in ("feather", "npy"):
        from gimv._readers.tables import arrays

        read = arrays.read_feather if format == "feather" else arrays.read_npy
        source = read([head for head in heads if head.kind == format], request)
    elif format in through_networkx.TITLES:
        source = through_networkx.read(heads[0], format, request)
    elif format in _NUMBERED:
        module, what = _NUMBERED[format]
        request.refuse(what)
        source = module.read(heads[0], request)
    elif format == "graphalytics":
        source = _read_graphalytics(heads[0], request, pipes)
    else:
        source = (adjacency.read if format == "adjlist" else read_edge_list)(heads, request)

    def conclude(facts: dict[str, Facts]) -> Shape:
        shape = source.conclude(facts)
        notes = (*file_notes(heads, facts), *shape.reading.notes)
        return replace(shape, reading=replace(shape.reading, notes=notes))

    return replace(
        source, conclude=conclude, open_ended=any(head.location.size is None for head in heads)
    )


def _read_graphalytics(head: Head, request: Request, pipes: ExitStack) -> Source:
    if not (vertices := head.location.beside(".v")):
        raise InputError(f"{head.name} has no .v file beside it")
    edges = read_edge_list([head], replace(request, vertices=()))
    source = with_vertices(edges, [read_head(vertices, request.encoding, 0, pipes)])
    said = None
    if properties := head.location.beside(".properties"):
        lines = "\n".join(line.text for line in read_head(properties, None, 0, pipes).rows)
        said = re.search(r"\.directed\s*[=:]\s*(true|false)", lines)

    def conclude(facts: dict[str, Facts]) -> Shape:
        shape = source.conclude(facts)
        reading = replace(shape.reading, format="graphalytics")
        if said:
            return Shape(
                replace(reading, direction="the .properties file says so"), said[1] == "true"
            )
        return replace(shape, reading=reading)

    return replace(source, conclude=conclude)
