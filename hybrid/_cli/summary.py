"""What a command prints when it is given no output file."""

import unicodedata
from typing import Any

from dask.utils import format_time

from gimv._display.text import cell, printable
from gimv._results.report import Report
from gimv._results.result import Result
from gimv._running.on_host import ON_CORES

SHOWN_ROWS = 10


def summarize(name: str, graph: str, result: Result) -> str:
    report, top = result.report, result._top(SHOWN_ROWS)
    seconds, working = report.seconds, _working(report)
    cells = [[column, *map(cell, values)] for column, values in top.to_pydict().items()]
    rows = ["  ".join(row).rstrip() for row in zip(*map(_aligned, cells), strict=True)]
    return "\n".join(
        [
            f"{printable(name)}: {graph}",
            result._describe() + ("" if report.resumed_from is None else " (resumed)"),
            f"load {format_time(seconds.load)}, prepare {format_time(seconds.prepare)}, "
            f"compute {format_time(seconds.compute)}"
            + (f" on {printable(working)}" if working else "")
            + (
                ""
                if report.teps is None
                else f"; kernels {format_time(seconds.kernel)}, {report.teps:.3g} TEPS"
            ),
            "",
            *rows,
        ]
    )


def _working(report: Report) -> str:
    """A method of one host has no epochs, and names a worker only if it used that one's GPU."""
    if report.epochs:
        shares = report.epochs[-1].shares.items()
        return ", ".join(f"{worker} {share:.0%}" for worker, share in shares if share)
    return "the GPU" if report.workers else "the cores" * (ON_CORES in report._notes)


def _aligned(texts: list[str]) -> list[str]:
    """To the right, by the columns that they take on a terminal."""
    widths = [sum(map(_columns, text)) for text in texts]
    return [" " * (max(widths) - width) + text for text, width in zip(texts, widths, strict=True)]


def _columns(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):  # drawn on the letter before
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def describe(name: str, facts: dict[str, Any]) -> str:
    """The facts of `gimv.info`, for people."""
    direction = "directed" if facts["directed"] else "undirected"
    sides = " and ".join(f"{size:,} {side}" for side, size in (facts["sides"] or {}).items())
    rows = {
        "format": facts["format"],
        "vertices": f"{facts['vertices']:,}",
        **({"bipartite": sides} if sides else {}),
        "edges": f"{facts['edges']:,}",
        "direction": f"{direction} ({facts['direction']})",
        "weights": f"from {facts['weights']}" if facts["weighted"] else "none",
        "ids": facts["ids"],
        "duplicates": f"{facts['duplicates']:,}",
        "self-loops": f"{facts['self_loops']:,}",
        "isolated": f"{facts['isolated']:,}",
    }
    lines = [*rows.items(), *(("note", note) for note in facts["notes"])]
    return "\n".join(map(printable, [name, *(f"  {label:<11} {value}" for label, value in lines)]))
