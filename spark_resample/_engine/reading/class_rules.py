"""Classes for a label that has none: the ranges of a number, or whether a row has a rare one of several labels.

A rule is fitted on the whole table. Its classes then go through the census like those of any label.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.barriers import with_opaque
from spark_resample._engine.reading.quantiles import box_plot_points, quantiles, values_of
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col, Columns
from spark_resample._engine.schema.quoting import sql_text
from spark_resample._kernels.relevance import Relevance
from spark_resample.errors import ResampleError

RARE, COMMON = "rare", "common"

NO_RARE_RANGE = (
    "The label {!r} has no rare range: it is constant, or has no outliers, or no row's relevance is high enough. Say "
    "which values matter with relevance={{value: 0, another: 1}}."
)


@dataclass(frozen=True)
class Ranges:
    """Of one numeric label, from the lowest to the highest."""

    names: Sequence[str]
    starts: Sequence[float]  # the least value of each but the first
    rare: Collection[str] = ()

    @classmethod
    def by_relevance(
        cls, rows: DataFrame, labels: Sequence[Col], points: Mapping[float, float] | None, threshold: float
    ) -> Ranges:
        relevance = Relevance.through(points or box_plot_points(values_of(rows, labels[0])))
        starts, is_first_rare = relevance.crossings(threshold), relevance.heights[0] >= threshold
        are_rare = [is_first_rare == (at % 2 == 0) for at in range(len(starts) + 1)]
        kinds = ["rare" if is_rare else "normal" for is_rare in are_rare]
        for end, kind in ((0, "low"), (-1, "high")):
            kinds[end] = kind if are_rare[end] else kinds[end]
        numbered = (f"{kind} {kinds[: at + 1].count(kind)}" for at, kind in enumerate(kinds))
        names = [name if kinds.count(kind) > 1 else kind for kind, name in zip(kinds, numbered, strict=True)]
        return cls(names, starts, [name for name, is_rare in zip(names, are_rare, strict=True) if is_rare])

    @classmethod
    def by_quantiles(cls, rows: DataFrame, labels: Sequence[Col], bins: int) -> Ranges:
        """Equal values stay in one bin, so there may be fewer."""
        ends = quantiles(values_of(rows, labels[0]), [Fraction(at + 1, bins) for at in range(bins)])
        starts = sorted({math.nextafter(end, math.inf) if end < ends[-1] else end for end in ends[:-1]})
        return cls([f"bin {at + 1}" for at in range(len(starts) + 1)], starts)

    def class_sql(self, labels: Sequence[Col]) -> str:
        name = sql.range_of(labels[0].as_number, self.starts, list(map(sql_text, self.names)))
        return f"if({sql.is_valid(labels)}, {name}, NULL)"

    def problem(self, label: str, classes: Sequence[Any]) -> str | None:
        """Why a table that has these classes can't be resampled."""
        if all(name in self.rare for name in classes):
            return f"Every value of the label {label!r} is in a rare range. Raise threshold, or give another relevance."
        return None if any(name in self.rare for name in classes) else NO_RARE_RANGE.format(label)

    @property
    def details(self) -> dict[str, Any]:
        bounds = [None, *self.starts, None]
        ranges = (
            {"label": name, "from": bounds[at], "below": bounds[at + 1], "is_rare": name in self.rare}
            for at, name in enumerate(self.names)
        )
        return {"ranges": [{key: value for key, value in one.items() if value is not None} for one in ranges]}


@dataclass(frozen=True)
class LabelCounts:
    """Of several 0/1 labels, in the table's order. A row is of the class `RARE` if it has any rare label.

    Attributes
    ----------
    names : list of str
        The labels' columns.
    rows : list of int
        The rows that have each.
    is_rare : list of bool
        Whether each is rare.
    """

    names: Sequence[str]
    rows: Sequence[int]
    is_rare: Sequence[bool]

    rare = (RARE,)

    @classmethod
    def of(cls, rows: DataFrame, labels: Sequence[Col], max_imbalance: float | None = None) -> LabelCounts:
        counts = _rows_with(rows, labels)
        # A label of one row can't grow, and would raise the mean above that of every other.
        imbalances = {at: Fraction(max(counts), count) for at, count in enumerate(counts) if count > 1}
        bound = max_imbalance or sum(imbalances.values(), Fraction()) / max(len(imbalances), 1)
        return cls([col.name for col in labels], counts, [imbalances.get(at, 0) > bound for at in range(len(labels))])

    def class_sql(self, labels: Sequence[Col]) -> str:
        rare = [f"{col.as_number} = 1" for col, is_rare in zip(labels, self.is_rare, strict=True) if is_rare]
        return f"if({sql.is_valid(labels)}, if({sql.balanced('OR', rare or ['false'])}, '{RARE}', '{COMMON}'), NULL)"

    def problem(self, label: str, classes: Sequence[Any]) -> str | None:
        if RARE in classes:
            return None
        counts = ", ".join(f"{name!r} ({rows:,})" for name, rows in zip(self.names[:10], self.rows, strict=False))
        return (
            f"No label is rare: each has about as many rows as the commonest, or fewer than two. They are {counts}. "
            "Check label_col, or lower max_imbalance."
        )

    @property
    def details(self) -> dict[str, Any]:
        labels = zip(self.names, self.is_rare, self.rows, strict=True)
        return {"labels": [{"label": name, "is_rare": is_rare, "before": rows} for name, is_rare, rows in labels]}


def _rows_with(rows: DataFrame, labels: Sequence[Col]) -> list[int]:
    # As rows of one column, since Spark's generated code for a sum of each grows too large to compile.
    cells = f"posexplode(array({', '.join(col.as_number for col in labels)})) AS (at, value)"
    listed = rows.selectExpr(f"{sql.is_valid(labels)} is_labelled", cells).where("value != 0 AND NOT isnan(value)")
    found = listed.groupBy("at").agg(F.expr("count_if(is_labelled)"), F.expr("min(nullif(value, 1D))")).collect()
    counts = [0] * len(labels)
    for at, count, other in sorted(found):
        if other is not None:
            raise ResampleError(
                f"The label {labels[at]} holds {other:g}, but each of several labels must be 0 or 1, or a boolean. "
                "Make such a column for each of its values, or take it out of label_col."
            )
        counts[at] = count
    return counts


ClassRule = Ranges | LabelCounts
FitRule = Callable[[DataFrame, Sequence[Col]], ClassRule]  # on rows under their aliases, and their labels


def rule_in(details: Mapping[str, Any]) -> ClassRule | None:
    """The one that a report's details tell of."""
    if ranges := details.get("ranges"):
        names = [one["label"] for one in ranges]
        return Ranges(names, [one["from"] for one in ranges[1:]], [one["label"] for one in ranges if one["is_rare"]])
    if labels := details.get("labels"):
        return LabelCounts(*([one[key] for one in labels] for key in ("label", "before", "is_rare")))
    return None


def with_class(rows: DataFrame, columns: Columns, rule: ClassRule | None) -> DataFrame:
    """Rows under their aliases, with the working column that `Columns.label` names if the rule makes it."""
    if rule is None:
        return rows
    value = F.expr(rule.class_sql(columns.labels))
    if len(columns.labels) > 1:  # a filter on the class must not become one on all of them
        return with_opaque(rows, columns.label.alias, value)
    return rows.withColumn(columns.label.alias, value)
