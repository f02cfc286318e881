"""The parts of the page that are HTML. Pure. Every text from an event is escaped.

They are small and mostly arithmetic, so Jinja2 templates would make them longer.
"""

import math
from html import escape
from statistics import median

from dask.utils import format_bytes, format_time

from gimv.scheduler.dashboard.events import EpochEvent, Member
from gimv.scheduler.dashboard.history import Story
from gimv.tasks.epochs.progress import LapEvent

HOMES = {
    "GPU-resident": "#2e9e5b",
    "streamed to a GPU": "#f0a93b",
    "CPU": "#3b7dd8",
    "read from disk": "#9a6fb0",
}
PARTS = {"compute": "#2b8a9e", "copy": "#f0a93b", "exchange": "#c2558f", "waiting": "#d5d9e0"}
WORKERS = {
    "cpu": ("#3b7dd8", "#8fc1f2", "#274b8f", "#8a7fe0", "#56b4c9", "#6b7f99"),
    "gpu": ("#2e9e5b", "#9ccc50", "#17603a", "#5fd0a5", "#7d8f2a", "#c3d98a"),
}
MOST_SQUARES = 400
RECENT_LAPS = 5  # whose median is shown

STYLE = """
:host { font: 13px/1.4 system-ui, sans-serif; color: #1f2733; }
.bk-clearfix { display: block !important; }
h2 { font-size: 22px; margin: 0 10px 0 0; display: inline; }
h3 { font-size: 14px; margin: 0 0 4px; }
small, th, .key { color: #5d6878; font-size: 12px; font-weight: normal; }
.key { margin-right: 12px; white-space: nowrap; }
i { display: inline-block; width: 10px; height: 10px; border-radius: 2px; margin-right: 5px; }
.state { padding: 2px 10px; border-radius: 10px; margin-right: 10px; background: #fbe3e1; }
.running { background: #dcebff; } .done { background: #dcf3e4; }
.tiles { display: flex; flex-wrap: wrap; gap: 10px; }
.tiles div { flex: 1 1 130px; background: #f3f5f8; border-radius: 6px; padding: 8px 12px; }
.tiles b { display: block; font-size: 20px; white-space: nowrap; }
.squares { display: flex; flex-wrap: wrap; gap: 2px; margin: 2px 0 6px; }
.squares i { width: var(--side); height: var(--side); margin: 0; }
.map { max-height: 215px; overflow-y: auto; margin-top: 6px; }
table { width: 100%; border-collapse: collapse; }
th, td { text-align: left; padding: 5px 16px 5px 0; border-bottom: 1px solid #e6e9ee; }
td { overflow-wrap: anywhere; }
.bar { display: flex; height: 14px; border-radius: 3px; overflow: hidden; background: #eef0f4; }
.bar.thin { height: 6px; margin-bottom: 2px; }
"""


def colours(story: Story) -> dict[str, str]:
    """By address: blues for CPU workers, and greens for GPU workers."""
    found: dict[str, str] = {}
    for kind, shades in WORKERS.items():
        addresses = (address for address, each in story.workers.items() if each["kind"] == kind)
        found |= {address: shades[i % len(shades)] for i, address in enumerate(addresses)}
    return found


def heading(story: Story, epoch: EpochEvent) -> str:
    state, vertices = escape(story.state), epoch["vertices"]
    return (
        f'<h2>{escape(epoch["algorithm"])}</h2><span class="state {state}">{state}</span>'
        f"{count(vertices)} {'vertex' if vertices == 1 else 'vertices'}, {size(epoch)}"
    )


def size(epoch: EpochEvent) -> str:
    return f"{count(epoch['arcs'])} arc{'s' * (epoch['arcs'] != 1)}"


def tiles(story: Story, epoch: EpochEvent) -> str:
    laps = [lap for each in epoch["workers"] for lap in _recent(story, each)]
    seconds = median(lap["total"] for lap in laps) if laps else 0.0
    steps = "Iterations" if epoch["iterates"] else "Steps"
    found = [(steps, f"{story.step:,}", f"in {format_time(story.seconds)}")]
    if epoch["iterates"]:
        last = f"{story.curve[max(story.curve)]:.1e}" if story.curve else "none"
        last = last.replace("0.0e+00", "0")
        found += [
            ("Residual", last, "of the latest iteration"),
            ("Measured speed", *_speed(epoch["arcs"], seconds)),
            ("GPU-only speed (estimate)", *_estimate(story, epoch, seconds)),
        ]
    elif story.timed and story.timed["teps"]:
        found.append(("Measured speed", f"{count(story.timed['teps'])} edges/s", "traversed"))
    failures = [mark.text for mark in story.marks if mark.kind == "recovery"]
    found += [
        ("Rebalances", f"{story.rebalances:,}", "times that blocks moved"),
        ("Recoveries", f"{story.recoveries:,}", "from a worker's failure"),
    ]
    cells = "".join(
        f"<div><small>{name}</small><b>{value}</b><small>{note}</small></div>"
        for name, value, note in found
    )
    note = f"<small>Last recovery: {escape(failures[-1])}.</small>" if failures else ""
    return f'<div class="tiles">{cells}</div>{note}'


def block_map(epoch: EpochEvent) -> str:
    total = sum(sum(each["blocks"]) for each in epoch["workers"])
    step = math.ceil(total / MOST_SQUARES) or 1
    side = 22 if total <= 80 else 15 if total <= 200 else 11
    rows = []
    for each in epoch["workers"]:
        resident = "GPU-resident" if each["kind"] == "gpu" else "CPU"
        homes = zip(("read from disk", "streamed to a GPU", resident), each["blocks"], strict=True)
        held = {home: blocks for home, blocks in homes if blocks}
        squares = "".join(
            f'<i title="{home}" style="background:{HOMES[home]}"></i>' * math.ceil(blocks / step)
            for home, blocks in held.items()
        )
        told = f"{sum(held.values()):,} of {total:,} blocks"
        if held.keys() - {"CPU"}:
            told += ": " + ", ".join(f"{blocks:,} {home}" for home, blocks in held.items())
        rows.append(f"<b>{escape(each['name'])}</b> <small>{told}</small>")
        rows.append(f'<div class="squares">{squares}</div>')
    unit = "a block" if step == 1 else f"{step} blocks"
    return (
        f"<h3>Blocks by home <small>a square is {unit}</small></h3>{_key(HOMES)}"
        f'<div class="map" style="--side:{side}px">{"".join(rows)}</div>'
    )


def curve_title(story: Story, epoch: EpochEvent) -> str:
    name, unit = ("Residual", "iteration") if epoch["iterates"] else ("Frontier size", "step")
    return f"<h3>{name} <small>{f'by {unit}' if story.curve else 'none reported'}</small></h3>"


def workers(story: Story, epoch: EpochEvent) -> str:
    present, rows = {each["address"] for each in epoch["workers"]}, []
    for address, colour in colours(story).items():
        each = story.workers[address]
        name = f'<i style="background:{colour}"></i>{escape(each["name"])}'
        cells = [name, escape(each["kind"].upper()), "gone", "", ""]
        if address in present:
            share = f"{each['arcs'] / max(epoch['arcs'], 1):.1%}"
            cells[2:] = share, _time_bar(_recent(story, each)), _memory(story, each)
        rows.append(f"<tr><td>{'</td><td>'.join(cells)}</td></tr>")
    unit = "an iteration" if epoch["iterates"] else "a step"
    return (
        "<table><tr><th>Worker</th><th>Kind</th><th>Share</th>"
        f'<th width="48%"><span class="key">Where the time of {unit} goes</span>{_key(PARTS)}</th>'
        f'<th width="26%">Memory against budget</th></tr>{"".join(rows)}</table>'
    )


def count(number: float) -> str:
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= 0.9995 * size:
            return f"{number / size:.3g} {letter}"
    return f"{number:.0f}"


def _recent(story: Story, worker: Member) -> list[LapEvent]:
    """Its last laps with the blocks that it has now."""
    laps = story.laps.get(worker["address"], [])[-RECENT_LAPS:]
    return [lap for lap in laps if lap["total"] and lap["arcs"] == worker["arcs"]]


def _speed(arcs: int, seconds: float) -> tuple[str, str]:
    if not seconds:
        return "none", "no iteration timed yet"
    return f"{count(arcs / seconds)} arcs/s", f"{format_time(seconds)} an iteration"


def _estimate(story: Story, epoch: EpochEvent, measured: float) -> tuple[str, str]:
    if all(each["kind"] != "gpu" for each in epoch["workers"]):
        return "none", "no GPU worker"
    if all(each["kind"] == "gpu" for each in epoch["workers"] if each["arcs"]):
        return "as measured", "only GPUs have blocks"
    if not (story.timed and (seconds := story.timed["gpu_only"])):
        return "none", "no timed GPU can run it alone"
    ratio = f"measured is {seconds / measured:.2f}&times; this" if measured else "by the cost model"
    return f"&asymp; {_speed(epoch['arcs'], seconds)[0]}", ratio


def _time_bar(laps: list[LapEvent]) -> str:
    if not laps:
        return ""
    lap = sorted(laps, key=lambda lap: lap["total"])[len(laps) // 2]
    busy = [lap["compute"], lap["copy"], lap["exchange"]]
    parts = dict(zip(PARTS, [*busy, max(lap["total"] - sum(busy), 0)], strict=True))
    whole = sum(parts.values())
    bar = "".join(_fill(seconds / whole, PARTS[part]) for part, seconds in parts.items())
    told = ", ".join(f"{part} {format_time(seconds)}" for part, seconds in parts.items() if seconds)
    return f'<div class="bar">{bar}</div><small>{told}</small>'


def _memory(story: Story, worker: Member) -> str:
    lines = []
    for place, (used, budget) in worker["memory"].items():
        measured = (
            place == "GPU" and story.timed and story.timed["gpu_bytes"].get(worker["address"])
        )
        used, how = (measured, "held") if measured else (used, "planned")
        lines.append(
            f"<small>{escape(place)}: {format_bytes(used)} {how} of {format_bytes(budget)}</small>"
            f'<div class="bar thin">{_fill(used / max(budget, 1), "#5d6878")}</div>'
        )
    return "".join(lines)


def _fill(fraction: float, colour: str) -> str:
    return f'<span style="width:{fraction:.1%};background:{colour}"></span>'


def _key(legend: dict[str, str]) -> str:
    return " ".join(
        f'<span class="key"><i style="background:{colour}"></i>{name}</span>'
        for name, colour in legend.items()
    )
