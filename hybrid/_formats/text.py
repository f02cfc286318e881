"""Reads a text file, compressed or not, as UTF-8 pieces that end where lines end."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from gimv.tasks.errors import InputError

PIECE_BYTES = 4 << 20
MAX_LINE_BYTES = 1 << 20
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_NOT_TEXT = {b"PAR1": "a Parquet file", b"PK\x03\x04": "a ZIP archive or a workbook"}


@dataclass(frozen=True)
class Piece:
    """Whole lines, each ending in a line feed."""

    data: bytes
    first_line: int


def error_at(name: str, line: int, cause: str) -> InputError:
    return InputError(f"{name}, line {line}: {cause}")


def read_pieces(path: str) -> Iterator[Piece]:
    """``-`` is standard input. CRLF and bare CR become line feeds."""
    line, held = 1, b""
    try:
        for data in _decoded(path):
            data = held + data
            split_pair = data.endswith(b"\r")  # its line feed may start the next read
            if b"\r" in data:
                data = data[: len(data) - split_pair].replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            end = data.rfind(b"\n") + 1
            held = data[end:] + b"\r" * split_pair
            if end:
                yield _checked(Piece(data[:end], line), path)
                line += data.count(b"\n")
            if len(held) > MAX_LINE_BYTES:
                raise error_at(path, line, f"the line is longer than {MAX_LINE_BYTES:,} bytes")
    except (OSError, EOFError, zlib.error, lzma.LZMAError, UnicodeError) as error:
        if reason := getattr(error, "strerror", None):
            raise InputError(f"cannot read {path}: {reason}") from None
        cause = f"the file is damaged or cut short at or after this line ({error})"
        raise error_at(path, line, cause) from None
    if held:
        yield _checked(Piece(held.rstrip(b"\r") + b"\n", line), path)


def _decoded(path: str) -> Iterator[bytes]:
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))
        file = file if hasattr(file, "peek") else io.BufferedReader(file)
        for magic, decompressor in _DECOMPRESSORS.items():
            if file.peek(16).startswith(magic):
                file = stack.enter_context(decompressor(file))
                break
        data = file.read(PIECE_BYTES)
        for magic, what in _NOT_TEXT.items():
            if data.startswith(magic) and b"\0" in data:
                raise InputError(f"{path} is {what}; gimv reads text edge lists")
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        decoder = codecs.getincrementaldecoder("utf-16")()
        data = data.removeprefix(codecs.BOM_UTF8)
        while data:
            yield decoder.decode(data).encode() if wide else data
            data = file.read(PIECE_BYTES)
        decoder.decode(b"", final=True)


def _checked(piece: Piece, path: str) -> Piece:
    place, cause = piece.data.find(b"\0"), "there is a zero byte, so this is not a text file"
    if place < 0 and not piece.data.isascii():
        try:
            piece.data.decode()
        except UnicodeDecodeError as error:
            place, cause = error.start, "the text is not UTF-8; save the file as UTF-8"
    if place >= 0:
        raise error_at(path, piece.first_line + piece.data.count(b"\n", 0, place), cause)
    return piece
