"""Turns columns of text into ids and weights."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa

from gimv.tasks.arrow import as_arrow, pc
from gimv.tasks.devices.cpu.text import offsets_of

PROBED_ROWS = 16
# How R, pandas, spreadsheets and databases write that there is no value.
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "None", "\\N")


class BadValueError(Exception):
    """``row`` counts within the column. The caller knows which line or label that is."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row = row
        self.cause = cause


def one_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Copies only if there are several chunks."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def first_true(mask: pa.Array) -> int | None:
    """A Python value as an argument, as in ``pc.index(mask, True)``, would import pandas."""
    return int(pc.indices_nonzero(mask)[0].as_py()) if pc.any(mask).as_py() else None


def first_empty(column: pa.Array) -> int | None:
    offsets = offsets_of(column)
    empty = offsets[1:] == offsets[:-1]
    return int(empty.argmax()) if empty.any() else None


def refuse_empty(column: pa.Array, role: str) -> None:
    if (row := first_empty(column)) is not None:
        raise missing_end(row, role)


def missing_end(row: int, role: str, spelled: str = "") -> BadValueError:
    hint = "" if role == "vertex" else "; --drop-missing leaves out such rows"
    if spelled:
        hint = f" ({spelled} among integers){hint}, and --id-type text makes it an id"
    return BadValueError(row, f"the {role} is missing{hint}")


def as_integers(column: pa.Array, role: str) -> pa.Array:
    """Of text, in which 2.0 and 1e+05 are whole numbers. Decimals keep all 64 bits exact."""

    def convert(texts: pa.Array) -> pa.Array:
        if not pc.all(
            pc.match_substring_regex(texts, r"^[-+]?[0-9.]{1,38}([eE]\+?\d\d?)?$")
        ).as_py():
            raise pa.ArrowInvalid
        return texts.cast(pa.decimal256(76, 0)).cast(pa.int64())

    if pc.all(pc.ascii_is_decimal(column), min_count=0).as_py():
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.int64())
    try:
        return convert(column)
    except pa.ArrowInvalid:
        row = first_failure(column, convert)
    raise BadValueError(
        row,
        f"the {role} {column[row].as_py()[:40]!r} is no whole number of 64 bits, as --id-type "
        "integer needs",
    )


def parse_ids(column: pa.Array, role: str) -> pa.Array:
    """int64 if every id is written as a plain integer, else the text as it is: 007 is not 7."""
    refuse_empty(column, role)
    try:
        column[:PROBED_ROWS].cast(pa.int64())  # Arrow words an error for every row that fails
        numbers = column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column
    longer = pc.cast(as_arrow(np.diff(offsets_of(column)) - 1), pa.bool_())
    padded = pc.and_(pc.starts_with(column, "0"), longer)
    signed = pc.or_(pc.starts_with(column, "-0"), pc.starts_with(column, "+"))
    return column if pc.any(pc.or_(padded, signed)).as_py() else numbers


def parse_numbers(column: pa.Array, role: str, *, decimal_comma: bool = False) -> pa.Array:
    """int64 if all are whole numbers, else float64."""
    if pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(column, "-"))).as_py():
        try:
            return column.cast(pa.int64())
        except pa.ArrowInvalid:  # too large, or not a number after all
            pass
    if decimal_comma and (row := first_true(pc.match_substring(column, "."))) is not None:
        raise BadValueError(
            row, f"the {role} {column[row].as_py()!r} has a point, but others a comma"
        )
    plain = pc.replace_substring(column, ",", ".") if decimal_comma else column
    try:
        return plain.cast(pa.float64())
    except pa.ArrowInvalid:
        row = first_failure(plain, lambda part: part.cast(pa.float64()))
    text = column[row].as_py()
    if not text:
        raise BadValueError(row, f"the {role} is missing")
    hint = "; write it with a decimal point and no thousands separator" if "," in text else ""
    raise BadValueError(row, f"the {role} {text[:40]!r} is not a number{hint}")


def first_failure(column: pa.Array, convert: Callable[..., pa.Array]) -> int:
    """The first row that cannot be converted, by bisection: Arrow does not say which."""
    low, high = 0, len(column)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            convert(column[low:middle])
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
