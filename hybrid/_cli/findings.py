"""What would make a run fail or be slow, from the facts of a cluster. Pure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import combinations
from typing import Literal, get_args

from dask.utils import format_bytes, format_time

from gimv.scheduler.cluster.checkup import Facts, Process, Worker, by_machine, differences
from gimv.scheduler.options import Options
from gimv.tasks.errors import OldCardError

Level = Literal["fail", "slow", "unsafe"]
LEAST_BUDGET = 64 << 10  # below this, a size has surely lost its unit
LEAST_ROOM = 1 << 20
SMALL_ROOM = 1 << 30  # about 250 million arcs
SLOW_LINK = 8e9  # 16 lanes of PCIe 3 carry about 12 GB/s
SLOW_NETWORK = 0.5e9  # Dask's TCP carries 1 to 2 GB/s when the wire allows
SLOW_ROUND_TRIP = 0.02
SHARED_MEMORY = "/dev/shm"
SET_SCRATCH = "Set GIMV_SCRATCH to a writable folder with room for the graph."


@dataclass(frozen=True)
class Finding:
    level: Level
    code: str
    subjects: tuple[str, ...]
    problem: str
    fix: str


def diagnose(facts: Facts, options: Options) -> list[Finding]:
    """The worst first. Those that differ only in their subject become one."""
    merged: dict[tuple[Level, str, str, str], tuple[str, ...]] = {}
    for each in _findings(facts, options):
        key = each.level, each.code, each.problem, each.fix
        merged[key] = merged.get(key, ()) + each.subjects
    findings = [Finding(key[0], key[1], subjects, *key[2:]) for key, subjects in merged.items()]
    return sorted(findings, key=lambda finding: get_args(Level).index(finding.level))


def speed(bytes_a_second: float) -> str:
    return f"{bytes_a_second / 1e9:.3g} GB/s"


def _findings(facts: Facts, options: Options) -> Iterator[Finding]:
    yield from _budgets(options)
    cards, found = facts.client.backends.get(options.gpu_backend, (1, ""))
    if not cards and options.allows("gpu"):
        who, fix = (f"--gpu-backend {options.gpu_backend}",), "Mend that, or leave the flag out."
        yield Finding("fail", "no-backend", who, found, fix)
    if not (facts.embedded and facts.workers):  # else a worker has the same environment
        yield from _scratch(("client",), facts.client, options)
    if facts.error:
        fix = "Check the address, that `dask scheduler` runs there, and both ends' TLS settings."
        if facts.embedded:
            fix = "Check Dask's settings, and that 127.0.0.1 and the temporary folder can be used."
        yield Finding("fail", "no-scheduler", ("cluster",), facts.error, fix)
        return
    yield from _scheduler(facts)
    if facts.scheduler and differences(facts.scheduler, facts.client):
        for worker in facts.workers:
            yield from _absence(worker, facts)
        return  # no task could be sent, so nothing more is known
    used = [each for each in facts.workers if each.setup and options.allows(each.setup.kind)]
    used = [worker for worker in used if worker.state == "ready"]
    yield from _team(facts, used, options)
    for worker in facts.workers:
        yield from _absence(worker, facts)
    for worker in used:
        yield from _worker(worker, options)
        yield from _gpu(worker, options)
    for group in by_machine(used):
        yield from _neighbours(group, facts)
    if options.allows("gpu"):
        yield from _idle_gpus(facts)
    yield from _network(facts)


def _named(workers: Iterable[Worker]) -> tuple[str, ...]:
    return tuple(f"worker {worker.name}" for worker in workers)


def _encrypted(facts: Facts) -> bool:
    return str(facts.address).startswith(("tls://", "wss://"))


def _budgets(options: Options) -> Iterator[Finding]:
    for flag, size in ("--gpu-memory", options.gpu_memory), ("--host-memory", options.host_memory):
        if size and size < LEAST_BUDGET:
            problem = f"{size:,} bytes cannot hold a graph's vectors"
            yield Finding("fail", "tiny-budget", (flag,), problem, f"Give a unit: {flag} 8GB.")


def _mismatch(process: Process, client: Process) -> tuple[str, str]:
    names = differences(process, client)
    names.sort(key=lambda name: process.versions[name] is None)
    has = (f"{n} {process.versions[n]}" if process.versions[n] else f"no {n}" for n in names)
    wanted = ", ".join(f"{name} {client.versions[name]}" for name in names)
    return f"has {' and '.join(has)}", f"Install {wanted} there, as on the client, and restart it."


def _scheduler(facts: Facts) -> Iterator[Finding]:
    who, process = ("scheduler",), facts.scheduler
    if process and differences(process, facts.client):
        yield Finding("fail", "version", who, *_mismatch(process, facts.client))
    if facts.round_trip and facts.round_trip > SLOW_ROUND_TRIP:
        problem = (
            f"a round trip takes {format_time(facts.round_trip)}, and every call needs several"
        )
        fix = "Run gimv on a machine near the scheduler, or take other load off the scheduler."
        yield Finding("slow", "far-scheduler", who, problem, fix)
    if process and not _encrypted(facts):
        for host, port in process.listening:
            if str(facts.address).endswith(f":{port}") and not ip_address(host).is_loopback:
                problem = f"listens on {host} port {port} with no TLS: anyone there can run code"
                fix = (
                    "Start it with --host 127.0.0.1, or give it and the workers --tls-ca-file, "
                    "--tls-cert and --tls-key and use a tls:// address."
                )
                yield Finding("unsafe", "no-tls", who, problem, fix)


def _team(facts: Facts, used: list[Worker], options: Options) -> Iterator[Finding]:
    who, kinds = ("cluster",), {worker.setup.kind for worker in used if worker.setup}
    missing = sorted(options.required - kinds)
    for kind in missing:
        command = "dask cuda worker" if kind == "gpu" else "dask worker"
        fix = f"Start one with `{command} {facts.address}`, or use --devices auto."
        if facts.embedded:
            fix = "Use --devices auto, or see under GPUs why none can be used."
        problem = f"has no usable {kind.upper()} worker, which --devices {options.devices} needs"
        yield Finding("fail", f"no-{kind}-worker", who, problem, fix)
    if not used and not missing:
        problem = "has no worker that gimv can use" if facts.workers else "has no workers"
        fix = f"Start one with `dask worker {facts.address}`, where gimv is installed."
        yield Finding("fail", "no-workers", who, problem, fix)


def _absence(worker: Worker, facts: Facts) -> Iterator[Finding]:
    """A run goes on without a worker that it cannot use, unless Dask itself differs there."""
    who, process = _named([worker]), worker.process
    if worker.state == "unfit" and process:
        problem, fix = _mismatch(process, facts.client)
        if "gimv" in differences(process, facts.client):
            yield Finding("slow", "version", who, f"{problem}, so runs go without it", fix)
        else:
            yield Finding("fail", "version", who, problem, fix)
    elif worker.state == "silent":
        problem = f"is silent ({worker.error}), so runs wait for it and then leave it out"
        fix = "Restart it, and check that the scheduler can reach its port."
        yield Finding("slow", "silent", who, problem, fix)
    elif worker.state == "busy":
        problem = f"has no thread free ({worker.error}), so runs wait for it"
        fix = "Let its other work finish, or start it with more --nthreads."
        yield Finding("slow", "busy", who, problem, fix)
    elif worker.state == "paused":
        problem = "is paused near its Dask memory limit, and takes no tasks"
        yield Finding("slow", "paused", who, problem, "Restart it with --memory-limit 0.")
    elif worker.state == "broken":
        problem = f"cannot run gimv ({worker.error})"
        fix = "Read its log, reinstall gimv and its dependencies there, and restart it."
        yield Finding("fail" if worker.setup else "slow", "broken", who, problem, fix)


def _scratch(who: tuple[str, ...], process: Process, options: Options) -> Iterator[Finding]:
    rooms = {folder: free for folder, free in process.scratch.items() if free is not None}
    if not rooms:
        problem = f"cannot write to {' or '.join(process.scratch)}"
        yield Finding("fail", "scratch", who, problem, SET_SCRATCH)
    elif (most := max(rooms.values())) < SMALL_ROOM:
        problem = f"has {format_bytes(most)} of scratch space, and no larger graph can be read"
        yield Finding("fail" if most < LEAST_ROOM else "slow", "scratch", who, problem, SET_SCRATCH)
    elif SHARED_MEMORY in process.scratch and not options.host_memory:
        free = rooms.get(SHARED_MEMORY, 0)
        if free < min(SMALL_ROOM, process.available_bytes // 4):
            problem = f"can use {format_bytes(free)} of /dev/shm, so larger graphs go on disk"
            fix = (
                "Enlarge it to half the memory: --shm-size for docker run, shm_size in Compose, "
                "or `mount -o remount,size=50% /dev/shm`."
            )
            yield Finding("slow", "small-shm", who, problem, fix)


def _worker(worker: Worker, options: Options) -> Iterator[Finding]:
    who, process, setup = _named([worker]), worker.process, worker.setup
    assert process
    assert setup
    yield from (found := list(_scratch(who, process, options)))
    if setup.scratch_problem and not found:
        yield Finding("fail", "scratch", who, setup.scratch_problem, SET_SCRATCH)
    if (setup.spill_bytes or 0) < LEAST_ROOM:
        problem = f"cannot write to its Dask directory {setup.spill_folder}, where blocks spill"
        fix = "Set DASK_TEMPORARY_DIRECTORY to a writable folder with room, and restart it."
        yield Finding("fail", "spill", who, problem, fix)
    if not setup.cache_writable:
        problem = "cannot write its cache, so every start compiles and measures again"
        yield Finding("slow", "cache", who, problem, "Set XDG_CACHE_HOME to a writable folder.")
    if process.cores < len(process.affinity):
        problem = f"is held by its cgroup to {process.cores} of {len(process.affinity)} cores"
        fix = "Raise the container's CPU limit, as with --cpus for docker run."
        yield Finding("slow", "cpu-limit", who, problem, fix)
    wanted = min(options.host_memory or process.available_bytes, process.available_bytes)
    if worker.memory_limit and worker.memory_limit < wanted / 2:
        problem = (
            f"has a Dask memory limit of {format_bytes(worker.memory_limit)}: blocks beyond half "
            "of it spill to disk, and a larger graph must be mapped again and again"
        )
        fix = "Restart it with --memory-limit 0, and bound gimv with --host-memory."
        yield Finding("slow", "memory-limit", who, problem, fix)
    if options.host_memory and options.host_memory > process.available_bytes:
        problem = "has less memory available than --host-memory, so blocks spill sooner"
        fix = "Free memory on its machine, or lower --host-memory."
        yield Finding("slow", "host-budget", who, problem, fix)


def _gpu(worker: Worker, options: Options) -> Iterator[Finding]:
    who, gpu = _named([worker]), worker.gpu
    if gpu is None:
        return
    if gpu.free_bytes < (options.gpu_memory or gpu.total_bytes / 2):
        problem = (
            f"has only {format_bytes(gpu.free_bytes)} free of its GPU's "
            f"{format_bytes(gpu.total_bytes)}, so blocks are streamed sooner"
        )
        fix = "Stop what nvidia-smi lists on that GPU, or set --gpu-memory to what is free."
        yield Finding("slow", "gpu-memory", who, problem, fix)
    if gpu.link_speed < SLOW_LINK:
        problem = f"copies to its GPU at {speed(gpu.link_speed)}, which bounds streamed blocks"
        fix = "Check in `nvidia-smi -q` that the card has 16 PCIe lanes, and nothing else uses it."
        if worker.process and worker.process.memlock_bytes is not None:
            fix += " Try `ulimit -l unlimited` before starting the worker."
        yield Finding("slow", "slow-link", who, problem, fix)


def _neighbours(workers: list[Worker], facts: Facts) -> Iterator[Finding]:
    cores = {
        worker.name: set(worker.process.affinity)
        for worker in workers
        if worker.process and worker.setup and worker.setup.kind == "cpu"
        if not worker.setup.gpu_problem
    }
    rivals = {name for a, b in combinations(cores, 2) if cores[a] & cores[b] for name in (a, b)}
    if rivals:
        who = _named(worker for worker in workers if worker.name in rivals)
        problem = "CPU workers divide one machine's cores, and exchange vectors in every iteration"
        fix = "Run one CPU worker on each machine: `dask worker --nworkers 1`. It uses every core."
        yield Finding("slow", "many-cpu-workers", who, problem, fix)
    hosts = {worker.host for worker in workers if worker.host}
    beside_client = workers[0].process and workers[0].process.machine == facts.client.machine
    fix = "Run them as one user with one /dev/shm (--ipc for docker run), or one GIMV_SCRATCH."
    if len(hosts) > 1:
        problem = "workers of one machine share no scratch folder, so each keeps its own copy"
        yield Finding("slow", "unshared", _named(workers), problem, fix)
    elif hosts and beside_client and facts.client_host not in (None, *hosts):
        problem = "share a machine but no scratch folder, so results cross a socket"
        yield Finding("slow", "unshared", ("client", *_named(workers)), problem, fix)


def _idle_gpus(facts: Facts) -> Iterator[Finding]:
    if facts.gpu_start_error:
        fix = "Run `dask cuda worker` by hand to see the whole error, and check nvidia-smi."
        yield Finding("slow", "gpu-start", ("cluster",), facts.gpu_start_error, fix)
    for group in by_machine(facts.workers):
        setups = [worker.setup for worker in group if worker.setup]
        for worker in group:
            if worker.process and worker.setup and worker.setup.gpu_problem:
                problem = f"cannot use its GPU, and serves as a CPU ({worker.setup.gpu_problem})"
                fix = f"Check nvidia-smi and CUDA_VISIBLE_DEVICES there. {_extra(worker.process)}"
                if worker.setup.gpu_problem.startswith(OldCardError.__name__):
                    fix = 'In a new environment, install from a checkout: pip install ".[cu12]"'
                yield Finding("slow", "gpu-unusable", _named([worker]), problem, fix)
        process, who = group[0].process, _named(group[:1])
        if not process or len(setups) < len(group) or facts.gpu_start_error:
            continue
        if any(setup.kind == "gpu" or setup.gpu_problem for setup in setups):
            continue
        if not process.cards:
            if usable := [name for name, (cards, _) in process.backends.items() if cards]:
                problem = f"its machine has a GPU for {usable[0]} that is unused"
                fix = f"Start `dask worker {facts.address} --resources GPU=1` on that machine."
                yield Finding("slow", "gpu-idle", who, problem, fix)
            continue
        problem = f"its machine's {process.cards[0].model} is unused"
        if missing := [name for name in ("cupy", "dask-cuda") if not process.versions[name]]:
            problem += f", for want of {' and '.join(missing)}"
            yield Finding("slow", "gpu-packages", who, problem, _extra(process))
        elif facts.embedded:
            yield Finding("slow", "gpu-idle", who, problem, "Check CUDA_VISIBLE_DEVICES.")
        else:
            fix = f"Start `dask cuda worker {facts.address}` on that machine."
            yield Finding("slow", "gpu-idle", who, problem, fix)


def _extra(process: Process) -> str:
    major = int((process.versions["cuda"] or "13").split(".")[0])
    if major < 12:
        return "Update the NVIDIA driver to one for CUDA 12 or later."
    return f'Install the extra for its driver, from a checkout: pip install ".[cu{min(major, 13)}]"'


def _network(facts: Facts) -> Iterator[Finding]:
    for route in facts.network:
        who = (f"worker {route.source}",)
        if route.speed is None:
            problem = f"cannot exchange with worker {route.target} ({route.error})"
            fix = "Open the workers' ports to each other (--worker-port), and check their --host."
            yield Finding("fail", "no-route", who, problem, fix)
        elif route.speed < SLOW_NETWORK:
            problem = f"exchanges with worker {route.target} at {speed(route.speed)}"
            fix = "Start workers with --interface for the fastest network, or use fewer hosts."
            if _encrypted(facts):
                fix += " TLS itself limits Dask to about this speed."
            yield Finding("slow", "slow-network", who, problem, fix)
