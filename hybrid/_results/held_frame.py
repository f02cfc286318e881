"""A result that a worker keeps, as a Dask DataFrame."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.dataframe as dd
import pandas as pd
from dask.delayed import delayed

from gimv._results.fetched_frame import FetchedFrame
from gimv._results.result import Result
from gimv.scheduler.cluster.distributed_session import DistributedSession
from gimv.scheduler.graphs.kept import Kept
from gimv.tasks.arrays import Span


def to_dask(kept: Kept[Result], spans: list[Span]) -> Any:
    """The client that will compute it gets partitions on its workers, if they are the result's."""
    session, meta = kept.session, kept.ask(partial(_frame, Span(0, 0)))
    if isinstance(session, DistributedSession) and session.is_default:
        parts = [kept.submit("gimv-rows", partial(_frame, span)) for span in spans]
        session.hand_over(parts, kept.address)
    else:
        parts = [delayed(_Partition(kept, span), "gimv-rows", traverse=False)() for span in spans]
    divisions = *(span.start for span in spans), max(spans[-1].stop - 1, 0)
    return dd.from_delayed(parts, meta, divisions=divisions, verify_meta=False)


@dataclass(frozen=True, eq=False)
class _Partition(FetchedFrame):
    kept: Kept[Result]
    rows: Span

    def __call__(self) -> pd.DataFrame:
        return self.kept.ask(partial(_frame, self.rows))


def _frame(rows: Span, result: Result) -> pd.DataFrame:
    return result._frame(result._between(rows)).set_axis(pd.RangeIndex(*rows))
