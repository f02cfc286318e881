"""Writes a result as a folder of Parquet parts."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from gimv._files import output
from gimv._files.folders import Folder
from gimv.tasks.arrays import Span

DONE = "_SUCCESS"  # as Spark and Hadoop name it
OWN = re.compile(rf"\.?part-\d+-[0-9a-f]{{12}}\.parquet|{DONE}")


def check_writable(folder: Folder) -> None:
    folder.check_writable(OWN, "a result that gimv wrote")


def write(result: Any, folder: Folder) -> None:
    """The process that has the result writes, if it can see the folder. Else this one does.

    On a disk the parts are hidden until all are there. An object store cannot rename, so there
    only `DONE` says that they are.
    """
    check_writable(folder)
    hidden = "." * isinstance(folder.where, Path)
    with folder.replacing(OWN) as draft:
        is_seen = result._ask(partial(_sees, folder, draft.marker))
        spans = enumerate(result._spans())
        parts = {f"part-{number:05}-{draft.token}.parquet": rows for number, rows in spans}
        if not hidden:
            folder.remove([DONE])
        for name, rows in parts.items():
            part = partial(_write_part, folder, hidden + name, rows)
            if is_seen:
                result._ask(part)
            else:
                part(result)
        if isinstance(folder.where, Path):
            folder.remove([DONE])
            for name in parts:
                (folder.where / f".{name}").rename(folder.where / name)
        draft.kept = parts
    with output.replacing(folder / DONE):
        pass


def _sees(folder: Folder, marker: str, result: Any) -> bool:
    return folder.sees(marker)


def _write_part(folder: Folder, name: str, rows: Span, result: Any) -> None:
    table = result._between(rows)
    with output.replacing(folder / name) as file:
        output.write_parquet([table], file)
