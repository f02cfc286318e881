"""The bytes of a ``.gimv`` file. Every release must read them as docs/stored.md describes."""

import struct
import zlib

from gimv.tasks.arrays import HostArray

MAGIC = b"\x89GIMV\r\n\x1a"  # changed by any transfer that treats the file as text
VERSION = 2
ONE_SIDED_VERSION = 1  # all that a graph needs unless it is bipartite, and older releases read it
# The magic, the version, the manifest's CRC-32, its start and its size; then the CRC-32 of those.
PREAMBLE = struct.Struct("<8sIIQQ")
CHECKSUM = struct.Struct("<I")
ALIGNMENT = 4096  # of each array
BLOCK_BYTES = 16 << 20  # of an array, for each checksum


def checksum(block: HostArray) -> int:
    return zlib.crc32(block.data)
