"""Finds the files that a name stands for: a path, a glob, a folder, a URL or standard input."""

import glob
import io
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from gimv._files.urls import StorageOptions, Url, is_remote, is_web, split_query
from gimv.tasks.errors import InputError
from gimv.tasks.messages import warn

COMPRESSED = re.compile(r"\.(gz|bz2|xz|zstd?)$", re.I)
_HIDDEN = re.compile(r"(^|/)[._][^/=]*(/|$)")  # _SUCCESS, .part-0.crc, _temporary/
_PART = re.compile(r"(?:^|/)((?:[^/=]+=[^/]*/)*[^/]*)$")  # day=1/part-0
PROSE = re.compile(r"(readme|licen[cs]e|copying|meta)(\..*)?", re.I)


@dataclass(frozen=True)
class Location:
    name: str  # for messages
    path: str = field(repr=False)  # absolute, or within the URL's file system
    url: Url | None = None
    size: int | None = None
    modified: int | None = None  # None for a pipe or a URL
    member: str | None = None  # of a tarball
    query: str = field(default="", repr=False)  # follows the path in a request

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
                streaming = {"block_size": 0} if is_web(self.path) else {}
                with self.url.connected(afresh=False) as (system, _):
                    file = system.open(self.path + self.query, "rb", **streaming)
                return _Download(self.name, self.url, system, file)
            if self.path == "-":
                return _Borrowed(sys.stdin.buffer)
            return Path(self.path).open("rb")
        except Exception as error:  # standard input may be closed, or not be a file
            raise unreadable(self.name, error) from None

    def is_unchanged(self) -> bool:
        """Whether this process finds the same file."""
        try:
            if self.url:
                with self.url.connected() as (system, _):
                    return bool(system.exists(self.path + self.query))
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
            name = ending.join(self.name.rsplit(self.path[-cut:], 1))
            path = self.path[:-cut] + ending
            if self.url is None and Path(path).is_file():
                return replace(_local(path), name=name)
            if self.url and (found := replace(self, name=name, path=path)).is_unchanged():
                return found
        return None


class _Download(io.RawIOBase):
    """Its failures are the connection's and not the file's, and their messages may hold secrets."""

    def __init__(self, name: str, url: Url, system: Any, file: Any) -> None:
        self._name, self._url, self._file = name, url, file
        self._system = system  # an archive's closes its files when it is collected

    def read(self, size: int = -1, /) -> bytes:
        try:
            with self._url.failing():
                return bytes(self._file.read(size))
        except OSError as error:
            raise InputError(
                f"cannot read {self._name}: the download was cut short ({error.strerror})"
            ) from None

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._file.close()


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
    reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return InputError(f"cannot read {name}: {reason}")


def locate(name: str, storage_options: StorageOptions = None) -> list[Location]:
    """At least one, in order of name."""
    if name == "-":
        return [Location("standard input", name)]
    name = name.removeprefix("file://")
    if is_remote(name):
        return _remote(Url.of(name, storage_options))
    exists = os.path.lexists(name)
    pattern = name if exists else os.path.expanduser(name)  # noqa: PTH111
    matches = [pattern]
    if not exists and glob.has_magic(name):
        matches = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        matches = _unhidden(matches)
    paths = _files(matches, lambda each: Path(each).is_dir(), _within)
    if not paths:
        raise InputError(
            f"cannot read {name}: {'the folder is empty' if exists else 'no file matches'}"
        )
    return [_local(path) for path in paths]


def _unhidden(matches: list[str]) -> list[str]:
    """A glob that matches only hidden files means them."""
    return [each for each in matches if not _HIDDEN.search(Path(each).name)] or matches


def _files(
    matches: list[str], is_folder: Callable[[str], bool], within: Callable[[str], list[str]]
) -> list[str]:
    paths = (path for each in matches for path in (within(each) if is_folder(each) else [each]))
    return list(dict.fromkeys(paths))


def _within(folder: str) -> list[str]:
    def refuse(error: OSError) -> None:
        raise unreadable(error.filename, error)

    walked = os.walk(folder, onerror=refuse, followlinks=True)
    return _parts(folder, [str(Path(root, file)) for root, _, files in walked for file in files])


def _parts(folder: str, paths: list[str]) -> list[str]:
    """A folder's files, less those that describe the data."""
    within = {each: Path(os.path.relpath(each, folder)).as_posix() for each in paths}
    parts = sorted(each for each in paths if not _HIDDEN.search(within[each]))
    if prose := [each for each in parts if PROSE.fullmatch(Path(each).name)]:
        warn(f"{', '.join(prose)}: left out, as holding no edges")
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


def _remote(url: Url) -> list[Location]:
    try:
        with url.connected() as (system, whole):
            path, query = split_query(whole)
            paths = _on_web(system, path, query) if is_web(path) else _in_store(system, path)
    except OSError as error:
        raise unreadable(str(url), error) from None
    if paths is None:
        return [Location(str(url), path, url, query=query)]
    if not paths:
        raise InputError(f"cannot read {url}: no file matches")
    return [
        Location(f"{url} ({_PART.findall(bare)[0]})", bare, url, query=own or query)
        for bare, own in map(split_query, paths)
    ]


def _in_store(system: Any, path: str) -> list[str] | None:
    """The files of a glob or a folder, chosen as local ones are. None if it names one file."""

    def within(folder: str) -> list[str]:
        return _parts(folder, [each for each in system.find(folder) if not each.endswith("/")])

    if glob.has_magic(path) and not system.exists(path):
        found = system.glob(path, detail=True)
        return _files(
            _matched(path, found), lambda each: found[each]["type"] == "directory", within
        )
    is_folder = False
    with suppress(PermissionError):  # one may be allowed to read, and not to list
        is_folder = system.isdir(path)
    return within(path) if is_folder else None


def _on_web(system: Any, path: str, query: str) -> list[str] | None:
    """As `_in_store`, by index pages. fsspec's walk takes a page that fails for an empty one."""
    from fsspec.utils import glob_translate

    def linked(folder: str, depth: float = math.inf) -> Iterator[str]:
        for each in system.ls(folder, detail=False):
            if each != folder and not re.search(r"/\?|/\.\.?/", each):  # a link to the page itself
                yield each
                if each.endswith("/") and depth > 1:
                    yield from linked(each, depth - 1)

    def within(folder: str) -> list[str]:
        return _parts(folder, [each for each in linked(folder) if not each.endswith("/")])

    if "*" not in path:
        return within(path) if path.endswith("/") and not query else None
    root = path[: path.rindex("/", 0, path.index("*")) + 1]
    depth = math.inf if "**" in path else path[len(root) :].count("/") + 1
    pattern = re.compile(glob_translate(unquote(path).rstrip("/")))  # pages have day%3D1 for day=1
    found = (each for each in linked(root, depth) if pattern.match(unquote(each).rstrip("/")))
    found = (each for each in found if each.endswith("/") or not path.endswith("/"))
    return _files(_matched(path, found), lambda each: each.endswith("/"), within)


def _matched(pattern: str, found: Iterable[str]) -> list[str]:
    """A wildcard matches no leading dot."""
    return _unhidden(sorted(each for each in found if each.count("/.") <= pattern.count("/.")))
