"""Gives a host that lacks a graph its own copy."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gimv.scheduler.cluster.session import Session, deadline
from gimv.scheduler.graphs.graph_source import COPY_BYTES, GraphSource, array_bytes, array_sizes
from gimv.tasks.arrays import chunks
from gimv.tasks.worker import attaching


def copy_to(session: Session, graph_source: GraphSource, holder: str | None, address: str) -> Any:
    """Copy from the worker ``holder``, or else from the client's host.

    Returns the future that keeps the copy until a worker has attached to it.
    """

    def submit(worker: str, task: Callable[..., Any], *arguments: Any) -> Any:
        return session.submit("gimv-copy", worker, task, graph_source.name, *arguments)

    def wait(future: Any) -> Any:
        return session.result(future, [address, holder or address], 10 * deadline())

    if graph_source.link and wait(
        kept := submit(address, attaching.open_link, graph_source.manifest, graph_source.link)
    ):
        return kept
    sizes = (
        wait(submit(holder, attaching.ask, array_sizes))
        if holder
        else graph_source.ask(array_sizes)
    )
    wait(
        kept := submit(address, attaching.open_copy, sizes, session.options.host_memory is not None)
    )
    for name, size in sizes.items():
        for part in chunks(size, COPY_BYTES):
            read = partial(array_bytes, name, part)
            if holder:
                data = submit(holder, attaching.ask, read)
            else:
                data = session.send(graph_source.ask(read), address)
            wait(submit(address, attaching.write_copy, name, part.start, data))
    wait(submit(address, attaching.finish_copy, graph_source.manifest))
    return kept
