"""Threads that wait inside a kernel. Few machines that run the tests have the cores to use them."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import distance, random_matrix, scipy_pagerank

import gimv
from gimv.tasks.compiler.jit import kernel, prepared
from gimv.tasks.devices.cpu import native_threads
from gimv.tasks.devices.cpu.device import CpuDevice
from gimv.tasks.system.threads import Pool


@kernel
def total(values, start, stop):
    found = 0
    for index in range(start, stop):
        if values[index] < 0:
            raise ValueError
        found += values[index]
    return found, stop


def totals(threads, count, first=0):
    values = np.arange(first, first + 100 * count)
    calls = [prepared(total, values, 100 * part, 100 * part + 100) for part in range(count)]
    expected = [(row.sum(), 100 * n + 100) for n, row in enumerate(values.reshape(count, 100))]
    return native_threads.call_all(Pool(threads), calls) == expected


def test_results_come_in_order_whatever_the_threads_and_their_callers():
    cases = [(threads, count) for threads in (1, 3, 8, 5) for count in (0, 1, 4, 30)] * 10
    with ThreadPoolExecutor(3) as callers:
        assert all(callers.map(lambda case: totals(*case), cases))


def test_a_kernels_exception_is_an_error_and_no_more():
    with pytest.raises(gimv.RunError, match="the kernel total raised"):
        totals(4, 9, first=-1)
    assert totals(4, 9)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_has_threads_of_its_own():
    assert totals(4, 9)
    with multiprocessing.get_context("fork").Pool(1) as forked:
        assert forked.apply_async(totals, (4, 9)).get(30)


@pytest.mark.parametrize(("dtype", "step"), [("int64", 1), ("int64", 2), ("float32", 1)])
def test_a_device_copies_and_clears_only_its_target(dtype, step):
    device, source = CpuDevice(Pool(5)), np.arange(300_001)
    whole = np.full(step * len(source) + 2, -1, dtype)
    expected = whole.copy()
    expected[1:-1:step] = source
    device.write(source, whole[1:-1:step])
    np.testing.assert_array_equal(whole, expected)
    expected[1:-1:step] = 0
    device.fill(whole[1:-1:step], 0)
    np.testing.assert_array_equal(whole, expected)


@pytest.mark.parametrize("iterations", [3, 900], ids=["rows", "tiles"])
def test_sweeps_use_them(monkeypatch, cpu, iterations):
    monkeypatch.setattr(native_threads, "LEAST_THREADS", 1)
    matrix = random_matrix(20_000, 400_000)
    expected = scipy_pagerank(matrix, min(iterations, 100))
    assert distance(gimv.pagerank(matrix, iterations=iterations), expected) < 2e-6
