"""Splits pieces of a delimited file into columns of text, with pyarrow."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow import csv

from gimv._files.head import BLANK, COMMENT
from gimv._files.text import LineError
from gimv._readers.common.values import first_empty, first_true, one_array
from gimv._readers.delimited.dialect import split, with_doubled_quotes
from gimv._readers.delimited.tokens import miscounted
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import pc
from gimv.tasks.compiler.jit import int64, kernel, pointer

_FEED, _QUOTE, _SPACE, _TAB, _HASH, _PERCENT, _COMMA, _SEMICOLON = b'\n" \t#%,;'


@kernel
def _marks_are_harmless(data: HostArray, delimiter: int) -> bool:
    """Whether no line could be blank or a comment, and quotes enclose whole fields, on one line.

    ``data`` ends with a line end.
    """
    text, place, starts_line = pointer(int64(data.ctypes.data), np.uint8), 0, True
    while place < len(data):
        first = text[place]
        if starts_line and first in (_SPACE, _TAB, _HASH, _PERCENT, _COMMA, _SEMICOLON):
            return False
        place += first == _QUOTE
        stop = _QUOTE if first == _QUOTE else delimiter
        while (text[place] != stop) & (text[place] != _QUOTE) & (text[place] != _FEED):
            place += 1
        if first == _QUOTE:
            if text[place] != _QUOTE or text[place - 1] == _SPACE:
                return False
            place += 1
        starts_line = text[place] == _FEED
        if not starts_line and text[place] != delimiter:
            return False
        place += 1
    return True


@dataclass(frozen=True)
class Columns:
    columns: list[pa.Array]
    lines: HostArray  # of each row
    doubtful: int | None = None  # a comment line that could have been a row


@dataclass(frozen=True)
class Splitter:
    delimiter: str | None
    has_tabs: bool
    fields: int
    wanted: Sequence[int]
    ids_may_look_like_comments: bool

    def __call__(self, data: bytes) -> Columns:
        """``data`` is decoded."""
        return self._tidy(data) or self._untidy(data)

    def _tidy(self, data: bytes) -> Columns | None:
        """The fast way, for a piece in which every line is a row with single delimiters."""
        delimiter = self.delimiter or ("\t" if self.has_tabs else " ")
        others = b"" if self.delimiter else b" \v\f" if self.has_tabs else b"\t\v\f"
        if not data or any(other in data for other in others):
            return None
        quoted = b'"' in data
        if quoted and self.delimiter in (None, " "):
            return None
        if (quoted or b"#" in data or b"%" in data) and not (
            data.endswith(b"\n")
            and _marks_are_harmless(np.frombuffer(data, np.uint8), ord(delimiter))
        ):
            return None
        everything = range(self.fields) if self.delimiter is None else self.wanted
        try:
            columns = self._parse(data, delimiter, everything)
        except pa.ArrowInvalid:
            return None
        if self.delimiter and (b" " in data or (b"\t" in data and (quoted or delimiter != "\t"))):
            columns = {index: pc.ascii_trim(column, " \t") for index, column in columns.items()}
        if any(not len(each) or first_empty(each) is not None for each in columns.values()):
            return None
        wanted = [columns[index] for index in self.wanted]
        return Columns(wanted, np.arange(1, 1 + len(wanted[0])))

    def _untidy(self, data: bytes) -> Columns:
        """Take out blank and comment lines first, and keep each row's line number."""
        lines = pc.split_pattern(pa.array([data]).cast(pa.string()), "\n").flatten()
        blank = pc.match_substring_regex(lines, f"^{BLANK.pattern}$")
        comment = pc.match_substring_regex(lines, f"^{COMMENT.pattern}")
        rowlike = [
            index
            for index in pc.indices_nonzero(comment).to_pylist()
            if self._could_be_row(lines[index].as_py())
        ]
        kept = ~pc.or_(blank, comment).to_numpy(zero_copy_only=False)
        kept[rowlike] = self.ids_may_look_like_comments
        doubtful = 1 + rowlike[0] if rowlike and not self.ids_may_look_like_comments else None
        lines, numbers = lines.filter(kept), 1 + np.flatnonzero(kept)
        if not len(lines):
            return Columns([lines] * len(self.wanted), numbers, doubtful)
        if self.delimiter is None:
            fields = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
            counts = pc.list_value_length(fields)
            if (row := first_true(pc.not_equal(counts, self.fields))) is not None:
                raise self._miscounted(numbers[row], counts[row].as_py())
            return Columns([pc.list_element(fields, i) for i in self.wanted], numbers, doubtful)
        return Columns(self._delimited(lines, numbers, self.delimiter), numbers, doubtful)

    def _delimited(self, lines: pa.Array, numbers: HostArray, delimiter: str) -> list[pa.Array]:
        if pc.any(pc.match_substring(lines, '\\"')).as_py():
            lines = pa.array(with_doubled_quotes(line, delimiter) for line in lines.to_pylist())
        # Arrow takes a quote for text unless it starts the field, and lets one run past its line.
        escaped = f"\\x{ord(delimiter):02x}"
        lines = pc.replace_substring_regex(lines, f'(^|{escaped}) +"', r'\1"')
        opens = f'^(?:(?:"(?:[^"]|"")*"[^"{escaped}]*|[^"{escaped}][^{escaped}]*)?{escaped})*'
        unclosed = pc.match_substring_regex(lines, opens + '"(?:[^"]|"")*$')
        if (row := first_true(unclosed)) is not None:
            raise LineError(numbers[row], "a quote is not closed on its line")
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
        wrong: list[csv.InvalidRow] = []
        try:
            columns = self._parse(joined.as_py().encode() + b"\n", delimiter, self.wanted, wrong)
        except pa.ArrowInvalid as error:
            if not wrong:
                raise LineError(numbers[0], f"cannot parse from here: {error}") from None
            raise self._miscounted(numbers[wrong[0].number - 1], wrong[0].actual_columns) from None
        return [pc.ascii_trim(columns[index], " \t") for index in self.wanted]

    def _parse(
        self,
        data: bytes,
        delimiter: str,
        indices: Sequence[int],
        wrong: list[csv.InvalidRow] | None = None,
    ) -> dict[int, pa.Array]:
        def note(row: csv.InvalidRow) -> str:
            assert wrong is not None
            wrong.append(row)
            return "error"

        names = [str(index) for index in range(self.fields)]
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=delimiter,
                ignore_empty_lines=False,
                invalid_row_handler=None if wrong is None else note,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[index] for index in indices],
            ),
        )
        return {index: one_array(table[names[index]]) for index in indices}

    def _could_be_row(self, comment: str) -> bool:
        marked = comment.lstrip(" \t#%")
        joined = marked and comment[-len(marked) - 1] in "#%"
        return bool(joined) and len(split(comment, self.delimiter)) == self.fields

    def _miscounted(self, line: int, found: int) -> Exception:
        ragged = "; if each line is a vertex and its neighbours, pass --format adjlist"
        return miscounted(
            line, self.fields, found, ragged * (self.delimiter is None and self.fields > 1)
        )
