"""Fitting the candidates on one fold, and scoring them."""

import math
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pyspark.ml import PipelineModel, Transformer
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.memo import Memo
from spark_resample._engine.platform.staging import Reuse, Staging
from spark_resample._engine.reading.table import Table
from spark_resample._engine.schema.quoting import quoted
from spark_resample._kernels.rows.arrays import Floats
from spark_resample.base._report import Report
from spark_resample.base.common import ColumnNames
from spark_resample.ensemble._base import Ensemble
from spark_resample.ensemble._members import weight_col_of
from spark_resample.ensemble._model import EnsembleModel
from spark_resample.errors import ResampleError
from spark_resample.model_selection._candidates import Candidate, Stages
from spark_resample.model_selection._folds import BLOCK, Fold, minority_of
from spark_resample.model_selection._scores import SCORES, Tally
from spark_resample.model_selection._tallies import tally_of
from spark_resample.pipeline._calibration import Calibration
from spark_resample.pipeline._correction import Totals, corrected
from spark_resample.pipeline._pipeline import compacted, fit_stages, is_cut
from spark_resample.pipeline._priors import has_groups, refuse_groups, rescaled
from spark_resample.pipeline._weighting import passing_weights

_LABEL, _WEIGHT = "spark_resample_label", "spark_resample_weight"


class Trial(NamedTuple):
    """One candidate on one fold."""

    figures: dict[str, float]
    without_each_block: Floats  # by block and score
    precisions: Floats
    calibration: Floats | None


@dataclass
class _Prepared:
    models: list[Transformer]
    rows: DataFrame
    held: DataFrame | None  # for calibration, as they were before the models
    seconds: float

    @cached_property
    def count(self) -> int:
        return self.rows.count()


class _Fit(NamedTuple):
    model: PipelineModel
    classifier: Any
    factors: Floats | None  # that would correct its probabilities, if that is known
    figures: dict[str, float]


@dataclass(frozen=True)
class Scoring:
    """What is the same in every fold."""

    table: Table
    staging: str
    max_fpr: float
    top_k: int
    metrics: Mapping[str, Callable[[DataFrame], float]]
    held_out_by: tuple[int, ColumnNames]  # the seed and the key with which a calibration's rows are drawn

    @cached_property
    def order(self) -> list[int]:
        """The model knows a class by its place here. Indices stay, so that thresholds keep their meaning."""
        table = self.table
        by_size = sorted(table.classes, key=lambda label: -table.counts[label])
        return list(table.classes) if list(table.labels) == list(table.classes) else by_size

    @property
    def minority(self) -> int:
        return self.order.index(minority_of(self.table))

    @property
    def place(self) -> Column:
        index = self.table.census.class_of(F.col(quoted(self.table.columns.label.name)))
        return F.get(F.array(*(F.lit(self.order.index(label)) for label in self.table.classes)), index.cast("int"))


@dataclass(frozen=True)
class Trials:
    scoring: Scoring
    fold: Fold
    staging: Staging  # released with the fold
    _prepared: dict[tuple[tuple[Stages, ...], Calibration | None], _Prepared] = field(default_factory=dict)
    _memos: dict[str, Memo] = field(default_factory=dict)  # by family

    def run(self, candidate: Candidate, tune_for: str | None = None) -> list[Trial]:
        """With `tune_for`, a second trial has the threshold that gives the training rows the best such score."""
        fit = self._fit(candidate)
        scored = self._scored(fit, self.fold.test)
        if BLOCK not in scored.columns:
            raise ResampleError("A stage drops columns that the comparison needs. Have each stage keep its input's.")
        tally = self._tally(scored)
        if tally.actual.all() or not tally.actual.any():
            raise ResampleError("The model gave predictions for only one class of a fold. Does a stage drop rows?")
        trials = [self._trial(fit, scored, tally)]
        if tune_for:
            threshold = self._tally(self._scored(fit, self.fold.train.withColumn(BLOCK, F.lit(0)))).best_threshold(
                tune_for
            )
            cut = scored.withColumn("spark_resample_predicted", F.col("spark_resample_score") >= threshold)
            tuned = fit._replace(figures=fit.figures | {"threshold": threshold})
            trials.append(self._trial(tuned, cut, tally.cut_at(threshold)))
        return trials

    def shared_rows(self, candidate: Candidate) -> DataFrame:
        return self._prepare(candidate.shared, candidate.calibration).rows

    def check_on_whole_table(self, candidate: Candidate, df: DataFrame) -> None:
        """Raise a sampler's mistake that is not the fold's."""
        for sampler in candidate.samplers[:1]:
            sampler.plan(PipelineModel(self._prepare(candidate.shared, candidate.calibration).models).transform(df))

    def _prepare(self, runs: tuple[Stages, ...], calibration: Calibration | None) -> _Prepared:
        runs, table = tuple(filter(None, runs)), self.scoring.table
        if (runs, calibration) in self._prepared:
            return self._prepared[runs, calibration]
        if runs:
            earlier, start = self._prepare(runs[:-1], calibration), time.perf_counter()
            models, rows, _ = fit_stages(runs[-1], earlier.rows, ExitStack())
            seconds = earlier.seconds + time.perf_counter() - start
            prepared = _Prepared(
                earlier.models + models, self.staging.keep(rows, Reuse.BUILT_ON), earlier.held, seconds
            )
        elif calibration:
            parts = calibration.parted(self.fold.train, table.columns.label.name, *self.scoring.held_out_by)
            rows, held = (self.staging.keep(part, Reuse.BUILT_ON) for part in parts)
            prepared = _Prepared([], rows, held, 0.0)
        else:
            prepared = _Prepared([], self.fold.train, None, 0.0)
        self._prepared[runs, calibration] = prepared
        return prepared

    def _fit(self, candidate: Candidate) -> _Fit:
        prepared, classes = self._prepare(candidate.shared, candidate.calibration), len(self.scoring.order)
        is_corrected = candidate.corrects_prior or candidate.calibration is not None
        *stages, classifier = passing_weights([*candidate.unshared, candidate.classifier], is_corrected)
        classifier = learner = classifier.copy({classifier.getParam("labelCol"): _LABEL})
        memo = self._memos.setdefault(candidate.family, Memo()) if candidate.family else Memo()
        start, factors, ratio = time.perf_counter() + memo.saved_seconds, np.ones(classes), math.nan
        with ExitStack() as staged:
            models, rows, reports = fit_stages(stages, prepared.rows, staged, memo if candidate.family else None)
            if is_cut(reports):
                rows = compacted(rows, reports, staged)
            elif (
                reports
            ):  # a classifier reads its rows several times, and each time they would be made and checked again
                rows = staged.enter_context(Staging(self.scoring.staging)).keep(rows, Reuse.BUILT_ON)
            rows = self._labelled(rows)
            if candidate.is_weighted:
                counts, weight_col = Totals.of(rows, classifier, classes).rows, weight_col_of(classifier)
                factors = np.maximum(counts, 1) * classes / counts.sum()
                weight = F.array(*map(F.lit, (1 / factors).tolist()))[F.col(_LABEL).cast("int")]
                rows = rows.withColumn(_WEIGHT, weight * (F.col(quoted(weight_col)) if weight_col else 1))
                learner = classifier.copy({classifier.getParam("weightCol"): _WEIGHT})
            model = learner.fit(rows)
            seconds = prepared.seconds + time.perf_counter() + memo.saved_seconds - start
            if reports:
                before, after = self._reported(reports, classifier, models) or (
                    # A stage after the sampler may weigh or drop rows too, which is not to be undone.
                    Totals.of(self._labelled(PipelineModel(models).transform(prepared.rows)), classifier, classes),
                    Totals.of(rows, classifier, classes),
                )
                factors, ratio = before.factors(after), after.rows[self.scoring.minority] / after.rows.max()
            if isinstance(model, EnsembleModel):
                training_rows = model.history["rows"].sum()
            else:
                training_rows = after.rows.sum() if reports else prepared.count
        is_known, last = not has_groups(reports) and not isinstance(classifier, Ensemble), [model]
        if candidate.calibration and prepared.held is not None:
            held = self._labelled(PipelineModel([*prepared.models, *models]).transform(prepared.held))
            last, factors, is_known = candidate.calibration.stages(classifier, model, held), np.ones(classes), True
        elif candidate.corrects_prior and reports:
            refuse_groups(reports)
            last, factors = corrected(model, factors), np.ones(classes)
        figures = {"training_rows": float(training_rows), "seconds": seconds, "ratio": ratio}
        return _Fit(
            PipelineModel([*prepared.models, *models, *last]), classifier, factors if is_known else None, figures
        )

    def _reported(self, reports: list[Report], classifier: Any, later: list[Transformer]) -> list[Totals] | None:
        """The totals before and after, with no job, where the samplers' counts are the classifier's."""
        table = self.scoring.table
        labels = {step.parameters["label_col"] for report in reports for step in report.steps or [report]}
        keep_rows = all(isinstance(one, VectorAssembler) and one.getHandleInvalid() != "skip" for one in later)
        if weight_col_of(classifier) or labels != {table.columns.label.name} or not keep_rows:
            return None
        order = [table.labels[label] for label in self.scoring.order]
        counts = (
            np.array([by_label.get(c) or 0 for c in order], float)
            for by_label in (reports[0].before, reports[-1].after)
        )
        return [Totals(rows, rows) for rows in counts]

    def _labelled(self, rows: DataFrame) -> DataFrame:
        # The count lets a model know of a class that this fold lacks.
        classes = {"ml_attr": {"type": "nominal", "num_vals": len(self.scoring.order)}}
        return rows.select("*", self.scoring.place.cast("double").alias(_LABEL, metadata=classes))

    def _scored(self, fit: _Fit, rows: DataFrame) -> DataFrame:
        """With ``actual``, ``predicted`` and ``score`` for the minority, and any probability, plain and corrected."""
        classifier, minority = fit.classifier, self.scoring.minority
        has_probability = classifier.hasParam("probabilityCol")
        vector = F.col(quoted(classifier.getOrDefault("probabilityCol" if has_probability else "rawPredictionCol")))
        shares, unknown = vector_to_array(vector), F.lit(None).cast("double")
        adjusted = unknown
        if has_probability and fit.factors is not None:
            adjusted = rescaled(shares, fit.factors.tolist())[minority]
        return fit.model.transform(rows).withColumns(
            {
                "spark_resample_actual": self.scoring.place == minority,
                "spark_resample_predicted": F.col(quoted(classifier.getOrDefault("predictionCol"))) == minority,
                "spark_resample_score": shares[minority],
                "spark_resample_probability": shares[minority] if has_probability else unknown,
                "spark_resample_corrected": adjusted,
            }
        )

    def _tally(self, scored: DataFrame) -> Tally:
        names = "block", "actual", "predicted", "score", "probability", "corrected"
        with Staging(self.scoring.staging) as staging:
            narrow = scored.selectExpr(*(f"spark_resample_{name} {name}" for name in names))
            return tally_of(narrow, sum(self.scoring.table.counts), staging)

    def _trial(self, fit: _Fit, scored: DataFrame, tally: Tally) -> Trial:
        scoring = self.scoring
        figures = dict(zip(SCORES, tally.scores(scoring.max_fpr, scoring.top_k).tolist(), strict=True))
        if scoring.metrics:
            shown = scored.withColumns({n: F.col(f"spark_resample_{n}") for n in ("actual", "predicted", "score")})
            shown = shown.drop(*(name for name in shown.columns if name.startswith("spark_resample_")))
            figures |= {name: float(metric(shown)) for name, metric in scoring.metrics.items()}
        return Trial(
            figures | fit.figures,
            tally.without_each_block(scoring.max_fpr, scoring.top_k),
            tally.precisions(),
            None if math.isnan(figures["brier"]) else tally.calibration(),
        )
