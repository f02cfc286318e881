"""Asks which gimv the scheduler or a worker has, with nothing that needs gimv to unpickle."""

from functools import partial
from pkgutil import resolve_name

from distributed import Client

from gimv.scheduler.cluster.deadlines import in_time
from gimv.tasks import VERSION
from gimv.tasks.errors import RunError

# Gives a worker's `Introduction`, or only its version if that differs, as its modules then may.
# As text, because a task that a worker cannot unpickle ends that worker.
INTRODUCE = f"""(lambda load: (
    load("gimv.tasks.worker.attaching").introduce()
    if load("gimv.tasks").VERSION == {VERSION!r} else load("gimv.tasks").VERSION
))(__import__("importlib").import_module)"""


def check_scheduler(client: Client) -> None:
    """Dask's scheduler unpickles every task, so it needs gimv too."""
    try:
        found = in_time(partial(client.run_on_scheduler, resolve_name, "gimv.tasks:VERSION"))
    except (ImportError, AttributeError):
        found = None
    except OSError as error:
        raise RunError(f"cannot reach the Dask scheduler: {error}") from None
    if found != VERSION:
        has = f"gimv {found}" if found else "no gimv"
        raise RunError(f"the Dask scheduler has {has}. Install gimv {VERSION} there.")
