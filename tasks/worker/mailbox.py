"""Where messages from other workers wait for the epoch that they belong to."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from gimv.tasks.system.threads import Check

POLL_SECONDS = 0.05  # how soon a wait sees the stop flag
STALE_SECONDS = 3600  # mail for an epoch that never ran here
ENDED_EPOCHS = 256  # that are remembered, to refuse their late mail


@dataclass(frozen=True)
class Letter:
    body: dict[str, Any]
    arrived: float = field(default_factory=time.perf_counter)


class Mailbox:
    """Filled by the worker's event loop, so that exchange never waits for a task thread."""

    def __init__(self) -> None:
        self._letters: dict[tuple[str, str], Letter] = {}
        self._ended: deque[str] = deque(maxlen=ENDED_EPOCHS)
        self._changed = threading.Condition()

    def put(self, epoch: str, label: str, letter: Letter) -> None:
        with self._changed:
            if epoch not in self._ended:
                self._letters[epoch, label] = letter
                self._changed.notify_all()

    def has(self, epoch: str, label: str) -> bool:
        return (epoch, label) in self._letters

    def take(self, epoch: str, label: str, deadline: float, check: Check) -> Letter | None:
        """None if the letter has not come by ``deadline``, on the monotonic clock."""
        with self._changed:
            while (epoch, label) not in self._letters:
                check()
                if time.monotonic() > deadline:
                    return None
                self._changed.wait(POLL_SECONDS)
            return self._letters.pop((epoch, label))

    def discard(self, epoch: str) -> None:
        stale = time.perf_counter() - STALE_SECONDS
        with self._changed:
            self._ended.append(epoch)
            self._letters = {
                key: letter
                for key, letter in self._letters.items()
                if key[0] != epoch and letter.arrived > stale
            }
