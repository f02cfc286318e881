"""The formats that declare their vertices, adjacency lists, and writing graphs out."""

import gzip
import re
import warnings
from pathlib import Path
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io, sparse
from support import as_matrix, edges_of, table

import gimv
from gimv._readers.delimited import scanning
from gimv._readers.delimited.tokens import NOT_PLAIN, Tokens, plain_pairs

BANNER = "%%MatrixMarket matrix coordinate "
PATH = [(1, 2), (2, 1), (2, 3), (3, 2)]
RODINIA = "3\n0 2\n2 0\n2 1\n\n2\n\n3\n1 5\n2 6\n0 7\n"
# The content, then the format, the number of vertices, the direction and the arcs.
CASES = [
    (BANNER + "pattern symmetric\n4 4 2\n1 1\n2 1\n", "mtx", 4, False, [(1, 1), (1, 2), (2, 1)]),
    (
        BANNER + "real general\n%\n3 3 2\n1 2 0\n% c\n03 1 -1e1\n",
        "mtx",
        3,
        True,
        [(1, 2, 0), (3, 1, -10)],
    ),
    (BANNER + "integer skew-symmetric\n2 2 1\n2 1 5\n", "mtx", 2, True, [(1, 2, -5), (2, 1, 5)]),
    (BANNER + "pattern general\n2 2 0\n", "mtx", 2, True, []),
    ("4 4 2\n1 2\n2 3\n", "mtx", 4, True, [(1, 2), (2, 3)]),
    ("c roads\np sp 3 2\nc\na 1 2 0\na 2 1 9\n", "dimacs", 3, True, [(1, 2, 0), (2, 1, 9)]),
    ("p tw 4 2\n1 2\nc\n2 3\n", "dimacs", 4, False, PATH),
    ("p edge 3 2\nn 1 8\ne 1 2\ne 2 3\n", "dimacs", 3, False, PATH),
    ("% a path\n4 2\n2\n% and\n1 3\n2\n\n", "metis", 4, False, PATH),
    ("3 2 10 2\n8 9 2\n8 9 1 3\n8 9 2\n\n", "metis", 3, False, PATH),
    ("3 1 11\n7 2 5\n7 1 5\n7\n", "metis", 3, False, [(1, 2, 5), (2, 1, 5)]),
    ("2 5 100\n1 2 2\n1 1\n", "metis", 2, False, [(1, 1), (1, 2), (2, 1)]),
    ("3 2\n2 3\n\n\n", "edgelist", 2, True, [(2, 3), (3, 2)]),
    (RODINIA, "rodinia", 3, True, [(0, 1, 5), (0, 2, 6), (2, 0, 7)]),
]


@pytest.fixture(params=[4 << 20, 5], ids=["one piece", "many pieces"])
def pieces(request, monkeypatch):
    monkeypatch.setattr(scanning, "PIECE_BYTES", request.param)
    monkeypatch.setattr(scanning, "PART_BYTES", 3 * request.param)


@pytest.mark.usefixtures("pieces")
@pytest.mark.parametrize(("content", "format", "vertices", "directed", "arcs"), CASES)
def test_formats_are_found_from_the_content(read, content, format, vertices, directed, arcs):
    for data in (
        content,
        content.replace("\n", "\r").encode("utf-8-sig"),
        gzip.compress(content.replace("\n", "\r\n").encode("utf-16")),
    ):
        graph = read(data)
        assert (gimv.info(graph)["format"], graph.vertices) == (format, vertices)
        assert (graph.directed, edges_of(graph)) == (directed, arcs)


@pytest.mark.usefixtures("pieces")
@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        (
            BANNER + "pattern general\n2 2 2\n1 2\n0 0\n",
            None,
            "line 4: the row 0 is not from 1 to 2",
        ),
        (BANNER + "pattern general\n2 2 2\n1 2\n", None, "line 2: the header promises 2 entries"),
        (BANNER + "real general\n2 2 1\n1 2\n", None, "line 3: expected 3 fields, found 2"),
        (BANNER + "real general\n2 2 1\n1 2 x\n", None, "line 3: the weight 'x' is not a number"),
        (BANNER + "real general\n2 3 0\n", None, "line 2: the matrix is 2 by 3"),
        (
            BANNER + f"real general\n{10**12} {10**12} 1\n",
            None,
            "line 2: the graph has 1,000,000,000,000",
        ),
        (BANNER + f"real general\n2 2 {10**18}\n", None, "line 2: the header promises 1,000,000"),
        (f"p sp {10**12} 1\na 1 2 3\n", None, "line 1: the graph has 1,000,000,000,000 vertices"),
        (
            "p sp 2 1\na 1 2 3\na 2 1 3\n",
            None,
            "line 1: the header promises 1 edges, but the file has 2",
        ),
        ("p sp 2 2\na 1 2 3\nb 2 1 3\n", None, "line 3: expected a line that starts with 'a'"),
        ("p sp 2 1\na 1 3 3\n", None, "line 2: the destination 3 is not from 1 to 2"),
        ("3 2\n2\n1 3\n", "metis", "line 1: the header promises 3 vertices, but the file has 2"),
        ("3 1\n2\n1\n", None, "line 1: the header promises 3 vertices, but the file has 2; an"),
        ("My own road map\np sp 2 1\na 1 2 3\n", None, "line 1: this stands above the problem"),
        (f"Title\n{BANNER}real general\n2 2 1\n1 2 3\n", None, "line 1: this stands above the"),
        ("2 1\n2\n1\n1\n", "metis", "line 4: the header promises 2 vertices, and this is one more"),
        ("3 3\n2\n1 3\n2\n", "metis", "line 1: the header promises 3 edges, but the lines list 4"),
        ("3 1\n2\n3\n\n", "metis", "line 1: the header counts undirected edges, but some edge"),
        ("2 1 1\n2 5\n1 6\n", "metis", "line 1: the header counts undirected edges, but some edge"),
        ("2 1 1\n2 5\n1\n", "metis", "line 3: the last weight is missing"),
        (RODINIA[:-4], None, "line 10: the file promises 3 edges, but ends after 2"),
        (RODINIA + "1 1\n", None, "line 12: the file promises 3 edges, and this is one more"),
        (
            RODINIA.replace("\n3\n", "\n4\n"),
            None,
            "line 8: the file promises 4 edges, but its degrees",
        ),
        (RODINIA.replace("2 1", "1 1"), "rodinia", "line 4: the edges start at 1"),
        (RODINIA.replace("0 7", "3 7"), None, "line 11: the destination 3 is not from 0 to 2"),
    ],
)
def test_a_bad_file_names_the_line(read, content, format, message):
    with pytest.raises(gimv.InputError, match=re.escape(f"edges.txt, {message}")):
        read(content, format=format)


def test_options_on_formats_that_list_both_directions(read):
    metis, symmetric = (
        "3 2 1\n2 5\n1 5 3 6\n2 6\n",
        BANNER + "real symmetric\n3 3 2\n2 1 5\n3 2 6\n",
    )
    for content in (metis, symmetric):
        summed, directed = read(content, duplicates="sum"), read(content, directed=True)
        assert (
            edges_of(summed) == edges_of(directed) == [(1, 2, 5), (2, 1, 5), (2, 3, 6), (3, 2, 6)]
        )
        assert (summed.edges, directed.edges, gimv.info(summed)["duplicates"]) == (2, 4, 0)
        assert edges_of(read(content, unweighted=True)) == PATH
    assert read(metis)._ids.ranks([3, "1"], "source").tolist() == [2, 0]
    with pytest.raises(gimv.InputError, match="source names the vertex 0"):
        read(metis)._ids.ranks([0], "source")


def test_a_line_of_neighbours_may_be_long(read):
    leaves = 200_000
    star = f"{leaves + 1} {leaves}\n{' '.join(map(str, range(2, leaves + 2)))}\n" + "1\n" * leaves
    assert read(star).edges == leaves


@pytest.mark.usefixtures("pieces")
def test_adjacency_lists(read):
    graph = read("# who\n1 2 3\n\n9\n3 1\n", format="adjlist")
    assert (graph.vertices, edges_of(graph)) == (4, [(1, 2), (1, 3), (3, 1)])
    assert edges_of(read("a b,c,1\n1,,\n", name="x.adjlist")) == [("a b", "1"), ("a b", "c")]
    for content in ("1: 2 3\n2:\n", "1\t2,3\n2\n", "1 2,3\n", "1\t2 3\n"):
        assert edges_of(read(content, format="adjlist")) == [(1, 2), (1, 3)]
    assert edges_of(read("New York\tRome\n", format="adjlist")) == [("New York", "Rome")]


def test_a_matrix_with_no_banner_is_known_by_its_name(read):
    with pytest.raises(gimv.InputError, match="line 2: the row 0 is not from 1 to 3"):
        read("3 3 1\n0 1 5\n", name="a.mtx")


def test_graphalytics(read, tmp_path):
    (tmp_path / "g.v").write_text("1\n2\n9\n")
    assert (read("1 2 0.5\n", name="g.e").vertices, gimv.read(tmp_path).directed) == (3, True)
    assert gimv.read(tmp_path, vertices=np.arange(3)).vertices == 4
    (tmp_path / "g.properties").write_text("graph.g.directed = false\n")
    assert edges_of(gimv.read(tmp_path)) == [(1, 2, 0.5), (2, 1, 0.5)]


def test_public_matrix_market_files_agree_with_scipy(public):
    refused = {}
    for path in [*(public / "formats/matrix-market").iterdir(), *(public / "real").glob("*.mtx")]:
        try:
            found = as_matrix(gimv.read(path))
        except gimv.InputError as error:
            refused[path.name] = re.search(
                "dense array|complex|vector,", str(error).split(": ")[1]
            )[0]
            continue
        assert (found != io.mmread(path, spmatrix=False)).nnz == 0, path
    assert refused == {
        "array_skew-symmetric.mtx": "dense array",
        "eye3_array.mtx": "dense array",
        "coordinate_hermitian_row.mtx": "complex",
        "vector_coordinate.mtx": "vector,",
    }


@pytest.mark.filterwarnings("ignore:some repeated edges")
def test_other_public_files(public):
    formats = public / "formats"
    for path in (formats / "gapbs").glob("4*"):  # GAP counts 53 arcs, without loops or repeats
        facts = gimv.info(path)
        assert (facts["directed"], facts["edges"] - facts["self_loops"]) == (True, 53), path
    for path in (formats / "metis").iterdir():
        graph = gimv.read(path)
        assert (graph.vertices, graph.edges, graph.weighted) == (7, 11, path.stem != "tiny_01")
    for path in [*(formats / "cugraph").iterdir(), formats / "pegasus/catepillar_star.edge"]:
        if path.name == "karate_mod.mtx":  # it ends with three lone vertices
            with pytest.raises(gimv.InputError, match=r"line 79: .*format='adjlist'"):
                gimv.read(path)
            assert gimv.read(path, format="adjlist").vertices == 37
            continue
        frame = pd.read_csv(path, sep=r"\s+", header=None)
        assert edges_of(gimv.read(path)) == sorted(set(frame.itertuples(index=False))), path


IDS = st.one_of(
    st.just(range(1, 9)),
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=8, max_size=8, unique=True),
    st.lists(
        st.text(st.sampled_from('a7 ,;\t"é#%|='), max_size=3).map(lambda text: f"{text.lstrip()}x"),
        min_size=8,
        max_size=8,
        unique=True,
    ),
)
WEIGHTS = st.sampled_from([None, st.integers(0, 2 * 10**9), st.floats(allow_nan=False)])


@settings(max_examples=70)
@given(
    data=st.data(),
    ids=IDS,
    weights=WEIGHTS,
    directed=st.booleans(),
    name=st.sampled_from(
        ["a.txt", "a.csv.gz", "a.tsv.zst", "a.parquet", "a.mtx.bz2", "a.rodinia.xz", "a.gimv"]
    ),
)
def test_round_trips(tmp_path, data, ids, weights, directed, name):
    ends = [st.sampled_from(ids)] * 2 + ([] if weights is None else [weights])
    edges = data.draw(st.lists(st.tuples(*ends), min_size=1, max_size=12))
    rodinia = "rodinia" in name
    unweighted = rodinia and isinstance(edges[0][-1], float)
    graph = gimv.read(table(*edges), directed=directed, duplicates="min", unweighted=unweighted)
    with warnings.catch_warnings(action="ignore"):
        gimv.convert(graph, tmp_path / name, raw_ids=True)
    with warnings.catch_warnings(action="error"):
        again = gimv.read(tmp_path / name)
    assert again.directed == (directed or rodinia)
    assert (as_matrix(again) != as_matrix(graph)).nnz == 0
    if not rodinia and "mtx" not in name:
        assert edges_of(again) == edges_of(graph)


def test_other_tools_read_what_is_written(tmp_path):
    matrix = sparse.random_array((30, 30), density=0.2, rng=0, format="csr")
    for each, directed in ((matrix, True), (matrix + matrix.T, False)):
        graph = gimv.read(each, directed=directed)
        with pytest.warns(UserWarning, match="numbers the vertices from 1"):
            gimv.convert(graph, tmp_path / "a.mtx")
        assert (io.mmread(tmp_path / "a.mtx", spmatrix=False) != each).nnz == 0
        gimv.convert(graph, tmp_path / "a.txt")
        kind = nx.DiGraph if directed else nx.Graph
        network = nx.read_weighted_edgelist(tmp_path / "a.txt", nodetype=int, create_using=kind)
        assert (nx.to_scipy_sparse_array(network, range(30)) != each).nnz == 0


def test_writing_says_what_is_lost_and_leaves_no_half_file(read, tmp_path):
    with pytest.warns(UserWarning, match=r"isolated vertices \(1\) are left out"):
        gimv.convert(read("1 2\n", vertices=[3]), tmp_path / "a.parquet")
    with pytest.warns(UserWarning, match="raw_ids=True"):
        gimv.convert(read("=1+1 b\n"), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "source,target\n'=1+1,b\n"
    with pytest.raises(gimv.InputError, match=r"whole weights, and one is 0\.5"):
        gimv.convert(read("0 1 0.5\n"), tmp_path / "a.csv", output_format="rodinia")
    with pytest.raises(gimv.InputError, match="cannot hold the id"):
        gimv.convert(table(("a\nb", "c")), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "source,target\n'=1+1,b\n"
    gimv.convert(table(("% x", "a"), ("#", "a"), ("a", "b")), tmp_path / "a.txt")
    assert edges_of(gimv.read(tmp_path / "a.txt")) == [("#", "a"), ("% x", "a"), ("a", "b")]
    gimv.convert(read(RODINIA), tmp_path / "a.rodinia")
    assert (tmp_path / "a.rodinia").read_text() == RODINIA
    assert not list(tmp_path.glob(".*"))


def test_a_full_standard_output_is_an_error(read, monkeypatch):
    graph = read("1 2\n")
    with Path("/dev/full").open("wb", buffering=0) as full:
        monkeypatch.setattr("sys.stdout", SimpleNamespace(buffer=full))
        with pytest.raises(gimv.RunError, match="standard output: No space left"):
            gimv.convert(graph, "-")


@settings(max_examples=400)
@given(
    case=st.sampled_from(CASES),
    edits=st.lists(
        st.tuples(
            st.integers(0, 99),
            st.integers(0, 3),
            st.sampled_from([*b"019 \n\r-.%cpae\0\xff"]),
            st.sampled_from([0, 1, 1, 25]),
        ),
        min_size=1,
        max_size=3,
    ),
    forced=st.booleans(),
)
def test_damaged_files_are_read_or_refused(read, case, edits, forced):
    data = bytearray(case[0].encode())
    for place, removed, byte, copies in edits:
        place = len(data) - place % (len(data) + 1)
        data[place : place + removed] = [byte] * copies
    try:
        with warnings.catch_warnings(action="ignore"):
            outcome = read(bytes(data), format=case[1] if forced else None).vertices > 0
    except gimv.InputError as error:
        outcome = "edges.txt" in str(error)
    assert outcome


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*"0019 \t\n\r,-x", "922337203685477580"]), max_size=30).map("".join),
    st.sampled_from([None, ","]),
)
def test_tokens_agree_with_python(text, delimiter):
    lines = (text + "\n").splitlines()
    rows = [
        [field.lstrip(" \t") for field in line.split(delimiter)] if line.strip() else []
        for line in lines
    ]
    fields = [field for row in rows for field in row]
    tokens = Tokens(text.encode() + b"\n", delimiter)
    assert tokens.counts.tolist() == list(map(len, rows))
    assert tokens.text(np.arange(len(fields))).to_pylist() == fields
    assert tokens.values.tolist() == [
        int(each) if re.fullmatch("0|-?[1-9][0-9]*", each) and abs(int(each)) < 2**63 else NOT_PLAIN
        for each in fields
    ]


NUMBERS = st.sampled_from(["0", "7", "1234567", "12345678", "999999999"])
FIELDS = NUMBERS | st.sampled_from(["", "07", "-1", "1000000000", "4294967296", "1.0", "1 "])


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(NUMBERS, st.sampled_from("\t,"), NUMBERS, st.sampled_from(["\n", "\r\n"]))
        | st.tuples(FIELDS, st.sampled_from(" \t,"), FIELDS, st.sampled_from("\n\r")),
        max_size=3,
    ),
    st.sampled_from([None, ",", "\t"]),
)
def test_plain_pairs_agree_with_python(lines, delimiter):
    text, number = "".join(map("".join, lines)), "(?:0|[1-9][0-9]{0,8})"
    expected = None
    if re.fullmatch(f"(?:{number}[{delimiter or ' ' + chr(9)}]{number}\r?\n)+", text):
        expected = list(map(int, re.findall("[0-9]+", text)))
    found = plain_pairs(text.encode(), delimiter)
    assert (found if found is None else found.T.ravel().tolist()) == expected
