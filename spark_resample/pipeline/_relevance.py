"""Weights for the rare values of a continuous label."""

from collections.abc import Mapping

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.reading.class_rules import NO_RARE_RANGE
from spark_resample._engine.reading.quantiles import box_plot_points, values_of
from spark_resample._engine.schema.columns import ColumnRequest
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.quoting import quoted
from spark_resample._engine.schema.roles import find_labels
from spark_resample._kernels import limits
from spark_resample._kernels.relevance import Relevance
from spark_resample.base import check
from spark_resample.base._inputs import spark_frame
from spark_resample.base.check import checked
from spark_resample.errors import ResampleError


def relevance_weights(
    df: DataFrame, label_col: str = "label", relevance: Mapping[float, float] | None = None
) -> Column:
    """Weights from 0 to 1 with which a regression attends to the rare values. Its squared error is then SERA.

    Parameters
    ----------
    df : DataFrame
        The table whose label is measured. The result is a column, for ``withColumn``.
    label_col : str, default="label"
        The continuous label. Where it is null, NaN or infinite, the weight is null.
    relevance : dict, optional
        Some values of the label, each with its weight, as for `SMOGN`. By default that is 0 at the median, and 1 at
        each whisker of the box plot that has outliers beyond it.

    Examples
    --------
    >>> df = spark.range(5).selectExpr("id * 10 label")
    >>> [row.weight for row in df.withColumn("weight", relevance_weights(df, relevance={10: 0, 30: 1})).collect()]
    [0.0, 0.0, 0.5, 1.0, 1.0]
    """
    df, points = spark_frame(df), checked("relevance", relevance, check.optional(check.relevance_points))
    request = ColumnRequest(checked("label_col", label_col, check.column), label_kind="number")
    (label,) = find_labels(Names(df.schema, is_case_sensitive(df.sparkSession)), request)
    cell = F.col(quoted(label.name))
    curve = Relevance.through(points or box_plot_points(values_of(df.select(cell).toDF(label.alias), label)))
    if not any(curve.heights):
        raise ResampleError(NO_RARE_RANGE.format(label.name))
    value = cell.cast("double")
    weight = F.when(value < curve.values[0], curve.heights[0])
    for piece in curve.pieces():
        weight = weight.when(value < piece.stop, F.least(F.greatest(piece.at(value), F.lit(0.0)), F.lit(1.0)))
    return F.when(F.abs(value) < limits.MAX_MAGNITUDE, weight.otherwise(curve.heights[-1]))
