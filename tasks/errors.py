"""The errors that gimv raises on purpose."""


class GimvError(Exception):
    """The base of every error that gimv raises on purpose."""


class InputError(GimvError, ValueError):
    """The graph or an option is wrong. The message names the cause and the place."""


class RunError(GimvError, RuntimeError):
    """The input was accepted, but the work could not be finished."""


class PeerLostError(RunError):
    """A worker stopped answering in the middle of an epoch."""

    def __init__(self, address: str, reason: str) -> None:
        super().__init__(address, reason)
        self.address = address
        self.reason = reason

    def __str__(self) -> str:
        return f"the worker at {self.address} {self.reason}"
