"""Rows that each round of an ensemble changes: their weights, or their sums of votes."""

import logging
import warnings
from collections.abc import Callable
from functools import reduce
from typing import TypeVar

from pyspark.sql import DataFrame

from spark_resample._engine.platform.staging import REPEATED_ROUNDS, Reuse, Staging
from spark_resample.errors import ResampleWarning

log = logging.getLogger("spark_resample")

T = TypeVar("T")
Step = Callable[[DataFrame], DataFrame]

_LOST = "Checkpoint block"  # in Spark's error, when an executor that held the rows is gone


class RunningRows:
    """Each round's rows replace the last's, so nothing grows.

    A local checkpoint takes the place of Spark's cache, which would keep the lineage of every earlier round.
    """

    def __init__(self, first: DataFrame, where: str) -> None:
        self.rows, self._first, self._where = first, first, where
        self._steps: list[Step] = []
        self._staging, self._has_warned = Staging("none"), False

    def __enter__(self) -> "RunningRows":
        return self

    def __exit__(self, *_: object) -> None:
        self._staging.release()

    def change(self, step: Step, keep: bool) -> None:
        """With `keep`, the result is computed once, and the earlier rows are released."""
        self._steps.append(step)
        self.rows = self._kept(step(self.rows)) if keep else step(self.rows)

    def surviving(self, work: Callable[[], T]) -> T:
        """Do a round's work, and again if the rows were lost. They follow from the steps before it."""
        done = len(self._steps)
        try:
            return work()
        except Exception as failure:
            if _LOST not in str(failure):
                raise
        log.warning("The last round's sums or weights were lost with an executor, and are computed again.")
        del self._steps[done:]
        self.rows = self._kept(reduce(lambda rows, step: step(rows), self._steps, self._first))
        return work()

    def _kept(self, rows: DataFrame) -> DataFrame:
        earlier, self._staging = self._staging, Staging(self._where)
        with earlier:
            kept = self._staging.keep(rows, Reuse.LOOPED)
        if not self._staging.keeps and len(self._steps) > 1 and not self._has_warned:
            self._has_warned = True
            warnings.warn(REPEATED_ROUNDS, ResampleWarning, stacklevel=2)
        return kept
