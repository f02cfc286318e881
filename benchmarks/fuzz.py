"""Mutates valid files and reads them with random options, to find anything but an InputError.

    python benchmarks/fuzz.py run FINDINGS --minutes 60 --seed 1
    python benchmarks/fuzz.py replay FINDINGS/NAME

One process reads every case. Its parent only waits, to save the case and start another process if
it crashes or hangs. Each distinct finding is a folder: the files, the options and the traceback.
"""

import argparse
import bz2
import faulthandler
import gzip
import hashlib
import inspect
import io
import json
import lzma
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import traceback
import warnings
import zlib
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from random import Random
from typing import Any
from unittest.mock import patch

import pandas as pd
import pyarrow as pa

import gimv
from gimv._files import stored_layout as layout
from gimv._readers import FORMATS
from gimv._readers.delimited import scanning
from gimv._readers.formats import numbered
from gimv.tasks.graph.store import MAX_VERTICES, check_vertex_count

Files = dict[str, bytes]  # the first is the graph

SLOW_SECONDS, HUNG_SECONDS = 5, 120  # the first use of a kernel compiles it
MOST_VERTICES = 200_000  # a header may declare billions, which is legal and slow
MTX = "%%MatrixMarket matrix coordinate"
TEXTS: list[dict[str, str]] = [
    {"g.txt": "1 2\n2 3\n3 1\n"},
    {"g.txt": "# Undirected graph\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n\n3\t3\n"},
    {"g.txt": "% bip posweighted\n% 3 2 2\n1 1 0.5 1289241911\n2 1 4 1289241912\n2 2 1 7\n"},
    {"g.txt": "1 2 {'weight': 0.5}\n2 3 {}\n"},
    {"g.txt": '"from" "to" "weight"\n"1" 10 20 1e+05\n"2" 20 NA 2\n'},
    {"g.csv": "source,target,weight,day\n1,2,0.5,2026-01-15\n2,3,4,2026-02-01\n3,,1,2026-02-02\n"},
    {"g.csv": 'Source,Target,Type\r\n"a, b","c ""d""",Undirected\r\né,"a, b",Undirected\r\n'},
    {"g.csv": "sep=;\nVotes in May\n\nto;note;from;weight\n2;x;1;0,5\n3;y;2;1,5\n"},
    {"g.csv": ",user,friend\n0,11,12\n1,12,13\n"},
    {"g.csv": ":START_ID,role,:END_ID,:TYPE\np1,lead,m1,IN\np2,lead,m2,IN\n"},
    {"g.csv": 'source,target\n"a \\"x\\", y",b,\nb,c,\n'},
    {"g.csv": "XX,410,AAA,29,BBB,31,,0\nYY,411,BBB,31,CCC,\\N,Y,0\n"},
    {"g.tsv": "#node1\tnode2\tscore\nAAA\tB B\t0.9\nB B\tCCC\t0.4\n"},
    {"g.txt": "Jane Doe|John Roe|2\nJohn Roe|Ann|3\n"},
    {"g.csv": "src,dst\n1,2\n", "h.csv": "src,dst\n2,3\n3,4\n"},
    {"g.txt": "1 2\n2 3\n", "vertices": "id,name\n1,a\n7,b\n"},
    {"g.txt": "a b\n", "vertices": "# people\nname\nNew York\nb\n"},
    {"g.adjlist": "# c\n1 2 3\n2 3\n4\n"},
    {"g.adjlist": "a b c\nb\n"},
    {"g.mtx": f"{MTX} real general\n% c\n3 3 3\n1 2 0.5\n2 3 4\n3 1 -1e3\n"},
    {"g.mtx": f"{MTX} pattern symmetric\n3 3 2\n2 1\n3 3\n"},
    {"g.mtx": f"{MTX} integer skew-symmetric\n3 3 2\n2 1 5\n3 2 -7\n"},
    {"g.mtx": f"{MTX} complex hermitian\n2 2 1\n2 1 1 1\n"},
    {"g.mtx": "3 3 2\n1 2\n2 3\n"},
    {"g.graph": "% c\n4 2\n2\n1 3\n2\n\n"},
    {"g.graph": "3 2 011 2\n1 1 2 5\n2 2 1 5 3 7\n3 3 2 7\n"},
    {"g.graph": "3 2 101\n1 2 5\n2 1 5 3 7\n3 2 7\n"},
    {"g.gr": "c roads\np sp 3 3\na 1 2 5\nc\na 2 3 7\na 3 1 1\n"},
    {"g.col": "p edge 3 2\nn 1 4\ne 1 2\ne 2 3\n"},
    {"g.gr": "p tw 3 2\n1 2\n2 3\n"},
    {"g.txt": "3\n0 1\n1 2\n3 0\n\n0\n\n3\n1 5\n0 5\n2 7\n"},
    {"g.e": "1 2 0.5\n2 3 4\n", "g.v": "1\n2\n3\n9\n", "g.properties": "g.directed = false\n"},
    {"g.net": '*Network n\n*Vertices 3\n1 "a b" 0.1\n2 c\n*Arcs\n1 2 5\n*Edgeslist\n2 1 3\n'},
    {"g.net": "*Vertices 3 1\n*Matrix\n0 2.5\n"},
    {"g.gml": 'graph [ node [ id 1 label "a" ] node [ id 2 ] edge [ source 1 target 2 value 3 ] ]'},
]
WORDS = [
    *(each.encode() for each in " \t\n\r,;|\"'#%\\-+.e{}:\0\x0b\x1c\x85é²٣\u2028\ufeff"),
    *b"NA NULL nan inf -inf \\N 1e+05 1e999 0x10 1,5 2.0 007 -0 1_0 source weight id sep=".split(),
    *(b"", b"\r\n", b'""', b"\xff", b"\xff\xfe", b"\xc3", b"\x81", b"9" * 5000, b"\nc\n", b"\np "),
]
NUMBERS = [
    0,
    1,
    2,
    3,
    -1,
    11,
    100,
    65536,
    *(2**bits + d for bits in (31, 32, 63, 64) for d in (-1, 0)),
]
COLUMNS = [1, 2, 3, 4, 0, -1, "2", "²", "", "source", "target", "weight", "day", "from", "score"]
OPTIONS: dict[str, list[Any]] = {
    "format": list(FORMATS),
    "src": COLUMNS,
    "dst": COLUMNS,
    "weight": COLUMNS,
    "delimiter": [",", ";", "|", "tab", "space", ":", "#", "\\", "'", "^", "]"],
    "encoding": [
        "utf-8",
        "utf-8-sig",
        "utf-16",
        "utf-16-be",
        "utf-32",
        "cp1251",
        "shift_jis",
        "ascii",
    ],
    "skip_rows": [1, 2, 3, 1000],
    "vertices": [[1, 99], ["a"], []],
    "duplicates": ["min", "max", "sum"],
    "id_type": ["integer", "text"],
    "filters": [
        [[column, operator, value]]
        for column in ("source", "weight", "day", "from", "Type", "score")
        for operator, value in [
            *((">=", "2026-01-20"), ("<", 2), ("==", "a"), ("!=", 0.5), (">", 2**70), ("=", None)),
            *(("in", [1, 2]), ("not in", ["a", 1]), ("in", [])),
        ]
    ],
}
PARAMETERS = inspect.signature(gimv.read).parameters
OPTIONS = {name: values for name, values in OPTIONS.items() if name in PARAMETERS}
OPTIONS |= {
    name: [True, False] for name in PARAMETERS if "bool" in str(PARAMETERS[name].annotation)
}
COMPRESSORS: list[Callable[[bytes], bytes]] = [
    lambda data: gzip.compress(data, mtime=0),
    lambda data: bz2.compress(data, 1),
    lambda data: lzma.compress(data, preset=0),
    lambda data: pa.compress(data, "zstd", asbytes=True),
]


def stored_graphs(folder: Path) -> list[Files]:
    found = []
    for ids, directed in (([0, 1, 2], True), ([5, 70, -1], False), (["a", "é", "cc"], True)):
        table = pd.DataFrame({"src": ids, "dst": ids[1:] + ids[:1], "weight": [0.5, 1, 2]})
        for options in ({"unweighted": True}, {"bipartite": True}, {"vertices": [3]}):
            gimv.read(table, directed=directed, **options).save(folder / "g.gimv")
            found.append({"g.gimv": (folder / "g.gimv").read_bytes()})
    return found


def mutated(data: bytes, rng: Random) -> bytes:
    at, lines = rng.randint(0, len(data)), data.splitlines(keepends=True) or [b""]
    line = rng.randrange(len(lines))
    match rng.randrange(10):
        case 0:
            return data[:at] + rng.randbytes(1) + data[at + 1 :]
        case 1:
            return data[:at] + data[at + rng.choice([1, 1, 2, 5, len(data)]) :]
        case 2 | 3:
            word = rng.choice(WORDS)
            return (
                data[:at] + word * rng.choice([1, 1, 1, 2, 70_000 // (len(word) + 1)]) + data[at:]
            )
        case 4 | 5 if fields := list(re.finditer(rb"[\w.-]+", data[:4096])):
            field = rng.choice(fields)
            new = rng.choice(
                [b"%d" % rng.choice(NUMBERS), rng.choice(WORDS), rng.choice(fields)[0]]
            )
            return data[: field.start()] + new + data[field.end() :]
        case 6:
            lines[line] *= rng.choice([0, 2, 300 if len(lines[line]) < 999 else 2])
        case 7:
            other = rng.choice([*rng.choice(TEXTS).values()]).encode().splitlines(keepends=True)
            lines.insert(line, rng.choice(rng.choice([lines, other])))
        case 8 if len(data) < 9999:
            return data.replace(
                rng.choice([b" ", b",", b"\n", b"\t", b'"']), rng.choice(WORDS[:30])
            )
        case 9:
            lines[line:] = lines[line:][::-1]
    return b"".join(lines)


def resealed(data: bytes, rng: Random) -> bytes:
    """A stored graph with a changed array or manifest, and checksums that agree with it."""
    magic, version, _, start, _ = layout.PREAMBLE.unpack_from(data)
    body, manifest = bytearray(data[:start]), json.loads(data[start:])
    if rng.random() < 0.5:
        array = rng.choice([each for each in manifest["arrays"].values() if each["bytes"]])
        first, size = array["offset"], array["bytes"]
        body[first + rng.randrange(size)] = rng.choice([0, 1, 2, 3, 127, 128, 240, 255])
        array["crc32"] = [zlib.crc32(body[first : first + size])]
    else:
        holder = manifest
        while True:
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not (isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.8):
                break
            holder = holder[key]
        odd = [None, True, False, 0.5, float("inf"), "", "text", "range", "int64", "\ud800", [], {}]
        holder[key] = rng.choice(rng.choice([NUMBERS, [*odd, ["a", "a"], [1, 2, 3], 4096, 8192]]))
        if rng.random() < 0.1:
            del holder[key]
    text = json.dumps(manifest).encode()
    version = rng.choice([version] * 9 + [0, 1, 2, 99])
    top = layout.PREAMBLE.pack(magic, version, zlib.crc32(text), start, len(text))
    top += layout.CHECKSUM.pack(zlib.crc32(top))
    return top + body[len(top) :] + text


def wrapped(name: str, data: bytes, rng: Random) -> bytes:
    if rng.random() < 0.3:
        file = io.BytesIO()
        with tarfile.open(fileobj=file, mode="w") as archive:
            for member in [
                f"g/{name}",
                *rng.sample(["README", "g/out.g", "x", "._g"], rng.randrange(3)),
            ]:
                entry = tarfile.TarInfo(member)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
        data = mutated(file.getvalue(), rng) if rng.random() < 0.3 else file.getvalue()
    if rng.random() < 0.8:
        compress, cut = rng.choice(COMPRESSORS), rng.randint(0, len(data))
        data = rng.choice([compress(data), compress(data[:cut]) + compress(data[cut:])])
    return mutated(data, rng) if rng.random() < 0.4 else data


def write_case(folder: Path, stored: list[Files], rng: Random) -> None:
    if rng.random() < 0.15:
        files = {name: resealed(data, rng) for name, data in rng.choice(stored).items()}
        edits = rng.choice([0, 0, 0, 1])
    else:
        files = {name: text.encode() for name, text in rng.choice(TEXTS).items()}
        edits = rng.choice([0, 1, 1, 1, 1, 2, 3, 5])
    source = next(iter(files))
    for name in rng.choices(list(files), k=edits):
        files[name] = mutated(files[name], rng)
    small = sum(map(len, files.values())) < 999
    if rng.random() < 0.08:
        encoding = rng.choice(["utf-16", "utf-32", "utf-8-sig", "cp1252", "utf-16-le"])
        files[source] = files[source].decode(errors="replace").encode(encoding, "replace")
    if rng.random() < 0.15:
        name = rng.choice(list(files))
        files[name] = wrapped(name, files[name], rng)
    if rng.random() < 0.1:
        renamed = "g" + rng.choice(["", ".mtx", ".graph", ".adjlist", ".e", ".csv", ".gz"])
        files[renamed], source = files.pop(source), renamed
    names = rng.sample(sorted(OPTIONS), rng.choice([0, 0, 0, 1, 1, 1, 2, 3]))
    case = {
        "source": "*.csv" if "h.csv" in files else source,
        "options": {name: rng.choice(OPTIONS[name]) for name in names},
        "piece_bytes": rng.choice([None, None, 1, 7, 32]) if small else None,
    }
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, data in (files | {"case.json": json.dumps(case).encode()}).items():
        (folder / name).write_bytes(data)


def check_few_vertices(vertices: int) -> None:
    check_vertex_count(vertices)
    if MOST_VERTICES < vertices <= MAX_VERTICES:
        raise gimv.InputError("too many vertices to fuzz")


def read_case(folder: Path) -> str:
    """What came of it. The graph must not depend on the size of the pieces."""
    case = json.loads((folder / "case.json").read_text())
    options = case["options"]
    if "filters" in options:
        options["filters"] = list(map(tuple, options["filters"]))
    if (folder / "vertices").exists():
        options["vertices"] = folder / "vertices"

    def read() -> tuple[int, int, bool, bool] | None:
        with suppress(gimv.InputError):
            graph = gimv.read(folder / case["source"], **options)
            repr(graph)
            if case["source"].endswith(".gimv"):  # its arrays are checked at their first use
                gimv.components(graph).to_pandas()
            return graph.vertices, graph.edges, graph.directed, graph.weighted
        return None

    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        stack.enter_context(patch.object(numbered, "check_vertex_count", check_few_vertices))
        whole = read()
        if size := case["piece_bytes"]:
            nbytes = sum(each.stat().st_size for each in folder.rglob("*"))
            size = max(size, nbytes // 2000)  # or their fixed cost alone would make it slow
            stack.enter_context(patch.multiple(scanning, PIECE_BYTES=size, PART_BYTES=5 * size))
            if (pieced := read()) and whole and pieced != whole:
                raise AssertionError(f"in pieces it is {pieced}, and whole it is {whole}")
    return "read" if whole else "refused"


def save(case: Path, findings: Path, kind: str, identity: object, report: str) -> None:
    name = f"{kind}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:8]}"
    if not (findings / name).exists():
        shutil.copytree(case, findings / name)
        (findings / name / "traceback").write_text(report, errors="backslashreplace")
        print(f"{findings / name}: {report.strip().splitlines()[-1][:150]!a}", flush=True)


def try_case(case: Path, findings: Path) -> str:
    try:
        for _ in range(2):  # the first time may have compiled something
            started = time.perf_counter()
            outcome = read_case(case)
            if (seconds := time.perf_counter() - started) < SLOW_SECONDS:
                return outcome
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [(Path(frame.filename).name, frame.lineno) for frame in frames[-3:]]
        save(case, findings, type(error).__name__, places, traceback.format_exc())
        return "raised"
    source = json.loads((case / "case.json").read_text())["source"]
    save(case, findings, "slow", (source, outcome), f"it took {seconds:.1f} s")
    return "slow"


def work(scratch: Path, findings: Path, seed: int, deadline: float) -> None:
    """Each case adds a line to the log, so a new process knows where to go on."""
    with (
        gimv.Cluster(devices="cpu", dashboard=False),
        (scratch / "log").open("a", buffering=1) as log,
        (scratch / "fault").open("w") as fault,
    ):
        faulthandler.enable(fault)
        stored = stored_graphs(scratch)
        for index in count(len((scratch / "log").read_text().split())):
            if time.time() > deadline:
                break
            write_case(scratch / "case", stored, Random(f"{seed} {index}"))
            faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True, file=fault)
            print(try_case(scratch / "case", findings), file=log)
        faulthandler.cancel_dump_traceback_later()


def run(findings: Path, minutes: float, seed: int) -> bool:
    findings.mkdir(parents=True, exist_ok=True)
    deadline = time.time() + 60 * minutes
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        command = [sys.executable, __file__, "work", str(findings), f"--seed={seed}"]
        command += [f"--scratch={scratch}", f"--deadline={deadline}"]
        while status := subprocess.run(command, check=False).returncode:
            if not (scratch / "case").exists():
                sys.exit("the fuzzer itself failed")
            report = f"{(scratch / 'fault').read_text()}\nthe process ended with status {status}"
            kind = "hung" if report.startswith("Timeout") else "crashed"
            places = re.findall(r"line \d+ in \w+", report.partition("Current thread")[2] or report)
            save(scratch / "case", findings, kind, (status, places[:3]), report)
            shutil.rmtree(scratch / "case")
            with (scratch / "log").open("a") as log:
                print(kind, file=log)
        counts = Counter((scratch / "log").read_text().split())
    print(f"{counts.total():,} cases:", ", ".join(f"{n:,} {kind}" for kind, n in counts.items()))
    return counts.keys() <= {"read", "refused"}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["run", "replay", "work"], metavar="run|replay")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--deadline", type=float, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.action == "run":
        sys.exit(not run(given.folder, given.minutes, given.seed))
    elif given.action == "work":
        work(given.scratch, given.folder, given.seed, given.deadline)
    else:
        faulthandler.enable()
        with gimv.Cluster(devices="cpu", dashboard=False):
            print(read_case(given.folder))


if __name__ == "__main__":
    main()
