"""How things look in a notebook. All colours are the theme's."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from dask.utils import format_bytes, format_time

from gimv._display.text import cell, shortened
from gimv.scheduler.cluster.deadlines import in_time
from gimv.scheduler.cluster.session import threads_for
from gimv.scheduler.running.report import Report
from gimv.tasks.errors import GimvError
from gimv.tasks.graph.store import Manifest

if TYPE_CHECKING:
    from gimv.scheduler.cluster.distributed_session import DistributedSession

TOP_ROWS = 5
MOST_ROWS = 12
MOST_CHARACTERS = 100  # in a cell
MEETING_SECONDS = 1.0  # for new workers to say what they are

Table = list[list[str]]  # the first row has the heads


def of_graph(summary: str, format: str, manifest: Manifest, notes: Sequence[str]) -> str:
    facts = {
        "format": format,
        "ids": "text" if manifest.id_kind == "text" else "integer",
        "duplicates": f"{manifest.duplicates:,}",
        "self-loops": f"{manifest.self_loops:,}",
        "isolated": f"{manifest.vertices - manifest.connected:,}",
    }
    return card("Graph", summary, _facts(facts), *notes)


def of_result(summary: str, top: Mapping[str, list[Any]], report: Report) -> str:
    rows = zip(*(map(cell, values) for values in top.values()), strict=True)
    took = format_time(report.seconds.prepare + report.seconds.compute)
    note = f"These rows are top({TOP_ROWS}). The run took {took}."
    return card("Result", summary, _table(list(top), rows), note)


def of_report(report: Report) -> str:
    state = "converged" if report.converged else "not converged"
    if report.residual is not None:
        state += f", residual {report.residual:.2g}"
    seconds = {name: format_time(each) for name, each in vars(report.seconds).items()}
    epochs = [
        [
            str(number),
            epoch.reason,
            f"{epoch.iterations:,}",
            format_time(epoch.iteration_seconds),
            ", ".join(f"{name} {share:.0%}" for name, share in epoch.shares.items() if share),
        ]
        for number, epoch in enumerate(report.epochs, 1)
    ]
    heads = ["epoch", "reason", "iterations", "each took", "shares of the arcs"]
    summary = f"{report.algorithm} in {report.dtype}, {state}"
    return card("Report", summary, report.explain(), _facts(seconds), _table(heads, epochs))


def of_cluster(session: "DistributedSession", dashboard: str | None) -> str:
    options = session.options
    facts = {"devices": str(options.devices)}
    for name, size in (("gpu_memory", options.gpu_memory), ("host_memory", options.host_memory)):
        facts[name] = format_bytes(size) if size else "90% of what is free"
    facts["cpu_share"] = "measured" if options.cpu_share is None else f"{options.cpu_share:.0%}"
    if options.checkpoint:
        facts["checkpoint"] = str(options.checkpoint)
    summary = f"embedded, at {session.address}" if session.embedded else session.address
    parts = _facts(facts), *_workers(session)
    if dashboard and not dashboard.startswith(("http://", "https://", "/")):
        return card("Cluster", summary, f"Dashboard: {dashboard}", *parts)
    return card("Cluster", summary, *parts, link=dashboard or "")


def _workers(session: "DistributedSession") -> list[str | Table]:
    try:
        listed, end = len(in_time(session.client.nthreads)), time.monotonic() + MEETING_SECONDS
        while len(workers := session.workers(wait=False)) < listed and time.monotonic() < end:
            time.sleep(0.02)
    except (OSError, GimvError):
        return ["The scheduler gives no answer."]
    rows = [
        [each.name, each.kind, str(threads_for(each, workers)), each.address] for each in workers
    ]
    table = _table(["worker", "kind", "threads", "address"], rows)
    if (others := listed - len(workers)) > 0:
        return [table, f"Workers that are starting, busy or not used: {others}."]
    return [table or "It has no workers."]


def card(title: str, summary: str, *parts: str | Table, link: str = "") -> str:
    """Each part is a note or a table."""
    from gimv._display.templates import template

    page = template("_display/card.html")
    return page.render(title=title, summary=summary, parts=parts, link=link)


def _facts(facts: Mapping[str, str]) -> Table:
    return _table(list(facts), [list(facts.values())])


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    if not (shown := list(rows)):
        return []
    if len(shown) > MOST_ROWS + 1:
        shown[MOST_ROWS // 2 : -MOST_ROWS // 2] = [["…"] * len(heads)]
    return [[shortened(each, MOST_CHARACTERS) for each in row] for row in (heads, *shown)]
