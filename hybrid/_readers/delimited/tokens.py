"""Splits a piece of text into fields, and reads those that are plain integers, in one pass."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._files.text import LineError
from gimv._readers.common.values import BadValueError, first_failure, parse_numbers
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_numpy
from gimv.tasks.compiler.jit import inlined, int64, kernel, lowest_bit, pointer

NOT_PLAIN = -(2**63)
MAX_DIGITS = 19
PAIR_DIGITS = 9  # so that each fits 32 bits
_FEED, _RETURN, _SPACE, _MINUS, _ZERO = b"\n\r -0"
_SKIPPED, _ENDS, _UNUSUAL = 1, 2, 4  # what a byte does
_u64: Any = np.uint64
Index = slice | HostArray  # of tokens


@inlined
def _eight_digits(word: int) -> tuple[int, int]:
    """How many digits these eight bytes start with, and their number, all in one register."""
    values = _u64(word) ^ _u64(0x3030303030303030)
    others = ((values + _u64(0x7676767676767676)) | values) & _u64(0x8080808080808080)
    digits = lowest_bit(int64(others)) >> 3
    values <<= _u64(64 - 8 * digits) & _u64(63)  # what followed them goes, and zeros lead
    values = (values * _u64(10 << 8 | 1)) >> _u64(8) & _u64(0x00FF00FF00FF00FF)
    values = (values * _u64(100 << 16 | 1)) >> _u64(16) & _u64(0x0000FFFF0000FFFF)
    return digits, int64((values * _u64(10_000 << 32 | 1)) >> _u64(32))


@kernel
def _tokenize(
    data: HostArray,
    roles: HostArray,
    delimiter: int,
    values: HostArray,
    starts: HostArray,
    line_ends: HostArray,
) -> tuple[int, int, int]:
    """``data`` ends with a line end, so no loop needs another bound."""
    text, role = (
        pointer(int64(data.ctypes.data), np.uint8),
        pointer(int64(roles.ctypes.data), np.uint8),
    )
    tokens = lines = seen = place = 0
    expected = False  # a delimiter is followed by a field, even an empty one
    while place < len(data):
        if place + 9 <= len(data):  # most fields are short integers, which take no loop
            digits, short = _eight_digits(pointer(int64(data.ctypes.data) + place, np.int64)[0])
            after = text[place + digits]
            ended = (
                (after == _FEED) | (after == delimiter) | (role[int64(after)] == _SKIPPED | _ENDS)
            )
            if (digits > 0) & ended & ((text[place] != _ZERO) | (digits == 1)):
                values[tokens], starts[tokens] = short, place
                tokens += 1
                line_ends[lines] = tokens
                lines += after == _FEED
                expected = after == delimiter
                place += digits + 1
                continue
        byte = text[place]
        if role[int64(byte)] & _SKIPPED:
            place += 1
            continue
        if byte in (_FEED, _RETURN) and not expected:
            place += 1 + (byte == _RETURN and place + 1 < len(data) and text[place + 1] == _FEED)
            line_ends[lines] = tokens
            lines += 1
            continue
        start = place
        place += byte == _MINUS
        first, number = place, _u64(0)
        while _u64(text[place]) - _u64(_ZERO) < _u64(10):
            number = number * _u64(10) + (_u64(text[place]) - _u64(_ZERO))
            place += 1
        plain = 0 < place - first <= MAX_DIGITS and int64(number) >= 0
        plain &= text[first] != _ZERO or place - start == 1
        while not role[int64(text[place])] & _ENDS:
            seen |= role[int64(text[place])]
            plain = False
            place += 1
        values[tokens] = (
            (int64(number) if first == start else -int64(number)) if plain else NOT_PLAIN
        )
        starts[tokens] = start
        tokens += 1
        expected = text[place] == delimiter
        place += expected
    return tokens, lines, seen & _UNUSUAL


@inlined
def _small_integer(address: int, place: int, size: int) -> tuple[int, int]:
    """Where it ends, and its value: -1 unless it is plain, with at most `PAIR_DIGITS` digits."""
    text, digits, number = pointer(address, np.uint8), 0, 0
    if place + 8 <= size:
        digits, number = _eight_digits(pointer(address + place, np.int64)[0])
    while digits <= PAIR_DIGITS and _u64(text[place + digits]) - _u64(_ZERO) < _u64(10):
        number = 10 * number + text[place + digits] - _ZERO
        digits += 1
    plain = (digits > 0) & (digits <= PAIR_DIGITS) & ((text[place] != _ZERO) | (digits == 1))
    return place + digits, number if plain else -1


@kernel
def _read_pairs(data: HostArray, marks: tuple[int, int], columns: HostArray) -> int:
    """The number of lines, or -1. ``data`` ends with a line end."""
    address, size = int64(data.ctypes.data), len(data)
    text, place, lines = pointer(address, np.uint8), 0, 0
    while place < size:
        place, first = _small_integer(address, place, size)
        if (first < 0) | ((text[place] != marks[0]) & (text[place] != marks[1])):
            return -1
        place, second = _small_integer(address, place + 1, size)
        place += text[place] == _RETURN and place + 1 < size
        if (second < 0) | (text[place] != _FEED):
            return -1
        columns[0, _u64(lines)], columns[1, _u64(lines)] = first, second
        place, lines = place + 1, lines + 1
    return lines


def plain_pairs(data: bytes, delimiter: str | None) -> HostArray | None:
    """Both columns, if every line is two small integers and one delimiter: the commonest file.

    It takes one pass without the GIL, where `Tokens` and its checks take several.
    """
    columns = np.empty((2, len(data) // len("1 2\n")), np.uint32)
    one, other = (delimiter * 2 if delimiter else " \t").encode()
    lines = _read_pairs(np.frombuffer(data, np.uint8), (one, other), columns)
    return columns[:, :lines] if lines > 0 else None


@kernel
def _count_ends(data: HostArray, delimiter: int) -> int:
    """A bound on the fields and on the lines. Arrays no larger are reused, and not mapped anew."""
    count = 0
    for place in range(len(data)):
        count += (data[place] <= _SPACE) | (data[place] == delimiter)
    return count


@kernel
def _copy_text(
    data: HostArray, roles: HostArray, starts: HostArray, offsets: HostArray, text: HostArray
) -> None:
    size = 0
    for token in range(len(starts)):
        place = int64(starts[token])
        while not roles[data[place]] & _ENDS:
            text[size] = data[place]
            size += 1
            place += 1
        offsets[token + 1] = size


class Tokens:
    """Fields end at the ``delimiter``, or at any run of spaces and tabs. Quotes mean nothing."""

    def __init__(self, data: bytes, delimiter: str | None = None) -> None:
        self._data = np.frombuffer(
            data if data.isascii() else data.decode(errors="replace").encode(), np.uint8
        )
        self._roles = roles = np.zeros(256, np.uint8)
        roles[list(b" \t")] = _SKIPPED
        roles[list(b'"#%\0')] = _UNUSUAL
        roles[list(b"\r\n")] = _ENDS
        roles[list(delimiter.encode() if delimiter else b" \t")] = (
            _ENDS | (not delimiter) * _SKIPPED
        )
        code = ord(delimiter) if delimiter else -1
        most = _count_ends(self._data, code)
        values, starts = np.empty(most, np.int64), np.empty(most, np.uint32)
        line_ends = np.empty(most, np.int32)
        count, self.lines, self.unusual = _tokenize(
            self._data, roles, code, values, starts, line_ends
        )
        self.values, self._starts = values[:count], starts[:count]
        self._line_ends = line_ends[: self.lines]
        self.counts = np.diff(self._line_ends, prepend=np.int32(0))  # of each line's fields

    @property
    def firsts(self) -> HostArray:
        """Where each line's fields start."""
        firsts: HostArray = self._line_ends - self.counts
        return firsts

    def starting_with(self, marks: bytes) -> HostArray:
        """Which lines start with one of these characters."""
        if not len(self.values):
            return np.zeros(self.lines, np.bool_)
        marked = np.zeros(256, np.bool_)
        marked[list(marks)] = True
        leading = self._data[self._starts.take(self.firsts, mode="clip")]
        return marked[leading] & (self.counts > 0)

    def columns(self, fields: int, skipped: HostArray | None = None) -> list[Index]:
        """The columns of the lines that are neither blank nor ``skipped``."""
        kept = self.counts > 0 if skipped is None else (self.counts > 0) & ~skipped
        if (wrong := kept & (self.counts != fields)).any():
            line = int(wrong.argmax())
            raise miscounted(line + 1, fields, int(self.counts[line]))
        if np.count_nonzero(kept) * fields == len(self.values):
            return [slice(field, None, fields) for field in range(fields)]
        firsts = self.firsts[kept]
        return [firsts + field for field in range(fields)]

    def text(self, index: Index) -> pa.Array:
        """No token may be asked for twice."""
        starts = np.ascontiguousarray(self._starts[index])
        offsets, text = np.zeros(len(starts) + 1, np.int64), np.empty(len(self._data), np.uint8)
        _copy_text(self._data, self._roles, starts, offsets, text)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
        return pa.Array.from_buffers(pa.large_string(), len(starts), buffers)

    def plain(self, index: Index) -> HostArray | None:
        """The values, if every one is written as a plain integer."""
        values: HostArray = self.values[index]
        return None if values.min(initial=0) == NOT_PLAIN else values

    def integers(self, index: Index, role: str, allowed: range) -> HostArray:
        """Within ``allowed``. They may have leading zeros."""
        if (values := self.plain(index)) is None:
            values = self._converted(index, lambda column: _parse_integers(column, role))
        if len(values) and (values.min() < allowed.start or values.max() >= allowed.stop):
            row = int(((values < allowed.start) | (values >= allowed.stop)).argmax())
            bounds = f"from {allowed.start} to {allowed.stop - 1:,}"
            raise self.error(index, row, f"the {role} {values[row]} is not {bounds}")
        return values

    def numbers(self, index: Index, role: str, *, decimal_comma: bool = False) -> HostArray:
        if (values := self.plain(index)) is not None:
            return values
        return self._converted(
            index, lambda column: parse_numbers(column, role, decimal_comma=decimal_comma)
        )

    def error(self, index: Index, row: int, cause: str) -> LineError:
        token = np.arange(len(self.values))[index][row]
        return LineError(int(self._line_ends.searchsorted(token, side="right")) + 1, cause)

    def _converted(self, index: Index, convert: Callable[[pa.Array], pa.Array]) -> HostArray:
        try:
            return as_numpy(convert(self.text(index)))
        except BadValueError as error:
            raise self.error(index, error.row, error.cause) from None


def miscounted(line: int, expected: int, found: int, hint: str = "") -> LineError:
    fields = "1 field" if found == 1 else f"{found} fields"
    return LineError(
        line, f"expected {expected} field{'s' * (expected != 1)}, found {fields}{hint}"
    )


def _parse_integers(column: pa.Array, role: str) -> pa.Array:
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        row = first_failure(column, lambda part: part.cast(pa.int64()))
    raise BadValueError(row, f"the {role} {column[row].as_py()[:40]!r} is not a whole number")
