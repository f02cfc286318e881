"""The options that change edges from any source, and the account of what was left out."""

import threading
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gimv._readers.common.source import Facts, Request, Scanned, Shape, Source
from gimv._readers.common.values import BadValueError, as_integers
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_numpy, pc
from gimv.tasks.building.batches import Batch, Intake, Part, as_text, divided
from gimv.tasks.errors import InputError
from gimv.tasks.graph.edges import Generated
from gimv.tasks.messages import warn

_LOOPS = ""  # in place of a file's name


def cleaned(source: Source, request: Request) -> Source:
    drop_loops = request.drop_self_loops and not (request.bipartite or source.bipartite)

    def conclude(facts: dict[str, Facts]) -> Shape:
        loops = facts.pop(_LOOPS, Facts()).loops
        missing = sum(each.missing for each in facts.values())
        filtered = sum(each.filtered for each in facts.values())
        notes = [
            f"left out {count:,} {what}{'s' * (count != 1)}{why}"
            for count, what, why in [
                (missing, "row", " with a missing end"),
                (filtered, "row", " by the filters"),
                (loops, "self-loop", ""),
            ]
            if count
        ]
        if (missing or filtered) and not any(each.entries for each in facts.values()):
            raise InputError(f"no edge is left: gimv {' and '.join(notes)}")
        shape = source.conclude(facts)
        if request.id_type == "text" and shape.ids is not None:
            raise InputError("--id-type text does not apply to a graph that numbers its vertices")
        if missing:
            warn(notes[0])
        return replace(shape, reading=replace(shape.reading, notes=(*shape.reading.notes, *notes)))

    parts = source.parts
    if (drop_loops or request.id_type) and not isinstance(parts, Generated):
        parts = [_CleanedPart(part, request.id_type, drop_loops) for part in parts]
    return replace(source, parts=parts, conclude=conclude)


@dataclass(frozen=True)
class _CleanedPart:
    part: Part
    id_type: str | None
    drop_loops: bool

    def __call__(self, intake: Intake, *given: Any) -> list[Scanned]:
        cleaner = _Cleaner(intake, self.id_type, self.drop_loops)
        return [*self.part(cleaner, *given), Scanned(_LOOPS, Facts(loops=cleaner.loops))]

    def divided(self, count: int) -> list[Part]:
        return [replace(self, part=piece) for piece in divided(self.part, count)]


class _Cleaner(Intake):
    def __init__(self, inner: Intake, id_type: str | None, drop_loops: bool) -> None:
        super().__init__(inner.context, inner.folder)
        self._inner, self._id_type, self._drop_loops = inner, id_type, drop_loops
        self._counting = threading.Lock()
        self.loops = 0

    def on_side(self, side: int | str) -> Intake:
        return _Cleaner(self._inner.on_side(side), self._id_type, drop_loops=False)

    def add(self, batch: Batch) -> None:
        batch = batch._replace(src=self._typed(batch.src), dst=self._typed(batch.dst))
        if self._drop_loops and batch.dst is not None and (loops := _are_loops(batch)).any():
            with self._counting:
                self.loops += int(loops.sum())
            self._inner.add(Batch(_rows(batch.src, loops)))  # its vertex stays
            batch = Batch(*(_rows(column, ~loops) for column in batch[:3]))
        self._inner.add(batch)

    def _typed(self, ids: Any) -> Any:
        if ids is None or self._id_type is None:
            return ids
        if self._id_type == "text":
            return as_text(np.ascontiguousarray(ids) if isinstance(ids, np.ndarray) else ids)
        try:
            return ids if _are_integers(ids) else as_integers(ids, "id")
        except BadValueError as error:  # edge lists and tables have said where already
            raise InputError(error.cause) from None


def _are_integers(ids: Any) -> bool:
    return isinstance(ids, np.ndarray) or bool(pa.types.is_integer(ids.type))


def _are_loops(batch: Batch) -> HostArray:
    if not all(map(_are_integers, batch[:2])):
        return np.asarray(pc.equal(as_text(batch.src), as_text(batch.dst)))
    src, dst = (each if isinstance(each, np.ndarray) else as_numpy(each) for each in batch[:2])
    return np.asarray(src == dst)


def _rows(column: Any, mask: HostArray) -> Any:
    if column is None:
        return None
    return column[mask] if isinstance(column, np.ndarray) else column.filter(mask)
