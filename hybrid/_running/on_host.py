"""Runs a method on the cores of the host that has the graph, with no plan and no epochs."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TypeVar

from gimv._built_graph import BuiltGraph
from gimv._cluster import Cluster, for_running
from gimv._display.progress import Progress
from gimv._results.report import Report
from gimv.scheduler.running.report import Seconds
from gimv.tasks.operators import host

T = TypeVar("T")


def run_on_host(
    graph: BuiltGraph, name: str, method: Callable[[host.Host], T], cluster: Cluster | None
) -> tuple[T, Report]:
    """The ``cluster`` gives only its budget of host memory."""
    budget, source = for_running(cluster).options.host_memory, graph._verify()
    started, keeper = time.perf_counter(), None if source.local else source.keeper
    # A keeper's thread is taken for the whole run, and another client's epoch would wait for it.
    lease = keeper.session.lease() if keeper and not keeper.session.closed else nullcontext()
    with Progress(name) as progress, lease:

        def show(text: str, fraction: float | None) -> None:
            progress.show(f"{name}: {text}", fraction)

        found = source.ask(partial(host.run, method, budget, show if source.local else None))
    load, compute = graph._load_seconds, time.perf_counter() - started
    seconds = Seconds(load, 0, compute, compute, load + compute)
    notes = ("It ran on the cores of the host that has the graph.",)
    return found, Report(name, "float64", 1, True, None, seconds, (), (), 0, notes)
