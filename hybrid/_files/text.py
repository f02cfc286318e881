"""Cuts text into pieces that end where lines end, and decodes them.

A piece does not know where in its file it is. Its lines count from 1, and whoever takes the pieces
in order adds them up.
"""

import codecs
import re
from collections.abc import Iterator

from gimv._files.streams import DamageError, Stream
from gimv.tasks.arrays import Span
from gimv.tasks.errors import InputError
from gimv.tasks.system.os_calls import read_at

MAX_ROW_BYTES = 1 << 20  # of a line that holds one edge
MAX_LINE_BYTES = 1 << 28  # of a line that holds all of a vertex's neighbours
LINE_END = re.compile(rb"\r\n?|\n")
# As at the top of SNAP's files: in ASCII, and with a space that keeps them from looking like edges.
PREAMBLE = re.compile(rb"(?:[#%]+[ \t]+(?![ \t#%])[ -~\t]*\r?\n)+(?=[0-9])")
WINDOW_BYTES = 4096
# Latin-1 is for the five bytes that Windows-1252 leaves unassigned.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
NOT_UNICODE = "read as "  # starts the mark of such a piece, and its encoding follows


class LineError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line = int(line)
        self.cause = cause


def error_at(name: str, line: int, cause: str) -> InputError:
    return InputError(f"{name}, line {line}: {cause}")


def cut_short(error: DamageError) -> LineError:
    return LineError(1, f"the file is damaged or cut short at or after this line ({error})")


def marked_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, in which lines cannot be found until the text is converted."""
    if head[:4].isascii() and b"\0" not in head[:4]:  # spares most files the import
        return None
    from bs4.dammit import EncodingDetector

    found = EncodingDetector.strip_byte_order_mark(head)[1]
    return None if found == "utf-8" else found


def stream_pieces(stream: Stream, encoding: str | None, size: int, longest: int) -> Iterator[bytes]:
    """Text in a named ``encoding`` comes as UTF-8."""
    held: list[bytes] = []
    try:
        for data in _transcoded(stream, encoding, size):
            last = len(data) - data.endswith(b"\r")  # its line feed may start the next read
            end = data.rfind(b"\n") + 1
            if end := max(end, data.rfind(b"\r", end, last) + 1):
                yield b"".join([*held, memoryview(data)[:end]])
                held = []
            held.append(data[end:])
            if sum(map(len, held)) > longest + 1:
                raise _too_long(1, longest)
    except DamageError as error:
        raise cut_short(error) from None
    if rest := b"".join(held):
        yield rest + b"\n"


def _transcoded(stream: Stream, encoding: str | None, size: int) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)() if encoding else None
    data = b"first"
    while data:
        data = stream.read(size)
        try:
            yield decoder.decode(data, not data).encode() if decoder else data
        except UnicodeError as error:
            raise LineError(
                1, f"the text is not {encoding} at or after this line ({error})"
            ) from None


def whole_lines(descriptor: int, body: Span, span: Span) -> Span:
    """The lines of a plain file's ``body`` that start within ``span``."""
    return Span(*(_next_line(descriptor, body, place) for place in span))


def read_lines(descriptor: int, body: Span, span: Span) -> bytes:
    start, stop = whole_lines(descriptor, body, span)
    data = read_at(descriptor, stop - start, start)
    if len(data) < stop - start:
        raise LineError(1, "the file has become shorter while it was being read")
    return data if not data or data.endswith((b"\n", b"\r")) else data + b"\n"


def _next_line(descriptor: int, body: Span, place: int) -> int:
    """The first start of a line at or after ``place``, unless the line there is far too long."""
    if place in body[:]:
        return place
    end = min(place + MAX_ROW_BYTES + WINDOW_BYTES, body.stop)
    for start in range(place - 1, end, WINDOW_BYTES):
        found = LINE_END.search(read_at(descriptor, WINDOW_BYTES + 1, start))
        if found and found.start() < WINDOW_BYTES:
            return min(start + found.end(), body.stop)
    return end


def check_line_lengths(data: bytes, longest: int) -> bytes:
    start = 0
    while start + longest < len(data):
        window = start, start + longest + 1
        end = data.rfind(b"\n", *window)
        if (end := max(end, data.rfind(b"\r", max(end, start), window[1]))) < 0:
            raise _too_long(line_at(data, start), longest)
        start = end + 1
    return data


def line_at(data: bytes, place: int) -> int:
    return len(LINE_END.findall(data, 0, place)) + 1


def decode(data: bytes) -> tuple[bytes, dict[str, int]]:
    """UTF-8 with line feeds. Also, unless it was ASCII, its encoding and a line that shows it."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if (place := data.find(b"\0")) >= 0:
        raise LineError(
            line_at(data, place),
            "there is a zero byte, so this is not text, or it is UTF-16 with no byte-order mark "
            "and needs --encoding utf-16-le or utf-16-be",
        )
    if data.isascii():
        return data, {}
    first = re.search(rb"[\x80-\xff]", data)
    line = line_at(data, first.start() if first else 0)
    from bs4 import UnicodeDammit

    # The line feed keeps a piece's first bytes from being taken for a byte-order mark.
    found = UnicodeDammit(b"\n" + data, user_encodings=_ENCODINGS)
    decoded, encoding = found.unicode_markup or "", found.original_encoding or ""
    data = re.sub("\n\ufeff+", "\n", decoded).encode()[1:]  # marks left by cat, or saved twice
    return data, {encoding if encoding == "utf-8" else NOT_UNICODE + encoding: line}


def _too_long(line: int, longest: int) -> LineError:
    return LineError(line, f"the line is longer than {longest:,} bytes")
