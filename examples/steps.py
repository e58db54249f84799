"""A step of one's own, as conf/combined/function.yaml names it."""

from pyspark.sql import DataFrame


def without_repeats(df: DataFrame, column: str) -> DataFrame:
    """Without every row that shares this column's value with another."""
    repeated = df.groupBy(column).count().where("count > 1")
    return df.join(repeated, column, "left_anti")
