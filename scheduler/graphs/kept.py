"""A value that stays on a worker, such as the answer for a graph in shards."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any, Generic, TypeAlias, TypeVar

from gimv.scheduler.cluster.session import Session
from gimv.tasks.arrays import HostArray
from gimv.tasks.errors import AmnesiaError, RunError, WorkerError
from gimv.tasks.worker import keeping

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True, eq=False)
class Kept(Generic[T]):
    """The worker keeps the value for as long as this object exists.

    Only `made` raises a `WorkerError`, which a run can recover from. Later, a loss is final.
    """

    session: Session
    address: str
    name: str
    anchor: Any

    @staticmethod
    def made(session: Session, address: str, make: Callable[[], U]) -> "Kept[U]":
        name = f"kept-{uuid.uuid4().hex}"
        anchor = session.keep(address, keeping.keep, name, make)
        session.result(anchor, [address])
        return Kept(session, address, name, anchor)

    def then(self, change: Callable[[T], U]) -> "Kept[U]":
        """Another value on the same worker, made from this one."""
        with self.reaching():
            return Kept.made(self.session, self.address, partial(keeping.ask, self.name, change))

    def submit(self, task: str, question: Callable[[T], Any]) -> Any:
        return self.session.submit(task, self.address, _ask, self.name, question)

    def ask(self, question: Callable[[T], U]) -> U:
        with self.reaching():
            answer: U = self.session.result(self.submit("gimv-ask", question), [self.address])
        return answer

    def fetch(self) -> T:
        return self.ask(_itself)

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            if isinstance(error, WorkerError) or self.session.is_cut_off:
                raise _gone(error) from None
            raise

    def __getitem__(self, index: Any) -> HostArray:
        """Fetch that part of an array."""
        part: HostArray = self.ask(itemgetter(index))  # type: ignore[arg-type]
        return part


Values: TypeAlias = HostArray | Kept[HostArray]


def changed(values: Values, change: Callable[[HostArray], HostArray]) -> Values:
    """They stay where they are."""
    return values.then(change) if isinstance(values, Kept) else change(values)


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
        "algorithm again, and write or fetch its result while the cluster is open"
    )


def _itself(value: T) -> T:
    return value
