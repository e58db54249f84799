"""One self-contained HTML page for a run or a comparison."""

import json
import logging
import shlex
from base64 import b64encode
from collections.abc import Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame

from spark_resample.base._report import Report, Result
from spark_resample.inspection._new_rows import NewRowsCheck, check_new_rows
from spark_resample.inspection._samples import emit_of
from spark_resample.model_selection._results import Comparison
from spark_resample.plots._charts import broken_rules, class_counts, convergence
from spark_resample.plots._comparisons import (
    calibration,
    comparison,
    has_curve,
    precision_recall,
    sampling_rates,
    training_rows,
)
from spark_resample.plots._features import closeness, distributions
from spark_resample.plots._likeness import Likeness, likenesses
from spark_resample.plots._rows import projection

log = logging.getLogger("spark_resample")

_LISTED_FEATURES = 200
_STYLE = (
    "body{font:15px/1.45 system-ui,sans-serif;max-width:72em;margin:2em auto;padding:0 1em}"
    "img{display:block;max-width:100%;margin:1.5em 0}table{border-collapse:collapse}"
    "dt{float:left;width:7em;color:#666}dd{margin-left:7em}"
    ".dataframe td,.dataframe th{padding:3px 8px;text-align:right;border-bottom:1px solid #ddd}"
)


def about_rows(df: DataFrame, result: Result) -> str:
    """The part of a run's page that needs the rows, and so must be made before the result is released."""
    parts: list[str] = []
    try:
        if emit_of(result.report) != "removed":
            parts.append(_sense(check_new_rows(df, result)))
        parts += map(_real_and_new, likenesses(df, result))
        if emit_of(result.report) == "all":
            parts.insert(0, _images({"Original, new and removed rows": projection(df, result)}))
    except Exception as reason:  # the rows are written by now, and a job that failed would be run again
        log.warning("The report lacks a picture: %s", reason)
    return "".join(parts)


def run_page(report: Report, about_rows: str = "") -> str:
    pictures = {"Rows by class": class_counts(report)} if report.before else {}
    if any("votes" in step.details for step in report.steps or [report]):
        pictures["The colonies' convergence"] = convergence(report)
    status = f'<meta name="status" content="{report.job["status"]}">' if report.job else ""
    return _page(report.sampler, report._repr_html_() + _images(pictures) + about_rows, status)


def _sense(found: NewRowsCheck) -> str:
    if not found.new_rows:
        return ""
    parts = ["<h3>Do the new rows make sense?</h3>", found._repr_html_()]
    if not found.broken.empty:
        flag = "--fixed-cols " + shlex.quote(json.dumps(found.fixed_cols, ensure_ascii=False))
        parts += [f"<p><code>{escape(flag)}</code></p>", _images({"Rules that new rows break": broken_rules(found)})]
    return "".join(parts)


def _real_and_new(likeness: Likeness) -> str:
    real, new, table = likeness.real, likeness.new, likeness.table()
    parts = [
        f"<h3>Real and new rows of class {escape(str(likeness.label))}</h3>",
        f"<p>From samples of {len(real.weights):,} distinct real rows, in grey, and {len(new.weights):,} new ones, "
        "in blue.</p>",
        table.to_html(max_rows=_LISTED_FEATURES, float_format="{:.4g}".format, na_rep="", border=0),
        _images({f"Features, part {n}": figure for n, figure in enumerate(distributions(likeness), 1)}),
    ]
    if likeness.distances:
        between, to_real = likeness.distances
        caveat = " Only the sampled real rows were searched, so all the true distances are smaller."
        parts += [
            f"<p>The median new row lies {np.median(to_real):.3g} from the nearest real row, and the median real row "
            f"{np.median(between):.3g} from the nearest other. {np.average(to_real == 0, weights=new.weights):.1%} of "
            f"the new rows have the very numbers of a real row.{caveat * (not likeness.is_whole)}"
            " These distances show how varied the new rows are. They say nothing of privacy: "
            "new rows are not anonymous, however far they lie.</p>",
            _images({"How close new rows come to real ones": closeness(between, to_real)}),
        ]
    return "".join(parts)


def comparison_page(table: Comparison) -> str:
    about, pictures = table.about, {}
    if "ratios" in about:
        pictures["The score against the training rows"] = training_rows(table)
    elif table.dropna(subset="ratio")["sampler"].duplicated().any():
        pictures["G-mean by sampling rate"] = sampling_rates(table)
    pictures["Scores by candidate"] = comparison(table)
    for kind, draw in (("precision-recall", precision_recall), ("calibration", calibration)):
        if has_curve(table, kind):
            pictures[f"The {kind} curves"] = draw(table)
    facts = "".join(f"<dt>{escape(name)}</dt><dd>{escape(str(value))}</dd>" for name, value in about.items())
    every_score = table[[name for name in table if name != "sampler" and not name.endswith("_std")]].rename_axis(None)
    parts = [f"<h3>Comparison</h3><p><b>{escape(table.verdict)}</b></p>", _table(table._at_a_glance())]
    parts += ["<p>Each ± in the table is a standard deviation over the folds.</p>"] * ("±" in parts[-1])
    parts += [_images(pictures), f"<dl>{facts}</dl>"]
    parts.append(f"<details><summary>Every score</summary>{_table(every_score)}</details>")
    for name, title in (("intervals", "95% intervals, and differences from the plain model"), ("folds", "Each fold")):
        if len(rows := getattr(table, name, ())):
            parts.append(f"<details><summary>{title}</summary>{_table(rows, index=False)}</details>")
    return _page("Comparison", "".join(parts))


def _table(rows: pd.DataFrame, index: bool = True) -> str:
    return rows.to_html(float_format="{:.4f}".format, na_rep="", border=0, index=index)


def _images(pictures: Mapping[str, Any]) -> str:
    return "".join(
        f'<img alt="{escape(name)}" src="data:image/png;base64,{b64encode(figure._repr_png_()).decode()}">'
        for name, figure in pictures.items()
    )


def _page(title: str, body: str, meta: str = "") -> str:
    head = f'<meta charset="utf-8">{meta}<title>{escape(title)}</title><style>{_STYLE}</style>'
    return f'<!DOCTYPE html>\n<html lang="en"><head>{head}</head><body>{body}</body></html>\n'
