"""The file that a graph is written to: its format and its compression, from its name."""

import bz2
import gzip
import lzma
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from gimv import _output
from gimv._formats import NETWORKX_FORMATS, OUTPUT_FORMATS
from gimv._formats.locations import COMPRESSED
from gimv.tasks.errors import InputError

_SUFFIXES = {
    **{f".{name}": name for name in ("gimv", "parquet", "mtx", "rodinia")},
    **{f".{name}": name for name in NETWORKX_FORMATS},
    ".net": "pajek",
    **dict.fromkeys((".csv", ".tsv", ".txt", ".el", ".edges", ".edgelist"), "edgelist"),
}


class _Zstd:
    """Each write is a frame of its own, so the file is never Arrow's to close."""

    def __init__(self, file: Any) -> None:
        self.write = lambda data: file.write(pa.compress(data, "zstd"))


_COMPRESSORS: dict[str, Any] = {
    "": nullcontext,
    "gz": lambda file: gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0),
    "bz2": partial(bz2.open, mode="wb"),
    "xz": partial(lzma.open, mode="wb", preset=1),
    **dict.fromkeys(("zst", "zstd"), lambda file: nullcontext(_Zstd(file))),
}


@dataclass(frozen=True)
class Target:
    path: str
    format: str
    suffix: str
    compression: str

    @classmethod
    def of(cls, path: str, format: str | None) -> "Target":
        """Refuses now what could not be written after the work."""
        if format not in (None, *OUTPUT_FORMATS):
            raise InputError(
                f"output_format must be one of {', '.join(OUTPUT_FORMATS)}, not {format!r}"
            )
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
            _output.check_writable(path)
        if format == "gimv" and Path(path).is_fifo():
            raise InputError(f"cannot write {path}: the gimv format needs a plain file")
        return cls(path, format, suffix, compression)

    @contextmanager
    def open(self) -> Iterator[Any]:
        with _output.writing(self.path) as file, _COMPRESSORS[self.compression](file) as packed:
            yield packed
