"""Parses the rows of an edge list whose layout is known."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa

from gimv._files import text
from gimv._files.text import LineError
from gimv._ids import is_text
from gimv._readers.common.roles import Roles
from gimv._readers.common.source import Facts, Request
from gimv._readers.common.values import (
    MISSING,
    BadValueError,
    as_integers,
    first_true,
    missing_end,
    parse_ids,
    parse_numbers,
)
from gimv._readers.delimited.fields import Splitter
from gimv._readers.delimited.scanning import Add, Parser
from gimv._readers.delimited.tokens import Tokens, plain_pairs
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_arrow, as_numpy, as_texts, pc
from gimv.tasks.building.batches import Batch
from gimv.tasks.graph.edges import NumericRows

DIRECTIONS = frozenset({"directed", "undirected"})
ATTRIBUTES = re.compile(r"[ \t,;]\{('.*)?\}[ \t]*$")  # what NetworkX writes after each edge


@dataclass
class _Rows:
    columns: dict[int, pa.Array]
    lines: HostArray

    def drop(self, mask: HostArray) -> int:
        if count := int(np.count_nonzero(mask)):
            kept = np.flatnonzero(~mask)
            self.columns = {i: each.take(as_arrow(kept)) for i, each in self.columns.items()}
            self.lines = self.lines[kept]
        return count


@dataclass(frozen=True)
class EdgeRows(Parser):
    splitter: Splitter
    roles: Roles
    kind: int | None  # Gephi's Type column
    header: dict[
        int, str
    ]  # the names of the wanted columns, unless they could be an edge's numbers
    integer_ids: bool  # so far as the first rows show
    numbered: tuple[bool, bool]  # whether NA and the like, at each end, mean that it is missing
    decimal_comma: bool
    request: Request
    attribute: str | None = None  # the weight's key, if rows end in NetworkX's dictionaries

    @property
    def numeric(self) -> NumericRows | None:
        delimiter, roles = self.splitter.delimiter, self.roles
        special = self.kind is not None or self.attribute is not None or self.decimal_comma
        if special or not self._may_be_plain:
            return None
        marks = (delimiter * 2 if delimiter else " \t").encode()
        return NumericRows(self.splitter.fields, roles.src, roles.dst, roles.weight, marks)

    @property
    def _may_be_plain(self) -> bool:
        return self.integer_ids and self.splitter.delimiter != " " and not self.request.filters

    def parse(self, data: bytes, add: Add) -> Facts:
        marks: dict[str, int] = {}
        if self.attribute is not None:
            data, marks = self._without_attributes(data, self.attribute)
        batch, facts = self._parse_plain(data) or self._parse_any(data)
        facts.marks |= marks
        add(batch)
        return facts

    def _parse_plain(self, data: bytes) -> tuple[Batch, Facts] | None:
        """The fast way, for integer ids with no quotes. The other way words errors."""
        delimiter, roles = self.splitter.delimiter, self.roles
        if not self._may_be_plain:
            return None
        preamble = found[0] if (found := text.PREAMBLE.match(data)) else b""
        data, skipped = data[len(preamble) :], preamble.count(b"\n")
        if self.splitter.fields == 2 and (pairs := plain_pairs(data, delimiter)) is not None:
            rows = pairs.shape[1]
            return Batch(pairs[roles.src], pairs[roles.dst]), Facts(skipped + rows, rows)
        tokens = Tokens(data, delimiter)
        with suppress(LineError):
            columns = tokens.columns(self.splitter.fields)
            src, dst = tokens.plain(columns[roles.src]), tokens.plain(columns[roles.dst])
            if tokens.unusual or src is None or dst is None:
                return None
            kinds = set() if self.kind is None else _kinds(tokens.text(columns[self.kind]))
            if not kinds <= DIRECTIONS:  # the other way may trim one into shape
                return None
            weights = None
            if roles.weight is not None:
                weights = tokens.numbers(
                    columns[roles.weight], "weight", decimal_comma=self.decimal_comma
                )
            facts = Facts(skipped + tokens.lines, len(src), marks=dict.fromkeys(kinds, 1))
            return Batch(src, dst, weights), facts
        return None

    def _parse_any(self, data: bytes) -> tuple[Batch, Facts]:
        data, marks = text.decode(data)
        split, facts = self.splitter(data), Facts(data.count(b"\n"), marks=marks)
        rows = _Rows(dict(zip(self.splitter.wanted, split.columns, strict=True)), split.lines)
        if split.doubtful:
            marks["doubtful"] = split.doubtful
        try:
            self._drop_headers(rows, marks)
            if filters := self.request.filters:
                kept = filters.keeps(
                    lambda name: rows.columns[self.roles.filtered[name]],
                    len(rows.lines),
                    untyped=True,
                )
                facts.filtered = rows.drop(~kept)
            facts.missing = self._drop_missing(rows, marks)
            src, dst = (self._ids(rows.columns[end], role) for end, role in self._ends)
            weights = None
            if self.roles.weight is not None:
                column = rows.columns[self.roles.weight]
                weights = as_numpy(
                    parse_numbers(column, "weight", decimal_comma=self.decimal_comma)
                )
        except BadValueError as error:
            raise LineError(rows.lines[error.row], error.cause) from None
        texts = [each for each in (src, dst) if is_text(each)]
        if texts and self.integer_ids and not self.request.id_type:
            marks["text"] = int(rows.lines[min(map(_first_text, texts))])
        if self.kind is not None:
            marks |= dict.fromkeys(_kinds(rows.columns[self.kind]) & DIRECTIONS, 1)
        facts.entries = len(src)
        return Batch(src, dst, weights), facts

    @property
    def _ends(self) -> list[tuple[int, str]]:
        return [(self.roles.src, "source"), (self.roles.dst, "destination")]

    def _drop_headers(self, rows: _Rows, marks: dict[str, int]) -> None:
        """They come again when files are joined with cat."""
        if not self.header:
            return
        same = (pc.equal(rows.columns[i], as_texts([name])[0]) for i, name in self.header.items())
        if (row := first_true(repeated := reduce(pc.and_, same))) is None:
            return
        if not self.integer_ids and len(self.header) == 2:
            marks["like header"] = int(rows.lines[row])
        else:
            marks["header"] = int(rows.lines[row])
            rows.drop(np.asarray(repeated))

    def _drop_missing(self, rows: _Rows, marks: dict[str, int]) -> int:
        dropped, drop = 0, self.request.drop_missing
        for (end, role), numbered in zip(self._ends, self.numbered, strict=True):
            if not (numbered or drop):
                continue
            column = rows.columns[end]
            if (row := first_true(missing := pc.is_in(column, as_texts(MISSING)))) is None:
                continue
            if not drop:
                raise missing_end(row, role, column[row].as_py())
            if not numbered:
                empty = pc.is_in(column, as_texts([""]))
                if (row := first_true(pc.and_not(missing, empty))) is not None:
                    marks.setdefault("like missing", int(rows.lines[row]))
                missing = empty
            dropped += rows.drop(np.asarray(missing))
        return dropped

    def _ids(self, column: pa.Array, role: str) -> pa.Array:
        ids = parse_ids(column, role)
        return as_integers(ids, role) if self.request.id_type == "integer" and is_text(ids) else ids

    def _without_attributes(self, data: bytes, key: str) -> tuple[bytes, dict[str, int]]:
        """Put the weight in each dictionary's place: 1 if it has none, as in NetworkX."""
        data, marks = text.decode(data)
        weight = (
            rf"(?m)([ \t,;])\{{(?:.*, )?'{re.escape(key)}': (?:np\.\w+\()?([^,)}}]*).*\}}[ \t]*$"
        )
        piece = pa.array([data]).cast(pa.string())
        weighed = pc.replace_substring_regex(piece, weight, r"\1\2")
        marks |= {} if weighed.equals(piece) else {"weights": 1}
        plain = pc.replace_substring_regex(weighed, r"(?m)([ \t,;])\{('.*)?\}[ \t]*$", r"\11")
        return plain.cast(pa.binary())[0].as_py(), marks


def _kinds(column: pa.Array) -> set[str]:
    """Fields that were divided at any space or tab still have their quotes."""
    return set(pc.ascii_trim(pc.ascii_lower(pc.unique(column)), '"').to_pylist())


def _first_text(column: pa.Array) -> int:
    plain = pc.match_substring_regex(column, r"^(0|-?[1-9][0-9]{0,17})$")
    return first_true(pc.invert(plain)) or 0
