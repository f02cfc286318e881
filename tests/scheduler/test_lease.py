"""Clients and threads take turns on a cluster's workers."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from distributed import Event
from support import beside, until

import gimv
from gimv.scheduler.cluster import lease
from gimv.scheduler.graphs import builder
from gimv.tasks.worker import dask_internals


def take(session):
    with session.lease():
        return True


def test_a_step_of_many_tasks_gives_way(either_cpu, monkeypatch):
    monkeypatch.setattr(builder, "TURN_SECONDS", 0, raising=False)

    def echo(_, number):
        return number

    with (
        beside(either_cpu) as other,
        ThreadPoolExecutor(1) as thread,
        builder.Builder(either_cpu._session) as steps,
    ):
        steps.settle(0, builder.always)
        given = []

        def calls():
            taken, end = thread.submit(take, other._session), time.monotonic() + 10
            while not taken.done():
                assert time.monotonic() < end, "the lease was kept"
                given.append(len(given))
                yield given[-1:]

        assert list(steps.map(echo, calls())) == given


@pytest.mark.parametrize("expires", [False, True])
def test_a_stalled_client_is_not_overtaken_until_its_tasks_end(
    distributed_cpu, monkeypatch, expires
):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 600)
    monkeypatch.setattr(lease, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(lease, "ABANDONED_SECONDS", 0.04)
    session, client = distributed_cpu._session, distributed_cpu.client
    [worker] = session.workers(wait=True)
    client.set_metadata(lease.NAME, ())
    free, polls, call = Event(client=client), [], dask_internals._call

    def spy(caller, operation, **arguments):
        polls.extend([operation] * (operation == "semaphore_acquire"))
        return call(caller, operation, **arguments)

    with gimv.Cluster(session.address) as other, ThreadPoolExecutor(1) as thread, session.lease():
        name = free.name
        task = session.submit("wait", worker.address, lambda: Event(name).wait(30))
        until(lambda: client.processing()[worker.address] and client.get_metadata(lease.NAME))
        if expires:
            holder = client.get_metadata(lease.NAME)[0]
            client.sync(client.scheduler.semaphore_release, name=lease.NAME, lease_id=holder)
        monkeypatch.setattr(dask_internals, "_call", spy)
        taken = thread.submit(take, other._session)
        until(lambda: taken.done() or len(polls) > 10)
        overtaken = taken.done()
        free.set()
        assert task.result()
        assert taken.result(30)
    assert not overtaken


def test_a_meeting_is_no_part_of_a_lease(distributed_cpu):
    session = distributed_cpu._session
    [worker] = session.workers(wait=True)
    with session.lease():
        holder = session._lease.task_token()[:16]
        assert session.submit("abs", worker.address, abs, 1).key[1].startswith(holder)
        assert not session._introduce(worker.address).key[1].startswith(holder)
    assert not session.submit("abs", worker.address, abs, 1).key[1].startswith(holder)
