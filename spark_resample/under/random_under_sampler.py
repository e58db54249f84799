"""Random undersampling."""

from __future__ import annotations

from pyspark.sql import functions as F

from spark_resample.base.constructor import with_constructor
from spark_resample.base.strategy import Targets
from spark_resample.frames.output.delivery import Delivery, deliver
from spark_resample.frames.output.selection import find_stratum_cutoffs, is_selected
from spark_resample.frames.reading.table import Table
from spark_resample.kernels.rows.arrays import Ints
from spark_resample.under.base import UnderSampler


@with_constructor
class RandomUnderSampler(UnderSampler):
    """Keep an exact number of majority rows, at random. It needs no features.

    Its arguments are common to the samplers: see docs/arguments.md.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id * id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> RandomUnderSampler(sampling_strategy=0.5).run(df).report.after
    {0: 40, 1: 20}
    """

    def _resample(self, table: Table, targets: Targets) -> tuple[Delivery, Ints]:
        salt, rows = table.salt("kept"), table.with_keys(targets.classes)
        with table.journal.stage("choosing the rows"):
            cutoffs = find_stratum_cutoffs(table, targets.final, salt)
        rows = table.with_stratum_values(rows, targets.chosen, cutoff=cutoffs)
        stays = F.expr(f"cutoff IS NULL OR {is_selected(salt)}")
        return deliver(table, rows.where(stays), removed=lambda: rows.where(~stays)), targets.final
