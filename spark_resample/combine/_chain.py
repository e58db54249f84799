"""Samplers one after another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.schema.columns import ColumnRequest
from spark_resample._engine.schema.roles import resolve_columns
from spark_resample.base import Argument
from spark_resample.base._report import Report
from spark_resample.base._table_sampler import TableSampler
from spark_resample.base.check import UnfitError, as_list
from spark_resample.base.sampler import Outcome, Plan, Sampler, Surroundings
from spark_resample.combine._sequence import Succession, agreeing, reserved_by, with_keys_judged
from spark_resample.errors import ResampleError


def _samplers(value: Any) -> list[Sampler]:
    steps = as_list(value)
    if not steps or not all(isinstance(step, Sampler) for step in steps):
        raise UnfitError("a list of one or more samplers")
    return [inner for step in steps for inner in steps_of(step)]


def steps_of(sampler: Sampler) -> list[Sampler]:
    return list(sampler.get(sampler.steps)) if isinstance(sampler, Chain) else [sampler]


class Chain(Sampler):
    """Run samplers one after another, with one report.

    Examples
    --------
    >>> from spark_resample import SMOTE, RandomUnderSampler
    >>> df = spark.range(1000).selectExpr("double(id) x", "int(id < 10) label")
    >>> chain = Chain(steps=[RandomUnderSampler(sampling_strategy=0.1), SMOTE(sampling_strategy=0.5)])
    >>> chain.run(df).report.after
    {0: 100, 1: 50}
    """

    steps: Argument[Sequence[Sampler]] = Argument(
        _samplers,
        "The samplers, in order. They must name the same label. A step that names no key or weight uses another's. If "
        "one asks for provenance, all record it. If one sets emit, that is what the whole chain gives.",
    )

    def copy(self, extra: dict[Any, Any] | None = None) -> Chain:
        """A copy in which the steps, too, take their values in `extra`."""
        copied = super().copy(extra)
        return copied._set(steps=[step.copy(extra) for step in copied.get(copied.steps)])

    @property
    def adds_rows(self) -> bool:
        return any(step.adds_rows for step in self._steps())

    @property
    def removes_rows(self) -> bool:
        return any(step.removes_rows for step in self._steps())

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

    def _agreed_requests(self, schema: StructType, case_sensitive: bool) -> list[ColumnRequest]:
        """As the steps will run on such a table. A mistake in the last one should not wait for the first to finish."""
        steps, requests, labels = self._steps(), [], set()
        for step in steps if len(steps) > 1 else ():
            step._refuse_other_labels("A chain of several steps", "Run that one by itself, or in a ResamplingPipeline")
        for step in steps:
            requests.append(replace(agreeing(step, steps, schema)._column_requests()[0], reserved=reserved_by(steps)))
            columns = resolve_columns(schema, requests[-1], case_sensitive)
            schema = StructType([*schema.fields, *columns.added])
            labels.add(columns.label.name)
        if len(labels) > 1:
            raise ResampleError(f"The steps have the labels {sorted(labels)}. Give every step the same label_col.")
        return requests

    def _steps(self) -> list[Sampler]:
        """Copies, so that one that is listed twice is two steps."""
        return [step.copy() for step in self.get(self.steps)]

    def _run(self, df: DataFrame, around: Surroundings) -> Outcome:
        self._agreed_requests(df.schema, is_case_sensitive(df.sparkSession))
        succession, steps = Succession(df, around), self._steps()
        for step in steps:
            succession.run(step, steps)
        return Outcome(succession.delivery, Report.of_steps(type(self).__name__, {}, succession.reports))

    def _plan(self, df: DataFrame, around: Surroundings) -> Plan:
        self._agreed_requests(df.schema, is_case_sensitive(df.sparkSession))
        steps = self._steps()
        first, *rest = (agreeing(step, steps, df.schema) for step in steps)
        around = replace(around, reserved=reserved_by(steps))
        plans, rows = [first._plan(df, around)], _with_added(df, first)
        around = with_keys_judged(around, df, steps, plans[0].report)
        for step in rest:
            plan = step._plan_after(plans[-1], is_foreseeable=first._skips_invalid or not step._skips_invalid)
            if isinstance(step, TableSampler) and step.reads_features:
                # Only the run can tell whether an invalid row gets as far as this step.
                table = step.copy().setParams(handle_invalid="keep")._table(rows, Staging("none"), around)
                plan = plan._replace(report=step._with_columns(plan.report, table))
            plans.append(plan)
            rows = _with_added(rows, step)
        return Plan(Report.of_steps(type(self).__name__, {}, [plan.report for plan in plans]), plans[-1].after)


def _with_added(rows: DataFrame, step: Sampler) -> DataFrame:
    """With the columns that the step will add, as yet empty."""
    added = resolve_columns(rows.schema, step._column_requests()[0], is_case_sensitive(rows.sparkSession)).added
    return rows.select("*", *(F.lit(None).cast(field.dataType).alias(field.name) for field in added))
