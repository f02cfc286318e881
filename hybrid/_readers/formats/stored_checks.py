"""Checks what a stored graph says of itself, whether it is one file or a folder of shards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from gimv._files.streams import DamageError
from gimv._readers.common.source import Reading
from gimv.tasks.arrays import HostArray, Span, chunks, clip
from gimv.tasks.arrow import pc
from gimv.tasks.compiler.jit import kernel
from gimv.tasks.errors import InputError
from gimv.tasks.graph import id_table
from gimv.tasks.graph.edges import IdKind
from gimv.tasks.graph.store import MAX_VERTICES, Manifest, StoredGraph
from gimv.tasks.system.threads import Pool

CHECKED_ROWS = 1 << 16
DISORDER = "its rows are out of order or out of range"
_FACTS = {
    "vertices": int,
    "connected": int,
    "arcs": int,
    "directed": bool,
    "self_loops": int,
    "duplicates": int,
    "weights_differed": bool,
    "first_id": int,
}


@contextmanager
def making_sense(damaged: Callable[[object], InputError]) -> Iterator[None]:
    """Surrounds the reading of a manifest, which may hold any JSON."""
    try:
        yield
    except InputError:
        raise
    except DamageError as error:
        raise damaged(error) from None
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise damaged(f"its manifest makes no sense: {error!r}") from None


def interpret(contents: dict[str, Any]) -> tuple[Manifest, Reading]:
    facts = {name: contents[name] for name in _FACTS}
    kind, dtype = contents["id_kind"], contents["weight_dtype"]
    require(all(type(facts[name]) is each for name, each in _FACTS.items()), "a count is no number")
    require(
        kind in get_args(IdKind) and dtype in (None, "int64", "float32", "float64"),
        "a type is unknown",
    )
    sides, first_side = _sides(contents)
    manifest = Manifest(**facts, id_kind=kind, weight_dtype=dtype, first_side=first_side)
    vertices, first = manifest.vertices, manifest.first_id
    require(
        0 <= manifest.connected <= vertices <= MAX_VERTICES and vertices > 0,
        "the vertices are miscounted",
    )
    require(-(2**63) <= first <= 2**63 - 1 - vertices, "the ids are out of range")
    said = contents["reading"]
    source = None if said["start"] is None else int(said["start"])
    notes = tuple(map(str, said["notes"]))
    weights = said["weights"] and str(said["weights"])
    format, direction = str(said["format"]), str(said["direction"])
    spare = tuple(map(str, said.get("spare", ())))
    return manifest, Reading(format, direction, weights, notes, source, sides, spare)


def is_length(manifest: Manifest, name: str, nbytes: int) -> bool:
    """Whether that array should have so many bytes."""
    vertices, arcs = manifest.vertices, manifest.arcs
    lengths = {"rank": vertices, "position": vertices, "offsets": manifest.connected + 1}
    lengths |= {"ids": vertices + (manifest.id_kind == "text"), "columns": arcs, "weights": arcs}
    item = np.dtype(manifest.arrays[name]).itemsize
    return nbytes == lengths.get(name.rpartition("-")[2], nbytes) * item


def _sides(contents: dict[str, Any]) -> tuple[tuple[str, str] | None, int | None]:
    if "sides" not in contents:
        return None, None
    (one, other), first = contents["sides"]["names"], contents["sides"]["first"]
    named = type(one) is type(other) is str and one.encode() != other.encode()
    counted = type(first) is int and 0 <= first <= contents["vertices"]
    require(named and counted and contents["id_kind"] != "range", "its sides make no sense")
    return (one, other), first


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise DamageError(problem)


@kernel
def _are_rows(offsets: HostArray, columns: HostArray, connected: int) -> bool:
    sound = True
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        if not 0 <= start <= stop <= len(columns):
            return False
        listed = columns[start:stop]
        for arc in range(1, len(listed)):
            sound &= listed[arc - 1] < listed[arc]
        sound &= start == stop or columns[stop - 1] < connected
    return sound


def inconsistency(graph: StoredGraph) -> str | None:
    """Kernels trust their indices, and a checksum shows only that the writer meant them."""
    return of_vertices(graph) or of_rows(graph, Span(0, graph.manifest.connected))


def of_rows(graph: StoredGraph, rows: Span) -> str | None:
    connected = graph.manifest.connected
    for offsets, columns, _ in map(graph.held_csr, graph.manifest.sides):
        spans = clip(chunks(connected, CHECKED_ROWS), rows)
        parts = (offsets[part.start : part.stop + 1] for part in spans)
        if not all(Pool().map(partial(_are_rows, columns=columns, connected=connected), parts)):
            return DISORDER
    return None


def of_vertices(graph: StoredGraph) -> str | None:
    manifest, pool = graph.manifest, Pool()
    for offsets in map(graph.offsets, manifest.sides):
        parts = (offsets[start : stop + 1] for start, stop in chunks(len(offsets), CHECKED_ROWS))
        ascend = all(pool.map(lambda part: (part[:-1] <= part[1:]).all(), parts))
        if not ascend or offsets[0] != 0 or offsets[-1] != manifest.arcs:
            return DISORDER

    def is_inverse(part: slice) -> bool:
        ranks = graph.rank[part]
        inverse = graph.position.take(ranks, mode="clip") == np.arange(part.start, part.stop)
        return bool(ranks.max() < manifest.vertices and inverse.all())

    if not all(
        pool.map(is_inverse, (part.slice for part in chunks(manifest.vertices, CHECKED_ROWS)))
    ):
        return "its two numberings of the vertices disagree"
    if manifest.id_kind != "range":
        try:
            ids = id_table.assemble(manifest.id_kind, graph.open)
            ids.validate(full=True)
        except pa.ArrowException as error:
            return f"its ids cannot be read: {error}"
        first = manifest.first_side or 0
        for side in ids[:first], ids[first:]:
            if pc.any(pc.greater_equal(side[:-1], side[1:])).as_py():
                return "its ids are out of order"
    return None
