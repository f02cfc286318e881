"""For ``dask scheduler --preload``: the page is there before any gimv client has connected."""

from distributed import Scheduler

from gimv.scheduler.dashboard.plugin import install


def dask_setup(scheduler: Scheduler) -> None:
    install(scheduler, embedded=False)
