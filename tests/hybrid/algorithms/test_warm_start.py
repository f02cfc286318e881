"""PageRank from the scores of an earlier state of the graph."""

import gzip

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from support import column, distance, random_matrix, scipy_pagerank, table

import gimv

IDS = {
    "integers": [10, 2, -3, 2**60, 5],
    "text": ["#tag", "=1+1", 'a,"b"\n', "007", "NA"],
    "mostly integers": ["gone", "2", "3", "4", "5"],
}


def start(graph, nstart):
    return gimv.pagerank(graph, nstart=nstart, iterations=0).to_numpy("pagerank")


@pytest.mark.extended
def test_every_team(team):
    old = random_matrix(20_000, 100_000)
    new = old + random_matrix(20_000, 20, seed=1)
    graph = gimv.read(new)
    warm = gimv.pagerank(graph, nstart=gimv.pagerank(old))
    assert distance(warm, scipy_pagerank(new)) < 1e-5
    assert warm.report.iterations < gimv.pagerank(graph).report.iterations


@pytest.mark.usefixtures("cpu")
class TestOnCores:
    def test_the_iterates_are_networkx(self):
        theirs = nx.DiGraph(nx.path_graph(5).edges)
        given = {0: 5, 1: 0, 2: 1, 3: 0, 4: 2}
        expected = nx.pagerank(theirs, nstart=given, tol=1)  # which takes one iteration
        ours = gimv.pagerank(theirs, nstart=given, iterations=1)
        assert column(ours).tolist() == pytest.approx(list(expected.values()))

    @pytest.mark.filterwarnings("ignore:some ids would run as formulas")
    @pytest.mark.parametrize("bipartite", [False, True])
    @pytest.mark.parametrize("kind", IDS)
    def test_ids_come_and_go(self, tmp_path, kind, bipartite):
        gone, a, b, c, new = IDS[kind]
        edges = [(a, b), (b, c), (c, a), (a, c)]
        old = gimv.pagerank(gimv.read(table((gone, a), *edges), bipartite=bipartite))
        today = table((new, b), *edges)
        graph = gimv.read(today.astype(int) if gone == "gone" else today, bipartite=bipartite)
        keys = ["vertex", "side"][: 1 + bipartite]
        before = old.to_pandas().astype({"vertex": str})
        rows = gimv.degrees(graph).to_pandas()[keys].astype({"vertex": str})
        expected = rows.merge(before, how="left")["pagerank"]
        assert expected.isna().sum() == 1
        expected = expected.fillna(expected.mean())

        files = [tmp_path / name for name in ("old.csv", "old.tsv", "old.parquet")]
        for file in files:
            old.write(file)
        (packed := tmp_path / "old.csv.gz").write_bytes(gzip.compress(files[0].read_bytes()))
        series = old.to_pandas().set_index(keys[::-1])["pagerank"]
        for nstart in (old, series, series.to_dict(), *files, packed):
            np.testing.assert_allclose(start(graph, nstart), expected / expected.sum(), rtol=1e-6)

    def test_a_file_of_pairs(self, tmp_path):
        (tmp_path / "pairs").write_text("# yesterday\n0 1\n3 3\n9 50\n")
        assert start("grid:2", tmp_path / "pairs").tolist() == [1 / 8, 2 / 8, 2 / 8, 3 / 8]

    @pytest.mark.parametrize(
        ("nstart", "message"),
        [
            ({9: 1}, "nstart names no vertex of the graph"),
            ({}, "nstart names no vertex of the graph"),
            ({1: 0, 9: 1}, "nstart must give some vertex of the graph a score above 0"),
            ({0: 1, 2: -1}, "the vertex 2 the score -1.0; it must be finite and 0 or more"),
            ({2: "high"}, "the vertex 2 the score 'high', which is not a number"),
            (pd.Series([1, 2], [3, 3]), "the vertex 3 several scores"),
            (np.ones(3), "nstart needs a number for each of the 4 vertices"),
            (0.5, "nstart must be a result, .* not this float"),
            (b"vertex,pagerank\n0,1\n1,much\n", "old, row 2: the score 'much' is not a number"),
            (b"vertex,pagerank\n0,1\n1\n", "old: .*Row #3"),
            (b"vertex,pagerank\n", "old names no vertex"),
            (b"vertex,hub,authority\n0,1,1\n", "old must have .* vertex, hub, authority"),
            (b"source,vertex,score\n0,1,1\n", "old must have a vertex and one score"),
            (b"vertex,side,pagerank\n0,user,1\n", "old has sides, .* bipartite=True"),
            (b"PAR1 and no more", "old"),
            (b"", "old has no scores"),
        ],
    )
    def test_refusals(self, tmp_path, nstart, message):
        if isinstance(nstart, bytes):
            (tmp_path / "old").write_bytes(nstart)
            nstart = tmp_path / "old"
        with pytest.raises(gimv.InputError, match=message):
            gimv.pagerank("grid:2", nstart=nstart)

    def test_pushing_takes_no_start(self):
        with pytest.raises(gimv.InputError, match="push method cannot start from nstart"):
            gimv.pagerank("grid:2", nstart={0: 1}, method="push")


@pytest.mark.extended
def test_the_command_replaces_the_file_that_it_starts_from(python, tmp_path):
    words = "-m", "gimv", "pagerank", "grid:9"
    assert python(*words, "-o", "ranks.csv").returncode == 0
    assert python(*words, "--nstart", "ranks.csv", "-o", "ranks.csv").returncode == 0
    piped = python(*words, "--nstart", "-", input=(tmp_path / "ranks.csv").read_text())
    assert "converged after 1 iteration\n" in piped.stdout
