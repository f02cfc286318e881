"""GIM-V as two relational stages, on DuckDB and on local Spark.

The first stage joins the arcs with the vector, and the second groups by destination. On Spark this
is our implementation of PEGASUS's two MapReduce stages, not PEGASUS's own code.

A vertex's old value reaches the second stage as one more message. With a second join instead,
Spark's estimate of the vector's size would be squared in each iteration, until planning stalled.
"""

import os
import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gimv._bench.catalog import ALPHA, MAX_ITER, TOL, Tool
from gimv._bench.contenders.protocol import Given, Run, TextFile

SPARK_MEMORY_SHARE = 0.4  # of what is available


class DuckDb:
    note = "GIM-V in SQL"

    def __init__(self, threads: int, scratch: Path) -> None:
        import duckdb

        config: dict[str, Any] = {"threads": threads, "temp_directory": str(scratch / "duckdb")}
        self._database = duckdb.connect(config=config)

    def take(self, table: Any) -> None:
        self._database.register("edges", table)

    def read(self, path: str) -> None:
        self._database.execute(
            "CREATE TABLE edges AS FROM read_csv(?, delim = '\t', header = false, "
            "auto_detect = false, columns = {'src': 'INTEGER', 'dst': 'INTEGER'})",
            [path],
        )

    def store(self, name: str, query: str, key: str | None = None) -> None:
        self._database.execute(f"CREATE OR REPLACE TABLE {name} AS {query}")

    def row(self, query: str) -> Any:
        return self._database.execute(query).fetchall()[0]

    def values(self, query: str) -> Any:
        return self._database.execute(query).fetchnumpy()["x"]

    def write(self, file: TextFile) -> None:
        ranks = self._database.sql("SELECT id AS vertex, x AS pagerank FROM ranks ORDER BY id")
        ranks.write_csv(file.out)


class Spark:
    note = "our implementation of PEGASUS's two-stage plan"

    def __init__(self, threads: int, scratch: Path) -> None:
        import psutil
        from pyspark.sql import SparkSession

        if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
            raise ImportError("Spark needs Java")
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        self._scratch, self._threads = Path(tempfile.mkdtemp(dir=scratch)), threads
        megabytes = max(int(SPARK_MEMORY_SHARE * psutil.virtual_memory().available) >> 20, 1024)
        settings: dict[str, Any] = {
            "spark.master": f"local[{threads}]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": f"{megabytes}m",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.local.dir": str(self._scratch),
            "spark.sql.warehouse.dir": str(self._scratch / "warehouse"),
            "spark.sql.shuffle.partitions": str(threads),
            # Without these two, a stored table forgets its partitions and is shuffled again.
            "spark.sql.adaptive.enabled": "false",
            "spark.sql.autoBroadcastJoinThreshold": "-1",
        }
        self._session = SparkSession.builder.config(map=settings).getOrCreate()
        self._session.range(1).count()

    def take(self, table: Any) -> None:
        from pyarrow import parquet

        parquet.write_table(table, path := self._scratch / "edges.parquet")
        self._session.read.parquet(str(path)).createOrReplaceTempView("edges")

    def read(self, path: str) -> None:
        edges = self._session.read.csv(path, "src INT, dst INT", sep="\t")
        edges.createOrReplaceTempView("edges")

    def store(self, name: str, query: str, key: str | None = None) -> None:
        table = self._session.sql(query)
        if key:
            table = table.repartition(self._threads, key).sortWithinPartitions(key)
        table.localCheckpoint().createOrReplaceTempView(name)

    def row(self, query: str) -> Any:
        return self._session.sql(query).first()

    def values(self, query: str) -> Any:
        return self._session.sql(query).toArrow()["x"].to_numpy()

    def write(self, file: TextFile) -> None:
        file.write(self.values("SELECT x FROM ranks ORDER BY id"))


Engine = DuckDb | Spark


@cache
def _engine(tool: Tool, threads: int, scratch: Path) -> Engine:
    return (Spark if "pyspark" in tool.needs else DuckDb)(threads, scratch)


def start(given: Given) -> Engine:
    return _engine(given.tool, given.threads, given.scratch)


def _build(engine: Engine, count: int, *, mirror: bool) -> None:
    mirrored = " UNION ALL SELECT dst, src FROM edges WHERE src <> dst" * mirror
    engine.store("arcs", "SELECT src, dst FROM edges" + mirrored, "src")
    engine.store(
        "vertices",
        f"""SELECT CAST(id AS INTEGER) AS id, coalesce(degree, 0) AS degree
        FROM range({count}) AS ids(id)
        LEFT JOIN (SELECT src, count(*) AS degree FROM arcs GROUP BY src) AS counts ON id = src""",
        "id",
    )


def _loaded(given: Given) -> Engine:
    import pyarrow as pa

    engine, (src, dst, _) = start(given), given.edges(both_ways=True)
    engine.take(pa.table({"src": src, "dst": dst}))
    _build(engine, given.facts.vertices, mirror=False)
    return engine


def _rank(engine: Engine, count: int, iterations: int | None) -> None:
    uniform = f"{1 / count:.17e}"
    engine.store("ranks", f"SELECT id, degree, {uniform} AS x, {uniform} AS old FROM vertices")
    for done in range(iterations or MAX_ITER):
        sunk, change = engine.row(
            "SELECT sum(CASE WHEN degree = 0 THEN x ELSE 0 END), sum(abs(x - old)) FROM ranks"
        )
        if done and iterations is None and change < TOL:
            return
        restart = (1 - ALPHA + ALPHA * sunk) / count
        engine.store(
            "ranks",
            f"""SELECT id, max(degree) AS degree, {restart:.17e} + {ALPHA:e} * sum(total) AS x,
                max(old) AS old
            FROM (
                SELECT id, degree, x AS old, 0e0 AS total FROM ranks
                UNION ALL SELECT dst, 0, 0e0, sum(part)
                FROM arcs JOIN (SELECT id, x / degree AS part FROM ranks WHERE degree > 0) AS parts
                ON src = id GROUP BY dst
            ) AS messages GROUP BY id""",
        )


def pagerank(given: Given) -> Run:
    engine = given.built(_loaded)
    return Run(
        "float64 iteration",
        {"join and group": lambda: _rank(engine, given.facts.vertices, given.iterations)},
        lambda _: np.asarray(engine.values("SELECT x FROM ranks ORDER BY id")),
        note=engine.note,
    )


def from_file(file: TextFile) -> None:
    engine = _engine(file.tool, file.threads, Path(file.out).parent)
    engine.read(file.path)
    count = engine.row("SELECT max(greatest(src, dst)) + 1 FROM edges")[0]
    _build(engine, count, mirror=not file.directed)
    _rank(engine, count, None)
    engine.write(file)


def components(given: Given) -> Run:
    """The least label spreads, from only the vertices whose label has just changed."""
    engine, links = given.built(_loaded), "links" if given.facts.directed else "arcs"
    if given.facts.directed:
        engine.store(links, "SELECT src, dst FROM arcs UNION ALL SELECT dst, src FROM arcs", "src")

    def call() -> None:
        engine.store("labels", "SELECT id, id AS x, true AS changed FROM vertices")
        while engine.row("SELECT bool_or(changed) FROM labels")[0]:
            engine.store(
                "labels",
                f"""SELECT id, min(offer) AS x, min(offer) < max(own) AS changed
                FROM (
                    SELECT id, x AS own, x AS offer FROM labels
                    UNION ALL SELECT dst, 0, min(x) FROM {links} JOIN labels ON src = id
                    WHERE changed GROUP BY dst
                ) AS messages GROUP BY id""",
            )

    return Run(
        "components",
        {"join and group": call},
        lambda _: np.asarray(engine.values("SELECT x FROM labels ORDER BY id")),
        note=engine.note,
    )
