"""Writes to a URL, whole or not at all."""

import errno
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from gimv._files.urls import Url, is_web, split_query
from gimv.tasks.system.atomic_files import draft_name
from gimv.tasks.system.scratch import temporary_file

# Here an object appears only once all of it has come. Elsewhere a draft is renamed.
OBJECT_STORES = {"s3", "gs", "gcs", "abfs", "az", "oss"}


def probe(url: Url) -> None:
    """Raises the `OSError` that writing would. Only a write can tell, so it makes a small one."""
    with url.connected() as (system, path), temporary_file() as (spool, local):
        if is_web(path):
            raise OSError(errno.EROFS, "HTTP is only for reading")
        if split_query(url.text)[1]:
            raise OSError(errno.EINVAL, "a URL to write to cannot have a query")
        with suppress(PermissionError):  # one may be allowed to write, and not to list
            if url.text.endswith("/") or system.isdir(path):
                raise OSError(errno.EISDIR, "it is a folder")
        spool.write(b"\0")
        with _draft(system, path) as draft:
            _put(system, spool, local, draft)


@contextmanager
def uploading(url: Url) -> Iterator[IO[bytes]]:
    """A local file, in which a writer can seek. It is sent only if the writer succeeds."""
    with temporary_file() as (spool, local):
        yield spool
        with url.connected() as (system, path):
            if _is_object_store(system):
                _put(system, spool, local, path)
            else:
                with _draft(system, path) as draft:
                    _put(system, spool, local, draft)
                    system.mv(draft, path)


@contextmanager
def _draft(system: Any, path: str) -> Iterator[str]:
    folder = posixpath.dirname(path)
    if folder and not _is_object_store(system):  # where it would make a bucket
        system.makedirs(folder, exist_ok=True)
    draft = posixpath.join(folder, draft_name())
    try:
        yield draft
    finally:
        with suppress(Exception):
            system.rm_file(draft)


def _put(system: Any, spool: IO[bytes], local: str, path: str) -> None:
    spool.flush()
    spool.seek(0)
    system.put_file(local, path)


def _is_object_store(system: Any) -> bool:
    protocols = [system.protocol] if isinstance(system.protocol, str) else system.protocol
    return not OBJECT_STORES.isdisjoint(protocols)
