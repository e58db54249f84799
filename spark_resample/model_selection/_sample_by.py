"""Undersampling in SQL alone, for streams and for plans that are only declared."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.schema.columns import NewColumn, listed_names
from spark_resample._engine.schema.quoting import quoted, unquoted
from spark_resample._kernels.rows.draws import cutoff_for, salt_of
from spark_resample.base import check
from spark_resample.base.check import UnfitError, checked

_MICROSECONDS = "yyyy-MM-dd HH:mm:ss.SSSSSS"
_AS_TEXT = {"timeZone": "UTC", "timestampFormat": _MICROSECONDS, "timestampNTZFormat": _MICROSECONDS}


def sample_by(
    df: DataFrame,
    rates: Mapping[Any, float],
    *,
    label_col: str = "label",
    key_cols: str | Sequence[str] | None = None,
    weight_col: str = NewColumn("weight"),
    random_state: int = 0,
) -> DataFrame:
    """Keep each class at a rate, with weights that make up for the rows that go.

    It runs no job and doesn't look at the table, so it works on a stream and in a Spark Declarative Pipeline. The
    counts are not exact, but a row gets the same answer in any batch, partition or retry.

    Parameters
    ----------
    df : DataFrame
        A table or a stream.
    rates : dict
        By class, the share of its rows to keep. A class that isn't named is kept whole.
    label_col : str, default="label"
        The class column.
    key_cols : str or list of str, optional
        The columns that decide a row's draw. By default they are all. Rows with one key share a draw.
    weight_col : str, default="weight"
        The column for the weights, which are 1 / rate. Name one that the table has, to have its weights multiplied.
    random_state : int, default=0
        The seed. To sample a sample again by the same `key_cols`, give another.

    Examples
    --------
    >>> df = spark.range(1000).selectExpr("id", "int(id < 10) label")
    >>> sample_by(df, {0: 0.1}, key_cols="id").groupBy("label", "weight").count().sort("label").head().weight
    10.0
    """
    rates = checked("rates", rates, _rates)
    label = F.col(quoted(unquoted(checked("label_col", label_col, check.column))))
    keys = listed_names(checked("key_cols", key_cols, check.optional(check.columns)))
    salt = salt_of(checked("random_state", random_state, check.whole(0)), "sample_by")

    def by_class(values: Mapping[Any, float], otherwise: float) -> Column:
        # Each with its own comparison, since the keys needn't have the label's very type.
        return F.coalesce(*(F.when(label.eqNullSafe(name), value) for name, value in values.items()), F.lit(otherwise))

    # As JSON, any type can be hashed, a null counts, and an integer is the same in any width.
    fields = [F.col(quoted(unquoted(name))).alias(str(at)) for at, name in enumerate(keys)] or [F.expr("*")]
    draw = F.xxhash64(F.to_json(F.struct(*fields), _AS_TEXT), F.lit(salt))
    is_kept = draw <= by_class({name: cutoff_for(rate) for name, rate in rates.items()}, cutoff_for(1))
    weight = _earlier_weight(df, checked("weight_col", weight_col, check.column)) / by_class(rates, 1.0)
    # The weight marks the rows that go: Spark 3.5 takes no * in a filter, and dropping a column would analyse the plan.
    name, dropped = unquoted(weight_col), F.lit(float("-inf"))
    marked = df.withColumn(name, F.when(is_kept, weight).otherwise(dropped))
    return marked.where(~F.col(quoted(name)).eqNullSafe(dropped))


def _earlier_weight(df: DataFrame, name: str) -> Column:
    """1 where there is no such column. A pattern may match nothing, so the schema isn't needed."""
    pattern = re.escape(unquoted(name)).replace("`", r"\x60")
    found = F.array(df.colRegex(f"`{pattern}`"), F.lit(1.0))
    if isinstance(name, NewColumn):
        return F.when(F.size(found) == 1, 1.0).otherwise(F.raise_error(name.refusal))
    return found[0].cast("double")


def _rates(value: Any) -> dict[Any, float]:
    rate = check.number(1e-12, 1)
    try:
        if isinstance(value, Mapping) and value:
            return {checked("a class", label, lambda plain: plain): rate(share) for label, share in value.items()}
    except UnfitError:
        pass
    raise UnfitError("a dict with a number above 0 and at most 1 for each class to cut, such as {0: 0.02}")
