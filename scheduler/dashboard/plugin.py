"""Runs in Dask's scheduler: keeps the history, and adds the page that shows it."""

from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from distributed import Scheduler, SchedulerPlugin

from gimv.scheduler.dashboard.history import History
from gimv.tasks.worker import dask_internals
from gimv.tasks.worker.plan import DASHBOARD_TOPIC

NAME = "gimv-dashboard"
PAGE = "gimv"
DRAWING = "gimv.scheduler.dashboard.page"  # it imports bokeh


class Recorder(SchedulerPlugin):
    def __init__(self, path: str) -> None:
        self.path = path
        self.history = History()

    def log_event(self, topic: str, msg: Any) -> None:
        if topic == DASHBOARD_TOPIC:
            self.history.add(msg)

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        self.history.abandon(client)

    def remove_worker(self, scheduler: Scheduler, worker: str, **_: Any) -> None:
        self.history.lose(worker)


def install(scheduler: Scheduler, *, embedded: bool) -> str | None:
    """The path of the page, or None if this scheduler has no dashboard to put it in."""
    if known := scheduler.plugins.get(NAME):
        return str(known.path)  # type: ignore[attr-defined]
    prefix = "" if embedded else dask_internals.dashboard_prefix(scheduler)
    if prefix is None or not find_spec("bokeh"):
        return None
    recorder = Recorder(f"{prefix}/{PAGE}")

    def add_page() -> None:
        page = import_module(DRAWING)
        draw = partial(page.draw, recorder.history)
        dask_internals.add_dashboard_page(scheduler, PAGE, draw, page.FRAME)

    if embedded:
        dask_internals.start_dashboard_on_request(scheduler, add_page)
    else:
        add_page()
        scheduler.get_task_stream(count=1)  # Dask records no task until this is first asked for
    scheduler.add_plugin(recorder, name=NAME)
    for _, message in scheduler.get_events(DASHBOARD_TOPIC):
        recorder.log_event(DASHBOARD_TOPIC, message)
    return recorder.path
