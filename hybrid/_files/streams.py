"""A file's bytes, with any compression and tarball taken off. Both are found from the content."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa

from gimv._files.locations import COMPRESSED, PROSE, Location, unreadable
from gimv.tasks.errors import GimvError, InputError

HEAD_BYTES = 512
DRAINED_BYTES = 1 << 20
PACKED_BYTES = 1 << 16
CHECK_SECONDS = 5.0  # spent looking for damage, before a bad line is reported as it is
PADDING = b"\0\r\n"
_MAGICS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
}
_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gzip": gzip.open,  # as fsspec does; Arrow refuses the zeros that tar pads with
    "bz2": lambda file: _EveryStream(file, bz2.BZ2Decompressor),
    "xz": lambda file: _EveryStream(file, lzma.LZMADecompressor),
    "zstd": partial(pa.CompressedInputStream, compression="zstd"),
}
_GRAPH_MEMBER = re.compile(r"(.*/)?([^/]+)/(\2\.mtx|out\.\2[^/]*)")  # SuiteSparse's, and KONECT's
# Follows a file's name in an error that garbled text may have caused.
_BAD_LINE = r"( \(.*\))?, line \d+: (?!the file is damaged|.*blank lines)"


class DamageError(Exception):
    """The bytes end, or stop making sense, too soon."""


class Stream(io.RawIOBase):
    """Reads are whole, as a file's are. ``head`` shows the first bytes without using them up."""

    def __init__(self, file: Any, wrapping: tuple[str, ...] = ()) -> None:
        self.wrapping = wrapping
        self._file, self._held = file, b""
        self.head = self._held = self.read(HEAD_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        parts, self._held = [self._held[:size]], self._held[size:]
        missing = size - len(parts[0])
        with _reading():
            while missing and (data := self._file.read(missing)):
                parts.append(data)
                missing -= len(data)
        return parts[-1] if len(parts) == 2 and not parts[0] else b"".join(parts)


class _EveryStream(io.RawIOBase):
    """Sees that a library's decompressor is given each stream of a file, as pbzip2 or `cat` joins.

    No library's file reader will do. fsspec's are `bz2.open` and `lzma.open`, which take padding
    between streams, or damage early in a later one, for the end of the file, and so would give part
    of a graph without a word. Arrow has no xz, and refuses bz2 that is padded.
    """

    def __init__(self, file: Stream, new_codec: Callable[[], Any]) -> None:
        self._file, self._new_codec, self._codec = file, new_codec, new_codec()

    def read(self, size: int = -1, /) -> bytes:
        unpacked = b""
        while not unpacked:
            data = b""
            if self._codec.eof:
                data = self._codec.unused_data
                while not (data := data.lstrip(PADDING)):
                    if not (data := self._file.read(PACKED_BYTES)):
                        return b""
                self._codec = self._new_codec()
            elif self._codec.needs_input and not (data := self._file.read(PACKED_BYTES)):
                raise DamageError("it ends within a compressed stream")
            unpacked = self._codec.decompress(data, size)
        return unpacked


class _Member:
    """At its end it reads on to the tarball's, where the checksum is."""

    def __init__(self, file: Any, outer: Stream) -> None:
        self._file, self._outer = file, outer

    def read(self, size: int) -> bytes:
        data: bytes = self._file.read(size)
        while not data and self._outer.read(DRAINED_BYTES):
            pass
        return data


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (DamageError, GimvError, MemoryError):
        raise
    except Exception as error:  # each codec and file system has errors of its own
        raise DamageError(str(error) or type(error).__name__) from None


@contextmanager
def open_stream(location: Location) -> Iterator[Stream]:
    with ExitStack() as stack:
        outer = stream = _decompressed(location, stack)
        if location.member:
            with _reading():
                archive = stack.enter_context(tarfile.open(fileobj=outer, mode="r|"))
                entry = next(each for each in archive if each.name == location.member)
            stream = Stream(_Member(archive.extractfile(entry), outer), (*outer.wrapping, "tar"))
        yield stream


def is_tarball(stream: Stream) -> bool:
    return stream.head[257:262] == b"ustar" and b"\0" in stream.head


def find_member(location: Location) -> Location:
    """The graph in a tarball: the file that SuiteSparse or KONECT names so, or the only one."""
    if location.once:
        raise InputError(f"{location.name} is a tarball; give its path, or unpack it")
    names: list[str] = []
    try:
        with (
            open_stream(location) as stream,
            _reading(),
            tarfile.open(fileobj=stream, mode="r|") as archive,
        ):
            for entry in archive:
                if entry.isfile() and _GRAPH_MEMBER.fullmatch(entry.name):
                    names = [entry.name]
                    break
                if entry.isfile() and not re.search(r"(^|/)\._", entry.name):
                    names.append(entry.name)
    except DamageError as error:
        raise damaged(location, error) from None
    names = [name for name in names if not PROSE.fullmatch(PurePosixPath(name).name)]
    names = [name for name in names if PurePosixPath(name).name.startswith("out.")] or names
    if len(names) != 1:
        raise InputError(
            f"{location.name} holds {len(names)} files ({', '.join(names[:5])}), and none is named "
            "as SuiteSparse or KONECT names a graph; unpack it and choose"
        )
    return replace(location, name=f"{location.name} ({names[0]})", member=names[0])


def damaged(location: Location, error: object) -> InputError:
    cause = " ".join(str(error).split())
    return InputError(f"{location.name}: the file is damaged or cut short ({cause})")


@contextmanager
def suspecting_damage(locations: Sequence[Location]) -> Iterator[None]:
    """Damage garbles compressed text long before the checksum, so a bad line has that checked."""
    try:
        yield
    except InputError as error:
        for location in locations:
            if not location.once and re.match(re.escape(location.name) + _BAD_LINE, str(error)):
                _look_for_damage(location, error)
        raise


def _look_for_damage(location: Location, error: InputError) -> None:
    end = time.monotonic() + CHECK_SECONDS
    try:
        with open_stream(location) as stream:
            if not stream.wrapping and COMPRESSED.search(location.path) and b"\0" in stream.head:
                raise DamageError("it does not start as a compressed file does")
            while stream.wrapping and stream.read(DRAINED_BYTES):
                if time.monotonic() > end:
                    raise InputError(
                        f"{error}. If that line should be sound, test the file with "
                        f"`{stream.wrapping[0].replace('bz2', 'bzip2')} -t`: it may be damaged"
                    ) from None
    except DamageError as damage:
        raise damaged(location, damage) from None


def _decompressed(location: Location, stack: ExitStack) -> Stream:
    try:
        stream = Stream(stack.enter_context(closing(location.open())))
    except DamageError as error:
        raise unreadable(location.name, error) from None
    for name, magic in _MAGICS.items():
        if re.match(magic, stream.head):
            return Stream(stack.enter_context(_DECOMPRESSORS[name](stream)), (name,))
    return stream
