"""Reads pandas, Arrow, Polars and Dask tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from gimv._formats import roles
from gimv._formats.columns import to_ends, to_weights
from gimv._formats.source import (
    ASSUMED,
    BATCH_EDGES,
    Facts,
    Reading,
    Request,
    Scanned,
    Shape,
    Source,
    batch_edges,
    side_names,
)
from gimv._formats.values import BadValueError
from gimv.tasks.building.shards import Batch, Intake
from gimv.tasks.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

TEXT_BATCH_EDGES = 1 << 17  # hashing is slow enough that a table of a few million needs every core
TEXT_BYTES_PER_EDGE = 256  # where the length of the ids is not known
LEAST_CHUNK = 1 << 14  # rows: shorter chunks are better joined than made a shard each
PARTITION_ROWS = 1 << 20  # at a guess
DIRECTION_KEY = b"gimv.directed"  # in an Arrow or Parquet schema


@dataclass(frozen=True)
class Layout:
    """The source, the destination and perhaps the weight: their positions and their names."""

    where: str
    positions: tuple[int, ...]
    names: tuple[Any, ...]
    directed: bool | None = None
    summed: bool = False  # batches land in any order, which can change a sum's last bits

    @classmethod
    def of(cls, names: Sequence[Any], request: Request, where: str) -> "Layout":
        chosen = roles.assign(names, len(names), request, where)
        positions = tuple(
            each for each in (chosen.src, chosen.dst, chosen.weight) if each is not None
        )
        return cls(
            where,
            positions,
            tuple(names[each] for each in positions),
            summed=request.duplicates == "sum",
        )

    @classmethod
    def of_schema(cls, schema: pa.Schema, request: Request, where: str) -> "Layout":
        said = {b"true": True, b"false": False}.get((schema.metadata or {}).get(DIRECTION_KEY, b""))
        return replace(cls.of(schema.names, request, where), directed=said)

    def shape(self, format: str, entries: int, request: Request) -> Shape:
        if not entries and request.vertices is None:
            raise InputError(f"{self.where} has no edges")
        weights = f"column {self.names[2]!r}" if len(self.names) > 2 else None
        why = ASSUMED if self.directed is None else "the schema says so"
        note = f"edges go from column {self.names[0]!r} to column {self.names[1]!r}"
        sides = side_names(self.names) if request.bipartite else None
        reading = Reading(format, why, weights, (note,), sides=sides)
        return Shape(reading, self.directed is not False)

    def batch_rows(
        self, intake: Intake, kinds: Sequence[Any], text_bytes: int = TEXT_BYTES_PER_EDGE
    ) -> int:
        """For ids of these Arrow types or pandas dtypes. Each batch converts a whole dictionary."""
        if all(map(_is_integer, kinds)):
            return batch_edges(intake)
        few = self.summed or any(str(kind).startswith(("dictionary", "category")) for kind in kinds)
        return intake.bench.piece(BATCH_EDGES if few else TEXT_BATCH_EDGES, text_bytes)

    def batch(self, columns: Sequence[Any], label: Callable[[int], Any]) -> Batch:
        converters = (to_ends, "source"), (to_ends, "destination"), (to_weights, "weight")
        converted = []
        for column, name, (convert, role) in zip(columns, self.names, converters, strict=False):
            try:
                converted.append(convert(column, role))
            except BadValueError as error:
                raise InputError(
                    f"{self.where}, row {label(error.row)}, column {name!r}: {error.cause}"
                ) from None
        return Batch(*converted)


def _is_integer(kind: Any) -> bool:
    """Of an Arrow type or a pandas dtype."""
    return bool(pa.types.is_integer(kind) if isinstance(kind, pa.DataType) else kind.kind in "iu")


def _add_arrow(
    layout: Layout, batches: Iterable[Sequence[pa.Array]], intake: Intake
) -> list[Scanned]:
    """Each of ``batches`` is the layout's columns."""
    rows = 0

    def pieces() -> Iterator[tuple[int, list[pa.Array]]]:
        nonlocal rows
        for columns in batches:
            size = layout.batch_rows(intake, [column.type for column in columns[:2]])
            for start in range(0, len(columns[0]), size):
                yield rows + start, [column[start : start + size] for column in columns]
            rows += len(columns[0])

    intake.bench.pool.each(
        lambda piece: intake.add(layout.batch(piece[1], piece[0].__add__)), pieces()
    )
    return [Scanned(layout.where, Facts(entries=rows))]


def _add_frame(layout: Layout, intake: Intake, frame: "pd.DataFrame") -> list[Scanned]:
    columns = [frame.iloc[:, each] for each in layout.positions]
    size = layout.batch_rows(intake, [column.dtype for column in columns[:2]])
    ends = [] if layout.summed else _chunk_ends(columns[0]) + _chunk_ends(columns[1])
    cuts = sorted({0, len(frame), *ends})
    pieces = (
        [column.iloc[start : min(start + size, stop)] for column in columns]
        for first, stop in pairwise(cuts)
        for start in range(first, stop, size)
    )
    intake.bench.pool.each(
        lambda piece: intake.add(layout.batch(piece, piece[0].index.__getitem__)), pieces
    )
    return [Scanned(layout.where, Facts(entries=len(frame)))]


def _chunk_ends(column: "pd.Series") -> list[int]:
    """Of a column that pandas keeps in Arrow's form: a piece that spans two chunks is a copy."""
    if getattr(column.dtype, "storage", None) != "pyarrow":
        return []
    sizes = [len(chunk) for chunk in getattr(pa.array(column), "chunks", ())]
    return [end for end, size in zip(accumulate(sizes), sizes, strict=True) if size >= LEAST_CHUNK]


def total_entries(facts: dict[str, Facts], names: Iterable[str]) -> int:
    return sum(facts[name].entries for name in names if name in facts)


def _conclusion(layout: Layout, request: Request) -> Callable[[dict[str, Facts]], Shape]:
    return lambda facts: layout.shape("table", total_entries(facts, [layout.where]), request)


def _frame_layout(frame: Any, request: Request) -> Layout:
    import pandas as pd

    names = list(frame.columns)
    layout = Layout.of(names, request, "the table")
    if names == [0, 1, 2] and layout.positions == (0, 1) and not request.unweighted:
        third = frame[2]  # of a table with no header
        if pd.api.types.is_numeric_dtype(third.dtype):
            third = third if isinstance(third, pd.Series) else third.partitions[0].compute()
            if not (third.count() and roles.are_times(third.min(), third.max())):
                return replace(layout, positions=(0, 1, 2), names=(0, 1, 2))
    return layout


def read_pandas(frame: "pd.DataFrame", request: Request) -> Source:
    layout = _frame_layout(frame, request)
    return Source(
        [partial(_add_frame, layout, frame=frame)], _conclusion(layout, request), len(frame)
    )


def read_dask(frame: Any, request: Request) -> Source:
    layout = _frame_layout(frame, request)
    partitions = frame[list(layout.names)].to_delayed()
    part = partial(_add_frame, replace(layout, positions=tuple(range(len(layout.names)))))
    edges = PARTITION_ROWS * len(partitions)
    return Source([part] * len(partitions), _conclusion(layout, request), edges, [], partitions)


def read_arrow(table: Any, request: Request) -> Source:
    """Anything that offers Arrow's stream interface, as Polars and DuckDB do."""
    try:
        opened = [pa.RecordBatchReader.from_stream(table)]
    except pa.ArrowException as error:
        raise InputError(f"cannot read a {type(table).__name__} as a table: {error}") from None
    layout = Layout.of_schema(opened[0].schema, request, "the table")

    def part(intake: Intake) -> list[Scanned]:
        reader = opened.pop() if opened else pa.RecordBatchReader.from_stream(table)
        columns = ([batch.column(each) for each in layout.positions] for batch in reader)
        return _add_arrow(layout, columns, intake)

    edges = (
        len(table) if isinstance(table, pa.Table | pa.RecordBatch) else getattr(table, "height", 0)
    )
    return Source([part], _conclusion(layout, request), edges)
