"""Prints the requirements of the named parts of an image. Run it beside pyproject.toml."""

import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

SETTINGS = tomllib.loads(Path("pyproject.toml").read_text())
PARTS = {
    "cpu": [*SETTINGS["project"]["dependencies"], "gimv[tls]"],
    "cuda": ["gimv[cu13]"],
    "lab": ["jupyterlab"],
    "build": SETTINGS["build-system"]["requires"],
}


def expanded(requirements: list[str]) -> Iterator[str]:
    """With gimv's extras spelled out: pip would look for gimv itself on PyPI."""
    for requirement in requirements:
        if requirement.startswith("gimv["):
            for extra in requirement.removeprefix("gimv[").removesuffix("]").split(","):
                yield from expanded(SETTINGS["project"]["optional-dependencies"][extra.strip()])
        else:
            yield requirement


for part in sys.argv[1:]:
    print(*expanded(PARTS[part]), sep="\n")
