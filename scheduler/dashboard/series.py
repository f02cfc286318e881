"""The columns that the page's charts are drawn from. Pure."""

import math
from typing import Any

import numpy as np

from gimv.scheduler.dashboard.history import Story
from gimv.scheduler.dashboard.workers import colours

Columns = dict[str, Any]
MARKS = {"rebalance": "#39424f", "failure": "#d6382e"}
TOLERANCE = {"tolerance": "#2e9e5b"}


def applicable(story: Story) -> set[str]:
    """The charts that have a line to draw, and say something by it."""
    if not (story.call and story.latest):
        return set()
    iterates = story.latest["iterates"]
    converges = iterates and story.call["tolerance"] is not None
    has_curve = len(curve(story)["step"]) > 1
    wanted = {
        "residual": converges and has_curve,
        "frontier": not iterates and has_curve,
        "throughput": converges and any(len(laps) > 2 for laps in story.laps.values()),
        "shares": len(story.changes) > 1 and len(story.workers) > 1,
    }
    return {name for name, applies in wanted.items() if applies}


def curve(story: Story) -> Columns:
    """What a logarithmic axis can show."""
    points = sorted(point for point in story.curve.items() if 0 < point[1] < math.inf)
    step, value = np.array(points, float).reshape(-1, 2).T.copy()
    return {"step": step, "value": value}


def tolerance(story: Story) -> Columns:
    """A level line under the whole curve."""
    level = story.call["tolerance"] if story.call else None
    steps = [min(story.curve), max(story.curve)] if story.curve and level else []
    return {"step": steps, "value": [level] * len(steps)}


def key(story: Story, chart: str) -> dict[str, str]:
    """The colours of a chart's dashed lines."""
    if chart in ("residual", "frontier"):
        return TOLERANCE if chart == "residual" else {}
    return {mark.kind: MARKS[mark.kind] for mark in story.marks}


def throughput(story: Story) -> Columns:
    """A line for each worker: its arcs over the time that it is busy with them.

    A line breaks where its worker had no blocks.
    """
    lines = _lines(story)
    for address in colours(story):
        points: list[tuple[float, float]] = []
        idle = [
            epoch["at"]
            for epoch in story.changes
            if not any(each["address"] == address and each["arcs"] for each in epoch["workers"])
        ]
        for lap in story.laps.get(address, ()):
            if lap["arcs"] and (busy := lap["compute"] + lap["copy"]):
                points.append((lap["at"], lap["arcs"] / busy))
        points = sorted([*points, *((at, math.nan) for at in idle)])
        xs, ys = np.array(points, float).reshape(-1, 2).T.copy()
        lines["xs"].append(xs)
        lines["ys"].append(ys)
    return lines


def shares(story: Story) -> Columns:
    """A band for each worker, stacked. They end when the last work was reported."""
    bands = _lines(story)
    starts = [epoch["at"] for epoch in story.changes]
    xs = np.repeat([*starts, max([*starts, story.worked_until])], 2)[1:-1]
    fractions = [
        {each["address"]: each["arcs"] / max(epoch["arcs"], 1) for each in epoch["workers"]}
        for epoch in story.changes
    ]
    below = np.zeros(len(xs))
    for address in colours(story):
        above = below + np.repeat([each.get(address, 0.0) for each in fractions], 2)
        bands["xs"].append(np.r_[xs, xs[::-1]])
        bands["ys"].append(np.r_[above, below[::-1]])
        below = above
    return bands


def marks(story: Story) -> Columns:
    return {
        "at": [mark.at for mark in story.marks],
        "name": [mark.text for mark in story.marks],
        "colour": [MARKS[mark.kind] for mark in story.marks],
        "width": [2.5 if mark.kind == "failure" else 1 for mark in story.marks],
    }


def _lines(story: Story) -> Columns:
    by_address = colours(story)
    names = [story.workers[address]["name"] for address in by_address]
    return {"xs": [], "ys": [], "name": names, "colour": list(by_address.values())}
