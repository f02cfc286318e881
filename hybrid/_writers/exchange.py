"""Writes a graph for other tools: as an edge list, Parquet, Matrix Market or Rodinia's text."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from gimv._built_graph import BuiltGraph
from gimv._files import output
from gimv._readers.common import arcs
from gimv._readers.common.values import first_true
from gimv._writers.objects import edge_schema, named_edges
from gimv._writers.target import Target
from gimv.tasks.arrow import pc
from gimv.tasks.building.batches import Batch
from gimv.tasks.errors import InputError
from gimv.tasks.graph.store import StoredGraph
from gimv.tasks.messages import warn

ROW_GROUP = 1 << 20
RODINIA_MOST = 2**31 - 1  # it reads every number into an int


def write(graph: BuiltGraph, target: Target, file: IO[bytes], *, raw_ids: bool) -> None:
    stored = graph._stored
    first = {"mtx": 1, "rodinia": 0}.get(target.format)
    if first is None and (isolated := stored.manifest.vertices - stored.manifest.connected):
        warn(
            f"the isolated vertices ({isolated:,}) are left out of {target.path}; .gimv and .mtx "
            "keep them"
        )
    if first is not None and not graph._ids.count_from(first):
        warn(
            f"{target.path} numbers the vertices from {first} in ascending order of id"
            f"{', a side at a time' if graph._sides else ''}, and does not keep the ids"
        )
    if graph._sides:
        warn(_lost_sides(graph, target, numbered=first is not None))
    if target.format == "edgelist":
        _edge_list(graph, stored, target.suffix, file, raw_ids)
    else:
        {"parquet": _parquet, "mtx": _matrix_market, "rodinia": _rodinia}[target.format](
            graph, stored, file
        )


def _lost_sides(graph: BuiltGraph, target: Target, *, numbered: bool) -> str:
    names = list(graph._sides)
    if numbered:
        advice = f"its first {graph._sides[names[0]]:,} vertices are those of {names[0]}"
    elif (side := graph._source_side) is None:
        advice = "edges leave both, so its ids are written as SIDE:ID"
    else:
        advice = (
            f"its sources are of {names[side]} and its targets of {names[1 - side]}, so read it "
            "with --bipartite"
        )
    return f"{target.path} does not keep the two sides, as .gimv does: {advice}"


def _text(columns: list[Any], delimiter: str, *, quoted: bool = False) -> pa.Buffer:
    sink, table = pa.BufferOutputStream(), pa.table(columns, list(map(str, range(len(columns)))))
    if quoted:
        csv.write_csv(table, sink, csv.WriteOptions(include_header=False, delimiter=delimiter))
    else:
        output.write_rows(table, sink, delimiter)
    return sink.getvalue()


def _put(file: IO[bytes], texts: Iterator[Any]) -> None:
    for text in texts:
        file.write(text)


def _exact(batch: Batch) -> list[Any]:
    """The weights, if any. A float32's shortest digits would be read back as another float64."""
    if batch.weights is None:
        return []
    return [
        batch.weights.astype(np.float64) if batch.weights.dtype == np.float32 else batch.weights
    ]


def _edge_list(
    graph: BuiltGraph, stored: StoredGraph, suffix: str, file: IO[bytes], raw_ids: bool
) -> None:
    """CSV and TSV get Gephi's header. Others get SNAP's comments, unless text ids need a header."""
    ids, for_sheets = graph._end_ids, suffix in output.DELIMITERS
    delimiter = output.DELIMITERS.get(suffix, "\t")
    take: Callable[[Any], pa.Array] = ids.take
    quoted = False
    if ids.are_text:
        # Bare, a row that starts with one of these would be read as a comment, or lose its mark.
        quoted = pc.any(pc.match_substring_regex(ids.all(), "^[#%\ufeff]")).as_py()
        if (
            row := first_true(
                pc.match_substring_regex(ids.all(), r"[\r\n\x00]|^[ \t]|[ \t]$|^[,;\t ]+$")
            )
        ) is not None:
            raise InputError(
                f"an edge list cannot hold the id {ids.all()[row].as_py()!r}; write .parquet or "
                ".gimv"
            )
        if for_sheets and not raw_ids:
            take = output.defuse(pa.table([ids.all()], ["id"]))["id"].take
    typed = for_sheets and not graph.directed
    header = delimiter.join(["source", "target", *["weight"] * graph.weighted, *["type"] * typed])
    if not for_sheets:
        kind = "Directed" if graph.directed else "Undirected"
        header = f"# {kind} graph\n{'' if ids.are_text else '# '}{header}"
    file.write(f"{header}\n".encode())

    def rows(batch: Batch) -> pa.Buffer:
        kinds = [pa.repeat("undirected", len(batch.src))] if typed else []
        columns = [take(batch.src), take(batch.dst), *_exact(batch), *kinds]
        return _text(columns, delimiter, quoted=quoted)

    _put(file, arcs.each(stored, rows))


def _parquet(graph: BuiltGraph, stored: StoredGraph, file: IO[bytes]) -> None:
    from pyarrow import parquet

    ids = graph._end_ids
    schema, table = edge_schema(stored.manifest, ids), partial(named_edges, ids=ids)
    with parquet.ParquetWriter(file, schema, write_page_checksum=True) as writer:
        held: list[pa.Table] = []
        for each in arcs.each(stored, table):
            held.append(each)
            if sum(map(len, held)) >= ROW_GROUP:
                writer.write_table(pa.concat_tables(held), 2 * ROW_GROUP)
                held = []
        if held:
            writer.write_table(pa.concat_tables(held))


def _matrix_market(graph: BuiltGraph, stored: StoredGraph, file: IO[bytes]) -> None:
    field = {None: "pattern", "int64": "integer"}.get(stored.manifest.weight_dtype, "real")
    file.write(
        f"%%MatrixMarket matrix coordinate {field} {'general' if graph.directed else 'symmetric'}\n"
        f"{graph.vertices} {graph.vertices} {graph.edges}\n".encode()
    )

    def entries(batch: Batch) -> pa.Buffer:
        ends = [batch.src + 1, batch.dst + 1]  # a symmetric matrix lists its lower triangle
        return _text([*(ends if graph.directed else ends[::-1]), *_exact(batch)], " ")

    _put(file, arcs.each(stored, entries))


def _rodinia(graph: BuiltGraph, stored: StoredGraph, file: IO[bytes]) -> None:
    if stored.manifest.arcs > RODINIA_MOST:
        raise InputError(f"Rodinia's format holds at most {RODINIA_MOST:,} arcs")
    file.write(f"{graph.vertices}\n".encode())
    total = 0
    for _, _, degrees in arcs.out_degrees(stored):
        file.write(_text([total + degrees.cumsum() - degrees, degrees], " "))
        total += int(degrees.sum())
    file.write(f"\n{graph._reading.start or 0}\n\n{total}\n".encode())

    def pairs(batch: Batch) -> pa.Buffer:
        weights = np.ones(len(batch.dst), np.int64) if batch.weights is None else batch.weights
        if not (
            fits := (weights == np.floor(weights)) & (abs(weights + 0.0) <= RODINIA_MOST)
        ).all():
            raise InputError(
                "Rodinia's format holds 32-bit whole weights, and one is "
                f"{weights[fits.argmin()]}; pass --unweighted"
            )
        return _text([batch.dst, weights.astype(np.int64)], " ")

    _put(file, arcs.each(stored, pairs, both_ways=True))
