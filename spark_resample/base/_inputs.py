"""The kinds of DataFrame that are taken: Spark's, and pandas-on-Spark's, which comes back as it came."""

from collections.abc import Callable, Iterable
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.session import is_case_sensitive, position_in
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.quoting import quoted
from spark_resample.errors import ResampleError


def spark_frame(df: Any) -> DataFrame:
    if _is_pandas_on_spark(df):
        # Spark itself holds only the codes of a categorical column.
        values = {name: _value_type(kind) for name, kind in _categoricals(df).items()}
        df = (df.astype(values) if values else df).to_spark()
    # On Spark 3.5 a Connect DataFrame is no instance of pyspark.sql.DataFrame.
    if not hasattr(type(df), "mapInArrow"):
        kind = f"{type(df).__module__.partition('.')[0]}.{type(df).__name__}".removeprefix("builtins.")
        remedy = " Pass spark.createDataFrame(df) instead." if isinstance(df, pd.DataFrame) else ""
        raise TypeError(f"df must be a Spark or pandas-on-Spark DataFrame, not {kind}.{remedy}")
    if df.isStreaming:
        raise ResampleError("A streaming DataFrame has no class counts. Resample a batch read instead.")
    return df


def like(df: Any, data: DataFrame) -> Any:
    """`data`, which starts with the columns of `df`, as the same kind of frame. A pandas index is not kept."""
    if not _is_pandas_on_spark(df):
        return data
    result: Any = data.pandas_api()
    if df.columns.nlevels == 1:
        result = result.rename(columns=dict(zip(data.columns, df.columns, strict=False)))
    return result.astype(kinds) if (kinds := _categoricals(df)) else result


def of_labels(rows: DataFrame, label_col: str, labels: Iterable[Any]) -> DataFrame:
    label = Names(rows.schema, is_case_sensitive(rows.sparkSession)).find(label_col, "label_col")
    listed = F.array(*(F.lit(value).cast(label.type) for value in labels))
    return rows.where(position_in(listed, F.col(quoted(label.name))).isNotNull())


def releasing(data: Any, release: Callable[[], None]) -> Any:
    """`data`, with an ``unpersist()`` that also releases what was staged for it."""
    is_spark = not _is_pandas_on_spark(data)

    def unpersist(blocking: bool = False) -> Any:
        release()
        return type(data).unpersist(data, blocking) if is_spark and data.is_cached else data

    vars(data)["unpersist"] = unpersist
    return data


def _is_pandas_on_spark(df: Any) -> bool:
    return hasattr(type(df), "to_spark")


def _categoricals(df: Any) -> dict[Any, Any]:
    return {name: kind for name, kind in df.dtypes.items() if isinstance(kind, pd.CategoricalDtype)}


def _value_type(kind: Any) -> Any:
    return str if kind.categories.dtype == object else kind.categories.dtype
