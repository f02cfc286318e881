"""Results as tables of text, for the terminal and for the page."""

from dataclasses import dataclass
from statistics import median
from typing import Any

from gimv._display.text import printable

TITLES = {
    "pagerank": "PageRank",
    "components": "Components",
    "bfs": "Breadth-first search",
    "sssp": "Shortest paths",
    "scc": "Strong components",
    "cores": "Core numbers",
    "betweenness": "Betweenness from 64 sources",
    "leiden": "Leiden",
    "routes": "1,000 routes",
    "file": "From a text file to a PageRank file",
    "resident": "Hybrid against the GPU alone",
    "repay": "Iterations to repay preparation",
}
WORDS = ("", "unit", "against")  # the columns that do not hold numbers


@dataclass(frozen=True)
class Table:
    rows: list[dict[str, str]]
    remarks: list[str]

    @property
    def columns(self) -> list[str]:
        return [key for key in (self.rows or [{}])[0] if any(row[key] for row in self.rows)]


def number(value: float | None, scale: float = 1) -> str:
    if value is None:
        return ""
    return f"{value * scale:,.0f}" if abs(value * scale) >= 100 else f"{value * scale:.3g}"


def _ms(seconds: list[float]) -> str:
    return number(median(seconds), 1e3) if seconds else ""


def rows_for(entry: dict[str, Any], measure: str) -> list[dict[str, Any]]:
    """One graph's rows for an algorithm, or for ``file``."""
    if measure == "file":
        return list(entry["file"])
    return [row for row in entry["rows"] if row["algorithm"] == measure]


def comparable(entry: dict[str, Any], measure: str) -> list[dict[str, Any]]:
    return [row for row in rows_for(entry, measure) if row["seconds"] and row["equal_work"]]


def of_rows(rows: list[dict[str, Any]]) -> Table:
    timed, problems = [row for row in rows if row["seconds"]], dict[str, list[str]]()
    own = [median(row["seconds"]) for row in timed if row["name"].split()[0] == "gimv"]
    for row in rows:
        if row["problem"]:
            problems.setdefault(row["problem"], []).append(row["name"])

    def cells(row: dict[str, Any]) -> dict[str, str]:
        seconds, compared = row["seconds"], own and row["equal_work"]
        return {
            "": row["name"],
            "unit": row["work"],
            "median ms": _ms(seconds),
            "range": f"{_ms([min(seconds)])} to {_ms([max(seconds)])}" * (len(seconds) > 1),
            "runs": str(len(seconds)),
            "/ gimv": number(median(seconds) / min(own)) if compared else "",
            "steady ms": _ms(row["steady"]),
            "kernel ms": _ms(row["kernel"]),
            "prepare s": f"{row['prepare']:.2f}" if row["end_to_end"] else "",
            "in all s": f"{row['end_to_end']:.2f}" if row["end_to_end"] else "",
            "threads": number(row["threads"]),
            "peak MB": number(row["peak_bytes"], 1e-6),
            "B/arc": number(row["bytes_per_arc"] or None),
            "streamed MB": number(row["streamed_bytes"] or None, 1e-6),
        }

    listed = [f"{', '.join(names)}: {problem}" for problem, names in problems.items()]
    notes = [
        f"{row['name']}: {row['note']}"
        if row["equal_work"]
        else f"{row['name']}, {row['work']}: not equal work: {row['note']}"
        for row in timed
        if row["note"]
    ]
    return Table(list(map(cells, timed)), notes + listed)


def of_resident(points: list[dict[str, Any]]) -> Table:
    rows = [
        {
            "resident": f"{point['fraction']:.0%}",
            "budget MB": number(point["budget"], 1e-6),
            "GPU ms": _ms(point["gpu"]["seconds"]),
            "GPU steady": _ms([point["gpu"]["steady"]]),
            "streamed MB": number(point["gpu"]["streamed_bytes"], 1e-6),
            "hybrid ms": _ms(point["hybrid"]["seconds"]),
            "hybrid steady": _ms([point["hybrid"]["steady"]]),
            "CPU's share": f"{point['hybrid']['cpu_share']:.0%}",
            "gain": f"{point['gain']:.2f}",
        }
        for point in points
        if not point["problem"]
    ]
    problems = [
        (f"{point['asked']:.0%} resident: " if "asked" in point else "") + point["problem"]
        for point in points
        if point["problem"]
    ]
    return Table(rows, problems)


def of_repayments(found: list[dict[str, Any]]) -> Table:
    rows = [
        {
            "": each["name"],
            "against": each["against"],
            "starts later by, s": f"{each['extra_seconds']:.2f}",
            "saves a steady iteration, ms": number(each["saved_seconds"], 1e3),
            "iterations": "never" if each["iterations"] is None else f"{each['iterations']:,}",
        }
        for each in found
    ]
    return Table(rows, [])


def as_text(title: str, table: Table) -> str:
    columns = table.columns
    rows = [{key: key for key in columns}, *table.rows] if table.rows else []
    widths = {key: max(len(row[key]) for row in rows) for key in columns}
    lines = [
        "  ".join(f"{row[key]:{'<' if key in WORDS else '>'}{widths[key]}}" for key in columns)
        for row in rows
    ]
    body = [f"  {printable(line.rstrip())}" for line in (*lines, *table.remarks)]
    return "\n".join([title, *body, ""])
