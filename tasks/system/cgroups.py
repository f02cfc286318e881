"""The limits that Linux's control groups put on this process."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gimv.tasks.system.os_calls import resident_limit

UNLIMITED = 2**62  # for no limit, version 1 gives nearly twice this


def _groups(controller: str, root: Path) -> Iterator[tuple[Path, bool]]:
    """The folder of this process's group and of each above it, and whether it is of version 1."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount = controller if controllers else ""
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):  # in a container, the top one is the container's
            yield root / "sys/fs/cgroup" / mount / level, bool(controllers)


def read_limits(
    controller: str, version_1: Sequence[str], version_2: Sequence[str], root: Path = Path("/")
) -> Iterator[list[int]]:
    """The numbers in those files, for this process's group and each one above it that has any."""
    for folder, is_version_1 in _groups(controller, root):
        files = version_1 if is_version_1 else version_2
        with suppress(OSError, ValueError):  # ValueError: the limit is "max"
            yield [int(word) for file in files for word in (folder / file).read_text().split()]


@functools.cache
def memory_limit() -> int:
    """As `distributed.system` finds it, which takes half a second to import."""
    found = [
        *read_limits("memory", ["memory.limit_in_bytes"], ["memory.max"]),
        *read_limits("memory", ["memory.soft_limit_in_bytes"], ["memory.high"]),
        [resident_limit()],
    ]
    return min((limit for [limit] in found if limit > 0), default=2**63)


def memory_left(root: Path = Path("/")) -> int:
    """Under the tightest hard limit. Cached files count as free, and shared memory does not."""
    left = UNLIMITED
    for folder, is_version_1, limit in _memory_limits(root):
        usage, prefix = (
            ("memory.usage_in_bytes", "total_") if is_version_1 else ("memory.current", "")
        )
        with suppress(OSError, ValueError, KeyError):
            stat = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
            cached = int(stat[f"{prefix}active_file"]) + int(stat[f"{prefix}inactive_file"])
            left = min(left, limit - int((folder / usage).read_text()) + cached)
    return max(left, 0)


@functools.cache
def _memory_limits(root: Path) -> list[tuple[Path, bool, int]]:
    found = []
    for folder, is_version_1 in _groups("memory", root):
        with suppress(OSError, ValueError):
            file = folder / ("memory.limit_in_bytes" if is_version_1 else "memory.max")
            if (limit := int(file.read_text())) < UNLIMITED:
                found.append((folder, is_version_1, limit))
    return found
