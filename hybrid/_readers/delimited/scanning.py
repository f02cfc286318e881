"""Divides text files into parts, and runs a format's parser over each part's pieces."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from gimv._files import text
from gimv._files.head import SAMPLE_BYTES, Head, Line
from gimv._files.locations import Location
from gimv._files.streams import DamageError, open_stream
from gimv._files.text import LineError
from gimv._readers.common.source import Facts, Scanned, tally
from gimv.tasks.arrays import Span, chunks, evenly
from gimv.tasks.building.batches import Batch, Intake, Part
from gimv.tasks.graph.edges import NumericRows, TextIntake
from gimv.tasks.system.os_calls import read_at

PART_BYTES = 256 << 20
PIECE_BYTES = 4 << 20
WORKING_BYTES = 16  # for each byte of a piece that is being parsed
BUNDLED_FILES = 64

Load = Callable[[], bytes]
Add = Callable[[Batch], None]
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


class Parser:
    """By default each line stands alone, so any thread or worker may take any piece."""

    in_order: ClassVar[bool] = False
    longest: ClassVar[int] = text.MAX_ROW_BYTES

    def run(self, loads: Iterator[Load], add: Add, threads: Map) -> Iterator[Facts]:
        return threads(lambda load: self.parse(load(), add), loads)

    def parse(self, data: bytes, add: Add) -> Facts:
        raise NotImplementedError

    @property
    def numeric(self) -> NumericRows | None:
        """How a GPU may parse it, if its rows are expected to be only numbers."""
        return None


@dataclass(frozen=True)
class Body:
    """A file from the line where its parser starts."""

    head: Head
    start: Line
    parser: Parser


@dataclass(frozen=True)
class _Stretch:
    location: Location
    encoding: str | None
    pieces: Iterator[bytes] | None  # a pipe's
    start: Line
    parser: Parser
    span: Span | None = None  # of a plain file: it takes the lines that start there

    def __call__(self, intake: Intake, threads: Map | None = None) -> list[Scanned]:
        size = intake.context.piece(PIECE_BYTES, WORKING_BYTES)
        return self._parse_on_gpu(intake) or self.scan(
            size, intake.add, threads or intake.context.pool.map
        )

    def divided(self, count: int) -> list[Part]:
        if not self.span:
            return [self]
        first, spans = self.span.start, evenly(self.span.size, count)
        return [replace(self, span=Span(first + start, first + stop)) for start, stop in spans]

    @property
    def is_numeric(self) -> bool:
        """Whether a GPU is expected to be able to parse it."""
        return bool(self.span and self.parser.numeric)

    @property
    def _lines_before(self) -> int:
        """Only a file's first stretch counts them."""
        first = self.span is None or self.span.start == self.start.start
        return (self.start.number - 1) * first

    def _parse_on_gpu(self, intake: Intake) -> list[Scanned] | None:
        """None, with nothing taken, unless there is a GPU and every line is plain."""
        if not (isinstance(intake, TextIntake) and self.span and (rows := self.parser.numeric)):
            return None
        with self.location.open() as file:
            body = Span(self.start.start, self.location.size or 0)
            start, stop = text.whole_lines(file.fileno(), body, self.span)
            top = read_at(file.fileno(), min(SAMPLE_BYTES, stop - start), start)
            preamble = found[0] if (found := text.PREAMBLE.match(top)) else b""
            count = intake.parse(file.fileno(), Span(start + len(preamble), stop), rows)
        if count is None:
            return None
        lines = self._lines_before + preamble.count(b"\n") + count
        return [Scanned(self.location.name, Facts(lines, count))]

    def scan(self, size: int, add: Add, threads: Map) -> list[Scanned]:
        facts, name = Facts(lines=self._lines_before), self.location.name
        try:
            with ExitStack() as stack:
                loads = (partial(self._checked, load) for load in self._loads(size, stack))
                results = self.parser.run(loads, add, threads)
                stack.callback(
                    getattr(results, "close", lambda: None)
                )  # threads end before files do
                for more in results:
                    facts.add(more)
        except (LineError, DamageError) as error:
            failure = error if isinstance(error, LineError) else text.cut_short(error)
            facts.lines += failure.line
            return [Scanned(name, facts, failure.cause)]
        return [Scanned(name, facts)]

    def _checked(self, load: Load) -> bytes:
        return text.check_line_lengths(load(), self.parser.longest)

    def _loads(self, size: int, stack: ExitStack) -> Iterator[Load]:
        if self.span:
            descriptor = stack.enter_context(self.location.open()).fileno()
            body, base = Span(self.start.start, self.location.size or 0), self.span.start
            spans = (
                Span(base + start, base + stop) for start, stop in chunks(self.span.size, size)
            )
            return (partial(text.read_lines, descriptor, body, span) for span in spans)
        pieces = self.pieces
        if pieces is None:
            stream = stack.enter_context(open_stream(self.location))
            pieces = text.stream_pieces(stream, self.encoding, size, self.parser.longest)
        return _from_offset(pieces, self.start.start)


def _from_offset(pieces: Iterator[bytes], offset: int) -> Iterator[Load]:
    """An error waits its turn, so that the lines before it are counted."""

    def fail(error: LineError) -> bytes:
        raise error

    try:
        for piece in pieces:
            if offset < len(piece):
                yield partial(bytes, piece[offset:])
            offset = max(offset - len(piece), 0)
    except LineError as error:
        yield partial(fail, error)


@dataclass(frozen=True)
class _Bundle:
    stretches: Sequence[_Stretch]

    def __call__(self, intake: Intake) -> list[Scanned]:
        """A thread to a file: one that is compressed cannot be divided."""
        results = intake.context.pool.map(lambda stretch: stretch(intake, map), self.stretches)
        return [scanned for result in results for scanned in result]

    def divided(self, count: int) -> list[Part]:
        return [_bundled(self.stretches[span.slice]) for span in evenly(len(self.stretches), count)]


def _bundled(stretches: Sequence[_Stretch]) -> Part:
    return _Bundle(stretches) if len(stretches) > 1 else stretches[0]


def parts_of(bodies: Sequence[Body]) -> list[Part]:
    parts: list[Part] = []
    whole: list[_Stretch] = []
    for body in bodies:
        head, start, size = body.head, body.start.start, body.head.location.size or 0
        stretch = partial(
            _Stretch, head.location, head.encoding, head.pieces, body.start, body.parser
        )
        divisible = (
            head.is_plain and not body.parser.in_order and body.parser.longest <= text.MAX_ROW_BYTES
        )
        if divisible and size - start > PIECE_BYTES:
            spans = chunks(size - start, PART_BYTES)
            parts += [stretch(Span(start + span.start, start + span.stop)) for span in spans]
        else:
            whole.append(stretch())
    return parts + [_bundled(whole[span.slice]) for span in chunks(len(whole), BUNDLED_FILES)]


def scan_here(body: Body) -> list[Batch]:
    """For a small file, whose contents the client needs."""
    batches: list[Batch] = []
    head = body.head
    stretch = _Stretch(head.location, head.encoding, head.pieces, body.start, body.parser)
    tally(stretch.scan(PIECE_BYTES, batches.append, map))
    return batches


def guess_edges(heads: Sequence[Head]) -> int:
    """From the size of the files and the length of their first rows."""
    total = 0
    for head in heads:
        rows = head.rows
        each = max(sum(row.end - row.start for row in rows) // max(len(rows), 1), 12)
        total += head.text_bytes // each
    return total


def visible(heads: Sequence[Head]) -> list[Location] | None:
    return None if any(head.pipe for head in heads) else [head.location for head in heads]
