"""A table in parts, each with its share of every class."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate

import numpy as np
from pyspark.sql import DataFrame

from spark_resample._engine.output.cutoffs import find_cutoffs
from spark_resample._engine.output.delivery import guarded
from spark_resample._engine.reading.table import Table
from spark_resample._engine.schema import expressions as sql
from spark_resample._kernels.generation.rounding import apportioned
from spark_resample._kernels.rows.draws import cutoff_for


def with_parts(table: Table, weights: Sequence[float], purpose: str = "folds") -> DataFrame:
    """Every row, with its ``part``."""
    salt, exact = table.salt(purpose), [Fraction(repr(weight)) for weight in weights]
    shares, ends = [end / sum(exact) for end in accumulate(exact[:-1])], len(weights) - 1
    # One stratum for each class and each boundary between two parts.
    keys = table.keyed(table.classes).selectExpr(
        "key", f"explode(sequence(cls * {ends}, cls * {ends} + {ends - 1})) stratum"
    )
    wanted = apportioned(table.counts, exact, table.salt("remainders")).cumsum(axis=1)[:, :-1].ravel()
    cutoffs = find_cutoffs(table, keys, np.repeat(table.counts, ends), wanted, salt).tolist()
    cutoffs += [cutoff_for(float(share)) for share in shares]  # for the rows with no label
    cutoff = sql.by_number(dict(enumerate(cutoffs)), f"coalesce(cls, {len(table.counts)}) * {ends} + boundary")
    passed = f"filter(sequence(0, {ends - 1}), boundary -> {sql.draw_of('key', salt)} > {cutoff})"
    return guarded(table, table.with_keys(table.classes).selectExpr("*", f"size({passed}) part"))


def under_users_names(table: Table, rows: DataFrame, *part_name: str) -> DataFrame:
    columns = table.columns.all
    chosen = rows.select(*(col.alias for col in columns), *["part"] * len(part_name))
    return chosen.toDF(*(col.name for col in columns), *part_name)
