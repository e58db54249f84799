"""A picture of the rows that a run kept, added and removed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sklearn.decomposition import PCA

from spark_resample._engine.platform.autologging import without_autologging
from spark_resample._engine.platform.barriers import where_opaque
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col, Columns
from spark_resample._kernels import limits
from spark_resample._kernels.rows.arrays import Floats
from spark_resample.base._inputs import spark_frame
from spark_resample.base._report import Result
from spark_resample.errors import ResampleError
from spark_resample.inspection._samples import (
    aliased,
    classes_shown,
    columns_of,
    distinct_sample,
    emit_of,
    flat_values,
    identified,
    numbers_of,
)
from spark_resample.plots._style import COLORS, GREY, picture, plain

_ROWS = 3_000
_CLASSES_SHOWN = 8
# For the larger and the smaller of two classes. With more classes, colour has to tell the class.
_ACCENTS = ({"new": COLORS[2], "removed": COLORS[5]}, {"new": COLORS[1], "removed": COLORS[6]})


def projection(df: DataFrame, result: Result) -> Figure:
    """Sampled original, new and removed rows, on the first two principal components of the numeric features.

    `df` is the table that gave `result`. Each class is sampled at its own rate, so that a rare one shows.
    """
    figure, (axes,) = picture(7.5, 4.8)
    draw_rows(axes, df, result)
    figure.legend(loc="outside right upper", frameon=False, markerscale=1.8)
    return figure


def draw_rows(axes: Any, df: DataFrame, result: Result) -> None:
    df, report = spark_frame(df), result.report
    if emit_of(report) != "all":
        raise ResampleError("A projection needs the whole result. Run the sampler without emit.")
    labels = classes_shown(report, _CLASSES_SHOWN)
    columns = columns_of(df, report)
    if not columns.numeric:
        raise ResampleError("A projection needs a numeric feature, and the run had none.")
    before, after = (_drawable(aliased(rows, columns, report), columns) for rows in (df, spark_frame(result.data)))

    first = before.head()
    width = len(flat_values(first[2:])) if first else 0
    if not width:
        raise ResampleError("A projection needs rows in which every numeric feature has a value, and there are none.")
    each = max(min(_ROWS, limits.SAMPLE_BYTES // 16 // width) // len(labels), 10)
    old = _sample(before, {label: each / report.before[label] for label in labels})
    sampled = _sample(after, {label: each / max(report.before[label], report.after[label] or 0) for label in labels})
    new = sampled[sampled["n"] > old["n"].reindex(sampled.index, fill_value=0)]
    if len(old) < 2:
        raise ResampleError("A projection needs more distinct rows in which every numeric feature has a value.")
    if {len(x) for x in (*old["x"], *new["x"])} != {width}:
        raise ResampleError("A projection needs features of one length in every row.")
    staying = where_opaque(after, F.col("hash").isin(old.index.tolist()))
    still: dict[int, int] = dict(staying.groupBy("hash").count().collect())
    is_removed = old["n"] > [still.get(row, 0) for row in old.index]

    (old_xy, new_xy), names = _project(old, new, columns.numeric)
    for place, (label, color) in enumerate(zip(labels, (GREY, *COLORS), strict=False)):
        in_class = (old["label"] == label).to_numpy()
        accents = _ACCENTS[place] if len(labels) == 2 else {}
        kinds = (
            ("new", new_xy[new["label"] == label], {"marker": "+", "s": 16, "linewidths": 0.7}),
            ("removed", old_xy[in_class & is_removed], {"marker": "x", "s": 11, "linewidths": 0.6}),
            ("original", old_xy[in_class & ~is_removed], {"s": 10, "linewidths": 0}),
        )
        for kind, xy, style in kinds:
            if len(xy):
                axes.scatter(*xy.T, color=accents.get(kind, color), label=f"{plain(label)}, {kind}", **style)
    axes.set(title=report.sampler, xlabel=names[0], ylabel=names[1], xticks=[], yticks=[])


def _drawable(rows: DataFrame, columns: Columns) -> DataFrame:
    rows = identified(rows, columns, columns.numeric, *numbers_of(columns), f"{sql.is_valid(columns.numeric)} is_valid")
    return where_opaque(rows, F.col("is_valid")).select("hash", "label", *(col.alias for col in columns.numeric))


def _sample(rows: DataFrame, shares: Mapping[Any, float]) -> pd.DataFrame:
    found = distinct_sample(rows, shares).collect()
    listed = [(key, label, count, flat_values(values)) for key, label, count, values in found]
    return pd.DataFrame(listed, columns=["hash", "label", "n", "x"]).set_index("hash").sort_index()


def _project(old: pd.DataFrame, new: pd.DataFrame, features: Sequence[Col]) -> tuple[list[Floats], list[str]]:
    x = np.vstack([*old["x"], *new["x"]])
    if x.shape[1] <= 2:
        names = [plain(col.name) for col in features] + [""]
        xy = x if x.shape[1] == 2 else np.c_[x, np.random.default_rng(0).random(len(x))]
    else:
        x = (x - x[: len(old)].mean(axis=0)) / np.where((spread := x[: len(old)].std(axis=0)) > 0, spread, 1)
        with without_autologging():
            components = PCA(2, random_state=0).fit(x[: len(old)])
        xy = components.transform(x)
        names = [
            f"component {n} ({share:.0%} of the variance)"
            for n, share in enumerate(components.explained_variance_ratio_, 1)
        ]
    return np.split(xy, [len(old)]), names
