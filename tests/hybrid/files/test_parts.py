"""A result as a folder of Parquet parts."""

import fsspec
import pandas as pd
import pytest

import gimv
from gimv._files import output
from gimv._results import result as result_module

pytestmark = pytest.mark.usefixtures("cpu")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(result_module, "PARTITION_ROWS", 7)


@pytest.fixture(params=["file", "memory"])
def folder(request, tmp_path):
    return f"{request.param}://{tmp_path}/parts/"


def names(folder):
    system, path = fsspec.url_to_fs(folder)
    return sorted(each.rpartition("/")[2] for each in system.find(path))


@pytest.mark.parametrize(
    "run",
    [
        lambda: gimv.pagerank("grid:5"),
        lambda: gimv.bfs("grid:5", source=12, target=13),
        lambda: gimv.components(
            gimv.read(
                pd.DataFrame({"a": [*"xyz"] * 4, "b": range(12)}).astype(str),
                src="a",
                dst="b",
                bipartite=True,
            )
        ),
        lambda: gimv.degrees("grid:5", distribution=True),
    ],
)
def test_the_parts_hold_the_rows_in_order_and_replace_the_last(run, folder):
    gimv.degrees("grid:7").write(folder)
    (result := run()).write(folder)
    done, *parts = names(folder)
    assert (done, len(parts)) == ("_SUCCESS", -(-len(result) // 7))
    pd.testing.assert_frame_equal(pd.read_parquet(folder), result.to_arrow().to_pandas())


def test_a_failure_leaves_the_old_parts_and_no_new_ones(tmp_path, monkeypatch):
    def write_two(parts, file, written=[], write=output.write_parquet):  # noqa: B006
        if len(written) == 2:
            raise OSError(28, "No space left on device")
        written.append(write(parts, file))

    gimv.degrees("grid:3").write(tmp_path)
    before = names(str(tmp_path))
    monkeypatch.setattr(output, "write_parquet", write_two)
    for path in tmp_path, f"{tmp_path}/new/":
        with pytest.raises(gimv.RunError, match=r"cannot write .*No space left"):
            gimv.degrees("grid:5").write(path)
    assert sorted(each.name for each in tmp_path.iterdir()) == before


def test_what_is_not_a_result_is_never_replaced(tmp_path):
    (tmp_path / "part-0.parquet").write_text("mine")
    result = gimv.degrees("grid:3")
    for path, problem in [
        (f"{tmp_path}/", "it holds part-0.parquet, which is no part of a result"),
        (f"{tmp_path}/part-0.parquet/", "it is a file"),
        (f"{tmp_path}/a/b/", "there is no folder"),
    ]:
        with pytest.raises(gimv.InputError, match=problem):
            result.write(path)
    assert names(str(tmp_path)) == ["part-0.parquet"]


def test_a_slash_does_not_turn_another_format_into_a_folder(tmp_path):
    gimv.degrees("grid:3").write(f"{tmp_path}/a.csv/")
    gimv.convert("grid:3", f"{tmp_path}/b.parquet/")
    assert len(pd.read_csv(tmp_path / "a.csv")) == 9
    assert len(pd.read_parquet(tmp_path / "b.parquet")) == 12


def test_a_report_inside_the_folder_is_refused_before_the_work(python, tmp_path):
    (tmp_path / "out").mkdir()
    done = python("-m", "gimv", "degrees", "grid:3", "-o", "out/", "--report", "out/run.json")
    assert "--report names a file in out/" in done.stderr
    assert not names(str(tmp_path / "out"))
