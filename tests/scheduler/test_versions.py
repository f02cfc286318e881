"""Another version of gimv is refused by name, whatever modules it has."""

import pytest
from support import dask_worker

import gimv
from gimv.tasks import VERSION


@pytest.mark.extended
def test_a_worker_whose_gimv_has_other_modules(client, tmp_path):
    (tasks := tmp_path / "gimv" / "tasks").mkdir(parents=True)
    (tasks.parent / "__init__.py").touch()
    (tasks / "__init__.py").write_text("VERSION = '0.0.1'")
    why = f"has gimv 0.0.1, not {VERSION}"
    with dask_worker(client.scheduler.address, "old", PYTHONPATH=str(tmp_path)):
        client.wait_for_workers(1, timeout=100)
        with (
            gimv.Cluster(client),
            pytest.warns(UserWarning, match=why),
            pytest.raises(gimv.RunError, match=why),
        ):
            gimv.pagerank("grid:3")
