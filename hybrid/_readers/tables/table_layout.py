"""Which columns of a typed table are read, and how their rows become edges."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._ids import is_text
from gimv._readers import DIRECTION_KEY
from gimv._readers.common import column_names, roles
from gimv._readers.common.columns import are_missing, take, to_array, to_ends, to_weights
from gimv._readers.common.filters import Filter
from gimv._readers.common.source import (
    ASSUMED,
    BATCH_EDGES,
    Facts,
    Reading,
    Request,
    Scanned,
    Shape,
    batch_edges,
    side_names,
)
from gimv._readers.common.values import BadValueError, as_integers
from gimv.tasks.arrays import HostArray
from gimv.tasks.building.batches import Batch, Intake
from gimv.tasks.errors import InputError
from gimv.tasks.messages import warn

TEXT_BATCH_EDGES = 1 << 17  # hashing is slow enough that a table of a few million needs every core
TEXT_BYTES_PER_EDGE = 256  # where the length of the ids is not known
_ROLES = "source", "destination", "weight"
Label = Callable[[int], Any]  # of a row, for messages


@dataclass(frozen=True)
class Layout:
    """The columns to read: the source, the destination, perhaps the weight, then the filters'."""

    where: str
    positions: tuple[int, ...]
    names: tuple[Any, ...]
    used: int  # 3 with a weight, or else 2
    filters: Filter | None
    filtered: dict[Any, int]  # the place among these of each column that the filters name
    drop_missing: bool
    integer_ids: bool  # as asked
    summed: bool  # batches land in any order, which can change a sum's last bits
    spare: tuple[str, ...]
    doubt: str | None
    directed: bool | None = None

    @classmethod
    def of(
        cls, names: Sequence[Any], numeric: Sequence[bool], request: Request, where: str
    ) -> "Layout":
        chosen = roles.assign(names, len(names), request, where)
        used = [each for each in (chosen.src, chosen.dst, chosen.weight) if each is not None]
        positions = tuple(dict.fromkeys([*used, *chosen.filtered.values()]))
        spare = (
            str(name)
            for index, name in enumerate(names)
            if numeric[index] and index not in used and column_names.could_be_length(name)
        )
        return cls(
            where,
            positions,
            tuple(names[each] for each in positions),
            len(used),
            request.filters,
            {name: positions.index(each) for name, each in chosen.filtered.items()},
            request.drop_missing,
            request.id_type == "integer",
            request.duplicates == "sum",
            () if request.unweighted or len(used) > 2 else tuple(spare),
            chosen.doubt,
        )

    @classmethod
    def of_schema(cls, schema: pa.Schema, request: Request, where: str) -> "Layout":
        said = {b"true": True, b"false": False}.get((schema.metadata or {}).get(DIRECTION_KEY, b""))
        tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
        numeric = [any(test(kind) for test in tests) for kind in schema.types]
        return replace(cls.of(schema.names, numeric, request, where), directed=said)

    def shape(self, format: str, entries: int, request: Request) -> Shape:
        if not entries and request.vertices is None:
            raise InputError(f"{self.where} has no edges")
        if self.doubt:
            warn(self.doubt)
        weights = f"column {self.names[2]!r}" if self.used > 2 else None
        why = ASSUMED if self.directed is None else "the schema says so"
        note = f"edges go from column {self.names[0]!r} to column {self.names[1]!r}"
        sides = side_names(self.names) if request.bipartite else None
        reading = Reading(format, why, weights, (note,), sides=sides, spare=self.spare)
        return Shape(reading, self.directed is not False, ends=self.names[:2])

    def batch_rows(
        self, intake: Intake, kinds: Sequence[Any], text_bytes: int = TEXT_BYTES_PER_EDGE
    ) -> int:
        """For ids of these Arrow types or pandas dtypes. Each batch converts a whole dictionary."""
        if all(map(_is_integer, kinds)):
            return batch_edges(intake)
        few = self.summed or any(str(kind).startswith(("dictionary", "category")) for kind in kinds)
        return intake.context.piece(BATCH_EDGES if few else TEXT_BATCH_EDGES, text_bytes)

    def add(self, intake: Intake, columns: Sequence[Any], label: Label) -> Facts:
        """Some rows of the layout's columns, from pandas or Arrow."""
        facts, rows = Facts(), None
        if self.filters or self.drop_missing:
            try:
                rows = self._kept(columns, facts)
            except BadValueError as error:
                raise InputError(f"{self.where}, row {label(error.row)}: {error.cause}") from None
            if not len(rows):
                return facts
            columns = [take(column, rows) for column in columns[: self.used]]
        converted = []
        for column, name, role in zip(columns[: self.used], self.names, _ROLES, strict=False):
            try:
                converted.append(self._converted(column, role))
            except BadValueError as error:
                row = label(error.row if rows is None else int(rows[error.row]))
                raise InputError(
                    f"{self.where}, row {row}, column {name!r}: {error.cause}"
                ) from None
        intake.add(Batch(*converted))
        return replace(facts, entries=len(columns[0]))

    def scanned(self, added: Iterable[Facts]) -> list[Scanned]:
        total = Facts(found=self)
        for facts in added:
            total.add(facts)
        return [Scanned(self.where, total)]

    def _kept(self, columns: Sequence[Any], facts: Facts) -> HostArray:
        kept = np.ones(len(columns[0]), np.bool_)
        if self.filters:
            kept = self.filters.keeps(
                lambda name: to_array(columns[self.filtered[name]]), len(kept)
            )
            facts.filtered = len(kept) - int(kept.sum())
        if self.drop_missing:
            missing = kept & (are_missing(columns[0]) | are_missing(columns[1]))
            facts.missing, kept = int(missing.sum()), kept & ~missing
        return np.flatnonzero(kept)

    def _converted(self, column: Any, role: str) -> Any:
        if role == "weight":
            return to_weights(column, role)
        ids = to_ends(column, role)
        spelled = self.integer_ids and isinstance(ids, pa.Array) and is_text(ids)
        return as_integers(ids, role) if spelled else ids


def _is_integer(kind: Any) -> bool:
    """Of an Arrow type or a pandas dtype."""
    return bool(pa.types.is_integer(kind) if isinstance(kind, pa.DataType) else kind.kind in "iu")
