"""Gathers the facts for `gimv doctor`. No wait here is without a deadline."""

import asyncio
import inspect
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal, TypeVar

from gimv.scheduler.cluster.deadlines import TIMEOUT, all_in_time, in_time
from gimv.scheduler.cluster.distributed_session import DistributedSession
from gimv.tasks.errors import RunError
from gimv.tasks.system.scratch import Scratch, new_name
from gimv.tasks.worker import probe, survey

K = TypeVar("K", bound=Hashable)
ROUND_TRIPS = 5
SAMPLES_IN_LIMIT = 32  # measuring must not bring a worker near its memory limit
State = Literal["ready", "silent", "busy", "paused", "unfit", "broken"]


@dataclass(frozen=True)
class Card:
    model: str
    free_bytes: int | None
    total_bytes: int | None


@dataclass(frozen=True)
class Process:
    versions: dict[str, str | None]
    hostname: str
    machine: str
    cores: int  # that it may use, by its affinity and its cgroup
    affinity: list[int]
    available_bytes: int
    memlock_bytes: int | None  # None is no limit
    scratch: dict[str, int | None]  # free bytes by folder; None if it cannot be written
    cards: list[Card]  # all of its machine's that nvidia-smi lists
    listening: list[tuple[str, int]]
    backends: dict[str, tuple[int, str]] = field(default_factory=dict)  # by `finding.account`


@dataclass(frozen=True)
class Worker:
    name: str
    address: str
    threads: int
    memory_limit: int | None
    state: State = "ready"
    error: str | None = None
    process: Process | None = None
    setup: probe.Setup | None = None
    host: str | None = None  # equal for those that share memory
    copy_speed: float | None = None  # measured on one worker of each machine
    gpu: probe.Gpu | None = None


@dataclass(frozen=True)
class Route:
    source: str  # workers' names
    target: str
    speed: float | None
    error: str | None = None


@dataclass(frozen=True)
class Facts:
    client: Process
    embedded: bool
    error: str | None = None  # why there are no facts of the cluster
    address: str | None = None  # the scheduler's own word for it
    scheduler: Process | None = None
    round_trip: float | None = None
    client_host: str | None = None
    gpu_start_error: str | None = None
    workers: list[Worker] = field(default_factory=list)
    network: list[Route] = field(default_factory=list)


def this_process() -> Process:
    return _process(survey.survey())


def differences(process: Process, client: Process) -> list[str]:
    """The versions that must agree for tasks to pass between the two, and do not."""

    def version(of: Process, name: str) -> list[str]:
        return str(of.versions[name]).split(".")[: 2 if name == "python" else None]

    names = ("gimv", "python", "dask", "distributed")
    return [name for name in names if version(process, name) != version(client, name)]


def gather(session: DistributedSession) -> Facts:
    facts, client = Facts(this_process(), bool(session.embedded)), session.client
    try:
        info = in_time(partial(client.scheduler_info, n_workers=-1))
        scheduler = _process(in_time(partial(_survey, client.run_on_scheduler)))
        facts = replace(facts, address=info["address"], scheduler=scheduler)
    except Exception as error:  # whatever its own Python raised
        return replace(facts, error=f"the scheduler cannot be examined ({_reason(error)})")
    examined = _with_workers(facts, session, info["workers"])
    try:
        listed = in_time(partial(client.scheduler_info, n_workers=-1))["workers"]
        round_trip = in_time(partial(_round_trip, session))
    except Exception as error:  # so the workers were not to blame for any silence
        return replace(facts, error=f"the scheduler stopped answering ({_reason(error)})")
    paused = {address for address, entry in listed.items() if entry["status"] == "paused"}
    workers = [  # loading gimv may be what took one to its limit
        replace(each, state="paused") if each.state == "busy" and each.address in paused else each
        for each in examined.workers
    ]
    return replace(examined, workers=workers, round_trip=round_trip)


def _grouped(workers: Iterable[Worker], key: Callable[[Worker], K]) -> list[list[Worker]]:
    groups: dict[K, list[Worker]] = {}
    for worker in workers:
        groups.setdefault(key(worker), []).append(worker)
    return list(groups.values())


def by_machine(workers: Iterable[Worker]) -> list[list[Worker]]:
    known = (worker for worker in workers if worker.process)
    return _grouped(known, lambda worker: worker.process and worker.process.machine)


def _with_workers(facts: Facts, session: DistributedSession, listed: dict[str, Any]) -> Facts:
    assert facts.scheduler
    workers = _meet(session, listed, facts.client)
    if differences(facts.scheduler, facts.client):  # it would have to unpickle the tasks
        return replace(facts, workers=workers)
    with ExitStack() as cleanup:
        folder = new_name()
        with suppress(RunError):  # the survey has said why
            cleanup.callback(Scratch.create(folder, 0).close)
        workers = _look_around(session, workers, folder, cleanup)
        workers = _update(workers, "host", _each(session, workers, probe.host_of, folder))
        facts = replace(facts, client_host=probe.host_of(folder))
    workers = _measure(session, workers)
    return replace(facts, workers=workers, network=_network(session, workers))


def _meet(session: DistributedSession, listed: dict[str, Any], client: Process) -> list[Worker]:
    """Asks each worker's event loop, which answers even when its threads are taken."""
    asking = {
        address: partial(_survey, session.client.run, workers=[address]) for address in listed
    }
    workers = []
    for address, answer in all_in_time(asking).items():
        entry = listed[address]
        limit = entry["memory_limit"] or None
        worker = Worker(str(entry["name"]), address, entry["nthreads"], limit)
        if isinstance(answer, Exception):
            state: State = "silent" if isinstance(answer, OSError) else "broken"
            worker = replace(worker, state=state, error=_reason(answer))
        else:
            process = _process(answer[address])
            state = "paused" if entry["status"] == "paused" else "ready"
            state = "unfit" if differences(process, client) else state
            worker = replace(worker, state=state, process=process)
        workers.append(worker)
    return sorted(workers, key=lambda worker: worker.name)


def _look_around(
    session: DistributedSession, workers: list[Worker], folder: str, cleanup: ExitStack
) -> list[Worker]:
    waits = {}
    for worker in _ready(workers):
        future = session.submit("gimv-doctor", worker.address, probe.look_around, folder)
        cleanup.callback(future.release)
        waits[worker.address] = partial(session.result, future, [worker.address], 2 * TIMEOUT)
    return _update(workers, "setup", all_in_time(waits))


def _measure(session: DistributedSession, workers: list[Worker]) -> list[Worker]:
    """One worker of a machine at a time, since they share its memory's bandwidth."""
    for turn in range(max(map(len, by_machine(workers)), default=0)):
        chosen = [group[turn] for group in by_machine(workers) if turn < len(group)]
        gpus = [worker for worker in _ready(chosen) if worker.setup and worker.setup.kind == "gpu"]
        workers = _update(workers, "gpu", _sampled(session, gpus, probe.measure_gpu))
    firsts = [group[0] for group in by_machine(_ready(workers))]
    return _update(workers, "copy_speed", _sampled(session, firsts, probe.copy_speed))


def _network(session: DistributedSession, workers: list[Worker]) -> list[Route]:
    """From each host to the next, in two rounds so that no host is in two pairs at once."""
    hosts = _grouped((worker for worker in _ready(workers) if worker.host), lambda each: each.host)
    pairs, routes = list(pairwise(group[0] for group in hosts)), []
    for some in (pairs[::2], pairs[1::2]):
        calls = {}
        for source, target in some:
            arguments = target.address, min(_sample(source), _sample(target)), TIMEOUT / 2
            names = source.name, target.name
            calls[names] = partial(_ask, session, source, probe.network_speed, *arguments)
        for names, answer in all_in_time(calls).items():
            if isinstance(answer, Exception):
                routes.append(Route(*names, None, _reason(answer)))
            else:
                routes.append(Route(*names, answer))
    return routes


def _round_trip(session: DistributedSession) -> float:
    times = []
    for _ in range(ROUND_TRIPS):
        started = time.perf_counter()
        session.client.nthreads()
        times.append(time.perf_counter() - started)
    return min(times)


def _survey(run: Callable[..., Any], **options: Any) -> Any:
    """Only text and built-in functions are pickled, so any Python can load them."""
    names = {"source": inspect.getsource(survey), "space": {}}
    return run(
        asyncio.to_thread, eval, "exec(source, space) or space['survey']()", names, **options
    )


def _process(found: dict[str, Any]) -> Process:
    return Process(**{**found, "cards": [Card(**card) for card in found["cards"]]})


def _ready(workers: Iterable[Worker]) -> list[Worker]:
    return [worker for worker in workers if worker.state == "ready"]


def _sample(worker: Worker) -> int:
    if worker.memory_limit is None:
        return probe.SAMPLE_BYTES
    return min(probe.SAMPLE_BYTES, worker.memory_limit // SAMPLES_IN_LIMIT)


def _ask(
    session: DistributedSession, worker: Worker, function: Callable[..., Any], *arguments: Any
) -> Any:
    future = session.submit("gimv-doctor", worker.address, function, *arguments)
    return session.result(future, [worker.address], 2 * TIMEOUT)


def _each(
    session: DistributedSession,
    workers: list[Worker],
    function: Callable[..., Any],
    *arguments: Any,
) -> dict[str, Any]:
    return all_in_time(
        {
            each.address: partial(_ask, session, each, function, *arguments)
            for each in _ready(workers)
        }
    )


def _sampled(
    session: DistributedSession, workers: list[Worker], function: Callable[[int], Any]
) -> dict[str, Any]:
    return all_in_time(
        {each.address: partial(_ask, session, each, function, _sample(each)) for each in workers}
    )


def _update(workers: list[Worker], fact: str, answers: dict[str, Any]) -> list[Worker]:
    def updated(worker: Worker) -> Worker:
        answer = answers[worker.address]
        if isinstance(answer, Exception):
            state: State = "busy" if isinstance(answer, TimeoutError) else "broken"
            return replace(worker, state=state, error=_reason(answer))
        return replace(worker, **{fact: answer})

    return [updated(worker) if worker.address in answers else worker for worker in workers]


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return str(error) or "no answer"
    return f"{type(error).__name__}: {error}"
