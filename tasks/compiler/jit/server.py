"""The process that `ahead` starts: it reads kernels, and writes their object code."""

import os
import pickle
import sys
from contextlib import suppress

from gimv.tasks.compiler.jit.numba_internals import compile_kernel


def serve() -> None:
    with os.fdopen(os.dup(1), "wb") as replies, suppress(EOFError):
        os.dup2(2, 1)  # what Numba may print is no reply
        code = compile_kernel(lambda: None, ())  # the first takes longest, and says "ready"
        while True:
            pickle.dump(code, replies)
            replies.flush()
            code = compile_kernel(*pickle.load(sys.stdin.buffer))
    os._exit(0)  # taking Numba apart would take a while
