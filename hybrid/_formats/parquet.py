"""Reads Parquet files, some row groups to a part."""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa
from pyarrow import parquet

from gimv._formats import roles, scanning
from gimv._formats.head import Head
from gimv._formats.locations import Location
from gimv._formats.source import Facts, Request, Scanned, Shape, Source, batch_edges
from gimv._formats.streams import DamageError, Stream, damaged, open_stream
from gimv._formats.tables import Layout, add_arrow, total_entries
from gimv.tasks.building.shards import Intake, Part
from gimv.tasks.errors import InputError

PART_ROWS = 1 << 24
BUFFER_BYTES = 1 << 20
BYTES_PER_EDGE = 6  # at a guess


def read(heads: Sequence[Head], request: Request) -> Source:
    request.refuse("a Parquet file", but=("src", "dst", "weight", "vertices"))
    parts: list[Part] = []
    edges = 0
    for head in heads:
        if not head.is_plain:  # its index is at its end, so it is first copied out whole
            parts.append(partial(_scan_copy, head.location, head.pipe, request))
            edges += head.text_bytes // BYTES_PER_EDGE
            continue
        with _opened(head.location, head.location.path) as file:
            sizes = [file.metadata.row_group(each).num_rows for each in range(file.num_row_groups)]
        first = row = rows = 0
        for end, size in enumerate(sizes or [0], 1):
            if (rows := rows + size) >= PART_ROWS or end >= len(sizes):
                groups = range(first, min(end, len(sizes)))
                parts.append(
                    partial(_scan, head.location, head.location.path, groups, row, request)
                )
                first, row, rows = end, row + rows, 0
        edges += row

    def conclude(facts: dict[str, Facts]) -> Shape:
        layouts: list[Layout] = [facts[head.name].found for head in heads]
        for layout in layouts:
            if layout.names != layouts[0].names:
                raise InputError(
                    f"{layout.where} has the columns {layout.names}, but {layouts[0].where} has "
                    f"{layouts[0].names}"
                )
        return layouts[0].shape(
            "parquet", total_entries(facts, (head.name for head in heads)), request
        )

    return Source(parts, conclude, edges, scanning.visible(heads))


@contextmanager
def _opened(location: Location, source: str) -> Iterator[parquet.ParquetFile]:
    try:
        with parquet.ParquetFile(
            source, buffer_size=BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
        ) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(location, error) from None


def _scan(
    location: Location,
    source: str,
    groups: range | None,
    row: int,
    request: Request,
    intake: Intake,
) -> list[Scanned]:
    with _opened(location, source) as file:
        layout = Layout.of_schema(file.schema_arrow, request, location.name)
        _refuse_partitioned_ends(location, file.schema_arrow.names, request)
        names = list(layout.names)
        if repeated := [name for name in names if file.schema_arrow.names.count(name) > 1]:
            raise InputError(f"{location.name} has several columns named {repeated[0]!r}")
        batches = (
            file.iter_batches(batch_edges(intake), groups and list(groups), names)
            if file.num_row_groups
            else ()
        )
        [scanned] = add_arrow(
            layout, (batch.select(names).columns for batch in batches), row, intake
        )
    return [replace(scanned, facts=replace(scanned.facts, found=layout))]


def _refuse_partitioned_ends(location: Location, names: list[str], request: Request) -> None:
    """A column that a data set is partitioned by is in its folders' names, as in ``src=1/``."""
    keys = re.findall(r"/([^/=]+)=[^/]*(?=/)", location.path)
    chosen = (request.src and request.dst) or roles.known_ends(names)
    if not chosen and roles.known_ends([*names, *keys]):
        raise InputError(
            f"{location.name} has an end of its edges only in a folder's name; read the folder "
            "with dask.dataframe.read_parquet, and give gimv.read the table"
        )


def _scan_copy(
    location: Location, pipe: Stream | None, request: Request, intake: Intake
) -> list[Scanned]:
    name = f"copy-{uuid.uuid4().hex}"
    try:
        with ExitStack() as stack:
            stream = pipe or stack.enter_context(open_stream(location))
            intake.folder.write(name, iter(partial(stream.read, BUFFER_BYTES), b""))
        return _scan(location, str(intake.folder.path / name), None, 0, request, intake)
    except DamageError as error:
        raise damaged(location, error) from None
    finally:
        intake.folder.remove(name)
