"""Measures the figures of docs/benchmarks.md, and writes them into that page.

    python benchmarks/headline.py                  every section for this kind of machine
    python benchmarks/headline.py table warm       only those
    python benchmarks/headline.py --write          also replace those sections' tables in the page

GIMV_YARDSTICKS names a folder with cupy_pagerank.py and scipy_pagerank.py, and GIMV_GRAPHS one with
real/ graphs. What needs a folder that is not there is left out.
"""

import argparse
import re
import tempfile
import time
import warnings
from pathlib import Path

from sections import cpu, gpu

from gimv.scheduler.cluster.gpus import has_gpu

PAGE = Path(__file__).parent.parent / "docs" / "benchmarks.md"


def by_name(sections):
    return {each.__name__: each for each in sections}


def as_markdown(rows):
    head, *body = rows
    return "".join(f"| {' | '.join(row)} |\n" for row in (head, ["---"] * len(head), *body))


def main():
    known = by_name(gpu.SECTIONS + cpu.SECTIONS)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(known))
    parser.add_argument("--write", action="store_true", help=f"replace the tables in {PAGE.name}")
    given = parser.parse_args()
    if unknown := set(given.sections) - set(known):
        parser.error(f"there is no section {unknown.pop()}")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for name in given.sections or by_name(gpu.SECTIONS if has_gpu() else cpu.SECTIONS):
            started = time.monotonic()
            written = as_markdown(list(known[name](Path(folder))))
            print(
                f"{name}, measured in {time.monotonic() - started:.0f} s\n\n{written}", flush=True
            )
            if given.write:
                marked = rf"(?<=<!-- {name} -->\n)(\|.*\n)*"
                PAGE.write_text(re.sub(marked, written, PAGE.read_text()))


if __name__ == "__main__":
    main()
