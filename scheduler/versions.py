"""Asks which gimv another Dask process has, with nothing that needs gimv to unpickle.

A worker that is sent a task which it cannot unpickle may leave the cluster.
"""

from pkgutil import resolve_name

from distributed import Client

from gimv.tasks import VERSION
from gimv.tasks.errors import RunError

QUESTION = resolve_name, "gimv.tasks:VERSION"  # a function and its argument


def check_scheduler(client: Client) -> None:
    """Dask's scheduler unpickles every task, so it needs gimv too."""
    try:
        found = client.run_on_scheduler(*QUESTION)
    except (ImportError, AttributeError):
        found = None
    if found != VERSION:
        has = f"gimv {found}" if found else "no gimv"
        raise RunError(f"the Dask scheduler has {has}. Install gimv {VERSION} there.")
