"""Weights under which each class counts for as much after a run as before it."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample.errors import ResampleError
from spark_resample.frames.reading.table import Table

_HEAVIEST = 1e9  # so that the sum over a hundred billion rows fits a decimal


def totals_before(table: Table) -> Sequence[Fraction]:
    """By class. It refuses weights that can't be scaled."""
    if (col := table.columns.weight) is None:
        return [Fraction(count) for count in table.census.counts]
    return _totals(table, table.every_row, col.alias)


def reweighted(table: Table, result: DataFrame, before: Sequence[Fraction], changed: Mapping[int, int]) -> DataFrame:
    """`result` is under the user's names, and `changed` has the new counts of its classes."""
    columns, aliases = table.columns, [f"c{position}" for position in range(len(result.columns))]
    position = len(aliases) - 1 if columns.weight is None else columns.weight.position
    rows = result.toDF(*aliases).withColumn("cls", table.census.class_of(F.col(columns.label.alias)))
    counted = [Fraction(changed.get(label, count)) for label, count in enumerate(table.counts)]
    after = counted if columns.weight is None else _totals(table, rows, aliases[position])
    for label in (label for label in table.classes if before[label] and not after[label]):
        table.journal.warn(f"Class {table.labels[label]!r} has no weight left, so it can't keep its total.")
    factors = ", ".join(f"{float(old / new) if new else 1.0!r}D" for old, new in zip(before, after, strict=True))
    field = result.schema.fields[position]
    scaled = F.expr(f"{aliases[position]} * coalesce(get(array({factors}), int(cls)), 1D)").cast(field.dataType)
    weight = scaled.alias("weight", metadata=field.metadata)
    return rows.select(*aliases[:position], weight, *aliases[position + 1 :]).toDF(*result.columns)


def _totals(table: Table, rows: DataFrame, weight: str) -> list[Fraction]:
    """In decimals, because a sum of doubles depends on the order of the rows."""
    is_fit = f"{weight} BETWEEN 0 AND {_HEAVIEST}D"
    measures = f"sum(if({is_fit}, CAST({weight} AS decimal(28, 18)), NULL))", f"count_if(NOT coalesce({is_fit}, false))"
    with table.journal.stage("weighing the classes"):
        found = rows.where("cls IS NOT NULL").groupBy("cls").agg(*map(F.expr, measures)).collect()
    if unfit := sum(row[2] for row in found):
        raise ResampleError(
            f"weight_col {table.options.columns.weight_col!r} is null, negative or above {_HEAVIEST:,.0f} in {unfit:,} "
            "rows, so reweight can't scale it. Fill or filter those rows first."
        )
    totals = {label: Fraction(total) for label, total, _ in found}
    return [totals.get(label, Fraction()) for label in table.classes]
