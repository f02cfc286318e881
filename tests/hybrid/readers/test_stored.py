"""The .gimv form. The files in stored/ were written by the release that made their version."""

import json
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, distance, edges_of, random_matrix, scipy_pagerank, start_team

import gimv
from gimv._files import stored_layout
from gimv._readers.formats import stored

KEPT = ROOT / "tests" / "stored"
TEXT = (KEPT / "v1-text.gimv").read_bytes()
ARCS = [
    ("007", "ann", 4),
    ("ann", "bo", 0.5),
    ("bo", "bo", 1),
    ("bo", "café", 2),
    ("café", "ann", 1.5),
]


def take_apart(data):
    """By docs/stored.md alone."""
    _, _, _, start, size = struct.unpack_from("<8sIIQQ", data)
    return bytearray(data[:start]), json.loads(data[start : start + size])


def seal(body, manifest, version=1):
    for entry in manifest["arrays"].values():
        entry["crc32"] = [zlib.crc32(body[entry["offset"] :][: entry["bytes"]])]
    text = json.dumps(manifest).encode()
    preamble = struct.pack("<8sIIQQ", TEXT[:8], version, zlib.crc32(text), len(body), len(text))
    return preamble + struct.pack("<I", zlib.crc32(preamble)) + body[36:] + text


def test_version_1_opens_whole():
    text, integer, counted = (
        gimv.read(KEPT / f"v1-{kind}.gimv") for kind in ("text", "integer", "range")
    )
    assert edges_of(text) == ARCS
    facts = gimv.info(text)
    assert [facts[name] for name in ("vertices", "duplicates", "self_loops", "isolated")] == [
        5,
        1,
        1,
        1,
    ]
    assert (facts["format"], facts["weights"]) == ("gimv", "column 'weight'")
    assert gimv.components(text).to_pandas()["component"].tolist() == ["007"] * 4 + ["zed"]
    assert (integer.directed, integer.weighted) == (False, False)
    assert edges_of(integer) == [(-5, 7), (-5, 2**62), (7, -5), (2**62, -5)]
    assert (edges_of(counted), counted._reading.start) == ([(0, 1, 5), (0, 2, 6), (2, 0, 7)], 2)


def test_version_2_opens_whole():
    graph = gimv.read(KEPT / "v2-bipartite.gimv")
    assert gimv.info(graph, verify=True)["sides"] == {"account": 2, "device": 3}
    assert edges_of(graph) == [(2, 2, 5), (2, 9, 6), (7, 1, 7)]
    labels = gimv.components(graph).to_pandas()["component"].tolist()
    assert labels == ["account:2", "account:7", "account:7", "account:2", "account:2"]


def test_only_a_bipartite_graph_needs_version_2(tmp_path):
    for name, version in ("v1-text.gimv", 1), ("v2-bipartite.gimv", 2):
        gimv.read(KEPT / name).save(tmp_path / name)
        assert (tmp_path / name).read_bytes()[8] == version


@pytest.mark.parametrize(
    "change",
    [{"first": 1}, {"first": 6}, {"first": None}, {"names": ["a", "a"]}, {"names": [1, 2]}],
)
def test_sides_that_make_no_sense_are_damage(read, change):
    body, manifest = take_apart((KEPT / "v2-bipartite.gimv").read_bytes())
    manifest["sides"] |= change
    with pytest.raises(gimv.InputError, match="damaged"):
        gimv.info(read(seal(body, manifest, version=2)), verify=True)


def test_options_make_another_graph_of_it():
    with pytest.warns(UserWarning, match="duplicates cannot undo"):
        gimv.read(KEPT / "v1-text.gimv", duplicates="max")
    graph = gimv.read(KEPT / "v1-text.gimv", undirected=True, unweighted=True, vertices=["new"])
    assert graph.vertices == 6
    assert edges_of(graph) == sorted({pair for u, v, _ in ARCS for pair in ((u, v), (v, u))})
    assert gimv.read(KEPT / "v1-integer.gimv", directed=True).edges == 4


def test_workers_use_the_file_even_once_it_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_layout, "BLOCK_BYTES", 1000)
    matrix, path = random_matrix(2000, 9000, weighted=True), tmp_path / "a.gimv"
    gimv.read(matrix).save(path)
    graph = gimv.read(path)
    graph.save(path)
    gimv.read("grid:2").save(path)
    with start_team(2, 0, 1.0):
        assert distance(gimv.pagerank(graph, iterations=5), scipy_pagerank(matrix, 5)) < 2e-6
    assert list(tmp_path.iterdir()) == [path]


def test_a_large_file_is_checked_at_its_first_use(read, monkeypatch):
    monkeypatch.setattr(stored, "AT_ONCE_BYTES", 0)
    data = bytearray(TEXT)
    data[take_apart(TEXT)[1]["arrays"]["in-weights"]["offset"]] ^= 1
    graph = read(bytes(data))
    for use in (gimv.components, gimv.pagerank, lambda graph: gimv.info(graph, verify=True)):
        with pytest.raises(
            gimv.InputError, match=r"damaged .*in-weights does not match its checksum"
        ):
            use(graph)


def test_a_newer_or_cut_file_is_refused(read):
    with pytest.raises(gimv.InputError, match="version 3, and this gimv reads up to version 2"):
        read(seal(*take_apart(TEXT), version=3))
    for size in (8, 20, 5000, len(TEXT) - 1):
        with pytest.raises(gimv.InputError, match="damaged or cut short"):
            read(TEXT[:size])


def test_any_changed_byte_that_matters_is_noticed(read):
    body, manifest = take_apart(TEXT)
    arrays = [each["offset"] + each["bytes"] - 1 for each in manifest["arrays"].values()]
    for place in [*range(36), *arrays, *range(len(body), len(TEXT), 50)]:
        with pytest.raises(gimv.InputError, match=r"edges\.txt"):
            read(TEXT[:place] + bytes([TEXT[place] ^ 4]) + TEXT[place + 1 :])


@settings(max_examples=150)
@given(st.data())
def test_nonsense_with_right_checksums_cannot_reach_a_kernel(read, data):
    body, manifest = take_apart(TEXT)
    if data.draw(st.booleans()):
        entry = data.draw(st.sampled_from(list(manifest["arrays"].values())))
        body[entry["offset"] + data.draw(st.integers(0, entry["bytes"] - 1))] = data.draw(
            st.integers(0, 255)
        )
    else:
        key = data.draw(st.sampled_from([key for key in manifest if key != "arrays"]))
        manifest[key] = data.draw(
            st.sampled_from([None, -1, 0, 3, 2**70, "text", "object", [], True])
        )
    try:
        graph = read(seal(body, manifest))
        arrays = graph._stored
    except gimv.InputError as error:
        sound = "damaged" in str(error)
    else:
        sound = sorted(arrays.rank) == [0, 1, 2, 3, 4] and len(graph._ids.all().to_pylist()) == 5
        for offsets, columns, _ in (arrays.incoming, arrays.outgoing):
            sound &= columns.max() < 4 and np.diff(offsets).min() >= 0 and offsets[-1] == 5
    assert sound
