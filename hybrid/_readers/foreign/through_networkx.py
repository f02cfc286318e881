"""Reads GraphML, GEXF, GML and Pajek through NetworkX.

NetworkX's parsers refuse or misread some files that other tools write, so each format's module
first puts a file in the form that they read rightly.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module

import pyarrow as pa

from gimv._files import text
from gimv._files.head import Head
from gimv._files.streams import DamageError, damaged, open_stream
from gimv._files.text import LineError, error_at
from gimv._readers.common.source import Facts, Reading, Request, Scanned, Source
from gimv._readers.common.values import parse_ids
from gimv._readers.foreign import gml, pajek
from gimv._readers.foreign.parsed import Parsed
from gimv.tasks.errors import InputError
from gimv.tasks.graph.edges import Generated
from gimv.tasks.messages import warn

MAX_BYTES = 64 << 20  # NetworkX holds it all as Python objects, and takes a second or two a MiB
PIECE_BYTES = 1 << 20
TITLES = {"xml": "GraphML or GEXF", "gml": "GML", "pajek": "Pajek"}


def read(head: Head, format: str, request: Request) -> Source:
    from gimv._readers.tables.objects import networkx_source

    title = TITLES[format]
    request.refuse(f"a {title} file", but=("weight", "vertices"))
    try:
        for module in ("networkx", "defusedxml"):
            import_module(module)
    except ImportError as error:
        raise InputError(
            f"{head.name}: reading {title} needs {error.name}; "
            "install it with pip install 'gimv[networkx]'"
        ) from None
    data, facts = _contents(head, title), Facts()
    try:
        if format in ("gml", "pajek"):
            data, facts.marks = text.decode(b"\n" * (head.start.number - 1) + data)
            parsed = (gml if format == "gml" else pajek).parse(data.decode(), request)
        else:
            from gimv._readers.foreign import markup

            parsed = markup.parse(data, request)
        ids, notes = _ids(head.name, parsed)
        reading = Reading(parsed.format, "the file says so", notes=notes, spare=parsed.spare)
        source = networkx_source(parsed.graph, ids, parsed.weight, reading, request)
    except LineError as error:
        raise error_at(head.name, error.line, error.cause) from None
    except InputError as error:
        raise InputError(f"{head.name}: {error}") from None
    except MemoryError:
        raise
    except Exception as error:  # NetworkX's parsers let any kind through
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise InputError(f"{head.name}: NetworkX cannot read this as {title} ({cause})") from None
    for remark in parsed.remarks:
        warn(f"{head.name}: {remark}")
    assert not isinstance(source.parts, Generated)
    return replace(source, parts=[*source.parts, lambda _: [Scanned(head.name, facts)]])


def _contents(head: Head, title: str) -> bytes:
    too_large = InputError(
        f"{head.name} holds over {MAX_BYTES >> 20} MiB, the most that gimv reads as {title}; "
        "export its edges as CSV or Parquet, which have no such limit"
    )
    if not head.wrapping and (head.location.size or 0) > MAX_BYTES:
        raise too_large
    data = bytearray()
    try:
        with ExitStack() as stack:
            pieces: Iterable[bytes] | None = head.pieces
            if pieces is None:
                stream = head.pipe or stack.enter_context(open_stream(head.location))
                pieces = (
                    text.stream_pieces(stream, head.encoding, PIECE_BYTES, MAX_BYTES)
                    if head.kind == "text"
                    else iter(partial(stream.read, PIECE_BYTES), b"")
                )
            for piece in pieces:
                data += piece
                if len(data) > MAX_BYTES:
                    raise too_large
    except DamageError as error:
        raise damaged(head.location, error) from None
    except LineError as error:
        raise error_at(head.name, data.count(b"\n") + 1, error.cause) from None
    return bytes(data[head.start.start :])


def _ids(name: str, parsed: Parsed) -> tuple[pa.Array, tuple[str, ...]]:
    """A vertex goes by its label, unless that would make one vertex of two."""
    if not parsed.graph:
        raise InputError("the graph has no vertices")
    ids = [str(node) for node in parsed.graph]
    if "" in ids or len(set(ids)) < len(ids):
        raise InputError("a vertex's id is empty, or is written in two ways")
    labelled: dict[str, str] = {}
    for node, id in zip(parsed.graph, ids, strict=True):
        label = parsed.labels.get(node) or id
        if labelled.setdefault(label, id) != id:
            warn(
                f"{name}: the vertices {labelled[label]} and {id} are both called {label!r}, "
                "so every vertex goes by its id"
            )
            break
    else:
        if (labels := list(labelled)) != ids:
            note = "the vertices go by their labels"
            return parse_ids(pa.array(labels, pa.large_string()), "vertex"), (note,)
    return parse_ids(pa.array(ids, pa.large_string()), "vertex"), ()
