"""Hosts on one machine, each with its own network, shared memory and capped scratch space.

They are joined by a bridge in a namespace of its own, the hub, so nothing reaches the machine's
network. It needs root and iproute2.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

HUB = "10.77.0.1"  # exists only inside the namespaces made here
SCHEDULER = f"tcp://{HUB}:8786"
PRIVATE = """
mount -t tmpfs none /dev/shm && mount -t tmpfs -o "size=$1" none "$GIMV_SCRATCH" && shift &&
exec "$@"
"""
SAMPLE_SECONDS = 0.01


def are_available():
    tools = all(map(shutil.which, ("ip", "tc", "unshare")))
    return tools and not os.geteuid() and not subprocess.call(["unshare", "-mn", "true"])


class Use(NamedTuple):
    """In bytes. Scratch space is memory here, and mapped files count only as scratch."""

    memory: int
    scratch: int
    both: int


class Host:
    def __init__(self, process, scratch):
        self.process = process
        self._scratch = f"/proc/{process.pid}/root{scratch}"

    def use(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        memory = 1024 * int(status.split("RssAnon:")[1].split()[0])
        shared = f"/proc/{self.process.pid}/root/dev/shm"
        scratch = sum(shutil.disk_usage(each).used for each in (self._scratch, shared))
        return Use(memory, scratch, memory + scratch)


def received_bytes(pid):
    """By the interface of the host that has this process, headers included."""
    return int(Path(f"/proc/{pid}/net/dev").read_text().split("eth0:")[1].split()[0])


class Meter:
    """Samples what the hosts use while it is entered."""

    def __init__(self, hosts):
        self._hosts, self._samples, self._ended = hosts, [], threading.Event()
        self._watcher = threading.Thread(target=self._watch)

    def __enter__(self):
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._watcher.join()

    def peak(self, start, stop, since):
        """The most that any host used between two times, less its memory at ``since``."""
        idle = [use.memory for use in next(uses for when, uses in self._samples if when >= since)]
        samples = [(when, uses) for when, uses in self._samples if when >= start]
        uses = [
            Use(use.memory - memory, use.scratch, use.both - memory)
            for when, each in samples
            for use, memory in zip(each, idle, strict=True)
            if when <= max(stop, samples[0][0])
        ]
        return Use(*map(max, zip(*uses, strict=True)))

    def _watch(self):
        while not self._ended.wait(SAMPLE_SECONDS):
            self._samples.append((time.time(), [host.use() for host in self._hosts]))


class Network(ExitStack):
    """A Dask scheduler in the hub, and a worker on each host. Their logs go to ``folder``."""

    def __init__(self, folder):
        super().__init__()
        self.hosts, self._folder = [], folder
        self._hub = f"gimv-{uuid.uuid4().hex[:8]}"

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self._namespace(self._hub)
            _run(f"ip -n {self._hub} link add bridge0 up type bridge")
            _run(f"ip -n {self._hub} address add {HUB}/24 dev bridge0")
            self._start(self._hub, ["-m", "dask", "scheduler", *_listening(HUB)])
            undo.pop_all()
        return self

    def add_host(self, scratch_bytes, rate=None):
        """With a ``rate`` such as ``"100mbit"``, its link is that slow each way."""
        hub, number = self._hub, len(self.hosts) + 2
        name, port, address = f"{hub}-{number}", f"port{number}", f"10.77.0.{number}"
        self._namespace(name)
        _run(f"ip -n {hub} link add {port} type veth peer name eth0 netns {name}")
        _run(f"ip -n {hub} link set {port} master bridge0 up")
        _run(f"ip -n {name} address add {address}/24 dev eth0")
        _run(f"ip -n {name} link set eth0 up")
        for space, device in ((hub, port), (name, "eth0")) if rate else ():
            _run(f"tc -n {space} qdisc add dev {device} root tbf rate {rate} burst 256k limit 16m")
        worker = ["-m", "dask", "worker", SCHEDULER, "--name", f"host{number}", "--no-nanny"]
        worker += ["--memory-limit", "0", *_listening(address)]
        self.hosts.append(self._start(name, worker, scratch_bytes))

    def run_client(self, *arguments, timeout=None):
        """Python, in the hub. Returns what it printed."""
        client = self._start(self._hub, arguments, label=uuid.uuid4().hex, stdout=subprocess.PIPE)
        printed = client.process.communicate(timeout=timeout)[0]
        if client.process.returncode:
            raise RuntimeError(f"the client failed:\n{self._log.read_text()[-5000:]}")
        return printed

    def _namespace(self, name):
        _run(f"ip netns add {name}")
        self.callback(_run, f"ip netns delete {name}")
        _run(f"ip -n {name} link set lo up")

    def _start(self, namespace, arguments, scratch_bytes=1 << 30, label="", stdout=None):
        (scratch := self._folder / f"{namespace}{label}").mkdir()
        command = ["ip", "netns", "exec", namespace, "sh", "-c", PRIVATE, "sh", scratch_bytes]
        environment = {
            "GIMV_SCRATCH": str(scratch),
            "TMPDIR": str(scratch),
            "MALLOC_TRIM_THRESHOLD_": "65536",  # as under Dask's nanny
            "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
        }
        self._log = scratch.with_suffix(".log")
        with self._log.open("w") as log:
            process = subprocess.Popen(
                [*map(str, command), sys.executable, *map(str, arguments)],
                env=os.environ | environment,
                stdout=stdout or log,
                stderr=log,
                text=True,
            )
        self.callback(process.wait)
        self.callback(process.kill)
        return Host(process, scratch)


def _listening(address):
    return ["--host", address, "--no-dashboard", "--dashboard-address", f"{address}:0"]


def _run(line):
    subprocess.run(line.split(), check=True, capture_output=True)
