"""Scores of a classifier's predictions, computed in Spark."""

from __future__ import annotations

import math
from statistics import geometric_mean

from pyspark.ml.evaluation import BinaryClassificationEvaluator, Evaluator
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol
from pyspark.ml.util import DefaultParamsReader, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample import limits
from spark_resample.base.saving import MetadataWriter
from spark_resample.errors import ResampleError

SCORES = ("f_measure", "g_mean", "roc_auc", "pr_auc", "brier")


class GMeanEvaluator(Evaluator, HasLabelCol, HasPredictionCol, MLWritable, MLReadable["GMeanEvaluator"]):
    """The geometric mean of the classes' recalls, for ``CrossValidator``. With two classes it is √(TPR·TNR).

    Examples
    --------
    >>> df = spark.createDataFrame([(0, 0.0), (1, 1.0), (1, 0.0), (1, 0.0), (1, 0.0)], ["label", "prediction"])
    >>> GMeanEvaluator().evaluate(df)
    0.5
    """

    def __init__(self, *, labelCol: str = "label", predictionCol: str = "prediction") -> None:
        super().__init__()
        self._set(labelCol=labelCol, predictionCol=predictionCol)

    def _evaluate(self, dataset: DataFrame) -> float:
        label = F.col(self.getLabelCol())
        is_right = (F.col(self.getPredictionCol()) == label).cast("double")
        found = dataset.where(label.isNotNull()).groupBy(label).agg(F.avg(is_right)).head(limits.MAX_CLASSES + 1)
        if not 0 < len(found) <= limits.MAX_CLASSES:
            raise ResampleError(f"G-mean needs from 1 to {limits.MAX_CLASSES:,} classes in {self.getLabelCol()!r}.")
        recalls = [row[1] for row in found]
        return geometric_mean(recalls) if all(recalls) else 0.0

    def write(self) -> MLWriter:
        return MetadataWriter(self, {"paramMap": {p.name: value for p, value in self.extractParamMap().items()}})

    @classmethod
    def read(cls) -> MLReader[GMeanEvaluator]:
        return DefaultParamsReader(cls)  # type: ignore[arg-type]


def score(predictions: DataFrame, is_probability: bool) -> dict[str, float]:
    """From the columns ``actual`` and ``predicted``, true for the minority, and the minority's ``score``."""
    hits, misses, alarms, rows, brier = predictions.selectExpr(
        "count_if(actual AND predicted)",
        "count_if(actual AND NOT predicted)",
        "count_if(NOT actual AND predicted)",
        "count(*)",
        "avg(pow(score - int(actual), 2))",
    ).collect()[0]
    positives, negatives = hits + misses, rows - hits - misses
    if not positives or not negatives:
        raise ResampleError("The model gave predictions for only one class of a fold. Does a stage drop rows?")
    ranked = predictions.selectExpr("score rawPrediction", "double(actual) label")
    # Bins keep the curve small; a fold with fewer distinct scores than this is exact.
    evaluator = BinaryClassificationEvaluator(numBins=1_000_000)
    values = (
        2 * hits / (positives + hits + alarms),
        math.sqrt(hits / positives * (1 - alarms / negatives)),
        evaluator.setMetricName("areaUnderROC").evaluate(ranked),
        evaluator.setMetricName("areaUnderPR").evaluate(ranked),
        brier if is_probability else math.nan,
    )
    return dict(zip(SCORES, values, strict=True))
