"""Weights under which each class counts for as much in each group after a run as before it."""

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.reading.census import by_stratum
from spark_resample._engine.reading.class_rules import with_class
from spark_resample._engine.reading.table import Table
from spark_resample._engine.schema import expressions as sql
from spark_resample._kernels.rows.arrays import Floats, Ints
from spark_resample.errors import ResampleError

_HEAVIEST = 1e9  # so that a scaled one fits a float


def totals_before(table: Table) -> Floats:
    """By group and class. It refuses weights that can't be scaled."""
    if (col := table.columns.weight) is None:
        return table.census.strata.astype(float)
    return _totals(table, table.every_row, col.alias)


def reweighted(table: Table, result: DataFrame, before: Floats, counted: Ints) -> DataFrame:
    """`result` is under the user's names, and `counted` has its rows by group and class."""
    columns, aliases = table.columns, [f"c{position}" for position in range(len(result.columns))]
    position = len(aliases) - 1 if columns.weight is None else columns.weight.position
    rows = with_class(result.toDF(*aliases), columns, table.census.rule)
    rows = rows.withColumn("cls", table.census.class_of(F.col(columns.label.alias)))
    if table.is_grouped:
        rows = rows.selectExpr("*", f"{sql.group_hash(columns.groups)} grp")
    are_all_ones = columns.weight is None and not columns.request.sets_weights
    after = counted if are_all_ones else _totals(table, rows, aliases[position])
    for label, lost in enumerate(((before > 0) & (after == 0)).sum(axis=0).tolist()):
        if lost:
            where = table.groups.some(lost)
            table.journal.warn(f"Class {table.labels[label]!r} has no weight left{where}, so it can't keep its total.")
    is_scaled = (after > 0) & (after != before)
    rows = table.with_stratum_values(rows, is_scaled, factor=before / np.where(is_scaled, after, 1))
    field = result.schema.fields[position]
    scaled = F.expr(f"{aliases[position]} * coalesce(factor, 1D)").cast(field.dataType)
    weight = scaled.alias("weight", metadata=field.metadata)
    return rows.select(*aliases[:position], weight, *aliases[position + 1 :]).toDF(*result.columns)


def _totals(table: Table, rows: DataFrame, weight: str) -> Floats:
    """A sum of doubles depends on the order of the rows, so weights of like size are summed as decimals first."""
    fit = f"if({weight} BETWEEN 0 AND {_HEAVIEST}D, double({weight}), NULL)"
    unit = F.expr(f"pow(256D, greatest(floor(log2({fit}) / 8), -127)) unit")
    by = ["cls", *["grp"] * table.is_grouped, "unit"]
    sums = "double(sum(CAST(fit / unit AS decimal(24, 18)))) * unit total", "count_if(fit IS NULL) unfit"
    by_size = rows.select(*by[:-1], unit, F.expr(f"{fit} fit")).groupBy(*by).agg(*map(F.expr, sums))
    in_order = "aggregate(array_sort(collect_list(total)), 0D, (so_far, more) -> so_far + more)"
    with table.journal.stage("weighing the classes"):
        totals, unfit = by_stratum(table.census, by_size, in_order, "sum(unfit)")
    if unfit.any():
        raise ResampleError(
            f"weight_col {table.options.columns.weight_col!r} is null, negative or above {_HEAVIEST:,.0f} in "
            f"{unfit.sum():,} rows, so reweight can't scale it. Fill or filter those rows first."
        )
    return totals.astype(float)
