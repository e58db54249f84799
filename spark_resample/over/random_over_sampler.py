"""Random oversampling."""

from __future__ import annotations

import numpy as np

from spark_resample.base.constructor import with_constructor
from spark_resample.base.strategy import Classes, Targets
from spark_resample.frames.output.delivery import Delivery, deliver, guarded
from spark_resample.frames.output.new_ids import NewIds
from spark_resample.frames.output.new_rows import as_new_rows, tasks_to_write
from spark_resample.frames.output.selection import find_stratum_cutoffs, is_selected
from spark_resample.frames.reading.table import Table
from spark_resample.kernels.rows.arrays import Ints, Mask
from spark_resample.over.base import OverSampler

_PIECE = 4096  # a row's copies are made in pieces of this size, so that they can go to several tasks


@with_constructor
class RandomOverSampler(OverSampler):
    """Repeat minority rows, each equally often. It needs no features.

    Its arguments are common to the samplers: see docs/arguments.md.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> RandomOverSampler().fit_resample(df).where("x = 1").count()
    4
    """

    def _too_small(self, classes: Classes) -> tuple[Mask, str]:
        return classes.strata < 1, "there is no row to repeat"

    def _resample(self, table: Table, targets: Targets) -> tuple[Delivery, Ints]:
        salt, rows, needed = table.salt("quotas"), table.keyed(targets.classes), targets.final - table.strata
        each, left_over = np.divmod(needed, np.maximum(table.strata, 1))
        with table.journal.stage("choosing the seeds"):
            cutoffs = find_stratum_cutoffs(table, left_over, salt)
        rows = table.with_stratum_values(rows, targets.chosen, copies=each, cutoff=cutoffs)
        seeds = rows.selectExpr("*", f"copies + int({is_selected(salt)}) quota").where("quota > 0")
        new_rows = int(needed.sum())
        pieces = seeds.selectExpr("*", f"explode(sequence(0L, quota - 1, {_PIECE}L)) done")
        tasks, minority = tasks_to_write(table, new_rows), int(table.strata[targets.chosen].sum())
        if tasks > 1 and new_rows > 4 * minority:
            pieces = pieces.repartition(tasks, "key", "done")
        copies = guarded(
            table, pieces.selectExpr("*", f"explode(sequence(done, least(done + {_PIECE}, quota) - 1)) serial")
        )
        if ids := NewIds.of(table, new_rows):
            copies = ids.add(copies, "key", seeds, minority, new_rows, tasks)
        no_partner = f"if(false, {table.columns.id_sql()}, NULL)"
        return deliver(table, table.rows, [as_new_rows(copies, table, {}, no_partner)]), targets.final
