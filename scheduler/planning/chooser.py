"""Chooses where a traversal runs, by comparing whole calls that are alike. Pure.

A traversal's time depends on the graph's depth and shape more than on its size, so no rate carries
over from another graph or algorithm. A team that has not been timed is taken to be as fast as its
hopeful prior. So it gets tried once the others prove slower than that, if a bad trial costs little.
"""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import inf

from gimv.scheduler.planning import costs, placement
from gimv.scheduler.planning.balancer import Balancer, Decision, Reason
from gimv.scheduler.planning.costs import Worker
from gimv.scheduler.planning.placement import Placement
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.devices.protocol import Kind
from gimv.tasks.worker.plan import Pace, Timing

KEPT_CALLS = 3  # of each team. The fastest stands for it, because noise only adds.
COLD_SECONDS = 1.0  # a first call may spend this long on filling caches
COLD_ARC_SECONDS = 2e-9  # and this for each arc
TRIAL_SECONDS = 1.0  # that a trial may be expected to lose, beside a share of the time so far
TRIAL_SHARE = 0.02


@dataclass
class _Record:
    seconds: list[float] = field(default_factory=list)  # for a step, in its latest calls
    idle: float = 0.0  # seconds that calls have taken since


def _kind_of(team: Placement) -> Hashable:
    """Teams of one kind share a record, so that a cluster's twins are not each tried in turn."""
    return tuple(
        (each.worker.kind, each.worker.threads, len(each.homes.blocks), len(each.homes.resident))
        for each in team.assignments
    )


class Chooser(Balancer):
    """A placement's seconds are for one of the traversal's equal steps, which is usually all."""

    def __init__(self, workload: Workload, cpu_share: float | None = None) -> None:
        super().__init__(workload, cpu_share)
        self._records: defaultdict[Hashable, _Record] = defaultdict(_Record)
        self._teams: tuple[list[Worker], list[Placement]] = [], []
        self._spent = 0.0
        # A call's seconds before this epoch and after it, if one team has been timed in them all.
        self._before: float | None = None
        self._so_far: float | None = None
        self._is_new = True

    def begin(self) -> None:
        self._is_new = True

    def decide(self, workers: Sequence[Worker], remaining: float) -> Decision | None:
        if is_changed := self._teams[0] != list(workers):
            self._teams = list(workers), self._candidates(self.informed(workers))
        if not (teams := self._teams[1]):
            return None
        before = self._current.homes if self._current else None
        teams = sorted(teams, key=lambda team: team.homes != before)
        so_far, self._so_far, is_new, self._is_new = self._so_far, None, self._is_new, False
        chosen = teams[0]
        reason: Reason = "steady"
        if is_new or is_changed or self.workload.needs.steps > 1 or self._gives_up(teams, so_far):
            chosen, reason = self._choose(teams)
        if before is None or chosen.homes == before:
            reason = "start" if before is None else "steady"
        elif teams[0].homes != before:
            reason = "workers changed"
        self._current = chosen
        self._before = 0.0 if is_new else so_far if reason == "steady" else None
        return Decision(replace(chosen, seconds=self._estimate(chosen)), reason, Pace(0))

    def learn(self, timings: Mapping[str, Timing], seconds: float) -> None:
        assert self._current is not None
        timing = max(timings.values(), key=lambda timing: timing.ready_seconds)
        taken = max(seconds - timing.ready_seconds, timing.kernel_seconds)
        self._spent += taken
        for record in self._records.values():
            record.idle += taken
        if self.workload.needs.steps > 1:  # each of those that it has done
            self._note(self._current, taken * timing.typical.total / timing.kernel_seconds)
        elif self._before is not None and timing.outcome == "paused":
            self._so_far = self._before + taken
        elif self._before is not None:
            self._note(self._current, self._before + taken)

    def _note(self, team: Placement, seconds: float) -> None:
        record = self._records[_kind_of(team)]
        record.seconds, record.idle = [*record.seconds, seconds][-KEPT_CALLS:], 0.0

    def _timed(self, teams: Sequence[Placement]) -> list[Placement]:
        return [team for team in teams if self._records[_kind_of(team)].seconds]

    def _choose(self, teams: Sequence[Placement]) -> tuple[Placement, Reason]:
        if len(teams) == 1:
            return teams[0], "rebalance"
        best = min((timed := self._timed(teams)) or teams, key=self._estimate)
        if trials := [team for team in teams if timed and self._is_worth_trying(team, best)]:
            trial = min(trials, key=self._estimate)
            self._records[_kind_of(trial)].idle = 0.0  # even if the call proves too small to tell
            return trial, "retry"
        return best, "rebalance"

    def _gives_up(self, teams: Sequence[Placement], so_far: float | None) -> bool:
        """A paused call stays with the first team, until another would have finished it twice."""
        current, *others = teams
        least = min(map(self._estimate, self._timed(others)), default=inf)
        if so_far is None or so_far < 2 * least:
            return False
        self._records[_kind_of(current)] = _Record([so_far] * KEPT_CALLS)
        return True

    def _candidates(self, workers: Sequence[Worker]) -> list[Placement]:
        """Each worker alone, and the best team if it would beat them by the priors."""
        planned = self._plan(workers)
        if self._cpu_share is not None:
            return [planned] if planned else []
        if self.workload.shards:
            plans = (partial(self._one_worker, kind) for kind in sorted({w.kind for w in workers}))
            teams = (placement.on_every_host(workers, self.workload, plan) for plan in plans)
            return list(filter(None, teams))
        alone = (placement.alone(self._on_every_core(each), self.workload) for each in workers)
        solos = list(filter(None, alone))
        least = min((solo.seconds for solo in solos), default=0)
        is_team = planned and len(planned.assignments) > 1 and planned.seconds < least
        return [*solos, planned] if planned and is_team else solos

    def _one_worker(
        self, kind: Kind, members: Sequence[Worker], part: Workload
    ) -> Placement | None:
        """Of one host, and of that kind if it can be. It gets the threads of the others."""
        threads = sum(worker.threads for worker in members if worker.kind == "cpu")
        able = (
            placement.alone(
                replace(each, threads=max(each.threads, min(threads, each.cores))), part
            )
            for each in sorted(members, key=lambda worker: worker.kind != kind)
        )
        return next(filter(None, able), None)

    def _on_every_core(self, worker: Worker) -> Worker:
        """A worker that is alone leaves none for the others of its machine."""
        threads = max(worker.threads, worker.cores)
        rates = costs.prior(worker.kind, threads, self.workload)
        return replace(worker, threads=threads, rates=rates)

    def _estimate(self, team: Placement) -> float:
        seconds, workload = self._records[_kind_of(team)].seconds, self.workload
        if len(seconds) != 1:
            return min(seconds, default=team.seconds)
        cold = COLD_SECONDS + COLD_ARC_SECONDS * workload.arcs(workload.everything)
        return max(min(team.seconds, seconds[0]), seconds[0] - cold / workload.needs.steps)

    def _is_worth_trying(self, team: Placement, best: Placement) -> bool:
        """One that has lost is tried again when that is a small part of the time since."""
        record, steps = self._records[_kind_of(team)], self.workload.needs.steps
        if record.seconds:
            due = max(steps * self._estimate(team) / TRIAL_SHARE, TRIAL_SECONDS)
            return team is not best and record.idle >= due
        least = self._estimate(best)
        loss = steps * least * (team.seconds / best.seconds - 1)  # if the priors' ratio is right
        streams = any(homes.streamed for homes in best.homes.values())  # at the pace of the cores
        is_cheap = streams or loss <= TRIAL_SECONDS + TRIAL_SHARE * self._spent
        return is_cheap and team.seconds < (1 - placement.WORTH_A_WORKER) * least
