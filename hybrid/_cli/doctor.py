"""`gimv doctor`: opens the cluster, and prints its facts and findings."""

import json
import sys
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

from dask.utils import format_bytes, format_time
from distributed.versions import VersionMismatchWarning

from gimv._cli.findings import Finding, diagnose, speed
from gimv._cluster import Cluster, configured_scheduler
from gimv._display.text import printable
from gimv.scheduler.cluster.checkup import Facts, Process, Worker, by_machine, gather, this_process
from gimv.scheduler.cluster.gpus import has_gpu
from gimv.scheduler.options import Devices, Options
from gimv.tasks.devices.gpu.finding import Choice

LEVELS = {"fail": "would fail", "slow": "would be slow", "unsafe": "unsafe"}
WIDTH = 100


def examine(
    scheduler: str | None = None,
    devices: Devices = "auto",
    gpu_memory: str | None = None,
    host_memory: str | None = None,
    gpu_backend: Choice = "auto",
) -> tuple[Facts, list[Finding]]:
    scheduler = scheduler or configured_scheduler()
    connect = partial(
        Cluster,
        scheduler,
        devices="cpu" if devices == "cpu" else "auto",  # a missing GPU is a finding
        gpu_backend=gpu_backend if scheduler or has_gpu(gpu_backend) else "auto",
        gpu_memory=gpu_memory,
        host_memory=host_memory,
        dashboard=False,
    )
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            cluster = connect()
            session = cluster._distributed()
    except (OSError, RuntimeError, ImportError) as error:  # the last is Dask refusing a version
        reason = str(error)
        if scheduler is None:
            reason = f"the embedded cluster does not start: {_first_cause(error)}"
        facts = Facts(this_process(), embedded=scheduler is None, error=reason)
        return facts, diagnose(facts, Options(devices))
    try:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as said:
            session.grow_for(sys.maxsize)
        reasons = (str(each.message) for each in said if "GPU" in str(each.message))
        facts = replace(gather(session), gpu_start_error=next(reasons, None))
    finally:
        cluster.close()
    return facts, diagnose(
        facts, replace(session.options, devices=devices, gpu_backend=gpu_backend)
    )


def to_json(facts: Facts, findings: list[Finding]) -> str:
    return json.dumps({**asdict(facts), "findings": list(map(asdict, findings))}, indent=2)


def describe(facts: Facts, findings: list[Finding]) -> str:
    sections = [("Versions", list(_versions(facts))), ("Cluster", list(_cluster(facts)))]
    sections += [(f"Worker {each.name}", list(_worker(each, facts))) for each in facts.workers]
    sections += [("GPUs", list(_cards(facts))), ("Speeds", list(_speeds(facts)))]
    lines = []
    for title, rows in sections:
        if rows:
            lines += [printable(title), *(line for row in rows for line in _row(*row)), ""]
    for finding in findings:
        lines += _row(
            LEVELS[finding.level], f"{', '.join(finding.subjects)}: {finding.problem}", ""
        )
        lines += _row("fix", finding.fix)
    return "\n".join(lines if findings else [*lines, "Nothing would make a run slow or fail."])


def _first_cause(error: BaseException) -> BaseException:
    return _first_cause(error.__cause__) if error.__cause__ else error


def _row(label: str, text: str, indent: str = "  ") -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=f"{indent + label:<15}",
        subsequent_indent=" " * 15,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _versions(facts: Facts) -> Iterator[tuple[str, str]]:
    processes = {"client": facts.client, "scheduler": facts.scheduler}
    processes |= {f"worker {worker.name}": worker.process for worker in facts.workers}
    for package, ours in facts.client.versions.items():
        others: dict[str | None, list[str]] = {}
        for name, process in processes.items():
            if process and process.versions[package] != ours:
                others.setdefault(process.versions[package], []).append(name)
        exceptions = (f"{other or 'none'} on {', '.join(who)}" for other, who in others.items())
        yield package, "; ".join([ours or "none", *exceptions])


def _cluster(facts: Facts) -> Iterator[tuple[str, str]]:
    if facts.address:
        yield "scheduler", facts.address + (", embedded" if facts.embedded else "")
    if not facts.error:
        yield "workers", str(len(facts.workers))
    yield (
        "client",
        f"{facts.client.hostname}, {format_bytes(facts.client.available_bytes)} available",
    )
    yield "scratch", _scratch(facts.client)


def _size(nbytes: int | None, otherwise: str) -> str:
    return otherwise if nbytes is None else format_bytes(nbytes)


def _room(folder: str, free: int | None) -> str:
    return f"{folder} ({'not writable' if free is None else format_bytes(free) + ' free'})"


def _scratch(process: Process) -> str:
    return ", ".join(_room(*each) for each in process.scratch.items())


def _worker(worker: Worker, facts: Facts) -> Iterator[tuple[str, str]]:
    process, setup = worker.process, worker.setup
    yield "address", worker.address + (f" on {process.hostname}" if process else "")
    if worker.state != "ready":
        yield "state", worker.state
    if setup:
        yield "kind", f"{setup.kind.upper()}, {setup.model}"
    if gpu := worker.gpu:
        yield (
            "GPU memory",
            f"{format_bytes(gpu.free_bytes)} free of {format_bytes(gpu.total_bytes)}",
        )
    yield "Dask", f"threads {worker.threads}, memory limit {_size(worker.memory_limit, 'none')}"
    if process:
        limit = process.cores if process.cores < len(process.affinity) else "none"
        yield "cores", f"affinity {len(process.affinity)}, cgroup limit {limit}"
        locked = _size(process.memlock_bytes, "none")
        yield "memory", f"{format_bytes(process.available_bytes)} available, memlock limit {locked}"
        yield "scratch", _scratch(process)
    if setup:
        yield "spill", _room(setup.spill_folder, setup.spill_bytes)
        yield "cache", "writable" if setup.cache_writable else "not writable"
    if worker.host:
        sharers = ["the client"] if worker.host == facts.client_host else []
        sharers += [
            f"worker {other.name}"
            for other in facts.workers
            if other.host == worker.host and other is not worker
        ]
        yield "shares", f"memory with {', '.join(sharers) or 'no other process'}"


def _cards(facts: Facts) -> Iterator[tuple[str, str]]:
    processes = [facts.client, *(group[0].process for group in by_machine(facts.workers))]
    for process in {each.machine: each for each in processes if each}.values():
        for number, card in enumerate(process.cards):
            memory = f"{_size(card.free_bytes, '?')} free of {_size(card.total_bytes, '?')}"
            yield f"GPU {number}", f"{card.model} on {process.hostname}, {memory}"
        for backend, (_, found) in process.backends.items():
            yield backend, f"on {process.hostname}: {found}"


def _speeds(facts: Facts) -> Iterator[tuple[str, str]]:
    for worker in facts.workers:
        if worker.copy_speed:
            yield "memory copy", f"{speed(worker.copy_speed)} on worker {worker.name}"
        if worker.gpu:
            yield "host to GPU", f"{speed(worker.gpu.link_speed)} on worker {worker.name}"
    for route in facts.network:
        if route.speed:
            yield "network", f"{speed(route.speed)} between {route.source} and {route.target}"
    if facts.round_trip:
        yield "scheduler", f"{format_time(facts.round_trip)} a round trip"
