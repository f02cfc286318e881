"""The limits that Linux's control groups put on this process."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gimv.tasks.system.os_calls import resident_limit


def read_limits(
    controller: str, version_1: Sequence[str], version_2: Sequence[str], root: Path = Path("/")
) -> Iterator[list[int]]:
    """The numbers in those files, for this process's group and each one above it that has any."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, group = membership.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount, files = (controller, version_1) if controllers else ("", version_2)
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):  # in a container, the top one is the container's
            folder = root / "sys/fs/cgroup" / mount / level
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
