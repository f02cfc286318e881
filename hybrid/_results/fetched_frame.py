"""A partition of a Dask DataFrame whose rows the client fetches from gimv's workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import pandas as pd


class FetchedFrame(ABC):
    """Fetched when it is computed. Sent to another process, it takes its rows along."""

    @abstractmethod
    def __call__(self) -> pd.DataFrame: ...

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return partial, (pd.DataFrame, self._taken)

    @cached_property
    def _taken(self) -> pd.DataFrame:
        """Once: a scheduler in this process pickles it again, and cannot answer meanwhile."""
        return self()
