"""What the tests of the dashboard share: made-up events, a stock scheduler and a held command."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from support import until

from gimv.scheduler.dashboard.calls import Call
from gimv.scheduler.planning import placement
from gimv.scheduler.planning.balancer import Balancer
from gimv.scheduler.planning.costs import Worker, prior
from gimv.scheduler.planning.workload import HostBlocks, Workload
from gimv.scheduler.running.publisher import Publisher
from gimv.tasks.arrays import Span
from gimv.tasks.graph.layout import Block
from gimv.tasks.worker.job import Needs
from gimv.tasks.worker.plan import Cursor, Lap, Timing

MB = 1 << 20
CPU, GPU = "tcp://cpu-host:1", "tcp://gpu-host:2"
MARKUP = '<img src=x onerror="window.ran=1">$$x$$'


def made_up(name="gpu-0", *, timed=True, sharded=False):
    """The events of a hybrid epoch, with 100 blocks of 4 MiB and a GPU that holds under half.

    They are those of the call, the epoch, two laps, the epoch's end and a failure.
    """
    span = Span(0, 1000)
    blocks = [Block(span, span, 10**6, 10**6, 4 * MB)] * 100
    shards = [
        HostBlocks("one", Span(0, 1), range(25)),
        HostBlocks("two", Span(1, 1000), range(25, 100)),
    ]
    load = Workload(blocks, Needs("float32", 1, MB, MB, 0), 1000, 1000, shards * sharded)
    workers = [
        Worker(CPU, "cpu", "one", 8, prior("cpu", 8, load), host_bytes=2048 * MB),
        Worker(GPU, "gpu", "two", 8, prior("gpu", 8, load), 200 * MB, 2048 * MB),
    ]
    balancer = Balancer(load, cpu_share=0.25)
    decision = balancer.decide(workers, 100)
    laps = {
        CPU: Lap(0.02, 0.015, (0.015, 0), copying=0.002),
        GPU: Lap(0.02, 0.014, (0.002, 0), update=0.001, copying=0.001, merging=0.001),
    }
    timings = {
        address: Timing(
            Cursor(9), "time", lap, 0.2, 0, 0, 0, frozenset(), 190 * MB, None, residuals=((9, 0.5),)
        )
        for address, lap in laps.items()
    }
    call = Call()
    call.name, call.label, call.options = "pagerank", name, f"nstart={name}"
    call.tolerance, call.watcher = 1e-6, SimpleNamespace()
    publisher = Publisher(call, {CPU: "cpu-0", GPU: name})
    publisher.planned(SimpleNamespace(iterates=True), decision, workers, load)
    if timed:
        balancer.learn(timings, 0.2)
    publisher.timed(decision, workers, balancer, timings)
    call.note_failure(f"the worker {name} died")
    latest, events = call.collect("me")
    alone = placement.alone(balancer.informed(workers)[1], load.part(load.everything))
    return json.loads(json.dumps([latest, *events])), decision.placement.homes[GPU], alone.seconds


@contextmanager
def dask_scheduler(folder, *flags, without=None):
    """A plain `dask scheduler` process, perhaps one that cannot import a package."""
    hide = f"sys.modules[{without!r}] = None; " if without else ""
    script = f"import sys; {hide}from distributed.cli.dask_scheduler import main; main()"
    file, log = folder / "scheduler.json", folder / "scheduler.log"
    flags += ("--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0")
    with log.open("w") as errors:
        command = [sys.executable, "-c", script, "--scheduler-file", file, *flags]
        process = subprocess.Popen(command, stderr=errors, cwd=folder)
    try:
        until(lambda: file.exists() and file.read_text().endswith("}"), 90)
        facts = json.loads(file.read_text())
        root = f"http://127.0.0.1:{facts['services'].get('dashboard')}"
        yield SimpleNamespace(address=facts["address"], root=root, process=process)
        assert process.returncode is not None or process.poll() is None, "it died unasked"
        for entry in re.split(r"(?m)^(?=\d{4}-\d\d-\d\d )", log.read_text()):
            # Dask may be writing to a worker or a client as it leaves.
            assert "Traceback" not in entry or "Batched Comm Closed" in entry, entry
    finally:
        process.kill()
        process.wait()


@contextmanager
def held(folder, *arguments):
    """The page's address, once a command with --hold has done its work. Ctrl-C then ends it."""
    with subprocess.Popen(
        [sys.executable, "-m", "gimv", *arguments, "--hold"],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            link = process.stderr.readline().split()[-1]
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/gimv", link)
            assert "Ctrl-C" in process.stderr.readline()
            yield link
            process.send_signal(signal.SIGINT)
            assert (process.wait(60), process.stderr.read()) == (0, "")
        finally:
            process.kill()
