"""Says how some files were packed and encoded."""

from collections.abc import Sequence

from gimv._files import text
from gimv._files.head import Head
from gimv._files.text import error_at
from gimv._readers.common.source import Facts
from gimv.tasks.messages import warn


def file_notes(heads: Sequence[Head], facts: dict[str, Facts]) -> list[str]:
    notes = [f"there are {len(heads):,} files"] * (len(heads) > 1)
    if wrapping := dict.fromkeys(each for head in heads for each in head.wrapping):
        notes.append(f"the input is packed with {' and '.join(wrapping)}")
    encodings = dict.fromkeys(head.encoding for head in heads if head.encoding)
    sampled = {head.name: head.encodings for head in heads}
    for name, each in facts.items():
        marks = each.marks | sampled.get(name, {})
        guesses = sorted(mark for mark in each.marks if mark.startswith(text.NOT_UNICODE))
        if not guesses:
            continue
        line = marks[guesses[-1]]
        if "utf-8" in marks:
            raise error_at(
                name,
                max(line, marks["utf-8"]),
                "the file mixes UTF-8 with another encoding; repair it, or pass --encoding",
            )
        if (encoding := guesses[-1].removeprefix(text.NOT_UNICODE).title()) not in encodings:
            encodings[encoding] = None
            warn(
                f"{name}, line {line}: the text is not all UTF-8, so it is read as {encoding}; "
                "--encoding names the right one"
            )
    return notes + [f"the text is read as {encoding}" for encoding in encodings]
