"""What the pictures of rows need to know of a run and its table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from spark_resample import limits
from spark_resample.base.report import Report
from spark_resample.frames.platform.session import is_case_sensitive
from spark_resample.frames.schema.columns import ColumnRequest, Columns
from spark_resample.kernels.rows.arrays import Floats
from spark_resample.kernels.rows.sparse import SparseRows


def emit_of(report: Report) -> str:
    emits = (step.parameters.get("emit", "all") for step in (report, *report.steps))
    return next((emit for emit in emits if emit != "all"), "all")


def columns_of(df: DataFrame, report: Report) -> Columns:
    """With the run's features; or, if it had none, those that another sampler would take."""
    steps = [step.parameters for step in report.steps or [report]]
    given = next((own for own in steps if "id_col" in own), steps[0])  # a FunctionSampler names only the label
    request = ColumnRequest(
        given["label_col"],
        report.features if report.features or report.categorical else None,
        report.categorical,
        given.get("id_col"),
        weight_col=given.get("weight_col"),
        reweights=given.get("reweight", False),
        group_cols=given.get("group_cols"),
    )
    return Columns.resolve(df.schema, request, is_case_sensitive(df.sparkSession))


def flat_values(cells: Sequence[Any]) -> Floats:
    return np.hstack([_dense(cell) for cell in cells]).astype(float)


def _dense(cell: Any) -> Any:
    if hasattr(cell, "indices") and cell.size > limits.MAX_FEATURES:
        return SparseRows.of(np.array([len(cell.indices)]), cell.indices, cell.values).sketch()[0]
    return cell.toArray() if hasattr(cell, "toArray") else cell
