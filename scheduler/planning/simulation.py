"""Drives the real balancer on machines that exist only as rates.

The times that it feeds back come from the shares that the balancer hands out, message by message.
That is more detailed than the cost model, which has to learn them as it would on real workers.
"""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from gimv.scheduler.planning import costs
from gimv.scheduler.planning.balancer import Balancer, Decision
from gimv.scheduler.planning.costs import Rates, Worker
from gimv.scheduler.planning.placement import owners
from gimv.scheduler.planning.shares import make_shares
from gimv.scheduler.planning.workload import Workload
from gimv.tasks.arrays import Span, clip, union
from gimv.tasks.epochs.pacing import Pacer
from gimv.tasks.exchange.routes import routes_of
from gimv.tasks.worker.plan import Cursor, Lap, Outcome, Share, Timing


@dataclass(frozen=True)
class Fabric:
    message_seconds: float = 0.5e-3  # one way, over Dask's comms
    copy_bytes_per_second: float = 10e9  # a CPU worker, to and from shared memory
    network_bytes_per_second: float = 1.5e9  # each host, each way
    epoch_seconds: float = 0.03  # Dask's cost for an epoch


@dataclass(frozen=True)
class Simulated:
    """One epoch."""

    decision: Decision
    started: float
    iterations: int
    iteration_seconds: float
    limit: str  # what took the largest part of it


Slowdown = Callable[[str, float], float]  # a worker's address and the time, to a factor


class Simulation:
    """The workers' rates are their true ones. The balancer starts from its priors."""

    def __init__(
        self,
        workload: Workload,
        workers: Sequence[Worker],
        fabric: Fabric = Fabric(),
        cpu_share: float | None = None,
    ) -> None:
        self.workers = list(workers)
        self.now = 0.0
        self._workload = workload
        self._fabric = fabric
        self._balancer = Balancer(workload, cpu_share)
        self._held: dict[str, frozenset[int]] = {}
        self._random = random.Random(0)

    def run(
        self, iterations: int, *, noise: float = 0.0, slowdown: Slowdown = lambda *_: 1.0
    ) -> list[Simulated]:
        """``noise`` is the standard deviation of a sweep's time, as a fraction of it."""
        epochs: list[Simulated] = []
        while (left := iterations - sum(epoch.iterations for epoch in epochs)) > 0:
            priors = [
                replace(each, rates=costs.prior(each.kind, each.threads, self._workload))
                for each in self.workers
            ]
            if (decision := self._balancer.decide(priors, left)) is None:
                raise MemoryError("no placement fits")
            epochs.append(self._epoch(decision, left, noise, slowdown))
        return epochs

    def _epoch(self, decision: Decision, left: int, noise: float, slowdown: Slowdown) -> Simulated:
        team = [each.worker for each in decision.placement.assignments]
        shares = make_shares(decision.placement, owners(team, self._workload), self._workload, None)
        true = [next(w for w in self.workers if w.address == share.address) for share in shares]
        started, moves = self.now, [self._move(*pair) for pair in zip(true, shares, strict=True)]
        first = self._fabric.epoch_seconds + max(seconds for _, seconds in moves)
        self.now += first if started else self._fabric.epoch_seconds  # the first is preparation

        traffic = _Traffic(shares, [each.rates for each in true], self._workload, self._fabric)
        pacers = [Pacer(decision.pace, lambda: self.now) for _ in shares]
        outcome: Outcome | None = None
        while outcome is None:
            sweeps = [
                costs.sweep_seconds(worker, self._workload, share.homes)
                * slowdown(worker.address, self.now)
                * self._random.lognormvariate(0, noise)
                for worker, share in zip(true, shares, strict=True)
            ]
            laps = [self._lap(traffic, i, true[i], shares[i], sweeps) for i in range(len(shares))]
            self.now += laps[0].total
            outcome = "limit" if len(pacers[0].laps) + 1 == left else pacers[0].halt()
            for pacer, lap in zip(pacers, laps, strict=True):
                pacer.record(lap)

        timings = {
            share.address: Timing(
                cursor=Cursor(),
                outcome=outcome,
                typical=pacer.typical(outcome),
                kernel_seconds=0,
                prepare_seconds=seconds,
                ready_seconds=first,
                moved_arcs=arcs,
                held=self._held[share.address],
                device_bytes=0,
                snapshot=None,
            )
            for share, pacer, (arcs, seconds) in zip(shares, pacers, moves, strict=True)
        }
        self._balancer.learn(timings, self.now - started)
        total = pacers[0].typical(outcome).total
        limit = self._limit(true, shares, traffic, total)
        return Simulated(decision, started, len(pacers[0].laps), total, limit)

    def _move(self, worker: Worker, share: Share) -> tuple[int, float]:
        held = self._held.get(worker.address, frozenset())
        missing = set(share.homes.blocks) - held
        self._held[worker.address] = held | missing
        arcs = sum(self._workload.blocks[index].arcs for index in missing)
        packing = costs.packing_arcs(arcs, len(missing), worker.threads) * worker.rates.move
        return arcs, packing + costs.REBIND_SECONDS * bool(missing)

    def _lap(
        self, traffic: "_Traffic", me: int, worker: Worker, share: Share, sweeps: list[float]
    ) -> Lap:
        arrivals = [way + sweep for way, sweep in zip(traffic.round_trip, sweeps, strict=True)]
        total = max(arrivals) + max(map(sum, zip(traffic.merging, traffic.update, strict=True)))
        factor = sweeps[me] / (costs.sweep_seconds(worker, self._workload, share.homes) or 1)
        dense, sparse = self._workload.work(share.homes.resident)
        resident = factor * dense * worker.rates.dense, factor * sparse * worker.rates.sparse
        others = {
            peer: seconds for peer, seconds in enumerate(arrivals) if peer != me and share.owns
        }
        return Lap(
            total,
            sweeps[me],
            resident,
            traffic.update[me],
            traffic.publishing[me],
            traffic.merging[me],
            others,
        )

    def _limit(
        self, true: list[Worker], shares: Sequence[Share], traffic: "_Traffic", total: float
    ) -> str:
        worker, share = max(
            zip(true, shares, strict=True),
            key=lambda pair: (
                pair[0].kind == "gpu",
                costs.sweep_seconds(pair[0], self._workload, pair[1].homes),
            ),
        )
        sweep = costs.sweep_seconds(worker, self._workload, share.homes)
        spilled = self._workload.nbytes(share.homes.spilled) * worker.rates.disk
        compute = costs.compute_seconds(worker.rates, self._workload, share.homes.blocks)
        if sweep < total / 2:
            return "network" if traffic.network > (total - sweep) / 2 else "exchange"
        return "disk" if spilled >= sweep else "compute" if compute >= sweep else "link"


class _Traffic:
    """The seconds that one iteration's messages take, by share."""

    def __init__(
        self, shares: Sequence[Share], rates: Sequence[Rates], workload: Workload, fabric: Fabric
    ) -> None:
        per_byte = [
            rate.link if share.kind == "gpu" else 1 / fabric.copy_bytes_per_second
            for share, rate in zip(shares, rates, strict=True)
        ]
        self.publishing, self.merging = [0.0] * len(shares), [0.0] * len(shares)
        copying = [0.0] * len(shares)
        crossing: Counter[tuple[str, str, str]] = Counter()  # by phase, host and direction

        def nbytes(spans: Sequence[Span]) -> int:
            return workload.value_bytes * sum(span.size for span in spans)

        def cross(phase: str, sender: Share, receiver: Share, size: int) -> None:
            if sender.host != receiver.host:
                crossing.update(
                    {(phase, sender.host, "out"): size, (phase, receiver.host, "in"): size}
                )

        for owner, owning in enumerate(shares):
            routes = routes_of(shares, owner)
            for sent in (routes.first, routes.then):
                staged = nbytes(union(span for spans in sent.values() for span in spans))
                self.publishing[owner] += staged * per_byte[owner]
                for peer, spans in sent.items():
                    copying[peer] += nbytes(spans) * per_byte[peer]
                    cross("vector", owning, shares[peer], nbytes(spans))
            for peer, share in enumerate(shares):
                if owning.owns and peer != owner:
                    up = nbytes(clip(share.writes, owning.owns))
                    self.merging[owner] += up * per_byte[owner]
                    copying[peer] += up * per_byte[peer]
                    cross("partial", share, owning, up)
        self.network = (
            sum(
                max((size for key, size in crossing.items() if key[0] == phase), default=0)
                for phase in ("vector", "partial")
            )
            / fabric.network_bytes_per_second
        )
        waiting = 2 * fabric.message_seconds + self.network
        sole = sum(1 for share in shares if share.owns) == 1
        self.round_trip = [
            max(self.publishing) + (0 if sole and share.owns else waiting + copying[index])
            for index, share in enumerate(shares)
        ]
        self.update = [
            share.owns.size * rate.update if share.owns else 0.0
            for share, rate in zip(shares, rates, strict=True)
        ]
