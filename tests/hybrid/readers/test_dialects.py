"""Random graphs, written in random ordinary dialects, give the same graph or a message."""

import bz2
import csv
import gzip
import io
import lzma
import warnings
from collections import Counter
from random import Random

import pandas as pd
import pytest
from support import edges_of

import gimv

KNOWN = [
    *[("source", "target"), ("Source", "Target"), ("src", "dst"), ("from", "to")],
    *[("FromNodeId", "ToNodeId"), ("node1", "node2"), ("id_1", "id_2"), ("sender", "receiver")],
    *[(":START_ID", ":END_ID"), ("from_address", "to_address"), ("origin", "destination")],
    *[("source_id", "target_id"), ("Source Airport", "Destination Airport")],
]
PAIRED = [("parent", "child"), ("u", "v"), ("x1", "x2"), ("unique_id_l", "unique_id_r")]
UNKNOWN = [("person", "city"), ("user", "friend"), ("Gene A", "Gene B"), ("account", "device")]
IDS = [
    lambda rng: rng.randrange(12),
    lambda rng: rng.randrange(-50, 1000),
    lambda rng: rng.randrange(2**62),
    lambda rng: f"0{rng.randrange(100):03}",
    lambda rng: f"n{rng.randrange(30)}",
    lambda rng: f"0x{rng.randrange(1 << 16):x}",
    lambda rng: f"10.0.{rng.randrange(3)}.{rng.randrange(9)}",
    lambda rng: f"https://example.org/{rng.randrange(9)}?a=1,2#top",
    lambda rng: rng.choice(["ann", "bob", "cy", "NA", "di@example.org", "O'Neil", "x-ray"]),
    lambda rng: rng.choice(["New York", "San José", "Oslo", "Zürich", "São Paulo", "Rio"]),
    lambda rng: rng.choice(["Doe, Jane", "Roe, R.", 'Al "Bud" Li', "a;b", "c|d", "Poe"]),
    lambda rng: rng.choice(["Москва", "Тверь", "Омск", "Уфа", "Нижний Новгород"]),
]
WEIGHTS = [
    lambda rng: rng.randrange(1, 100),
    lambda rng: rng.randrange(-40, 400) / 8,
    lambda rng: rng.randrange(1, 9) / 10 ** rng.randrange(9),
]
EXTRAS = {
    "year": lambda rng: rng.randrange(1990, 2030),
    "when": lambda rng: f"2026-01-{rng.randrange(10, 29)} 12:30:00",
    "probability": lambda rng: rng.randrange(100) / 100,
    "note": lambda rng: rng.choice(["ok", "paid, late", "see 5", "x"]),
}
ENCODINGS = [*["utf-8"] * 5, "utf-8-sig", "utf-16", "cp1252", "cp1251"]
COMPRESSORS = [*[bytes] * 9, gzip.compress, bz2.compress, lzma.compress]


def random_edges(rng):
    new_id, new_weight = rng.choice(IDS), rng.choice([None, None, *WEIGHTS])
    pairs = dict.fromkeys((new_id(rng), new_id(rng)) for _ in range(rng.choice([2, 3, 6, 20, 300])))
    return [(*pair, new_weight(rng)) if new_weight else pair for pair in pairs]


def random_table(edges, rng):
    """Also whether it has a header, without which only the order says what the columns are."""
    ends = rng.choice(rng.choice([KNOWN, KNOWN, PAIRED, UNKNOWN, [None]]))
    names = [*(ends or "ab"), rng.choice(["weight", "Weight"])]
    frame = pd.DataFrame(edges, columns=names[: len(edges[0])])
    for name in rng.sample(sorted(EXTRAS), rng.choice([0, 0, 1, 2]) if ends else 0):
        frame[name] = [EXTRAS[name](rng) for _ in edges]
    if ends in KNOWN + PAIRED and rng.random() < 0.4:
        frame = frame[rng.sample(list(frame), frame.shape[1])]
        if ends in PAIRED and list(frame).index(ends[0]) > list(frame).index(ends[1]):
            swapped = dict([ends, ends[::-1]])  # such names say no direction, so the order does
            frame = frame[[swapped.get(name, name) for name in frame]]
    return frame, ends is not None


def by_csv(frame, header, delimiter, rng):
    file = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    escapes = rng.choice([{}, {}, {"doublequote": False, "escapechar": "\\"}]) if quoting else {}
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting, **escapes)
    writer.writerows([list(frame)] * header + list(frame.itertuples(index=False)))
    lines = file.getvalue().splitlines()
    first = rng.choice([0, header, *[len(lines)] * 6])  # that has a delimiter after it
    return lines[:first] + [line + delimiter for line in lines[first:]]


def by_pandas(frame, header, delimiter, rng):
    decimal = rng.choice(".,") if delimiter == ";" else "."
    index = header and delimiter != " " and rng.random() < 0.5
    return frame.to_csv(sep=delimiter, header=header, index=index, decimal=decimal).splitlines()


def as_r_does(frame, header, delimiter, rng):
    """write.table has no name for the column of row names, and write.csv has an empty one."""
    frame = frame.set_axis([str(row + 1) for row in range(len(frame))])
    label = rng.choice([False, ""]) if delimiter != " " else False
    return frame.to_csv(
        sep=delimiter, header=header, index=header, index_label=label, quoting=csv.QUOTE_NONNUMERIC
    ).splitlines()


def random_file(edges, rng):
    writer = rng.choice([by_csv, by_csv, by_pandas, by_pandas, as_r_does])
    lines = writer(*random_table(edges, rng), rng.choice(",,,\t\t; |"), rng)
    for filler in ("", "# exported on Monday", "% 2 parts, see below"):
        if rng.random() < 0.15:
            lines.insert(rng.choice([0, 0, rng.randint(0, len(lines))]), filler)
    end = rng.choice(["\n", "\n", "\r\n", "\r\n", "\r"])
    text = end.join(lines) + end * rng.choice([0, 1, 1, 2])
    encoding = rng.choice(ENCODINGS)
    fits = text.encode(encoding, "replace").decode(encoding) == text
    return text.encode(encoding if fits else "utf-8")


def outcome(read, seed):
    rng = Random(seed)
    edges = random_edges(rng)
    content = random_file(edges, rng)
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            found = edges_of(read(rng.choice(COMPRESSORS)(content)))
        except gimv.InputError:
            return "refused", content
    return "right" if found == sorted(edges) else "warned" if warned else "wrong", content


@pytest.mark.usefixtures("cpu")
@pytest.mark.parametrize(
    "seeds", [range(400), pytest.param(range(400, 3000), marks=pytest.mark.extended)], ids=str
)
def test_the_same_graph_or_a_message(read, seeds):
    outcomes = {seed: outcome(read, seed) for seed in seeds}
    wrong = [(seed, content) for seed, (kind, content) in outcomes.items() if kind == "wrong"]
    assert not sorted(wrong, key=lambda case: len(case[1]))[:5]
    counts = Counter(kind for kind, _ in outcomes.values())
    assert counts["right"] > 0.8 * len(seeds), "a message is no excuse for an ordinary file"
