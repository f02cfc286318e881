"""Says how some files were packed and encoded."""

from collections.abc import Sequence

from gimv._formats import text
from gimv._formats.head import Head
from gimv._formats.source import Facts
from gimv._formats.text import error_at


def file_notes(heads: Sequence[Head], facts: dict[str, Facts]) -> list[str]:
    notes = [f"there are {len(heads):,} files"] * (len(heads) > 1)
    if wrapping := dict.fromkeys(each for head in heads for each in head.wrapping):
        notes.append(f"the input is packed with {' and '.join(wrapping)}")
    encodings = dict.fromkeys(head.encoding for head in heads if head.encoding)
    for name, each in facts.items():
        if line := each.marks.get("cp1252"):
            if "utf-8" in each.marks:
                raise error_at(name, max(line, each.marks["utf-8"]), text.MIXED)
            encodings["Windows-1252, being no UTF-8 (--encoding names another)"] = None
    return notes + [f"the text is read as {encoding}" for encoding in encodings]
