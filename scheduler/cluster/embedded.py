"""A Dask cluster on this machine, with every port on loopback.

The scheduler and the first CPU worker live in this process: kernels release the GIL, and nothing
has to start. Other workers are started by `subprocess`, so a script needs no ``__main__`` guard.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import dask
from distributed import Client, Scheduler, SpecCluster, Worker

from gimv.scheduler.cluster import tls
from gimv.tasks.devices.gpu import finding
from gimv.tasks.errors import InputError, RunError
from gimv.tasks.system.scratch import temporary_root
from gimv.tasks.worker import dask_internals

ON_LOOPBACK: dict[str, Any] = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
# Dask's memory limit would count the mapped graph. gimv keeps to a budget of its own.
WORKER: dict[str, Any] = {**ON_LOOPBACK, "dashboard": False, "nthreads": 1, "memory_limit": 0}
START_SECONDS = 120
# Sampling stacks would take the GIL from the threads that feed the kernels.
CONFIG = {"distributed.worker.profile.enabled": False}
SETTINGS = "GIMV_WORKER_SETTINGS"  # carries Dask settings made in Python to a worker's process


def _temporary_folder() -> str:
    folder = str(dask.config.get("temporary-directory", None) or temporary_root())
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise RunError(
            f"cannot start workers in {folder}: {error.strerror}. "
            "Set DASK_TEMPORARY_DIRECTORY or TMPDIR to a folder that you can write to."
        ) from None
    return folder


class Embedded:
    def __init__(self, *, with_cpu: bool) -> None:
        self._folder = _temporary_folder()
        with dask.config.set({**CONFIG, **tls.credentials(), "temporary-directory": self._folder}):
            self._inherited = dask.config.serialize(
                {
                    "distributed": {"comm": dask.config.get("distributed.comm")},
                    "temporary-directory": self._folder,
                }
            )
            secured = {"protocol": "tls"} if tls.is_required() else {}
            # The session starts the dashboard, when a browser first asks for it.
            self._cluster = SpecCluster(
                scheduler={
                    "cls": Scheduler,
                    "options": {**ON_LOOPBACK, "dashboard": False, "port": 0, **secured},
                },
                workers={"cpu": {"cls": Worker, "options": WORKER | secured}} if with_cpu else {},
                silence_logs=False if dask_internals.is_verbose() else logging.ERROR,
                name="gimv",
            )
        self.client = Client(self._cluster, set_as_default=False)
        dask_internals.hush(self.client)
        self.has_gpus = False
        self._expected = int(with_cpu)
        self._processes: list[tuple[subprocess.Popen[bytes], IO[bytes]]] = []

    def add(self, backend: str, name: str, workers: int = 1, **variables: str) -> None:
        """Start a process for one worker, or for dask-cuda's. A CPU's ``backend`` is "cpu"."""
        log = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        command = [sys.executable, "-P", "-m", "gimv.scheduler.cluster.worker_main"]
        process = subprocess.Popen(
            [*command, backend, self._cluster.scheduler_address, name],
            stdin=subprocess.PIPE,  # it ends when this closes, however this process ends
            env={**os.environ, **variables, SETTINGS: self._inherited},
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C is for the client
        )
        self._processes.append((process, log))
        self._expected += workers
        self.has_gpus |= backend != "cpu"

    def add_gpus(self, name: str = "gpu", backend: str = "auto") -> None:
        backend, cards = finding.find(backend)
        if backend == "cuda":
            if not find_spec("dask_cuda"):
                raise InputError("no GPU can be used: install gimv with its cu12 or cu13 extra")
            self.add(backend, name, cards)
        elif cards == 1:
            self.add(backend, name)
        else:
            listed = os.environ.get("HIP_VISIBLE_DEVICES")
            for card in listed.split(",")[:cards] if listed else map(str, range(cards)):
                self.add(backend, f"{name}-{card}", HIP_VISIBLE_DEVICES=card)

    def wait(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while len(self.client.nthreads()) < self._expected:
            for process, log in self._processes:
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    last = log.read().decode(errors="replace").strip().splitlines()[-1:]
                    raise RunError(f"a worker did not start: {last[0] if last else 'no message'}")
            time.sleep(0.02)
        dask_internals.hasten(self.client, self._cluster.scheduler)

    def close(self) -> None:
        self.client.close()
        for process, _ in self._processes:
            assert process.stdin is not None
            process.stdin.close()
        for process, log in self._processes:
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
            log.close()
        self._cluster.close()
