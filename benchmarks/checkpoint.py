"""What checkpoints cost: ``python benchmarks/checkpoint.py GRAPH ITERATIONS FOLDER [DEVICES]``.

Runs vary by more than that cost, so it also adds up the time spent in saving, as if none of it
overlapped the work.
"""

import sys
import time

import gimv
from gimv._running.checkpoint import Checkpoint


def main(name, iterations, folder, devices="cpu"):
    saves, write = [], Checkpoint._write

    def timed(self, arrays, started):
        write(self, arrays, started)
        saves.append(time.monotonic() - started)

    Checkpoint._write = timed
    with gimv.Cluster(devices=devices, dashboard=False) as base:
        graph = gimv.read(name)
        for checkpoint in (None, folder, folder, None):
            with gimv.Cluster(base.client, devices=devices, checkpoint=checkpoint):
                gimv.pagerank(graph, iterations=2)
                saves.clear()
                seconds = gimv.pagerank(graph, iterations=int(iterations)).report.seconds.compute
            share = sum(saves) / seconds
            print(f"{checkpoint}: {seconds:.2f} s, {len(saves)} saves taking {share:.1%} of that")


if __name__ == "__main__":
    main(*sys.argv[1:])
