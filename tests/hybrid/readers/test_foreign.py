"""Other tools' files: GraphML, GEXF, GML and Pajek, Feather and NumPy, and what is no graph."""

import gzip
import io
import os
import pickle
import sqlite3
import sys
import threading
import time
from contextlib import closing

import fsspec
import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import edges_of

import gimv
from gimv._readers.foreign import through_networkx

pytestmark = pytest.mark.usefixtures("cpu")

WRITERS = {
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "pajek": nx.write_pajek,
}
EDGES = [(1, 2, 0.5), (2, 3, 4.0), (3, 1, 2.0), (3, 4, 1.0)]
PAIRS = [edge[:2] for edge in EDGES]
TABLE = pd.DataFrame(EDGES, columns=["source", "target", "weight"])


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(*(file if each is ... else each for each in arguments), **options)
    return file.getvalue()


def as_npy(array):
    return written(np.save, ..., array)


def as_stream(frame):
    table, file = pa.table(frame), io.BytesIO()
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table, 2)
    return file.getvalue()


def sample(format):
    if format in WRITERS:
        return written(
            WRITERS[format],
            nx.from_pandas_edgelist(TABLE, edge_attr=True, create_using=nx.DiGraph),
            ...,
        )
    return as_npy(np.array(EDGES)) if format == "npy" else written(TABLE.to_feather, ...)


def graphml(body, default="directed", keys=""):
    return f'<graphml>{keys}<graph edgedefault="{default}">{body}</graph></graphml>'


def gexf(nodes, edges, default="directed", attributes=""):
    return (
        f'<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="{default}">{attributes}'
        f"<nodes>{nodes}</nodes><edges>{edges}</edges></graph></gexf>"
    )


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("kind", [nx.MultiGraph, nx.MultiDiGraph])
@pytest.mark.parametrize("names", [[5, -3, 70, 8], ["São Paulo", "it's", "007", "a & <b>"]])
def test_what_networkx_writes(read, format, kind, names):
    a, b, c, lone = names
    graph = kind()
    graph.add_nodes_from(names)
    graph.add_weighted_edges_from([(a, b, 2), (a, b, 0.5), (b, c, 1e-7), (c, c, 3.0)])
    arcs = {(a, b, 2.5), (b, c, 1e-7), (c, c, 3.0)}
    arcs |= set() if graph.is_directed() else {(v, u, weight) for u, v, weight in arcs}
    content = written(WRITERS[format], graph, ...)
    found = read(content, duplicates="sum")
    assert edges_of(found) == sorted(arcs)
    assert (found.directed, found._reading.format) == (graph.is_directed(), format)
    assert found.vertices == 4
    assert lone in found._ids.all().to_pylist()
    assert not read(content, format=format, unweighted=True).weighted


@pytest.mark.parametrize("format", ["graphml", "gexf", "gml", "networkx"])
def test_a_length_by_another_name(read, format):
    roads = nx.DiGraph()
    roads.add_weighted_edges_from([("A", "B", 10), ("B", "C", 10), ("A", "C", 50)], "length")
    nx.set_edge_attributes(roads, "High Street", "name")
    if format == "networkx":
        read, given = gimv.read, roads
    else:
        given = written(WRITERS[format], roads, ...)
    with pytest.warns(UserWarning, match="read it with weight='length', and"):
        gimv.sssp(read(given), source="A")
    assert gimv.sssp(read(given, weight="length"), source="A").to_numpy("distance")[-1] == 20


@pytest.mark.parametrize("format", ["graphml", "gml", "pajek"])
def test_what_igraph_writes(tmp_path, format):
    igraph = pytest.importorskip("igraph")
    graph = igraph.Graph([(0, 1), (0, 1), (1, 2)], directed=True)
    graph.add_vertex()
    graph.vs["name"] = graph.vs["id"] = ["ann", "bo b", "cy", "lone"]
    graph.es["weight"] = [3, 2, 1e-5]
    graph.write(str(tmp_path / "g"), format)
    found = gimv.read(tmp_path / "g", duplicates="max")
    assert (edges_of(found), found.vertices) == ([("ann", "bo b", 3), ("bo b", "cy", 1e-5)], 4)


@pytest.mark.parametrize("format", [*WRITERS, "feather", "npy"])
def test_compressed_piped_and_remote(read, tmp_path, format):
    content = sample(format)
    assert edges_of(read(content, format=format)) == EDGES
    assert edges_of(read(gzip.compress(content))) == EDGES
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[content]).start()
    assert edges_of(gimv.read(tmp_path / "pipe")) == EDGES
    with fsspec.open(f"memory://foreign/{format}", "wb") as file:
        file.write(content)
    assert edges_of(gimv.read(f"memory://foreign/{format}")) == EDGES
    assert read(content, vertices=[9]).vertices == 5
    with pytest.raises(gimv.InputError, match="delimiter does not apply"):
        read(content, delimiter=",")
    with pytest.raises(gimv.InputError, match=r"edges\.txt"):
        read("1 2\n", format=format)
    with pytest.raises(gimv.InputError, match=r"edges\.txt"):
        read(gzip.compress(content)[:-12])


YED = """<?xml version="1.0" encoding="UTF-8" standalone="no"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns" xmlns:y="http://www.yworks.com/xml/graphml">
<key for="node" id="d6" yfiles.type="nodegraphics"/><graph edgedefault="directed">
<node id="n0"><data key="d6"><y:ShapeNode><y:NodeLabel>ann</y:NodeLabel></y:ShapeNode></data></node>
<node id="n1" yfiles.foldertype="folder"><graph edgedefault="directed"><node id="n1::n0">
<data key="d6"><y:ShapeNode><y:NodeLabel>bo</y:NodeLabel></y:ShapeNode></data></node>
<edge source="n1::n0" target="n0"/></graph></node></graph></graphml>"""
AB = '<edge source="a" target="b"/>'
COST = '<key id="c" for="edge" attr.name="Weight" attr.type="int"><default>7</default></key>'
LABELLED = '<node id="0" label="a"/><node id="1" label="b"/>'
DECLARED = '<?xml version="1.0" encoding="{}"?>' + graphml('<edge source="é" target="b"/>')
CASES = {
    "yEd": (YED, [("bo", "ann")]),
    "a default weight": (
        graphml(AB + '<edge source="b" target="a"><data key="c"> 2 </data></edge>', keys=COST),
        [("a", "b", 7), ("b", "a", 2)],
    ),
    "edges that overrule the default": (
        graphml('<edge source="a" target="b" directed="true"/>', "undirected"),
        [("a", "b")],
    ),
    "an old DOCTYPE": ('<!DOCTYPE graphml SYSTEM "graphml.dtd">' + graphml(AB), [("a", "b")]),
    "a long comment": (f"<!--{' ' * 999}-->" + gexf("", AB), [("a", "b")]),
    "Latin-1": (DECLARED.format("ISO-8859-1").encode("latin-1"), [("é", "b")]),
    "UTF-16": (DECLARED.format("UTF-16").encode("utf-16"), [("é", "b")]),
    "Gephi's labels": (gexf(LABELLED, '<edge source="0" target="1" weight="2"/>'), [("a", "b", 2)]),
    "ids of the user's": (
        gexf('<node id="7" label="a"/><node id="9" label="b"/>', '<edge source="7" target="9"/>'),
        [(7, 9)],
    ),
    "mutual": (gexf("", '<edge source="a" target="b" type="mutual"/>'), [("a", "b"), ("b", "a")]),
    "Newman's GML": (
        'Creator "M"\ngraph\n[\n node [ id 1 ] node [ id 2 ]\nedge [ source 1 target 2 value 3 ] ]',
        [(1, 2, 3), (2, 1, 3)],
    ),
    "awkward GML": (
        '# a " here\ngraph [ directed 1 comment "two\n\nlines" node [ id 1 label "é#1e5" x NaN ]\n'
        'node [ id 2 label "&amp;" ] edge [ source 1 target 2 weight 2e+3 ] ]',
        [("é#1e5", "&", 2000)],
    ),
    "Pajek without labels": ("% c\r\n*Vertices 3\r\n*Arcs\r\n*Edges\r\n1 2\r\n", [(1, 2), (2, 1)]),
    "Pajek's lists": (
        '*Network n\n*Vertices 3\n 1 "a\\b"\n 3 O\'Neil\n*Arcslist\n1 2 3\n*Arcs :2 "r"\n3 1 c Red',
        [("O'Neil", "a\\b"), ("a\\b", "2"), ("a\\b", "O'Neil")],
    ),
    "Pajek's matrix": ("*Vertices 2\n*Matrix\n0 0.5\n0.0 0\n", [(1, 2, 0.5)]),
    "two modes": ("*Vertices 3 1\n*Matrix\n0 2\n", [(1, 3, 2)]),
    "a project": ("*Vertices 2\n*Arcs\n1 2\n*Partition p\n*Vertices 2\n1\n1\n", [(1, 2)]),
    "tags as ids": ("<html> body\ngraph [1]\n", [("<html>", "body"), ("graph", "[1]")]),
}


@pytest.mark.parametrize(("content", "expected"), CASES.values(), ids=CASES)
def test_dialects(read, content, expected):
    assert edges_of(read(content)) == expected


@pytest.mark.parametrize(
    "content",
    [
        "*Vertices 3\n*Arcs\n1 2\n*Edges\n2 3\n",
        graphml('<edge source="1" target="2"/><edge source="2" target="3" directed="false"/>'),
        gexf("", '<edge source="1" target="2"/><edge source="2" target="3" type="undirected"/>'),
    ],
)
def test_mixed_directions(read, content):
    with pytest.warns(UserWarning, match="two arcs"):
        assert edges_of(read(content)) == [(1, 2), (2, 3), (3, 2)]
    assert {edge[2] for edge in edges_of(read(content, undirected=True, duplicates="sum"))} == {1}


@pytest.mark.parametrize(
    "content",
    [
        '*Vertices 2\n1 "x"\n2 "x"\n*Arcs\n1 2\n',
        'graph [directed 1 node [id 1 label "x"] node [id 2 label "x"] edge [source 1 target 2]]',
        gexf('<node id="1" label="x"/><node id="2" label="x"/>', '<edge source="1" target="2"/>'),
    ],
)
def test_namesakes_stay_apart(read, content):
    with pytest.warns(UserWarning, match="1 and 2 are both called 'x'"):
        assert edges_of(read(content)) == [(1, 2)]


@pytest.mark.parametrize("format", WRITERS)
def test_the_weight_is_any_attribute(read, format):
    graph = nx.DiGraph([(7, 9, {"weight": 2, "cost": "5", "kind": "road"})])
    content = written(WRITERS[format], graph, ...)
    assert edges_of(read(content, weight="cost")) == [(7, 9, 5)]
    with pytest.raises(gimv.InputError, match=r"no edge has the attribute 'time'.*cost"):
        read(content, weight="time")
    with pytest.raises(gimv.InputError, match=r"edge \(7, 9\): the weight 'road' is not a number"):
        read(content, weight="kind")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "iso-8859-1"])
@pytest.mark.parametrize(
    "declaration", ['ENTITY a "b"', 'ENTITY a SYSTEM "other.txt"', 'ATTLIST node id CDATA "b"']
)
def test_entities_are_not_expanded(read, encoding, declaration):
    top = f'<?xml version="1.0" encoding="{encoding.removesuffix("-be")}"?>\n'
    content = f"{top}<!DOCTYPE graphml [<!{declaration}>]>" + graphml('<node id="&a;"/>')
    for options in ({}, {"encoding": encoding}):
        with pytest.raises(gimv.InputError, match=r"line 2: .* entities"):
            read(content.encode(encoding), **options)


@pytest.mark.parametrize("start", [b"<graphml><graph>", b"graph [ id\n", b"*Vertices 1\n"])
def test_the_limit_is_on_unpacked_bytes(read, start):
    packed = gzip.compress(start + b"1 1\n" * 999) + gzip.compress(b"1 1\n" * (1 << 20)) * 500
    started = time.perf_counter()
    with pytest.raises(gimv.InputError, match=f"over {through_networkx.MAX_BYTES >> 20} MiB"):
        read(packed)
    assert time.perf_counter() - started < 10


@pytest.mark.parametrize("module", ["networkx", "defusedxml"])
def test_a_missing_extra_is_named(read, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(gimv.InputError, match=r"gimv\[networkx\]"):
        read(graphml(AB))


BAD = [
    ("<graphml>\n<graph>\n</graphml>", "line 3: bad XML: mismatched tag"),
    ('<?xml version="1.0"?><Error/>', "root is <Error>"),
    ('<?xml version="1.0" encoding="Shift_JIS"?><graphml/>', "encoding"),
    (graphml(""), "no vertices"),
    (graphml('<edge source="a"/>'), "<edge> number 1 has no target"),
    (graphml("<hyperedge/>"), "hyperedges"),
    ("graph [\nnode [ id 1 ]\nnode [ id ? ] ]", "line 3: cannot tokenize"),
    ("graph [ edge [ source 1 target 2 ] ]", "undefined source"),
    ("graph [ node 5 ]", "NetworkX cannot read this as GML"),
    ("graph [ " + "a [ " * 5000, "NetworkX cannot read this as GML"),
    ("*Vertices 2\n*Arcs\n1 3\n", "line 3: expected a vertex from 1 to 2"),
    ("*Vertices 2\n*Arcs\n1 2 0,5\n", "line 3: the weight '0,5' is not a number"),
    ("*Vertices 2\n*Arcs\n1 2\n1\n", "line 4: expected two vertices"),
    ('*Vertices 12\n12 "a\n', "line 2: the label has no closing quote"),
    ("*Vertices 2000000000\n", "line 1: gimv reads at most"),
    ("*Vertices 2\n*Matrix\n0 1\n", "line 2: expected 2 rows"),
    (sample("feather")[:-30], "damaged or cut short"),
    (sample("npy")[:-8], "damaged or cut short"),
    (sample("npy").replace(b"(4, 3), }" + b" " * 12, b"(4000000000000, 3), }"), "damaged"),
    (sample("npy") * 2, "after its array"),
    (as_npy(np.array([[1, "a"]], object)), "pickled objects"),
    (as_npy(np.eye(5)), r"5 by 5.*scipy\.sparse"),
    (as_npy(np.eye(3, dtype=bool)), r"scipy\.sparse"),
    (as_npy(np.arange(6)), r"shape \(6,\)"),
    (as_npy(np.array([[1, 2.5]])), "not a whole number"),
    ("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n", "Git LFS pointer"),
    ("\n\n<!DOCTYPE html>\n<html>\n<title>Sign in</title>\n", "HTML page"),
    ('<html lang="en"><body>Sign in</body></html>'.encode("utf-16"), "HTML page"),
    ("%PDF-1.7\n1 0 obj\n", "PDF"),
    (b"\x89PNG\r\n\x1a\n", "image"),
    (b"\x89HDF\r\n\x1a\n", "HDF5"),
    (pickle.dumps(EDGES), "pickle"),
    (written(np.savez, ..., edges=np.array(PAIRS)), r"\.npz archive"),
]


@pytest.mark.parametrize(("content", "message"), BAD, ids=[message for _, message in BAD])
def test_refusals(read, content, message):
    with pytest.raises(gimv.InputError, match=rf"edges\.txt.*{message}"):
        read(content)


def test_a_database_and_webgraph_are_refused(read, tmp_path):
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        database.execute("create table edges (a, b)")
    with pytest.raises(gimv.InputError, match="SQLite"):
        gimv.read(tmp_path / "db")
    (tmp_path / "web.properties").write_text("graphclass=it.unimi.dsi.webgraph.BVGraph\n")
    with pytest.raises(gimv.InputError, match="WebGraph"):
        read(bytes(range(255, 0, -1)), "web.graph")
    assert read("2 1\n2\n1\n", "web.graph").edges == 1  # METIS


def test_feather(read, tmp_path):
    assert edges_of(read(as_stream(TABLE))) == EDGES
    with pytest.warns(UserWarning, match="may be cut short"):
        read(as_stream(TABLE)[:-8])
    reverse = read(sample("feather"), src="target", unweighted=True)
    assert edges_of(reverse) == sorted((v, u) for u, v in PAIRS)
    TABLE[:2].to_feather(tmp_path / "0.arrow", compression="zstd")
    TABLE[2:].iloc[:, ::-1].to_feather(tmp_path / "1.arrow")
    assert edges_of(gimv.read(tmp_path / "*.arrow")) == EDGES


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array(PAIRS, ">i2"), PAIRS),
        (np.asfortranarray(PAIRS, np.float16), PAIRS),
        (np.array(PAIRS).T, PAIRS),
        (np.array([(*pair, 1289241911) for pair in PAIRS]), PAIRS),
        (np.array([["a", "é"]]), [("a", "é")]),
        (TABLE[["weight", "target", "source"]].to_records(index=False), EDGES),
    ],
)
def test_arrays(read, array, expected):
    assert edges_of(read(as_npy(array))) == edges_of(gimv.read(array)) == expected


@pytest.mark.parametrize("format", [*WRITERS, "feather", "npy"])
def test_cleaning(read, format):
    content = sample(format)
    assert edges_of(read(content, id_type="text")) == [(str(u), str(v), w) for u, v, w in EDGES]
    filters = [("3" if format == "npy" else "weight", ">", 1)]
    if format in WRITERS:
        with pytest.raises(gimv.InputError, match="does not apply"):
            read(content, filters=filters)
    else:
        assert edges_of(read(content, filters=filters)) == EDGES[1:3]
        assert read(content, bipartite=True).vertices == 7


@pytest.mark.parametrize("suffix", ["graphml", "gexf", "gml", "net"])
@pytest.mark.parametrize("ids", [[0, 1, 2], ["n0", "a b'\\c", "é<&>"]])
def test_round_trips(tmp_path, suffix, ids):
    graph = gimv.read(
        pd.DataFrame({"src": ids[:1], "dst": ids[1:2]}), vertices=ids, undirected=True
    )
    gimv.convert(graph, tmp_path / f"g.{suffix}")
    found = gimv.read(tmp_path / f"g.{suffix}")
    assert (edges_of(found), found.vertices, found.directed) == (edges_of(graph), 3, False)


def test_an_array_that_reads_two_ways_gets_a_warning(read):
    content = as_npy(np.array(EDGES[:3]))
    with pytest.warns(UserWarning, match="3 by 3"):
        assert edges_of(read(content)) == EDGES[:3]
    assert edges_of(read(content, src=1)) == EDGES[:3]
