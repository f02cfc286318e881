"""Writes a graph as a folder of pieces, each from the host that has it, and then a manifest."""

import json
import zlib
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gimv._built_graph import BuiltGraph
from gimv._files import output
from gimv._files import shards_layout as layout
from gimv._files.folders import Folder
from gimv._writers.stored import blocks_of, facts
from gimv.scheduler.graphs.graph_source import GraphSource, array_sizes
from gimv.tasks.arrays import HostArray, Span, chunks, clip
from gimv.tasks.graph import shard
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.system.scratch import unmap_pages
from gimv.tasks.system.threads import Pool

UPLOADS = 4  # at once, each with a piece in scratch space


class Piece(NamedTuple):
    array: str
    part: Span  # of its bytes
    checksum: int


def check_writable(folder: Folder) -> None:
    folder.check_writable(layout.OWN, "a graph that gimv stored")


def write(graph: BuiltGraph, folder: Folder) -> None:
    """Unless every host can see the folder, this process writes, taking a piece at a time."""
    source, arrays = graph._verify(), graph._manifest.arrays
    with folder.replacing(layout.OWN) as draft:
        if all(source.ask_each(partial(_sees, folder, draft.marker))):
            written = source.ask_each(partial(_write_held, folder, draft.token))
            pieces = sorted({piece for each in written for piece in each})
        else:
            pieces = _write_fetched(source, folder, draft.token)
        listed: dict[str, list[Any]] = {name: [] for name in arrays}
        for name, part, checksum in pieces:
            listed[name].append({"bytes": part.size, "crc32": checksum})
        contents = facts(graph._manifest, graph._reading)
        text = json.dumps({**contents, "token": draft.token, "arrays": listed}).encode()
        with output.replacing(folder / layout.MANIFEST) as file:
            file.write(layout.heading(zlib.crc32(text)) + text)
        names = (layout.piece_name(name, part, draft.token) for name, part, _ in pieces)
        draft.kept = {layout.MANIFEST, *names}


def _sees(folder: Folder, marker: str, graph: StoredGraph) -> bool:
    return folder.sees(marker)


def _write_held(folder: Folder, token: str, graph: StoredGraph) -> list[Piece]:
    """This host's rows. The host with the first of them adds the per-vertex arrays."""
    rows, sizes = graph.held_rows, array_sizes(graph)
    spans = {name: Span(0, size) for name, size in sizes.items()} if not rows.start else {}
    spans |= shard.bytes_of_rows(graph.manifest, graph.offsets, rows)

    def write_one(place: tuple[str, Span]) -> Piece:
        name, part = place
        piece = _write_piece(
            folder, token, name, part, data := graph.open(name, np.uint8)[part.slice]
        )
        unmap_pages(data)
        return piece

    places = [
        (name, part)
        for name, span in spans.items()
        for part in clip(chunks(sizes[name], layout.PIECE_BYTES), span)
    ]
    return list(Pool(UPLOADS).map(write_one, places))


def _write_fetched(source: GraphSource, folder: Folder, token: str) -> list[Piece]:
    return [
        _write_piece(folder, token, name, part, data)
        for name, size in source.ask(array_sizes).items()
        for part, data in blocks_of(source, name, size, layout.PIECE_BYTES)
    ]


def _write_piece(folder: Folder, token: str, name: str, part: Span, data: HostArray) -> Piece:
    with output.replacing(folder / layout.piece_name(name, part, token)) as file:
        file.write(data.data)
    return Piece(name, part, zlib.crc32(data.data))
