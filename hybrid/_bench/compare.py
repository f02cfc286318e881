"""Checks each contender's answer, and then times them all with their repeats interleaved."""

import json
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

from gimv._bench import process, tables
from gimv._bench.catalog import TOL, TOOLS, Settings, family, is_generated, variants
from gimv._bench.checks import disagreement
from gimv._bench.contest import Facts
from gimv._bench.process import GRACE_SECONDS, ContenderError, Server
from gimv._bench.rows import Row, machine, repayments
from gimv.tasks.cores import CPU_COUNT
from gimv.tasks.errors import InputError, RunError

SETUP_SECONDS = 900  # for what is not a contender's work: starting, and making its input
Repeat = Callable[[], dict[str, Any]]


def compare(
    graphs: Sequence[str], running: dict[str, Any], settings: Settings, say: Callable[[str], None]
) -> Generator[dict[str, Any], None, None]:
    """Yields all the results so far, whenever there are more."""
    results = {"machine": machine(CPU_COUNT), **asdict(settings), "cluster": running}
    entries: list[dict[str, Any]] = []
    with (
        tempfile.TemporaryDirectory(prefix="gimv-bench-") as scratch,
        closing(Bench(running, settings, Path(scratch), say)) as bench,
    ):
        for name in graphs:
            for entry in bench.measure(name):
                yield {**results, "graphs": [*entries, entry]}
            entries.append(entry)


class Bench:
    def __init__(
        self,
        running: dict[str, Any],
        settings: Settings,
        scratch: Path,
        say: Callable[[str], None],
    ) -> None:
        self._running, self._settings, self._scratch = running, settings, scratch
        self._say = say
        self._own: Server | None = None
        self._others: dict[str, Server] = {}
        self._too_large: dict[tuple[str, str, str], tuple[int, str]] = {}
        self._warmed: set[str] = set()
        self._name = self._source = self._variant = ""
        self._loaded: tuple[Facts, float, str] | None = None

    def close(self) -> None:
        with ExitStack() as stack:
            for server in filter(None, [self._own, *self._others.values()]):
                stack.callback(server.close)

    def measure(self, name: str) -> Iterator[dict[str, Any]]:
        settings, rows = self._settings, list[Row]()
        self._name, self._source = name, self._rereadable(name)
        facts, load, described = self._turn_to("plain")
        self._say(f"{tables.printable(name)}: {described}; loaded in {load:.2f} s")
        entry = {"graph": name, "family": family(name), "load": load, **asdict(facts)}
        entry |= {"rows": [], "repay": [], "file": [], "resident": []}

        def race(algorithms: list[str]) -> Iterator[dict[str, Any]]:
            for algorithm in algorithms:
                rows.extend(more := self._race(algorithm))
                entry.update(rows=list(map(asdict, rows)), repay=repayments(rows))
                self._show(algorithm, tables.of_rows(list(map(asdict, more))))
                if algorithm == "pagerank" and (repaid := repayments(more)):
                    self._show("repay", tables.of_repayments(repaid))
                yield entry
            self._dismiss()

        groups = variants(settings.algorithms if "compute" in settings.measures else ())
        yield from race(groups.pop("plain", []))
        if "resident" in settings.measures:
            entry["resident"] = self._resident()
            self._show("resident", tables.of_resident(entry["resident"]))
            yield entry
        if "file" in settings.measures:
            entry["file"] = list(map(asdict, self._from_file()))
            self._show("file", tables.of_rows(entry["file"]))
            yield entry
        if "directed" in groups and not is_generated(name):
            yield from race(groups["directed"] if facts.directed else [])
        if not is_generated(name) or name.startswith("grid:"):
            groups.pop("directed", None)
        for variant, algorithms in groups.items():
            self._turn_to(variant)
            yield from race(algorithms)
        yield entry

    def _show(self, measure: str, table: tables.Table) -> None:
        self._say(tables.as_text(tables.TITLES[measure], table))

    def _rereadable(self, name: str) -> str:
        """A pipe can be read only once, and only by this process."""
        if name != "-" and not name.startswith(("/dev/fd/", "/dev/stdin")):
            return name
        copy = self._scratch / "piped"
        try:
            with (
                open(0 if name == "-" else name, "rb", closefd=name != "-") as pipe,
                copy.open("wb") as file,
            ):
                shutil.copyfileobj(pipe, file)
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        return str(copy)

    def _turn_to(self, variant: str) -> tuple[Facts, float, str]:
        self._variant, self._loaded = variant, None
        for reference in self._scratch.glob("*.npy"):
            reference.unlink()
        self._gimv()
        assert self._loaded
        return self._loaded

    def _gimv(self) -> Server:
        """With the graph loaded, even if a time-out has ended its process."""
        try:
            if not (self._own and self._own.alive):
                self._own, self._loaded = Server(GRACE_SECONDS), None
                arguments = self._running, self._settings, self._scratch
                self._own.ask(SETUP_SECONDS, "start", "with_gimv:Gimv", *arguments)
            if self._loaded is None:
                self._own.ask(SETUP_SECONDS, "unload")
                self._own.forget_peak()
                self._loaded = self._own.ask(SETUP_SECONDS, "load", self._source, self._variant)
        except ContenderError as error:
            raise RunError(f"cannot load {self._name}: {error}") from None
        return self._own

    def _setup(self, method: str, *arguments: Any) -> Any:
        return self._gimv().ask(SETUP_SECONDS, method, *arguments)

    @property
    def _facts(self) -> Facts:
        assert self._loaded
        return self._loaded[0]

    def _other(self, name: str) -> Server:
        if name not in self._others or not self._others[name].alive:
            tool = TOOLS[name]
            in_place = tool.by_degree or (tool.gpu and tool.sweeps)
            arrays = self._setup("stored" if in_place else "exported")
            server = self._others[name] = Server(grace=0)
            given = self._facts, arrays, self._settings.iterations, _threads(name), self._scratch
            try:
                server.ask(SETUP_SECONDS, "start", "serve:Contender", name, *given)
            except ContenderError:
                server.close()
                raise
        return self._others[name]

    def _dismiss(self) -> None:
        for name in list(self._others):
            self._others[name].close()
            del self._others[name]

    @contextmanager
    def _recording(self, row: Row, step: str) -> Iterator[None]:
        """Puts a failure in the row, and remembers a time-out for the family's larger graphs."""
        try:
            yield
        except ContenderError as error:
            row.fail(error.status, str(error))
            if error.status == "timed out":
                self._too_large[row.name, step, family(self._name)] = row.arcs, self._name

    def _admit(self, row: Row, step: str) -> None:
        if tool := TOOLS.get(row.name):
            if not (tool.from_file if step == "file" else row.algorithm in tool.algorithms):
                raise ContenderError("unsupported", "not written for this tool")
            if absent := [each for each in tool.needs if not find_spec(each)]:
                raise ContenderError("missing", f"{absent[0]} is not installed")
            if tool.gpu and not self._setup("has_gpu"):
                raise ContenderError("missing", "there is no GPU")
        for failed in [step] if step == "file" else [step, "prepare"]:
            arcs, name = self._too_large.get((row.name, failed, family(self._name)), (None, ""))
            if arcs is not None and row.arcs >= arcs:
                raise ContenderError("skipped", f"it timed out on {name}")

    def _race(self, algorithm: str) -> list[Row]:
        entered: list[tuple[Row, Repeat | None]] = []
        for way in self._setup("ways"):
            row = Row(f"gimv {way}", "", algorithm, self._facts.arcs)
            entered.append((row, self._enter_gimv(row, way)))
        for name in self._settings.against:
            row = Row(name, "", algorithm, self._facts.arcs)
            entered.append((row, self._enter(row, algorithm)))
            if algorithm == "pagerank" and TOOLS[name].sweeps and not row.problem:
                row = Row(name, "", algorithm, self._facts.arcs)
                entered.append((row, self._enter(row, "sweep")))
        self._interleave(entered, algorithm)
        for row, _ in entered:
            if row.seconds:
                server = self._others.get(row.name) or self._gimv()
                row.peak_bytes = server.peak_bytes() or None
                row.end_to_end = (row.load or 0) + row.prepare + median(row.seconds) * row.units
        return [row for row, _ in entered]

    def _enter_gimv(self, row: Row, way: str) -> Repeat | None:
        timeout, algorithm = self._settings.timeout, row.algorithm
        with self._recording(row, algorithm):
            self._admit(row, algorithm)
            found = self._gimv().ask(timeout, "check", way, algorithm, self._reference(algorithm))
            _agree(found.pop("problem"))
            vars(row).update(found, load=self._loaded and self._loaded[1])
            row.units = self._settings.iterations if algorithm == "pagerank" else 1
            return lambda: self._gimv().ask(timeout, "run", way, algorithm)
        return None

    def _enter(self, row: Row, task: str) -> Repeat | None:
        settings = self._settings
        with self._recording(row, "prepare"):
            self._admit(row, row.algorithm)
            ask = partial(self._other(row.name).ask, settings.timeout)
            found = ask("prepare", task)
        if row.problem:
            return None
        with self._recording(row, row.algorithm):
            reference = self._reference("converged" if found.pop("converges") else row.algorithm)
            vars(row).update(found)
            row.units = settings.iterations if row.work.endswith(("iteration", "sweep")) else 1
            if reference.stem == "converged" and not reference.exists():
                self._setup("converge", reference)
            if not reference.exists():
                row.add_note("not checked: no other answer came before it")
            found = ask("check", task, reference)
            _agree(found["problem"])
            row.call = found["call"]
            if found["first"] > settings.row_seconds:
                row.seconds.append(found["first"] / row.units)
            return partial(ask, "run", task)
        return None

    def _interleave(self, entered: list[tuple[Row, Repeat | None]], step: str) -> None:
        settings = self._settings
        for _ in range(settings.repeats):
            for row, repeat in entered:
                spent = (sum(row.seconds) + min(row.seconds, default=0)) * row.units
                done = spent > settings.row_seconds or len(row.seconds) == settings.repeats
                if repeat is None or row.problem or done:
                    continue
                with self._recording(row, step):
                    timed = repeat()
                    row.seconds.append(timed["seconds"] / row.units)
                    if "kernel" in timed:
                        row.kernel.append(timed["kernel"] / row.units)
                    if "steady" in timed:
                        row.steady.append(timed["steady"])
                        row.streamed_bytes = timed["streamed_bytes"]

    def _reference(self, name: str) -> Path:
        return self._scratch / f"{name}.npy"

    def _from_file(self) -> list[Row]:
        text, facts = self._scratch / "edges.txt", self._facts
        try:
            self._setup("write_text", text)
        except ContenderError as error:
            raise RunError(f"cannot write {self._name} as text: {error}") from None
        if self._setup("has_gpu"):  # on a larger graph, auto may use other kernels
            self._warmed.discard("gimv")
        entered: list[tuple[Row, Repeat | None]] = []
        for name in ("gimv", *self._settings.against):
            row = Row(name, "process", "pagerank", facts.arcs)
            if name == "igraph":
                row.note, row.equal_work = "PRPACK takes no tolerance, and solves to 1e-10", False
            with self._recording(row, "file"):
                self._admit(row, "file")
            entered.append((row, partial(self._run_process, row, text)))
        self._interleave(entered, "file")
        text.unlink()
        return [row for row, _ in entered]

    def _run_process(self, row: Row, text: Path) -> dict[str, Any]:
        from pyarrow import csv

        facts, out = self._facts, self._scratch / "ranks.csv"
        if row.name == "gimv":
            given = {key: value for key, value in self._running.items() if value is not None}
            flags = [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
            flags += ["--directed" if facts.directed else "--undirected", f"--tol={TOL}"]
            arguments = ["-m", "gimv", "pagerank", str(text), "-o", str(out), *flags]
        else:
            row.threads = None if TOOLS[row.name].gpu else _threads(row.name)
            file = {"path": str(text), "out": str(out), "threads": _threads(row.name)}
            file |= {"directed": facts.directed, "has_loops": facts.self_loops > 0}
            arguments = ["-m", "gimv._bench.serve", row.name, json.dumps(file)]
        if row.name not in self._warmed and (row.name == "gimv" or TOOLS[row.name].gpu):
            process.run(arguments, self._settings.timeout)  # kernels compile once for a machine
            self._warmed.add(row.name)
        out.unlink(missing_ok=True)
        seconds, peak = process.run(arguments, self._settings.timeout)
        row.peak_bytes = max(row.peak_bytes or 0, peak) or None
        if not row.seconds:
            if row.name != "gimv" and not self._reference("file").exists():
                row.add_note("not checked: no other answer came before it")
            scores = csv.read_csv(out)["pagerank"].to_numpy()
            _agree(disagreement("pagerank", scores, self._reference("file")))
        return {"seconds": seconds}

    def _resident(self) -> list[dict[str, Any]]:
        """Budgets leave room for the vectors, and for a fraction of the blocks."""
        if "hybrid" not in self._setup("ways"):
            return [{"problem": "missing: this needs both a GPU and CPU workers"}]

        def confine(way: str, budget: int | None) -> dict[str, Any]:
            arguments = "confine", way, budget, self._reference("pagerank")
            found: dict[str, Any] = self._gimv().ask(self._settings.timeout, *arguments)
            _agree(found.pop("problem"))
            return found

        points: list[dict[str, Any]] = []
        for fraction in (1, *self._settings.fractions):
            point: dict[str, Any] = {"asked": fraction, "budget": None, "problem": None}
            whole = points[0]["gpu"] if points else None
            if whole:
                wanted = whole["gpu_bytes"] - (1 - fraction) * whole["block_bytes"]
                point["budget"] = int(wanted / whole["gpus"])
            points.append(point)
            try:
                gpu, hybrid = (confine(way, point["budget"]) for way in ("gpu", "hybrid"))
            except ContenderError as error:
                point["problem"] = str(error)
                if not whole or error.status == "timed out":
                    break
                continue
            point["fraction"] = gpu["block_bytes"] / max((whole or gpu)["block_bytes"], 1)
            gain = median(gpu["seconds"]) / median(hybrid["seconds"])
            point.update(gpu=gpu, hybrid=hybrid, gain=gain)
        return points


def _threads(name: str) -> int:
    return 1 if TOOLS[name].sequential else CPU_COUNT


def _agree(problem: str | None) -> None:
    if problem:
        raise ContenderError("disagrees", f"with the first answer, {problem}")
