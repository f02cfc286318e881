"""Opens a session on a distributed cluster: one that exists, or one that it starts."""

from typing import Any

from distributed import Client
from distributed.comm.addressing import get_address_host_port

from gimv.scheduler.cluster import tls
from gimv.scheduler.cluster.deadlines import in_time
from gimv.scheduler.cluster.distributed_session import DistributedSession
from gimv.scheduler.cluster.embedded import Embedded
from gimv.scheduler.options import Options
from gimv.tasks.errors import InputError, RunError
from gimv.tasks.worker import dask_internals

CONNECT_SECONDS = 10


def embed(options: Options, cpu_workers: int, *, dashboard: bool) -> DistributedSession:
    embedded = Embedded(with_cpu=options.allows("cpu"))
    try:
        for number in range(1, cpu_workers):
            embedded.add("cpu", f"cpu-{number}")
        if "gpu" in options.required:
            embedded.add_gpus(backend=options.gpu_backend)
        embedded.wait()
    except BaseException:
        embedded.close()
        raise
    return DistributedSession(embedded.client, options, embedded, dashboard=dashboard)


def connect(scheduler: Any, options: Options, *, dashboard: bool) -> DistributedSession:
    """To an address, a Dask cluster or a Dask client."""
    if isinstance(scheduler, Client):
        return DistributedSession(scheduler, options, dashboard=dashboard)
    client = _client(scheduler)
    if isinstance(scheduler, str):  # a Dask cluster lends the client its own event loop
        dask_internals.hush(client)
    return DistributedSession(client, options, dashboard=dashboard, owns_client=True)


def _client(scheduler: Any) -> Client:
    if isinstance(scheduler, str) and not scheduler.startswith("inproc://"):
        tls.check_client(scheduler)
    try:
        if isinstance(scheduler, str) and not scheduler.startswith("inproc://"):
            get_address_host_port(scheduler)  # Dask would take 20 s to give up on a malformed one
        return in_time(lambda: Client(scheduler, set_as_default=False, timeout=CONNECT_SECONDS))
    except (ValueError, TypeError) as error:
        raise InputError(f"{scheduler!r} is not a Dask scheduler's address: {error}") from None
    except OSError as error:
        raise RunError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from None
