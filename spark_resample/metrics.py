"""Scores of a classifier's predictions, computed in Spark."""

from __future__ import annotations

from statistics import geometric_mean

import pandas as pd
from pyspark.ml.evaluation import Evaluator
from pyspark.ml.param.shared import HasLabelCol, HasPredictionCol
from pyspark.ml.util import DefaultParamsReader, MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType, IntegralType, StringType

from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.reading.census import is_labelled
from spark_resample._engine.schema.names import Names
from spark_resample._kernels import limits
from spark_resample.base._inputs import spark_frame
from spark_resample.base._saving import MetadataWriter
from spark_resample.errors import ResampleError

__all__ = ["GMeanEvaluator", "classification_report"]

_DOMINANCE = 0.1


class GMeanEvaluator(Evaluator, HasLabelCol, HasPredictionCol, MLWritable, MLReadable["GMeanEvaluator"]):
    """The geometric mean of the classes' recalls, for ``CrossValidator``. With two classes it is √(TPR·TNR).

    Parameters
    ----------
    labelCol : str, default="label"
        The column with the true class.
    predictionCol : str, default="prediction"
        The column with the predicted class.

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
        counts = _counts(dataset, ("labelCol", self.getLabelCol()), ("predictionCol", self.getPredictionCol()))
        recalls = (counts.hits / counts.support).dropna().tolist()
        if len(recalls) < 2:
            raise ResampleError(
                f"G-mean needs rows of two or more classes, and {self.getLabelCol()!r} has only one here. For a "
                "CrossValidator, make the folds with stratified_folds."
            )
        return geometric_mean(recalls) if all(recalls) else 0.0

    def write(self) -> MLWriter:
        return MetadataWriter(self, {"paramMap": {p.name: value for p, value in self.extractParamMap().items()}})

    @classmethod
    def read(cls) -> MLReader[GMeanEvaluator]:
        return DefaultParamsReader(cls)  # type: ignore[arg-type]


def classification_report(
    scored: DataFrame, *, label_col: str = "label", prediction_col: str = "prediction"
) -> pd.DataFrame:
    """Each class's scores against all the others, as imbalanced-learn's ``classification_report_imbalanced`` has them.

    Parameters
    ----------
    scored : DataFrame
        A model's output.
    label_col : str, default="label"
        The true class. Rows with a null there are left out.
    prediction_col : str, default="prediction"
        The predicted class, in the same terms. A null counts as a miss.

    Returns
    -------
    pandas.DataFrame
        A row for each class, with ``precision``, ``recall``, ``specificity``, ``f1``, ``g_mean``, ``iba`` (the index
        of balanced accuracy, with α = 0.1) and ``support``. A ratio with nothing below the line is 0.

    Examples
    --------
    >>> df = spark.createDataFrame([(0, 0.0), (0, 0.0), (1, 1.0), (1, 0.0)], ["label", "prediction"])
    >>> classification_report(df)["recall"].to_dict()
    {0: 1.0, 1: 0.5}
    """
    counts = _counts(spark_frame(scored), ("label_col", label_col), ("prediction_col", prediction_col))
    support, calls, hits = (counts[name] for name in counts)
    others = support.sum() - support
    recall, specificity = (hits / support).fillna(0), ((others - calls + hits) / others).fillna(0)
    return pd.DataFrame(
        {
            "precision": (hits / calls).fillna(0),
            "recall": recall,
            "specificity": specificity,
            "f1": 2 * hits / (support + calls),
            "g_mean": (recall * specificity) ** 0.5,
            "iba": (1 + _DOMINANCE * (recall - specificity)) * recall * specificity,
            "support": support,
        }
    )


def _counts(scored: DataFrame, label_col: tuple[str, str], prediction_col: tuple[str, str]) -> pd.DataFrame:
    """Each class's ``support``, ``calls`` and ``hits``. A column is given as its argument and its name."""
    names = Names(scored.schema, is_case_sensitive(scored.sparkSession))
    label, prediction = (names.find(name, argument) for argument, name in (label_col, prediction_col))
    if isinstance(label.type, StringType) != isinstance(prediction.type, StringType):
        raise ResampleError(
            f"The label {label} and the prediction {prediction} name classes differently. Give the indexed label as "
            f"{label_col[0]}, or turn the prediction into text with IndexToString."
        )
    kind = "string" if isinstance(label.type, StringType) else "double"
    pairs = scored.toDF(*(col.alias for col in names.columns)).where(is_labelled(label))
    pairs = pairs.selectExpr(f"{kind}({label.alias}) actual", f"{kind}({prediction.alias}) predicted")
    as_actual = "struct(actual label, 1 support, 0 calls, int(actual <=> predicted) hits)"
    counted = pairs.selectExpr(f"inline(array({as_actual}, struct(predicted label, 0 support, 1 calls, 0 hits)))")
    sums = counted.where("label IS NOT NULL").groupBy("label").agg(*map(F.sum, ("support", "calls", "hits")))
    found = sums.head(limits.MAX_CLASSES + 1)
    if not 0 < len(found) <= limits.MAX_CLASSES:
        raise ResampleError(f"Scoring needs from 1 to {limits.MAX_CLASSES:,} classes in {label} and {prediction}.")
    counts = pd.DataFrame(sorted(found), columns=["label", "support", "calls", "hits"]).set_index("label")
    if isinstance(label.type, IntegralType | BooleanType) and not any(counts.index % 1):
        counts.index = counts.index.astype(bool if isinstance(label.type, BooleanType) else int)
    return counts
