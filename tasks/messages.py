"""Messages are written with the command's flags, and a caller in Python sees them as arguments.

A shared check starts its message with an argument's name, and the command shows that as a flag.
"""

import re
import sys
import warnings
from types import FrameType

_SWITCHES = "bipartite|directed|undirected|unweighted|header|drop-missing|raw-ids"
_OPTIONS = (
    "src|dst|weight|format|output-format|delimiter|encoding|skip-rows|vertices|duplicates|filter"
    "|id-type|source|dtype|max-iter|tol|devices|gpu-memory|host-memory|alpha|beta|nstart"
    "|cutoff|pairs|target|depth-limit|k|seed|top|resolution|iterations|restart-at|cpu-share"
    "|method|balance|shards"
)
_WORDS = (
    "integer|text|edgelist|adjlist|metis|mtx|float64|cpu|utf-16-le|push|legacy"  # that are values
)
_FLAG = re.compile(
    rf"(?<![^ (])--(?:(?P<no>no-)?(?P<switch>{_SWITCHES})|(?P<option>{_OPTIONS}))(?![\w-])"
    rf"(?(option)(?: (?:(?P<number>-?\d+)\b|(?P<word>{_WORDS})\b|(?P<quoted>'[^']*')))?)"
)
_ARGUMENT = re.compile(rf"^(?:{_OPTIONS.replace('-', '_')})(?= (?:must|names) )")
_in_command = False


def use_flags() -> None:
    """This process is the `gimv` command."""
    global _in_command
    _in_command = True


def worded(message: str) -> str:
    if _in_command:
        return _ARGUMENT.sub(lambda name: f"--{name[0].replace('_', '-')}", message)
    return _FLAG.sub(_as_argument, message)


def warn(message: str) -> None:
    """At the line that called gimv."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gimv":
        frame, level = frame.f_back, level + 1
    warnings.warn(worded(message), stacklevel=level)


def _as_argument(flag: re.Match[str]) -> str:
    name = (flag["switch"] or flag["option"]).replace("-", "_").replace("filter", "filters")
    if flag["switch"]:
        return f"{name}={not flag['no']}"
    value = flag["number"] or flag["quoted"] or (flag["word"] and repr(flag["word"]))
    return f"{name}={value}" if value else name
