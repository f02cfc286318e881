"""What the dashboard costs: without it, with it, and with a browser on the page.

    python benchmarks/dashboard.py [--graph rmat:18] [--seconds 5] [--repeats 3]

Times on a busy machine hide so small a cost, so it also gives CPU times: of the thread that runs
the scheduler and draws the page, and of the thread that calls gimv.
"""

import shutil
import time
from contextlib import ExitStack
from statistics import median

import click
from playwright.sync_api import sync_playwright

import gimv

CALLS = 400


def measure(cluster, work):
    """Seconds, then CPU seconds in the scheduler's thread and in this one."""

    def clocks():
        loop = cluster.client.run_on_scheduler(lambda: time.thread_time())
        return time.perf_counter(), loop, time.thread_time()

    before = clocks()
    work()
    return [after - start for after, start in zip(clocks(), before, strict=True)]


def trial(name, seconds, mode, browser):
    with ExitStack() as stack:
        cluster = stack.enter_context(gimv.Cluster(devices="cpu", dashboard=mode != "off"))
        graph = gimv.read(name)
        lap = gimv.pagerank(graph, iterations=20).report.epochs[-1].iteration_seconds
        if mode == "browser":
            page = stack.enter_context(browser.new_page())
            page.goto(cluster.dashboard_link)
            page.wait_for_selector("h2")
            time.sleep(1)
        count = int(seconds / lap)
        whole, loop, caller = measure(cluster, lambda: gimv.pagerank(graph, iterations=count))
    return 1e3 * whole / count, 100 * (loop + caller) / whole


def short_calls():
    """In turn on two clusters, so that both meet the same noise."""
    with (
        gimv.Cluster(devices="cpu", dashboard=False) as off,
        gimv.Cluster(devices="cpu") as on,
    ):
        graph, times = gimv.read("rmat:12"), {off: [], on: []}
        for _ in range(CALLS):
            for cluster, found in times.items():
                started = time.perf_counter()
                gimv.pagerank(graph, cluster=cluster)
                found.append(1e3 * (time.perf_counter() - started))
    print(f"median ms for a short call: off {median(times[off]):.2f}, on {median(times[on]):.2f}")


@click.command()
@click.option("--graph", default="rmat:18")
@click.option("--seconds", default=5.0)
@click.option("--repeats", default=3)
def main(graph, seconds, repeats):
    short_calls()
    found = {"off": [], "on": [], "browser": []}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(repeats):
            for mode, trials in found.items():
                trials.append(trial(graph, seconds, mode, browser))
    print("dashboard  ms/iteration  CPU % of run")
    for mode, trials in found.items():
        print(f"{mode:9}", *(f"{median(each):13.2f}" for each in zip(*trials, strict=True)))


if __name__ == "__main__":
    main()
