"""Which kernels computed a run's distances, on the driver and in its tasks."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import pyarrow as pa
from pyspark.accumulators import AccumulatorParam
from pyspark.sql import SparkSession

from spark_resample._engine.platform.session import spark_context
from spark_resample._kernels.search import usage

T = TypeVar("T")


class _Union(AccumulatorParam[frozenset[str]]):
    def zero(self, value: frozenset[str]) -> frozenset[str]:
        return frozenset()

    def addInPlace(self, one: frozenset[str], other: frozenset[str]) -> frozenset[str]:  # noqa: N802
        return one | other


class KernelLog:
    def __init__(self, spark: SparkSession) -> None:
        self._spark = spark
        self._accumulator: Any = None
        self._has_unheard_tasks = False
        self.is_sparse = False  # such rows are measured by NumPy alone
        usage.take()  # what ran before isn't this run's

    def watcher(self) -> Callable[[Iterable[T]], Iterator[T]]:
        """A function for a task, which passes its items on and then tells what computed them."""
        if (context := spark_context(self._spark)) is None:
            self._has_unheard_tasks = True
            return iter
        if self._accumulator is None:
            self._accumulator = context.accumulator(frozenset(), _Union())
        accumulator = self._accumulator

        def watch(items: Iterable[T]) -> Iterator[T]:
            usage.take()
            yield from items
            accumulator.add(usage.take())

        return watch

    def names(self) -> list[str]:
        names = usage.take() | (frozenset() if self._accumulator is None else self._accumulator.value)
        if self._has_unheard_tasks and self.is_sparse:
            names |= {"numpy"}
        elif self._has_unheard_tasks:
            # Connect has no accumulators, so a worker is asked which kernel it would use for much work.
            names |= {self._spark.range(0, 1, 1, 1).mapInArrow(_best_kernel, "name string").collect()[0].name}
        return sorted(names)


def _best_kernel(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for _ in batches:
        yield pa.RecordBatch.from_pydict({"name": [usage.best()]})
