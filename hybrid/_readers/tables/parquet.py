"""Reads Parquet files, some row groups to a part."""

import re
import threading
import uuid
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, cycle, islice
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import parquet

from gimv._files.head import Head
from gimv._files.locations import Location
from gimv._files.streams import DamageError, Stream, damaged, open_stream
from gimv._readers.common import column_names, roles
from gimv._readers.common.source import (
    BATCH_BYTES_PER_EDGE,
    OF_TABLES,
    Facts,
    Request,
    Scanned,
    Shape,
    Source,
)
from gimv._readers.common.values import BadValueError
from gimv._readers.delimited import scanning
from gimv._readers.tables.frames import total_entries
from gimv._readers.tables.table_layout import Layout
from gimv.tasks.arrays import chunks, evenly
from gimv.tasks.building.batches import Intake, Part
from gimv.tasks.errors import InputError

PART_ROWS = 1 << 24
BUFFER_BYTES = 1 << 20
BYTES_PER_EDGE = 6  # at a guess
READER_BYTES = 8 << 20  # for each column: its buffer, and a page and the dictionary in two forms
TEXT_COPIES = 8  # a batch's text grows by doubling, and Arrow's allocator is slow to give it back


@dataclass(frozen=True)
class _RowGroups:
    location: Location
    groups: range
    request: Request

    def __call__(self, intake: Intake) -> list[Scanned]:
        return _scan(self.location, self.location.path, self.groups, self.request, intake)

    def divided(self, count: int) -> list[Part]:
        spans = evenly(len(self.groups), count)
        return [replace(self, groups=self.groups[span.slice]) for span in spans] or [self]


def read(heads: Sequence[Head], request: Request) -> Source:
    request.refuse("a Parquet file", but=OF_TABLES)
    parts: list[Part] = []
    edges = 0
    for head in heads:
        if not head.is_plain:  # its index is at its end, so it is first copied out whole
            parts.append(partial(_scan_copy, head.location, head.pipe, request))
            edges += head.text_bytes // BYTES_PER_EDGE
            continue
        with _opened(head.location, head.location.path) as file:
            sizes = _sizes(file.metadata)
            layout = _layout(head.location, file, request)
            wanted = _wanted_groups(head.location.path, file, layout)
        loads = [size * (group in wanted) for group, size in enumerate(sizes)]
        for groups in _runs(loads, range(len(sizes)), PART_ROWS) or [range(0)]:
            parts.append(_RowGroups(head.location, groups, request))
        edges += sum(loads)

    def conclude(facts: dict[str, Facts]) -> Shape:
        layouts: list[Layout] = [facts[head.name].found for head in heads]
        for layout in layouts:
            names, first = (each.names[: each.used] for each in (layout, layouts[0]))
            if names != first:
                raise InputError(
                    f"{layout.where} has the columns {names}, but {layouts[0].where} has {first}"
                )
        return layouts[0].shape(
            "parquet", total_entries(facts, (head.name for head in heads)), request
        )

    return Source(parts, conclude, edges, scanning.visible(heads))


def whole_table(heads: Sequence[Head]) -> pa.Table:
    """For a list of vertices, which is small beside the edges."""
    tables = []
    for head in heads:
        try:
            with ExitStack() as stack:
                stream = head.pipe or stack.enter_context(open_stream(head.location))
                data = b"".join(iter(partial(stream.read, BUFFER_BYTES), b""))
            with _opened(head.location, pa.py_buffer(data)) as file:
                tables.append(file.read())
        except DamageError as error:
            raise damaged(head.location, error) from None
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"{heads[0].name} and the files with it disagree: {error}") from None


def _sizes(metadata: parquet.FileMetaData) -> list[int]:
    return [metadata.row_group(each).num_rows for each in range(metadata.num_row_groups)]


def _runs(sizes: list[int], groups: Sequence[int], least: int) -> list[range]:
    """Consecutive ``groups``, in runs of ``least`` rows or more where they have no gap."""
    runs: list[range] = []
    rows = least
    for group in groups:
        if rows >= least or runs[-1].stop != group:
            runs.append(range(group, group))
            rows = 0
        runs[-1], rows = range(runs[-1].start, group + 1), rows + sizes[group]
    return runs


def _layout(location: Location, file: parquet.ParquetFile, request: Request) -> Layout:
    """A column that a data set is partitioned by is in its folders' names, as in ``day=1/``."""
    names = file.schema_arrow.names
    keys = {
        unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in re.findall(r"/([^/=]+)=([^/]*)(?=/)", location.path)
    }
    chosen = (request.src and request.dst) or column_names.known_ends(names)
    if not chosen and column_names.known_ends([*names, *keys]):
        raise InputError(
            f"{location.name} has an end of its edges only in a folder's name; read the folder "
            "with dask.dataframe.read_parquet, and give gimv.read the table"
        )
    if filters := request.filters:
        outside = (name for name in filters.columns if roles.find(names, name) is None)
        try:
            filters = filters.given({name: keys[name] for name in outside if name in keys})
        except BadValueError as error:
            raise InputError(f"{location.name}: {error.cause}") from None
    layout = Layout.of_schema(file.schema_arrow, replace(request, filters=filters), location.name)
    if repeated := [name for name in layout.names if names.count(name) > 1]:
        raise InputError(f"{location.name} has several columns named {repeated[0]!r}")
    return layout


def _wanted_groups(source: str | pa.Buffer, file: parquet.ParquetFile, layout: Layout) -> set[int]:
    """Those whose statistics allow a row that the filters keep."""
    if not layout.filters:
        return set(range(file.num_row_groups))
    from pyarrow import dataset, fs

    names = {name: layout.names[place] for name, place in layout.filtered.items()}
    system = fs.LocalFileSystem() if isinstance(source, str) else None
    fragment = dataset.ParquetFileFormat().make_fragment(source, system)
    possible = fragment.subset(layout.filters.for_statistics(file.schema_arrow, names))
    return {group.id for group in possible.row_groups}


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
    request: Request,
    intake: Intake,
) -> list[Scanned]:
    with _opened(location, source) as file:
        layout = _layout(location, file, request)
        names, metadata, sizes = list(layout.names), file.metadata, _sizes(file.metadata)
        offered = range(len(sizes)) if groups is None else groups
        wanted = sorted(_wanted_groups(source, file, layout).intersection(offered))
        kinds = [file.schema_arrow.field(name).type for name in names[:2]]
        width = _row_bytes(metadata, wanted[0], names) if wanted else 0
    size = layout.batch_rows(intake, kinds, BATCH_BYTES_PER_EDGE + TEXT_COPIES * width)
    starts, firsts = _runs(sizes, wanted, size), [0, *accumulate(sizes)]
    by_column = len(starts) < intake.context.pool.threads and not intake.context.is_frugal

    def batches(run: range) -> Generator[list[pa.Array], None, None]:
        with _opened(location, source, metadata) as file:
            for batch in file.iter_batches(size, list(run), names, use_threads=by_column):
                yield batch.select(names).columns

    runs = [_Run(batches(run), firsts[run.start]) for run in starts]
    readers = max(intake.context.memory // (4 * READER_BYTES * len(names)), 1)
    at_once = readers if readers < intake.context.pool.threads else max(len(runs), 1)
    added = [Facts(filtered=sum(sizes[each] for each in set(offered).difference(wanted)))]
    for some in chunks(len(runs), at_once):
        added += _add_runs(intake, layout, runs[some.slice])
    return layout.scanned(added)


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
        self.row = row
        self.lock = threading.Lock()


def _add_runs(intake: Intake, layout: Layout, runs: list[_Run]) -> list[Facts]:
    """Of several errors, the one in the earliest batch is raised."""
    added: list[Facts] = []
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
                added.append(layout.add(intake, columns, row.__add__))
        except InputError as error:
            errors[row] = error

    pool = intake.context.pool
    helped = islice(cycle(reversed(runs[-pool.threads :])), pool.threads - 1)
    try:
        pool.each(drain, [*runs, *helped])
    finally:
        for run in runs:
            run.batches.close()
    if errors:
        raise errors[min(errors)]
    return added


def _scan_copy(
    location: Location, pipe: Stream | None, request: Request, intake: Intake
) -> list[Scanned]:
    name = f"copy-{uuid.uuid4().hex}"
    try:
        with ExitStack() as stack:
            stream = pipe or stack.enter_context(open_stream(location))
            intake.folder.write(name, iter(partial(stream.read, BUFFER_BYTES), b""))
        return _scan(
            location, pa.py_buffer(intake.folder.open(name, "uint8")), None, request, intake
        )
    except DamageError as error:
        raise damaged(location, error) from None
    finally:
        intake.folder.remove(name)
