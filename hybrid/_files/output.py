"""Writes files that appear whole or not at all."""

import json
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import psutil
import pyarrow as pa
from pyarrow import csv

from gimv._files import uploads
from gimv._files.urls import StorageOptions, Url, is_url, shown
from gimv._ids import is_text
from gimv.tasks.arrays import Span, chunks
from gimv.tasks.arrow import pc
from gimv.tasks.errors import InputError, RunError
from gimv.tasks.messages import warn
from gimv.tasks.system.atomic_files import atomic_file
from gimv.tasks.system.os_calls import user_id
from gimv.tasks.system.threads import Pool

DELIMITERS = {".csv": ",", ".tsv": "\t"}
PEGASUS = {"pagerank": "v", "component": "msf", "radius": "bsf"}
# Parquet would try a dictionary for every column, which takes longer than all the rest.
REPEATING = "side", "component", "community", "distance", "source"
FORMATTED_ROWS = 1 << 16
FORMULA = r"(?s)^(=|[-+@].*[(|!])"


def destination(path: str, storage_options: StorageOptions = None) -> str | Url:
    return Url.of(path, storage_options) if is_url(path) else path.removeprefix("file://")


def suffix_of(path: str | os.PathLike[str]) -> str:
    return Path(shown(os.fspath(path))).suffix.lower()


def check_writable(path: str, storage_options: StorageOptions = None) -> None:
    """So that a long run does not end in an error that could have come first."""
    where, problem = destination(path, storage_options), None
    try:
        if isinstance(where, Url):
            uploads.probe(where)
        else:
            problem = obstacle(where)
    except OSError as error:
        problem = error.strerror
    if problem:
        raise InputError(f"cannot write {where}: {problem}")


def check_distinct(paths: dict[str, str | None]) -> None:
    """By option. One file would replace another."""
    seen: dict[str, str] = {}
    for option, path in paths.items():
        if not path or path == "-":
            continue
        path = path.removeprefix("file://")
        first = seen.setdefault(path if is_url(path) else os.path.realpath(path), option)
        if first != option and not is_stream(path):
            raise InputError(f"{first} and {option} both name {shown(path)}")


def obstacle(path: str) -> str | None:
    given, target = Path(path), Path(os.path.realpath(path))
    if given.is_dir():
        return "it is a folder"
    if given.exists() and not os.access(given, os.W_OK):
        return "permission denied"
    if is_stream(path):
        return None
    if not target.parent.is_dir():
        return f"there is no folder {(target if given.is_symlink() else given).parent}"
    if target.is_symlink():
        return "it is a link that leads back to itself"
    if not os.access(target.parent, os.W_OK):
        return f"permission denied in the folder {target.parent}"
    if target.exists():
        folder = target.parent.stat()
        owners = 0, folder.st_uid, target.stat().st_uid
        if folder.st_mode & stat.S_ISVTX and user_id() not in owners:
            return "only its owner may replace it"
        if str(target) in (mount.mountpoint for mount in psutil.disk_partitions(all=True)):
            return "a mounted file cannot be replaced; mount its folder instead"
    with atomic_file(target, publish=False) as file:
        file.write(b"\0")  # the disk may be full already
    return None


def is_stream(path: str) -> bool:
    """A pipe or a device, which is written in place."""
    return Path(path).exists() and not Path(path).is_file()


def check_table_path(path: str, storage_options: StorageOptions = None) -> None:
    if path != "-":
        if suffix_of(path) not in (*DELIMITERS, ".parquet"):
            raise InputError(
                f"cannot write {shown(path)}: the name must end in .csv, .tsv or .parquet"
            )
        check_writable(path, storage_options)


@contextmanager
def replacing(path: str | Url, storage_options: StorageOptions = None) -> Iterator[IO[bytes]]:
    """Write elsewhere, and replace ``path`` only once all is written."""
    where = path if isinstance(path, Url) else destination(path, storage_options)
    try:
        with _opened(where) as file:
            yield file
    except OSError as error:
        raise RunError(f"cannot write {where}: {error.strerror or error}") from None


def _opened(where: str | Url) -> AbstractContextManager[IO[bytes]]:
    if isinstance(where, Url):
        return uploads.uploading(where)
    return (
        Path(where).open("wb") if is_stream(where) else atomic_file(Path(os.path.realpath(where)))
    )


@contextmanager
def writing(path: str, storage_options: StorageOptions = None) -> Iterator[IO[bytes]]:
    """Like `replacing`, but ``-`` is standard output."""
    if path != "-":
        with replacing(path, storage_options) as file:
            yield file
        return
    try:
        yield sys.stdout.buffer
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RunError(f"cannot write to standard output: {error.strerror or error}") from None


def write_table(
    parts: Iterable[pa.Table], path: str, storage_options: StorageOptions, *, raw_ids: bool
) -> None:
    """The parts are taken one at a time. ``-`` is CSV on standard output."""
    check_table_path(path, storage_options)
    suffix = suffix_of(path)
    if suffix == ".parquet":
        with replacing(path, storage_options) as file:
            write_parquet(parts, file)
        return
    delimiter, warned = DELIMITERS.get(suffix, ","), False
    with writing(path, storage_options) as file:
        for number, part in enumerate(parts):
            plain = pa.table(list(map(_lists_as_json, part.columns)), part.column_names)
            table = plain if raw_ids else defuse(plain, quietly=warned)
            warned = warned or table is not plain
            if not number:
                file.write(delimiter.join(table.column_names).encode() + b"\n")
            write_rows(table, file, delimiter)


def write_parquet(parts: Iterable[pa.Table], file: IO[bytes]) -> None:
    from pyarrow import parquet

    with ExitStack() as stack:
        for number, part in enumerate(parts):
            if not number:
                repeating = [name for name in part.column_names if name in REPEATING]
                writer = parquet.ParquetWriter(file, part.schema, use_dictionary=repeating)
                stack.enter_context(writer)
            writer.write_table(part)


def write_rodinia(table: pa.Table, path: str, storage_options: StorageOptions) -> None:
    """A line ``V) cost:D`` for each vertex, with -1 for one that is not reached."""
    _check_numbered(table, path, storage_options, "Rodinia")
    with writing(path, storage_options) as file:
        for batch in table.to_batches(1 << 20):
            vertex, cost = batch["vertex"].cast(pa.string()), batch["distance"].fill_null(-1)
            lines = pc.binary_join_element_wise(vertex, cost.cast(pa.string()), ") cost:")
            write_rows(pa.table([lines], ["line"]), file, ",")


def write_pegasus(table: pa.Table, path: str, storage_options: StorageOptions) -> None:
    """A line for each vertex: its id, a tab, and its tagged value."""
    _check_numbered(table, path, storage_options, "PEGASUS")
    with writing(path, storage_options) as file:
        for batch in table.to_batches(1 << 20):
            first, *others = batch.columns[1:]
            texts = [
                first.cast(pa.string()),
                *(np.char.mod("%.2f", each.to_numpy()) for each in others),
            ]
            tagged = pc.binary_join_element_wise(
                PEGASUS[table.column_names[1]], pc.binary_join_element_wise(*texts, ":"), ""
            )
            write_rows(pa.table([batch["vertex"], tagged], ["id", "value"]), file, "\t")


def _check_numbered(table: pa.Table, path: str, storage_options: StorageOptions, tool: str) -> None:
    if is_text(table["vertex"]):
        raise InputError(f"{tool}'s result format needs integer ids, and these are text")
    if path != "-":
        check_writable(path, storage_options)


def _lists_as_json(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_large_list(column.type):
        return column
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    return pa.chunked_array(
        [[each and encode(each) for each in column.to_pylist()]], pa.large_string()
    )


def defuse(table: pa.Table, *, quietly: bool = False) -> pa.Table:
    """The same object, if nothing in it would run."""
    columns = [
        pc.replace_substring_regex(column, FORMULA, r"'\1") if is_text(column) else column
        for column in table.columns
    ]
    if not any(
        is_text(new) and not new.equals(old)
        for old, new in zip(table.columns, columns, strict=True)
    ):
        return table
    if not quietly:
        warn(
            "some ids would run as formulas in a spreadsheet, and were given a leading "
            "apostrophe; --raw-ids writes them unchanged"
        )
    return pa.table(columns, table.column_names)


def write_rows(table: pa.Table, file: Any, delimiter: str) -> None:
    special = any(
        is_text(column) and pc.any(pc.match_substring_regex(column, f'["\r\n{delimiter}]')).as_py()
        for column in table.columns
    )
    quoting = "needed" if special else "none"  # Arrow's "needed" quotes every text field
    options = csv.WriteOptions(
        include_header=False, batch_size=FORMATTED_ROWS, delimiter=delimiter, quoting_style=quoting
    )

    def format_rows(rows: Span) -> pa.Buffer:
        csv.write_csv(table[rows.slice], sink := pa.BufferOutputStream(), options)
        return sink.getvalue()

    for text in Pool().map(format_rows, chunks(len(table), FORMATTED_ROWS)):
        file.write(text)
