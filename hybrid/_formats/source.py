"""What a reader is asked for, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gimv._formats.values import is_text, to_host
from gimv._ids import Ids
from gimv.tasks.edges import Duplicates, Generated, Listed
from gimv.tasks.store import check_vertex_count


@dataclass(frozen=True)
class Request:
    """The options of `gimv.read` that concern a reader."""

    format: str | None = None
    directed: bool | None = None
    src: Any = None
    dst: Any = None
    weight: Any = None
    unweighted: bool = False
    header: bool | None = None
    duplicates: Duplicates | None = None
    vertices: pa.ChunkedArray | None = None


@dataclass(frozen=True)
class Source:
    edges: Generated | Listed
    ids: Ids | None  # None when the builder is to find them
    directed: bool  # unless the user says otherwise
    weights: str | None = None  # where they came from


def from_columns(
    src: Sequence[pa.Array],
    dst: Sequence[pa.Array],
    weights: Sequence[pa.Array] | None,
    declared: pa.ChunkedArray | None,
) -> tuple[Listed, Ids | None]:
    """Edges from chunks of int64 or text ids. If any id is text, all are."""
    columns = [src, dst, [] if declared is None else declared.chunks]
    numbers = None if weights is None else to_host(weights)
    if not any(is_text(chunk) for column in columns for chunk in column):
        extra = None if declared is None else to_host(columns[2])
        return Listed(to_host(src), to_host(dst), numbers, declared=extra), None

    chunks = [chunk.cast(pa.large_string()) for column in columns for chunk in column]
    encoded = pa.chunked_array(chunks).dictionary_encode()
    names = encoded.chunks[-1].dictionary
    check_vertex_count(len(names))
    order = pc.sort_indices(names)
    rank = pc.sort_indices(order).to_numpy().astype("uint32")
    ranks = rank[to_host([chunk.indices for chunk in encoded.chunks])]
    count = sum(map(len, src))
    return Listed(ranks[:count], ranks[count : 2 * count], numbers, len(names)), Ids(
        names.take(order)
    )
