"""The measure ``compute``: checks each contender's answer on a loaded graph, and then times it."""

from functools import partial
from statistics import median

from gimv._bench.catalog import TOOLS
from gimv._bench.processes.stage import Repeat, Stage, agree
from gimv._bench.rows import Row


def compute(stage: Stage, algorithm: str) -> list[Row]:
    entered: list[tuple[Row, Repeat | None]] = []
    for way in stage.setup("ways"):
        row = Row(f"gimv {way}", "", algorithm, stage.facts.arcs)
        entered.append((row, _enter_gimv(stage, row, way)))
    for name in stage.settings.against:
        row = Row(name, "", algorithm, stage.facts.arcs)
        entered.append((row, _enter(stage, row, algorithm)))
        if algorithm == "pagerank" and TOOLS[name].sweeps and not row.problem:
            row = Row(name, "", algorithm, stage.facts.arcs)
            entered.append((row, _enter(stage, row, "sweep")))
    stage.interleave(entered, algorithm)
    for row, _ in entered:
        if row.seconds:
            row.peak_bytes = stage.peak_bytes(row.name)
            row.end_to_end = (row.load or 0) + row.prepare + median(row.seconds) * row.units
    return [row for row, _ in entered]


def _enter_gimv(stage: Stage, row: Row, way: str) -> Repeat | None:
    timeout, algorithm = stage.settings.timeout, row.algorithm
    with stage.recording(row, algorithm):
        stage.admit(row, algorithm)
        found = stage.gimv().ask(timeout, "check", way, algorithm, stage.reference(algorithm))
        agree(found.pop("problem"))
        vars(row).update(found, load=stage.load_seconds)
        row.units = stage.settings.iterations if algorithm == "pagerank" else 1
        return lambda: stage.gimv().ask(timeout, "run", way, algorithm)
    return None


def _enter(stage: Stage, row: Row, task: str) -> Repeat | None:
    settings = stage.settings
    with stage.recording(row, "prepare"):
        stage.admit(row, row.algorithm)
        ask = partial(stage.other(row.name).ask, settings.timeout)
        found = ask("prepare", task)
    if row.problem:
        return None
    with stage.recording(row, row.algorithm):
        reference = stage.reference("converged" if found.pop("converges") else row.algorithm)
        vars(row).update(found)
        row.units = settings.iterations if row.work.endswith(("iteration", "sweep")) else 1
        if reference.stem == "converged" and not reference.exists():
            stage.setup("converge", reference)
        if not reference.exists() and task != "leiden":
            row.add_note("not checked: no other answer came before it")
        found = ask("check", task, reference)
        agree(found["problem"])
        row.call = found["call"]
        row.add_note(found.get("note", ""))
        if found["first"] > settings.row_seconds:
            row.seconds.append(found["first"] / row.units)
        return partial(ask, "run", task)
    return None
