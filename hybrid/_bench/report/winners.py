"""Who won each task on each graph, and by how much. Times are compared only within one run."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from gimv._bench.catalog import TIMED
from gimv._bench.report.tables import TITLES, comparable, number

Results = dict[str, Any]
Timed = dict[str, Any]  # a row with times


@dataclass(frozen=True)
class Contest:
    """The rows of one run that did equal work on one graph, fastest first."""

    task: str
    run: int  # its place among the files
    rows: list[Timed]

    @property
    def winner(self) -> str:
        return str(self.rows[0]["name"])

    @property
    def lead(self) -> float | None:
        """Gimv's speed as a multiple of the fastest other tool's, if both were timed."""
        own, other = self._first(is_gimv=True), self._first(is_gimv=False)
        return median(other["seconds"]) / median(own["seconds"]) if own and other else None

    @property
    def margin(self) -> str:
        """Over the next tool, and over gimv if that was slower still."""
        first, *others = self.rows
        if not others:
            return "the only one timed"
        own = self._first(is_gimv=True)
        second = (self._first(is_gimv=False) if own is first else None) or others[0]
        text = f"{_ratio(second, first)} as fast as {second['name']}"
        if min(second["seconds"]) <= max(first["seconds"]):
            text += " (their ranges overlap)"
        if own and own is not first and own is not second:
            text += f" and {_ratio(own, first)} as fast as {own['name']}"
        return text

    def _first(self, *, is_gimv: bool) -> Timed | None:
        return next((row for row in self.rows if row["name"].startswith("gimv") == is_gimv), None)


@dataclass(frozen=True, order=True)
class Graph:
    edges: int
    name: str
    vertices: int
    directed: bool


def by_graph(runs: dict[int, Results]) -> dict[Graph, list[Contest]]:
    """Of one machine. Of several runs of a task, the one that is hardest on gimv counts."""
    versions = {run["machine"]["gimv"] for run in runs.values()}
    found: dict[Graph, dict[str, list[Contest]]] = {}
    for measure in TIMED:
        for place, run in runs.items():
            task = ", ".join(_task(run, measure, with_version=len(versions) > 1))
            for entry in run["graphs"]:
                if rows := comparable(entry, measure):
                    rows.sort(key=lambda row: median(row["seconds"]))
                    name = Path(entry["graph"]).name
                    graph = Graph(entry["edges"], name, entry["vertices"], entry["directed"])
                    tasks = found.setdefault(graph, {})
                    tasks.setdefault(task, []).append(Contest(task, place, rows))
    return {
        graph: [min(contests, key=_ease) for contests in found[graph].values()]
        for graph in sorted(found)
    }


def headline(graphs: dict[Graph, list[Contest]]) -> str:
    """The end of a sentence that begins with the machine."""
    contests = [each for listed in graphs.values() for each in listed if each.lead]
    if not contests:
        return "gimv was timed beside no other tool"
    wins = [each.lead for each in contests if each.lead and each.lead >= 1]
    losses = [1 / each.lead for each in contests if each.lead and each.lead < 1]
    text = f"gimv wins {len(wins)} of {len(contests)} contest{'s' * (len(contests) > 1)}"
    text += f", by {_span(wins)}" if wins else ""
    if losses:
        victors = Counter(each.winner for each in contests if each.lead and each.lead < 1)
        names = ", ".join(f"{name} wins {count}" for name, count in victors.most_common())
        text += f". It loses {len(losses)}, by {_span(losses)}: {names}"
    return text


def _task(run: Results, measure: str, *, with_version: bool) -> Iterator[str]:
    """With all that makes its times another matter."""
    yield TITLES[measure]
    if measure == "pagerank":
        yield f"{run['iterations']:,} iteration{'s' * (run['iterations'] != 1)}"
    for option, value in run["cluster"].items():
        if value not in (None, "auto"):
            yield f"--{option.replace('_', '-')} {value}"
    if with_version:
        yield f"gimv {run['machine']['gimv']}"


def _ease(contest: Contest) -> tuple[bool, float, int]:
    return contest.lead is None, contest.lead or 0, -len(contest.rows)


def _times(ratio: float) -> str:
    figure = f"{ratio:.2f}" if ratio < 1.005 else number(ratio)
    return f"{figure}\N{MULTIPLICATION SIGN}"


def _ratio(slower: Timed, faster: Timed) -> str:
    return _times(median(slower["seconds"]) / median(faster["seconds"]))


def _span(ratios: list[float]) -> str:
    return " to ".join(dict.fromkeys(map(_times, (min(ratios), max(ratios)))))
