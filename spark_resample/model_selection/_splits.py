"""Parting a table so that each part has its share of every class."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pyspark.sql import DataFrame

from spark_resample._engine.output.parts import under_users_names, with_parts
from spark_resample._engine.platform.run import Run
from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.reading.class_rules import LabelCounts, Ranges
from spark_resample._engine.reading.opening import open_table
from spark_resample._engine.reading.table import Table, TableOptions
from spark_resample._engine.schema.columns import ColumnRequest, LabelKind, listed_names
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.roles import resolve_columns
from spark_resample._kernels import limits
from spark_resample.base import check
from spark_resample.base._inputs import like, spark_frame
from spark_resample.base.check import checked
from spark_resample.errors import ResampleError
from spark_resample.model_selection._grouped_splits import with_parts_by_group
from spark_resample.model_selection._label_sets import with_parts_by_labels


def stratified_split(
    df: DataFrame,
    weights: Sequence[float],
    *,
    label_col: str | Sequence[str] = "label",
    n_bins: int | None = None,
    group_cols: str | Sequence[str] | None = None,
    id_col: str | Sequence[str] | None = None,
    random_state: int = 0,
) -> list[DataFrame]:
    """Split a table as ``randomSplit`` does, but with exact shares of each class, and one answer for each seed.

    Parameters
    ----------
    df : DataFrame
        The table. Every row of it is in exactly one part.
    weights : list of numbers
        The parts' sizes, relative to each other.
    label_col : str or list of str, default="label"
        The class column, or several columns of 0/1 labels. Rows with a null there are shared out at random.
    n_bins : int, optional
        For a continuous label: its quantiles cut it into so many bins, which take the place of classes.
    group_cols : str or list of str, optional
        Rows with the same values here stay in one part. The shares are then as near as whole groups allow.
    id_col : str or list of str, optional
        The table's unique key. With it, a row's part doesn't depend on its other columns.
    random_state : int, default=0
        The seed.

    Examples
    --------
    >>> train, test = stratified_split(spark.range(100).selectExpr("int(id < 10) label"), [0.8, 0.2])
    >>> test.count(), test.where("label = 1").count()
    (20, 2)
    """
    shares = checked("weights", weights, check.part_weights)
    table, rows = _parted(df, shares, _options(label_col, n_bins, group_cols, id_col, random_state), are_folds=False)
    return [like(df, under_users_names(table, rows.where(f"part = {part}"))) for part in range(len(shares))]


def stratified_folds(
    df: DataFrame,
    n_folds: int,
    *,
    label_col: str | Sequence[str] = "label",
    n_bins: int | None = None,
    group_cols: str | Sequence[str] | None = None,
    id_col: str | Sequence[str] | None = None,
    fold_col: str = "fold",
    random_state: int = 0,
) -> DataFrame:
    """Add the column for ``CrossValidator(foldCol=...)``, so that each fold has the same share of every class.

    Parameters
    ----------
    df : DataFrame
        The table.
    n_folds : int
        The number of folds. They are numbered from 0.
    fold_col : str, default="fold"
        The name of the new column.
    label_col, n_bins, group_cols, id_col, random_state
        As for `stratified_split`.

    Examples
    --------
    >>> folded = stratified_folds(spark.range(100).selectExpr("int(id < 10) label"), 5)
    >>> folded.where("label = 1 AND fold = 4").count()
    2
    """
    n_folds, given = checked("n_folds", n_folds, check.whole(2, limits.MAX_FOLDS)), spark_frame(df)
    if Names(given.schema, is_case_sensitive(given.sparkSession)).matches(checked("fold_col", fold_col, check.column)):
        raise ResampleError(f"The table already has a column {fold_col!r}. Drop it, or give another fold_col.")
    options = _options(label_col, n_bins, group_cols, id_col, random_state)
    table, rows = _parted(given, [1] * n_folds, options, are_folds=True)
    return like(df, under_users_names(table, rows, fold_col))


def refuse_too_few(table: Table, folds: int) -> None:
    """A bin or one of several labels may be missing from a fold, unlike a class."""
    counts = {f"Class {label!r}": count for label, count in zip(table.labels, table.counts, strict=True)}
    for owner, count in ({"The table": sum(table.counts)} if table.census.rule else counts).items():
        if count < folds:
            raise ResampleError(f"{owner} has {count} rows, too few for {folds} folds. Lower n_folds.")


def _options(label_col: object, n_bins: object, group_cols: object, id_col: object, seed: object) -> TableOptions:
    labels, some_columns = checked("label_col", label_col, check.label_columns), check.optional(check.columns)
    bins = checked("n_bins", n_bins, check.optional(check.whole(2, limits.MAX_BINS)))
    kind: LabelKind = "flags" if len(listed_names(labels)) > 1 else "number" if bins else "class"
    if bins and kind == "flags":
        raise ResampleError("n_bins is for one continuous label, and label_col lists several. Give only one of them.")
    request = ColumnRequest(
        labels,
        id_col=checked("id_col", id_col, some_columns),
        group_cols=checked("group_cols", group_cols, some_columns),
        uses_features=False,
        label_kind=kind,
    )
    return TableOptions(
        request,
        random_state=checked("random_state", seed, check.whole(0)),
        allows_single_class=kind != "class",  # nothing needs to be rare
        fit_rule=partial(Ranges.by_quantiles, bins=bins) if bins else LabelCounts.of if kind == "flags" else None,
    )


def _parted(df: DataFrame, weights: Sequence[float], options: TableOptions, are_folds: bool) -> tuple[Table, DataFrame]:
    df, request = spark_frame(df), options.columns
    groups = resolve_columns(df.schema, request, is_case_sensitive(df.sparkSession)).groups
    ungrouped = replace(options, columns=replace(request, group_cols=None))  # they may be far more than a census takes
    table = open_table(df, ungrouped, Run.of(df.sparkSession, Staging("none"), "Classes"))
    rule = table.census.rule
    if set(rule.rows) <= {0, sum(table.counts)} if isinstance(rule, LabelCounts) else len(table.labels) == 1:
        raise ResampleError(f"label_col {request.label_col!r} is constant. Check it, and any filter on the table.")
    if are_folds:
        refuse_too_few(table, len(weights))
    if groups:
        return table, with_parts_by_group(table, groups, weights, are_folds)
    return table, with_parts_by_labels(table, weights) if isinstance(rule, LabelCounts) else with_parts(table, weights)
