"""Exact figures of one column, so that they are the same in any partitioning."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from pyspark.sql import DataFrame

from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col
from spark_resample.errors import ResampleError

_MARGIN = 0.001  # of the rows, on each side of an estimate
_ACCURACY = 2_000
_WHISKER = 1.5  # times the length of the box


def values_of(rows: DataFrame, col: Col) -> DataFrame:
    """Those that aren't missing, as the double ``value``. `rows` has the column under its alias."""
    return rows.where(sql.is_valid([col])).selectExpr(f"{col.as_number} + 0D value")


def quantiles(values: DataFrame, shares: Sequence[Fraction]) -> list[float]:
    """For each share, the least value that so many are at or below. There are none if there is no value.

    Spark's estimates depend on the partitioning, so they only cut the values into bands. The bands are counted, and
    those that hold a wanted place are sorted.
    """
    near = ", ".join(f"{min(max(share + side, 0), 1)}D" for share in shares for side in (-_MARGIN, _MARGIN))
    estimates = values.selectExpr(f"percentile_approx(value, array({near}), {_ACCURACY})").collect()[0][0]
    if estimates is None:
        return []
    starts = sorted({*estimates[::2], *(math.nextafter(high, math.inf) for high in estimates[1::2])})
    banded = values.selectExpr("value", f"{sql.range_of('value', starts)} band")
    sizes = np.zeros(len(starts) + 1, dtype=np.int64)
    for band, size in banded.groupBy("band").count().collect():
        sizes[band] = size
    places = np.array([math.ceil(share * int(sizes.sum())) for share in shares])
    bands = np.searchsorted(sizes.cumsum(), places)
    wanted = zip(bands.tolist(), (places - (sizes.cumsum() - sizes)[bands]).tolist(), strict=True)
    picks = (f"min(if(band = {band} AND place >= {place}L, value, NULL))" for band, place in wanted)
    found = (
        banded.where(sql.is_one_of("band", set(bands.tolist())))
        .groupBy("band", "value")
        .count()
        .selectExpr("band", "value", "sum(count) OVER (PARTITION BY band ORDER BY value) place")
        .selectExpr(*picks)
        .collect()[0]
    )
    if any(value is None for value in found):
        raise ResampleError(sql.INPUT_CHANGED)
    return list(found)


def box_plot_points(values: DataFrame) -> dict[float, float]:
    """A relevance of 0 at the median, and of 1 at each whisker that has outliers beyond it."""
    if not (quartiles := quantiles(values, [Fraction(quarters, 4) for quarters in (1, 2, 3)])):
        return {0.0: 0.0}
    first, median, third = quartiles
    low, high = (f"{fence!r}D" for fence in (first - _WHISKER * (third - first), third + _WHISKER * (third - first)))
    whiskers = f"min(if(value >= {low}, value, NULL))", f"max(if(value <= {high}, value, NULL))"
    nearest_outliers = f"max(if(value < {low}, value, NULL))", f"min(if(value > {high}, value, NULL))"
    found, points = values.selectExpr(*whiskers, *nearest_outliers).collect()[0], {median: 0.0}
    for whisker, outlier in zip(found[:2], found[2:], strict=True):
        if outlier is not None:  # where most rows have one value, such as no claim, the whisker has no length
            points[outlier if whisker == median else whisker] = 1.0
    return points
