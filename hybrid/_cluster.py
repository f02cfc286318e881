"""`gimv.Cluster`, and the choice of cluster for a call that names none."""

import atexit
import os
import sys
import tempfile
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, get_args

import dask
from dask.utils import parse_bytes

from gimv import _checks
from gimv._display import html
from gimv._files import uploads
from gimv._files.urls import StorageOptions, Url, is_url
from gimv.scheduler.cluster.local_session import LocalSession
from gimv.scheduler.cluster.proven import is_proven
from gimv.scheduler.cluster.session import Session
from gimv.scheduler.dashboard.calls import Watcher, current_call
from gimv.scheduler.options import Devices, Options
from gimv.tasks.devices.gpu import finding
from gimv.tasks.errors import InputError
from gimv.tasks.worker.local_worker import is_started

if TYPE_CHECKING:  # `distributed` takes half a second to import, and most calls do without it
    from distributed import Client

    from gimv.scheduler.cluster.distributed_session import DistributedSession

_lock = threading.RLock()
_opened: list["Cluster"] = []  # by the user, oldest first
_implicit: dict["Client | None", "Cluster"] = {}  # around the user's Dask clients, and the embedded


class Cluster:
    """The workers that gimv runs on. The newest open one is used by calls that name none.

    Parameters
    ----------
    scheduler
        A Dask scheduler's address, a Dask cluster or a Dask client. Without one, gimv uses
        the Dask setting ``gimv.scheduler``, or else an embedded cluster on this machine. That has
        its workers in this process, until it needs several GPUs or CPU workers, or `client` or
        `dashboard_link` is asked for.
    devices
        ``"cpu"`` or ``"gpu"`` uses one kind of worker. ``"hybrid"`` needs both, and lets the
        scheduler divide the work, so the CPU may finish a short job before the GPU wakes.
        ``"auto"`` uses what there is, and wakes this machine's GPUs only for enough work to repay
        it.
    gpu_backend
        ``"cuda"``, ``"rocm"`` or ``"opencl"``, for an embedded cluster. ``"auto"`` is the one in
        the variable ``GIMV_GPU_BACKEND``, or else the first of those that has a GPU to use.
    gpu_memory, host_memory
        Budgets for each GPU and each host, in bytes or as in ``"8GB"``. By default, 90% of what
        is free. Blocks beyond the first are streamed from the host, and beyond the second from
        disk.
    cpu_share
        Give CPU workers this fraction of the arcs, instead of letting the scheduler choose.
    shards
        Spread each graph's arcs over this many of the scheduler's hosts, and leave its results
        on the workers until they are used. By default a graph is spread only if it is too large
        for any one host, and its results come to the client at once.
    checkpoint
        A folder, or the fsspec URL of one, in which long runs save their state. The same call on
        the same graph resumes from it, and removes it when done.
    storage_options
        For fsspec, to reach ``checkpoint``.
    cpu_workers
        How many embedded CPU workers divide the cores. One is fastest.
    dashboard
        Whether to show runs on the gimv page of Dask's dashboard. An embedded cluster serves it
        on loopback.

    Examples
    --------
    >>> import gimv
    >>> with gimv.Cluster(devices="cpu"):
    ...     len(gimv.components("grid:4").top())
    1
    """

    def __init__(
        self,
        scheduler: Any = None,
        *,
        devices: Devices = "auto",
        gpu_backend: finding.Choice = "auto",
        gpu_memory: int | str | None = None,
        host_memory: int | str | None = None,
        cpu_share: float | None = None,
        shards: int | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        storage_options: Mapping[str, Any] | None = None,
        cpu_workers: int | None = None,
        dashboard: bool = True,
    ) -> None:
        options = _options(devices, gpu_backend, gpu_memory, host_memory, cpu_share)
        if scheduler is None and cpu_workers is None:
            scheduler = configured_scheduler()
        if cpu_workers is not None and (scheduler is not None or devices == "gpu"):
            raise InputError("cpu_workers applies only to an embedded cluster with CPU workers")
        if gpu_backend != "auto" and scheduler is not None:
            raise InputError(
                f"--gpu-backend applies only to an embedded cluster; set {finding.CHOICE} for "
                "another's workers"
            )
        if cpu_workers is not None:
            _checks.count("cpu_workers", cpu_workers, 1)
        if shards is not None:
            _checks.count("shards", shards, 1)
            if shards > 1 and scheduler is None:
                raise InputError(
                    f"--shards {shards} needs a scheduler with workers on as many hosts"
                )
            options = replace(options, shards=int(shards))
        self._checkpoints: Path | Url | None = None
        if checkpoint is not None:
            self._checkpoints = _usable_folder(checkpoint, storage_options)
            options = replace(options, checkpoint=str(self._checkpoints))
        self._session: Session
        self._outgrown: Session | None = None
        if scheduler is not None:
            from gimv.scheduler.cluster.connecting import connect

            self._session = connect(scheduler, options, dashboard=dashboard)
        elif (cpu_workers or 1) == 1 and _may_let_gpu_sleep(options):
            self._session = LocalSession(options, dashboard=dashboard, lazy=True)
        elif _needs_gpu_processes(options) or (cpu_workers or 1) > 1:
            from gimv.scheduler.cluster.connecting import embed

            self._session = embed(options, cpu_workers or 1, dashboard=dashboard)
        else:
            self._session = LocalSession(options, dashboard=dashboard)
        _opened.append(self)
        atexit.register(self.close)

    @property
    def client(self) -> "Client":
        """The Dask client. Its ``dashboard_link`` leads to the task stream."""
        return self._distributed().client

    @property
    def dashboard_link(self) -> str | None:
        """The address of the gimv page. None if the scheduler lacks a dashboard, bokeh or gimv."""
        if self._session.closed or self._session.feed is None:
            return None
        feed = self._distributed().feed
        return feed.link() if feed else None

    def close(self) -> None:
        """Free gimv's graphs on the workers, and stop whatever this object started."""
        with _lock:
            if self._session.closed:
                return
            atexit.unregister(self.close)
            if self in _opened:
                _opened.remove(self)
            for session in filter(None, (self._outgrown, self._session)):
                session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if self._session.closed:
            return "<gimv.Cluster: closed>"
        session = self._session
        return f"<gimv.Cluster: {session.address}, devices={session.options.devices}>"

    def _repr_html_(self) -> str:
        if self._session.closed:
            return html.card("Cluster", "closed")
        return html.of_cluster(self._distributed(), self.dashboard_link)

    def _distributed(self) -> "DistributedSession":
        """A session on a distributed cluster replaces a local one. Runs under way go on."""
        from gimv.scheduler.cluster.connecting import embed
        from gimv.scheduler.cluster.distributed_session import DistributedSession

        with _lock:
            if isinstance(local := self._session, LocalSession):
                if local.closed:
                    raise InputError("the cluster is closed")
                self._session = embed(local.options, 1, dashboard=local.feed is not None)
                if local.feed and self._session.feed:
                    self._session.feed.watch(*local.feed.calls)
                self._outgrown = local
                local.release_graphs()
                atexit.unregister(self.close)  # so that it comes before Dask's own closing
                atexit.register(self.close)
            assert isinstance(self._session, DistributedSession)
            return self._session


def _may_let_gpu_sleep(options: Options) -> bool:
    """One that has not been seen to work is woken, so that a useless one is an error."""
    is_asleep = options.may_start_without_gpu and not is_started("gpu")
    return is_asleep and is_proven(options.gpu_backend)


def _needs_gpu_processes(options: Options) -> bool:
    """A GPU or a back end that is asked for by name must be there."""
    is_required, named = "gpu" in options.required, finding.candidates(options.gpu_backend)
    if not (is_required or (options.gpu_backend in named and options.allows("gpu"))):
        return False
    return finding.find(options.gpu_backend).cards > 1 and is_required


def for_running(cluster: Cluster | None, arcs: int = 0, *, lazy: bool = False) -> Session:
    """The session for a job over that many arcs, which are ``lazy`` if in a Dask collection.

    While a Dask client exists, a collection shuffles in a way that needs a distributed cluster.
    """
    cluster = _choose(cluster)
    session = cluster._session
    if isinstance(session, LocalSession) and (
        session.is_outgrown(arcs) or (lazy and _dask_client())
    ):
        session = cluster._distributed()
    current_call().report_to(session.feed)
    return session


def open_feed(cluster: Cluster | None) -> Watcher | None:
    """Of the cluster that a call would use, if that exists: some calls need none."""
    cluster = cluster or next(reversed(_opened), None) or _implicit.get(_dask_client())
    return cluster._session.feed if isinstance(cluster, Cluster) else None


def checkpoint_folder(cluster: Cluster | None) -> Path | Url | None:
    return _choose(cluster)._checkpoints


def _choose(cluster: Cluster | None) -> Cluster:
    """The cluster named, or the newest open one, or the current Dask client, or an embedded one."""
    if cluster is not None:
        if not isinstance(cluster, Cluster):
            raise InputError("cluster must be a gimv.Cluster; wrap a Dask client or address in one")
        if cluster._session.closed:
            raise InputError("the cluster is closed")
        return cluster
    with _lock:
        if _opened:
            return _opened[-1]
        client = _dask_client()
        for stale in [other for other in _implicit if other and other.status == "closed"]:
            _implicit.pop(stale).close()
        if client not in _implicit:
            _implicit[client] = Cluster(client)
            _opened.remove(_implicit[client])
        return _implicit[client]


def configured_scheduler() -> str | None:
    return dask.config.get("gimv.scheduler", None) or None


def _dask_client() -> "Client | None":
    """Whoever has one has imported its module."""
    try:
        client: Client = sys.modules["distributed"].Client.current()
    except (KeyError, AttributeError, ValueError):
        return None
    return client


def _options(
    devices: Devices, gpu_backend: str, gpu_memory: Any, host_memory: Any, cpu_share: float | None
) -> Options:
    if devices not in get_args(Devices):
        raise InputError(f"devices must be auto, cpu, gpu or hybrid, not {devices!r}")
    if cpu_share is not None:
        _checks.fraction("cpu_share", cpu_share)
    _checks.choice("gpu_backend", gpu_backend, get_args(finding.Choice))
    budgets = _size("gpu_memory", gpu_memory), _size("host_memory", host_memory)
    options = Options(devices, *budgets, cpu_share, gpu_backend)
    if not all(map(options.allows, options.required)):
        raise InputError(f"a CPU share of {cpu_share} contradicts devices {devices}")
    return options


def _usable_folder(given: Any, storage_options: StorageOptions) -> Path | Url:
    if not isinstance(given, str | os.PathLike) or given == "":
        raise InputError(f"checkpoint must be the path of a folder, not {given!r}")
    if is_url(name := os.fspath(given)):
        url = Url.of(name, storage_options)
        try:
            uploads.probe(url / "checkpoint.npz")
        except OSError as error:
            raise InputError(f"cannot keep checkpoints in {url}: {error.strerror}") from None
        return url
    folder = Path(name.removeprefix("file://")).absolute()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        reason = "it is a file" if folder.is_file() else error.strerror
        raise InputError(f"cannot keep checkpoints in {given}: {reason}") from None
    return folder


def _size(option: str, size: Any) -> int | None:
    if size is None:
        return None
    try:
        parsed = parse_bytes(size) if any(map(str.isdigit, str(size))) else 0
    except (ValueError, OverflowError):
        parsed = 0
    if parsed <= 0:
        raise InputError(f"{option} must be a size such as 512MB or 8GiB, not {size!r}")
    return parsed
