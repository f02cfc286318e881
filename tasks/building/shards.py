"""The first step: a reader's batches of edges go to scratch files, with their ids as given."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gimv.tasks import id_table
from gimv.tasks.arrays import HostArray
from gimv.tasks.building.bench import Bench
from gimv.tasks.folder import Folder


class Batch(NamedTuple):
    """Ids are NumPy or Arrow integers, or Arrow text. Without ``dst``, it only lists vertices."""

    src: Any
    dst: Any = None
    weights: HostArray | None = None


@dataclass(frozen=True)
class Shard:
    """A batch's sources and then its destinations. Text is kept as codes into its own id table."""

    name: str
    edges: int
    ends: int
    dtype: str
    is_text: bool
    low: int
    high: int
    weight_dtype: str | None
    heaviest: int  # the largest magnitude of an integer weight

    def read(self, folder: Folder) -> HostArray:
        return folder.open(self.name, self.dtype)

    def weights(self, folder: Folder) -> HostArray | None:
        dtype = self.weight_dtype
        return folder.open(f"{self.name}-weights", dtype) if dtype else None

    def names(self, folder: Folder) -> pa.Array:
        return id_table.assemble(
            "text", lambda name, dtype: folder.open(f"{self.name}-{name}", dtype)
        )

    def remove(self, folder: Folder) -> None:
        more = ["weights"] * bool(self.weight_dtype) + [*id_table.ARRAYS["text"]] * self.is_text
        for name in (self.name, *(f"{self.name}-{each}" for each in more)):
            folder.remove(name)


class Intake:
    """Takes batches from any thread."""

    def __init__(self, bench: Bench, folder: Folder) -> None:
        self.bench = bench
        self.folder = folder
        self.shards: list[Shard] = []

    def add(self, batch: Batch) -> None:
        self.bench.check()
        if not len(batch.src):
            return
        name, columns = uuid.uuid4().hex, [batch.src, batch.dst][: 1 + (batch.dst is not None)]
        is_text = any(
            isinstance(each, pa.Array) and not pa.types.is_integer(each.type) for each in columns
        )
        if is_text:
            texts = [pa.array(each) if isinstance(each, np.ndarray) else each for each in columns]
            joined = pa.concat_arrays([each.cast(pa.large_string()) for each in texts])
            encoded = joined.dictionary_encode()
            for file, data in id_table.flatten(encoded.dictionary).items():
                self.folder.write(f"{name}-{file}", [data])
            columns = [encoded.indices]
        ends = list(map(np.ascontiguousarray, columns))  # then finding the extremes is vectorized
        low, high = min(int(each.min()) for each in ends), max(int(each.max()) for each in ends)
        dtype = "uint32" if low >= 0 and high < 2**32 else "int64"
        self.folder.write(name, (np.ascontiguousarray(each, dtype) for each in ends))

        weight_dtype, heaviest = None, 1
        if (weights := batch.weights) is not None:
            self.folder.write(f"{name}-weights", [np.ascontiguousarray(weights)])
            weight_dtype = weights.dtype.name
            if weights.dtype.kind == "i":
                heaviest = max(int(weights.max()), -int(weights.min()))
        edges, count = len(batch.src) * (batch.dst is not None), sum(map(len, ends))
        self.shards.append(
            Shard(name, edges, count, dtype, is_text, low, high, weight_dtype, heaviest)
        )


Part = Callable[..., Any]  # given an `Intake`, reads some of the input, and returns what it learned


def scan(bench: Bench, folder: str, part: Part, *given: Any) -> tuple[list[Shard], Any]:
    intake = Intake(bench, bench.folder(folder))
    return intake.shards, part(intake, *given)
