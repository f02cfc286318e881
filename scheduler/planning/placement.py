"""The planner: a pure function from workers' rates and budgets to a home for every block.

Workers take consecutive blocks, CPU workers first. The blocks' order puts first those on which a
CPU does best against a GPU, so choosing the boundaries is all that is left to do.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from math import inf

from gimv.scheduler.planning import budgets
from gimv.scheduler.planning.costs import Worker, compute_seconds, exchange_shape, sweep_seconds
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.worker.job import Homes

WORTH_A_WORKER = 0.04  # a larger team must be faster by this much: it also has more ways to be late
PRECISION = 0.002  # of the search for the least time


@dataclass(frozen=True)
class Assignment:
    worker: Worker
    homes: Homes
    host_bytes: int  # its part of its host's budget


@dataclass(frozen=True)
class Placement:
    assignments: tuple[Assignment, ...]
    seconds: float  # predicted, for one iteration

    @property
    def homes(self) -> dict[str, Homes]:
        return {each.worker.address: each.homes for each in self.assignments}


Plan = Callable[[Sequence[Worker], Workload], Placement | None]


def owners(team: Sequence[Worker], workload: Workload) -> list[Worker]:
    """One for each host, a GPU if it has one."""
    first: dict[str, Worker] = {}
    for worker in sorted(team, key=lambda worker: worker.kind != "gpu"):
        first.setdefault(worker.host, worker)
    chosen = list(first.values())
    return [worker for worker in team if worker in chosen[: None if workload.needs.by_range else 1]]


def copies_directly(worker: Worker, team: Sequence[Worker]) -> bool:
    return worker.kind == "gpu" and any(
        other.kind == "gpu" and other.host == worker.host and other.address != worker.address
        for other in team
    )


class _Team:
    """The costs of some workers working together."""

    def __init__(self, workers: Sequence[Worker], workload: Workload) -> None:
        self.workers = workers
        self._workload = workload
        self._sharing = Counter(worker.host for worker in workers)
        self._direct = {worker.address: copies_directly(worker, workers) for worker in workers}
        self._owners = owners(workers, workload)

    def homes(self, worker: Worker, blocks: range, host_bytes: int) -> Homes | None:
        direct = self._direct[worker.address]
        return budgets.homes(worker, self._workload, blocks, host_bytes, direct=direct)

    def seconds(self, worker: Worker, homes: Homes | None) -> float:
        if homes is None:
            return inf
        sweep = sweep_seconds(worker, self._workload, homes)
        if len(self._owners) == 1 and worker is self._owners[0]:
            return sweep + worker.rates.serve * (len(self.workers) - 1)
        shape = exchange_shape(self._workload, homes.blocks, len(self._sharing))
        return sweep + worker.rates.exchange * shape

    def trial_seconds(self, worker: Worker, start: int, stop: int) -> float:
        """While searching, a host's memory is taken to be divided evenly."""
        host_bytes = worker.host_bytes // self._sharing[worker.host]
        return self.seconds(worker, self.homes(worker, range(start, stop), host_bytes))

    def fill(self, seconds: float) -> list[range]:
        """Let each worker in turn take as many blocks as it finishes in ``seconds``."""
        everything = self._workload.everything
        start, end, taken = everything.start, everything.stop, []
        for worker in self.workers:
            key = partial(self.trial_seconds, worker, start)
            stop = start + bisect_right(range(start + 1, end + 1), seconds, key=key)
            taken.append(range(start, stop))
            start = stop
        return taken

    def place(self, ranges: Sequence[range]) -> Placement | None:
        allotted = self._allot(ranges)
        assignments = []
        for worker, blocks, host_bytes in zip(self.workers, ranges, allotted, strict=True):
            if (homes := self.homes(worker, blocks, host_bytes)) is None:
                return None
            assignments.append(Assignment(worker, homes, min(host_bytes, worker.own_bytes)))
        vertices = self._workload.vertices / len(self._owners)
        update = max(vertices * owner.rates.update for owner in self._owners)
        slowest = max(self.seconds(each.worker, each.homes) for each in assignments)
        return Placement(tuple(assignments), update + slowest)

    def _allot(self, ranges: Sequence[range]) -> list[int]:
        """Each worker gets the least that it can work in, and of the rest as much as it wants."""
        asked = []
        floors: Counter[str] = Counter()
        extras: Counter[str] = Counter()
        for worker, blocks in zip(self.workers, ranges, strict=True):
            least = budgets.least_host_bytes(worker, self._workload)
            homes = self.homes(worker, blocks, 2**62)
            want = budgets.host_use(worker, self._workload, homes) if homes else least
            floor = min(least, want)
            asked.append((worker, floor, want))
            floors[worker.host] += floor
            extras[worker.host] += want - floor
        allotted = []
        for worker, floor, want in asked:
            left, extra = worker.host_bytes - floors[worker.host], extras[worker.host]
            if left >= extra:
                allotted.append(want + (left - extra) // self._sharing[worker.host])
            else:
                allotted.append(floor + (left * (want - floor) // extra if left > 0 else left))
        return allotted


def evaluate(
    workers: Sequence[Worker], ranges: Sequence[range], workload: Workload
) -> Placement | None:
    """The placement that gives these blocks to these workers, if it fits their budgets."""
    pairs = [pair for pair in zip(workers, ranges, strict=True) if pair[1]]
    team, blocks = zip(*pairs, strict=True) if pairs else (workers[:1], ranges[:1])
    return _Team(team, workload).place(blocks)


def _balance(workers: Sequence[Worker], workload: Workload, bound: float) -> Placement | None:
    """The boundaries that minimize the slowest worker's time, by bisection below ``bound``."""
    team, end = _Team(workers, workload), workload.everything.stop
    low, high = 0.0, bound
    if team.fill(high)[-1].stop < end:
        return None
    while high - low > PRECISION * high:
        middle = (low + high) / 2
        low, high = (low, middle) if team.fill(middle)[-1].stop == end else (middle, high)
    return evaluate(workers, team.fill(high), workload)


def _in_order(workers: Sequence[Worker]) -> list[Worker]:
    return sorted(workers, key=lambda worker: (worker.kind, worker.host, worker.address))


def alone(worker: Worker, workload: Workload) -> Placement | None:
    if not all(workers for _, workers in workload.by_host([worker])):
        return None
    return evaluate([worker], [workload.everything], workload)


def on_every_host(workers: Sequence[Worker], workload: Workload, plan: Plan) -> Placement | None:
    """``plan`` divides each shard among the workers of its host."""
    team: list[Assignment] = []
    for part, members in workload.by_host(workers):
        if (found := plan(members, part)) is None:
            return None
        team += found.assignments
    if not team:  # the graph has no arcs
        return plan(workers, workload.part(workload.everything))
    return evaluate([each.worker for each in team], [each.homes.blocks for each in team], workload)


def best(workers: Sequence[Worker], workload: Workload) -> Placement | None:
    """The placement with the least predicted time. None if no worker has the memory."""
    if workload.shards:
        return on_every_host(workers, workload, best)
    solos = [solo for worker in _in_order(workers) if (solo := alone(worker, workload))]
    solos.sort(key=lambda solo: solo.seconds)
    if not solos:
        return None
    chosen = solos[0]
    for team in _teams([solo.assignments[0].worker for solo in solos] if workload.blocks else []):
        target = (1 - WORTH_A_WORKER) * chosen.seconds
        update = workload.vertices * min(worker.rates.update for worker in team) / len(team)
        balanced = _balance(team, workload, target - update)
        if balanced and balanced.seconds < target:
            chosen = balanced
    return chosen


def _teams(ranked: list[Worker]) -> Iterator[list[Worker]]:
    """Ever more of the fastest workers: from anywhere, and filling one host before the next."""
    hosts = list(dict.fromkeys(worker.host for worker in ranked))
    by_host = sorted(ranked, key=lambda worker: hosts.index(worker.host))
    sizes = {*range(2, 9), *(2**power for power in range(4, 12)), len(ranked) - 1, len(ranked)}
    for size in sorted(size for size in sizes if 1 < size <= len(ranked)):
        yield _in_order(by_host[:size])
        if set(ranked[:size]) != set(by_host[:size]):
            yield _in_order(ranked[:size])


def fixed(workers: Sequence[Worker], workload: Workload, cpu_share: float) -> Placement | None:
    """CPU workers get ``cpu_share`` of the arcs. Within a kind all work, by their speed."""
    if workload.shards:
        return on_every_host(workers, workload, partial(fixed, cpu_share=cpu_share))
    if len(kinds := {worker.kind for worker in workers}) == 1:  # the others have been lost
        cpu_share = float(kinds == {"cpu"})
    everything = workload.everything
    count, wanted = len(everything), cpu_share * workload.arcs(everything)
    cut = min(range(count + 1), key=lambda cut: abs(workload.arcs(everything[:cut]) - wanted))
    if cpu_share == 1:
        cut = count
    elif cpu_share > 0 and count > 1:
        cut = min(max(cut, 1), count - 1)
    team: list[Worker] = []
    ranges: list[range] = []
    for kind, blocks in (("cpu", everything[:cut]), ("gpu", everything[cut:])):
        members = [worker for worker in _in_order(workers) if worker.kind == kind]
        if blocks and not members:
            return None
        team += members
        ranges += _by_speed(members, workload, blocks) if members else []
    return evaluate(team, ranges, workload) if team else None


def _by_speed(workers: Sequence[Worker], workload: Workload, blocks: range) -> list[range]:
    speeds = [1 / max(compute_seconds(worker.rates, workload, blocks), 1e-12) for worker in workers]
    whole, cuts = sum(workload.work(blocks)), [blocks.start]
    for index, speed in enumerate(accumulate(speeds[:-1]), start=1):
        cut = blocks.start + bisect_left(
            blocks,
            whole * speed / sum(speeds),
            key=lambda stop: sum(workload.work(range(blocks.start, stop))),
        )
        leaving_one_each = blocks.stop - (len(workers) - index)
        cuts.append(min(max(min(cut, leaving_one_each), cuts[-1] + 1), blocks.stop))
    return [range(*pair) for pair in pairwise([*cuts, blocks.stop])]
