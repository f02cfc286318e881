"""gimv's process. It keeps one cluster for the whole command, and makes the graphs for all."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import gimv
from gimv._bench.catalog import ALPHA, SOURCES, TOL, Settings, is_generated, variants
from gimv._bench.checks import disagreement, modularity_note
from gimv._bench.contenders.arrays import Shared, by_rank, rows_of, steps
from gimv._bench.contenders.protocol import Facts
from gimv.scheduler.cluster.gpus import has_gpu

HEAVIEST = 255  # of the weights that are made up, as in the GAP benchmark
LINES = 1 << 20


class Gimv:
    def __init__(self, running: dict[str, Any], settings: Settings, scratch: Path) -> None:
        self._running, self._settings, self._scratch = running, settings, scratch
        self._clusters = _clusters(running)
        self._first = next(iter(self._clusters.values()))
        self._graph: Any = None
        self._source: Any = None
        self._exported: dict[str, Shared] = {}
        for variant, algorithms in variants(settings.algorithms).items():  # loads the kernels
            self.load("rmat:10", variant)
            for way in self._clusters:
                for algorithm in algorithms:
                    self._call(way, algorithm)

    def ways(self) -> list[str]:
        return list(self._clusters)

    def has_gpu(self) -> bool:
        return has_gpu()

    def unload(self) -> None:
        self._graph = self._source = None
        for each in self._exported.values():
            if Path(each.path).parent == self._scratch:
                Path(each.path).unlink()
        self._exported = {}

    def load(self, name: str, variant: str) -> tuple[Facts, float, str]:
        self.unload()
        directed = True if variant == "directed" and is_generated(name) else None
        started = time.perf_counter()
        options: dict[str, Any] = {"directed": directed, "unweighted": variant != "weighted"}
        if variant == "simple":
            options |= {"directed": False, "drop_self_loops": True}
        graph = gimv.read(name, **options, cluster=self._first)
        seconds = time.perf_counter() - started
        if not graph.edges:
            raise gimv.InputError(f"{name} has no edge, so there is nothing to time")
        if variant == "weighted":
            weights = graph._stored.outgoing.weights
            if weights is None or not 0 < weights.min() <= weights.max() < np.inf:
                table, ids = _with_weights(graph), np.arange(graph.vertices)
                started = time.perf_counter()
                graph = gimv.read(table, directed=graph.directed, vertices=ids, cluster=self._first)
                seconds = time.perf_counter() - started
        self._graph, stored, known = graph, graph._stored, graph._manifest
        graph._graph_source.tiles_at_once = True  # preparing is timed apart from iterating
        source = int(stored.rank[np.diff(stored.outgoing.offsets).argmax()])
        self._facts = Facts(
            known.vertices, known.connected, known.edges, known.arcs, known.directed,
            known.self_loops, source,
        )  # fmt: skip
        kind = "directed" if graph.directed else "undirected"
        return self._facts, seconds, f"{graph.vertices:,} vertices, {graph.edges:,} edges, {kind}"

    def stored(self) -> dict[str, Shared]:
        """gimv's own arrays, where they lie."""
        stored = self._graph._stored
        arrays = {
            "stored-offsets": stored.incoming.offsets,
            "stored-columns": stored.incoming.columns,
            "stored-out-offsets": stored.outgoing.offsets,
            "rank": stored.rank,
            "position": stored.position,
        }
        return {key: Shared.of(array, self._scratch) for key, array in arrays.items()}

    def exported(self) -> dict[str, Shared]:
        """The graph in order of id."""
        stored = self._graph._stored
        sides = {"out": stored.outgoing} | ({"in": stored.incoming} if self._facts.directed else {})
        for side, (offsets, columns, weights) in ({} if self._exported else sides).items():
            parts = by_rank(offsets, columns, stored.rank, np, weights if side == "out" else None)
            keys = f"{side}-offsets", f"{side}-columns", "weights"
            for key, array in zip(keys, parts, strict=True):
                if array is not None:
                    array = array.astype(np.float64) if key == "weights" else array
                    self._exported[key] = Shared.of(array, self._scratch)
        return self._exported

    def write_text(self, path: Path) -> None:
        """Sorted, and numbered without the isolated vertices, so that all tools see one graph."""
        arrays, stored = self.exported(), self._graph._stored
        src, dst = rows_of(arrays["out-offsets"].open()), arrays["out-columns"].open()
        number = np.cumsum(stored.position < self._facts.connected, dtype=np.int32) - 1

        def lines(part: slice) -> Any:
            once = slice(None) if self._facts.directed else src[part] <= dst[part]
            table = pa.table({"src": number[src[part][once]], "dst": number[dst[part][once]]})
            sink = pa.BufferOutputStream()
            csv.write_csv(table, sink, csv.WriteOptions(include_header=False, delimiter="\t"))
            return sink.getvalue()

        with path.open("wb") as file, ThreadPoolExecutor() as pool:
            file.writelines(pool.map(lines, steps(len(src), LINES)))

    def converge(self, reference: Path) -> None:
        result = gimv.pagerank(self._graph, alpha=ALPHA, tol=TOL, cluster=self._first)
        disagreement("pagerank", result.to_numpy("pagerank"), reference)

    def check(self, way: str, algorithm: str, reference: Path) -> dict[str, Any]:
        displaced = self._clusters.keys() - {way} if way == "hybrid" else set()
        if displaced:  # or it would not be charged for the blocks that they placed on its workers
            self._graph.release()
        result = self._call(way, algorithm)
        for other in displaced:
            self._call(other, algorithm)
        report, workers = result.report, result.report.workers
        if algorithm == "pagerank":
            answer = result.to_numpy("pagerank")
        elif algorithm == "cores":
            answer = result.to_numpy("core_number")
        elif algorithm == "betweenness":  # as a sum over the sources, and not an estimate
            sources, others = self._facts.sources, self._facts.vertices - 1
            counted = len(sources) - np.isin(np.arange(others + 1), sources)
            answer = result.to_numpy("betweenness") * counted / others
        elif algorithm in ("bfs", "sssp", "routes"):
            answer = np.ma.filled(result.to_numpy("distance").astype(np.float64), np.inf)
        else:
            answer = pd.factorize(result.to_numpy(result._column))[0]
        note = ""
        if algorithm == "leiden":
            rows = (self.exported()[f"out-{each}"].open() for each in ("offsets", "columns"))
            note = modularity_note(answer, *rows)
        return {
            "note": note,
            "problem": disagreement(algorithm, answer, reference),
            "work": f"{report.dtype} iteration" if algorithm == "pagerank" else algorithm,
            "prepare": report.seconds.prepare,
            "threads": sum(each.threads for each in workers if each.kind == "cpu") or None,
            "bytes_per_arc": sum(each.block_bytes for each in workers) / self._facts.arcs,
            "gpu_bytes": sum(each.gpu_bytes for each in workers) or None,
        }

    def run(self, way: str, algorithm: str) -> dict[str, Any]:
        started = time.perf_counter()
        report = self._call(way, algorithm).report
        timed = {"seconds": time.perf_counter() - started, "kernel": report.seconds.kernel}
        if algorithm != "pagerank" or not report.epochs:
            return timed
        last = report.epochs[-1]
        return {**timed, "steady": last.iteration_seconds, "streamed_bytes": last.streamed_bytes}

    def confine(self, way: str, budget: int | None, reference: Path) -> dict[str, Any]:
        """PageRank under a GPU budget, on workers that hold none of the graph to begin with."""
        self._graph.release()
        options = {"scheduler": _scheduler_of(self._first), "devices": way, "gpu_memory": budget}
        with gimv.Cluster(**{**self._running, **options}) as cluster:
            self._clusters["confined"] = cluster
            try:
                first = self.check("confined", "pagerank", reference)
                reports = [
                    self._call("confined", "pagerank").report
                    for _ in range(min(self._settings.repeats, 3))
                ]
            finally:
                del self._clusters["confined"]
                self._graph.release()
        last, gpus = reports[-1].epochs[-1], [w for w in reports[-1].workers if w.kind == "gpu"]
        return {
            "problem": first["problem"],
            "prepare": first["prepare"],
            "seconds": [each.seconds.compute / each.iterations for each in reports],
            "steady": median(each.epochs[-1].iteration_seconds for each in reports),
            "streamed_bytes": last.streamed_bytes,
            "cpu_share": max(0.0, 1 - sum(last.shares.get(each.name, 0) for each in gpus)),
            "gpus": len(gpus),
            "block_bytes": sum(each.block_bytes for each in gpus),
            "gpu_bytes": sum(each.gpu_bytes for each in gpus),
        }

    def _call(self, way: str, algorithm: str) -> gimv.Result:
        graph, cluster = self._graph, self._clusters[way]
        if algorithm == "pagerank":
            count = self._settings.iterations
            return gimv.pagerank(graph, alpha=ALPHA, iterations=count, cluster=cluster)
        if algorithm in ("components", "scc"):
            return gimv.components(graph, strong=algorithm == "scc", cluster=cluster)
        if algorithm == "betweenness":
            return gimv.betweenness(graph, k=SOURCES, normalized=False, cluster=cluster)
        if algorithm == "cores":
            return gimv.core_number(graph, cluster=cluster)
        if algorithm == "leiden":
            return gimv.leiden(graph, cluster=cluster)
        if algorithm == "routes":
            ends = [graph._ids.names(each) for each in self._facts.pairs.T]
            return gimv.shortest_paths(graph, pa.table(ends, ["src", "dst"]), cluster=cluster)
        if self._source is None:
            ids = gimv.degrees(graph, cluster=cluster).to_arrow()["vertex"]
            self._source = ids[self._facts.source].as_py()
        search = gimv.bfs if algorithm == "bfs" else gimv.sssp
        return search(graph, source=self._source, cluster=cluster)


def _scheduler_of(cluster: gimv.Cluster) -> Any:
    """For another cluster on the same workers. Those in this process are shared as they are."""
    return None if cluster._session.in_process else cluster.client


def _clusters(running: dict[str, Any]) -> dict[str, gimv.Cluster]:
    """With ``auto``, every way to use the workers. The first builds the graphs."""
    if running["devices"] != "auto" or running["cpu_share"] is not None:
        return {running["devices"]: gimv.Cluster(**running, dashboard=False)}
    is_hybrid = not running["scheduler"] and has_gpu(running["gpu_backend"])
    first = {**running, "devices": "hybrid" if is_hybrid else "auto"}
    base = gimv.Cluster(**first, dashboard=False)
    if is_hybrid:
        base._session.wake_gpu(wait=True)
    kinds = {worker.kind for worker in base._session.workers(wait=True)}
    ways = [kind for kind in ("gpu", "cpu") if kind in kinds] + ["hybrid"] * (len(kinds) > 1)
    if scheduler := _scheduler_of(base):
        running = {**running, "scheduler": scheduler, "gpu_backend": "auto"}
    return {way: gimv.Cluster(**{**running, "devices": way}) for way in ways}


def _with_weights(graph: gimv.Graph) -> pa.Table:
    """The edges by rank, each with a whole weight that is a hash of its ends."""
    offsets, columns, _ = graph._stored.outgoing
    rank = graph._stored.rank
    src, dst = np.repeat(rank[: len(offsets) - 1], np.diff(offsets)), rank[columns]
    if not graph.directed:
        once = src <= dst
        src, dst = src[once], dst[once]
    mixed = src * np.uint32(0x9E3779B1) + dst
    mixed = (mixed ^ mixed >> 15) * np.uint32(0x85EBCA6B)
    return pa.table({"src": src, "dst": dst, "weight": (mixed >> 8) % HEAVIEST + 1})
