"""Every use that gimv makes of Dask beyond its public API."""

import asyncio
import importlib
import logging
import pickle
import re
import sys
import threading
import weakref
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import dask
from dask.utils import key_split
from distributed import Client, Scheduler, SchedulerPlugin, Worker
from distributed.diagnostics.task_stream import TaskStreamPlugin
from distributed.protocol.serialize import to_serialize
from tornado import web

T = TypeVar("T")
_PLUGIN = "gimv"
_DASHBOARD = "distributed.dashboard.scheduler"
_BATCH_SECONDS = 0.0005
_STREAMED_TASKS = 1000  # kept for a task stream that is opened later
_OWN_TASK = re.compile(r"gimv-.*|\w+-[cg]pu")
_logger = logging.getLogger("gimv")
_hushed: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


def in_loop(owner: Client | Worker, work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, cast(Any, owner.loop).asyncio_loop)


async def _call(client: Client, operation: str, **arguments: Any) -> Any:
    """Call one of the scheduler's handlers. The client's own methods for them cannot time out."""
    if client.scheduler is None or client.status != "running":
        raise OSError("the client is closed")
    return await getattr(client.scheduler, operation)(**arguments)


class Heartbeat(NamedTuple):
    time: float  # on the scheduler's clock
    status: str


async def addresses(client: Client) -> set[str]:
    return set(await _call(client, "ncores"))


async def heartbeats(client: Client) -> dict[str, Heartbeat]:
    """Each worker's last, by address."""
    listed = (await _call(client, "identity", n_workers=-1))["workers"]
    return {key: Heartbeat(each["last_seen"], each["status"]) for key, each in listed.items()}


async def ping(client: Client, address: str) -> bool:
    """Whether the scheduler reaches that worker's event loop."""
    message = {"op": "echo", "data": True}
    return bool(await _call(client, "broadcast", msg=message, workers=[address], on_error="ignore"))


async def has_thread(client: Client, key: Any) -> bool:
    """Whether that task, or one that it waits for, is running."""
    return bool(await _call(client, "call_stack", keys=[key]))


async def processing(client: Client) -> list[Any]:
    """The keys of every client's tasks that workers have been given and have not finished."""
    return [key for keys in (await _call(client, "processing")).values() for key in keys]


async def log_event(client: Client, topic: str, message: Any) -> None:
    await _call(client, "log_event", topic=topic, msg=message)


async def get_metadata(client: Client, key: str) -> Any:
    return await _call(client, "get_metadata", keys=[key], default=None)


async def set_metadata(client: Client, key: str, value: Any) -> None:
    await _call(client, "set_metadata", keys=[key], value=value)


@dataclass(frozen=True)
class Semaphore:
    """Of one lease. Unlike with Dask's class, any client may release it for its holder."""

    client: Client
    name: str

    async def register(self, expiry: float) -> None:
        options = {"max_leases": 1, "lease_timeout": expiry}
        await _call(self.client, "semaphore_register", name=self.name, **options)

    async def acquire(self, holder: str, timeout: float) -> bool:
        options = {"lease_id": holder, "timeout": timeout}
        return bool(await _call(self.client, "semaphore_acquire", name=self.name, **options))

    async def refresh(self, holder: str) -> None:
        await _call(self.client, "semaphore_refresh_leases", name=self.name, lease_ids=[holder])

    async def release(self, holder: str) -> None:
        await _call(self.client, "semaphore_release", name=self.name, lease_id=holder)


class _Source(str):
    """Unpickles as the value of this expression."""

    def __reduce__(self) -> tuple[Any, ...]:
        return eval, (str(self), {})


async def evaluate(client: Client, function: str) -> Any:
    """Call the function that this text defines on the scheduler. None if it raises."""
    reply = await _call(client, "run_function", function=pickle.dumps(_Source(function)))
    return reply["result"] if reply["status"] == "OK" else None


@dataclass
class _Sparing(SchedulerPlugin):
    """Dask would move such a task's result and retire its worker, without what the task keeps."""

    name: str

    def valid_workers_downscaling(self, scheduler: Scheduler, workers: list[Any]) -> list[Any]:
        return [
            worker
            for worker in workers
            if all(task.prefix.name != self.name for task in worker.has_what)
        ]


async def spare_holders(client: Client, name: str) -> None:
    """Stop an adaptive cluster from retiring a worker that has the result of a task so named."""
    plugin = pickle.dumps(_Sparing(name))
    await _call(client, "register_scheduler_plugin", plugin=plugin, name=name, idempotent=True)


async def finish_and_unpin(client: Client, futures: Sequence[Any]) -> None:
    """Wait for the tasks, fetching nothing, and then let any worker repeat them."""
    for future in futures:
        if error := await future._exception():
            raise error
    await _call(client, "set_restrictions", worker={future.key: [] for future in futures})


def dashboard_prefix(scheduler: Scheduler) -> str | None:
    """As in ``/dask``, or empty. None if the scheduler serves no dashboard."""
    apps = scheduler.http_application.applications
    return next((app.prefix for app in apps if hasattr(app, "app_paths")), None)


def add_dashboard_page(
    scheduler: Scheduler, name: str, draw: Callable[[Any], None], template: str
) -> None:
    """``draw`` fills a bokeh document, and the text of ``template`` may extend Dask's base.html.

    Every page gets a tab for the new one.
    """
    from distributed.dashboard.components.scheduler import env
    from distributed.dashboard.core import BokehApplication

    def page(_: Scheduler, variables: dict[str, Any], document: Any) -> None:
        draw(document)
        document.template = compiled
        document.template_variables.update(variables)

    compiled = env.from_string(template)
    variables = sys.modules[_DASHBOARD].template_variables(scheduler)
    app = BokehApplication({f"/{name}": page}, scheduler, dashboard_prefix(scheduler), variables)
    scheduler.http_application.add_application(app)
    app.initialize(scheduler.loop)
    app.start()
    variables["pages"].insert(1, name)


def start_dashboard_on_request(scheduler: Scheduler, then: Callable[[], None]) -> None:
    """For a scheduler started without one: importing bokeh takes about a second."""
    routes = scheduler.http_application

    class Starter(web.RequestHandler):
        async def get(self) -> None:
            dashboard = await asyncio.to_thread(importlib.import_module, _DASHBOARD)
            if waiting in routes.applications:
                routes.applications.remove(waiting)
                dashboard.connect(routes, scheduler.http_server, scheduler, prefix="/")
                then()
            page = self.request.path.rpartition("/")[2]
            query = self.request.query and f"?{self.request.query}"
            self.redirect(f"./{page}{query}")  # a proxy may add to the path

    routes.add_application(waiting := web.Application([(r"/.*", Starter)]))
    scheduler.add_plugin(TaskStreamPlugin(scheduler, maxlen=_STREAMED_TASKS), idempotent=True)


def hasten(client: Client, scheduler: Any) -> None:
    """Dask holds messages for up to 10 ms to batch them, which is half of a short call."""
    streams = [*scheduler.stream_comms.values(), *scheduler.client_comms.values()]
    for stream in (client.scheduler_comm, *streams):
        cast(Any, stream).interval = _BATCH_SECONDS


def send_now(client: Client) -> None:
    """What the client has submitted would wait for the 10 ms after its last message to end."""

    def wake() -> None:
        if stream := cast(Any, client).scheduler_comm:
            stream.next_deadline = None
            stream.waker.set()

    cast(Any, client).loop.add_callback(wake)


def is_verbose() -> bool:
    return bool(dask.config.get("gimv.verbose", False))


def hush(client: Client) -> None:
    """Keep from the terminal what Dask logs in this client's event loop, which gimv started.

    The filter is on the handler that Dask adds when the program has set up no logging of its own.
    """
    client.sync(_hush_this_thread)
    for handler in logging.getLogger("distributed").handlers:
        if type(handler) is logging.StreamHandler:
            handler.addFilter(_is_unhushed)


async def _hush_this_thread() -> None:
    _hushed.add(threading.current_thread())


def _is_unhushed(_: logging.LogRecord) -> bool:
    return threading.current_thread() not in _hushed or is_verbose()


def _is_unreported(record: logging.LogRecord) -> bool:
    """False for the failure of a task of gimv's, which its client reports or recovers from."""
    if str(record.msg).startswith("Compute Failed") and isinstance(record.args, tuple):
        return is_verbose() or not _OWN_TASK.fullmatch(key_split(record.args[0]))
    return True


def in_one_span() -> Any:
    """Otherwise each task would start a span, which the scheduler and workers keep for ever."""
    return dask.annotate(span={"name": ("gimv",), "ids": ("gimv",)})  # type: ignore[attr-defined]


def installed(worker: Worker) -> Any:
    return worker.plugins.get(_PLUGIN)


def install(worker: Worker, plugin: Any, deliver: Callable[..., None]) -> None:
    """Add the plugin to this worker alone, with a handler for messages from its peers.

    Registering it with the scheduler would break every worker that joins without gimv.
    """
    logging.getLogger("distributed.worker").addFilter(_is_unreported)
    worker.handlers["gimv_deliver"] = deliver
    in_loop(worker, worker.plugin_add(plugin, _PLUGIN, catch_errors=False)).result()


def post(
    worker: Worker,
    address: str,
    envelope: dict[str, Any],
    arrays: list[Any],
    failed: Callable[[Exception], None],
) -> None:
    """Send to a peer's handler over Dask's comms, without waiting.

    If the envelope asks for a ``reply``, a message that is lost on its way has ``failed`` too.
    """

    async def send() -> None:
        try:
            payload = [to_serialize(array) for array in arrays]
            await worker.rpc(address).gimv_deliver(**{"reply": False, **envelope}, arrays=payload)
        except (OSError, RuntimeError) as error:
            _logger.debug("cannot reach %s: %s", address, error)
            failed(error)

    worker.loop.add_callback(send)


def echo(worker: Worker, address: str, array: Any, timeout: float) -> None:
    """Send an array to a peer over Dask's comms, and wait until it has come back."""

    async def send() -> None:
        await asyncio.wait_for(worker.rpc(address).echo(data=[to_serialize(array)]), timeout)

    in_loop(worker, send()).result()


def is_gpu_worker(worker: Worker) -> bool:
    """Whether dask-cuda started it, or its owner gave it a resource named GPU."""
    plugins = (type(plugin).__module__ for plugin in list(worker.plugins.values()))
    resources = {name.upper() for name in worker.state.total_resources}
    return "GPU" in resources or any(module.startswith("dask_cuda") for module in plugins)


def memory_limit(worker: Worker) -> int | None:
    return worker.memory_manager.memory_limit or None


def task_state(worker: Worker, key: Any) -> str:
    task = worker.state.tasks.get(key)
    return "forgotten" if task is None else task.state
