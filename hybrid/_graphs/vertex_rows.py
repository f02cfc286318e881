"""Matches the rows of a result's table with the vertices of a graph, perhaps another one."""

import numpy as np
import pyarrow as pa

from gimv._ids import Ids
from gimv._readers.common.values import one_array
from gimv._sides import SidedIds
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import as_numpy, as_texts, pc
from gimv.tasks.errors import InputError


def ranks_of_rows(ids: Ids, table: pa.Table, role: str, value: str) -> HostArray:
    """Of a table like a result's, with one ``value``. It is -1 for an id that the graph lacks."""
    if (keys := table.column_names[:-1]) not in (["vertex"], ["vertex", "side"]):
        raise InputError(
            f"{role} must have a vertex and one {value} in each row, and has the columns "
            + ", ".join(table.column_names)
        )
    vertices = one_array(table["vertex"])
    if "side" not in keys:
        return ids.locate(vertices, role)
    if not isinstance(ids, SidedIds):
        raise InputError(f"{role} has sides, and the graph has none; read it with --bipartite")
    ranks, sides = np.full(len(table), -1), one_array(table["side"]).cast(pa.large_string())
    for side, name in enumerate(as_texts(ids.sides)):
        rows = pc.indices_nonzero(pc.equal(sides, name))
        ranks[as_numpy(rows)] = ids._find_on(side, vertices.take(rows))
    return ranks
