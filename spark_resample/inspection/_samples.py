"""What the checks and the pictures of rows need to know of a run and its table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.barriers import under_aliases, where_opaque
from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.reading.census import Label
from spark_resample._engine.reading.class_rules import ClassRule, Ranges, rule_in, with_class
from spark_resample._engine.reading.identifiers import keys_and_codes_among
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col, ColumnRequest, Columns
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.roles import resolve_columns
from spark_resample._kernels import limits
from spark_resample._kernels.rows.arrays import Floats
from spark_resample._kernels.rows.draws import cutoff_for
from spark_resample._kernels.rows.sparse import SparseRows
from spark_resample.base._report import Report


def emit_of(report: Report) -> str:
    emits = (step.parameters.get("emit", "all") for step in (report, *report.steps))
    return next((emit for emit in emits if emit != "all"), "all")


def classes_shown(report: Report, most: int) -> list[Label]:
    """By falling size; of too many, the largest and the smallest."""
    labels = sorted(report.before, key=lambda label: -report.before[label])
    return labels if len(labels) <= most else labels[: most // 2] + labels[-most // 2 :]


def rule_of(report: Report) -> ClassRule | None:
    first = (report.steps or [report])[0]
    # Any sampler may write any details, so its arguments tell whether these are a rule's.
    return rule_in(first.details) if first.parameters.keys() & {"relevance", "max_imbalance"} else None


def columns_of(df: DataFrame, report: Report) -> Columns:
    """With the run's features; or, if it had none, those that another sampler would take."""
    steps = [step.parameters for step in report.steps or [report]]
    given = next((step for step in steps if "id_col" in step), steps[0])  # a FunctionSampler names only the label
    rule = rule_of(report)
    request = ColumnRequest(
        given["label_col"],
        report.features if report.features or report.categorical else None,
        report.categorical,
        given.get("id_col"),
        weight_col=given.get("weight_col"),
        reweight=given.get("reweight", False),
        group_cols=given.get("group_cols"),
        label_kind="class" if rule is None else "number" if isinstance(rule, Ranges) else "flags",
    )
    columns = resolve_columns(df.schema, request, is_case_sensitive(df.sparkSession))
    return columns.carrying(keys_and_codes_among(df, columns.default_features))


def added_rows(report: Report) -> dict[Label, int]:
    """About how many new rows each class got."""
    if report.steps:
        steps = list(map(added_rows, report.steps))
        return {label: sum(step.get(label, 0) for step in steps) for added in steps for label in added}
    dropped = report.invalid_rows if report.parameters.get("handle_invalid") == "skip" else 0
    dropped *= "new_ids" in report.parameters  # only an oversampler has new rows that those could hide
    changes = {label: (report.after[label] or 0) - rows for label, rows in report.before.items()}
    return {label: max(change, 1) for label, change in changes.items() if change > 0 or -change < dropped}


def aliased(rows: DataFrame, columns: Columns, report: Report) -> DataFrame:
    """The table or its result, which may have further columns, under generated names and with its classes."""
    every_column = replace(columns, all=Names(rows.schema, case_sensitive=True).columns)
    return with_class(under_aliases(rows, every_column, is_filtered=True), columns, rule_of(report))


def identified(rows: DataFrame, columns: Columns, features: Sequence[Col], *values: str) -> DataFrame:
    """These SQL `values` of each of the `aliased` rows, its ``label``, and a ``hash`` of what a sampler changes."""
    identity = sql.content_hash([*columns.labels, *features, *columns.id_parts, *columns.groups])
    # The hash comes last, or Spark would restate it for each subset of the values. See `barriers`.
    return sql.with_unwrapped(rows, features).selectExpr(*values, f"{columns.label.alias} label", f"{identity} hash")


def numbers_of(columns: Columns) -> list[str]:
    """SQL for the numeric features: the plain ones as doubles."""
    return [col.alias if col.is_list else f"{col.as_number} {col.alias}" for col in columns.numeric]


def distinct_sample(rows: DataFrame, shares: Mapping[Any, float]) -> DataFrame:
    """A share of each class's distinct rows: ``hash``, ``label``, the copies ``n``, and the other columns as ``cells``.

    It goes by the hash, so that a row is in the sample of both tables or of neither.
    """
    cutoff = F.coalesce(*(F.when(F.col("label") == label, cutoff_for(share)) for label, share in shares.items()))
    cells = F.struct(*rows.drop("hash", "label").columns)
    chosen = where_opaque(rows.where(F.col("label").isin(list(shares))), F.col("hash") <= cutoff).groupBy("hash")
    return chosen.agg(F.first("label"), F.count("*"), F.first(cells)).toDF("hash", "label", "n", "cells")


def flat_values(cells: Sequence[Any]) -> Floats:
    return np.hstack([_dense(cell) for cell in cells]).astype(float)


def _dense(cell: Any) -> Any:
    if hasattr(cell, "indices") and cell.size > limits.MAX_FEATURES:
        return SparseRows.of(np.array([len(cell.indices)]), cell.indices, cell.values).sketch()[0]
    return cell.toArray() if hasattr(cell, "toArray") else cell
