"""Takes each graph through the chosen measures."""

import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

from gimv._bench.catalog import Settings, family, is_generated, variants
from gimv._bench.measures.compute import compute
from gimv._bench.measures.from_file import from_file
from gimv._bench.measures.resident import resident
from gimv._bench.processes.stage import Stage
from gimv._bench.report import tables
from gimv._bench.rows import Row, machine, repayments
from gimv._display.text import printable
from gimv.tasks.system.cores import CPU_COUNT


def compare(
    graphs: Sequence[str], running: dict[str, Any], settings: Settings, say: Callable[[str], None]
) -> Generator[dict[str, Any], None, None]:
    """Yields all the results so far, whenever there are more."""
    results = {"machine": machine(CPU_COUNT), **asdict(settings), "cluster": running}
    entries: list[dict[str, Any]] = []
    with (
        tempfile.TemporaryDirectory(prefix="gimv-bench-") as scratch,
        closing(Stage(running, settings, Path(scratch))) as stage,
    ):
        for name in graphs:
            for entry in _measure(stage, name, say):
                yield {**results, "graphs": [*entries, entry]}
            entries.append(entry)


def _measure(stage: Stage, name: str, say: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    settings, rows = stage.settings, list[Row]()
    facts, load, described = stage.open(name)
    say(f"{printable(name)}: {described}; loaded in {load:.2f} s")
    entry = {"graph": name, "family": family(name), "load": load, **asdict(facts)}
    entry |= {"rows": [], "repay": [], "file": [], "resident": []}

    def show(measure: str, table: tables.Table) -> None:
        say(tables.as_text(tables.TITLES[measure], table))

    def races(algorithms: list[str]) -> Iterator[dict[str, Any]]:
        for algorithm in algorithms:
            rows.extend(more := compute(stage, algorithm))
            entry.update(rows=list(map(asdict, rows)), repay=repayments(rows))
            show(algorithm, tables.of_rows(list(map(asdict, more))))
            if algorithm == "pagerank" and (repaid := repayments(more)):
                show("repay", tables.of_repayments(repaid))
            yield entry
        stage.dismiss()

    groups = variants(settings.algorithms if "compute" in settings.measures else ())
    yield from races(groups.pop("plain", []))
    if "resident" in settings.measures:
        entry["resident"] = resident(stage)
        show("resident", tables.of_resident(entry["resident"]))
        yield entry
    if "file" in settings.measures:
        entry["file"] = list(map(asdict, from_file(stage)))
        show("file", tables.of_rows(entry["file"]))
        yield entry
    if "directed" in groups and not is_generated(name):
        yield from races(groups["directed"] if facts.directed else [])
    if not is_generated(name) or name.startswith("grid:"):
        groups.pop("directed", None)
    for variant, algorithms in groups.items():
        stage.turn_to(variant)
        yield from races(algorithms)
    yield entry
