"""How a task finds the state of the worker that runs it."""

import threading

from gimv.tasks.worker.state import WorkerState

_this_thread = threading.local()


def current_state() -> WorkerState:
    state: WorkerState | None = getattr(_this_thread, "state", None)
    if state:
        return state
    from gimv.tasks.worker.dask_worker import state_here  # which imports distributed

    return state_here()


def serve_on_this_thread(state: WorkerState) -> WorkerState:
    _this_thread.state = state
    return state
