"""The contenders' processes, the graph that they hold, and the turns that they take."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gimv._bench.catalog import TOOLS, Settings, family
from gimv._bench.contenders.protocol import Facts
from gimv._bench.processes.process import GRACE_SECONDS, ContenderError, Server
from gimv._bench.rows import Row
from gimv.tasks.errors import InputError, RunError
from gimv.tasks.system.cores import CPU_COUNT

SETUP_SECONDS = 900  # for what is not a contender's work: starting, and making its input
Repeat = Callable[[], dict[str, Any]]


class Stage:
    def __init__(self, running: dict[str, Any], settings: Settings, scratch: Path) -> None:
        self.running, self.settings, self.scratch = running, settings, scratch
        self.warmed: set[str] = set()
        self.name = self._source = self._variant = ""
        self._own: Server | None = None
        self._others: dict[str, Server] = {}
        self._too_large: dict[tuple[str, str, str], tuple[int, str]] = {}
        self._loaded: tuple[Facts, float, str] | None = None

    def close(self) -> None:
        with ExitStack() as stack:
            for server in filter(None, [self._own, *self._others.values()]):
                stack.callback(server.close)

    def open(self, name: str) -> tuple[Facts, float, str]:
        """The graph's facts, the seconds that loading took, and a description."""
        self.name, self._source = name, self._rereadable(name)
        return self.turn_to("plain")

    def _rereadable(self, name: str) -> str:
        """A pipe can be read only once, and only by this process."""
        if name != "-" and not name.startswith(("/dev/fd/", "/dev/stdin")):
            return name
        copy = self.scratch / "piped"
        try:
            with (
                open(0 if name == "-" else name, "rb", closefd=name != "-") as pipe,
                copy.open("wb") as file,
            ):
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        return str(copy)

    def turn_to(self, variant: str) -> tuple[Facts, float, str]:
        self._variant, self._loaded = variant, None
        for reference in self.scratch.glob("*.npy"):
            reference.unlink()
        self.gimv()
        assert self._loaded
        return self._loaded

    def gimv(self) -> Server:
        """With the graph loaded, even if a time-out has ended its process."""
        try:
            if not (self._own and self._own.alive):
                self._own, self._loaded = Server(GRACE_SECONDS), None
                arguments = self.running, self.settings, self.scratch
                self._own.ask(SETUP_SECONDS, "start", "contenders.with_gimv:Gimv", *arguments)
            if self._loaded is None:
                self._own.ask(SETUP_SECONDS, "unload")
                self._own.forget_peak()
                self._loaded = self._own.ask(SETUP_SECONDS, "load", self._source, self._variant)
        except ContenderError as error:
            raise RunError(f"cannot load {self.name}: {error}") from None
        return self._own

    def setup(self, method: str, *arguments: Any) -> Any:
        return self.gimv().ask(SETUP_SECONDS, method, *arguments)

    @property
    def facts(self) -> Facts:
        assert self._loaded
        return self._loaded[0]

    @property
    def load_seconds(self) -> float:
        assert self._loaded
        return self._loaded[1]

    def peak_bytes(self, name: str) -> int | None:
        return (self._others.get(name) or self.gimv()).peak_bytes() or None

    def other(self, name: str) -> Server:
        if name not in self._others or not self._others[name].alive:
            tool = TOOLS[name]
            in_place = tool.by_degree or (tool.gpu and tool.sweeps)
            arrays = self.setup("stored" if in_place else "exported")
            server = self._others[name] = Server(grace=0)
            given = self.facts, arrays, self.settings.iterations, threads_of(name), self.scratch
            try:
                server.ask(SETUP_SECONDS, "start", "processes.serve:Contender", name, *given)
            except ContenderError:
                server.close()
                raise
        return self._others[name]

    def dismiss(self) -> None:
        for name in list(self._others):
            self._others[name].close()
            del self._others[name]

    @contextmanager
    def recording(self, row: Row, step: str) -> Iterator[None]:
        """Puts a failure in the row, and remembers a time-out for the family's larger graphs."""
        try:
            yield
        except ContenderError as error:
            row.fail(error.status, str(error))
            if error.status == "timed out":
                self._too_large[row.name, step, family(self.name)] = row.arcs, self.name

    def admit(self, row: Row, step: str) -> None:
        if tool := TOOLS.get(row.name):
            if not (tool.from_file if step == "file" else row.algorithm in tool.algorithms):
                raise ContenderError("unsupported", "not written for this tool")
            if absent := [each for each in tool.needs if not find_spec(each)]:
                raise ContenderError("missing", f"{absent[0]} is not installed")
            if tool.gpu and not self.setup("has_gpu"):
                raise ContenderError("missing", "there is no GPU")
        for failed in [step] if step == "file" else [step, "prepare"]:
            arcs, name = self._too_large.get((row.name, failed, family(self.name)), (None, ""))
            if arcs is not None and row.arcs >= arcs:
                raise ContenderError("skipped", f"it timed out on {name}")

    def interleave(self, entered: list[tuple[Row, Repeat | None]], step: str) -> None:
        settings = self.settings
        for _ in range(settings.repeats):
            for row, repeat in entered:
                spent = (sum(row.seconds) + min(row.seconds, default=0)) * row.units
                done = spent > settings.row_seconds or len(row.seconds) == settings.repeats
                if repeat is None or row.problem or done:
                    continue
                with self.recording(row, step):
                    timed = repeat()
                    row.seconds.append(timed["seconds"] / row.units)
                    if "kernel" in timed:
                        row.kernel.append(timed["kernel"] / row.units)
                    if "steady" in timed:
                        row.steady.append(timed["steady"])
                        row.streamed_bytes = timed["streamed_bytes"]

    def reference(self, name: str) -> Path:
        return self.scratch / f"{name}.npy"


def threads_of(name: str) -> int:
    return 1 if TOOLS[name].sequential else CPU_COUNT


def agree(problem: str | None) -> None:
    if problem:
        raise ContenderError("disagrees", f"with the first answer, {problem}")
