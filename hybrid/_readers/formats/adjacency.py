"""Reads adjacency lists: on each line a vertex, and then its neighbours."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from gimv._files import text
from gimv._files.head import Head
from gimv._files.text import LineError
from gimv._readers.common.source import ASSUMED, Facts, Reading, Request, Shape, Source
from gimv._readers.common.values import parse_ids
from gimv._readers.delimited import scanning
from gimv._readers.delimited.scanning import Add, Body, Parser
from gimv._readers.delimited.tokens import Tokens
from gimv.tasks.arrow import pc
from gimv.tasks.building.batches import Batch


@dataclass(frozen=True)
class _Lists(Parser):
    delimiter: str | None
    lead: str | None  # what follows the vertex, if not the delimiter: "1: 2 3" or "1<TAB>2,3"

    longest: ClassVar[int] = text.MAX_LINE_BYTES

    def parse(self, data: bytes, add: Add) -> Facts:
        data, marks = text.decode(data)
        if (place := data.find(b'"')) >= 0:
            raise LineError(text.line_at(data, place), "an adjacency list cannot have quotes")
        if self.lead:
            lead, delimiter = self.lead.encode(), (self.delimiter or " ").encode()
            data = b"\n".join(line.replace(lead, delimiter, 1) for line in data.split(b"\n"))
        tokens = Tokens(data, self.delimiter)
        comments = tokens.starting_with(b"#%")
        line_of = np.repeat(np.arange(tokens.lines), tokens.counts)
        places = np.flatnonzero(~comments[line_of])
        if (plain := tokens.plain(places)) is not None:
            ids = pa.array(plain)
        else:
            ids = pc.ascii_trim(tokens.text(places), " \t")
            filled = pc.binary_length(ids).to_numpy() > 0  # a spreadsheet pads its short rows
            ids, places = parse_ids(ids.filter(filled), "vertex"), places[filled]
        lines = line_of[places]
        leads = np.diff(lines, prepend=-1) > 0
        if (headless := leads & (places != tokens.firsts[lines])).any():
            raise LineError(lines[headless.argmax()] + 1, "the vertex is missing")
        vertices = ids.filter(leads)
        add(Batch(vertices))
        add(Batch(vertices.take((leads.cumsum() - 1)[~leads]), ids.filter(~leads)))
        return Facts(tokens.lines, marks=marks)


def read(heads: Sequence[Head], request: Request) -> Source:
    request.refuse("an adjacency list", but=("vertices", "delimiter"))
    rows = [line.text for line in heads[0].rows]
    delimiter = (request.delimiter or _find_delimiter(rows)).strip(" ") or None
    parser = _Lists(delimiter, _find_lead(rows, delimiter))
    return Source(
        scanning.parts_of([Body(head, head.start, parser) for head in heads]),
        lambda _: Shape(Reading("adjlist", ASSUMED), directed=True),
        sum(head.text_bytes for head in heads) // 8,
        scanning.visible(heads),
    )


def _find_delimiter(rows: list[str]) -> str:
    for mark in ",;":
        if any(mark in row for row in rows):
            return mark
    spaced_vertex = any(
        "\t" in row and re.search(r"[^\s\d] ++\S", row.partition("\t")[0]) for row in rows
    )
    return "\t" if spaced_vertex else " "


def _find_lead(rows: list[str], delimiter: str | None) -> str | None:
    if rows and all(re.match(r"[^:]+:(\s|$)|\s*\d+:[\d\s,;]*$", row) for row in rows):
        return ":"
    firsts = [row.split(delimiter)[0].strip() for row in rows] if delimiter else []
    if any("\t" in first for first in firsts):
        return "\t"
    return " " if any(re.fullmatch(r"\d+ +\d+", first) for first in firsts) else None
