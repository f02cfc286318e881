"""Times gimv on each kind of device and the contenders, with their repeats interleaved."""

import platform
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from statistics import median
from typing import Any

import numpy as np

import gimv
from gimv._bench.contenders import CONTENDERS
from gimv.scheduler.embedded import has_gpu
from gimv.tasks.arrays import HostArray
from gimv.tasks.cores import CPU_COUNT

AGREEMENT = 1e-2  # L1 distance: tools differ a little before convergence, in how they treat sinks


@dataclass(frozen=True)
class Settings:
    iterations: int
    repeats: int
    against: Sequence[str]


@dataclass
class Row:
    name: str
    work: str
    prepare: float = 0.0
    seconds: list[float] = field(default_factory=list)  # for one unit of the work
    kernel: list[float] = field(default_factory=list)
    bytes_per_arc: float | None = None
    problem: str | None = None


def compare(
    graphs: Sequence[str], running: dict[str, Any], settings: Settings, say: Callable[[str], None]
) -> dict[str, Any]:
    results = []
    with ExitStack() as stack:
        clusters = _clusters(running, stack)
        for name in graphs:
            started = time.perf_counter()
            graph = gimv.read(name, unweighted=True, cluster=next(iter(clusters.values())))
            load = time.perf_counter() - started
            say(f"{name}: {graph._describe()}; loaded in {load:.2f} s")
            rows = _measure(graph, clusters, settings)
            say(_table(rows))
            results.append({"graph": name, "load": load, "rows": list(map(asdict, rows))})
    machine = {"cores": CPU_COUNT, "platform": platform.platform(), "gimv": gimv.__version__}
    return {"machine": machine, **asdict(settings), "graphs": results}


def _clusters(running: dict[str, Any], stack: ExitStack) -> dict[str, gimv.Cluster]:
    """With ``auto``, every way to use the workers. The first builds the graphs."""
    if running["devices"] != "auto" or running["cpu_share"] is not None:
        return {running["devices"]: stack.enter_context(gimv.Cluster(**running, dashboard=False))}
    first = {**running, "devices": "auto" if running["scheduler"] or not has_gpu() else "hybrid"}
    base = stack.enter_context(gimv.Cluster(**first, dashboard=False))
    kinds = {worker.kind for worker in base._session.workers(wait=True)}
    ways = [kind for kind in ("gpu", "cpu") if kind in kinds] + ["hybrid"] * (len(kinds) > 1)
    return {
        way: stack.enter_context(
            gimv.Cluster(**{**running, "scheduler": base.client, "devices": way})
        )
        for way in ways
    }


def _measure(graph: gimv.Graph, clusters: dict[str, gimv.Cluster], settings: Settings) -> list[Row]:
    iterations, arcs = settings.iterations, max(graph._manifest.arcs, 1)
    rows: list[Row] = []
    repeats: list[Callable[[], None]] = []
    answers: dict[str, HostArray] = {}

    def agrees(row: Row, algorithm: str, answer: HostArray) -> bool:
        expected = answers.setdefault(algorithm, answer)
        if (distance := np.abs(expected.astype(float) - answer).sum()) > AGREEMENT:
            row.problem = f"disagrees with the first answer by {distance:.2g}"
        return row.problem is None

    def enter_gimv(algorithm: str, way: str, units: int, **options: Any) -> None:
        def call() -> gimv.Result:
            result: gimv.Result = getattr(gimv, algorithm)(graph, cluster=clusters[way], **options)
            return result

        def repeat() -> None:
            started = time.perf_counter()
            report = call().report
            row.seconds.append((time.perf_counter() - started) / units)
            row.kernel.append(report.seconds.kernel / units)

        first = call()
        work = f"{first.report.dtype} iteration" if options else "components"
        row = Row(f"gimv {way}", work, first.report.seconds.prepare)
        row.bytes_per_arc = sum(worker.block_bytes for worker in first.report.workers) / arcs
        rows.append(row)
        repeats.extend([repeat] * agrees(row, algorithm, first._values))

    def enter_contender(name: str) -> None:
        started = time.perf_counter()
        try:
            contender = CONTENDERS[name](graph._stored)
        except (ImportError, RuntimeError, OverflowError, MemoryError) as error:
            rows.append(Row(name, "", problem=f"not run: {str(error).strip().splitlines()[0]}"))
            return
        row = Row(name, contender.work, time.perf_counter() - started)
        rows.append(row)
        if agrees(row, "pagerank", contender.pagerank(iterations)):
            repeats.append(lambda: row.seconds.append(contender.time(iterations) / iterations))

    for way in clusters:
        enter_gimv("pagerank", way, iterations, iterations=iterations)
    for name in settings.against:
        enter_contender(name)
    for way in clusters:
        enter_gimv("components", way, 1)
    for _ in range(settings.repeats):
        for repeat in repeats:
            repeat()
    return rows


def _table(rows: list[Row]) -> str:
    lines = [f"{'':12}{'one':19} median ms{'range':>18}  kernel ms  prepare s  B/arc"]
    for row in rows:
        if row.problem:
            lines.append(f"{row.name:12}{row.problem}")
            continue
        spread = f"{1e3 * min(row.seconds):.4g} to {1e3 * max(row.seconds):.4g}"
        kernel = f"{1e3 * median(row.kernel):.4g}" if row.kernel else ""
        resident = "" if row.bytes_per_arc is None else f"{row.bytes_per_arc:.2f}"
        lines.append(
            f"{row.name:12}{row.work:19}{1e3 * median(row.seconds):10.4g}{spread:>18}"
            f"{kernel:>11}{row.prepare:11.2f}{resident:>7}"
        )
    return "\n".join([*lines, ""])
