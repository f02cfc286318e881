"""Commands, inputs and cells that both machines' sections use."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

GIMV = [sys.executable, "-m", "gimv"]
BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}  # an installed package has it


def run(*command, **environment):
    options = {"capture_output": True, "text": True, "env": os.environ | BYTECODE | environment}
    done = subprocess.run(list(map(str, command)), **options)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stdout


def yardstick(name, *arguments):
    folder = os.environ.get("GIMV_YARDSTICKS")
    return folder and partial(run, sys.executable, Path(folder, name), *arguments)


def edge_list(folder, scale):
    if not (path := folder / f"rmat{scale}.txt").exists():
        run(*GIMV, "convert", f"rmat:{scale}", path)
    return path


def figure(value, scale=1):
    return "not run" if value is None else f"{float(f'{value * scale:.3g}'):,g}"


def compared(ours, theirs, scale=1):
    return figure(ours, scale), figure(theirs, scale), figure(theirs and ours / theirs)


def short_name(name):
    return re.sub(r"\.(txt|gr)\.gz", "", name)
