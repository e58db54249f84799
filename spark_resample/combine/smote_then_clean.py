"""SMOTE, then a cleaner on all classes."""

from __future__ import annotations

import inspect
from contextlib import ExitStack
from dataclasses import replace
from typing import ClassVar

from pyspark.sql import DataFrame

from spark_resample.base.report import Report
from spark_resample.base.sampler import NOTHING_TO_DO
from spark_resample.combine.chain import after, keep_between_steps
from spark_resample.frames.output.delivery import Delivery
from spark_resample.over.smote import SMOTE
from spark_resample.under.edited_nearest_neighbours import EditedNearestNeighbours
from spark_resample.under.tomek_links import TomekLinks


class _CleanedSMOTE(SMOTE):
    _cleaner: ClassVar[type[TomekLinks | EditedNearestNeighbours]]

    @property
    def _removes_rows(self) -> bool:
        return True

    def _run(
        self, df: DataFrame, staged: ExitStack, ids_may_be_null: bool, first_input: DataFrame | None = None
    ) -> tuple[Delivery, Report]:
        step, grown = super()._run(df, staged, ids_may_be_null, first_input)
        if not _has_grown(grown):
            return step, grown
        takes = inspect.signature(self._cleaner).parameters
        shared = {name: value for name, value in self._arguments().items() if name in takes}
        shared["sampling_strategy"] = "all"
        cleaner = self._cleaner(**shared)
        last, cleaned = cleaner._run(keep_between_steps(step.rows, cleaner, staged), staged, ids_may_be_null=True)
        return after([step, last]), Report.of_steps(
            grown.sampler, grown.parameters, [replace(grown, sampler="SMOTE"), cleaned]
        )

    def _plan(self, df: DataFrame) -> Report:
        return _cleaned(super()._plan(df))

    def _plan_after(self, earlier: Report) -> Report:
        return _cleaned(super()._plan_after(earlier))


def _has_grown(report: Report) -> bool:
    return NOTHING_TO_DO not in report.warnings


def _cleaned(plan: Report) -> Report:
    return replace(plan, after=dict.fromkeys(plan.after)) if _has_grown(plan) else plan


class SMOTETomek(_CleanedSMOTE):
    """SMOTE, then remove both ends of every Tomek link.

    It takes the arguments of `SMOTE`. For other settings of the cleaner, use a `Chain`.

    References
    ----------
    Batista, Prati and Monard, "A Study of the Behavior of Several Methods for Balancing Machine
    Learning Training Data", 2004.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id * id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> [step.sampler for step in SMOTETomek().run(df).report.steps]
    ['SMOTE', 'TomekLinks']
    """

    _cleaner = TomekLinks


class SMOTEENN(_CleanedSMOTE):
    """SMOTE, then remove every row that has another class among its three nearest.

    It takes the arguments of `SMOTE`. For other settings of the cleaner, use a `Chain`.

    References
    ----------
    Batista, Prati and Monard, "A Study of the Behavior of Several Methods for Balancing Machine
    Learning Training Data", 2004.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id * id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> [step.sampler for step in SMOTEENN().run(df).report.steps]
    ['SMOTE', 'EditedNearestNeighbours']
    """

    _cleaner = EditedNearestNeighbours
