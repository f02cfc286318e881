"""Gives a host that lacks a graph its own copy."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gimv.scheduler.origin import COPY_BYTES, Origin, array_bytes, array_sizes
from gimv.scheduler.session import Session, deadline
from gimv.tasks import visit
from gimv.tasks.arrays import chunks


def copy_to(session: Session, origin: Origin, holder: str | None, address: str) -> Any:
    """Copy from the worker ``holder``, or else from the client's host.

    Returns the future that keeps the copy until a worker has attached to it.
    """

    def submit(worker: str, task: Callable[..., Any], *arguments: Any) -> Any:
        return session.submit("gimv-copy", worker, task, origin.name, *arguments)

    def wait(future: Any) -> Any:
        return session.result(future, [address, holder or address], 10 * deadline())

    if origin.link and wait(kept := submit(address, visit.open_link, origin.manifest, origin.link)):
        return kept
    sizes = wait(submit(holder, visit.ask, array_sizes)) if holder else origin.ask(array_sizes)
    wait(kept := submit(address, visit.open_copy, sizes, session.options.host_memory is not None))
    for name, size in sizes.items():
        for part in chunks(size, COPY_BYTES):
            read = partial(array_bytes, name, part)
            if holder:
                data = submit(holder, visit.ask, read)
            else:
                data = session.send(origin.ask(read), address)
            wait(submit(address, visit.write_copy, name, part.start, data))
    wait(submit(address, visit.finish_copy, origin.manifest))
    return kept
