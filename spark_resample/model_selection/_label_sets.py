"""Parting a table by several 0/1 labels. The driver shares out the counts of the distinct label sets."""

from collections.abc import Sequence

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.output.parts import as_written, with_counted_parts
from spark_resample._engine.platform.barriers import with_opaque
from spark_resample._engine.reading.table import Table
from spark_resample._kernels import limits
from spark_resample._kernels.generation.label_sets import stratified
from spark_resample.errors import ResampleError


def label_set(table: Table) -> str:
    """SQL for the places of a row's labels, and one more that every row has, by which the parts get their sizes."""
    labels = table.columns.labels
    places = (f"if({col.as_number} = 1, {at}, NULL)" for at, col in enumerate(labels))
    return f"filter(array({', '.join(places)}, {len(labels)}), at -> at IS NOT NULL)"


def with_parts_by_labels(table: Table, weights: Sequence[float]) -> DataFrame:
    """Every row, with its ``part``."""
    most = limits.MAX_STRATA // len(weights)
    sets = table.rows.where("cls IS NOT NULL").groupBy(F.expr(f"{label_set(table)} labels")).count()
    count, listed = sets.selectExpr("count(*)", "sum(size(labels) - 1)").collect()[0]
    if count > most or listed > limits.MAX_LISTED_LABELS:
        raise ResampleError(
            f"The labels occur in {count:,} combinations, with {listed:,} labels in all, and the limits for "
            f"{len(weights)} parts are {most:,} and {limits.MAX_LISTED_LABELS:,}. List only the rarer labels in "
            "label_col, since a random split is even enough for the common ones."
        )
    found = sorted(sets.selectExpr("xxhash64(labels)", "labels", "count").limit(count).collect())
    hashes, labels, rows = zip(*found, strict=True)
    counts = stratified(list(map(np.array, labels)), np.array(rows), as_written(weights), table.salt("remainders"))
    set_hash = F.expr(f"if(cls IS NULL, NULL, xxhash64({label_set(table)}))")

    def numbered(rows: DataFrame) -> DataFrame:
        on = {"set_hash": np.array(hashes)}
        return table.with_values(with_opaque(rows, "set_hash", set_hash), on, row_set=np.arange(len(hashes)))

    return with_counted_parts(table, numbered, counts, weights, "folds")
