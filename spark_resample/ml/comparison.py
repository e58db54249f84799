"""Whether resampling helps a model, and which sampler does."""

from __future__ import annotations

import logging
import math
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import pandas as pd
from pyspark.ml import Estimator, Pipeline
from pyspark.ml.classification import FMClassifier
from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_resample import limits
from spark_resample.base.arguments import UnfitError, as_list, staging_place, whole
from spark_resample.base.inputs import spark_frame
from spark_resample.base.sampler import Sampler
from spark_resample.errors import ResampleError, ResampleWarning
from spark_resample.frames.platform.session import is_case_sensitive
from spark_resample.frames.platform.staging import Staging
from spark_resample.frames.reading.table import Table
from spark_resample.frames.schema.columns import Columns, quoted
from spark_resample.ml.evaluation import SCORES, score
from spark_resample.ml.folds import Folds
from spark_resample.ml.priors import class_weights, count_classes

log = logging.getLogger("spark_resample")

NO_RESAMPLING, CLASS_WEIGHTS = "no resampling", "class weights"


def compare(
    df: DataFrame,
    samplers: Sequence[Sampler] | Mapping[str, Sampler],
    estimator: Estimator[Any],
    *,
    label_col: str | None = None,
    n_folds: int = 5,
    fold_col: str | None = None,
    staging: str = "auto",
    random_state: int = 0,
) -> pd.DataFrame:
    """Cross-validate a classifier after each sampler, without resampling, and with class weights.

    Only the training part of a fold is resampled. The scores are the smallest class's.

    Parameters
    ----------
    samplers : list of samplers, or dict of them by name
    estimator : a `pyspark.ml` classifier, or a Pipeline that ends in one
        Its label column is set for it, so the table's label can be of any type. Labels 0 to n - 1 stay
        as they are; others are numbered by falling class size.
    label_col : str, optional
        By default that of the samplers.
    n_folds : int, default=5
        The number of stratified folds.
    fold_col : str, optional
        A column that names each row's fold instead. Rows with a null there are always trained on.

    Returns
    -------
    pandas.DataFrame
        A row for each candidate, with the mean and standard deviation of each score over the folds.
        A sampler that can't work on some fold has no scores, and a warning says why.
    """
    for name, value, check in (
        ("n_folds", n_folds, whole(2, limits.MAX_FOLDS)),
        ("staging", staging, staging_place),
        ("random_state", random_state, whole(0)),
    ):
        try:
            check(value)
        except UnfitError as requirement:
            raise ResampleError(f"{name} must be {requirement}, not {value!r}.") from None
    df, named = spark_frame(df), _named(samplers)
    requests = [request for sampler in named.values() for request in sampler._column_requests()]
    table = count_classes(df, label_col or (requests[0].label_col if requests else "label"), random_state)
    for request in requests:
        if Columns.resolve(df.schema, request, is_case_sensitive(table.run.spark)).label != table.columns.label:
            raise ResampleError(f"A sampler has label_col {request.label_col!r}. Give them all the same.")
    learner, records = _Learner.of(estimator, table, staging_place(staging)), []
    if not learner.takes_weights:
        warnings.warn("The classifier takes no weights, so that baseline is empty.", ResampleWarning, stacklevel=2)
    with _staged(learner.staging) as scratch:
        folds = Folds.of(table, n_folds, fold_col, learner.minority, scratch)
        for name, sampler in {NO_RESAMPLING: None, CLASS_WEIGHTS: None, **named}.items():
            about = {"name": name, "sampler": type(sampler).__name__ if sampler else None}
            records += [about | scores for scores in _cross_validate(learner, folds, name, sampler, df)]
    by_name = (
        pd.DataFrame(records)
        .reindex(columns=["name", "sampler", *SCORES, "ratio", "seconds"])
        .groupby("name", sort=False)
    )
    summary = {f"{s}{suffix}": (s, how) for s in SCORES for suffix, how in (("", "mean"), ("_std", "std"))}
    return by_name.agg(**summary, seconds=("seconds", "mean"), ratio=("ratio", "mean"), sampler=("sampler", "first"))


def _cross_validate(
    learner: _Learner, folds: Folds, name: str, sampler: Sampler | None, df: DataFrame
) -> list[dict[str, float]]:
    """The scores of each fold. A mean over only some folds would not be comparable, so one failure voids all."""
    scores = []
    for fold in range(folds.count):
        log.info("%s: fold %d of %d", name, fold + 1, folds.count)
        try:
            scores.append(learner.trial(*folds.split(fold), sampler, weighted=name == CLASS_WEIGHTS))
        except ResampleError as failure:
            if sampler is None:
                raise
            sampler.plan(df)  # a mistake that the whole table shows too is not the fold's, and is raised
            message = f"{name} has no scores. It failed on the training rows of fold {fold + 1} of {folds.count}"
            warnings.warn(f"{message}: {failure}", ResampleWarning, stacklevel=3)
            return [{}]
    return scores


def _named(samplers: Any) -> dict[str, Sampler]:
    listed = list(samplers.values()) if isinstance(samplers, Mapping) else as_list(samplers)
    if listed is None or not all(isinstance(sampler, Sampler) for sampler in listed):
        raise ResampleError(f"samplers must be a list of samplers, or a dict of them by name, not {samplers!r}.")
    for sampler in listed:
        sampler._check_whole()
    kinds = [type(sampler).__name__ for sampler in listed]
    numbered = [
        kind if kinds.count(kind) == 1 else f"{kind} {kinds[: at + 1].count(kind)}" for at, kind in enumerate(kinds)
    ]
    named = dict(zip(samplers if isinstance(samplers, Mapping) else numbered, listed, strict=True))
    for name in named.keys() & {NO_RESAMPLING, CLASS_WEIGHTS}:
        raise ResampleError(f"{name!r} is the name of a baseline. Give the sampler another.")
    return named


@contextmanager
def _staged(where: str) -> Iterator[Staging]:
    staging = Staging(where)
    try:
        yield staging
    finally:
        staging.release()


@dataclass(frozen=True)
class _Learner:
    stages: list[Any]  # the last is the classifier
    table: Table
    order: list[int]  # the model knows a class by its place here
    minority: int
    staging: str
    working: str  # the start of the working columns' names

    @classmethod
    def of(cls, estimator: Any, table: Table, staging: str) -> _Learner:
        stages = list(estimator.getStages()) if isinstance(estimator, Pipeline) else [estimator]
        if not stages or not isinstance(stages[-1], Estimator) or not stages[-1].hasParam("rawPredictionCol"):
            raise ResampleError("estimator must be a pyspark.ml classifier, or a Pipeline that ends in one.")
        if any(isinstance(stage, Sampler) for stage in stages):
            raise ResampleError("The estimator holds a sampler, which would spoil the baselines. Move it to samplers.")
        features = stages[-1].getOrDefault("featuresCol")
        if len(stages) == 1 and features.lower() not in (col.name.lower() for col in table.columns.all):
            raise ResampleError(
                f"The classifier reads the vector {features!r}, which the table lacks. Give it as "
                "Pipeline(stages=[VectorAssembler(...), classifier])."
            )
        by_size = sorted(table.classes, key=lambda label: -table.counts[label])
        # Labels that are indices already stay, so that the classifier's thresholds keep their meaning.
        order = list(table.classes) if list(table.labels) == list(table.classes) else by_size
        return cls(stages, table, order, by_size[-1], staging, f"w{uuid4().hex}")

    @property
    def takes_weights(self) -> bool:
        # FMClassifier has the argument, and ignores it.
        return self.stages[-1].hasParam("weightCol") and not isinstance(self.stages[-1], FMClassifier)

    def trial(self, train: DataFrame, test: DataFrame, sampler: Sampler | None, weighted: bool) -> dict[str, float]:
        if weighted and not self.takes_weights:
            return {}
        *preparation, classifier = self.stages
        label, ratio, start = self.table.columns.label.name, math.nan, time.perf_counter()
        settings = {classifier.labelCol: f"{self.working}_label"}
        with ExitStack() as held:
            staging = held.enter_context(_staged(self.staging))
            if sampler is not None:
                result = held.enter_context(sampler.run(train))
                train, after = result.data, [count or 0 for count in result.report.after.values()]
                ratio = (result.report.after.get(self.table.labels[self.minority]) or 0) / max(after)
            if weighted:
                own = classifier.getWeightCol() if classifier.isDefined("weightCol") else None
                settings[classifier.weightCol] = f"{self.working}_weight"
                weight = class_weights(train, label) * (F.col(quoted(own)) if own else 1)
                train = train.withColumn(settings[classifier.weightCol], weight)
            train = train.withColumn(settings[classifier.labelCol], self._place().cast("double"))
            model = Pipeline(stages=[*preparation, classifier.copy(settings)]).fit(train)
            seconds = time.perf_counter() - start

            is_probability, minority = classifier.hasParam("probabilityCol"), self.order.index(self.minority)
            vector = classifier.getOrDefault("probabilityCol" if is_probability else "rawPredictionCol")
            predictions = model.transform(test).select(
                (self._place() == minority).alias("actual"),
                (F.col(quoted(classifier.getPredictionCol())) == minority).alias("predicted"),
                vector_to_array(F.col(quoted(vector)))[minority].alias("score"),
            )
            return score(staging.keep(predictions), is_probability) | {"ratio": ratio, "seconds": seconds}

    def _place(self) -> Column:
        index = self.table.census.class_of(F.col(quoted(self.table.columns.label.name)))
        return F.get(F.array(*(F.lit(self.order.index(label)) for label in self.table.classes)), index.cast("int"))
