"""One self-contained HTML page for a run or a comparison."""

import logging
from base64 import b64encode
from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame

from spark_resample.base.report import Report, Result
from spark_resample.errors import ResampleError
from spark_resample.plots.charts import class_counts, comparison, convergence, sampling_rates
from spark_resample.plots.rows import projection

log = logging.getLogger("spark_resample")

_STYLE = (
    "body{font:15px/1.45 system-ui,sans-serif;max-width:72em;margin:2em auto;padding:0 1em}"
    "img{display:block;max-width:100%;margin:1.5em 0}table{border-collapse:collapse}"
    ".dataframe td,.dataframe th{padding:3px 8px;text-align:right;border-bottom:1px solid #ddd}"
)


def run_pictures(df: DataFrame, result: Result) -> dict[str, Any]:
    """Those that need the rows, and so must be made before the result is released."""
    try:
        return {"Original, new and removed rows": projection(df, result)}
    except ResampleError as reason:
        log.warning("The report has no projection: %s", reason)
        return {}


def run_page(report: Report, row_pictures: Mapping[str, Any]) -> str:
    pictures = {"Rows by class": class_counts(report), **row_pictures}
    if any("votes" in step.details for step in report.steps or [report]):
        pictures["The colonies' convergence"] = convergence(report)
    return _page(report.sampler, report._repr_html_(), pictures)


def comparison_page(table: pd.DataFrame) -> str:
    pictures = {"Scores by sampler": comparison(table)}
    if table["sampler"].dropna().duplicated().any():
        pictures["G-mean by sampling rate"] = sampling_rates(table)
    listed = table.drop(columns="sampler").rename_axis(None).to_html(float_format="{:.3f}".format, na_rep="", border=0)
    return _page("Comparison", f"<h3>Comparison</h3>{listed}", pictures)


def _page(title: str, body: str, pictures: Mapping[str, Any]) -> str:
    images = "".join(
        f'<img alt="{escape(name)}" src="data:image/png;base64,{b64encode(figure._repr_png_()).decode()}">'
        for name, figure in pictures.items()
    )
    head = f'<meta charset="utf-8"><title>{escape(title)}</title><style>{_STYLE}</style>'
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>{body}{images}</body></html>\n'
