"""Edge lists, tables and matrices as users have them."""

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from support import edges_of, table

import gimv
from gimv._readers.delimited import scanning

PLAIN = [(1, 2), (2, 3)]
WEIGHTED = [(1, 2, 0.5), (2, 3, 4.0)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1 2\n2 3\n", PLAIN),
        ("# FromNodeId\tToNodeId\n1\t2\n\n% more\n2\t3", PLAIN),
        ("  1   2 \n2\t 3\n", PLAIN),
        ("1,2\r\n2,3\r\n", PLAIN),
        ("1;2\r2;3\r", PLAIN),
        ('"1", "2"\n"2", "3"\n,\n', PLAIN),
        ("1,2,\n2,3,\n", PLAIN),
        ("sep=;\n1;2\n2;3\n", PLAIN),
        ("\ufeffSource,Target\n1,2\n2,3\n", PLAIN),
        ("1\t2\n2\t3\n".encode("utf-16"), PLAIN),
        ("Votes in May\n\nto,note,from\n2,x,1\n3,y,2\n", PLAIN),
        ("1 2 1289241911\n2 3 1289241941\n", PLAIN),
        ("1 2 5 6\n2 3 7 8\n", PLAIN),
        ("src,dst,count\n1,2,5\n2,3,7\n", PLAIN),
        ("1 2 0.5\n2 3 4\n", WEIGHTED),
        ("1;2;0,5\n2;3;4\n", WEIGHTED),
        ("1 2 0,5\n2 3 4,0\n", WEIGHTED),
        ("a,b,year,WEIGHT\n1,2,1999,0.5\n2,3,2000,4\n", WEIGHTED),
        ("% asym posweighted\n1 2 0.5 99\n2 3 4 99\n", WEIGHTED),
        ("# Undirected graph\n1 2\n2 1\n", [(1, 2), (2, 1)]),
        ("Source,Target,Type\n1,2,Undirected\n", [(1, 2), (2, 1)]),
        ('Source\tTarget\tType\n1\t2\t"Undirected"\n', [(1, 2), (2, 1)]),
        ("007 7\n", [("007", "7")]),
        ("0x10 16\n-0 0\n", [("-0", "0"), ("0x10", "16")]),
        ("1 99999999999999999999\n", [("1", "99999999999999999999")]),
        ("a b 0,5\nb c 1,5\n", [("a", "b", 0.5), ("b", "c", 1.5)]),
        ("a|1 b|2\n", [("a|1", "b|2")]),
        ("Jane Doe|John Roe\n", [("Jane Doe", "John Roe")]),
        ("caf\xe9;\u20ac\n".encode("cp1252"), [("caf\xe9", "\u20ac")]),
        ("1 2 {}\n2 3 {'colour': 'red'}\n", PLAIN),
        ("1 2 {'a': 1, 'weight': 0.5}\n2 3 {}\n", [(1, 2, 0.5), (2, 3, 1)]),
        ("9223372036854775807 -9223372036854775808\n", [(2**63 - 1, -(2**63))]),
        ("9223372036854775808 1\n", [("9223372036854775808", "1")]),
        ("a#1 b\n", [("a#1", "b")]),
        ("u,v,weight,note\n1,2,0.5,\n2,3,4,x\n", WEIGHTED),
        ("from,to,weight\nfrom,to,5\n", [("from", "to", 5)]),
        ("\ufeff1,2\n\ufeff2,3\n", PLAIN),
        ("\ufeff\ufeff1,2\n\ufeff\ufeff\ufeff2,3\n", PLAIN),
        ("#source,target\na,b\n", [("a", "b")]),
        ("source,target\n#a,#b\n", [("#a", "#b")]),
        ("NA,null\nnan,NA\n", [("NA", "null"), ("nan", "NA")]),
        ("a,#b\n#b,c\n# a comment\n", [("#b", "c"), ("a", "#b")]),
        ("node1 node2\nnode2 node3\n", [("node1", "node2"), ("node2", "node3")]),
        ("node1 node2\n1 2\n2 3\n", PLAIN),
        ('New York,"Paris, TX"\n', [("New York", "Paris, TX")]),
        ('"New York" "São Paulo"\n', [("New York", "São Paulo")]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*so every id is text")
def test_edge_lists(read, content, expected):
    assert edges_of(read(content)) == expected


@pytest.mark.parametrize(
    "compress",
    [
        gzip.compress,
        bz2.compress,
        lzma.compress,
        lambda data: pa.compress(data, "zstd", asbytes=True),
    ],
)
def test_compression_is_found_from_the_content(read, compress):
    assert edges_of(read(compress(b"1 2\n2 3\n"))) == PLAIN
    whole = compress("".join(f"{i} {i * i}\n" for i in range(5000)).encode())
    with pytest.raises(gimv.InputError, match=r"line \d+: the file is damaged or cut short"):
        read(whole[: len(whole) // 2])
    first, second = compress(b"1 2\n"), compress(b"2 3\n")
    assert edges_of(read(first + second)) == PLAIN
    with pytest.raises(gimv.InputError, match="damaged or cut short"):
        read(first + b"X" + second[1:])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# c\n1 2\n3 4\n5\n", "line 4: expected 2 fields, found 1 field"),
        ("1 2\n3 4\n\n5 6 7\n", "line 4: expected 2 fields, found 3"),
        ("1,2\n\n3,4\n5\n", "line 4: expected 2 fields, found 1"),
        ("Report,,\na,b,5\nb,c,7\n", "line 1: the destination is missing; if it is a title"),
        (
            "Who knows whom\na,b\nb,c\n",
            "line 1: expected 2 fields, found 1 field; if it is a title",
        ),
        ("1,,x\n2,3,y\n3,4,z\n", "line 1: the destination is missing"),
        ("1,2\n3,\n", "line 2: the destination is missing"),
        ("1 2 3\n3 4 heavy\n", "line 2: the weight 'heavy' is not a number"),
        ("1,2,3\n3,4,\n", "line 2: the weight is missing"),
        (
            "1;2;1,234\n",
            "line 1: the weight '1,234' is not a number; write it with a decimal point",
        ),
        ("1;2;0,5\n2;3;1.234\n", "line 2: the weight '1.234' has a point, but others a comma"),
        ('a,b\nc,"d\ne,f\n', "line 2: a quote is not closed"),
        (b"\xc3\xa9 b\ncaf\xe9 b\n", "line 2: the file mixes UTF-8 with another encoding"),
        ("1 2\n".encode("utf-16-le"), "needs encoding='utf-16-le'"),
        (b"1 2\n3\0 4\n", "line 2: there is a zero byte"),
        ("1\n2\n", "line 1: expected a source and a destination"),
        ("# nothing\n", "has no edges"),
        ("", "has no edges"),
        pytest.param("1 2\n" + "x" * (2 << 20), "line 2: the line is longer than", id="long"),
    ],
)
def test_a_bad_file_names_the_place_and_the_cause(read, content, message):
    with pytest.raises(gimv.InputError, match=f"edges.txt.*{re.escape(message)}"):
        read(content)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_of_many_pieces(read, monkeypatch, end):
    monkeypatch.setattr(scanning, "PIECE_BYTES", 257)
    monkeypatch.setattr(scanning, "PART_BYTES", 1500)
    lines = [f"{i} {i + 1}" for i in range(1000)]
    assert edges_of(read(end.join(lines))) == [(i, i + 1) for i in range(1000)]
    with pytest.warns(UserWarning, match="line 1001: an id is no plain integer"):
        assert ("999", "1000") in edges_of(read(end.join([*lines, "1000 last"])))
    with pytest.raises(gimv.InputError, match="line 778:"):
        read(end.join([*lines[:777], "5", *lines[777:]]))


@pytest.mark.parametrize(
    ("content", "message", "edges"),
    [
        ("who whom\n1 2\n2 3\n", "line 1: taken for a header", 2),
        ("1 2\n#2 3\n", "line 2: skipped as a comment", 1),
        ("1 2 likes\n", "column 3 holds no numbers", 1),
        ("Report,,\n1,2,5\n2,3,7\n", "line 1: taken for a title", 2),
        ("Votes\n(all of May)\n\nwho whom\n1 2\n2 3\n", "line (1 to 2|4): taken for a", 2),
        ("from,to\n1,2\nfrom,to\n2,3\n", "line 3: skipped, because it repeats the header", 2),
        ("# Nodes: 3 Edges: 2\n1 2\n", "line 1: the comment promises 2 edges", 1),
        ("12 11\n" + "1 2\n" * 11, "line 1: read as an edge, though it could be the numbers", 2),
        ("Jane|John Roe\n", "delimiter settles it", 1),
        ("My graph\nsource target\n1 2\n", "line 1: taken for a title", 1),
        ("My graph\nsource target\na b\n", "line 2: read as an edge, though it could be the h", 3),
        ("from,to\nto,be\nfrom,to\n", "line 3: read as an edge, though it repeats", 2),
        ("1,2\n2,3\nTotal,5\n", "line 3: the id 'Total' is no plain integer", 3),
        ("1,2.0\n2,3.0\n", "line 1: the id '2.0' is no plain integer", 2),
        ("1E+11,2E+11\n", "line 1: the id '1E.11' is no plain integer", 1),
        ("from,to\n-,-\n1,2\n2,3\n", "line 2: the id '-' is no plain integer", 3),
        ("3 3 2\n1 2 .5\n2 3 4\n", "line 1: read as an edge.*format='mtx'", 3),
        ("3 3\n2 3\n1 3\n1 2\n", "line 1: read as an edge.*format='metis'", 4),
        ("u|1 a likes\nu|2 a likes\n", "divided at spaces|column 3", 2),
        ("1 2 5\n1 2 3\n", "each kept its least", 1),
    ],
)
def test_guesses_are_announced(read, content, message, edges):
    with pytest.warns(UserWarning, match=message):
        assert read(content).edges == edges


def test_options_choose_the_columns(read):
    content = "when,b,a,cost\n9,2,1,0.5\n9,3,2,4\n"
    assert edges_of(read(content, src="a", dst="B", weight="cost")) == WEIGHTED
    assert edges_of(read(content, src=3, dst="2", weight=4, header=True)) == WEIGHTED
    assert edges_of(read("1 2 0.5\n2 3 4\n", unweighted=True)) == PLAIN
    assert edges_of(read("a b:c\n", delimiter=":")) == [("a b", "c")]
    assert edges_of(read("my graph\na b\n", skip_rows=1)) == [("a", "b")]
    assert edges_of(read("\u044f b\n".encode("cp1251"), encoding="cp1251")) == [("\u044f", "b")]
    assert edges_of(read("1,2\n1,2\n# c\n2,3\n", header=True)) == PLAIN
    assert edges_of(read("weight,u,v\n0.5,1,2\n4,2,3\n", header=True)) == WEIGHTED
    assert edges_of(read("from to\n", header=False)) == [("from", "to")]
    with pytest.raises(gimv.InputError, match=r"no column 'c' for src: .*\(when, b, a, cost\)"):
        read(content, src="c")
    with pytest.raises(gimv.InputError, match="must be different columns"):
        read("1 2 3 4\n", weight=2)


def test_vertices_from_a_file(read, tmp_path):
    (tmp_path / "v").write_text("id\n1\n9\n")
    assert read("1 2\n", vertices=tmp_path / "v")._ids.all().to_pylist() == [1, 2, 9]
    (tmp_path / "v").write_text("New York\nLos Angeles\n")
    assert read("1 2\n", vertices=tmp_path / "v").vertices == 4
    (tmp_path / "v").write_text("People,\nnode_id,label\n1,a\n9,b\n")
    assert read("1 2\n", vertices=tmp_path / "v")._ids.all().to_pylist() == [1, 2, 9]
    for content, message, vertices in [
        ("label,id\na,1\nb,9\n", "taken from column 'id'", 3),
        ("a\n#b\n", "line 2: skipped as a comment", 3),
        ("", "lists no vertices", 2),
    ]:
        (tmp_path / "v").write_text(content)
        with pytest.warns(UserWarning, match=message):
            assert read("1 2\n", vertices=tmp_path / "v").vertices == vertices


NAMES = st.text(st.sampled_from("ab07 ,;\t\"'é#"), min_size=1, max_size=5).map(
    lambda name: f"v{name}w"
)


@settings(max_examples=60)
@given(
    edges=st.lists(st.tuples(NAMES, NAMES), min_size=1, max_size=20),
    delimiter=st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(read, edges, delimiter):
    written = io.StringIO()
    csv.writer(written, delimiter=delimiter).writerows([("source", "target"), *edges])
    assert edges_of(read(written.getvalue())) == sorted(set(edges))


@settings(max_examples=300)
@given(st.text(st.sampled_from('0112  ,,;\t\n\n\r"#%-.ae|'), max_size=40))
def test_any_text_is_read_or_refused(read, content):
    try:
        with warnings.catch_warnings(action="ignore"):
            outcome = read(content).edges > 0
    except gimv.InputError as error:
        outcome = "edges.txt" in str(error)
    assert outcome


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float64", "Int64", "category", object])
def test_table_id_types(dtype):
    assert edges_of(gimv.read(table(*PLAIN).astype(dtype))) == PLAIN


def test_summed_weights_do_not_wrap_round():
    graph = gimv.read(table(*[(1, 2, 2**62)] * 4), duplicates="sum")
    assert edges_of(graph) == [(1, 2, 2.0**64)]


def test_no_vertices():
    with pytest.raises(gimv.InputError, match="no vertices"):
        gimv.read(table((1, 2))[:0], vertices=[])


def test_tables():
    assert edges_of(gimv.read(pd.DataFrame(WEIGHTED))) == WEIGHTED
    frame = pd.DataFrame({"w": [0.5, 4], "b": [2, 3], "a": [1, 2]})
    assert edges_of(gimv.read(frame, src="a", dst="b", weight="w")) == WEIGHTED
    assert edges_of(gimv.read(table((1, "x"), ("1", 2)))) == [("1", "2"), ("1", "x")]
    assert edges_of(gimv.read(table((2**63, 1)).astype("uint64"))) == [(str(2**63), "1")]
    with pytest.raises(gimv.InputError, match="row 1, column 'dst': the destination is missing"):
        gimv.read(table((1, 2), (3, None)))
    with pytest.raises(
        gimv.InputError, match=r"row 0, column 'src': the source 1\.5 is not a whole"
    ):
        gimv.read(table((1.5, 2)))


def test_matrices():
    matrix = sparse.coo_array(([1.0, 2.0, 0.0], ([0, 0, 2], [1, 1, 0])), (4, 4))
    graph = gimv.read(matrix)
    assert (graph.vertices, edges_of(graph)) == (4, [(0, 1, 3.0), (2, 0, 0.0)])
    assert matrix.nnz == 3, "the user's matrix must not change"
    assert edges_of(gimv.read(sparse.csc_matrix(np.eye(2, k=1, dtype=bool)))) == [(0, 1)]
    with pytest.raises(gimv.InputError, match="square"):
        gimv.read(sparse.csr_array((2, 3)))


@pytest.mark.parametrize(
    "name", ["rmat:", "rmat:40", "rmat:5:0", "grid:3:3", "grid:x", "missing.txt"]
)
def test_bad_names(name):
    with pytest.raises(gimv.InputError, match=name):
        gimv.read(name)


@pytest.mark.slow
def test_over_two_gibibytes_of_id_text(tmp_path):
    count, filler = 1_100_000, "x" * 1000
    with (tmp_path / "long.txt").open("w") as file:
        file.writelines(f"a{i:07}{filler} b{i:07}{filler}\n" for i in range(count))
    found = gimv.components(tmp_path / "long.txt").to_arrow()
    assert found["vertex"].nbytes > 2**31
    assert found.slice(2 * count - 1).to_pylist() == [
        {"vertex": f"b{count - 1:07}{filler}", "component": f"a{count - 1:07}{filler}"}
    ]


@pytest.mark.parametrize(
    "content", ['{"src": 1, "dst": 2}\n', '[{"src": 1, "dst": 2}]', '{\n "links": [1, 2]\n}\n']
)
def test_json_is_refused(read, content):
    with pytest.raises(gimv.InputError, match="line 1: this looks like JSON"):
        read(content)
    assert read("{a} [b]\n").edges == 1


def test_a_dense_matrix_gets_a_warning(read):
    with pytest.warns(UserWarning, match="looks like a dense adjacency matrix"):
        read("0,1,0,1\n1,0,1,0\n" * 2)


@pytest.mark.parametrize("spelling", ["{}", "{} ", " {}", '"{}"'])
@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_the_type_column_is_read_in_every_piece(read, monkeypatch, delimiter, spelling):
    def typed(usual, last):
        rows = [["Source", "Target", "Type", "Weight"]]
        rows += [[str(i), str(i + 1), usual, "0.5"] for i in range(200)]
        rows += [["300", "301", spelling.format(last), "2"]]
        return read("".join(delimiter.join(row) + "\n" for row in rows))

    monkeypatch.setattr(scanning, "PIECE_BYTES", 257)
    arcs = [(i, i + 1, 0.5) for i in range(200)] + [(300, 301, 2)]
    both_ways = sorted(arcs + [(dst, src, weight) for src, dst, weight in arcs])
    assert edges_of(typed("directed", "DIRECTED")) == arcs
    assert edges_of(typed("Undirected", "undirected")) == both_ways
    assert edges_of(typed("road", "Undirected")) == both_ways
    with pytest.raises(gimv.InputError, match="both directed and undirected edges"):
        typed("Undirected", "Directed")


@pytest.mark.filterwarnings("ignore:.*1252")
def test_no_later_line_has_a_byte_order_mark(read, monkeypatch, capfd):
    monkeypatch.setattr(scanning, "PIECE_BYTES", 1)
    graph = read("ann,bob\nbob,cy\nÿþa,bob\n".encode("cp1252"), header=False)
    assert gimv.degrees(graph).to_pandas()["vertex"].tolist() == ["ann", "bob", "cy", "ÿþa"]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("comment", ["", "# a comment\n"])
def test_a_form_feed_is_white_space(read, comment):
    assert read(f"1 2\n{comment}2 3\f\n3 1\v\n").vertices == 3
