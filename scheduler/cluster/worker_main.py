"""The process of an embedded worker. Its arguments are BACKEND ADDRESS NAME."""

import asyncio
import atexit
import gc
import os
import signal
import sys
import threading

import dask
from distributed import Worker

from gimv.scheduler.cluster.embedded import CONFIG, SETTINGS, WORKER
from gimv.tasks.devices.gpu.finding import CHOICE
from gimv.tasks.system.cache import cache_folder

CLOSE_SECONDS = 5


def _wait_for_parent(loop: asyncio.AbstractEventLoop, parent_gone: asyncio.Event) -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    loop.call_soon_threadsafe(parent_gone.set)
    threading.Event().wait(CLOSE_SECONDS)
    if sys.platform == "win32":
        os._exit(1)
    else:
        os.killpg(0, signal.SIGKILL)  # this process leads a session of its own


async def _serve(backend: str, address: str, name: str) -> None:
    parent_gone = asyncio.Event()
    arguments = asyncio.get_running_loop(), parent_gone
    threading.Thread(target=_wait_for_parent, args=arguments, daemon=True).start()
    if backend != "cpu":
        os.environ[CHOICE] = backend
        if not os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111
            os.environ.setdefault("CUPY_CACHE_DIR", str(cache_folder() / "cupy"))
    if backend == "cuda":
        from dask_cuda import CUDAWorker

        worker = CUDAWorker(address, name=name, device_memory_limit=None, **WORKER)
    else:
        resources = None if backend == "cpu" else {"GPU": 1.0}
        worker = Worker(address, name=name, resources=resources, **WORKER)
    await worker
    await parent_gone.wait()
    await worker.close()


if __name__ == "__main__":
    if sys.platform == "win32":  # it has no sessions, and sends Ctrl-C to all of a console
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    dask.config.update(dask.config.config, dask.config.deserialize(os.environ.pop(SETTINGS)))
    dask.config.set(CONFIG)
    atexit.register(gc.freeze)  # the client waits for this process to end
    asyncio.run(_serve(*sys.argv[1:]))
