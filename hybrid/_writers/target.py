"""The file or folder that a graph is written to: its format and its compression, from its name."""

import bz2
import gzip
import lzma
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from gimv._files import output
from gimv._files.folders import Folder, names_a_folder
from gimv._files.locations import COMPRESSED
from gimv._files.urls import StorageOptions, shown
from gimv._readers import NETWORKX_FORMATS, OUTPUT_FORMATS
from gimv._writers import stored_shards
from gimv.tasks.errors import InputError

_SUFFIXES = {
    **{f".{name}": name for name in ("gimv", "parquet", "mtx", "rodinia")},
    **{f".{name}": name for name in NETWORKX_FORMATS},
    ".net": "pajek",
    **dict.fromkeys((".csv", ".tsv", ".txt", ".el", ".edges", ".edgelist"), "edgelist"),
}
_COMPRESSORS: dict[str, Any] = {
    "": nullcontext,
    # Arrow's gzip has only level 9, which is several times slower.
    "gz": lambda file: gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0),
    "bz2": partial(bz2.open, mode="wb"),
    "xz": partial(lzma.open, mode="wb", preset=1),
    # Arrow closes the file that it is given, so it gets one of its own.
    **dict.fromkeys(
        ("zst", "zstd"),
        lambda file: pa.CompressedOutputStream(os.fdopen(os.dup(file.fileno()), "wb"), "zstd"),
    ),
}


@dataclass(frozen=True)
class Target:
    path: str  # for messages
    format: str
    suffix: str
    compression: str
    given: str = field(repr=False)
    storage_options: StorageOptions = field(repr=False)
    folder: Folder | None = None  # for a graph stored in shards

    @classmethod
    def of(cls, given: str, format: str | None, storage_options: StorageOptions = None) -> "Target":
        """Refuses now what could not be written after the work."""
        if format not in (None, *OUTPUT_FORMATS):
            raise InputError(
                f"output_format must be one of {', '.join(OUTPUT_FORMATS)}, not {format!r}"
            )
        path = shown(given).removeprefix("file://")
        others = {*_SUFFIXES, *(f".{name}" for name in _COMPRESSORS)} - {".gimv"}
        if format in (None, "gimv") and names_a_folder(given, but=others):
            stored_shards.check_writable(folder := Folder.of(given, storage_options))
            return cls(path, "gimv", "", "", given, storage_options, folder)
        compression = match[1].lower() if (match := COMPRESSED.search(path)) else ""
        suffix = Path(COMPRESSED.sub("", path)).suffix.lower()
        if not (format := format or ("edgelist" if path == "-" else _SUFFIXES.get(suffix))):
            raise InputError(
                f"cannot write {path}: the name must end in one of {', '.join(_SUFFIXES)}, "
                "or --output-format must say what to write"
            )
        if format in ("gimv", "parquet") and (compression or path == "-"):
            raise InputError(f"cannot write {path}: the {format} format needs a plain file")
        if path != "-":
            output.check_writable(given, storage_options)
        if format == "gimv" and Path(path).is_fifo():
            raise InputError(f"cannot write {path}: the gimv format needs a plain file")
        return cls(path, format, suffix, compression, given, storage_options)

    @contextmanager
    def open(self) -> Iterator[Any]:
        with (
            output.writing(self.given, self.storage_options) as file,
            _COMPRESSORS[self.compression](file) as packed,
        ):
            yield packed
