"""Radii and diameters. `gimv.tasks.algorithms.radius` explains the method."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gimv._cluster import Cluster
from gimv._display import pictures, plots
from gimv._graphs.read import as_graph
from gimv._graphs.recording import recorded
from gimv._ids import Ids
from gimv._results.held import assemble
from gimv._results.report import Report
from gimv._results.result import Columns
from gimv._running import engine
from gimv.tasks.algorithms.radius import EFFECTIVE, Radius
from gimv.tasks.arrays import HostArray
from gimv.tasks.operators.sketches import STANDARD_ERROR


class Radii(Columns):
    """The result of `radius`."""

    def __init__(self, ids: Ids, values: HostArray, exact: bool, report: Report) -> None:
        pairs = np.array(report._findings["neighbourhood"])
        self.neighbourhood: list[float] = pairs.tolist()
        self.diameter = len(pairs) - 1
        self.effective_diameter = float(
            np.interp(EFFECTIVE * pairs[-1], pairs, np.arange(len(pairs)))
        )
        self.error = 0.0 if exact else STANDARD_ERROR
        summary = f"diameter {self.diameter}, effective diameter {self.effective_diameter:.2f}"
        if not exact:
            summary = (
                f"estimates: {summary}. Radii may be too low, and counts err by about "
                f"{self.error:.0%}"
            )
        columns: dict[str, HostArray] = {
            "radius": values["radius"].astype(np.int64),
            "effective_radius": values["effective_radius"],
        }
        super().__init__(ids, columns, "radius", replace(report, dtype="int64"), summary)

    def _pictures(self) -> dict[str, plots.Picture]:
        hops = partial(pictures.neighbourhood, self.neighbourhood, self.effective_diameter)
        return {**super()._pictures(), "neighbourhood": hops}


@recorded
def radius(graph: Any, *, exact: bool = False, cluster: Cluster | None = None) -> Radii:
    """How far each vertex is from what it reaches, in edges and following their direction.

    The result has the columns ``vertex``, ``radius`` (the greatest distance) and
    ``effective_radius`` (within which 90% lie, itself included; interpolated). It also has:

    - ``neighbourhood``: how many ordered pairs are within each distance, from 0.
    - ``diameter`` and ``effective_diameter``: the same two measures over all pairs.
    - ``error``: the relative standard error of each count, or 0.

    These are estimates from sketches, and a radius or the diameter can be too low but never too
    high. With ``exact`` they are not, but the time grows with the vertices times the edges.

    Examples
    --------
    >>> radius("grid:3", exact=True).diameter
    4
    """
    graph = as_graph(graph, cluster, Radius(exact).needs)
    spec = Radius(bool(exact))
    values, report = engine.run_algorithm(graph, spec, cluster, {"exact": spec.exact})
    return assemble(graph, values, lambda graph, values: Radii(graph._ids, values, exact, report))
