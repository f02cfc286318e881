"""How things look in a notebook. All text is escaped here, and all colours are the theme's."""

import time
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING

from dask.utils import format_bytes, format_time

from gimv._display.text import cell, printable, shortened
from gimv.scheduler.cluster.deadlines import in_time
from gimv.scheduler.cluster.session import threads_for
from gimv.scheduler.running.report import Report
from gimv.tasks.errors import GimvError

if TYPE_CHECKING:
    from gimv._cluster import Cluster
    from gimv._graphs.graph import Graph
    from gimv._results.result import Result
    from gimv.scheduler.cluster.distributed_session import DistributedSession

TOP_ROWS = 5
MOST_ROWS = 12
MOST_CHARACTERS = 100  # in a cell
MEETING_SECONDS = 1.0  # for new workers to say what they are


def of_graph(graph: "Graph") -> str:
    manifest = graph._manifest
    facts = {
        "format": graph._format,
        "ids": "text" if manifest.id_kind == "text" else "integer",
        "duplicates": f"{manifest.duplicates:,}",
        "self-loops": f"{manifest.self_loops:,}",
        "isolated": f"{manifest.vertices - manifest.connected:,}",
    }
    return _card("Graph", graph._describe(), _facts(facts), *map(_note, graph._reading.notes))


def of_result(result: "Result") -> str:
    top, seconds = result._top(TOP_ROWS).to_pydict(), result.report.seconds
    rows = zip(*(map(cell, values) for values in top.values()), strict=True)
    took = format_time(seconds.prepare + seconds.compute)
    note = f"These rows are top({TOP_ROWS}). The run took {took}."
    return _card("Result", result._describe(), _table(list(top), rows), _note(note))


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
    return _card("Report", summary, _note(report.explain()), _facts(seconds), _table(heads, epochs))


def of_cluster(cluster: "Cluster") -> str:
    if cluster._session.closed:
        return _card("Cluster", "closed")
    session = cluster._distributed()
    options = session.options
    facts = {"devices": str(options.devices)}
    for name, size in (("gpu_memory", options.gpu_memory), ("host_memory", options.host_memory)):
        facts[name] = format_bytes(size) if size else "90% of what is free"
    facts["cpu_share"] = "measured" if options.cpu_share is None else f"{options.cpu_share:.0%}"
    if options.checkpoint:
        facts["checkpoint"] = str(options.checkpoint)
    return _card(
        "Cluster",
        f"embedded, at {session.address}" if session.embedded else session.address,
        _link(getattr(cluster, "dashboard_link", None)),
        _facts(facts),
        _workers(session),
    )


def _workers(session: "DistributedSession") -> str:
    try:
        listed, end = len(in_time(session.client.nthreads)), time.monotonic() + MEETING_SECONDS
        while len(workers := session.workers(wait=False)) < listed and time.monotonic() < end:
            time.sleep(0.02)
    except (OSError, GimvError):
        return _note("The scheduler gives no answer.")
    rows = [
        [each.name, each.kind, str(threads_for(each, workers)), each.address] for each in workers
    ]
    table = _table(["worker", "kind", "threads", "address"], rows)
    if (others := listed - len(workers)) > 0:
        return table + _note(f"Workers that are starting, busy or not used: {others}.")
    return table or _note("It has no workers.")


def _card(title: str, summary: str, *parts: str) -> str:
    """The classes stop Jupyter from reading text between dollar signs as mathematics."""
    return (
        '<div class="tex2jax_ignore mathjax_ignore" '
        'style="border-left: 3px solid #8888; padding-left: 0.8em">'
        f"<div><b>gimv.{title}</b>: {_text(summary)}</div>{''.join(parts)}</div>"
    )


def _facts(facts: Mapping[str, str]) -> str:
    return _table(list(facts), [list(facts.values())])


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        texts = (escape(shortened(each, MOST_CHARACTERS)) for each in cells)
        start = f'<{tag} style="text-align: right; padding: 0.3em 0.7em">'
        return f"<tr>{''.join(f'{start}{text}</{tag}>' for text in texts)}</tr>"

    if not (shown := list(rows)):
        return ""
    if len(shown) > MOST_ROWS + 1:
        shown[MOST_ROWS // 2 : -MOST_ROWS // 2] = [["…"] * len(heads)]
    body = "".join(row("td", each) for each in shown)
    return (
        '<table style="margin: 0.4em 0; width: auto">'
        f"<thead>{row('th', heads)}</thead><tbody>{body}</tbody></table>"
    )


def _link(address: str | None) -> str:
    if not address:
        return ""
    if not address.startswith(("http://", "https://", "/")):
        return _note(f"Dashboard: {address}")
    link = _text(address)
    return f'<div>Dashboard: <a href="{link}" target="_blank" rel="noopener">{link}</a></div>'


def _note(text: str) -> str:
    return f'<div style="opacity: 0.75; max-width: 50em">{_text(text)}</div>'


def _text(text: str) -> str:
    return escape(printable(text))
