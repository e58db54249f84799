"""Prior correction as stages of Spark's own, so that the model needs nothing of this library."""

from __future__ import annotations

import warnings
from typing import Any, NamedTuple

import numpy as np
from pyspark.ml import PipelineModel, Transformer
from pyspark.ml.feature import ElementwiseProduct, Normalizer, SQLTransformer
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import DenseVector
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType

from spark_resample._engine.schema.expressions import argmax
from spark_resample._engine.schema.quoting import quoted, sql_column, sql_text
from spark_resample._kernels.rows.arrays import Floats
from spark_resample.ensemble._base import Ensemble
from spark_resample.ensemble._members import weight_col_of
from spark_resample.errors import ResampleError, ResampleWarning

_CHECKED_ROWS = 100_000
_FAR_OFF = 1.25  # the factor between the mean risk and the true rate


class Totals(NamedTuple):
    """By a classifier's own number for each class."""

    rows: Floats
    weights: Floats

    @classmethod
    def of(cls, df: DataFrame, classifier: Any, class_count: int) -> Totals:
        label, weight = F.col(quoted(classifier.getOrDefault("labelCol"))).cast("int"), weight_in(df, classifier)
        sums = df.where(label.between(0, class_count - 1)).groupBy(label).agg(F.count("*"), F.sum(weight))
        found, totals = np.array(sums.collect(), dtype=float), np.zeros((2, class_count))
        totals[:, found[:, 0].astype(int)] = found[:, 1:].T
        return cls(*totals)

    @property
    def shares(self) -> Floats:
        return self.weights / self.weights.sum()

    def factors(self, fitted_on: Totals) -> Floats:
        """What takes a model of those rows back to these. It gives next to nothing to a class that it never saw."""
        is_seen = (fitted_on.weights > 0) & (self.weights > 0)
        return np.divide(self.weights, fitted_on.weights, out=np.ones(len(is_seen)), where=is_seen)


def weight_in(df: DataFrame, classifier: Any) -> Column:
    """A sampler may add the column later, as if every row had weighed 1."""
    name = weight_col_of(classifier)
    return F.col(quoted(name)).cast("double") if name and name.lower() in map(str.lower, df.columns) else F.lit(1.0)


def check_probabilities(classifier: Any, argument: str) -> None:
    if not (classifier.hasParam("probabilityCol") and classifier.getOrDefault("probabilityCol")):
        raise ResampleError(
            f"{argument} needs probabilities, and the last estimator, {type(classifier).__name__}, gives none. "
            f"End the pipeline with a classifier such as LogisticRegression, or leave {argument} out."
        )
    if isinstance(classifier, Ensemble) and argument == "correct_prior":
        raise ResampleError(
            "An ensemble's probability is a share of votes, which correct_prior can't make a true risk. "
            'Use calibration="sigmoid" instead.'
        )


def class_count(model: Any, rows: DataFrame) -> int:
    """Not every library's model has ``numClasses``."""
    return len(model.transform(rows.limit(1)).select(quoted(model.getOrDefault("probabilityCol"))).head()[0])


def with_numeric_label(rows: DataFrame, estimator: Any) -> DataFrame:
    """Spark's estimators take no boolean label, and no stage could cast it without needing it at scoring too."""
    name = estimator.getOrDefault("labelCol").lower() if estimator.hasParam("labelCol") else None
    for field in (f for f in rows.schema if f.name.lower() == name and isinstance(f.dataType, BooleanType)):
        return rows.withColumn(field.name, F.col(quoted(field.name)).cast("double"))
    return rows


def thresholds_of(model: Any, classes: int) -> Floats:
    """Spark predicts the class whose probability is highest over its threshold."""
    if _has_one_threshold(model, classes):
        return np.array([1 - model.getThreshold(), model.getThreshold()])
    is_given = model.hasParam("thresholds") and model.isSet("thresholds")
    return np.array(model.getThresholds()) if is_given else np.ones(classes)


def _has_one_threshold(model: Any, classes: int) -> bool:
    """A multinomial logistic regression ignores it."""
    is_multinomial = classes > 2 or (model.hasParam("family") and model.getFamily().lower() == "multinomial")
    return model.hasParam("threshold") and model.isSet("threshold") and not is_multinomial


def corrected(model: Any, factors: Floats) -> list[Transformer]:
    """The stages that take the fitted classifier's place. The model itself is changed."""
    probability, prediction = model.getOrDefault("probabilityCol"), model.getOrDefault("predictionCol")
    uncorrected, scaled = f"{probability}_uncorrected", f"{probability}_scaled"
    stages = [
        model._set(probabilityCol=uncorrected),
        ElementwiseProduct(scalingVec=DenseVector(factors), inputCol=uncorrected, outputCol=scaled),
        Normalizer(p=1.0, inputCol=scaled, outputCol=probability),
    ]
    thresholds = thresholds_of(model, len(factors)) / factors
    if _has_one_threshold(model, len(factors)):  # a logistic regression refuses to have both
        model.setThreshold(float(thresholds[1] / thresholds.sum()))
    elif model.hasParam("thresholds"):
        if model.hasParam("threshold"):
            model.clear(model.threshold)
        model.setThresholds(thresholds.tolist())
    elif prediction:
        model._set(predictionCol=f"{prediction}_uncorrected")
        # Only by way of JSON can Spark's SQL read a vector.
        as_json = f"to_json(named_struct('v', {sql_column(scaled)}))"
        shares = f"from_json({as_json}, 'v struct<values: array<double>>').v.values"
        named = f"inline(array(named_struct({sql_text(prediction)}, {argmax(shares)})))"
        stages.append(SQLTransformer(statement=f"SELECT *, {named} FROM __THIS__"))
    return stages


def warn_if_far_off(stages: list[Transformer], classifier: Any, rows: DataFrame, totals: Totals, after: str) -> None:
    """The correction undoes a change of shares, but none of a class's shape, nor a model's own bias. So measure it."""
    rarest = int(np.where(totals.weights > 0, totals.weights, np.inf).argmin())
    label = F.col(quoted(classifier.getOrDefault("labelCol"))).cast("int")
    # As many of each class, since a good model has most of its risk in the few rare rows.
    fractions = np.minimum(_CHECKED_ROWS / len(totals.rows) / np.maximum(totals.rows, 1), 1).tolist()
    fraction = F.get(F.array(*map(F.lit, fractions)), label)
    risk = vector_to_array(F.col(quoted(classifier.getOrDefault("probabilityCol"))))[rarest]
    scored, weight = PipelineModel(stages).transform(rows.where(F.rand(0) < fraction)), weight_in(rows, classifier)
    risks, weights = scored.select(F.sum(risk * weight / fraction), F.sum(weight / fraction)).collect()[0]
    if weights and not 1 / _FAR_OFF <= (times := risks / weights / totals.shares[rarest]) <= _FAR_OFF:
        warnings.warn(
            f"After {after}, correct_prior leaves the mean risk of class {rarest} at {times:.2g} times its true rate. "
            'Use calibration="sigmoid" instead.',
            ResampleWarning,
            stacklevel=5,
        )
