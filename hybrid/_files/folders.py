"""A folder of files that workers write, on a disk or an object store."""

import os
import posixpath
import re
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from gimv._files import output, uploads
from gimv._files.urls import StorageOptions, Url, shown
from gimv.tasks.errors import InputError, RunError
from gimv.tasks.system.atomic_files import draft_name

_MARKER = re.compile(r"\.gimv-[0-9a-f]{12}")


def names_a_folder(path: str, but: Collection[str]) -> bool:
    """It ends in a slash, or is a folder already and is not named like a file.

    A name with a suffix in ``but`` asks for another format than the folder's, so it is a file.
    """
    if output.suffix_of(path) in but:
        return False
    is_bare = not output.suffix_of(path) and Path(path.removeprefix("file://") or "\0").is_dir()
    return shown(path).endswith(("/", os.sep)) or is_bare


@dataclass
class Draft:
    """One attempt to fill a folder."""

    token: str = field(default_factory=lambda: uuid.uuid4().hex[:12])  # in its files' names
    kept: Collection[str] = ()  # the writer ends by naming those that are to stay

    @property
    def marker(self) -> str:
        """A file by which a worker can tell that it sees the same folder."""
        return f".gimv-{self.token}"


@dataclass(frozen=True)
class Folder:
    """What goes wrong is an `OSError`, unless a method says otherwise."""

    where: Path | Url  # absolute, because a worker has another working folder
    name: str  # for messages

    @classmethod
    def of(cls, path: str, storage_options: StorageOptions = None) -> "Folder":
        where = output.destination(path, storage_options)
        return cls(where if isinstance(where, Url) else Path(where).absolute(), shown(path))

    def __truediv__(self, name: str) -> str | Url:
        return self.where / name if isinstance(self.where, Url) else str(self.where / name)

    def show(self, name: str) -> str:
        return posixpath.join(self.name, name)

    def would_hold(self, path: str) -> bool:
        if isinstance(self.where, Path):
            return Path(path.removeprefix("file://")).resolve().parent == self.where.resolve()
        return posixpath.dirname(shown(path)) == self.name.rstrip("/")

    def names(self) -> list[str]:
        if isinstance(self.where, Path):
            return [each.name for each in self.where.iterdir()] if self.where.exists() else []
        with self.where.connected() as (system, path):
            listed = system.ls(path, detail=False) if system.exists(path) else []
        inside = (each.rstrip("/") for each in listed if each.strip("/") != path.strip("/"))
        return [posixpath.basename(each) for each in inside]

    def read(self, name: str) -> bytes:
        return (self.where / name).read_bytes()

    def sees(self, name: str) -> bool:
        """Whether this process finds that file. A worker may have another disk, or no keys."""
        try:
            return (self.where / name).exists()
        except OSError:
            return False

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(OSError):
                (self.where / name).unlink()

    def check_writable(self, own: re.Pattern[str], what: str) -> None:
        """Raises an `InputError` now, and not after the work. Only ``own`` files are replaced."""
        try:
            if isinstance(self.where, Path) and self.where.is_file():
                raise InputError(f"cannot write {self.name}: it is a file")
            others = [name for name in self.names() if name[0] != "." and not own.fullmatch(name)]
            if others:
                raise InputError(
                    f"cannot write {self.name}: it holds {min(others)}, which is no part of "
                    f"{what}; name a new or an empty folder"
                )
            if isinstance(self.where, Url):
                uploads.probe(self.where / draft_name())
            elif problem := output.obstacle(
                str(self / "part" if self.where.exists() else self.where)
            ):
                raise InputError(f"cannot write {self.name}: {problem}")
        except OSError as error:
            raise InputError(f"cannot write {self.name}: {error.strerror or error}") from None

    @contextmanager
    def replacing(self, own: re.Pattern[str]) -> Iterator[Draft]:
        """After a failure the new files are removed, and otherwise all the other ``own`` ones.

        It raises a `RunError` in place of an `OSError`.
        """
        draft, made = Draft(), None
        try:
            if isinstance(self.where, Path) and not self.where.exists():
                (made := self.where).mkdir()
            with output.replacing(self / draft.marker) as file:
                file.write(b"\n")
            yield draft
        except BaseException as error:
            with suppress(OSError):
                self.remove(name for name in self.names() if draft.token in name)
                if made:
                    made.rmdir()
            if isinstance(error, OSError):
                raise RunError(f"cannot write {self.name}: {error.strerror or error}") from None
            raise
        self.remove([draft.marker])
        with suppress(OSError):
            stale = (
                each for each in self.names() if own.fullmatch(each) or _MARKER.fullmatch(each)
            )
            self.remove(name for name in stale if name not in draft.kept)
