"""What the page says of each worker, grouped by host. Pure."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import cycle
from urllib.parse import urlsplit

from gimv.scheduler.dashboard.events import EpochEvent, Member
from gimv.scheduler.dashboard.history import Story
from gimv.tasks.epochs.progress import LapEvent

SHADES = {
    "cpu": ("#3b7dd8", "#8fc1f2", "#274b8f", "#8a7fe0", "#56b4c9", "#6b7f99"),
    "gpu": ("#2e9e5b", "#9ccc50", "#17603a", "#5fd0a5", "#7d8f2a", "#c3d98a"),
}
MOST_SQUARES = 400
RECENT_LAPS = 5  # whose median is shown


@dataclass(frozen=True)
class Shard:
    number: int  # from 1
    rows: int
    arcs: int


@dataclass(frozen=True)
class Row:
    """A worker that is lost holds nothing."""

    name: str
    kind: str
    colour: str
    is_lost: bool
    share: float
    blocks: dict[str, int]  # by home
    seconds: dict[str, float]  # by part of an iteration or a step
    memory: list[tuple[str, int, str, int]]  # the place, the bytes, how they are known, the budget
    shard: Shard | None = None  # its host's


def colours(story: Story) -> dict[str, str]:
    """By address: blues for CPU workers, and greens for GPU workers."""
    found: dict[str, str] = {}
    for kind, shades in SHADES.items():
        addresses = (address for address, each in story.workers.items() if each["kind"] == kind)
        found |= dict(zip(addresses, cycle(shades), strict=False))
    return found


def by_host(story: Story) -> dict[str, list[Row]]:
    """A host is named by its address, which containers that share no memory may have in common."""
    titles: dict[int, str] = {}
    seen, hosts = Counter[str](), dict[str, list[Row]]()
    for address, colour in colours(story).items():
        worker, place = story.workers[address], urlsplit(address)
        if worker["host"] not in titles:
            name = "the client's process" if place.scheme == "local" else place.hostname or address
            seen[name] += 1
            titles[worker["host"]] = name if seen[name] == 1 else f"{name} ({seen[name]})"
        hosts.setdefault(titles[worker["host"]], []).append(_row(story, worker, colour))
    return hosts


def blocks_in_a_square(story: Story) -> int:
    total = sum(sum(each["blocks"]) for each in story.latest["workers"]) if story.latest else 0
    return math.ceil(total / MOST_SQUARES) or 1


def recent_laps(story: Story, worker: Member) -> list[LapEvent]:
    """Its last, with the blocks that it has now. A traversal's is a mean already."""
    count = RECENT_LAPS if story.latest and story.latest["iterates"] else 1
    laps = story.laps.get(worker["address"], [])[-count:]
    return [lap for lap in laps if lap["total"] and lap["arcs"] == worker["arcs"]]


def _row(story: Story, worker: Member, colour: str) -> Row:
    name, kind = worker["name"], worker["kind"].upper()
    if story.latest is None or story.is_lost(worker["address"]):
        return Row(name, kind, colour, True, 0, {}, {}, [])
    homes = "read from disk", "streamed to a GPU", "GPU-resident" if kind == "GPU" else "in memory"
    blocks = {home: count for home, count in zip(homes, worker["blocks"], strict=True) if count}
    share, seconds = worker["arcs"] / max(story.latest["arcs"], 1), _parts(story, worker)
    held = story.timed["gpu_bytes"].get(worker["address"]) if story.timed else None
    memory = [
        (place, held, "held", budget)
        if place == "GPU" and held
        else (place, used, "planned", budget)
        for place, (used, budget) in worker["memory"].items()
    ]
    return Row(
        name, kind, colour, False, share, blocks, seconds, memory, _shard(story.latest, worker)
    )


def _shard(epoch: EpochEvent, worker: Member) -> Shard | None:
    for number, each in enumerate(epoch.get("shards", ()), 1):
        if each["host"] == worker["host"]:
            return Shard(number, each["rows"], each["arcs"])
    return None


def _parts(story: Story, worker: Member) -> dict[str, float]:
    if not (laps := recent_laps(story, worker)):
        return {}
    lap = sorted(laps, key=lambda lap: lap["total"])[len(laps) // 2]
    parts = {"compute": lap["compute"], "copy": lap["copy"], "exchange": lap["exchange"]}
    parts["waiting"] = lap["total"] - sum(parts.values())
    return {part: seconds for part, seconds in parts.items() if seconds > 0}
