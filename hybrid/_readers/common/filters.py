"""`read`'s ``filters``: which rows of a table to keep."""

import datetime as dt
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._ids import is_text
from gimv._readers.common.values import MISSING, BadValueError, first_failure
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_texts, pc
from gimv.tasks.errors import InputError

_ORDERINGS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal"}
_COMPARISONS = {"==": "equal", "!=": "not_equal", **_ORDERINGS}
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T]\d.*)?)?")
_TIMES = [pa.timestamp(unit, zone) for zone in (None, "UTC") for unit in ("us", "ns")]
_MISMATCHES = (pa.ArrowException, ArithmeticError, TypeError, ValueError, KeyError)


@dataclass(frozen=True)
class Condition:
    column: Any
    operator: str
    values: tuple[Any, ...]  # one, unless the operator is "in" or "not in"

    def holds(self, column: pa.Array, *, untyped: bool = False) -> HostArray:
        """``untyped`` text comes from a file, where numbers and times are text too."""
        if pa.types.is_null(column.type) or not (self.values and len(column)):
            return np.full(len(column), self.operator == "not in")
        try:
            if is_text(column):
                column = self._parsed(column, untyped)
            found = self._test(column, column.type)
        except _MISMATCHES:
            kind = "text" if is_text(column) else column.type
            shown = self.values if "in" in self.operator else self.values[0]
            raise InputError(
                f"--filter cannot compare the column {self.column!r}, of {kind}, with {shown!r}"
            ) from None
        return np.asarray(found.fill_null(False))

    def for_statistics(self, schema: pa.Schema, name: str) -> Any:
        """An Arrow expression that the kept rows satisfy, and that extremes can rule out."""
        kind = schema.field(name).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        as_stored = not is_text(pa.nulls(0, kind)) or all(isinstance(v, str) for v in self.values)
        with suppress(*_MISMATCHES):
            if as_stored and self.operator not in ("!=", "not in"):  # extremes leave NaN out
                self._test(pa.nulls(1, kind), kind)
                return self._test(pc.field(name), kind)
        return pc.scalar(True)

    def _test(self, column: Any, kind: pa.DataType) -> Any:
        values = [_for_column(value, kind) for value in self.values]
        if self.operator in _COMPARISONS:
            return getattr(pc, _COMPARISONS[self.operator])(column, pa.scalar(values[0]))
        found = pc.is_in(column, pa.array(values))
        return found if self.operator == "in" else pc.invert(found)

    def _parsed(self, column: pa.Array, untyped: bool) -> pa.Array:
        """As numbers or times, if that is what it is compared with."""
        value, ordered = self.values[0], self.operator in _ORDERINGS
        spelled = value if isinstance(value, str) and untyped else ""
        is_time = _DATE.fullmatch(spelled) and (ordered or len(spelled) > len("2026-01"))
        if is_time or isinstance(value, dt.date | np.datetime64):
            return self._cast(column, _TIMES, "a time such as 2026-01-15 or 2026-01-15 08:30")
        if ordered and (isinstance(value, Real | Decimal) or re.fullmatch(_NUMBER, spelled)):
            return self._cast(column, [pa.int64(), pa.float64()], "a number")
        if all(isinstance(each, bool) for each in self.values):
            return self._cast(column, [pa.bool_()], "true or false")
        if all(isinstance(each, Real) and abs(float(each)) < 2**53 for each in self.values):
            unequal = pc.if_else(pc.is_in(column, as_texts(MISSING)), None, "nan")
            numeric = pc.match_substring_regex(column, f"^{_NUMBER}$")
            return pc.if_else(numeric, column, unequal).cast(pa.float64())
        return column

    def _cast(self, column: pa.Array, kinds: Sequence[pa.DataType], what: str) -> pa.Array:
        column = pc.if_else(pc.is_in(column, as_texts(MISSING)), None, column)
        for kind in kinds:
            with suppress(pa.ArrowInvalid):
                column[:16].cast(kind)  # Arrow words an error for every row that fails
                return column.cast(kind)
        row = max(first_failure(column, lambda part, to=kind: part.cast(to)) for kind in kinds)
        raise BadValueError(
            row, f"--filter on {self.column!r} needs {what}, not {column[row].as_py()[:40]!r}"
        )


@dataclass(frozen=True)
class Filter:
    """A row is kept if it meets all the conditions of some alternative."""

    alternatives: tuple[tuple[Condition, ...], ...]

    @classmethod
    def of(cls, given: Any) -> "Filter | None":
        if not isinstance(given, list | tuple | None):
            raise _malformed(given)
        if not given:
            return None
        first = given[0]
        nested = isinstance(first, list | tuple) and first and isinstance(first[0], list | tuple)
        groups = given if nested else [given]
        if not all(isinstance(group, list | tuple) and group for group in groups):
            raise _malformed(given)
        return cls(tuple(tuple(map(_condition, group)) for group in groups))

    @property
    def columns(self) -> list[Any]:
        return list(dict.fromkeys(each.column for group in self.alternatives for each in group))

    def keeps(
        self, column: Callable[[Any], pa.Array], rows: int, *, untyped: bool = False
    ) -> HostArray:
        kept = np.zeros(rows, np.bool_)
        for group in self.alternatives:
            met = np.ones(rows, np.bool_)
            for each in group:
                met &= each.holds(column(each.column), untyped=untyped)
            kept |= met
        return kept

    def given(self, constants: Mapping[str, str | None]) -> "Filter":
        """What is left to test in a file whose folders, as in ``day=5/``, fix some columns."""

        def holds(each: Condition) -> bool:
            column = pa.array([constants[each.column]], pa.string())
            return bool(each.holds(column, untyped=True)[0])

        groups = (
            tuple(each for each in group if each.column not in constants)
            for group in self.alternatives
            if all(holds(each) for each in group if each.column in constants)
        )
        return replace(self, alternatives=tuple(groups))

    def for_statistics(self, schema: pa.Schema, names: Mapping[Any, str]) -> Any:
        possible = pc.scalar(False)
        for group in self.alternatives:
            met = pc.scalar(True)
            for each in group:
                met &= each.for_statistics(schema, names[each.column])
            possible |= met
        return possible


def _condition(given: Any) -> Condition:
    if not (isinstance(given, list | tuple) and len(given) == 3):
        raise _malformed(given)
    column, operator, value = given
    if not (isinstance(column, str | int) and isinstance(operator, str)):
        raise _malformed(given)
    operator = "==" if operator == "=" else operator
    if operator not in (*_COMPARISONS, "in", "not in"):
        raise InputError(
            f"--filter has the operator {operator!r}; use {', '.join(_COMPARISONS)}, in or not in"
        )
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    if several == (operator in _COMPARISONS) or value is None:
        wanted = "one value" if operator in _COMPARISONS else "a list of values"
        raise InputError(f"--filter needs {wanted} after {column} {operator}, not {value!r}")
    return Condition(column, operator, tuple(map(_plain, value if several else [value])))


def _plain(value: Any) -> Any:
    if isinstance(value, pa.Scalar):
        return value.as_py()
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def _malformed(given: Any) -> InputError:
    return InputError(
        "filters must be a list of (column, operator, value), or a list of such lists of which "
        f"any may hold; it has {given!r}"
    )


def _for_column(value: Any, kind: pa.DataType) -> Any:
    """A time without a zone is in the column's."""
    types = pa.types
    if value is None:
        return None
    if types.is_timestamp(kind) or types.is_date(kind):
        import pandas as pd

        if isinstance(value, Real) or (isinstance(value, str) and not _DATE.fullmatch(value)):
            raise ValueError(value)
        time, zone = pd.Timestamp(value), getattr(kind, "tz", None)
        if types.is_date(kind) and time == time.normalize():
            return time.date()
        return time.tz_localize(zone) if zone and time.tz is None else time
    if types.is_string(kind) or types.is_large_string(kind):
        return str(value)
    if types.is_decimal(kind):
        return Decimal(str(value))
    if types.is_boolean(kind):
        return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
    if isinstance(value, str) and (types.is_integer(kind) or types.is_floating(kind)):
        value = int(value) if value.lstrip("+-").isdecimal() else float(value)
    if types.is_time(kind) and isinstance(value, str):
        return dt.time.fromisoformat(value)
    return float(value) if types.is_floating(kind) else value
