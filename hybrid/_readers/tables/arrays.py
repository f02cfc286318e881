"""Reads NumPy arrays of edges, in memory or in .npy files, and Feather files."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._files.head import Head
from gimv._files.streams import DamageError, damaged, open_stream
from gimv._readers.common import roles
from gimv._readers.common.source import OF_TABLES, Facts, Request, Shape, Source
from gimv._readers.tables import frames
from gimv.tasks.errors import InputError
from gimv.tasks.messages import warn
from gimv.tasks.system.scratch import temporary_file

COPIED_BYTES = 1 << 20
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def read_feather(heads: Sequence[Head], request: Request) -> Source:
    """Arrow's IPC files and streams, and Feather's first version."""
    request.refuse("a Feather file", but=OF_TABLES)
    found = [_feather_table(head) for head in heads]
    try:
        table = pa.concat_tables(found, promote_options="permissive") if found[1:] else found[0]
    except pa.ArrowException as error:
        raise InputError(f"{heads[0].name} and the files with it differ: {error}") from None
    for head, each in zip(heads, found, strict=True):
        if sorted(each.schema.names) != sorted(table.schema.names):
            raise InputError(f"{head.name} lacks columns that the files with it have")
    where = heads[0].name + " with the files after it" * (len(heads) > 1)
    return frames.read_arrow(table, request, format="feather", where=where)


def _feather_table(head: Head) -> pa.Table:
    from pyarrow import feather

    with _as_file(head) as path:
        try:
            with pa.memory_map(path) as file:
                data = file.read_buffer()
            if data[:1].to_pybytes() != b"\xff":
                table = feather.read_table(pa.BufferReader(data))
            else:
                table = pa.ipc.open_stream(data).read_all()
                if data[-len(_END_OF_STREAM) :].to_pybytes() != _END_OF_STREAM:
                    warn(f"{head.name} has no end-of-stream mark, so it may be cut short")
            table.validate(full=True)  # Arrow trusts a file's offsets
            table.schema.names  # noqa: B018  (they are decoded only now)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise damaged(head.location, error) from None
    return table


def read_npy(heads: Sequence[Head], request: Request) -> Source:
    (head,) = heads
    with _as_file(head) as path:
        try:  # mapped, so the header's shape is checked against the file's size
            with np.errstate(over="raise"):
                array = np.load(path, mmap_mode="r", allow_pickle=False)
        except Exception as error:  # the header is Python text, which can fail in any way
            if "Python objects" in str(error):
                raise InputError(
                    f"{head.name} holds pickled objects, which gimv never loads; save an array of "
                    "integers or of str"
                ) from None
            raise damaged(head.location, error) from None
        if more := Path(path).stat().st_size - array.offset - array.nbytes:
            raise InputError(f"{head.name} has {more:,} bytes after its array; save just one")
    return read_array(array, request, format="npy", where=head.name)


def read_array(
    array: Any, request: Request, *, format: str = "array", where: str = "the array"
) -> Source:
    """A row to an edge, or as PyTorch Geometric has it, a column to an edge."""
    request.refuse("a NumPy array", but=OF_TABLES)
    array = np.asarray(array) if isinstance(array, np.matrix) else array
    notes: tuple[str, ...] = ()
    if array.size and not array.itemsize:
        raise InputError(f"{where} holds values of no size")
    if array.dtype.names and array.ndim == 1:
        columns = {name: array[name] for name in array.dtype.names}
    else:
        if array.ndim == 2 and len(array) == 2 and array.shape[1] > 3:
            array = array.T
            notes = ("the array has two rows, so each of its columns is an edge",)
        else:
            _check_shape(array, request, where)
        columns = {str(index): column for index, column in enumerate(array.T, 1)}
    table = pa.table({name: _column(column, where) for name, column in columns.items()})
    chosen = request.weight is not None or request.unweighted
    if list(columns) == ["1", "2", "3"] and not chosen:
        ends = roles.assign(table.schema.names, 3, request, where)
        if {ends.src, ends.dst} == {0, 1} and _are_weights(columns["3"]):
            request = replace(request, weight="3")
    source = frames.read_arrow(table, request, format=format, where=where)

    def conclude(facts: dict[str, Facts]) -> Shape:
        shape = source.conclude(facts)
        return replace(shape, reading=replace(shape.reading, notes=notes or shape.reading.notes))

    return replace(source, conclude=conclude)


def _check_shape(array: Any, request: Request, where: str) -> None:
    matrix = "pass an adjacency matrix to gimv.read as scipy.sparse.csr_array(matrix)"
    if array.ndim != 2 or array.shape[1] < 2 or array.dtype.names or not array.size:
        raise InputError(f"{where} has the shape {array.shape}, and edges are rows of two or three")
    rows, columns = array.shape
    if array.dtype.kind == "b":
        raise InputError(f"{where} holds truth values, which are not ids; {matrix}")
    if request.src is not None or request.dst is not None:
        return
    if columns > 3:
        advice = f", or {matrix}" if rows == columns else ", or transpose it" * (rows == 3)
        raise InputError(
            f"{where} is {rows:,} by {columns:,}; if each row is an edge, choose its ends with "
            f"--src and --dst{advice}"
        )
    if rows in (2, columns):
        warn(
            f"{where} is {rows} by {columns}, and each row is read as an edge, which --src 1 "
            f"confirms; transpose it if each column is one, or {matrix}"
        )


def _column(values: Any, where: str) -> pa.Array:
    kind = values.dtype.kind
    if values.ndim > 1 or kind in "cV":
        raise InputError(f"{where} has a column of {values.dtype}, and not of numbers or text")
    if kind == "f" and values.itemsize not in (4, 8):
        values = values.astype(np.float64)
    try:
        values = (
            values.astype(values.dtype.newbyteorder("=")) if not values.dtype.isnative else values
        )
        return pa.array(values, from_pandas=kind == "O")
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        if kind != "O":
            raise InputError(f"{where} has a column that cannot be read: {error}") from None
    import pandas as pd  # a mix of types, or beyond 64 bits

    return pa.array(pd.Series(values).map(str, na_action="ignore").astype("string"))


def _are_weights(values: Any) -> bool:
    """As in a file with no header: numbers, unless they are times."""
    if values.dtype.kind not in "iufOUS":
        return False
    try:
        numbers = values if values.dtype.kind in "iuf" else values.astype(np.float64)
    except (ValueError, TypeError, OverflowError):
        return False
    return not roles.are_times(numbers.min(), numbers.max())


@contextmanager
def _as_file(head: Head) -> Iterator[str]:
    """The path of the unpacked bytes. A mapping of it outlasts a temporary file's name."""
    if head.is_plain:
        yield head.location.path
        return
    with ExitStack() as stack:
        try:
            stream = head.pipe or stack.enter_context(open_stream(head.location))
            copy, path = stack.enter_context(temporary_file())
            shutil.copyfileobj(stream, copy, COPIED_BYTES)
            copy.flush()
        except DamageError as error:
            raise damaged(head.location, error) from None
        except OSError as error:
            raise InputError(
                f"cannot unpack {head.name} in {tempfile.gettempdir()}: {error}"
            ) from None
        yield path
