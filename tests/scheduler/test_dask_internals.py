"""What gimv relies on of the scheduler's handlers, which Dask does not promise."""

import pytest
from distributed import Event
from support import until

from gimv.tasks.worker import dask_internals


@pytest.fixture
def ask(distributed_cpu):
    return distributed_cpu._session._connection.ask


def test_workers_are_listed_and_reached(distributed_cpu, ask):
    client = distributed_cpu.client
    [address] = ask(dask_internals.addresses(client))
    first = ask(dask_internals.heartbeats(client))[address]
    assert first.status == "running"
    until(lambda: ask(dask_internals.heartbeats(client))[address].time > first.time)
    assert ask(dask_internals.ping(client, address))


def test_a_running_task_is_told_from_a_queued_one(distributed_cpu, ask):
    client, free = distributed_cpu.client, Event("free", distributed_cpu.client)
    running = client.submit(lambda: Event("free").wait(30), key=("running", "a"))
    until(lambda: running.key in ask(dask_internals.processing(client)))
    until(lambda: ask(dask_internals.has_thread(client, running.key)))
    queued = client.submit(abs, 1, workers=list(client.nthreads()))
    until(lambda: queued.key in ask(dask_internals.processing(client)))
    assert not ask(dask_internals.has_thread(client, queued.key))
    free.set()
    client.gather([running, queued])
    assert not ask(dask_internals.processing(client))


def test_metadata_and_events(distributed_cpu, ask):
    client = distributed_cpu.client
    assert ask(dask_internals.get_metadata(client, "note")) is None
    ask(dask_internals.set_metadata(client, "note", ("a", 1)))
    assert ask(dask_internals.get_metadata(client, "note")) == ("a", 1)
    ask(dask_internals.log_event(client, "topic", "hello"))
    assert [message for _, message in client.get_events("topic")] == ["hello"]


def test_a_semaphore_has_one_holder(distributed_cpu, ask):
    semaphore = dask_internals.Semaphore(distributed_cpu.client, "one")
    ask(semaphore.register(30))
    assert ask(semaphore.acquire("a", 0.01))
    ask(semaphore.refresh("a"))
    assert not ask(semaphore.acquire("b", 0.01))
    ask(semaphore.release("a"))
    assert ask(semaphore.acquire("b", 0.01))
