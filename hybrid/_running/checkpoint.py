"""A run's state in a file, for when every process is lost. docs/stored.md gives the format."""

import dataclasses
import enum
import hashlib
import io
import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self

import numpy as np

from gimv._files.output import replacing
from gimv._files.urls import Url
from gimv._graphs.graph import Graph
from gimv.scheduler.running.snapshots import Arrays
from gimv.tasks.errors import InputError, RunError
from gimv.tasks.graph.fingerprint import Fingerprint
from gimv.tasks.messages import warn

VERSION = 1
WORK_PER_SAVE = 30  # times as long as the last save took
LEAST_SECONDS = 1.0
# Guesses, until a save has been timed. The first one also takes the graph's fingerprint.
SECONDS_PER_BYTE, SECONDS_PER_ARC = 3e-9, 1e-9
_in_use: dict[Path | Url, object] = {}
_finished: ContextVar[list[Path | Url] | None] = ContextVar("finished", default=None)


@contextmanager
def kept_until_done() -> Iterator[None]:
    """The checkpoints of runs that finish in here are removed only if all of it succeeds."""
    paths: list[Path | Url] = []
    token = _finished.set(paths)
    try:
        yield
    finally:
        _finished.reset(token)
    for path in paths:
        _discard(path)


class Checkpoint:
    """Surrounds a run, and removes its file if that succeeds. With no ``path`` it does nothing."""

    def __init__(self, path: Path | Url | None, graph: Graph, options: Mapping[str, Any]) -> None:
        self._path = path
        self._graph = graph
        self._options = {name: _plain(value) for name, value in options.items()} if path else {}
        self._cost: float | None = None
        self._since = time.monotonic()
        self._writer: threading.Thread | None = None

    def __enter__(self) -> Self:
        if self._path and _in_use.setdefault(self._path, self) is not self:
            warn(f"another run uses {self._path}, so this one saves nothing")
            self._path = None
        self._outer = _finished.set(None)  # this one stands for the runs inside it
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        _finished.reset(self._outer)
        if self._path:
            del _in_use[self._path]
            self._settle()
            if not failure:
                _discard(self._path)

    def load(self) -> Arrays | None:
        self._settle()
        try:
            if self._path is None or not self._path.exists():
                return None
            file = (
                io.BytesIO(self._path.read_bytes()) if isinstance(self._path, Url) else self._path
            )
        except OSError as error:
            raise RunError(f"cannot read the checkpoint {self._path}: {error.strerror}") from None
        graph = self._graph._fingerprint  # first, for a damaged graph is not this file's fault
        try:
            with np.load(file) as stored:
                arrays = dict(stored)
            header = json.loads(arrays.pop("header").tobytes())
            problem = self._mismatch(header, graph)
        except MemoryError:
            raise
        except Exception as error:  # ZIP and NumPy raise many kinds, by where the damage is
            problem = f"is damaged ({error})"
        if problem:
            raise InputError(
                f"the checkpoint {self._path} {problem}. Remove it, or name another folder."
            )
        return arrays

    def offer(self, nbytes: int, state: Callable[[], Arrays]) -> None:
        """Saves beside the run's next epoch, and seldom enough to cost about 3% at most."""
        if self._path is None or (self._writer and self._writer.is_alive()):
            return
        guess = SECONDS_PER_BYTE * nbytes + SECONDS_PER_ARC * self._graph._manifest.arcs
        started = time.monotonic()
        if started - self._since < max(WORK_PER_SAVE * (self._cost or guess), LEAST_SECONDS):
            return
        header = {"version": VERSION, "graph": self._graph._fingerprint, "options": self._options}
        arrays = {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **state()}
        self._writer = threading.Thread(target=self._write, args=(arrays, started))
        self._writer.start()

    def _write(self, arrays: Arrays, started: float) -> None:
        try:
            with replacing(self._path if isinstance(self._path, Url) else str(self._path)) as file:
                np.savez(file, allow_pickle=False, **arrays)
        except RunError as error:
            warn(f"the run goes on without a new checkpoint: {error}")
        self._since = time.monotonic()
        self._cost = self._since - started

    def _settle(self) -> None:
        if self._writer:
            self._writer.join()

    def _mismatch(self, header: dict[str, Any], graph: Fingerprint) -> str | None:
        if header["version"] > VERSION:
            return f"has version {header['version']}, which needs a later gimv"
        if not Fingerprint(*header["graph"]).matches(graph):
            return "is of another graph"
        for name, value in self._options.items():
            if (stored := header["options"].get(name)) != value:
                digested = any(str(each).startswith("sha256:") for each in (stored, value))
                other = f"choice of {name}" if digested else f"{name}: {stored}"
                return f"was made with another {other}"
        return None


def _discard(path: Path | Url) -> None:
    if (later := _finished.get()) is not None:
        later.append(path)
        return
    with suppress(OSError):
        path.unlink()


def _plain(value: Any) -> Any:
    """As JSON would give it back. What is not a number or a word is kept as a digest."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | float | str):
        return value
    return f"sha256:{_digest(value, {})}"


def _digest(value: Any, seen: dict[int, tuple[Any, str]]) -> str:
    """An expression may use one node many times over, so each is digested once."""
    if id(value) not in seen:
        parts: Any = value
        if dataclasses.is_dataclass(value):
            parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
        elif isinstance(value, Mapping):
            parts = list(value.items())  # a traced program knows them by their order
        if isinstance(value, np.ndarray):
            data = value.dtype.str.encode() + value.tobytes()
        elif isinstance(parts, list | tuple):
            data = " ".join(_digest(part, seen) for part in parts).encode()
        else:
            data = str(value.name if isinstance(value, enum.Enum) else value).encode()
        seen[id(value)] = value, hashlib.sha256(data).hexdigest()
    return seen[id(value)][1]
