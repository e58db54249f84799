"""Samplers one after another."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from spark_resample.base.arguments import Argument, UnfitError, as_list
from spark_resample.base.report import Report
from spark_resample.base.sampler import Plan, Sampler, TableSampler
from spark_resample.errors import ResampleError
from spark_resample.frames.output.delivery import Delivery
from spark_resample.frames.platform.session import is_case_sensitive
from spark_resample.frames.platform.staging import Staging
from spark_resample.frames.schema.columns import ColumnRequest, Columns


def _samplers(value: Any) -> list[Sampler]:
    steps = as_list(value)
    if not steps or not all(isinstance(step, Sampler) for step in steps):
        raise UnfitError("a list of one or more samplers")
    return [inner for step in steps for inner in steps_of(step)]


def steps_of(sampler: Sampler) -> list[Sampler]:
    return sampler._get(sampler.steps) if isinstance(sampler, Chain) else [sampler]


class Chain(Sampler):
    """Run samplers one after another, with one report.

    Parameters
    ----------
    steps : list of samplers
        They must name the same label. If one asks for provenance, all record it. If one sets `emit`, that
        is what the whole chain gives.

    Examples
    --------
    >>> from spark_resample import SMOTE, RandomUnderSampler
    >>> df = spark.range(1000).selectExpr("double(id) x", "int(id < 10) label")
    >>> chain = Chain(steps=[RandomUnderSampler(sampling_strategy=0.1), SMOTE(sampling_strategy=0.5)])
    >>> chain.run(df).report.after
    {0: 100, 1: 50}
    """

    steps = Argument(_samplers, "The samplers, in order.")

    def __init__(self, *, steps: Sequence[Sampler]) -> None:
        self._configure(locals())

    def copy(self, extra: dict[Any, Any] | None = None) -> Chain:
        """A copy in which the steps, too, take their values in `extra`."""
        copied = super().copy(extra)
        return copied._set(steps=[step.copy(extra) for step in copied._get(copied.steps)])

    @property
    def _adds_rows(self) -> bool:
        return any(step._adds_rows for step in self._steps())

    @property
    def _removes_rows(self) -> bool:
        return any(step._removes_rows for step in self._steps())

    @property
    def _emits(self) -> str:
        asked = {step._emits for step in self._steps()} - {"all"}
        if len(asked) > 1:
            raise ResampleError('One step has emit="added" and another emit="removed". A chain gives only one of them.')
        return asked.pop() if asked else "all"

    def _blank_report(self) -> Report:
        return Report(type(self).__name__, {}, {}, {}, steps=[step._blank_report() for step in self._steps()])

    def _column_requests(self) -> list[ColumnRequest]:
        return [request for step in self._steps() for request in step._column_requests()]

    def _steps(self, present: Sequence[str] = ()) -> list[Sampler]:
        steps = [step.copy() for step in self._get(self.steps)]
        algorithms = [step for step in steps if isinstance(step, TableSampler)]
        asked = {step._get(step.provenance) for step in algorithms}
        traced = "full" if "full" in asked else True in asked
        # Else a step would take another's weight for a feature. One that the table lacks begins with its step.
        named = (step._get(step.weight_col) or "" for step in algorithms)
        weight = next((name for name in named if name.lower() in map(str.lower, present)), None)
        for step in algorithms:
            weight = step._get(step.weight_col) or weight
            step._set(**{name: value for name, value in (("provenance", traced), ("weight_col", weight)) if value})
            step._reserved = [name for other in algorithms for name in other._group_names]
        return steps

    def _check_columns(self, df: DataFrame) -> None:
        """A mistake in the last step should not wait for the first to finish."""
        schema, case_sensitive, labels = df.schema, is_case_sensitive(df.sparkSession), set()
        for request in self._column_requests():
            columns = Columns.resolve(schema, request, case_sensitive)
            schema = StructType([*schema.fields, *columns.added])
            labels.add(columns.label.name)
        if len(labels) > 1:
            raise ResampleError(f"The steps have the labels {sorted(labels)}. Give every step the same label_col.")

    def _run(
        self, df: DataFrame, staged: ExitStack, ids_may_be_null: bool, key_holders: Sequence[DataFrame] = ()
    ) -> tuple[Delivery, Report]:
        self._check_columns(df)
        reports: list[Report] = []
        deliveries, given = [], df
        for step in self._steps(df.columns):
            if reports and reports[-1].after != reports[-1].before:
                df = keep_between_steps(df, step, staged)
            # A key that an earlier step removed is still the user's.
            delivery, report = step._run(df, staged, ids_may_be_null, [*key_holders, given] if reports else key_holders)
            df = delivery.rows
            deliveries.append(delivery)
            ids_may_be_null = ids_may_be_null or step._adds_rows
            reports.append(report)
        return after(deliveries), Report.of_steps(type(self).__name__, {}, reports)

    def _plan(self, df: DataFrame) -> Plan:
        self._check_columns(df)
        first, *rest = self._steps(df.columns)
        plans = [first._plan(df)]
        for step in rest:
            plans.append(step._plan_after(plans[-1], is_foreseeable=first._skips_invalid or not step._skips_invalid))
        return Plan(Report.of_steps(type(self).__name__, {}, [plan.report for plan in plans]), plans[-1].after)


def after(steps: Sequence[Delivery]) -> Delivery:
    """The last step's rows, and those that any step removed."""
    return Delivery(steps[-1].rows, lambda: [rows for step in steps for rows in step.removed()])


def keep_between_steps(df: DataFrame, next_step: Sampler, staged: ExitStack) -> DataFrame:
    """A step reads its input several times, which must not repeat the step before it."""
    staging = staged.enter_context(Staging(steps_of(next_step)[0].getOrDefault("staging")))
    return kept_as_input(df, staging)


def kept_as_input(df: DataFrame, staging: Staging) -> DataFrame:
    """Under plain names while it is stored, since not every format takes the user's."""
    return staging.keep_as_input(df.toDF(*(f"c{position}" for position in range(len(df.columns))))).toDF(*df.columns)
