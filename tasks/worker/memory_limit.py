"""Keeps a worker under Dask's memory limit, which counts the pages of mapped files.

Those pages belong to the host's copy of a graph, in shared memory or on disk. Unmapping them loses
nothing, and each comes back with a page fault when it is next read.
"""

import threading

import psutil

from gimv.tasks.system.mapped import drop_all_pages

USABLE = 0.5  # of the limit, for blocks and vectors
CEILING = 0.7  # Dask pauses a worker at 0.8, and kills it at 0.95
FLOOR = 0.1  # is left for mapped pages under the ceiling
IDLE_BYTES = 250 << 20  # a worker with gimv's libraries and kernels loaded
MAPPING_RATE = 20e9  # bytes a second, at the most
PAUSES = 0.005, 0.5  # the shortest and longest between looks


def usable_bytes(limit: int | None) -> int | None:
    if not limit:
        return None
    return int(max(min(USABLE * limit, (CEILING - FLOOR) * limit - IDLE_BYTES), FLOOR * limit))


def keep_under(limit: int, closed: threading.Event) -> None:
    def watch() -> None:
        me, pause = psutil.Process(), 0.0
        while not closed.wait(pause):
            if (room := CEILING * limit - me.memory_info().rss) < 0:
                drop_all_pages()
                if (room := CEILING * limit - me.memory_info().rss) < 0:
                    room = limit  # the memory is other tasks', and this cannot help
            pause = min(max(room / MAPPING_RATE, PAUSES[0]), PAUSES[1])

    threading.Thread(target=watch, name="gimv-memory", daemon=True).start()
