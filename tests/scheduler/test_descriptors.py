"""Live graphs keep few files open, and the limit on them is named when it is reached."""

import gc
import os
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
from support import until

import gimv
from gimv.tasks.system.mapped import is_mapped, map_file
from gimv.tasks.system.scratch import Scratch, new_name

TO_THE_LIMIT = """
import gimv, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))
graphs = []
try:
    while True:
        graphs.append(gimv.read("grid:4"))
        gimv.components(graphs[-1])
except gimv.RunError as error:
    print(len(graphs), error)
del graphs[1:]
print(len(gimv.components(graphs[0])))
"""


def test_a_live_graph_keeps_two_descriptors(either_cpu):
    def used():
        graph = gimv.read("grid:8")
        gimv.pagerank(graph, iterations=2, cluster=either_cpu)
        gimv.components(graph, cluster=either_cpu)
        return graph

    graphs = [used()]
    before = psutil.Process().num_fds()
    graphs += [used() for _ in range(10)]
    assert psutil.Process().num_fds() - before < 3 * 10  # Dask may open a few connections


def test_reaching_the_limit_names_it_and_leaves_gimv_usable(python):
    done = python("-c", TO_THE_LIMIT)
    assert done.returncode == 0, done.stderr
    assert "too many open files for its limit of 80" in done.stdout
    assert "ulimit -n" in done.stdout
    assert int(done.stdout.split()[0]) > 20
    assert done.stdout.split()[-1] == "16"


def test_a_folder_lasts_until_its_last_user_leaves():
    first = Scratch.create(new_name(), 0)
    second, third = Scratch.find(first.name), Scratch.find(first.name)
    assert second.short_path("a") == first.short_path("a")
    first.close()
    first.close()
    del second
    assert third.path.exists()
    third.close()
    assert not third.path.exists()


def test_a_folder_that_is_made_again_has_its_own_lock():
    lost = Scratch.create(new_name(), 0)
    shutil.rmtree(lost.path)
    again = Scratch.create(lost.name, 0)
    lost.close()
    assert again.path.exists()
    again.close()


def test_a_mapping_lasts_as_long_as_its_views(tmp_path):
    (path := tmp_path / "data").write_bytes(bytes(8))
    view = map_file(path).view(np.uint32)[1:]
    map_file(path, writable=True)[4:] = 255
    gc.collect()
    assert is_mapped(view)
    assert not is_mapped(view.copy())
    assert view.tolist() == [2**32 - 1]
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 0
    del view
    if (maps := Path("/proc/self/maps")).exists():
        until(lambda: os.fspath(path) not in maps.read_text())
