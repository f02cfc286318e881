"""What a graph is built from: edges that are listed, or a rule that generates them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from gimv.tasks.arrays import DeviceArray, HostArray
from gimv.tasks.folder import Folder
from gimv.tasks.threads import Pool

Duplicates = Literal["min", "max", "sum"]
GENERATORS = ("rmat", "uniform", "grid")  # kernels know a generator by its index here
NO_VERTEX = 0xFFFFFFFF  # both ends of a generated edge that is left out, being a loop

# Graph500's quadrant probabilities (0.57, 0.19, 0.19, 0.05), as running totals out of 2^16.
RMAT_A, RMAT_AB, RMAT_ABC = (round(total * 2**16) for total in (0.57, 0.76, 0.95))


class Chunk(NamedTuple):
    """Some edges on a device, their ends given by rank as uint32."""

    src: DeviceArray
    dst: DeviceArray
    weights: DeviceArray | None = None


@dataclass(frozen=True)
class Generated:
    """Edge ``i`` is a pure function of ``i`` and these fields, the same on every device."""

    kind: str
    size: int  # the scale, or a grid's side
    factor: int = 16
    seed: int = 0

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
    """Edges in host memory.

    With ``vertices``, the ends are ranks below it. Without, they are any int64 ids, and
    ``declared`` may add ids that no edge names.
    """

    src: HostArray
    dst: HostArray
    weights: HostArray | None = None
    vertices: int | None = None
    declared: HostArray | None = None

    @property
    def count(self) -> int:
        return len(self.src)


@dataclass(frozen=True)
class Spooled:
    """`Listed` edges put in a folder, for another process of this host to build from."""

    dtypes: dict[str, str]
    vertices: int | None

    @classmethod
    def write(cls, edges: Listed, folder: Folder, pool: Pool) -> "Spooled":
        dtypes = {}
        for name in ("src", "dst", "weights", "declared"):
            if (array := getattr(edges, name)) is not None:
                pool.copy(array, folder.allocate(f"edge-{name}", len(array), array.dtype, pool))
                dtypes[name] = np.dtype(array.dtype).name
        return cls(dtypes, edges.vertices)

    def take(self, folder: Folder) -> Listed:
        """Map the arrays and unlink their files."""
        arrays = {name: folder.open(f"edge-{name}", dtype) for name, dtype in self.dtypes.items()}
        for name in arrays:
            folder.remove(f"edge-{name}")
        return Listed(vertices=self.vertices, **arrays)
