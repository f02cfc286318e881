"""A TCP relay on loopback that freezes as a cut cable does: nothing is refused or closed."""

import socket
import threading
from contextlib import suppress


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Relay:
    def __init__(self, port):
        self.flowing = threading.Event()
        self.flowing.set()
        self._target = ("127.0.0.1", port)
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"tcp://127.0.0.1:{self._server.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.flowing.set()
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._server.accept()
                threading.Thread(target=self._join, args=[near], daemon=True).start()

    def _join(self, near):
        with near, suppress(OSError), socket.create_connection(self._target) as far:
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=self._pump, args=[far, near], daemon=True)
            back.start()
            self._pump(near, far)
            back.join()

    def _pump(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                self.flowing.wait()
                target.sendall(data)
        self.flowing.wait()
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
