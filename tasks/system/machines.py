"""Telling machines apart, though they may see the same folders."""

import functools
import hashlib
import socket
from pathlib import Path

import psutil

# Any other kind of file system may be mounted on several machines, which share no locks or pages.
UNSHARED = {"tmpfs", "overlay", "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs"}
UNSHARED |= {"apfs", "hfs", "NTFS"}


@functools.cache
def machine() -> str:
    """Equal for processes that share cores, whichever containers they are in."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()


@functools.cache
def suffix(root: Path) -> str:
    """What ends the names of this machine's folders there."""
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    place = root.resolve()
    if next((kinds[each] for each in (place, *place.parents) if each in kinds), "") in UNSHARED:
        return ""
    return f"-on-{hashlib.sha256(machine().encode()).hexdigest()[:12]}"
