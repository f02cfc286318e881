"""Draws a small graph, with its vertices coloured and sized by results."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gimv._built_graph import BuiltGraph
from gimv._display import pictures
from gimv._display.layout import layout
from gimv._display.text import shortened
from gimv._graphs.vertex_rows import ranks_of_rows
from gimv._results.result import Labels, Listing, Result
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import InputError

MOST_VERTICES, MOST_EDGES = 2_000, 100_000
MOST_NAMED = 60  # vertices, for all to have their ids beside them
NAMED_BY_SIZE = 10  # in a larger graph
MOST_ARROWS = 1_000
INK = 12_000  # square points, of all the marks together
GREY = "0.75"


class _Values(NamedTuple):
    name: str
    values: pd.Series  # by rank, with gaps
    are_groups: bool


class Drawing:
    """All that can be refused is, before anything is drawn."""

    def __init__(self, graph: BuiltGraph, color: Any, size: Any) -> None:
        if graph.vertices > MOST_VERTICES or graph.edges > MOST_EDGES:
            raise InputError(
                f"a drawing holds at most {MOST_VERTICES:,} vertices and {MOST_EDGES:,} edges, and "
                f"the graph has {graph.vertices:,} and {graph.edges:,}; draw a part, such as "
                "graph.subgraph(gimv.pagerank(graph).top(200))"
            )
        self._graph = graph
        self._color = None if color is None else _values(graph, color, "color")
        self._size = None if size is None else _values(graph, size, "size")
        if self._size and self._size.are_groups:
            raise InputError(f"size must be numbers, and {self._size.name} holds labels")
        if color is None and graph._sides:
            self._color = _Values("side", graph._ids.columns()["side"].to_pandas(), True)

    def __call__(self, ax: Any) -> None:
        stored, vertices = self._graph._stored, self._graph.vertices
        offsets, columns, _ = stored.outgoing
        src, dst = stored.rank[: len(offsets) - 1].repeat(np.diff(offsets)), stored.rank[columns]
        drawn = src != dst if self._graph.directed else src < dst
        places = layout(vertices, src[drawn], dst[drawn])
        self._edges(places[src[drawn]], places[dst[drawn]], ax)
        areas = np.full(vertices, min(INK / vertices, 100.0))
        named = np.arange(vertices if vertices <= MOST_NAMED else 0)
        if self._size:
            sizes = self._size.values.fillna(0).clip(lower=0).to_numpy()
            sizes = sizes / (sizes.max() or 1)
            areas = np.maximum(areas / 5, 9) + np.maximum(4 * areas, 150) * sizes
            named = named if len(named) else np.argsort(-sizes, kind="stable")[:NAMED_BY_SIZE]
        self._vertices(places, areas, ax)
        for rank, name in zip(named, self._graph._ids.names(named).to_pylist(), strict=True):
            beside, at = (areas[rank] ** 0.5 / 2,) * 2, (places[rank].real, places[rank].imag)
            text = ax.annotate("", at, beside, textcoords="offset points", fontsize="x-small")
            pictures.write(text, shortened(str(name), pictures.LONGEST_NAME))
        title = f"{vertices:,} vertices and {self._graph.edges:,} edges"
        title += f", sized by {self._size.name}" if self._size else ""
        pictures.write(ax.set_title("", fontsize="medium"), title)
        ax.set_aspect("equal", "datalim")
        ax.set_axis_off()

    def _edges(self, starts: HostArray, ends: HostArray, ax: Any) -> None:
        from matplotlib.collections import LineCollection

        faint = float(np.clip(20 / (len(starts) + 1) ** 0.5, 0.05, 0.6))
        segments = np.column_stack([starts, ends]).view(np.float64).reshape(-1, 2, 2)
        lines = LineCollection(list(segments), color="0.3", alpha=faint, linewidth=0.6, zorder=1)
        lines.set_rasterized(len(starts) > pictures.MOST_MARKS)
        ax.add_collection(lines)
        if self._graph.directed and 0 < len(starts) <= MOST_ARROWS:
            at, way = starts + 0.6 * (ends - starts), np.exp(1j * np.angle(ends - starts))
            head = {"units": "inches", "scale": 14, "width": 0.014, "pivot": "middle"}
            ax.quiver(at.real, at.imag, way.real, way.imag, color="0.3", alpha=faint, **head)

    def _vertices(self, places: HostArray, areas: HostArray, ax: Any) -> None:
        def scatter(rows: Any, **style: Any) -> Any:
            at = places[rows]
            style |= {"edgecolors": "white", "linewidths": 0.3, "zorder": 2}
            return ax.scatter(at.real, at.imag, areas[rows], **style)

        if self._color is None:
            scatter(slice(None))
            return
        name, values, are_groups = self._color
        if not are_groups:
            known = values.notna().to_numpy()
            scatter(~known, color=GREY)
            bar = ax.figure.colorbar(scatter(known, c=values[known]), ax=ax, shrink=0.7)
            pictures.write(bar.ax.set_ylabel(""), name)
            return
        colors = [f"C{index}" for index in range(10) if index != 7]  # that one is grey
        groups = values.value_counts().index[: len(colors)].tolist()
        marks = [
            scatter((values == group).to_numpy(), color=color)
            for group, color in zip(groups, colors, strict=False)
        ]
        if (others := ~values.isin(groups).to_numpy()).any():
            marks, groups = [*marks, scatter(others, color=GREY)], [*groups, "others"]
        pictures.legend(ax, marks, groups, name)
        for mark in ax.get_legend().legend_handles:
            mark.set_sizes([40])


def _values(graph: BuiltGraph, given: Any, role: str) -> _Values:
    """Of this graph or of one that it is a part of."""
    if isinstance(given, Result) and not isinstance(given, Listing):
        name, keys = given._column, ["vertex", "side"][: 1 + bool(given._ids.sides)]
        table = given.to_arrow().select([*keys, name])
        ranks = ranks_of_rows(graph._ids, table, role, "value")
        values = pd.Series(table[name].filter(ranks >= 0).to_pylist())
    elif hasattr(given, "items") and getattr(given, "ndim", 1) == 1:
        name, pairs = str(getattr(given, "name", None) or "value"), graph._ids.pairs(given)
        ranks = graph._ids.locate([vertex for vertex, _ in pairs], role)
        values = pd.Series([pairs[row][1] for row in np.flatnonzero(ranks >= 0)])
        values = values.where(values.notna(), np.nan).infer_objects()  # pd.NA leaves them objects
    else:
        raise InputError(
            f"{role} must be a result with a row for each vertex, or a mapping or Series from id "
            f"to value, not this {type(given).__name__}"
        )
    if values.isna().all():
        raise InputError(f"{role} has a value for no vertex of the graph")
    are_groups = isinstance(given, Labels) or values.dtype.kind not in "iuf"
    values = values.astype(object) if are_groups else values.astype(float).where(np.isfinite)
    values = values.set_axis(ranks[ranks >= 0])
    return _Values(
        name, values[~values.index.duplicated()].reindex(range(graph.vertices)), are_groups
    )
