"""Short messages between the task threads of one host's workers, over Unix sockets.

Dask's comms go through both workers' event loops. A GPU worker's loop must compete for the GIL with
the thread that launches kernels, which can delay a message by milliseconds.

Only Linux has them: Windows has no Unix datagrams, and macOS drops one instead of waiting for room.
"""

import contextlib
import socket
import sys
import time
import uuid
from typing import Any

import msgpack

from gimv.tasks.system.scratch import Scratch
from gimv.tasks.system.threads import Check
from gimv.tasks.worker.mailbox import POLL_SECONDS, Letter, Mailbox

MAX_BYTES = 1 << 16


class SignalSocket:
    """A socket in the graph's private folder. `name` is None if none can be made there."""

    def __init__(self, folder: Scratch) -> None:
        self._folder = folder
        self._socket: socket.socket
        self.name: str | None = None
        if sys.platform == "linux":
            with contextlib.suppress(OSError), contextlib.ExitStack() as failing:
                name = f"sock-{uuid.uuid4().hex[:12]}"
                self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
                failing.callback(self._socket.close)
                self._socket.settimeout(POLL_SECONDS)
                self._socket.bind(folder.short_path(name))
                failing.pop_all()
                self.name = name

    def ring(
        self, signal_socket: str, envelope: dict[str, Any], deadline: float, check: Check
    ) -> None:
        """Raises `OSError` if the other worker has gone, or takes nothing until ``deadline``."""
        data = msgpack.packb({**envelope, "sent": time.time()})
        while True:
            try:
                self._socket.sendto(data, self._folder.short_path(signal_socket))
            except TimeoutError:
                check()
                if time.monotonic() > deadline:
                    raise
            else:
                return

    def answer(
        self, mailbox: Mailbox, epoch: str, label: str, deadline: float, check: Check
    ) -> Letter | None:
        """Like `Mailbox.take`. Messages that come out of turn wait in ``mailbox``."""
        while not mailbox.has(epoch, label) and time.monotonic() < deadline:
            check()
            with contextlib.suppress(TimeoutError):
                envelope = msgpack.unpackb(self._socket.recv(MAX_BYTES), use_list=False)
                arrived = time.perf_counter() - max(time.time() - envelope["sent"], 0)
                mailbox.put(envelope["epoch"], envelope["label"], Letter(envelope["body"], arrived))
        return mailbox.take(epoch, label, deadline, check)

    def close(self) -> None:
        if self.name:
            self._socket.close()
            self._folder.remove(self.name)
