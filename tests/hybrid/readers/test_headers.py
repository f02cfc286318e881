"""Which row is the header and which columns are the ends, in files as people's tools write them."""

import gzip
import io
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import edges_of, table

import gimv
from gimv._readers.delimited import scanning

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PLAIN, NAMED = [(1, 2), (2, 3)], [("ann", "bo"), ("bo", "cy")]
PAIRS = [
    "from_address,to_address",
    "origin,destination",
    "parent,child",
    "u,v",
    "x1,x2",
    "x_l,x_r",
    "nameOrig,nameDest",
    "Gene A,Gene B",
    "start_station,end_station",
    "user_x,user_y",
]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            ":START_ID,role,:END_ID,:TYPE\np1,lead,m1,IN\np2,lead,m2,IN\n",
            [("p1", "m1"), ("p2", "m2")],
        ),
        (":TYPE,b:END_ID(P),a:START_ID(P)\nIN,2,1\nIN,3,2\n", PLAIN),
        ('"from" "to"\n"1" 10 20\n"2" 20 30\n', [(10, 20), (20, 30)]),
        ('"who"\t"whom"\n"7"\t"ann"\t"bo"\n"9"\t"bo"\t"cy"\n', NAMED),
        ('"","who","whom"\n"1",1,2\n"2",2,3\n', PLAIN),
        ("source,target\n1,2,\n2,3,\n", PLAIN),
        ("source,target,\n1,2\n2,3\n", PLAIN),
        ("source;target;weight\n1;2;5;;\n", [(1, 2, 5)]),
        (",user,friend\n0,11,12\n1,12,13\n", [(11, 12), (12, 13)]),
        (",0,1\n0,1,2\n1,2,3\n", PLAIN),
        (",Unnamed: 0,who,whom\n0,0,ann,bo\n1,1,bo,cy\n", NAMED),
        (
            "match_weight,match_probability,unique_id_l,unique_id_r\n4.1,0.94,1,2\n7.3,0.99,2,3\n",
            PLAIN,
        ),
        ("hash,value,to_address,from_address\nf0,5,bo,ann\nf1,7,cy,bo\n", NAMED),
        ("#when\tto\tfrom\n9\t2\t1\n9\t3\t2\n", PLAIN),
        ('source,target\n"a \\"x\\", y",b\nb,c\n', [('a "x", y', "b"), ("b", "c")]),
        ('"from" "to"\n"1" "say \\"hi\\"" "b"\n', [('say "hi"', "b")]),
        ('source,target\n"C:\\dir\\",b\n', [("C:\\dir\\", "b")]),
        ("source,target\nUS,NA\nNULL,NA\n", [("NULL", "NA"), ("US", "NA")]),
        # Ids that only look like names.
        ("u v\nv w\n", [("u", "v"), ("v", "w")]),
        ("A1 A2\nB1 C3\n", [("A1", "A2"), ("B1", "C3")]),
        ("x1,x2\nx3,x4\n", [("x1", "x2"), ("x3", "x4")]),
        ("ann,bo\nbo,cy\n", NAMED),
        *((f"{pair}\nann,bo\nbo,cy\n", NAMED) for pair in PAIRS),
        *((f"{pair}\n1,2\n2,3\n", PLAIN) for pair in PAIRS),
    ],
)
def test_it_is_read_without_a_word(read, content, expected):
    assert edges_of(read(content)) == expected


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("#node1\tnode2\tscore\nann\tbo\t0.9\nbo\tcy\t0.4\n", {"header": True}),
        ("# by us\n# who whom score\nann bo 0.9\nbo cy 0.4\n", {"header": True}),
        ("#x,who,whom\n1,ann,bo\n2,bo,cy\n", {"src": "who", "dst": "whom"}),
        ("# a, comment\nsource,target\nann,bo\nbo,cy\n", {"header": True}),
        ("source,target\n1,ann,bo\n2,bo,cy\n", {"src": 2, "dst": 3}),
        ("who,whom\nann,bo\nbo,cy\n", {"header": True}),
    ],
)
def test_options_settle_it(read, content, options):
    assert edges_of(read(content, **options)) == NAMED


def test_every_part_may_have_the_header(tmp_path):
    for header, rows in [
        ("#who,whom", ["ann,bo", "bo,cy"]),
        ('"a" "b"', ['"1" ann bo', '"1" bo cy']),
    ]:
        for index, row in enumerate(rows):
            (tmp_path / f"{index}.csv").write_text(f"{header}\n{row}\n")
        options = {"src": "who", "dst": "whom"} if "#" in header else {}
        assert edges_of(gimv.read(tmp_path, **options)) == NAMED


@pytest.mark.parametrize(
    ("content", "message", "edges"),
    [
        ("person,city\nann,oslo\nbob,oslo\n", "line 1: read as an edge, though neither.*header", 3),
        ("account,device\n1,abc\n2,abc\n", "line 1: taken for a header", 2),
        ("person,city,km\nann,oslo,5\n", "line 1: taken for a header", 1),
        ("u v\na b\n", "line 1: taken for a header", 1),
        ("XX,410,AAA,29,BBB,31,,0\n", "of 7 with no header.*src.*dst|so every id is text", 1),
        ("4.1,0.94,1\n7.3,0.99,2\n", "hold fractions.*src.*dst", 2),
        (
            "from,to\n99999,1e+05\n100000,100001\n",
            "line 2: the id '1e.05'.*id.type.{1,2}integer",
            2,
        ),
        ("userId,itemId,rating\n1,2,4.0\n2,3,5.0\n", "taken for a header|bipartite", 2),
        (":START_ID(Person),:END_ID(Movie)\n1,2\n2,3\n", "two kinds of thing.*bipartite", 2),
        (
            b"from,to\n\xcf\xb8\xf2\xf0,\xd4\xb8\xe4\xee\xf0\n",
            "line 2: .*read as Windows-1252.*encoding",
            1,
        ),
    ],
)
def test_a_doubt_is_announced(read, content, message, edges):
    with pytest.warns(UserWarning, match=message):
        assert read(content).edges == edges


@pytest.mark.parametrize("options", [{}, {"undirected": True}])
def test_a_first_edge_is_in_no_doubt_if_its_ids_come_again_far_below(read, options):
    rows = "ann,bo\n" + "".join(f"a{i},b{i}\n" for i in range(300))
    assert read(rows + "a0,bo\n", **options).edges == 302
    assert read(rows, header=False, **options).edges == 301
    with pytest.warns(UserWarning, match="neither 'ann' nor 'bo' comes again"):
        read(rows, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("source,target\n1,2,0.5\n2,3,1.5\n", "line 1: the header has 2 .* a label.* last fields"),
        ("source,target,weight\n1,2\n", "line 2: expected 3 fields, found 2"),
        (",2,0.5\n1,2,0.3\n", "line 1: the source is missing"),
    ],
)
def test_what_reads_two_ways_is_refused(read, content, message):
    with pytest.raises(gimv.InputError, match=message):
        read(content)


def test_a_message_names_arguments_in_python_and_flags_in_the_command(python, tmp_path):
    (path := tmp_path / "short.csv").write_text("source,target\n1,2,0.5\n")
    with pytest.raises(gimv.InputError, match="pass skip_rows=1 src=2 dst=3, and"):
        gimv.read(path)
    assert "pass --skip-rows 1 --src 2 --dst 3, and" in python("-m", "gimv", "info", path).stderr
    path.write_text("who,whom\n1,2\n")
    with pytest.warns(UserWarning, match="pass header=False") as caught:
        gimv.read(path)
    assert caught[0].filename == __file__


def test_a_labelled_matrix_is_no_edge_list(read):
    with (
        pytest.warns(UserWarning, match="no header"),
        pytest.raises(gimv.InputError, match="line 1"),
    ):
        read(pd.DataFrame(1 - np.eye(3, dtype=int)).to_csv())


def test_a_length_by_another_name(read, tmp_path):
    content = "source,target,cost\nA,B,10\nB,C,10\nA,C,50\n"
    read(content).save(tmp_path / "g.gimv")
    for graph in (read(content), pd.read_csv(io.StringIO(content)), tmp_path / "g.gimv"):
        with pytest.warns(UserWarning, match="every edge has length 1.*weight.{1,2}cost"):
            gimv.sssp(graph, source="A")
    for options, last in [({"weight": "cost"}, 20), ({"unweighted": True}, 1)]:
        assert gimv.sssp(read(content, **options), source="A").to_numpy("distance")[-1] == last


def test_vertices_of_a_side(read, tmp_path):
    (tmp_path / "v").write_text("id\n9\n")
    content = "account,device\n1,1\n"
    options = {"header": True, "bipartite": True, "id_type": "text", "drop_self_loops": True}
    for vertices in ({"device": [9]}, f"device:{tmp_path / 'v'}"):
        rows = gimv.degrees(read(content, vertices=vertices, **options)).to_pandas()
        assert list(rows["side"] + rows["vertex"]) == ["account1", "device1", "device9"]
    with pytest.raises(gimv.InputError, match="need their side"):
        read(content, vertices=[9], **options)
    assert edges_of(read("% bip unweighted\n1 1\n", drop_self_loops=True)) == [(1, 1), (1, 1)]


@pytest.mark.parametrize(
    ("names", "ends", "warned"),
    [
        ("score,time,id_l,id_r", (2, 3), False),
        ("Unnamed: 0,who,whom,note", (1, 2), False),
        ("who,whom,from_date,to_date", (0, 1), False),
        ("who,whom,lat1,lat2", (0, 1), False),
        ("child,parent,note,more", (0, 1), False),
        ("destination,origin,note,more", (1, 0), False),
        ("who,whom,from_city,to_city", (0, 1), True),
        ("flight,carrier,origin,dest", (2, 3), True),
        ("index,who,whom,note", (0, 1), True),
    ],
)
@pytest.mark.filterwarnings("default")
def test_a_tables_ends(recwarn, names, ends, warned):
    assert edges_of(gimv.read(pd.DataFrame([range(4)], columns=names.split(",")))) == [ends]
    assert any(re.search("src.*dst", str(each.message)) for each in recwarn) == warned


@pytest.mark.parametrize(
    "vertices",
    [
        pd.DataFrame({"id": [1, 2, 3]}),
        pd.DataFrame({"age": [7, 8, 9], "node_id": [1, 2, 3]}),
        pd.DataFrame({"age": [7, 8, 9], "id": [1, 2, 3]}).set_index("id"),
        pa.table({"who": [1, 2, 3]}),
        pa.array([1, 2, 3]),
        pl.DataFrame({"label": list("abc"), "id": [1, 2, 3]}).lazy(),
        pl.Series([1, 2, 3]),
        np.array([[1], [2], [3]]),
        {1: "a", 3: "c"},
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_table_of_vertices(vertices):
    assert gimv.read(table((1, 2)), vertices=vertices)._ids.all().to_pylist() == [1, 2, 3]


def test_files_of_vertices(read, tmp_path):
    path, frame = tmp_path / "people", pd.DataFrame({"name": ["ann", "bo", "cy"]})
    for write in (frame.to_parquet, frame.to_csv):
        write(path)
        assert read("from,to\nann,bo\n", vertices=path).vertices == 3
    frame.to_csv(path, index=False)
    assert read("from,to\nann,bo\n", vertices=path, header=True).vertices == 3
    with pytest.warns(UserWarning, match="people, line 1: 'name' is read as a vertex.*header"):
        assert read("from,to\nann,bo\n", vertices=path).vertices == 4
    path.write_text("ann\ncy\n")
    assert read("from,to\nann,bo\n", vertices=path, header=True).vertices == 3


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.filterwarnings("default")
def test_the_first_accent_may_come_late(read, monkeypatch, recwarn, encoding):
    monkeypatch.setattr(scanning, "PIECE_BYTES", 257)
    edges = [*((f"a{i:03}", "b") for i in range(300)), ("caf\xe9", "\u20ac")]
    written = pd.DataFrame(edges, columns=["from", "to"]).to_csv(index=False)
    assert edges_of(read(written.encode(encoding))) == edges
    said = [str(each.message) for each in recwarn if "Windows-1252" in str(each.message)]
    assert ["line 302" in each for each in said] == [True] * (encoding == "cp1252")


@pytest.mark.parametrize("line", ["\n", "# a comment\n"])
def test_a_long_preamble(read, line):
    assert edges_of(read(line * 5000 + "1 2\n2 3\n")) == PLAIN


@pytest.mark.parametrize("start", [b"", b"from,to\n"])
def test_an_endless_preamble_is_refused(read, start):
    """Were it all read, the end would be found damaged."""
    with gzip.GzipFile(fileobj=(packed := io.BytesIO()), mode="wb") as file:
        file.write(start + b"\n" * 5_000_000)
    with pytest.raises(gimv.InputError, match=r"line 25000\d: .*comments (and|or) blank lines"):
        read(packed.getvalue()[:-20])
