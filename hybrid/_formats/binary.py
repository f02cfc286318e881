"""Tells the files that are not read line by line from their first bytes."""

import re

from gimv._formats import stored_layout
from gimv._formats.locations import Location
from gimv.tasks.errors import InputError

KINDS = {"parquet": "a Parquet file", "gimv": "a stored graph"}


def kind_of(location: Location, first: bytes) -> str | None:
    if first.startswith(stored_layout.MAGIC):
        return "gimv"
    if first.startswith(b"PAR1") and re.search(rb"[\0\x15]", first[:8]):
        return "parquet"
    if first.startswith(b"PK\x03\x04"):
        raise InputError(
            f"{location.name} is a ZIP archive or a workbook; unpack it or save it as CSV, "
            "or name a file in it as zip://FILE::ARCHIVE"
        )
    return None
