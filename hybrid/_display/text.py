"""Users' text and values, for showing."""

SHOWN_ENDS = 4  # of a long path, at each end


def printable(text: str) -> str:
    """Users' text must not reach a terminal as control sequences."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def shortened(text: str, most: int) -> str:
    return printable(text if len(text) <= most else f"{text[: most - 1]}…")


def cell(value: object) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, list):  # a path
        if len(value) > 2 * SHOWN_ENDS + 1:
            value = [
                *value[:SHOWN_ENDS],
                f"({len(value) - 2 * SHOWN_ENDS:,} more)",
                *value[-SHOWN_ENDS:],
            ]
        return " > ".join(map(cell, value))
    return f"{value:.6g}" if isinstance(value, float) else printable(str(value))
