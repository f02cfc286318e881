"""Learns from each epoch's timings, and decides whether blocks move before the next. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import Literal

from gimv.scheduler.planning import costs, placement
from gimv.scheduler.planning.costs import Rates, Worker
from gimv.scheduler.planning.noise import Noise
from gimv.scheduler.planning.placement import Placement
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.worker.plan import Pace, Timing

Reason = Literal["start", "steady", "rebalance", "retry", "workers changed"]

LONG_EPOCH_SECONDS = 4.0  # how long a worker that joins may wait; Dask then costs under 1%
SHORT_EPOCH_SECONDS = 0.03  # about what starting an epoch costs
SHORT_EPOCH_ITERATIONS = 4  # one to warm the caches, and three for a median
FIRST_RETRY_SECONDS = 2.0
LAST_RETRY_SECONDS = 120.0


@dataclass(frozen=True)
class Knowledge:
    """What is known of one worker. This is what a profile remembers."""

    rates: Rates
    measured: bool = False
    idle: float = 0.0  # seconds that runs have gone on without it
    patience: float = FIRST_RETRY_SECONDS  # how many of those before it is tried again


@dataclass(frozen=True)
class Decision:
    placement: Placement
    reason: Reason
    pace: Pace


def _turnarounds(timings: Mapping[str, Timing]) -> dict[str, float]:
    """How long each worker that sends results to an owner kept it waiting and merging."""
    addresses, longest = list(timings), dict[str, float]()
    for timing in timings.values():
        for peer, seconds in timing.typical.turnaround.items():
            waited = seconds + timing.typical.merging
            longest[addresses[peer]] = max(waited, longest.get(addresses[peer], 0))
    return longest


class Balancer:
    """The workers that it is given carry their prior rates."""

    def __init__(self, workload: Workload, cpu_share: float | None = None) -> None:
        self.workload = workload
        self.known: dict[str, Knowledge] = {}
        self._cpu_share = cpu_share
        self._fastest: dict[str, Rates] = {}
        self._held: dict[str, frozenset[int]] = {}
        self._current: Placement | None = None
        self._settled: tuple[list[Worker], Decision] | None = None  # until something is learned
        self._noise = Noise()
        self._measured = inf  # seconds an iteration under the current placement

    def begin(self) -> None:
        """The next epoch is the first of a run."""

    def informed(self, workers: Sequence[Worker]) -> list[Worker]:
        for worker in workers:
            self.known.setdefault(worker.address, Knowledge(worker.rates))
        # A network that has proved fast for one worker is probably as fast for the untried ones.
        exchange = min(known.rates.exchange for known in self.known.values())
        return [
            replace(
                worker,
                rates=known.rates if known.measured else replace(known.rates, exchange=exchange),
            )
            for worker, known in ((worker, self.known[worker.address]) for worker in workers)
        ]

    def decide(self, workers: Sequence[Worker], remaining: float) -> Decision | None:
        """The next epoch's placement, with ``remaining`` iterations to go. None if none fits."""
        informed = self.informed(workers)
        if self._settled and self._settled[0] == informed:
            return self._settled[1]
        kept = self._keep(informed)
        fresh = kept if kept and len(workers) == 1 else self._plan(informed)
        reason: Reason = "steady"
        if kept is None or fresh is None:
            chosen = fresh or kept
            reason = "workers changed" if self._current else "start"
        elif self._repays(kept, fresh, remaining):
            chosen, reason = fresh, "rebalance"
        elif trial := self._retry(workers, kept, remaining):
            chosen, reason = trial, "retry"
        else:
            chosen = kept
        if chosen is None:
            return None
        if self._current is None or chosen.homes != self._current.homes:
            self._measured = inf
        self._current = chosen
        decision = Decision(chosen, reason, self._pace(chosen, len(workers)))
        self._settled = (informed, decision) if reason == "steady" else None
        return decision

    def learn(self, timings: Mapping[str, Timing], seconds: float) -> None:
        """``timings`` are by address, in the order of the epoch's shares."""
        assert self._current is not None
        self._settled = None
        turnaround = _turnarounds(timings)
        team = [each.worker for each in self._current.assignments]
        hosts = len({worker.host for worker in team})
        self._note_surprise(timings, seconds)
        for each in self._current.assignments:
            address, timing = each.worker.address, timings[each.worker.address]
            known, lap = self.known[address], timing.typical
            moved = len(timing.held - self._held.get(address, frozenset()))
            self._held[address] = timing.held
            if not lap.total:
                continue
            rates = costs.learn_sweep(each.worker, self.workload, each.homes, lap)
            if lap.update:
                owning = sum(1 for other in timings.values() if other.typical.update)
                rates = replace(rates, update=lap.update * owning / self.workload.vertices)
            if address in turnaround:
                shape = costs.exchange_shape(self.workload, each.homes.blocks, hosts)
                rates = replace(rates, exchange=max(turnaround[address] - lap.sweep, 0) / shape)
            elif len(team) > 1:
                rates = replace(rates, serve=(lap.copying + lap.merging) / (len(team) - 1))
            # A worker's first blocks also pay for compiling, so they say little about a move.
            if timing.moved_arcs and len(timing.held) > moved:
                arcs = costs.packing_arcs(timing.moved_arcs, moved, each.worker.threads)
                seconds_packing = max(timing.prepare_seconds - costs.REBIND_SECONDS, 0)
                rates = replace(rates, move=seconds_packing / arcs)
            if known.measured and timing.outcome != "drift":
                rates = costs.blend(known.rates, rates, self._noise.memory)
            self.known[address] = replace(known, rates=rates, measured=True, idle=0.0)
            self._fastest[address] = costs.most_hopeful(self._fastest.get(address, rates), rates)
            self._measured = lap.total
        for address in self.known.keys() - self._current.homes.keys():
            self.known[address] = replace(
                self.known[address], idle=self.known[address].idle + seconds
            )

    def measured_placement(self, workers: Sequence[Worker]) -> Placement | None:
        """The current one at the latest rates, if all its workers have been measured."""
        kept = self._keep(self.informed(workers))
        return kept if kept and all(self.known[each].measured for each in kept.homes) else None

    def _note_surprise(self, timings: Mapping[str, Timing], seconds: float) -> None:
        assert self._current is not None
        ratios = [1.0]
        for each in self._current.assignments:
            swept = timings[each.worker.address].typical.sweep
            predicted = costs.sweep_seconds(each.worker, self.workload, each.homes)
            if swept and predicted and self.known[each.worker.address].measured:
                ratios += [swept / predicted, predicted / swept]
        self._noise.note(max(ratios) - 1, seconds)

    def _plan(self, workers: Sequence[Worker]) -> Placement | None:
        if self._cpu_share is None:
            return placement.best(workers, self.workload)
        return placement.fixed(workers, self.workload, self._cpu_share)

    def _keep(self, workers: Sequence[Worker]) -> Placement | None:
        """The current placement at today's rates and budgets, if it is still possible."""
        present = {worker.address: worker for worker in workers}
        if self._current is None or not self._current.homes.keys() <= present.keys():
            return None
        homes = self._current.homes
        ranges = [each.blocks for each in homes.values()]
        return placement.evaluate([present[address] for address in homes], ranges, self.workload)

    def _repays(self, kept: Placement, fresh: Placement, remaining: float) -> bool:
        gain = kept.seconds - fresh.seconds
        smaller = len(fresh.assignments) < len(kept.assignments) and self._cpu_share is None
        if gain < (0 if smaller else self._noise.worth_a_move * kept.seconds):
            return False
        return fresh.homes != kept.homes and gain * remaining > self._move_seconds(fresh)

    def _move_seconds(self, target: Placement) -> float:
        slowest = 0.0
        for each in target.assignments:
            missing = set(each.homes.blocks) - self._held.get(each.worker.address, frozenset())
            arcs = sum(self.workload.blocks[index].arcs for index in missing)
            packing = costs.packing_arcs(arcs, len(missing), each.worker.threads)
            slowest = max(slowest, packing * each.worker.rates.move)
        return costs.REBIND_SECONDS + slowest

    def _retry(
        self, workers: Sequence[Worker], kept: Placement, remaining: float
    ) -> Placement | None:
        """Try workers that have sat out long enough, if they would help at their very best."""
        hopes = {
            worker.address: costs.most_hopeful(
                worker.rates, self._fastest.get(worker.address, worker.rates)
            )
            for worker in workers
            if (known := self.known[worker.address]).measured and known.idle >= known.patience
        }
        if not hopes:
            return None
        hopeful = [
            replace(worker, rates=hopes.get(worker.address, worker.rates))
            for worker in self.informed(workers)
        ]
        trial = self._plan(hopeful)
        if trial is None or not self._repays(kept, trial, remaining):
            return None
        for address in hopes.keys() & trial.homes.keys():
            patience = min(2 * self.known[address].patience, LAST_RETRY_SECONDS)
            self.known[address] = Knowledge(hopes[address], patience=patience)
        return trial

    def _pace(self, chosen: Placement, workers: int) -> Pace:
        if workers == 1:
            return Pace(LONG_EPOCH_SECONDS)
        if not all(self.known[address].measured for address in chosen.homes):
            return Pace(SHORT_EPOCH_SECONDS, SHORT_EPOCH_ITERATIONS, chosen.seconds)
        expected = chosen.seconds if self._measured == inf else self._measured
        return Pace(LONG_EPOCH_SECONDS, 1, expected, self._noise.drift, self._noise.patience)
