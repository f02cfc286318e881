"""Finds the files that a name stands for: a path, a glob, a folder, a URL or standard input."""

import glob
import os
import re
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from gimv.tasks.errors import InputError

COMPRESSED = re.compile(r"\.(gz|bz2|xz|zstd?)$", re.I)
_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]*://")
_HIDDEN = re.compile(r"(^|/)[._][^/=]*(/|$)")  # _SUCCESS, .part-0.crc, _temporary/
PROSE = re.compile(r"(readme|licen[cs]e|copying|meta)(\..*)?", re.I)


@dataclass(frozen=True)
class Location:
    name: str  # for messages
    path: str  # absolute, or within the URL's file system
    url: str | None = None
    size: int | None = None
    modified: int | None = None  # None for a pipe or a URL
    member: str | None = None  # of a tarball

    @property
    def once(self) -> bool:
        """Whether it is a pipe, which only this process can read, and only once."""
        return self.url is None and self.modified is None

    @property
    def suffix(self) -> str:
        return PurePosixPath(COMPRESSED.sub("", self.member or self.path)).suffix.lower()

    def open(self) -> Any:
        try:
            if self.url:
                streaming = {"block_size": 0} if self.path.startswith("http") else {}
                return _file_system(self.url)[0].open(self.path, "rb", **streaming)
            if self.path == "-":
                return _Borrowed(sys.stdin.buffer)
            return Path(self.path).open("rb")
        except Exception as error:  # each file system has errors of its own
            raise unreadable(self.name, error) from None

    def is_unchanged(self) -> bool:
        """Whether this process finds the same file."""
        try:
            if self.url:
                return bool(_file_system(self.url)[0].exists(self.path))
            status = Path(self.path).stat()
        except Exception:
            return False
        return (status.st_size, status.st_mtime_ns) == (self.size, self.modified)

    def beside(self, suffix: str) -> "Location | None":
        """The file with the same stem and another suffix, compressed alike or not at all."""
        if self.once or self.member or not self.suffix:
            return None
        packing = match[0] if (match := COMPRESSED.search(self.path)) else ""
        cut = len(self.suffix + packing)
        for ending in (suffix + packing, suffix):
            name, path = self.name[:-cut] + ending, self.path[:-cut] + ending
            if self.url is None and Path(path).is_file():
                return replace(_local(path), name=name)
            if self.url and (found := Location(name, path, self.url)).is_unchanged():
                return found
        return None


class _Borrowed:
    """Standard input, which is not ours to close."""

    def __init__(self, file: Any) -> None:
        self.read = file.read

    def close(self) -> None:
        pass


def all_unchanged(locations: Sequence[Location]) -> bool:
    """Of a URL's files, asks only for the first."""
    return all(
        each.is_unchanged() for index, each in enumerate(locations) if not (index and each.url)
    )


def unreadable(name: str, error: Exception) -> InputError:
    reason = getattr(error, "strerror", None)
    if not reason and isinstance(error, FileNotFoundError):  # fsspec's word for any failure
        reason = str(error.__cause__ or "No such file")
    return InputError(f"cannot read {name}: {reason or error or type(error).__name__}")


def is_remote(name: str) -> bool:
    return bool(_URL.match(name)) and not os.path.lexists(name)


def locate(name: str, storage_options: Mapping[str, Any] | None = None) -> list[Location]:
    """At least one, in order of name."""
    if name == "-":
        return [Location("standard input", name)]
    name = name.removeprefix("file://")
    if is_remote(name):
        return _remote(name)
    exists = os.path.lexists(name)
    pattern = name if exists else os.path.expanduser(name)  # noqa: PTH111
    matches = [pattern]
    if not exists and glob.has_magic(name):
        matches = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        matches = [each for each in matches if not _HIDDEN.search(Path(each).name)] or matches
    paths = [
        path for each in matches for path in (_within(each) if Path(each).is_dir() else [each])
    ]
    if not paths:
        raise InputError(
            f"cannot read {name}: {'the folder is empty' if exists else 'no file matches'}"
        )
    return [_local(path) for path in dict.fromkeys(paths)]


def _within(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise unreadable(error.filename, error)

    walked = os.walk(folder, onerror=refuse, followlinks=True)
    return _parts(folder, [str(Path(root, file)) for root, _, files in walked for file in files])


def _parts(folder: str, paths: list[str]) -> list[str]:
    """A folder's files, less those that describe the data."""
    parts = sorted(each for each in paths if not _HIDDEN.search(os.path.relpath(each, folder)))
    if prose := [each for each in parts if PROSE.fullmatch(Path(each).name)]:
        warnings.warn(f"{', '.join(prose)}: left out, as holding no edges", stacklevel=1)
    stems = {each: COMPRESSED.sub("", each) for each in parts if each not in prose}
    edges = [each for each, stem in stems.items() if stem.endswith(".e")]
    if len(edges) == 1:  # Graphalytics keeps vertices, properties and results beside its edges
        graph = stems[edges[0]].removesuffix(".e")
        if all(stem.startswith((f"{graph}.", f"{graph}-")) for stem in stems.values()):
            return edges
    return list(stems)


def _local(path: str) -> Location:
    try:
        status = Path(path).stat()
    except (OSError, ValueError) as error:
        raise unreadable(path, error) from None
    if not Path(path).is_file():
        return Location(path, path)
    real = Path(path).resolve() if path.startswith(("/dev/", "/proc/")) else Path(path).absolute()
    if not real.exists():  # a descriptor of this process, for a file that has no name
        return Location(path, path)
    return Location(path, str(real), None, status.st_size, status.st_mtime_ns)


def _file_system(url: str) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    system, path = url_to_fs(url)
    return system, path


def _remote(url: str) -> list[Location]:
    shown = re.sub(r"(?<=://)[^/@]*@|\?.*=.*", "", url)  # passwords and signatures stay unprinted
    try:
        system, path = _file_system(url)
        web = path.startswith("http")
        if "*" in path.partition("?")[0] or (not web and glob.has_magic(path)):
            paths = [each for each in sorted(system.glob(path)) if not each.endswith("/")]
        elif path.endswith("/") if web else system.isdir(path):
            paths = _parts(path, system.find(path))
        else:
            return [Location(shown, path, url)]
    except Exception as error:
        raise unreadable(shown, error) from None
    if not paths:
        raise InputError(f"cannot read {shown}: no file matches")
    return [Location(f"{shown} ({PurePosixPath(each).name})", each, url) for each in paths]
