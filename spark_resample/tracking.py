"""Logging to MLflow."""

import math
import re
from contextlib import nullcontext
from importlib.util import find_spec
from typing import Any, NamedTuple

from spark_resample.base._report import Report, Result
from spark_resample.errors import ResampleError
from spark_resample.model_selection._results import Comparison

__all__ = ["log_to_mlflow"]

_LONGEST_VALUE = 500  # the least that an MLflow server takes


class _Entry(NamedTuple):
    parameters: dict[str, Any]
    metrics: dict[str, Any]
    content: dict[str, Any]
    page: str


def log_to_mlflow(found: Report | Result | Comparison, *, name: str | None = None) -> str:
    """Log a report or a comparison: its parameters, counts and scores, its JSON, and its HTML page.

    It logs to the active run, or else to a new one, and gives the run's id. It needs the extra ``[mlflow]``.

    Parameters
    ----------
    found : Report, Result or Comparison
        What to log.
    name : str, optional
        The start of each key, and the name of the two files. By default it is ``resampling`` or ``comparison``. To
        log several in one run, give each a name of its own.
    """
    if not (find_spec("mlflow") and find_spec("matplotlib")):
        raise ImportError("Logging needs MLflow and matplotlib. Install this package with its [mlflow] extra.")
    import mlflow

    found = found.report if isinstance(found, Result) else found
    if not isinstance(found, Report | Comparison):
        raise ResampleError(
            f"log_to_mlflow takes a Report or the whole result of compare, not a {type(found).__name__}. "
            "For a fitted pipeline, give each of its reports."
        )
    entry = _of_report(found) if isinstance(found, Report) else _of_comparison(found)
    start = _key(name or ("resampling" if isinstance(found, Report) else "comparison"))
    with nullcontext(run) if (run := mlflow.active_run()) else mlflow.start_run() as run:
        if f"{start}.json" in (file.path for file in mlflow.MlflowClient().list_artifacts(run.info.run_id)):
            raise ResampleError(f"The run already has {start!r}. Give another name, or start another run.")
        mlflow.log_params({f"{start}.{key}": str(value)[:_LONGEST_VALUE] for key, value in entry.parameters.items()})
        known = {key: value for key, value in entry.metrics.items() if value is not None and not math.isnan(value)}
        mlflow.log_metrics({f"{start}.{key}": float(value) for key, value in known.items()})
        mlflow.log_text(entry.page, f"{start}.html")
        mlflow.log_dict(entry.content, f"{start}.json")
        return run.info.run_id


def _of_report(report: Report) -> _Entry:
    from spark_resample.plots._page import run_page

    parameters = {"class": report.sampler, **report.parameters}
    for number, step in enumerate(report.steps, 1):
        parameters |= {f"step_{number}.{k}": v for k, v in {"class": step.sampler, **step.parameters}.items()}
    keys = _keys(list(report.before))
    counts = {f"{when}.{keys[c]}": rows for when in ("before", "after") for c, rows in getattr(report, when).items()}
    figures = {
        "search_recall": report.recall,
        "invalid_rows": report.invalid_rows,
        "seconds": sum(report.seconds.values()),
    }
    return _Entry(parameters, counts | figures, report.to_dict(), run_page(report))


def _of_comparison(found: Comparison) -> _Entry:
    from spark_resample.plots._page import comparison_page

    keys, scores = _keys(list(found.index)), found.drop(columns="sampler")
    metrics = {f"{keys[n]}.{key}": scores.at[n, score] for n in keys for score, key in _keys(list(scores)).items()}
    parameters = found.about | {"best": found.best, "cheapest": found.cheapest, "verdict": found.verdict}
    return _Entry(parameters, metrics, found.to_report(), comparison_page(found))


def _key(text: object) -> str:
    """MLflow takes few characters, and its file store makes a path of a key."""
    return re.sub(r"[^A-Za-z0-9_-]+", "_", str(text))[:80]


def _keys(texts: list[Any]) -> dict[Any, str]:
    """Those that would be the same are numbered."""
    keys = list(map(_key, texts))
    folded = [key.lower() for key in keys]
    return {t: f"{keys[at]}_{at}" if folded.count(folded[at]) > 1 else keys[at] for at, t in enumerate(texts)}
