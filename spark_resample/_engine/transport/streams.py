"""Blocks of NumPy data that flow through the driver or through Spark tasks, by the same code.

Maps on a stream are fused, and run when the stream turns into rows or is collected. The functions given
may be pickled, so they must not close over a DataFrame, and over a large array only through a `Copy`.

A task that is run again must make the same items in the same order, since other tasks may have used the first ones.
So whatever comes out of a shuffle is sorted before it is read.
"""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import BinaryType, DoubleType, LongType, StructField, StructType

from spark_resample._engine.platform.installation import checking_workers
from spark_resample._engine.platform.run import Run
from spark_resample._engine.platform.session import binary_values, setting, union_of
from spark_resample._kernels import limits
from spark_resample._kernels.rows.arrays import Array
from spark_resample._kernels.rows.draws import partition_tags

T = TypeVar("T", covariant=True)
U = TypeVar("U")

Reader = Callable[[Iterable[pa.RecordBatch]], Iterable[T]]

_PICKLED = StructType([StructField("item", BinaryType())])
_CHECKS_SCHEMAS = "spark.sql.execution.arrow.pyspark.validateSchema.enabled"
_IDS_OF_A_TASK = 1 << 33  # that `monotonically_increasing_id` sets aside for each
_MOST_FOLDED = 64  # results that one task, or the driver, folds into one


@dataclass(frozen=True)
class Branch(Generic[T]):
    """The items that `read` makes of each task's part of `source`; or, with no source, of nothing, on the driver."""

    source: DataFrame | None
    read: Reader[T]
    tasks: int = 1  # an estimate


@dataclass(frozen=True)
class Stream(Generic[T]):
    """Items that are made anew each time that they are asked for, on the driver or in tasks."""

    run: Run
    branches: tuple[Branch[T], ...]

    @staticmethod
    def local(run: Run, items: Callable[[], Iterable[U]]) -> Stream[U]:
        """Items from the driver. They must be the same each time, and cheap to list."""
        return Stream(run, (Branch(None, lambda _: items()),))

    @staticmethod
    def of(run: Run, items: Sequence[U], size: int) -> Stream[U]:
        """These items of the driver's, which take so many bytes."""
        copy = run.copy(items, size)
        return Stream.local(run, lambda: copy.value)

    @staticmethod
    def over(run: Run, rows: DataFrame, tasks: int, row_bytes: int | str, read: Reader[U]) -> Stream[U]:
        """Rows of up to this size, which may be SQL, in batches of a bounded size. The first column is never null.

        Spark 3.5 limits a batch by its rows alone, so wide rows are spaced out with null ones. A null
        takes no room in an array, a struct of arrays or a binary column.
        """
        if isinstance(row_bytes, int) and row_bytes <= limits.BATCH_ROW_BYTES:
            return Stream(run, (Branch(rows, read, tasks),))
        blanks = F.expr(f"array_repeat(NULL, int(({row_bytes} - 1) div {limits.BATCH_ROW_BYTES}))")
        spaced = rows.select(F.inline(F.concat(F.array(F.struct(*rows.columns)), blanks)))

        def without_blanks(batches: Iterable[pa.RecordBatch]) -> Iterable[U]:
            return read(batch.filter(batch.column(0).is_valid()) for batch in batches)

        return Stream(run, (Branch(spaced, without_blanks, tasks),))

    def __add__(self, other: Stream[T]) -> Stream[T]:
        return Stream(self.run, self.branches + other.branches)

    @property
    def is_local(self) -> bool:
        return all(branch.source is None for branch in self.branches)

    @property
    def tasks(self) -> int:
        return sum(branch.tasks for branch in self.branches)

    def pipe(self, transform: Callable[[Iterable[T]], Iterable[U]]) -> Stream[U]:
        """Transform all the items of each task."""

        def piped(branch: Branch[T]) -> Branch[U]:
            read = branch.read
            return Branch(branch.source, lambda batches: transform(read(batches)), branch.tasks)

        return Stream(self.run, tuple(map(piped, self.branches)))

    def map(self, function: Callable[[T], U]) -> Stream[U]:
        """What the function makes of each item."""
        return self.pipe(lambda items: map(function, items))

    def flat_map(self, function: Callable[[T], Iterable[U]]) -> Stream[U]:
        """All the items that the function makes of each."""
        return self.pipe(lambda items: (result for item in items for result in function(item)))

    def measuring(self) -> Stream[T]:
        """The same items, which took distances to make: the report is to say by which kernel."""
        parts = (Stream(self.run, (branch,)) for branch in self.branches)
        watched = (part if part.is_local else part.pipe(self.run.kernels.watcher()) for part in parts)
        return Stream(self.run, tuple(part.branches[0] for part in watched))

    def in_tasks(self, tasks: int) -> Stream[T]:
        """Hand the driver's items out to so many tasks, in turn. With none, they stay."""

        def handed_out(branch: Branch[T]) -> Branch[T]:
            read = branch.read

            def own_share(batches: Iterable[pa.RecordBatch]) -> Iterator[T]:
                for batch in batches:
                    for task in batch.column(0).to_pylist():
                        yield from islice(read(()), task, None, tasks)

            return Branch(self.run.spark.range(0, tasks, 1, tasks), own_share, tasks)

        return Stream(self.run, tuple(handed_out(b) if tasks and b.source is None else b for b in self.branches))

    def shuffled(self, tasks: int) -> Stream[T]:
        """Deal the items that are in tasks out again, to so many."""
        return Stream(self.run, tuple(b if b.source is None else self._dealt(tasks, b) for b in self.branches))

    def kept(self, size: int) -> Stream[T]:
        """The same items, computed now and not again if there is a place for so many bytes."""
        if self.is_local or size <= self.run.copy_bytes:
            return Stream.of(self.run, self.collect(), size)
        kept = self.run.staging.keep(self._pickled(*self.branches), now=True)
        if not self.run.staging.keeps:
            self.run.journal.warn("Nothing can be staged, so slow work is done twice. Set staging to a path or schema.")
        return Stream(self.run, (_unpickled(kept, self.tasks),))

    def frame(self, to_batch: Callable[[T], pa.RecordBatch], schema: StructType) -> DataFrame:
        batches = self.in_tasks(1).map(to_batch)
        if setting(self.run.spark, _CHECKS_SCHEMAS) != "true":
            return batches._rows(schema)
        # That check wants each NOT NULL in the batch too, and takes no batch for a vector.
        vectors = [field for field in schema if isinstance(field.dataType, VectorUDT)]
        plain = StructType(
            [StructField(f.name, VectorUDT.sqlType(), f.nullable) if f in vectors else f for f in schema]
        )
        declared = to_arrow_schema(plain)
        rows = batches.map(lambda batch: pa.RecordBatch.from_arrays(batch.columns, schema=declared))._rows(plain)
        wrapped = {f.name: F.from_json(F.to_json(F.struct(f.name)), StructType([f]))[f.name] for f in vectors}
        return rows.withColumns(wrapped) if wrapped else rows

    def _rows(self: Stream[pa.RecordBatch], schema: StructType) -> DataFrame:
        def rows_of(branch: Branch[pa.RecordBatch]) -> DataFrame:
            assert branch.source is not None
            read = branch.read
            work = checking_workers(lambda batches: (batch for batch in read(batches) if batch.num_rows))
            return branch.source.mapInArrow(work, schema)

        return union_of(map(rows_of, self.branches))

    def numbers(self, columns: Callable[[T], Iterable[Array]], **types: type) -> DataFrame:
        """A DataFrame with these columns, each of `int` or `float`."""

        def to_batch(item: Any) -> pa.RecordBatch:
            named = zip(types.items(), columns(item), strict=True)
            return batch_of({name: pa.array(np.ascontiguousarray(values, kind)) for (name, kind), values in named})

        fields = [StructField(name, DoubleType() if kind is float else LongType()) for name, kind in types.items()]
        return self.frame(to_batch, StructType(fields))

    def collect(self) -> list[T]:
        """All the items. The caller knows that they fit."""
        items = [item for branch in self.branches if branch.source is None for item in branch.read(())]
        if remote := [branch for branch in self.branches if branch.source is not None]:
            items += map(pickle.loads, binary_values(self._pickled(*remote)))
        return items

    def fold(self, combine: Callable[[T, T], T], item_bytes: int) -> list[T]:
        """The items, combined in any order into so few that the driver can take them."""

        def folded(items: Iterable[T]) -> Iterator[T]:
            remaining = iter(items)
            for first in remaining:
                yield functools.reduce(combine, remaining, first)

        at_once = min(max(self.run.copy_bytes // item_bytes, 2), _MOST_FOLDED)
        stream = self.pipe(folded)
        while stream.tasks > at_once and not stream.is_local:
            dealt = self._dealt(-(-stream.tasks // at_once), *stream.branches)
            stream = replace(stream, branches=(dealt,)).pipe(folded)
        return stream.collect()

    def reduce(self, combine: Callable[[T, T], T], item_bytes: int = limits.MIB) -> T:
        """The items, combined in any order into one."""
        return functools.reduce(combine, self.fold(combine, item_bytes))

    def _dealt(self, tasks: int, *branches: Branch[T]) -> Branch[T]:
        """In turn, by their place in their task. Spark's round robin goes by their bytes, which a retry may change."""
        stride = max(tasks // sum(branch.tasks for branch in branches), 1)
        turn = f"spark_partition_id() * {stride}L + monotonically_increasing_id() % {_IDS_OF_A_TASK}L"
        tag = F.expr(f"array({', '.join(map(str, partition_tags(tasks)))})[int(({turn}) % {tasks})]")
        rows = self._pickled(*branches).withColumn("tag", tag).repartition(tasks, "tag")
        return _unpickled(rows.sortWithinPartitions("item"), tasks)

    def _pickled(self, *branches: Branch[T]) -> DataFrame:
        return Stream(self.run, branches).frame(_as_batch, _PICKLED)


def frame_of(run: Run, columns: Mapping[str, Array]) -> DataFrame:
    """The driver's arrays of longs or doubles."""
    types = {name: float if values.dtype == float else int for name, values in columns.items()}
    size = sum(values.nbytes for values in columns.values())
    return Stream.of(run, [columns], size).numbers(lambda arrays: arrays.values(), **types)


def batch_of(columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def _as_batch(item: object) -> pa.RecordBatch:
    return batch_of({"item": pa.array([cloudpickle.dumps(item, pickle.HIGHEST_PROTOCOL)])})


def _unpickled(rows: DataFrame, tasks: int) -> Branch[T]:
    return Branch(rows, lambda batches: (pickle.loads(i.as_buffer()) for b in batches for i in b.column(0)), tasks)
