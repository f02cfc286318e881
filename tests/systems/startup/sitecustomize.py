"""Makes Linux look to gimv like the system that SIMULATED_SYSTEM names: darwin or win32.

With this folder on PYTHONPATH, Python runs it at start, so gimv's own subprocesses get it too.
Only gimv is deceived, because its dependencies are built for Linux.
"""

import builtins
import ctypes
import errno
import mmap
import os
import sys
import sysconfig
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from types import ModuleType

SYSTEM = os.environ["SIMULATED_SYSTEM"]
FIRST_PROCESS = int(os.environ.setdefault("SIMULATED_FIRST_PROCESS", str(os.getpid())))
WINDOWS = SYSTEM == "win32"
STANDARD_LIBRARY = sysconfig.get_path("stdlib")

ONLY_LINUX = {
    "os": "posix_f* sched_* memfd_create O_DIRECT O_TMPFILE O_PATH preadv pwritev fdatasync",
    "mmap": "MADV_HUGEPAGE MAP_POPULATE",
    "socket": "AF_UNIX",
}
ONLY_UNIX = {
    "os": "pread pwrite get*uid get*gid fork register_at_fork killpg setsid mkfifo statvfs sysconf "
    "uname O_DIRECTORY O_NOFOLLOW O_CLOEXEC O_NONBLOCK",
    "mmap": "MADV_* MAP_* PROT_*",
    "signal": "SIGKILL SIGHUP SIGPIPE SIGALRM SIGUSR* pthread_*",
}
MISSING_MODULES = {"fcntl", "resource", "pwd", "grp", "termios"} if WINDOWS else set()
MISSING_FOLDERS = ("/proc", "/sys", "/dev/shm", *["/dev/fd"] * WINDOWS)
LIBRARIES = {"ucrtbase": "libm.so.6"} if WINDOWS else {None: None}


def load_library(name, **options):
    if name not in LIBRARIES:
        raise OSError(f"there is no library {name}") if name else TypeError("it needs a name")
    return ctypes.CDLL(LIBRARIES[name], **options)


def map_as_windows(descriptor, length, *, access=mmap.ACCESS_DEFAULT):
    return mmap.mmap(descriptor, length, access=access)


REPLACED = {("sys", "platform"): SYSTEM, ("ctypes", "CDLL"): load_library}
if WINDOWS:
    REPLACED["mmap", "mmap"] = map_as_windows


class Disguised(ModuleType):
    def __getattr__(self, name):
        module = self.__name__
        missing = f"{ONLY_LINUX.get(module, '')} {ONLY_UNIX.get(module, '') * WINDOWS}"
        if any(fnmatchcase(name, pattern) for pattern in missing.split()):
            raise AttributeError(f"{SYSTEM} has no {module}.{name}")
        return REPLACED.get((module, name)) or getattr(sys.modules[module], name)


def is_gimv(scope):
    if "__name__" not in scope:  # `gimv doctor` sends its survey as text
        return "process can say of itself" in (scope.get("__doc__") or "")
    return (scope.get("__package__") or "").partition(".")[0] == "gimv"


def disguising_import(name, globals=None, locals=None, fromlist=(), level=0, *, real=__import__):
    if globals and is_gimv(globals):
        if name in MISSING_MODULES:
            raise ModuleNotFoundError(f"{SYSTEM} has no module {name}")
        if name in ("sys", "ctypes", *ONLY_LINUX, *ONLY_UNIX):
            real(name)
            return Disguised(name)
    return real(name, globals, locals, fromlist, level)


def is_called_by_gimv():
    """Directly or through the standard library, whose temporary files work everywhere."""
    frame = sys._getframe(1).f_back
    while frame:
        file = frame.f_code.co_filename
        if frame.f_globals.get("__name__") == "tempfile":
            return False
        if "site-packages" in file or not file.startswith((STANDARD_LIBRARY, "<frozen")):
            return is_gimv(frame.f_globals)
        frame = frame.f_back
    return False


def real_path(path, folder=None):
    if isinstance(path, int):
        return os.path.realpath(f"/proc/self/fd/{path}")
    within = "" if folder in (None, -1) else real_path(folder)
    return os.path.realpath(Path(within, os.fsdecode(path)))


def family(process):
    yield process
    for listing in Path(f"/proc/{process}/task").glob("*/children"):
        with suppress(OSError):
            for child in listing.read_text().split():
                yield from family(child)


def refuse_if_used(path, *, mapped_only=False):
    for process in family(FIRST_PROCESS):
        used = False
        with suppress(OSError):
            used = f" {path}\n" in Path(f"/proc/{process}/maps").read_text()
            for link in () if mapped_only else Path(f"/proc/{process}/fd").iterdir():
                with suppress(OSError):
                    used |= str(link.readlink()) == path
        if used:
            raise PermissionError(errno.EACCES, "another process is using the file", path)


def audit(event, arguments):
    opening = event in ("open", "os.mkdir", "os.scandir", "os.listdir")
    changing = WINDOWS and event in ("os.remove", "os.rename", "os.truncate", "os.symlink")
    if not (opening or changing) or not is_called_by_gimv():
        return
    path = arguments[0]
    if opening and str(path).startswith(MISSING_FOLDERS):
        raise FileNotFoundError(errno.ENOENT, f"{SYSTEM} has no such folder", path)
    if not WINDOWS:
        return
    if event == "os.remove":
        refuse_if_used(real_path(*arguments))
    elif event == "os.rename":
        refuse_if_used(real_path(path))
        refuse_if_used(real_path(arguments[1]))
    elif event == "os.truncate" or (event == "open" and arguments[2] & os.O_TRUNC):
        refuse_if_used(real_path(path), mapped_only=True)
    elif event == "os.symlink":
        raise PermissionError(errno.EPERM, "only an administrator may make links", path)


builtins.__import__ = disguising_import
sys.addaudithook(audit)
