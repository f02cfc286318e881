"""Reads Parquet files, some row groups to a part."""

import re
import threading
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle, islice

import pyarrow as pa
from pyarrow import parquet

from gimv._formats import roles, scanning
from gimv._formats.head import Head
from gimv._formats.locations import Location
from gimv._formats.source import BATCH_BYTES_PER_EDGE, Facts, Request, Scanned, Shape, Source
from gimv._formats.streams import DamageError, Stream, damaged, open_stream
from gimv._formats.tables import Layout, total_entries
from gimv.tasks.arrays import chunks
from gimv.tasks.building.shards import Intake, Part
from gimv.tasks.errors import InputError

PART_ROWS = 1 << 24
BUFFER_BYTES = 1 << 20
BYTES_PER_EDGE = 6  # at a guess
READER_BYTES = 8 << 20  # for each column: its buffer, and a page and the dictionary in two forms
TEXT_COPIES = 8  # a batch's text grows by doubling, and Arrow's allocator is slow to give it back


def read(heads: Sequence[Head], request: Request) -> Source:
    request.refuse("a Parquet file", but=("src", "dst", "weight", "vertices", "bipartite"))
    parts: list[Part] = []
    edges = 0
    for head in heads:
        if not head.is_plain:  # its index is at its end, so it is first copied out whole
            parts.append(partial(_scan_copy, head.location, head.pipe, request))
            edges += head.text_bytes // BYTES_PER_EDGE
            continue
        with _opened(head.location, head.location.path) as file:
            sizes = _sizes(file.metadata)
        for groups, row in _runs(sizes, range(len(sizes)), 0, PART_ROWS) or [(range(0), 0)]:
            parts.append(partial(_scan, head.location, head.location.path, groups, row, request))
        edges += sum(sizes)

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


def _sizes(metadata: parquet.FileMetaData) -> list[int]:
    return [metadata.row_group(each).num_rows for each in range(metadata.num_row_groups)]


def _runs(sizes: list[int], groups: range, row: int, least: int) -> list[tuple[range, int]]:
    """``groups``, which start at ``row``, in runs of ``least`` rows or more, with their first."""
    runs, first, rows = [], groups.start, 0
    for group in groups:
        if (rows := rows + sizes[group]) >= least or group == groups[-1]:
            runs.append((range(first, group + 1), row))
            first, row, rows = group + 1, row + rows, 0
    return runs


@contextmanager
def _opened(
    location: Location, source: str | pa.Buffer, metadata: parquet.FileMetaData | None = None
) -> Iterator[parquet.ParquetFile]:
    try:
        with parquet.ParquetFile(
            source,
            metadata=metadata,
            buffer_size=BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise damaged(location, error) from None


def _scan(
    location: Location,
    source: str | pa.Buffer,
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
        metadata, sizes = file.metadata, _sizes(file.metadata)
        groups = range(len(sizes)) if groups is None else groups
        kinds = [file.schema_arrow.field(name).type for name in names[:2]]
        width = _row_bytes(metadata, groups[0], names) if groups else 0
    size = layout.batch_rows(intake, kinds, BATCH_BYTES_PER_EDGE + TEXT_COPIES * width)
    starts = _runs(sizes, groups, row, size)
    by_column = len(starts) < intake.bench.pool.threads and not intake.bench.is_frugal

    def batches(run: range) -> Generator[list[pa.Array], None, None]:
        with _opened(location, source, metadata) as file:
            for batch in file.iter_batches(size, list(run), names, use_threads=by_column):
                yield batch.select(names).columns

    runs = [_Run(batches(run), first) for run, first in starts]
    readers = max(intake.bench.memory // (4 * READER_BYTES * len(names)), 1)
    at_once = readers if readers < intake.bench.pool.threads else max(len(runs), 1)
    entries = sum(_add_runs(intake, layout, runs[at.slice]) for at in chunks(len(runs), at_once))
    return [Scanned(layout.where, Facts(entries=entries, found=layout))]


def _row_bytes(metadata: parquet.FileMetaData, group: int, names: list[str]) -> int:
    """Once decoded, at a guess. A dictionary hides the length of text, but its extremes hint."""
    rows, total = metadata.row_group(group), 0
    for column in map(rows.column, range(rows.num_columns)):
        if column.path_in_schema in names:
            known = column.statistics if column.physical_type == "BYTE_ARRAY" else None
            extremes = (known.min_raw, known.max_raw) if known and known.has_min_max else ()
            stored = column.total_uncompressed_size // max(rows.num_rows, 1)
            total += max([stored, *map(len, extremes)])
    return total


class _Run:
    """Row groups that one thread at a time decodes, while others add the batches before."""

    def __init__(self, batches: Generator[list[pa.Array], None, None], row: int) -> None:
        self.batches = batches
        self.first = self.row = row
        self.lock = threading.Lock()


def _add_runs(intake: Intake, layout: Layout, runs: list[_Run]) -> int:
    """The number of rows. Of several errors, the one in the earliest batch is raised."""
    errors: dict[int, InputError] = {}

    def drain(run: _Run) -> None:
        try:
            while True:
                with run.lock:
                    row = run.row
                    if errors and row > min(list(errors)):
                        return
                    if (columns := next(run.batches, None)) is None:
                        return
                    run.row += len(columns[0])
                intake.add(layout.batch(columns, row.__add__))
        except InputError as error:
            errors[row] = error

    pool = intake.bench.pool
    helped = islice(cycle(reversed(runs[-pool.threads :])), pool.threads - 1)
    try:
        pool.each(drain, [*runs, *helped])
    finally:
        for run in runs:
            run.batches.close()
    if errors:
        raise errors[min(errors)]
    return sum(run.row - run.first for run in runs)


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
        return _scan(
            location, pa.py_buffer(intake.folder.open(name, "uint8")), None, 0, request, intake
        )
    except DamageError as error:
        raise damaged(location, error) from None
    finally:
        intake.folder.remove(name)
