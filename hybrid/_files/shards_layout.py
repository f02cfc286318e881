"""The files of a graph stored in shards. Every release must read them as docs/stored.md says."""

import re

from gimv.tasks.arrays import Span

MANIFEST = "gimv-manifest"
VERSION = 1
# The manifest's first line: the version, and the CRC-32 of the JSON that follows.
HEADING = re.compile(rb"gimv-shards ([0-9]{1,9}) ([0-9a-f]{8})\n")
PIECE = re.compile(r"([a-z-]+)-([0-9]+)-([0-9]+)-([0-9a-f]{12})\.bin")
OWN = re.compile(rf"{PIECE.pattern}|{MANIFEST}")
PIECE_BYTES = 32 << 20  # at most: one is read, checked and uploaded whole


def heading(checksum: int) -> bytes:
    return f"gimv-shards {VERSION} {checksum:08x}\n".encode()


def piece_name(array: str, part: Span, token: str) -> str:
    return f"{array}-{part.start}-{part.stop}-{token}.bin"
