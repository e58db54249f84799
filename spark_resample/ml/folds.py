"""Cross-validation folds: stratified and seeded, or the user's own."""

from __future__ import annotations

from dataclasses import dataclass
from uuid import uuid4

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from spark_resample import limits
from spark_resample.errors import ResampleError
from spark_resample.frames.output.selection import find_cutoffs
from spark_resample.frames.platform.session import is_case_sensitive, position_in
from spark_resample.frames.platform.staging import Staging
from spark_resample.frames.reading.table import Table
from spark_resample.frames.schema import expressions as sql
from spark_resample.frames.schema.columns import Col, Names


@dataclass(frozen=True)
class Folds:
    """The labelled rows. The fold is a working column, which no sampler or model sees."""

    rows: DataFrame
    column: str
    count: int

    @classmethod
    def of(cls, table: Table, n_folds: int, fold_col: str | None, minority: int, staging: Staging) -> Folds:
        given = None
        if fold_col is None:
            rows, count = _stratified(table, n_folds), n_folds
        else:
            given = Names(
                StructType([col.field for col in table.columns.all]), is_case_sensitive(table.run.spark)
            ).find(fold_col, "fold_col")
            rows, count = _numbered(table, given, minority)
        kept, column = [col for col in table.columns.all if col != given], f"fold_{uuid4().hex}"
        rows = staging.keep(rows.select(*(col.alias for col in kept), "fold"))
        return cls(rows.toDF(*(col.name for col in kept), column), column, count)

    def split(self, fold: int) -> tuple[DataFrame, DataFrame]:
        """The training rows and the validation rows."""
        is_held_out = F.col(self.column).eqNullSafe(fold)
        return self.rows.where(~is_held_out).drop(self.column), self.rows.where(is_held_out).drop(self.column)


def _stratified(table: Table, folds: int) -> DataFrame:
    for label, count in zip(table.labels, table.counts, strict=True):
        if count < folds:
            raise ResampleError(f"Class {label!r} has {count} rows, too few for {folds} folds. Lower n_folds.")
    rows, salt, ends = table.keyed(table.classes), table.salt("folds"), folds - 1
    # One contest for each class and each boundary between two folds.
    keys = rows.selectExpr("key", f"explode(sequence(cls * {ends}, cls * {ends} + {ends - 1})) contest")
    sizes = np.repeat(table.counts, ends)
    cutoffs = find_cutoffs(table, keys, sizes, sizes * (np.arange(len(sizes)) % ends + 1) // folds, salt)
    cutoff = sql.by_number(dict(enumerate(cutoffs.tolist())), f"cls * {ends} + boundary")
    passed = f"filter(sequence(0, {ends - 1}), boundary -> {sql.draw_of('key', salt)} > {cutoff})"
    return rows.selectExpr("*", f"size({passed}) fold")


def _numbered(table: Table, given: Col, minority: int) -> tuple[DataFrame, int]:
    """A row whose fold is null is always trained on."""
    if given == table.columns.label:
        raise ResampleError(f"{given.name!r} is both fold_col and label_col. Give another fold column.")
    rows, name = table.rows.where("cls IS NOT NULL"), F.col(given.alias).cast("string")
    found = rows.groupBy(name).agg(F.expr(f"count_if(cls = {minority})"), F.count("*")).head(limits.MAX_FOLDS + 2)
    folds = sorted(row for row in found if row[0] is not None)
    if not 0 < len(folds) <= limits.MAX_FOLDS or len(found) < 2:
        raise ResampleError(
            f"fold_col {given.name!r} must name from 2 to {limits.MAX_FOLDS} folds, or one beside nulls. "
            "For groups, use a hash of the group modulo 5."
        )
    for fold, rare, count in folds:
        if rare in (0, count):
            raise ResampleError(f"Fold {fold!r} of {given.name!r} has only one class. Merge it with another.")
    return rows.withColumn("fold", position_in(F.array(*(F.lit(row[0]) for row in folds)), name)), len(folds)
