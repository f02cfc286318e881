"""Processes that can be timed out, and that end with the command however it ends."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

import psutil

from gimv.tasks.errors import InputError

GRACE_SECONDS = 5  # to free shared memory, before being killed
WATCH_SECONDS = 0.1
_PR_SET_PDEATHSIG = 1

if sys.platform == "linux":
    _prctl = ctypes.CDLL(None).prctl


def _end_with_parent() -> None:
    if sys.platform == "linux":
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class ContenderError(Exception):
    def __init__(self, status: str, detail: str) -> None:
        super().__init__(f"{status}: {detail}")
        self.status = status


class Process:
    """Python with these arguments, in a session of its own."""

    def __init__(self, arguments: Sequence[str], descriptors: Sequence[int] = ()) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._popen = subprocess.Popen(
            [sys.executable, "-P", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            pass_fds=descriptors,
            start_new_session=True,
            preexec_fn=_end_with_parent,
        )

    def peak_bytes(self) -> int:
        """The sum of the most that it and each process under it have had resident."""
        total = 0
        for process in self._family():
            with suppress(OSError, psutil.Error):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = status.partition("VmHWM:")[2].split()
                total += 1024 * int(peak[0]) if peak else process.memory_info().rss
        return total

    def forget_peak(self) -> None:
        for process in self._family():
            with suppress(OSError):
                Path(f"/proc/{process.pid}/clear_refs").write_text("5")

    def stop(self, *, busy: bool, grace: float = GRACE_SECONDS) -> None:
        family = self._family()
        try:
            if busy:
                self._popen.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self._popen.wait(grace)
        finally:
            for process in family:
                with suppress(psutil.Error):
                    process.kill()
            if sys.platform == "linux":
                with suppress(ProcessLookupError):
                    os.killpg(self._popen.pid, signal.SIGKILL)
            self._popen.wait()
            self._log.close()

    def failure(self) -> ContenderError:
        code = self._popen.wait()
        self._log.seek(0)
        last = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        cause = f"signal {-code}" if code < 0 else f"status {code}"
        return ContenderError("failed", ": ".join([f"it ended with {cause}", *last]))

    def finish(self, timeout: float) -> int:
        """Waits for its end, and returns the peak memory that was seen."""
        deadline, peak, watched = time.monotonic() + timeout, 0, 0.0
        while self._popen.poll() is None:
            if (now := time.monotonic()) > deadline:
                raise ContenderError("timed out", f"over {timeout:g} s")
            if now > watched + WATCH_SECONDS:
                peak, watched = max(peak, self.peak_bytes()), now
            time.sleep(0.002)
        if self._popen.returncode:
            raise self.failure()
        return peak

    def _family(self) -> list[psutil.Process]:
        try:
            own = psutil.Process(self._popen.pid)
            return [own, *own.children(recursive=True)] if self._popen.returncode is None else []
        except psutil.Error:
            return []


def run(arguments: Sequence[str], timeout: float) -> tuple[float, int]:
    """The seconds and peak memory of a whole process."""
    started = time.perf_counter()
    process = Process(arguments)
    try:
        peak = process.finish(timeout)
        return time.perf_counter() - started, peak
    finally:
        process.stop(busy=True, grace=1)


class Server(Process):
    """Holds one object, and calls its methods. See `gimv._bench.processes.serve`."""

    def __init__(self, grace: float) -> None:
        self._connection, theirs = Pipe()
        self._busy, self._grace = False, grace
        with theirs:
            super().__init__(
                ["-m", "gimv._bench.processes.serve", str(theirs.fileno())], [theirs.fileno()]
            )

    @property
    def alive(self) -> bool:
        return not self._connection.closed

    def ask(self, timeout: float, method: str, *arguments: Any) -> Any:
        if not self.alive:
            raise ContenderError("failed", "its process was ended during another row")
        self._busy = True
        try:
            self._connection.send((method, arguments))
            if not self._connection.poll(timeout):
                self.close()
                raise ContenderError("timed out", f"over {timeout:g} s to {method}")
            status, value = self._connection.recv()
        except (EOFError, OSError):
            failure = self.failure()
            self.close()
            raise failure from None
        self._busy = False
        if status == "bad input" and method in ("start", "load"):
            raise InputError(value)
        if status != "ok":
            raise ContenderError("missing" if status == "missing" else "failed", value)
        return value

    def close(self) -> None:
        if self.alive:
            self._connection.close()
            self.stop(busy=self._busy, grace=self._grace if self._busy else GRACE_SECONDS)
