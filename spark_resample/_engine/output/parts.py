"""A table in parts, each with its share of every class."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from itertools import accumulate

import numpy as np
from pyspark.sql import DataFrame

from spark_resample._engine.output.cutoffs import find_cutoffs
from spark_resample._engine.output.delivery import guarded
from spark_resample._engine.reading.table import Table
from spark_resample._engine.schema import expressions as sql
from spark_resample._kernels.generation.rounding import apportioned
from spark_resample._kernels.rows.arrays import Ints
from spark_resample._kernels.rows.draws import cutoff_for


def as_written(weights: Sequence[float]) -> list[Fraction]:
    return [Fraction(repr(weight)) for weight in weights]


def with_parts(table: Table, weights: Sequence[float], purpose: str = "folds") -> DataFrame:
    """Every row, with its ``part``."""
    counts = apportioned(table.counts, as_written(weights), table.salt("remainders"))
    return with_counted_parts(table, lambda rows: rows.selectExpr("*", "cls row_set"), counts, weights, purpose)


def with_counted_parts(
    table: Table, numbered: Callable[[DataFrame], DataFrame], counts: Ints, weights: Sequence[float], purpose: str
) -> DataFrame:
    """As `with_parts`, with these rows by set and part. The function adds a labelled row's ``row_set``."""
    salt, exact, ends = table.salt(purpose), as_written(weights), len(weights) - 1
    # One stratum for each set and each boundary between two parts.
    keys = numbered(table.keyed(table.classes)).selectExpr(
        "key", f"explode(sequence(row_set * {ends}, row_set * {ends} + {ends - 1})) stratum"
    )
    wanted = counts.cumsum(axis=1)[:, :-1].ravel()
    cutoffs = find_cutoffs(table, keys, np.repeat(counts.sum(axis=1), ends), wanted, salt).reshape(-1, ends)
    by_boundary = {f"cutoff{at}": cutoffs[:, at] for at in range(ends)}
    rows = table.with_values(
        numbered(table.with_keys(table.classes)), {"row_set": np.arange(len(counts))}, **by_boundary
    )
    if_unlabelled = (cutoff_for(float(end / sum(exact))) for end in accumulate(exact[:-1]))
    listed = ", ".join(f"coalesce({name}, {other}L)" for name, other in zip(by_boundary, if_unlabelled, strict=True))
    passed = f"filter(array({listed}), cutoff -> {sql.draw_of('key', salt)} > cutoff)"
    return guarded(table, rows.selectExpr("*", f"size({passed}) part"))


def under_users_names(table: Table, rows: DataFrame, *part_name: str) -> DataFrame:
    columns = table.columns.all
    chosen = rows.select(*(col.alias for col in columns), *["part"] * len(part_name))
    return chosen.toDF(*(col.name for col in columns), *part_name)
