"""How many hosts share a graph's arcs, and when rows move between them. Pure."""

from collections.abc import Sequence

from gimv.scheduler.planning import costs
from gimv.scheduler.planning.placement import Placement
from gimv.scheduler.planning.workload import Workload

LEAST_BYTES = 8 << 20  # any host has room for less
USABLE = 0.8  # of a host's room
WORTH_A_MOVE = 0.2  # of an iteration: every host makes its tiles again, so a small gain is none
REPAID = 2.0  # times over, by the iterations that are left
MOVING_SECONDS = 0.5  # for the tasks, and for the short epochs that follow


def count_shards(nbytes: int, rooms: Sequence[int]) -> int:
    """How many of these hosts, from the first. One, if it can build the graph alone.

    Otherwise as many as hold the most in even shards, so that losing one leaves room.
    """
    if not rooms or nbytes <= max(rooms):
        return 1
    return max(range(1, len(rooms) + 1), key=lambda count: count * min(rooms[:count]))


def fits(
    before: Sequence[float], after: Sequence[float], rooms: Sequence[int], nbytes: int
) -> bool:
    """A host takes its new rows before it gives up any old ones."""
    gains = _gained(before, after)
    return all(gain * nbytes <= USABLE * room for gain, room in zip(gains, rooms, strict=True))


def better_parts(
    chosen: Placement, workload: Workload, parts: Sequence[float], remaining: float
) -> list[float] | None:
    """Parts of the load in proportion to the hosts' measured speeds, if moving there repays."""
    seconds = dict.fromkeys((shard.host for shard in workload.shards), 0.0)
    for each in chosen.assignments:
        swept = costs.sweep_seconds(each.worker, workload, each.homes)
        seconds[each.worker.host] = max(seconds[each.worker.host], swept)
    if len(seconds) < 2 or not all(seconds.values()):
        return None
    speeds = [part / each for part, each in zip(parts, seconds.values(), strict=True)]
    gain = max(seconds.values()) - sum(parts) / sum(speeds)
    if gain < WORTH_A_MOVE * chosen.seconds:
        return None
    workers, everything = [each.worker for each in chosen.assignments], workload.everything
    network = costs.NETWORK_BYTE_SECONDS * max(1, *(worker.rates.exchange for worker in workers))
    sending = network * 4 * workload.arcs(everything) * sum(_gained(parts, speeds))
    packing = max(
        each.worker.rates.move
        * costs.packing_arcs(workload.arcs(blocks), len(blocks), each.worker.threads)
        for each in chosen.assignments
        for blocks in [each.homes.blocks]
    )
    return speeds if gain * remaining > REPAID * (MOVING_SECONDS + sending + packing) else None


def _gained(before: Sequence[float], after: Sequence[float]) -> list[float]:
    """Of the whole load, what each host has afterwards that it had not."""
    gains, old, new = [], 0.0, 0.0
    for was, is_now in zip(before, after, strict=True):
        old_end, new_end = old + was / sum(before), new + is_now / sum(after)
        gains.append(new_end - new - max(min(old_end, new_end) - max(old, new), 0))
        old, new = old_end, new_end
    return gains
