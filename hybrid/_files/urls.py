"""An fsspec URL with its options, and how to speak of it without giving away a secret."""

import errno
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, unquote

from gimv.tasks.errors import InputError

StorageOptions = Mapping[str, Any] | None
STALL_SECONDS = 120.0  # of silence from a web server
_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]*://")
_USER = re.compile(r"(?<=://)(?:[^/?\s]*|[^/?:\s]*:(?!\d*/)[^?]*?[^/?]*)@")
_defaults: ContextVar[StorageOptions] = ContextVar("storage_options", default=None)


@dataclass(frozen=True, repr=False)
class Url:
    """Its `str` is safe to print. As with a `Path`, what goes wrong is an `OSError`."""

    text: str
    options: Mapping[str, Any] = field(hash=False)

    @classmethod
    def of(cls, text: str, options: StorageOptions) -> "Url":
        options = _defaults.get() if options is None else options
        if not isinstance(options, Mapping | None):
            raise InputError(f"storage_options must be a mapping, not a {type(options).__name__}")
        return cls(text, dict(options or {}))

    def __repr__(self) -> str:
        return shown(self.text)

    def __truediv__(self, name: str) -> "Url":
        return replace(self, text=f"{self.text.removesuffix('/')}/{name}")

    @contextmanager
    def connected(self, *, afresh: bool = True) -> Iterator[tuple[Any, str]]:
        """Its file system, and its path there. ``afresh`` forgets what has been listed."""
        from fsspec.core import url_to_fs

        with self.failing():
            system, path = url_to_fs(self.text, **self._arguments())
            if afresh:
                system.invalidate_cache()
            yield system, path

    @contextmanager
    def failing(self) -> Iterator[None]:
        try:
            yield
        except (MemoryError, Warning):
            raise
        except Exception as error:  # each file system has errors of its own
            raise OSError(errno.EIO, self._reason(error)) from None

    def exists(self) -> bool:
        with self.connected() as (system, path):
            return bool(system.exists(path))

    def read_bytes(self) -> bytes:
        with self.connected() as (system, path):
            return bytes(system.cat_file(path))

    def unlink(self) -> None:
        with self.connected() as (system, path):
            system.rm_file(path)

    def _arguments(self) -> dict[str, Any]:
        """Options under a protocol's name are for that protocol alone."""
        from fsspec import available_protocols

        links = split_query(self.text)[0].split("::")
        protocols = [link.partition("://")[0] for link in links]
        grouped = {
            name
            for name in available_protocols()
            if isinstance(self.options.get(name), Mapping) or name in protocols
        }
        arguments = {key: value for key, value in self.options.items() if key not in grouped}
        for name in grouped.intersection(protocols):
            arguments[name] = dict(self.options.get(name, {}))  # fsspec changes what it is given
            if name in ("http", "https"):
                # A signature is of the URL as written, which aiohttp would otherwise tidy.
                exact = "?" in self.text and bool(re.fullmatch("[!-~]+", self.text))
                arguments[name] = {"get_client": _web_session, "encoded": exact, **arguments[name]}
        return arguments

    def _reason(self, error: BaseException) -> str:
        if isinstance(error, FileNotFoundError):  # over HTTP, fsspec's word for any failure
            error = error.__cause__ or error
        if isinstance(error, ImportError) and re.search(r"\bs3a?://", self.text):
            return "S3 needs s3fs: pip install 'gimv[s3]'"
        if isinstance(error, TimeoutError):
            return "the server stopped answering"
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        if isinstance(error, FileNotFoundError) and " " not in reason:  # it is only the path
            return "No such file"
        if isinstance(error, TypeError) and "keyword" in reason:
            reason += "; put a storage option under the name of its protocol, as in s3.anon=true"
        reason = reason.replace(self.text, str(self))
        for secret in sorted(self._secrets(), key=len, reverse=True):
            reason = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "***", reason)
        return re.sub(r"\?[^\s'\"]+", "", _USER.sub("", reason))  # as of a redirect, or a proxy

    def _secrets(self) -> set[str]:
        passwords = (user[:-1].partition(":")[2] for user in _USER.findall(self.text))
        secrets = {*passwords, split_query(self.text)[1][1:], *_values(self.options)} - {""}
        forms = (str, quote, unquote, lambda text: repr(text)[1:-1])
        return {form(secret) for secret in secrets for form in forms}


@contextmanager
def default_options(options: StorageOptions) -> Iterator[None]:
    """For each URL that is given none, as a command's apply to every file that it names."""
    token = _defaults.set(_defaults.get() if options is None else options)
    try:
        yield
    finally:
        _defaults.reset(token)


def is_url(name: str) -> bool:
    """Of somewhere other than this machine's files."""
    return bool(_URL.match(name)) and not name.startswith("file://")


def is_remote(name: str) -> bool:
    return is_url(name) and not os.path.lexists(name)


def is_web(path: str) -> bool:
    return path.startswith(("http://", "https://"))


def split_query(url: str) -> tuple[str, str]:
    """Off the web, a ``?`` that starts no ``key=`` is a glob's."""
    match = re.search(r"https?://[^?#]*(?=[?#])|(?=\?[\w.%-]+=[^*]*$)", url)
    return (url[: match.end()], url[match.end() :]) if match else (url, "")


def shown(name: str) -> str:
    """A path as it is, and a URL less its user, its password and its query."""
    return split_query(_USER.sub("", name))[0] if is_url(name) else name


def _values(options: Any) -> Iterator[str]:
    if isinstance(options, Mapping | list | tuple):
        for each in options.values() if isinstance(options, Mapping) else options:
            yield from _values(each)
    elif not isinstance(options, bool | None):
        yield options.decode(errors="replace") if isinstance(options, bytes) else str(options)


async def _web_session(**options: Any) -> Any:
    """By itself, aiohttp ignores the proxy variables and allows a download five minutes in all."""
    import aiohttp

    timeout = options.pop("timeout", STALL_SECONDS)
    if not isinstance(timeout, aiohttp.ClientTimeout):
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=timeout, sock_read=timeout)
    return aiohttp.ClientSession(**{"trust_env": True, "timeout": timeout, **options})
