"""A candidate of a comparison as a pipeline that the user can fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pyspark.ml.feature import StringIndexerModel
from pyspark.sql import types as T

from spark_resample.errors import ResampleError, closest
from spark_resample.model_selection._candidates import NO_RESAMPLING, TUNED_THRESHOLD, Candidate
from spark_resample.model_selection._trials import Scoring
from spark_resample.pipeline._pipeline import ResamplingPipeline


@dataclass(frozen=True)
class Shipping:
    candidates: Mapping[str, Candidate]  # as they were fitted
    scoring: Scoring
    threshold: float  # the tuned one, over the folds

    def pipeline(self, name: str) -> ResamplingPipeline:
        is_tuned = name == TUNED_THRESHOLD and name not in self.candidates
        if name not in self.candidates and not is_tuned:
            raise ResampleError(f"No candidate {name!r} was scored. The closest are {closest(name, self.candidates)}.")
        candidate = self.candidates[NO_RESAMPLING if is_tuned else name]
        if candidate.is_weighted:
            raise ResampleError(
                "Class weights are a column and no stage. Add it with class_weights(df), and name it as the "
                "classifier's weightCol."
            )
        *stages, classifier = (stage.copy() for stage in candidate.stages)
        stages += self._labelling(classifier)
        if is_tuned:
            self._set_threshold(classifier)
        method, marker_col = candidate.calibration or (None, None)
        return ResamplingPipeline(
            stages=[*stages, classifier],
            correct_prior=candidate.corrects_prior,
            calibration=method,
            calibration_col=marker_col,
        )

    def _labelling(self, classifier: Any) -> list[Any]:
        """Number the classes as the comparison did. An indexer that follows a sampler could put them in any order."""
        table, label = self.scoring.table, self.scoring.table.columns.label
        if list(table.labels) == list(table.classes):
            classifier._set(labelCol=label.name)
            return []
        classifier._set(labelCol=(index := f"{label.name}_class"))
        texts = [_as_spark_text(table.labels[at], label.type) for at in self.scoring.order]
        return [StringIndexerModel.from_labels(texts, label.name, index)]

    def _set_threshold(self, classifier: Any) -> None:
        if len(self.scoring.order) > 2 or not classifier.hasParam("thresholds"):
            raise ResampleError(
                f"This classifier has no thresholds that could hold the tuned one. Take {NO_RESAMPLING!r}, and compare "
                f"its score for the rare class with {self.threshold:.6g}."
            )
        if classifier.hasParam("threshold"):
            classifier.clear(classifier.threshold)
        rare = min(max(self.threshold, 1e-12), 1 - 1e-12)
        classifier._set(thresholds=[1 - rare, rare] if self.scoring.minority else [rare, 1 - rare])


def _as_spark_text(label: Any, kind: T.DataType) -> str:
    if isinstance(kind, T.DecimalType):
        return f"{label:.{kind.scale}f}"
    return str(float(label) if isinstance(kind, T.FloatType | T.DoubleType) else label)
