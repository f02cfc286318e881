"""A value that stays on a worker, such as the answer for a graph in shards."""

import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, Generic, TypeAlias, TypeVar

from gimv.scheduler.cluster.session import Session
from gimv.scheduler.dashboard.calls import warn_of_failure
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import AmnesiaError, RunError, WorkerError
from gimv.tasks.worker import keeping

T = TypeVar("T")
U = TypeVar("U")
MAX_ATTEMPTS = 4


@dataclass(eq=False)
class Kept(Generic[T]):
    """The worker keeps the value for as long as this object exists.

    Only `made` raises a `WorkerError`, which a run can recover from. Later, a value that is lost
    is made again if `remade_by` has said how.
    """

    session: Session
    address: str
    name: str
    anchor: Any
    _again: Callable[[], "Kept[T] | None"] = lambda: None

    @staticmethod
    def made(session: Session, address: str, make: Callable[[], U]) -> "Kept[U]":
        name = f"kept-{uuid.uuid4().hex}"
        anchor = session.keep(address, keeping.keep, name, make)
        session.result(anchor, [address])
        return Kept(session, address, name, anchor)

    def remade_by(self, graph: U, make: Callable[[U], "Kept[T] | None"]) -> "Kept[T]":
        """While the graph is in use: a result must not keep every shard alive."""
        weak = weakref.ref(graph)
        self._again = lambda: None if (alive := weak()) is None else make(alive)
        return self

    def then(self, change: Callable[[T], U]) -> "Kept[U]":
        """Another value on the same worker, made from this one, which need not outlive it."""

        def attempt() -> Kept[U]:
            return Kept.made(self.session, self.address, partial(keeping.ask, self.name, change))

        kept, again = self.surviving(attempt), self._again
        kept._again = lambda: None if (first := again()) is None else first.then(change)
        return kept

    def submit(self, task: str, question: Callable[[T], Any]) -> Any:
        return self.session.submit(task, self.address, _ask, self.name, question)

    def ask(self, question: Callable[[T], U]) -> U:
        def attempt() -> U:
            task = self.session.submit("gimv-ask", self.address, keeping.ask, self.name, question)
            answer: U = self.session.result(task, [self.address])
            return answer

        return self.surviving(attempt)

    def fetch(self) -> T:
        return self.ask(_itself)

    def surviving(self, work: Callable[[], U]) -> U:
        attempts = 0
        while True:
            try:
                return work()
            except RunError as error:
                if self.session.is_cut_off:
                    raise _gone(error) from None
                if not isinstance(error, WorkerError):
                    raise
                if not isinstance(error, AmnesiaError):
                    self.session.dismiss(error)
                if (attempts := attempts + 1) == MAX_ATTEMPTS or (new := self._again()) is None:
                    raise _gone(error) from None
                warn_of_failure(f"the result was computed again, because {error}")
                self.address, self.name, self.anchor = new.address, new.name, new.anchor

    def __getitem__(self, index: Any) -> HostArray:
        """Fetch that part of an array."""
        part: HostArray = self.ask(itemgetter(index))  # type: ignore[arg-type]
        return part


Values: TypeAlias = HostArray | Kept[HostArray]


def changed(values: Values, change: Callable[[HostArray], HostArray]) -> Values:
    """They stay where they are."""
    return values.then(change) if isinstance(values, Kept) else change(values)


def fetched(value: U | Kept[U]) -> U:
    return value.fetch() if isinstance(value, Kept) else value


def asked(values: Values, question: Callable[[HostArray], U]) -> U:
    return values.ask(question) if isinstance(values, Kept) else question(values)


def _ask(name: str, question: Callable[[Any], U]) -> U:
    """Dask may repeat it on any worker, for a partition of a DataFrame that was lost."""
    try:
        return keeping.ask(name, question)
    except AmnesiaError:
        raise _gone("that worker has restarted or left") from None


def _gone(cause: object) -> RunError:
    return RunError(
        f"the result for a graph in shards stays on a worker, and is gone: {cause}. Run the "
        "algorithm again, and keep the graph and the cluster until its result is written or fetched"
    )


def _itself(value: T) -> T:
    return value
