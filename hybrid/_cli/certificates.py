"""`gimv certificates`: a folder of certificates for Dask's mutual TLS."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from gimv.scheduler.cluster import tls
from gimv.tasks.errors import InputError

MOST_DAYS = 36_500


def write_certificates(
    folder: str | os.PathLike[str], *, days: int = tls.DAYS
) -> dict[str, str | bool]:
    """Make ``folder``, whole or not at all, and return the Dask settings that use it."""
    target = Path(folder).absolute()
    if not 1 <= days <= MOST_DAYS:
        raise InputError(f"days must be from 1 to {MOST_DAYS}, not {days}")
    if os.path.lexists(target):
        raise InputError(f"{target} already exists. Name a new folder for the certificates.")
    if not find_spec("cryptography"):
        raise InputError("making certificates needs cryptography: install gimv with its tls extra")
    files = tls.issue(days)
    try:
        _write_folder(target, files)
    except OSError as error:
        raise InputError(f"cannot write certificates to {target}: {error.strerror}") from None
    paths = {name: str(target / name) for name in files}
    return {"distributed.comm.require-encryption": True, **tls.settings(paths)}


def as_exports(settings: Mapping[str, object]) -> str:
    """Dask settings as lines for a POSIX shell."""
    return "\n".join(
        f"export DASK_{key.upper().replace('.', '__').replace('-', '_')}={shlex.quote(str(value))}"
        for key, value in settings.items()
    )


def _write_folder(target: Path, files: Mapping[str, str]) -> None:
    draft = Path(tempfile.mkdtemp(prefix=".gimv-certificates-", dir=target.parent))
    try:
        for name, text in files.items():
            (draft / name).touch(0o600 if name.endswith(".key") else 0o644)
            with (draft / name).open("w") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        draft.rename(target)  # fails if anything but an empty folder has appeared there meanwhile
    finally:
        shutil.rmtree(draft, ignore_errors=True)
