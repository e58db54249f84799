"""Whether resampling helps a model, and which sampler does."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pyspark.ml import Estimator
from pyspark.sql import DataFrame

from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.schema.names import Names
from spark_resample._kernels import limits
from spark_resample.base import check
from spark_resample.base._inputs import spark_frame
from spark_resample.base._params import HasArguments
from spark_resample.base.check import UnfitError, checked
from spark_resample.base.sampler import Sampler
from spark_resample.ensemble._members import takes_weights
from spark_resample.errors import ResampleError, ResampleWarning
from spark_resample.model_selection._candidates import (
    CLASS_WEIGHTS,
    NO_RESAMPLING,
    PIPELINE,
    TUNED_THRESHOLD,
    Candidate,
    candidates_of,
    check_columns,
    label_of,
    warn_of_unused,
)
from spark_resample.model_selection._folds import Folds, minority_of
from spark_resample.model_selection._results import Comparison, comparison_of
from spark_resample.model_selection._scores import SCORES
from spark_resample.model_selection._shipping import Shipping
from spark_resample.model_selection._trials import Scoring, Trial, Trials
from spark_resample.pipeline._pipeline import seed_and_key_of
from spark_resample.pipeline._priors import count_classes

log = logging.getLogger("spark_resample")

_TAKEN = {*SCORES, "name", "fold", "training_rows", "seconds", "ratio", "sampler", "threshold"}


def compare(
    df: DataFrame,
    samplers: Sequence[Sampler | Estimator[Any]] | Mapping[str, Sampler | Estimator[Any]],
    estimator: Estimator[Any],
    *,
    ratios: Sequence[float] | None = None,
    tolerance: float = 0.02,
    label_col: str | None = None,
    n_folds: int = 5,
    fold_col: str | None = None,
    rolling: bool = False,
    score: str = "average_precision",
    max_fpr: float = 0.01,
    top_k: int = 100,
    metrics: Mapping[str, Callable[[DataFrame], float]] | None = None,
    data_name: str | None = None,
    staging: str = "auto",
    random_state: int = 0,
) -> Comparison:
    """Cross-validate a model with each sampler, without any, with class weights, and with a tuned threshold.

    Only the training part of a fold is resampled. The scores are those of the smallest class against the rest.

    Parameters
    ----------
    df : DataFrame
        The labelled table.
    samplers : list, or dict by name
        The candidates. A sampler takes the place of the pipeline's samplers, and a classifier, such as an ensemble,
        that of its classifier. A sampler that names no features searches only the model's inputs. A whole pipeline
        is tried as it is.
    estimator : ResamplingPipeline, Pipeline or classifier
        The model. If it holds no sampler, the candidate samplers run before all its stages. The classifier's label
        column is set for it, so the table's label can be of any type.
    ratios : list of float, optional
        Try each oversampler and undersampler at each of these minority/majority ratios, with and without ``reweight``.
    tolerance : float, default=0.02
        The share of the plain model's score that the ``cheapest`` candidate may lose.
    label_col : str, optional
        The class column. By default it is that of the samplers, or else ``label``, or else the classifier's.
    n_folds : int, default=5
        The number of stratified folds.
    fold_col : str, optional
        A column that names each row's fold instead. Rows with a null there are always trained on.
    rolling : bool, default=False
        Whether the values of `fold_col` are periods, each of which is scored by a model of the earlier ones only.
    score : str, default="average_precision"
        The score that the verdict goes by: any column of the result, also one of `metrics`.
    max_fpr : float, default=0.01
        The false-positive rate that ``recall_at_fpr`` may reach.
    top_k : int, default=100
        How many of a fold's highest-scored rows ``precision_at_k`` looks at.
    metrics : dict of functions by name, optional
        Scores of your own, where higher is better. Each function gets a fold's validation rows with the further
        columns ``actual``, ``predicted`` and ``score``, and gives a number.
    data_name : str, optional
        What the report calls the table.
    staging : str, default="auto"
        Where the folds are kept: auto, cache, none, or a scratch path or schema.
    random_state : int, default=0
        The seed of the stratified folds.

    Returns
    -------
    Comparison
        A pandas table with a row for each candidate, and a ``verdict``. A sampler or an ensemble that can't work on
        some fold has no scores, and a warning says why.
    """
    user_metrics = checked("metrics", metrics or {}, _metrics)
    settings = {
        "score": checked("score", score, check.one_of(*SCORES, *user_metrics)),
        "tolerance": checked("tolerance", tolerance, check.number(0, 1)),
        "max_fpr": checked("max_fpr", max_fpr, check.number(0, 1)),
        "top_k": checked("top_k", top_k, check.whole(1)),
    }
    n_folds, staging = (
        checked("n_folds", n_folds, check.whole(2, limits.MAX_FOLDS)),
        checked("staging", staging, check.staging_place),
    )
    df, model = spark_frame(df), Candidate.of(estimator)
    tried_at = checked("ratios", ratios, check.optional(_ratios)) or []
    candidates = candidates_of(model, samplers, tried_at, Names(df.schema, is_case_sensitive(df.sparkSession)))
    seed = checked("random_state", random_state, check.whole(0))
    table = count_classes(df, label_col or label_of(df, list(candidates.values())), seed)
    check_columns(df, candidates, table.columns.label.name)
    for name in {"actual", "predicted", "score"} & set(map(str.lower, df.columns)) if user_metrics else ():
        raise ResampleError(f"The functions in metrics get a column {name!r}, but the table has one. Rename it.")
    scoring = Scoring(table, staging, max_fpr, top_k, user_metrics, seed_and_key_of(model.stages, df))
    with Staging(staging) as scratch:
        folds = Folds.of(table, n_folds, fold_col, checked("rolling", rolling, check.flag), scratch)
        trials, fitted = _cross_validate(df, candidates, folds, scoring, score if score == "g_mean" else "f_measure")
    minority = minority_of(table)
    data = (
        f"{sum(table.counts):,} rows, of which {table.counts[minority]:,} have "
        f"{table.columns.label.name} = {table.labels[minority]}"
    )
    about = {"data": f"{data_name}: {data}" if data_name else data, "model": ", ".join(map(described, model.stages))}
    kinds = {name: candidate.kind for name, candidate in candidates.items()}
    about |= {"folds": folds.description} | ({"ratios": ", ".join(f"{r:g}" for r in tried_at)} if tried_at else {})
    thresholds = [trial.figures.get("threshold", 0.5) for trial in trials[TUNED_THRESHOLD].values()]
    shipping = Shipping(fitted, scoring, sum(thresholds) / max(len(thresholds), 1))
    return comparison_of(trials, kinds, list(user_metrics), about | settings, shipping)


def _cross_validate(
    df: DataFrame, candidates: Mapping[str, Candidate], folds: Folds, scoring: Scoring, tune_for: str
) -> tuple[dict[str, dict[str, Trial]], dict[str, Candidate]]:
    """By candidate and fold, and the candidates as they were fitted. One failure voids all of a candidate's folds."""
    found: dict[str, dict[str, Trial]] = {name: {} for name in (*candidates, TUNED_THRESHOLD)}
    running = dict(candidates)
    if not takes_weights(running[CLASS_WEIGHTS].classifier):
        warnings.warn("The classifier takes no weights, so that baseline is empty.", ResampleWarning, stacklevel=3)
        del running[CLASS_WEIGHTS]
    for number, fold in enumerate(folds, 1):
        where = f"fold {number} of {len(folds.names)}"
        with Staging(scoring.staging) as staging:
            trials = Trials(scoring, fold, staging)
            if number == 1:
                running = {name: _adapted(name, candidate, trials, candidates) for name, candidate in running.items()}
            for name, candidate in list(running.items()):
                log.info("%s: %s", name, where)
                is_tuned = name == NO_RESAMPLING and TUNED_THRESHOLD not in candidates
                try:
                    found[name][fold.name], *tuned = trials.run(candidate, tune_for if is_tuned else None)
                except ResampleError as failure:
                    if candidate.kind is None:
                        raise
                    trials.check_on_whole_table(candidate, df)
                    message = f"{name} has no scores. It failed on the training rows of {where}: {failure}"
                    warnings.warn(message, ResampleWarning, stacklevel=3)
                    found[name], tuned = {}, []
                    del running[name]
                if tuned:
                    found[TUNED_THRESHOLD][fold.name] = tuned[0]
    return found, running


def _adapted(name: str, candidate: Candidate, trials: Trials, candidates: Mapping[str, Candidate]) -> Candidate:
    """To the columns that its stages get, which only fitted ones can tell."""
    if PIPELINE in candidates and candidate.classifier is candidates[PIPELINE].classifier:
        plain_rows = trials.shared_rows(candidates[NO_RESAMPLING])
        candidate = candidate.without_made_weights(plain_rows, candidates[PIPELINE].samplers)
    if candidate.samplers:
        rows = trials.shared_rows(candidate)
        candidate = candidate.on_model_inputs(rows)
        warn_of_unused(candidate.family or name, candidate, rows)
    return candidate


def _ratios(value: Any) -> list[float]:
    with suppress(UnfitError):
        if ratios := sorted(set(map(check.number(0, 1, above=True), check.as_list(value) or []))):
            return ratios
    raise UnfitError("a list of minority/majority ratios above 0 and at most 1, such as [0.1, 0.25, 1]")


def _metrics(value: Any) -> dict[str, Callable[[DataFrame], float]]:
    if not isinstance(value, Mapping) or not all(
        isinstance(name, str) and name not in _TAKEN and not name.endswith("_std") and callable(metric)
        for name, metric in value.items()
    ):
        raise UnfitError("a dict of functions, by names that the result doesn't have yet")
    return dict(value)


def described(stage: Any) -> str:
    if isinstance(stage, HasArguments):
        return repr(stage)
    given = sorted(f"{param.name}={stage.getOrDefault(param)!r}" for param in stage.params if stage.isSet(param))
    return f"{type(stage).__name__}({', '.join(given)})"
