"""The measure ``file``: whole processes, from an edge list to a file of PageRank."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from gimv._bench.catalog import TOL, TOOLS
from gimv._bench.checks import disagreement
from gimv._bench.processes import process
from gimv._bench.processes.process import ContenderError
from gimv._bench.processes.stage import SETUP_SECONDS, Repeat, Stage, agree, threads_of
from gimv._bench.rows import Row
from gimv.tasks.errors import RunError


def from_file(stage: Stage) -> list[Row]:
    text, facts = stage.scratch / "edges.txt", stage.facts
    try:
        stage.setup("write_text", text)
    except ContenderError as error:
        raise RunError(f"cannot write {stage.name} as text: {error}") from None
    if stage.setup("has_gpu"):  # on a larger graph, auto may use other kernels
        stage.warmed.discard("gimv")
    entered: list[tuple[Row, Repeat | None]] = []
    for name in ("gimv", *stage.settings.against):
        row = Row(name, "process", "pagerank", facts.arcs)
        if name == "igraph":
            row.note, row.equal_work = "PRPACK takes no tolerance, and solves to 1e-10", False
        with stage.recording(row, "file"):
            stage.admit(row, "file")
        entered.append((row, partial(_run_process, stage, row, text)))
    stage.interleave(entered, "file")
    text.unlink()
    return [row for row, _ in entered]


def _run_process(stage: Stage, row: Row, text: Path) -> dict[str, Any]:
    from pyarrow import csv

    facts, out = stage.facts, stage.scratch / "ranks.csv"
    if row.name == "gimv":
        given = {key: value for key, value in stage.running.items() if value is not None}
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in given.items()]
        flags += ["--directed" if facts.directed else "--undirected", f"--tol={TOL}"]
        arguments = ["-m", "gimv", "pagerank", str(text), "-o", str(out), *flags]
    else:
        row.threads = None if TOOLS[row.name].gpu else threads_of(row.name)
        file = {"path": str(text), "out": str(out), "threads": threads_of(row.name)}
        file |= {"directed": facts.directed, "has_loops": facts.self_loops > 0}
        arguments = ["-m", "gimv._bench.processes.serve", row.name, json.dumps(file)]
    if row.name not in stage.warmed and (row.name == "gimv" or TOOLS[row.name].gpu):
        process.run(arguments, SETUP_SECONDS)  # kernels compile once for a machine
        stage.warmed.add(row.name)
    out.unlink(missing_ok=True)
    seconds, peak = process.run(arguments, stage.settings.timeout)
    row.peak_bytes = max(row.peak_bytes or 0, peak) or None
    if not row.seconds:
        if row.name != "gimv" and not stage.reference("file").exists():
            row.add_note("not checked: no other answer came before it")
        scores = csv.read_csv(out)["pagerank"].to_numpy()
        agree(disagreement("pagerank", scores, stage.reference("file")))
    return {"seconds": seconds}
