"""A spreadsheet's row of totals, which a continuous label would take for its rarest value and multiply."""

import math

from pyspark.sql import DataFrame

from spark_resample._engine.reading.quantiles import values_of
from spark_resample._engine.schema.names import Names
from spark_resample.errors import ResampleError

_FEWEST_TERMS = 10  # among fewer, one value may well be the sum of the others
_ROUNDING = 1e-4  # a spreadsheet saves its cells as it shows them, but sums them as they are


def refuse_totals(rows: DataFrame, label_col: str) -> None:
    names = Names(rows.schema, case_sensitive=False)
    label = names.find(label_col, "label_col")
    values = values_of(rows.toDF(*(col.alias for col in names.columns)), label).where("value != 0")
    count, total, *extremes = values.selectExpr("count(*)", "sum(value)", "min(value)", "max(value)").collect()[0]
    for extreme in extremes if count > _FEWEST_TERMS else ():
        if math.isclose(extreme, total - extreme, rel_tol=_ROUNDING):
            raise ResampleError(
                f"The label {label.name!r} is {extreme!r} in one row, and that is the sum of all the others. Remove "
                "that row of totals, or leave it out with --where. If it is a real row, give the table as Parquet."
            )
