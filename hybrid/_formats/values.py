"""Turns columns of text into ids and weights."""

import pyarrow as pa
import pyarrow.compute as pc


class BadValueError(Exception):
    """``row`` counts within the column. The caller knows which line or label that is."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(row, cause)
        self.row = row
        self.cause = cause


def is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def first_true(mask: pa.Array) -> int | None:
    row: int = pc.index(mask, True).as_py()
    return None if row < 0 else row


def parse_ids(column: pa.Array, role: str) -> pa.Array:
    """int64 if every id is written as a plain integer, else the text as it is: 007 is not 7."""
    lengths = pc.binary_length(column)
    if (row := first_true(pc.equal(lengths, 0))) is not None:
        raise BadValueError(row, f"the {role} is missing")
    try:
        numbers = column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column
    padded = pc.and_(pc.starts_with(column, "0"), pc.greater(lengths, 1))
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
        row = first_failure(plain, pa.float64())
    text = column[row].as_py()
    if not text:
        raise BadValueError(row, f"the {role} is missing")
    hint = "; write it with a decimal point and no thousands separator" if "," in text else ""
    raise BadValueError(row, f"the {role} {text[:40]!r} is not a number{hint}")


def first_failure(column: pa.Array, target: pa.DataType) -> int:
    """The first row that cannot be cast, by bisection: Arrow does not say which."""
    low, high = 0, len(column)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            column[low:middle].cast(target)
            low = middle
        except pa.ArrowInvalid:
            high = middle
    return low
