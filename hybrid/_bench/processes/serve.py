"""The main module of a contender's process."""

import json
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from gimv._bench.catalog import TOOLS
from gimv._bench.checks import disagreement, modularity_note
from gimv._bench.contenders.arrays import Shared
from gimv._bench.contenders.protocol import Facts, Given, Run, TextFile
from gimv.tasks.errors import InputError


class Contender:
    """Another tool, on one graph."""

    def __init__(self, name: str, facts: Facts, arrays: dict[str, Shared], *rest: Any) -> None:
        tool = TOOLS[name]
        opened = {key: each.open() for key, each in arrays.items()}
        self._given = Given(tool, facts, opened, *rest)
        self._module = import_module(f"gimv._bench.contenders.{tool.module}")
        self._runs: dict[str, Run] = {}
        self._fastest: dict[str, str] = {}
        for needed in tool.needs:
            import_module(needed)
        if hasattr(self._module, "start"):
            self._module.start(self._given)

    def prepare(self, task: str) -> dict[str, Any]:
        given, started = self._given, time.perf_counter()
        given.reused_seconds = 0
        run = self._runs[task] = getattr(self._module, task)(given)
        return {
            "prepare": time.perf_counter() - started + given.reused_seconds,
            "work": run.work,
            "threads": None if given.tool.gpu else run.threads or given.threads,
            "equal_work": run.equal_work,
            "converges": run.converges,
            "note": run.note,
        }

    def check(self, task: str, reference: Path) -> dict[str, Any]:
        run, tried = self._runs[task], {}
        if run.checked:
            [self._fastest[task]] = run.calls
            problem = disagreement(task, run.answer(run.checked()), reference)
            return {"problem": problem, "call": self._fastest[task], "first": 0}
        for name, call in run.calls.items():
            run.forget()
            started = time.perf_counter()
            result = call()
            tried[name] = time.perf_counter() - started
            answer = None if task == "sweep" else run.answer(result)
            if problem := disagreement(task, answer, reference):
                return {"problem": problem}
        best = self._fastest[task] = min(tried, key=tried.__getitem__)
        note = modularity_note(answer, *self._given.csr()) if task == "leiden" else ""
        return {"problem": None, "call": best, "first": tried[best], "note": note}

    def run(self, task: str) -> dict[str, Any]:
        self._runs[task].forget()
        call, started = self._runs[task].calls[self._fastest[task]], time.perf_counter()
        call()
        return {"seconds": time.perf_counter() - started}


def serve(descriptor: int) -> None:
    from multiprocessing.connection import Connection

    connection: Any = Connection(descriptor)
    held = None
    while True:
        method, arguments = connection.recv()
        try:
            if method == "start":
                module, name = arguments[0].split(":")
                held = getattr(import_module(f"gimv._bench.{module}"), name)(*arguments[1:])
                reply: tuple[str, Any] = "ok", None
            else:
                reply = "ok", getattr(held, method)(*arguments)
        except InputError as error:
            reply = "bad input", str(error)
        except Exception as error:
            first = "".join(str(error).strip().splitlines()[:1])
            status = "missing" if isinstance(error, ImportError) else "failed"
            reply = status, f"{type(error).__name__}: {first}"
        connection.send(reply)


if __name__ == "__main__":
    if sys.argv[1] in TOOLS:
        chosen = TOOLS[sys.argv[1]]
        file = TextFile(chosen, **json.loads(sys.argv[2]))
        import_module(f"gimv._bench.contenders.{chosen.module}").from_file(file)
    else:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with suppress(EOFError, ConnectionError, KeyboardInterrupt):
            serve(int(sys.argv[1]))
