"""The per-vertex arrays of a user's sweep program."""

from typing import Any

import numpy as np

from gimv._graphs.graph import Graph
from gimv._sides import SidedIds
from gimv.tasks.arrow import pc
from gimv.tasks.compiler.program import GraphArray, SparseArray
from gimv.tasks.errors import InputError

MAX_WIDTH = 32
OWN_ARRAYS = {
    "id": GraphArray.RANK,  # until `id_array` replaces it
    "in_degree": GraphArray.IN_DEGREE,
    "out_degree": GraphArray.OUT_DEGREE,
    "out_weight": GraphArray.OUT_WEIGHT,
}


def vertex_array(graph: Graph, given: Any, dtype: str, role: str) -> SparseArray:
    """Of one number for each vertex."""
    array = _by_rank(graph, given, dtype, role)
    if array.values.ndim != 1:
        raise InputError(
            f"{role} needs a number for each of the {graph.vertices:,} vertices, and has "
            f"{array.values.shape[1]} for each"
        )
    return array


def vertex_lanes(graph: Graph, given: Any, dtype: str, role: str) -> list[SparseArray]:
    """Of a number or a vector for each vertex: an array for each lane."""
    array = _by_rank(graph, given, dtype, role)
    if array.values.ndim == 1:
        return [array]
    if not 1 <= (width := array.values.shape[1]) <= MAX_WIDTH:
        raise InputError(f"{role} must have 1 to {MAX_WIDTH} numbers for each vertex, not {width}")
    return [SparseArray(array.ranks, np.ascontiguousarray(lane)) for lane in array.values.T]


def _by_rank(graph: Graph, given: Any, dtype: str, role: str) -> SparseArray:
    ranks: Any = slice(None)
    if hasattr(given, "iloc") and given.ndim == 2 and given.shape[1]:
        ids = [vertex for vertex, _ in graph._ids.pairs(given.iloc[:, 0])]
        ranks, given = graph._ids.ranks(ids, role), given.to_numpy()
    elif hasattr(given, "items"):
        pairs = graph._ids.pairs(given)
        ranks, given = (
            graph._ids.ranks([vertex for vertex, _ in pairs], role),
            [each for _, each in pairs],
        )
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError(f"{role} must have equally many numbers for each vertex") from None
    if values.ndim not in (1, 2) or (isinstance(ranks, slice) and len(values) != graph.vertices):
        raise InputError(
            f"{role} needs a number for each of the {graph.vertices:,} vertices, and has the "
            f"shape {values.shape}"
        )
    if values.dtype.kind not in "biuf":
        raise InputError(f"{role} must hold numbers, not {values.dtype}")
    with np.errstate(invalid="ignore", over="ignore"):
        held = values.astype(dtype)
    if "int" in dtype and (wrong := held != values).any():
        raise InputError(f"{role} has {values.flat[wrong.argmax()]}, which is no {dtype}")
    return SparseArray(ranks, held)


def id_array(graph: Graph, dtype: str) -> GraphArray | SparseArray:
    if graph._ids.are_text:
        raise InputError("v.id needs integer ids, and these are text; pass numbers in arrays")
    least, greatest = graph._ids.take(np.array([0, graph.vertices - 1])).to_pylist()
    if isinstance(ids := graph._ids, SidedIds):
        if (shared := ids.shared()) is not None:
            raise InputError(
                f"v.id cannot tell {' from '.join(f'{side}:{shared}' for side in ids.sides)}; "
                "pass numbers in arrays, such as numpy.arange(graph.vertices)"
            )
        least, greatest = pc.min_max(ids.all()).as_py().values()
    if "float" in dtype and max(-least, greatest) > 2 ** (np.finfo(dtype).nmant + 1):
        raise InputError(f"v.id is too large for {dtype} to hold exactly; use int64")
    if graph._ids.count_from(0):
        return GraphArray.RANK
    return vertex_array(graph, graph._ids.all().to_numpy(), dtype, "v.id")
