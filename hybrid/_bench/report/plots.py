"""The plots of one run's results."""

import math
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from gimv._bench.catalog import TIMED, TOOLS
from gimv._bench.report.tables import TITLES, comparable, number
from gimv._display.text import printable

Entry = dict[str, Any]  # the results for one graph
Series = dict[str, dict[int, float]]  # by contender, then by arcs
OWN = {"gimv gpu": "s", "gimv hybrid": "D"}
COLOURS = {
    "cusparse": "tab:green",
    "cugraph": "tab:olive",
    "scipy": "tab:blue",
    "networkit": "tab:orange",
    "igraph": "tab:purple",
    "graphblas": "tab:cyan",
    "duckdb": "tab:brown",
    "spark": "tab:pink",
    "gimv gpu": "tab:red",
    "gimv hybrid": "tab:gray",
}


def figures(entries: list[Entry]) -> Iterator[tuple[str, Figure]]:
    """Each with a name for its file. Those with nothing to show are left out."""
    drawn = {each: _times(entries, each) for each in TIMED}
    drawn |= {"resident": _resident(entries), "repay": _repay(entries)}
    return ((name, figure) for name, figure in drawn.items() if figure)


def crossovers(ours: dict[int, float], theirs: dict[int, float]) -> list[tuple[float, float]]:
    """Where two lines meet, between sizes that both were measured at, on logarithmic axes."""
    found = []
    for small, large in pairwise(sorted(ours.keys() & theirs.keys())):
        before, after = (math.log(ours[size] / theirs[size]) for size in (small, large))
        if before * after < 0:
            part = before / (before - after)
            time = ours[small] * (ours[large] / ours[small]) ** part
            found.append((small * (large / small) ** part, time))
    return found


def _style(name: str) -> dict[str, Any]:
    if name in TOOLS:
        tool, _, variant = name.partition("-")
        shape = {"marker": "v", "linestyle": "--"} if variant else {"marker": "^"}
        return {"color": COLOURS[tool], "linewidth": 1.2, **shape}
    return {"color": COLOURS.get(name, "black"), "marker": OWN.get(name, "o"), "linewidth": 2.4}


def _label(entry: Entry) -> str:
    """Escaped, so that no name is taken for a formula."""
    name = printable(Path(entry["graph"]).name)
    return (name if len(name) <= 30 else name[:29] + "…").replace("$", r"\$")


def _logarithmic(ax: Any, which: str, label: str) -> None:
    getattr(ax, f"set_{which}scale")("log")
    axis = getattr(ax, f"{which}axis")
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    axis.set_minor_formatter(NullFormatter())
    axis.set_label_text(label)
    ax.grid(alpha=0.25)


def _dots(ax: Any, graphs: list[tuple[Entry, dict[str, float]]]) -> None:
    """Each contender has its own height in a row, so that equal values hide none."""
    names = list(dict.fromkeys(name for _, values in graphs for name in values))
    for place, (_, values) in enumerate(graphs):
        for name, value in values.items():
            height = place + 0.7 * ((names.index(name) + 0.5) / len(names) - 0.5)
            ax.plot(value, height, **_style(name) | {"linestyle": ""}, alpha=0.85)
    ax.set_yticks(range(len(graphs)), [_label(entry) for entry, _ in graphs])
    ax.set_ylim(len(graphs) - 0.5, -0.5)


def _legend(figure: Figure, names: list[str], *more: Line2D) -> None:
    handles = [Line2D([], [], label=name, **_style(name)) for name in dict.fromkeys(names)]
    figure.legend(handles=[*handles, *more], loc="outside right center", frameon=False)


def _times(entries: list[Entry], measure: str) -> Figure | None:
    """Lines against size for each generated family, and dots for the other graphs."""
    unit, scale = ("seconds, start-up included", 1.0) if measure == "file" else ("ms a call", 1e3)
    timed = [(entry, rows) for entry in entries if (rows := comparable(entry, measure))]
    if not timed:
        return None
    if measure == "pagerank":
        unit = f"ms an iteration, over a call of {timed[0][1][0]['units']}"
    families: dict[str, Series] = {}
    for entry, rows in timed:
        for row in rows:
            line = families.setdefault(entry["family"], {}).setdefault(row["name"], {})
            line[row["arcs"]] = scale * median(row["seconds"])
    families = {
        name: series
        for name, series in families.items()
        if name != "files" and max(map(len, series.values())) > 1
    }
    others = [
        (entry, {row["name"]: scale * median(row["seconds"]) for row in rows})
        for entry, rows in sorted(timed, key=lambda each: each[0]["arcs"])
        if entry["family"] not in families
    ]
    heights = [3.6] * bool(families) + [0.9 + 0.25 * len(others)] * bool(others)
    figure = Figure((10, max(sum(heights), 3) + 0.5), layout="constrained")
    figure.suptitle(TITLES[measure])
    parts = figure.add_gridspec(len(heights), max(len(families), 1), height_ratios=heights)
    crossed = False
    for column, (name, series) in enumerate(families.items()):
        ax = figure.add_subplot(parts[0, column], title=printable(name).replace("$", r"\$"))
        crossed |= _lines(ax, series)
        _logarithmic(ax, "x", "millions of arcs")
        _logarithmic(ax, "y", unit)
    if others:
        _dots(ax := figure.add_subplot(parts[-1, :]), others)
        _logarithmic(ax, "x", unit)
    ring = Line2D([], [], label="crossover", **_RING)
    _legend(figure, [row["name"] for _, rows in timed for row in rows], *[ring] * crossed)
    return figure


_RING: dict[str, Any] = {"marker": "o", "ms": 11, "mfc": "none", "color": "black", "ls": ""}


def _lines(ax: Any, series: Series) -> bool:
    """Rings mark where gimv's fastest way meets each tool, and where its GPU meets its CPU."""
    fastest: dict[int, float] = {}
    for name, line in series.items():
        sizes = sorted(line)
        ax.plot([size / 1e6 for size in sizes], [line[size] for size in sizes], **_style(name))
        if name not in TOOLS:
            fastest |= {size: min(line[size], fastest.get(size, math.inf)) for size in line}
    pairs = [(fastest, line) for name, line in series.items() if name in TOOLS]
    pairs.append((series.get("gimv gpu", {}), series.get("gimv cpu", {})))
    rings = [each for pair in pairs for each in crossovers(*pair)]
    for size, time in rings:
        ax.plot(size / 1e6, time, **_RING)
    return bool(rings)


def _resident(entries: list[Entry]) -> Figure | None:
    lines = [
        (entry, sorted((100 * each["fraction"], each["gain"]) for each in points))
        for entry in entries
        if (points := [each for each in entry["resident"] if not each["problem"]])
    ]
    if not lines:
        return None
    figure = Figure((10, 4), layout="constrained")
    figure.suptitle(TITLES["resident"])
    ax = figure.subplots()
    for index, (entry, points) in enumerate(lines):
        colour = colormaps["tab10"](index % 10)
        ax.plot(*zip(*points, strict=True), marker="o", color=colour, label=f" {_label(entry)}")
    ax.axhline(1, color="gray", linewidth=1)
    ax.set(xlabel="% of the blocks resident on the GPU", ylabel="hybrid's speed-up", xlim=(0, 103))
    ax.grid(alpha=0.25)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _repay(entries: list[Entry]) -> Figure | None:
    """A pair that never repays is drawn in a column of its own, at the right."""
    gpu = [(e, {r["name"]: r for r in e["repay"] if r["against"] == "gimv cpu"}) for e in entries]
    tools = [(e, {r["against"]: r for r in e["repay"] if r["against"] in TOOLS}) for e in entries]
    panels = {
        title: sorted(found, key=lambda each: each[0]["arcs"])
        for title, graphs in {
            "a GPU against gimv's CPU": gpu,
            "gimv against each tool": tools,
        }.items()
        if (found := [each for each in graphs if each[1]])
    }
    if not panels:
        return None
    heights = [1.1 + 0.25 * len(graphs) for graphs in panels.values()]
    figure = Figure((10, max(sum(heights), 2.5) + 0.5), layout="constrained")
    figure.suptitle(TITLES["repay"])
    axes = figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0]
    for ax, (title, graphs) in zip(axes, panels.items(), strict=True):
        most = max(each["iterations"] or 1 for _, pairs in graphs for each in pairs.values())
        powers = range(len(str(most)) + 2)
        never = 10 ** powers[-1]
        counts = [
            (entry, {name: _place(each["iterations"], never) for name, each in pairs.items()})
            for entry, pairs in graphs
        ]
        _dots(ax, counts)
        ax.set(title=title, xlabel="PageRank iterations", xscale="log", xlim=(0.7, 1.5 * never))
        labels = ["at once", *(f"{10**power:,}" for power in powers[1:-1]), "never"]
        ax.set_xticks([10**power for power in powers], labels)
        ax.minorticks_off()
        ax.grid(alpha=0.25)
    _legend(figure, [name for each in panels.values() for _, pairs in each for name in pairs])
    return figure


def _place(iterations: int | None, never: int) -> float:
    return never if iterations is None else max(iterations, 1)
