"""Random oversampling."""

from __future__ import annotations

from collections.abc import Mapping

from spark_resample.base.constructor import with_constructor
from spark_resample.frames.output.delivery import Delivery, deliver, guarded
from spark_resample.frames.output.new_ids import NewIds
from spark_resample.frames.output.new_rows import as_new_rows, tasks_to_write
from spark_resample.frames.output.selection import find_class_cutoffs, is_selected
from spark_resample.frames.reading.table import Table
from spark_resample.frames.schema.expressions import by_group
from spark_resample.over.base import OverSampler

_PIECE = 4096  # a row's copies are made in pieces of this size, so that they can go to several tasks


@with_constructor
class RandomOverSampler(OverSampler):
    """Repeat minority rows, each equally often. It needs no features and no Python worker.

    Its arguments are common to the samplers: see docs/arguments.md.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> RandomOverSampler().fit_resample(df).where("x = 1").count()
    4
    """

    def _resample(self, table: Table, targets: Mapping[int, int]) -> tuple[Delivery, Mapping[int, int]]:
        counts, salt, rows = table.counts, table.salt("quotas"), table.keyed(targets)
        needed = {label: target - counts[label] for label, target in targets.items()}
        each = {label: new // counts[label] for label, new in needed.items()}
        left_over = {label: new % counts[label] for label, new in needed.items()}
        with table.journal.stage("choosing the seeds"):
            cutoffs = find_class_cutoffs(table, left_over, salt)
        quota = f"{by_group(each, 'cls')} + int({is_selected(cutoffs, 'cls', salt)}) quota"
        seeds, new_rows = rows.selectExpr("*", quota).where("quota > 0"), sum(needed.values())
        pieces = seeds.selectExpr("*", f"explode(sequence(0L, quota - 1, {_PIECE}L)) done")
        tasks, minority = tasks_to_write(table, new_rows), sum(counts[label] for label in targets)
        if tasks > 1 and new_rows > 4 * minority:
            pieces = pieces.repartition(tasks, "key", "done")
        copies = guarded(
            table, pieces.selectExpr("*", f"explode(sequence(done, least(done + {_PIECE}, quota) - 1)) serial")
        )
        if ids := NewIds.of(table, new_rows):
            copies = ids.add(copies, "key", seeds, minority, new_rows, tasks)
        no_partner = f"if(false, {table.columns.id_sql()}, NULL)"
        return deliver(table, table.rows, [as_new_rows(copies, table, {}, no_partner)]), targets
