"""Keeping Spark's optimiser from taking exponential time on a wide table.

Spark remembers each filter as a constraint, and restates it for every subset of the columns that a
later projection renames. One condition on 30 columns, such as ``dropna()`` or a test of the row's hash,
thus becomes 2**30. The setting that turns this off is the user's, so the plans are shaped instead.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.schema.columns import Columns
from spark_resample._engine.schema.quoting import sql_column

_HARMLESS_COLUMNS = 6


def under_aliases(frame: DataFrame, table: Columns, is_filtered: bool) -> DataFrame:
    """The user's table under generated names, without the constraints of the user's filters.

    A filter on the label or the id still reaches the file source. The price is that, after a wide filtered input, a
    filter on any other column of the result doesn't.
    """
    columns, plain = table.all, (table.labels[0], table.id)
    renamed = frame.toDF(*(col.alias for col in columns))
    if not is_filtered or len(columns) <= _HARMLESS_COLUMNS:
        return renamed
    has_duplicate_names = len({col.name.lower() for col in columns}) < len(columns)
    values = {col: col.alias if has_duplicate_names else sql_column(col.name) for col in columns}
    unforeseeable = f"hash({values[table.labels[0]]}) = 0"
    texts = {col: value if col in plain else disguised(value, unforeseeable) for col, value in values.items()}
    source = renamed if has_duplicate_names else frame
    if not any(col.field.metadata for col in columns):
        return source.selectExpr(*(f"{text} {col.alias}" for col, text in texts.items()))
    return source.select([F.expr(text).alias(col.alias, metadata=col.field.metadata) for col, text in texts.items()])


def disguised(value: str, unforeseeable: str) -> str:
    """The same value, type and nullability, which Spark can't reduce to the column without knowing the condition."""
    return f"coalesce(CASE WHEN {unforeseeable} THEN {value} END, {value})"


def with_opaque(rows: DataFrame, name: str, value: Column) -> DataFrame:
    """A column whose filters stay filters on it alone, because none is pushed through a generator."""
    return rows.withColumn(name, F.explode(F.array(value)))


def where_opaque(rows: DataFrame, condition: Column) -> DataFrame:
    """A filter that leaves no constraint."""
    return with_opaque(rows, "wanted", condition).where("wanted").drop("wanted")
