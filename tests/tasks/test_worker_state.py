"""What a worker keeps between tasks, and when it lets go."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest.mock import Mock

import numpy as np
import pytest

from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.system.scratch import Scratch, new_name
from gimv.tasks.worker.buffers import Buffers
from gimv.tasks.worker.mailbox import Letter, Mailbox
from gimv.tasks.worker.state import WorkerState


@pytest.fixture
def folder():
    with closing(Scratch.create(new_name(), 0)) as folder:
        yield folder


def test_buffers_of_old_sizes_go_from_their_maker_and_their_readers(folder):
    pinned, device = [], CpuDevice()
    device.pin = lambda _: (pinned.append(None), pinned.pop)[1]
    maker, reader, read = Buffers(folder, device), Buffers(folder, device), []
    in_use, _ = maker.take(1)
    for size in range(2, 40):
        buffer, give_back = maker.take(size)
        read.append(weakref.ref(reader.borrow(buffer.name, size)))
        give_back()
    files = list(folder.path.glob("buffer-*"))
    assert len(files) < 10
    assert folder.has(in_use.name)
    assert sum(each() is not None for each in read) == len(files) - 1
    assert len(pinned) == 2 * len(files) - 1
    assert maker.take(39)[0] is buffer


def test_a_letter_that_comes_after_its_epoch_is_dropped():
    mailbox = Mailbox()
    mailbox.discard("ended")
    for epoch in ("ended", "next"):
        mailbox.put(epoch, "vector", Letter({"arrays": [np.zeros(9)]}))
    assert not mailbox.has("ended", "vector")
    assert mailbox.has("next", "vector")


def test_two_threads_that_hold_one_name_share_one_value():
    state = WorkerState(Mock(current_task=threading.get_ident), use_gpu=False)
    start, both, closed = threading.Barrier(2), threading.Barrier(2), []

    def make(cleanup):
        with suppress(threading.BrokenBarrierError):
            both.wait(0.1)
        cleanup.callback(closed.append, value := object())
        return value

    def hold(_):
        start.wait()
        return threading.get_ident(), state.hold("name", make)

    with ThreadPoolExecutor(2) as threads:
        (first, value), (second, other) = threads.map(hold, range(2))
    assert value is other
    state.forget(first)
    assert not closed
    state.forget(second)
    assert closed == [value]
