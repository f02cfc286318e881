"""The parts of the page that are HTML. Pure. The macros of panels.html escape every text."""

import time
from statistics import median_high
from typing import Any, get_args

from dask.utils import format_bytes, format_time
from jinja2 import Environment, PackageLoader, StrictUndefined

from gimv.scheduler.dashboard import workers
from gimv.scheduler.dashboard.events import CallEvent, EpochEvent, Phase
from gimv.scheduler.dashboard.history import Story

LEAST_PHASE_SECONDS = 1e-4  # less is the step from one phase to another
Tile = tuple[str, str, str]  # a name, a value and a note


def count(number: float) -> str:
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= 0.9995 * size:
            return f"{number / size:.3g} {letter}"
    return f"{number:.0f}"


def duration(seconds: float) -> str:
    if seconds >= 600:
        return str(format_time(seconds))
    for size, unit in ((1, "s"), (1e-3, "ms")):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.0f} \N{MICRO SIGN}s"


def _counted(number: int, one: str, several: str) -> str:
    return f"{number:,} {one if number == 1 else several}"


_environment = Environment(
    loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined
)
_environment.filters |= {
    "bytes": format_bytes,
    "seconds": duration,
    "counted": _counted,
    "sentence": lambda text: f"{text[:1].upper()}{text[1:].rstrip('.')}.",
    "clock": lambda seconds: time.strftime("%H:%M:%S %Z", time.localtime(seconds)),
}
_macros: Any = _environment.get_template("panels.html").module
STYLE = str(_macros.style())


def menu(stories: list[Story], chosen: str | None, shown: Story | None) -> str:
    return str(_macros.menu(stories, chosen, shown))


def nothing(chosen: str | None) -> str:
    return str(_macros.nothing(chosen))


def heading(call: CallEvent) -> str:
    return str(_macros.heading(call))


def status(story: Story, call: CallEvent) -> str:
    """What it is doing now or how it ended, and the failures on its way."""
    return str(_macros.status(story, call, _phase_name(call, call["phase"])))


def phases(call: CallEvent) -> str:
    seconds, least = call["seconds"], min(LEAST_PHASE_SECONDS, call["at"] / 100)
    shown = [each for each in get_args(Phase) if seconds.get(each, 0) > least]
    parts = {_phase_name(call, each): seconds[each] for each in shown}
    return str(_macros.phases(parts))


def chart_title(name: str, note: str, marks: dict[str, str]) -> str:
    return str(_macros.chart_title(name, note, marks))


def tiles(story: Story, call: CallEvent) -> str:
    """Only those that apply."""
    if not (epoch := story.latest):
        return ""
    found: list[Tile] = []
    if epoch["iterates"] and call["tolerance"] is not None and story.step:
        found += _of_sweeps(story, epoch, call["tolerance"])
    elif story.timed and story.timed["teps"]:
        found.append(("Measured speed", f"{count(story.timed['teps'])} edges/s", "traversed"))
    if story.rebalances:
        found.append(("Rebalances", f"{story.rebalances:,}", "times that blocks moved"))
    if story.recoveries:
        found.append(("Recoveries", f"{story.recoveries:,}", "from a worker's failure"))
    return str(_macros.tiles(found)) if found else ""


def hosts(story: Story, call: CallEvent) -> str:
    if not story.latest:
        return ""
    unit = "a step" if call["tolerance"] is None else "an iteration"
    found, shards = workers.by_host(story), len(story.latest.get("shards", ()))
    return str(_macros.hosts(found, workers.blocks_in_a_square(story), unit, shards))


def _phase_name(call: CallEvent, phase: Phase) -> str:
    return "iterating" if phase == "computing" and call["tolerance"] is not None else phase


def _of_sweeps(story: Story, epoch: EpochEvent, tolerance: float) -> list[Tile]:
    found = [("Iterations", f"{story.step:,}", "")]
    if story.curve:
        residual = story.curve[max(story.curve)]
        found.append(("Residual", f"{residual:.2g}", f"the tolerance is {tolerance:g}"))
    if laps := [lap for each in epoch["workers"] for lap in workers.recent_laps(story, each)]:
        seconds = median_high(lap["total"] for lap in laps)
        speed = f"{count(epoch['arcs'] / seconds)} arcs/s"
        found.append(("Measured speed", speed, f"{duration(seconds)} an iteration"))
        if story.timed and (alone := story.timed["gpu_only"]):
            speed = f"\N{ALMOST EQUAL TO} {count(epoch['arcs'] / alone)} arcs/s"
            ratio = f"measured is {alone / seconds:.2f}\N{MULTIPLICATION SIGN} this"
            found.append(("GPU-only speed (estimate)", speed, ratio))
    return found
