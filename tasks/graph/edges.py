"""What a graph is built from: edges that are listed, or a rule that generates them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from gimv.tasks.arrays import DeviceArray, Span

Duplicates = Literal["min", "max", "sum"]
IdKind = Literal["range", "integer", "text"]  # a range needs no table
GENERATORS = ("rmat", "uniform", "grid")  # kernels know a generator by its index here
NO_VERTEX = 0xFFFFFFFF  # both ends of a generated edge that is left out, being a loop

# Graph500's quadrant probabilities (0.57, 0.19, 0.19, 0.05), as running totals out of 2^16.
RMAT_A, RMAT_AB, RMAT_ABC = (round(total * 2**16) for total in (0.57, 0.76, 0.95))


class Chunk(NamedTuple):
    """Some edges on a device, their ends given by rank as uint32."""

    src: DeviceArray
    dst: DeviceArray
    weights: DeviceArray | None = None


class NumericRows(NamedTuple):
    """Text that a GPU can parse if it is plain: which field is which, and what divides them."""

    fields: int
    src: int
    dst: int
    weight: int | None
    marks: bytes  # two, which may be the same


class TextIntake(ABC):
    """An intake that can parse such text itself."""

    @abstractmethod
    def parse(self, descriptor: int, span: Span, rows: NumericRows) -> int | None:
        """Take these whole lines of a file, and return how many. None if they are not all plain."""


@dataclass(frozen=True)
class Generated:
    """Edge ``i`` is a pure function of ``i`` and these fields, the same on every device."""

    kind: str
    size: int  # the scale, or a grid's side
    factor: int = 16
    seed: int = 0
    weight_dtype: ClassVar[None] = None
    id_kind: ClassVar[IdKind] = "range"
    id_bytes: ClassVar[int] = 0
    first_side: ClassVar[None] = None

    @property
    def vertices(self) -> int:
        return self.size**2 if self.kind == "grid" else 1 << self.size

    @property
    def count(self) -> int:
        if self.kind == "grid":
            return 2 * self.size * (self.size - 1)
        return self.factor << self.size


@dataclass(frozen=True)
class Listed:
    """Edges between ranks, in the files ``src``, ``dst`` and ``weights`` of a scratch folder."""

    folder: str
    count: int
    vertices: int
    weight_dtype: str | None
    id_kind: IdKind
    id_bytes: int
    first_side: int | None = None  # as in the manifest
