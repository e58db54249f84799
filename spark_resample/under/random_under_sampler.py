"""Random undersampling."""

from __future__ import annotations

from collections.abc import Mapping

from pyspark.sql import functions as F

from spark_resample.base.constructor import with_constructor
from spark_resample.frames.output.delivery import Delivery, deliver
from spark_resample.frames.output.selection import find_class_cutoffs, is_selected
from spark_resample.frames.reading.table import Table
from spark_resample.under.base import UnderSampler


@with_constructor
class RandomUnderSampler(UnderSampler):
    """Keep an exact number of majority rows, at random. It needs no features and no Python worker.

    Its arguments are common to the samplers: see docs/arguments.md.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id * id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> RandomUnderSampler(sampling_strategy=0.5).run(df).report.after
    {0: 40, 1: 20}
    """

    def _resample(self, table: Table, targets: Mapping[int, int]) -> tuple[Delivery, Mapping[int, int]]:
        salt = table.salt("kept")
        table.find_keys(targets)
        with table.journal.stage("choosing the rows"):
            cutoffs = find_class_cutoffs(table, targets, salt)
        is_exempt = ~F.coalesce(table.census.is_in(targets), F.lit(False))
        rows, stays = table.with_keys(targets), is_exempt | F.expr(is_selected(cutoffs, "cls", salt))
        return deliver(table, rows.where(stays), removed=lambda: rows.where(~stays)), targets
