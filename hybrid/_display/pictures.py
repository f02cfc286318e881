"""The pictures of results and reports. Each draws on the matplotlib axes that it is given last."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from gimv._display.counting import Bins, Extent, histogram, occurrences
from gimv._display.text import printable
from gimv.scheduler.running.report import Report
from gimv.tasks.arrays import HostArray
from gimv.tasks.arrow import pc

BINS = 60
SKEWED = 30  # a greater ratio between the ends of an axis makes it logarithmic
SKEWED_COUNTS = 300  # the same for counts, whose shape is better seen plain
MOST_LEVELS = 2000  # drawn one by one
MOST_NAMES = 10  # in a legend: the colours repeat after that
MOST_MARKS = 2000  # more are drawn as pixels, even in SVG and PDF
MOST_STEMS = 20  # so few dots are easily missed, above all a giant component's in a corner
LONGEST_NAME = 25  # in a legend
EVENTS = {"rebalance": "--", "retry": ":", "workers changed": "-."}


class Degrees(Protocol):
    def by_rank(self) -> HostArray: ...


def distribution(values: HostArray, name: str, ax: Any, things: str = "vertices") -> None:
    extent = Extent.of(values)
    skewed = extent.low >= 0 and extent.high > SKEWED * extent.least_positive
    if name in ("radius", "effective_radius", "clustering"):
        skewed = False
    if skewed and values.dtype.kind in "iu" and extent.high < 1 << 24:
        frequencies(values, name, things, ax)
        return
    shown = 0
    if extent.low <= extent.high:
        shown = _histogram(values, Bins.over(extent, BINS, log=skewed), extent.whole, ax)
    zeros = int(np.count_nonzero(values == 0)) if skewed and extent.low == 0 else 0
    note = _not_shown(zeros, "whose value is 0")
    note += _not_shown(len(values) - shown - zeros, "whose value is NaN, infinite or nearly so")
    _label(ax, f"Distribution of {name}{note}", name, things)


def frequencies(values: HostArray, name: str, things: str, ax: Any) -> None:
    _frequencies(*occurrences(values), name, things, ax)


def degree_table(table: pa.Table, ax: Any) -> None:
    degrees, counts = table["degree"].to_numpy(), table["vertices"].to_numpy()
    _frequencies(degrees[counts > 0], counts[counts > 0], "degree", "vertices", ax)


def distances(reached: HostArray, vertices: int, by_level: bool, ax: Any) -> None:
    extent = Extent.of(reached)
    bins = Bins.over(extent, MOST_LEVELS if by_level else BINS, log=False)
    _histogram(reached, bins, extent.whole, ax)
    title, x = ("Frontier by level", "level") if by_level else ("Distances", "distance")
    levels = round((bins.high - bins.low) / bins.count) if by_level else 1
    y = "vertices" if levels == 1 else f"vertices in each {levels:,} levels"
    _label(ax, title + _not_shown(vertices - len(reached), "not reached"), x, y)


def against_degree(scores: HostArray, in_degrees: Degrees, ax: Any) -> None:
    degrees = in_degrees.by_rank()
    across, up = Extent.of(degrees), Extent.of(scores)
    shown = 0
    if across.high > 0 and up.high > 0:
        x = Bins.over(across, BINS, log=across.high > SKEWED)
        y = Bins.over(up, BINS, log=up.high > SKEWED * up.least_positive)
        counts = histogram((degrees, x), (scores, y))
        shown = int(counts.sum())
        cells = np.ma.masked_equal(counts.T, 0)
        mesh = ax.pcolormesh(
            x.edges, y.edges, cells, norm="log", vmin=1, vmax=max(counts.max(), 10)
        )
        ax.figure.colorbar(mesh, ax=ax, label="vertices")
        _scale(ax, "x", log=x.log, whole=True)
        _scale(ax, "y", log=y.log)
    note = _not_shown(len(scores) - shown, "with an in-degree or a score of 0")
    _label(ax, f"Degree against PageRank{note}", "in-degree", "pagerank")


def walks(table: pa.Table, ax: Any) -> None:
    """Each source's rows are together, with its best first."""
    sources = pc.run_end_encode(table["source"].combine_chunks())
    ends, scores = [0, *sources.run_ends[:MOST_NAMES].to_pylist()], table["score"].to_numpy()
    lines, longest = [], max(np.diff(ends), default=0)
    for start, stop in pairwise(ends):
        places = np.unique(np.geomspace(1, stop - start, 200).round().astype(np.int64))
        lines += ax.plot(places, scores[start + places - 1], marker=".")
    legend(ax, lines, sources.values[:MOST_NAMES].to_pylist(), "source")
    _scale(ax, "x", log=longest > SKEWED, whole=True)
    _scale(ax, "y", log=True)
    note = _not_shown(len(sources.values) - len(lines), "more sources")
    _label(ax, f"Scores of each walk{note}", "place, from the best", "score")


def neighbourhood(pairs: Sequence[float], effective_diameter: float, ax: Any) -> None:
    ax.plot(pairs, marker="." if len(pairs) < BINS else "")
    mark = ax.axvline(effective_diameter, color="grey", linestyle="--")
    ax.legend([mark], [f"effective diameter {effective_diameter:.2f}"], loc="lower right")
    _scale(ax, "x", log=False, whole=True)
    _scale(ax, "y", log=True)
    _label(ax, "Pairs within each distance", "distance", "ordered pairs")


def convergence(report: Report, ax: Any) -> None:
    iterations, residuals = np.array(report._residuals).T
    drawn = np.isfinite(residuals) & (residuals > 0) & (residuals < 1e150)
    ax.plot(iterations[drawn], residuals[drawn], marker="." if len(drawn) < BINS else "")
    _scale(ax, "x", log=False, whole=True)
    _scale(ax, "y", log=bool(drawn.any()))
    note = ""
    if residuals[-1] == 0:
        note = f"\nthe residual was 0 at iteration {report.iterations:,}"
    _label(ax, f"Convergence of {report.algorithm}{note}", "iteration", "residual")


def split(report: Report, ax: Any) -> None:
    epochs = report.epochs
    times = np.cumsum([0, *(epoch.seconds for epoch in epochs)])
    names = list(dict.fromkeys(name for epoch in epochs for name in epoch.shares))
    shares = {name: np.array([each.shares.get(name, 0) for each in epochs]) for name in names}
    if len(names) > MOST_NAMES:
        names.sort(key=lambda name: -shares[name].sum())
        others = [shares.pop(name) for name in names[MOST_NAMES - 1 :]]
        shares[f"{len(others)} others"] = np.sum(others, axis=0)
    below, handles, labels = np.zeros(len(epochs)), [], list(shares)
    for share in shares.values():
        handles.append(ax.stairs(below + share, times, baseline=below, fill=True))
        below = below + share
    for reason, style in EVENTS.items():
        if at := [time for time, each in zip(times, epochs, strict=False) if each.reason == reason]:
            handles.append(ax.vlines(at, 0, 1, color="black", linestyle=style, linewidth=1))
            labels.append(reason)
    legend(ax, handles, labels)
    ax.set(xlim=(0, times[-1] or 1), ylim=(0, 1))
    ax.yaxis.set_major_formatter("{x:.0%}")
    _label(ax, f"Split of {report.algorithm} over time", "seconds", "share of the arcs")


def _frequencies(values: HostArray, counts: HostArray, name: str, things: str, ax: Any) -> None:
    """How often each integer occurs."""
    log, note = values[-1] > SKEWED, ""
    if log and not values[0]:
        note = _not_shown(int(counts[0]), "whose value is 0")
        values, counts = values[1:], counts[1:]
    [dots] = ax.plot(values, counts, "o", markersize=4, rasterized=len(values) > MOST_MARKS)
    if len(values) <= MOST_STEMS:
        ax.vlines(values, 0, counts, color=dots.get_color())
    _scale(ax, "x", log=log, whole=True)
    _scale(ax, "y", log=(tall := counts.max() > SKEWED_COUNTS), whole=True)
    ax.set_ylim(bottom=0.5 if tall else 0, auto=None)  # a later picture may need more room
    ax.grid(alpha=0.3)
    _label(ax, f"Distribution of {name}, up to {values[-1]:,}{note}", name, things)


def _histogram(values: HostArray, bins: Bins, whole: bool, ax: Any) -> int:
    """Returns how many values it shows."""
    counts = histogram((values, bins))
    ax.stairs(counts, bins.edges, fill=True)
    if whole and not bins.log and bins.count <= BINS:  # so that equal neighbours are not one slab
        heights = np.maximum(counts[:-1], counts[1:])
        ax.vlines(bins.edges[1:-1], 0, heights, color=ax.get_facecolor(), linewidth=1)
    log = counts.max() > SKEWED_COUNTS * counts[counts > 0].min()
    _scale(ax, "x", log=bins.log, whole=whole)
    _scale(ax, "y", log=log, whole=True)
    if log:
        ax.set_ylim(bottom=0.5, auto=None)  # so that a bin of one vertex has a height
    return int(counts.sum())


def _scale(ax: Any, axis: str, *, log: bool, whole: bool = False) -> None:
    if log:
        ax.set(**{f"{axis}scale": "log"})
    elif whole and getattr(ax, f"get_{axis}scale")() == "linear":
        ax.locator_params(axis, integer=True, min_n_ticks=1)


def _not_shown(count: int, which: str) -> str:
    return f"\nnot shown: {count:,} {which}" if count else ""


def _label(ax: Any, title: str, x: str, y: str) -> None:
    write(ax.set_title("", fontsize="medium"), title)
    write(ax.set_xlabel(""), x)
    write(ax.set_ylabel(""), y)


def legend(ax: Any, handles: list[Any], names: list[Any], title: str | None = None) -> None:
    """The names are set afterwards, because matplotlib may drop one that starts with ``_``."""
    blanks = [" "] * len(handles)
    box = ax.legend(handles, blanks, loc="upper left", bbox_to_anchor=(1, 1))
    if title:
        box.set_title(" ")
        write(box.get_title(), printable(title))
    for text, name in zip(box.get_texts(), names, strict=True):
        write(text, printable(str(name)))
        if len(full := text.get_text()) > LONGEST_NAME:  # addresses and URLs differ at the end
            half = LONGEST_NAME // 2
            text.set_text(f"{full[:half]}…{full[-half:]}")


def write(artist: Any, text: str) -> None:
    """As plain text. A letter that no font has is spelled as its code, and not left as a box."""
    from gimv._display.figure import family_with

    families = list(artist.get_fontfamily())
    for letter in sorted({each for each in text if not each.isascii()}):
        if (family := family_with(letter, tuple(families))) is None:
            text = text.replace(letter, ascii(letter)[1:-1])
        elif family not in families:
            families.append(family)
    artist.set(text=text, fontfamily=families, parse_math=False, usetex=False)
