"""What every sampler offers to its users, and to the chains, pipelines and jobs that run it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.output.delivery import Delivery
from spark_resample._engine.platform.memo import Memo
from spark_resample._engine.schema.columns import IS_ADDED, ColumnRequest
from spark_resample._kernels.rows.arrays import Ints
from spark_resample.base import _saving
from spark_resample.base._inputs import like, releasing, spark_frame
from spark_resample.base._params import HasArguments
from spark_resample.base._report import Report, Result, plain_arguments
from spark_resample.base._strategy import Classes
from spark_resample.errors import ResampleError

SINGLE_CLASS = "The table has a single class, {!r}, so its rows were passed on unchanged."


@dataclass(frozen=True)
class Surroundings:
    """What a run is told by the job or the sequence that it is a step of."""

    staged: ExitStack = field(default_factory=ExitStack)  # it releases what the run stages
    allows_single_class: bool = False
    ids_may_be_null: bool = False  # as they are in the rows that an earlier step added
    key_holders: Sequence[DataFrame] = ()  # other tables with the same id_col, whose keys new rows must not get
    reserved: Sequence[str] = ()  # the columns that play a part in the other steps
    # By name, as judged on the first step's input: for a step that reads numbers, and for one that reads categories.
    is_key_or_code: Mapping[str, bool] = field(default_factory=dict)
    is_key: Mapping[str, bool] = field(default_factory=dict)
    only_groups: Ints | None = None  # the hashes of those that may change
    memo: Memo | None = None  # of the same sampler's other runs on the same rows


class Outcome(NamedTuple):
    delivery: Delivery
    report: Report
    targeted_groups: Ints | None = None  # their hashes


class Plan(NamedTuple):
    report: Report
    after: Classes | None  # None if only the run can tell


class Sampler(HasArguments, MLWritable, MLReadable["Sampler"]):
    """Something that resamples a table. It is no `Transformer`, so it can't reach test data by accident."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _saving.allow(cls)

    @property
    def adds_rows(self) -> bool:
        """Whether the result can have rows that the input lacks."""
        return False

    @property
    def removes_rows(self) -> bool:
        """Whether it can lack rows of the input."""
        return True

    def fit_resample(self, df: DataFrame) -> DataFrame:
        """The resampled table, with `df`'s schema. Its ``unpersist()`` releases what the run staged."""
        result = self.run(df)
        return releasing(result.data, result.unpersist)

    def run(self, df: DataFrame) -> Result:
        """The resampled table with a report. Call ``unpersist()`` on the result when done with it."""
        return self._result(df, Surroundings())

    def plan(self, df: DataFrame) -> Report:
        """The class counts before and after, from a count and a check of the features. Nothing is resampled."""
        return self._planned_report(df, Surroundings())

    def write(self) -> MLWriter:
        return _saving.MetadataWriter(self, {"sampler": _saving.encode(self)})

    @classmethod
    def read(cls) -> MLReader[Sampler]:
        return _saving.SamplerReader()

    @abstractmethod
    def _run(self, df: DataFrame, around: Surroundings) -> Outcome: ...

    @abstractmethod
    def _plan(self, df: DataFrame, around: Surroundings) -> Plan: ...

    @abstractmethod
    def _column_requests(self) -> list[ColumnRequest]:
        """The column arguments of each step."""

    def _result(self, df: DataFrame, around: Surroundings) -> Result:
        rows, emit = spark_frame(df), self._checked_emit()
        with around.staged as staged:
            delivery, report, _ = self._run(rows if emit == "all" else rows.withColumn(IS_ADDED, F.lit(False)), around)
            return Result(like(df, delivery.emitting(emit)), report, staged.pop_all().close)

    def _planned_report(self, df: DataFrame, around: Surroundings) -> Report:
        self._checked_emit()
        return self._plan(spark_frame(df), around).report

    def _plan_after(self, earlier: Plan, is_foreseeable: bool) -> Plan:
        """The plan for the table that an earlier plan foresees."""
        counts = earlier.report.after
        known = {label: count for label, count in counts.items() if count is not None}
        return Plan(replace(self._blank_report(), before=known, after=dict.fromkeys(counts), is_plan=True), None)

    def _blank_report(self) -> Report:
        """The arguments, with no counts."""
        return Report(type(self).__name__, plain_arguments(self._arguments()), {}, {})

    @property
    def _skips_invalid(self) -> bool:
        return False

    @property
    def _emits(self) -> str:
        return "all"

    def _check_whole(self) -> None:
        if self._emits != "all":
            raise ResampleError(f"With emit={self._emits!r}, the model would get only those rows. Leave emit out.")

    def _refuse_other_labels(self, taker: str, remedy: str) -> None:
        if any(request.label_kind != "class" for request in self._column_requests()):
            raise ResampleError(f"{taker} needs a label of classes, and {self!r} has another kind. {remedy}.")

    def _checked_emit(self) -> str:
        emit = self._emits
        if not {"added": self.adds_rows, "removed": self.removes_rows}.get(emit, True):
            raise ResampleError(f"emit={emit!r} would give no rows, since none are {emit} here. Leave emit out.")
        if emit != "all" and any(request.reweight for request in self._column_requests()):
            raise ResampleError(f"reweight changes the rows that stay, which emit={emit!r} leaves out. Give only one.")
        return emit
