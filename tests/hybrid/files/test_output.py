"""Every file that gimv writes appears whole or not at all."""

import os

import pytest
from support import in_mounts, read_only

import gimv
from gimv._files import output
from gimv.tasks.system import atomic_files

FULL = """
import os, pathlib, gimv
from gimv._cli.running import _write_json
graph = gimv.read("rmat:14")
result = gimv.bfs(graph, source=int(gimv.pagerank(graph).top(1)["vertex"][0]))
forms = "csv", "tsv", "parquet"
writers = [(result.write, f"a.{form}") for form in forms]
writers += [(lambda path: result.write(path, output_format="rodinia"), "a.txt")]
writers += [(lambda path: _write_json(list(range(9999)), path), "a.json"), (graph.save, "a.gimv")]
forms += "gimv", "mtx", "rodinia", "txt.gz", "txt.bz2", "txt.xz", "txt.zst"
writers += [(lambda path: gimv.convert(graph, path), f"a.{form}") for form in forms]
for write, name in writers:
    (path := pathlib.Path("small", name)).write_text("old")
    try:
        write(str(path))
    except gimv.RunError as error:
        assert str(error) == f"cannot write {path}: No space left on device", error
        assert os.listdir("small") == [name] and path.read_text() == "old"
        print(name)
    path.unlink()
"""


@pytest.mark.extended
def test_a_disk_that_fills_leaves_the_old_file(tmp_path):
    assert len(in_mounts(tmp_path, "mkdir small; mount -t tmpfs -o size=8k none small", FULL)) == 16


REFUSED = """
import contextlib, io, os, sys
import gimv._cli.commands, gimv._files.output, gimv._cli.summary, gimv._writers.target
def refusal(*arguments):
    sys.argv[1:] = arguments
    with contextlib.redirect_stderr(io.StringIO()) as said, contextlib.suppress(SystemExit):
        gimv._cli.commands.main()
    return said.getvalue()
def check(path, why):
    for arguments in (["pagerank", "-o"], ["pagerank", "--report"], ["convert"]):
        said = refusal(arguments[0], "grid:0", *arguments[1:], path)
        assert said.startswith(f"gimv: error: cannot write {path}: ") and why in said, said
        print("refused")
check("full/a.csv", "No space left")
check("fixed/a.csv", "permission denied")
check("mounted.csv", "mount its folder")
check("dangling.csv", "there is no folder")
check("loop.csv", "back to itself")
check("x" * 300 + ".csv", "too long")
os.chroot(".")
os.setresuid(12345, 12345, 12345)
check("closed/a.csv", "permission denied in the folder")
check("link.csv", "permission denied in the folder")
check("sticky/a.csv", "only its owner")
"""


@pytest.mark.extended
def test_what_cannot_be_written_is_refused_before_the_input_is_read(tmp_path):
    mounts = f"""
        chmod 755 .; mkdir -m 755 full fixed closed; mkdir -m 1777 sticky
        mount -t tmpfs -o size=4k none full; echo > full/all
        touch closed/a.csv sticky/a.csv mounted.csv; chmod 666 closed/a.csv sticky/a.csv
        mount --bind closed/a.csv mounted.csv
        ln -s closed/a.csv link.csv; ln -s no/a.csv dangling.csv; ln -s loop.csv loop.csv
        {read_only("fixed")}"""
    assert len(in_mounts(tmp_path, mounts, REFUSED)) == 27


@pytest.fixture(params=["unnamed", "named"])
def either_draft(request, monkeypatch):
    if request.param == "named":
        monkeypatch.setattr(atomic_files, "_open_unnamed", lambda _: None)


@pytest.mark.usefixtures("either_draft")
def test_a_link_and_a_mode_are_kept_and_an_interrupt_changes_nothing(tmp_path):
    (real := tmp_path / "real.csv").write_text("old")
    real.chmod(0o640)
    (link := tmp_path / "link.csv").symlink_to(real)

    def write(interrupted):
        with output.replacing(str(link)) as file:
            file.write(b"new")
            file.flush()
            output.check_writable(str(tmp_path / "other.csv"))  # it must spare a live draft
            if interrupted:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(True)
    assert (real.read_text(), set(tmp_path.iterdir())) == ("old", {real, link})
    write(False)
    assert (real.read_text(), set(tmp_path.iterdir())) == ("new", {real, link})
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("named", [False, True])
def test_a_kill_leaves_no_draft_or_one_that_the_next_writer_clears(python, tmp_path, named):
    if not (unnamed := atomic_files._open_unnamed(tmp_path)):
        pytest.skip("this file system has no unnamed files")
    unnamed.close()
    (path := tmp_path / "a.csv").write_text("old")
    python(
        "-c",
        f"import os, pathlib\nif {named}: del os.O_TMPFILE\n"
        "from gimv.tasks.system.atomic_files import atomic_file\n"
        "with atomic_file(pathlib.Path('a.csv')) as file:\n"
        "    file.write(bytes(10**5)); os.kill(os.getpid(), 9)",
    )
    assert len(list(tmp_path.iterdir())) == 1 + named
    output.check_writable(str(path))
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.extended
def test_a_failed_run_leaves_the_old_output(python, tmp_path):
    (path := tmp_path / "a.csv").write_text("old")
    done = python("-m", "gimv", "pagerank", "grid:9", "--max-iter", "1", "-o", path)
    assert done.returncode == 1
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_the_stored_form_is_refused_for_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "a.gimv")
    with pytest.raises(gimv.InputError, match="needs a plain file"):
        gimv.convert("grid:3", tmp_path / "a.gimv")
