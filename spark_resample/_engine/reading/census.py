"""The classes and groups of a table and their sizes, from no more than its label and its group columns."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_resample._engine.platform.session import position_in
from spark_resample._engine.reading.class_rules import ClassRule
from spark_resample._engine.reading.groups import Groups, check_strata
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col, Columns
from spark_resample._kernels import limits
from spark_resample._kernels.rows.arrays import Array, Ints
from spark_resample.errors import ResampleError

Label = int | float | str | bool

IF_CONTINUOUS = "For a continuous label, use SMOGN or relevance_weights, or give a split n_bins."

_TEXT_LENGTH = 64


@dataclass(frozen=True)
class RowCount:
    rows: int = 0
    checksum: int = 0  # the sum of the rows' checksums
    null_ids: int = 0

    def __add__(self, other: RowCount) -> RowCount:
        return RowCount(self.rows + other.rows, self.checksum + other.checksum, self.null_ids + other.null_ids)


@dataclass(frozen=True)
class Census:
    """A class is known by its index in `labels`, which are sorted."""

    label: Col
    labels: tuple[Label, ...]
    row_counts: tuple[RowCount, ...]
    unlabelled: RowCount
    tasks: int  # of a scan
    groups: Groups
    strata: Ints  # rows by group and class
    rule: ClassRule | None = None  # that made the classes

    @classmethod
    def of(cls, label: Col, parts: Iterable[tuple[Any, RowCount]], tasks: int) -> Census:
        row_counts: dict[Any, RowCount] = {}
        for value, row_count in parts:
            normalised = None if is_missing(value) else value + 0 if isinstance(value, float) else value
            row_counts[normalised] = row_counts.get(normalised, RowCount()) + row_count
        values = sorted(row_counts.keys() - {None})
        labels = _check_labels(values, label, bool(row_counts))
        labelled, strata = (
            tuple(row_counts[value] for value in values),
            np.array([[row_counts[value].rows for value in values]]),
        )
        return cls(label, labels, labelled, row_counts.get(None, RowCount()), tasks, Groups.whole_table(), strata)

    @property
    def counts(self) -> list[int]:
        return [row_count.rows for row_count in self.row_counts]

    @property
    def total(self) -> RowCount:
        return sum(self.row_counts, self.unlabelled)

    @property
    def nothing_to_balance(self) -> str | None:
        """Why not, if that is so."""
        if self.rule:
            return self.rule.problem(self.label.name, self.labels)
        if len(self.labels) > 1:
            return None
        return (
            f"The label {self.label} has a single class, {self.labels[0]!r}, and resampling needs two or more. "
            "Check label_col and any filter on the table."
        )

    def of_classes(self, classes: Iterable[int]) -> RowCount:
        return sum((self.row_counts[label] for label in classes), RowCount())

    def is_in(self, classes: Collection[int]) -> Column:
        """On the label itself, so that a file source can skip what it needn't read."""
        cell, labels = F.col(self.label.alias), [self.labels[label] for label in sorted(classes)]
        # Parquet's filters tell -0.0 from 0.0, which are one class.
        return (cell + 0 if isinstance(self.labels[0], float) and 0 in labels else cell).isin(labels)

    def class_of(self, label: Column) -> Column:
        return position_in(self._label_array(), label)

    def label_of(self, index: str) -> Column:
        # The second value is never used; it tells Spark that a NOT NULL label stays so.
        return F.coalesce(F.get(self._label_array(), F.col(index).cast("int")), self._literal(self.labels[0]))

    def _label_array(self) -> Column:
        return F.array(*map(self._literal, self.labels))

    def _literal(self, label: Label) -> Column:
        return F.lit(label).cast(self.label.type)


def take_census(rows: DataFrame, columns: Columns) -> Census:
    """`rows` has the working column ``checksum``, and with groups also ``grp``."""
    values = (
        f"{columns.label.alias} label",
        "checksum",
        f"{sql.has_null_id(columns)} null_id",
        "spark_partition_id() task",
    )
    measures = "count(*) n", "sum(checksum) checksum", "count_if(null_id) null_ids", "max(task) tasks"
    aliases = [col.alias for col in columns.groups]
    by = ["grp", *aliases] if aliases else []
    of_labelled = [f"if({is_labelled(columns.label)}, {name}, NULL) {name}" for name in by]
    counted = rows.selectExpr(*values, *of_labelled).groupBy("label", *by).agg(*map(F.expr, measures))
    if columns.label.is_collated:  # of the spellings of a class, Spark would give the one that it met first
        spelt = rows.selectExpr(*values, *of_labelled, f"{sql.spelling(columns.label)} spelling")
        counted = spelt.groupBy("label", *by).agg(*map(F.expr, (*measures, "min(spelling) spelling")))
        counted = counted.withColumn("label", F.expr("min(spelling) OVER (PARTITION BY label)"))
    texts = [_shortened(f"string({alias})") for alias in aliases]
    listed = counted.selectExpr("label", "n", "checksum", "null_ids", "tasks", *by[:1], *texts)
    # From one task, and so in one job. Groups may be very many, and are cut short in parallel first.
    most = (limits.MAX_STRATA if by else limits.MAX_CLASSES) + 3
    found = (listed.limit(most) if by else listed).coalesce(1).head(most)
    if by:
        check_strata(len(found) - 2, columns.groups)
    tasks = 1 + max((row[4] for row in found), default=0)
    census = Census.of(columns.label, ((row[0], RowCount(*row[1:4])) for row in found), tasks)
    if not by:
        return census
    labels, sizes, _, _, _, hashes, *names = zip(*(row for row in found if not is_missing(row[0])), strict=True)
    groups = Groups.of(columns.groups, hashes, list(zip(*names, strict=True)))
    check_strata(len(groups) * len(census.labels), columns.groups)
    index = {label: at for at, label in enumerate(census.labels)}
    strata = np.zeros((len(groups), len(index)), dtype=np.int64)
    np.add.at(strata, (groups.index(hashes), np.array([index[label] for label in labels])), sizes)  # type: ignore[arg-type]
    return replace(census, groups=groups, strata=strata)


def check_first_strata(rows: DataFrame, columns: Columns) -> None:
    """A key among the group columns shows in the first rows, long before a census would end."""
    first = rows.where(is_labelled(columns.label)).select("grp", columns.label.alias).coalesce(1)
    strata = f"count(DISTINCT grp) * count(DISTINCT {columns.label.alias})"
    check_strata(first.limit(4 * limits.MAX_STRATA).selectExpr(strata).collect()[0][0], columns.groups)


def _shortened(text: str) -> str:
    """SQL. Long texts with the same start stay apart."""
    start = f"concat(left({text}, {_TEXT_LENGTH - 19}), '...', hex(xxhash64({text})))"
    return f"if(length({text}) > {_TEXT_LENGTH}, {start}, {text})"


def by_stratum(census: Census, rows: DataFrame, *measures: str) -> list[Array]:
    """Aggregates of rows that have ``cls`` and any ``grp``, by group and class. A stratum with no row has 0."""
    by = ["cls", "grp"] if census.groups.columns else ["cls"]
    found = rows.where("cls IS NOT NULL").groupBy(*by).agg(*map(F.expr, measures)).collect()
    group = census.groups.index([row[1] if census.groups.columns else 0 for row in found])
    values = [np.zeros(census.strata.shape, dtype=object) for _ in measures]
    for at, matrix in enumerate(values, len(by)):
        matrix[group, np.array([row[0] for row in found], dtype=np.int64)] = [row[at] or 0 for row in found]
    return values


def is_missing(label: Any) -> bool:
    return label is None or (isinstance(label, float) and math.isnan(label))


def is_labelled(label: Col) -> str:
    is_float = isinstance(label.type, T.FloatType | T.DoubleType)
    return f"{label.alias} IS NOT NULL" + f" AND NOT isnan({label.alias})" * is_float


def check_class_count(count: int, label: Col) -> None:
    if count > limits.MAX_CLASSES:
        raise ResampleError(
            f"The label {label} has more than {limits.MAX_CLASSES:,} distinct values, which is the limit "
            f"on classes. Set label_col to the class column. {IF_CONTINUOUS}"
        )


def _check_labels(values: list[Any], label: Col, has_rows: bool) -> tuple[Label, ...]:
    check_class_count(len(values), label)
    if not has_rows:
        raise ResampleError("The table is empty, so there is nothing to resample. Check its path and filters.")
    if not values:
        raise ResampleError(f"The label {label} is null in every row. Check label_col, or fill the nulls.")
    for value in values:
        if isinstance(value, float | Decimal) and (math.isinf(value) or value % 1):
            raise ResampleError(
                f"The label {label} holds {value}, which is not a whole number, so it looks continuous. "
                f"Set label_col to the class column. {IF_CONTINUOUS}"
            )
    return tuple(int(value) if isinstance(value, Decimal) else value for value in values)
