"""Opens a file far enough to see what it is."""

import codecs
import re
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from gimv._files import binary, text
from gimv._files.locations import Location
from gimv._files.streams import DamageError, Stream, find_member, is_tarball, open_stream
from gimv._files.text import LineError, error_at

SAMPLE_ROWS = 200
SAMPLE_BYTES = 1 << 16
PIPE_BYTES = 1 << 20
UNKNOWN_BYTES = 64 << 20  # what a pipe or a URL is taken to hold
COMPRESSION = 3  # the usual ratio for an edge list
MAX_REMARKS = 100_000  # lines that may be DIMACS comments, and do not count as rows
MAX_HEAD_LINES, MAX_HEAD_BYTES = 250_000, 16 << 20  # in which a first row must start
SHOWN_BYTES = 1 << 16  # of a line of neighbours
BLANK = re.compile(r"[ \t,;]*")
COMMENT = re.compile(r"[ \t]*[#%]")
REMARK = re.compile(r"c([ \t]|$)")
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n?|\n)")


class Line(NamedTuple):
    number: int
    text: str
    start: int  # in the bytes that are cut into pieces
    end: int

    @property
    def is_row(self) -> bool:
        return not (COMMENT.match(self.text) or BLANK.fullmatch(self.text))

    @property
    def following(self) -> "Line":
        return Line(self.number + 1, "", self.end, self.end)


@dataclass
class Head:
    location: Location
    kind: str = "text"  # or one of `binary.KINDS`
    wrapping: tuple[str, ...] = ()
    encoding: str | None = None  # if it has to be converted before lines can be found
    lines: list[Line] = field(default_factory=list)  # the first, less those that are skipped
    encodings: dict[str, int] = field(default_factory=dict)  # of those, as `text.decode` marks them
    start: Line = Line(1, "", 0, 0)  # noqa: RUF009
    whole: bool = False  # the lines are all that there are
    pipe: Stream | None = None
    pieces: Iterator[bytes] | None = None  # a pipe's, from its start

    @property
    def name(self) -> str:
        return self.location.name

    @property
    def is_plain(self) -> bool:
        """Whether any part of it can be read without reading what comes before."""
        return self.location.modified is not None and not self.wrapping and not self.encoding

    @property
    def text_bytes(self) -> int:
        """At a guess."""
        size = UNKNOWN_BYTES if self.location.size is None else self.location.size
        return size * (COMPRESSION if self.wrapping else 1)

    @cached_property
    def rows(self) -> list[Line]:
        return [line for line in self.lines if line.is_row]

    @property
    def comments(self) -> list[Line]:
        """Those above the first row."""
        above = next((index for index, line in enumerate(self.lines) if line.is_row), None)
        return [line for line in self.lines[:above] if COMMENT.match(line.text)]


def read_head(location: Location, encoding: str | None, skip_rows: int, pipes: ExitStack) -> Head:
    """A pipe is left open in ``pipes``."""
    try:
        with ExitStack() as stack:
            stream = (pipes if location.once else stack).enter_context(open_stream(location))
            if is_tarball(stream) and not location.member:
                return read_head(find_member(location), encoding, skip_rows, pipes)
            head = Head(location, wrapping=stream.wrapping, pipe=stream if location.once else None)
            if kind := binary.kind_of(location, stream.head):
                head.kind = kind
            else:
                head.encoding = text.marked_encoding(stream.head) or encoding
                _sample(head, stream, skip_rows)
            return head
    except DamageError as error:
        raise error_at(location.name, 1, text.cut_short(error).cause) from None


def _sample(head: Head, stream: Stream, skip_rows: int) -> None:
    size = PIPE_BYTES if head.pipe else SAMPLE_BYTES
    neighbours = re.fullmatch(rb"[^\0]*", stream.head)  # binary data is refused without more ado
    longest = text.MAX_LINE_BYTES if neighbours else text.MAX_ROW_BYTES
    pieces = text.stream_pieces(stream, head.encoding, size, longest)
    seen: list[bytes] = []
    number = offset = rows = 0
    try:
        for piece in pieces:
            seen += [piece] if head.pipe else []
            marked = not offset and piece.startswith(codecs.BOM_UTF8)
            for match in _LINE.finditer(piece, len(codecs.BOM_UTF8) * marked):
                if number + 1 < skip_rows:
                    number += 1
                    continue
                shown = match[1]
                if len(shown) > text.MAX_ROW_BYTES:
                    shown = shown[:SHOWN_BYTES].decode(errors="ignore").encode()
                shown, marks = text.decode(shown)
                number += 1
                for mark in marks if number > skip_rows else ():
                    head.encodings.setdefault(mark, number)
                line = Line(number, shown.decode(), offset + match.start(), offset + match.end())
                if number <= skip_rows or (number == 1 and re.fullmatch("sep=.", line.text)):
                    head.start = line.following  # "sep=" is a hint to Excel
                    continue
                head.start = head.start if head.lines else line
                head.lines.append(line)
                rows += line.is_row and not (number < MAX_REMARKS and REMARK.match(line.text))
                far = (
                    len(head.lines) > MAX_HEAD_LINES or line.end - head.start.start > MAX_HEAD_BYTES
                )
                if far and not head.rows:
                    raise error_at(
                        head.name,
                        number,
                        f"only comments and blank lines so far, and a first row must come within "
                        f"{MAX_HEAD_LINES:,} lines and {MAX_HEAD_BYTES >> 20} MiB; --skip-rows "
                        "passes over more",
                    )
                if far or rows == SAMPLE_ROWS:
                    return
            offset += len(piece)
        head.whole = True
        if not head.lines:
            head.start = Line(number + 1, "", offset, offset)
    except LineError as error:
        raise error_at(head.name, number + 1, error.cause) from None
    finally:
        head.pieces = chain(seen, pieces) if head.pipe else None
