"""Reads pandas, Arrow, Polars and Dask tables."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from gimv._readers.common import roles
from gimv._readers.common.source import Facts, Request, Scanned, Shape, Source
from gimv._readers.tables.table_layout import Layout
from gimv.tasks.building.batches import Intake
from gimv.tasks.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

LEAST_CHUNK = 1 << 14  # rows: shorter chunks are better joined than made a shard each
PARTITION_ROWS = 1 << 20  # at a guess


def _add_arrow(
    layout: Layout, batches: Iterable[Sequence[pa.Array]], intake: Intake
) -> list[Scanned]:
    """Each of ``batches`` is the layout's columns."""

    def pieces() -> Iterator[tuple[int, list[pa.Array]]]:
        rows = 0
        for columns in batches:
            size = layout.batch_rows(intake, [column.type for column in columns[:2]])
            for start in range(0, len(columns[0]), size):
                yield rows + start, [column[start : start + size] for column in columns]
            rows += len(columns[0])

    def add(piece: tuple[int, list[pa.Array]]) -> Facts:
        return layout.add(intake, piece[1], piece[0].__add__)

    return layout.scanned(intake.context.pool.map(add, pieces()))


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

    def add(piece: list["pd.Series"]) -> Facts:
        return layout.add(intake, piece, piece[0].index.__getitem__)

    return layout.scanned(intake.context.pool.map(add, pieces))


def _chunk_ends(column: "pd.Series") -> list[int]:
    """Of a column that pandas keeps in Arrow's form: a piece that spans two chunks is a copy."""
    if getattr(column.dtype, "storage", None) != "pyarrow":
        return []
    sizes = [len(chunk) for chunk in getattr(pa.array(column), "chunks", ())]
    return [end for end, size in zip(accumulate(sizes), sizes, strict=True) if size >= LEAST_CHUNK]


def total_entries(facts: dict[str, Facts], names: Iterable[str]) -> int:
    return sum(facts[name].entries for name in names if name in facts)


def _conclusion(
    layout: Layout, request: Request, format: str = "table"
) -> Callable[[dict[str, Facts]], Shape]:
    return lambda facts: layout.shape(format, total_entries(facts, [layout.where]), request)


def _frame_layout(frame: Any, request: Request) -> Layout:
    import pandas as pd

    names = list(frame.columns)
    numeric = [dtype.kind in "iuf" for dtype in frame.dtypes]
    layout = Layout.of(names, numeric, request, "the table")
    if names == [0, 1, 2] and layout.names[: layout.used] == (0, 1) and not request.unweighted:
        third = frame[2]  # of a table with no header
        if pd.api.types.is_numeric_dtype(third.dtype):
            third = third if isinstance(third, pd.Series) else third.partitions[0].compute()
            if not (third.count() and roles.are_times(third.min(), third.max())):
                return Layout.of(names, numeric, replace(request, weight=2), "the table")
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


def read_arrow(
    table: Any, request: Request, *, format: str = "table", where: str = "the table"
) -> Source:
    """Anything that offers Arrow's stream interface, as Polars and DuckDB do."""
    try:
        opened = [pa.RecordBatchReader.from_stream(table)]
    except pa.ArrowException as error:
        raise InputError(f"cannot read a {type(table).__name__} as a table: {error}") from None
    layout = Layout.of_schema(opened[0].schema, request, where)

    def part(intake: Intake) -> list[Scanned]:
        reader = opened.pop() if opened else pa.RecordBatchReader.from_stream(table)
        columns = ([batch.column(each) for each in layout.positions] for batch in reader)
        return _add_arrow(layout, columns, intake)

    edges = (
        len(table) if isinstance(table, pa.Table | pa.RecordBatch) else getattr(table, "height", 0)
    )
    return Source([part], _conclusion(layout, request, format), edges)
