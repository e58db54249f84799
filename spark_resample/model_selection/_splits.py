"""Parting a table so that each part has its share of every class."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from spark_resample._engine.output.parts import under_users_names, with_parts
from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.reading.table import Table
from spark_resample._engine.schema.columns import ColumnRequest, Columns, Names
from spark_resample._kernels import limits
from spark_resample.base import check
from spark_resample.base._inputs import like, spark_frame
from spark_resample.base.check import checked
from spark_resample.errors import ResampleError
from spark_resample.model_selection._grouped_splits import with_parts_by_group
from spark_resample.pipeline._priors import count_classes


def stratified_split(
    df: DataFrame,
    weights: Sequence[float],
    *,
    label_col: str = "label",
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
    label_col : str, default="label"
        The class column. Rows with a null there are shared out at random.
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
    table, rows = _parted(df, shares, label_col, group_cols, id_col, random_state, are_folds=False)
    return [like(df, under_users_names(table, rows.where(f"part = {part}"))) for part in range(len(shares))]


def stratified_folds(
    df: DataFrame,
    n_folds: int,
    *,
    label_col: str = "label",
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
    label_col, group_cols, id_col, random_state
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
    table, rows = _parted(given, [1] * n_folds, label_col, group_cols, id_col, random_state, are_folds=True)
    return like(df, under_users_names(table, rows, fold_col))


def refuse_too_few(table: Table, folds: int) -> None:
    for label, count in zip(table.labels, table.counts, strict=True):
        if count < folds:
            raise ResampleError(f"Class {label!r} has {count} rows, too few for {folds} folds. Lower n_folds.")


def _parted(
    df: DataFrame,
    weights: Sequence[float],
    label_col: str,
    group_cols: object,
    id_col: object,
    random_state: int,
    are_folds: bool,
) -> tuple[Table, DataFrame]:
    df, some_columns = spark_frame(df), check.optional(check.columns)
    request = ColumnRequest(
        checked("label_col", label_col, check.column),
        group_cols=checked("group_cols", group_cols, some_columns),
        uses_features=False,
    )
    groups = Columns.resolve(df.schema, request, is_case_sensitive(df.sparkSession)).groups
    seed = checked("random_state", random_state, check.whole(0))
    table = count_classes(df, label_col, seed, checked("id_col", id_col, some_columns))
    if are_folds:
        refuse_too_few(table, len(weights))
    return table, with_parts_by_group(table, groups, weights, are_folds) if groups else with_parts(table, weights)
