"""Calibration on rows that were held out, as stages of Spark's own.

Either method gives a rising curve for each class, and Spark's `IsotonicRegressionModel` can hold any such curve.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pyspark.ml import PipelineModel, Transformer
from pyspark.ml.feature import ElementwiseProduct, Normalizer, SQLTransformer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import DenseVector
from pyspark.ml.regression import IsotonicRegression
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import BooleanType

from spark_resample._engine.output.parts import under_users_names, with_parts
from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.schema.expressions import argmax
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.quoting import quoted, sql_column, unquoted
from spark_resample._kernels import limits
from spark_resample._kernels.calibration import MOST_LOG_ODDS, Bins, Points, isotonic_points, sigmoid_points
from spark_resample._kernels.rows.arrays import Floats
from spark_resample.base.common import ColumnNames
from spark_resample.errors import ResampleError, ResampleWarning
from spark_resample.pipeline._correction import class_count, thresholds_of, weight_in
from spark_resample.pipeline._priors import count_classes, rescaled

METHODS = {"sigmoid": sigmoid_points, "isotonic": isotonic_points}

_HELD_SHARE = 0.2
_ENOUGH_ROWS = 2_000  # of the smallest class, which gives its rate to about 2%
_BINS_PER_LOG_ODDS = 200
_MOST_ROUNDS = 12
_EMPHASIS = 2  # weights that raise the smallest class's share by more than this factor are class weights
_TAKEN_AS_EMPHASIS = (
    "The weights more than double the rarest class's share, so they are taken for class weights, and the calibration "
    "counts each row once."
)
_NO_SKILL = (
    "On the held-out rows, the model ranks class {} no better than chance, so the calibrated model gives every row "
    "the same risk of it. Check the features, or hold more rows out."
)


class Calibration(NamedTuple):
    method: str
    marker_col: str | None

    def parted(
        self, rows: DataFrame, label_col: str, random_state: int, id_col: ColumnNames = None
    ) -> tuple[DataFrame, DataFrame]:
        """The rows to train on, and those to calibrate on."""
        if self.marker_col:
            marker = Names(rows.schema, is_case_sensitive(rows.sparkSession)).find(self.marker_col, "calibration_col")
            if not isinstance(marker.type, BooleanType):
                raise ResampleError(f"calibration_col {marker} must be a boolean. Make it with a comparison.")
            is_held = F.col(quoted(marker.name)).eqNullSafe(True)
            labels = rows.where(is_held).select(quoted(unquoted(label_col))).toDF("label").dropna().distinct()
            if len(labels.head(2)) < 2:
                raise ResampleError(
                    f"calibration_col {marker.name!r} must mark rows of two classes or more. Mark more."
                )
            return rows.where(~is_held).drop(marker.name), rows.where(is_held).drop(marker.name)
        table = count_classes(rows, label_col, random_state, id_col)
        fewest, label = min(zip(table.counts, table.labels, strict=True), key=lambda pair: pair[0])
        if fewest * _HELD_SHARE < 1:
            raise ResampleError(
                f"Class {label!r} has {fewest} rows, too few to hold a fifth out for calibration. Leave calibration "
                "out, or merge that class with another."
            )
        held = min(_HELD_SHARE, _ENOUGH_ROWS / fewest)
        parts = with_parts(table, [1 - held, held], "calibration")
        return under_users_names(table, parts.where("part = 0")), under_users_names(table, parts.where("part = 1"))

    def stages(self, classifier: Any, model: Any, held: DataFrame) -> list[Transformer]:
        """Those that take the place of the classifier's fitted model, which is changed. `held` is ready for it."""
        probability, prediction = model.getOrDefault("probabilityCol"), model.getOrDefault("predictionCol")
        if (classes := class_count(model, held)) > limits.MAX_CALIBRATED_CLASSES:
            raise ResampleError(
                f"Calibration fits a curve for each of {classes} classes, and the limit is "
                f"{limits.MAX_CALIBRATED_CLASSES}. Merge classes, or leave calibration out."
            )
        thresholds, uncalibrated = thresholds_of(model, classes), f"{probability}_uncalibrated"
        model._set(probabilityCol=uncalibrated, **{"predictionCol": f"{prediction}_uncalibrated"} if prediction else {})
        risks, curves = [f"{probability}_of_{label}" for label in range(classes)], []
        with Staging("auto") as staging:
            scored, shares = _scored(classifier, model, held, classes, staging)
            for label, bins in _binned(scored, classes).items():
                curve = _curve(held.sparkSession, METHODS[self.method](bins))
                if shares[label] and np.ptp(curve.predictions.toArray()) == 0:
                    warnings.warn(_NO_SKILL.format(label), ResampleWarning, stacklevel=5)
                curves.append(curve.setFeaturesCol(uncalibrated).setFeatureIndex(label).setPredictionCol(risks[label]))
            factors = [1.0, 1.0] if classes == 2 else _balancing(scored, curves, shares)
        if classes == 2:
            ending = [_adding(f"1 - {sql_column(risks[1])}", risks[0])]
            ending.append(VectorAssembler(inputCols=risks, outputCol=probability))
        else:
            ending = [
                VectorAssembler(inputCols=risks, outputCol=(curved := f"{probability}_curved")),
                ElementwiseProduct(scalingVec=DenseVector(factors), inputCol=curved, outputCol=f"{probability}_scaled"),
                Normalizer(p=1.0, inputCol=f"{probability}_scaled", outputCol=probability),
            ]
        if prediction:
            leads = zip(risks, np.divide(factors, np.maximum(thresholds, 1e-12)), strict=True)
            listed = ", ".join(f"{sql_column(risk)} * {lead}D" for risk, lead in leads)
            ending.append(_adding(argmax(f"array({listed})"), prediction))
        return [model, *curves, *ending]


def _adding(value: str, name: str) -> Transformer:
    return SQLTransformer(statement=f"SELECT *, {value} AS {sql_column(name)} FROM __THIS__")


def _scored(classifier: Any, model: Any, held: DataFrame, classes: int, staging: Staging) -> tuple[DataFrame, Floats]:
    """The labelled rows' ``label``, ``weight`` and ``shares``; and each class's true share."""
    rows = model.transform(held).select(
        F.col(quoted(classifier.getOrDefault("labelCol"))).cast("int").alias("label"),
        weight_in(held, classifier).alias("weight"),
        F.col(quoted(model.getOrDefault("probabilityCol"))).alias("shares"),
    )
    rows = staging.keep(rows.where(f"label BETWEEN 0 AND {classes - 1}"))
    unfit = F.expr("count_if((weight >= 0 AND weight < double('inf')) IS NOT TRUE)")
    found = np.array(sorted(rows.groupBy("label").agg(F.count("*"), F.sum("weight"), unfit).collect()), dtype=float)
    if len(found) < 2:
        raise ResampleError("Only one class of the held-out rows reaches the classifier. Does a stage drop rows?")
    label, counts, weights, unfit_rows = found.T
    if unfit_rows.any() or not weights.all():
        raise ResampleError("The held-out rows' weights must be finite, at least 0, and not all 0 in a class.")
    if _are_class_weights(counts / counts.sum(), weights / weights.sum()):
        rows, weights = rows.withColumn("weight", F.lit(1.0)), counts
    return rows.where("weight > 0"), np.bincount(label.astype(int), weights / weights.sum(), classes).astype(float)


def _are_class_weights(row_shares: Floats, weight_shares: Floats) -> bool:
    """Those make the classes more even, while a sample's weights stand for rows that went, and make them less so."""
    if np.ptp(weight_shares) < 0.1 * weight_shares.max():
        return True
    if is_emphasis := bool(weight_shares.min() > _EMPHASIS * row_shares.min()):
        warnings.warn(_TAKEN_AS_EMPHASIS, ResampleWarning, stacklevel=7)
    return is_emphasis


def _binned(scored: DataFrame, classes: int) -> dict[int, Bins]:
    """For each class that needs a curve, the rows by the log-odds that the model gives it."""
    least, curved = np.exp(-MOST_LOG_ODDS), range(int(classes == 2), classes)
    log_odds = f"log(greatest(risk, {least}D)) - log(greatest(1 - risk, {least}D)) x"
    counted = (
        scored.select("label", "weight", F.posexplode(vector_to_array(F.col("shares"))).alias("of", "risk"))
        .where(f"of >= {curved.start}")
        .selectExpr("of", log_odds, "int(label = of) is_hit", "weight")
        .groupBy("of", F.expr(f"floor(x * {_BINS_PER_LOG_ODDS})"), "is_hit")
        .agg(F.expr("(min(x) + max(x)) / 2"), F.count("*"), F.sum("weight"))
    )
    of, place, is_hit, x, rows, weights = np.array(sorted(counted.collect()), dtype=float).T
    if np.isnan(x).any():
        raise ResampleError("The model gave some held-out rows NaN as a score. Impute the features that are missing.")
    return {c: Bins.of(*(column[of == c] for column in (place, x, is_hit, rows, weights))) for c in curved}


def _curve(spark: SparkSession, points: Points) -> Any:
    scores, rates, weights = points
    table = spark.createDataFrame(pd.DataFrame({"features": scores, "label": rates, "weight": weights}))
    return IsotonicRegression(weightCol="weight").fit(table.coalesce(1))


def _balancing(scored: DataFrame, curves: Sequence[Any], shares: Floats) -> list[float]:
    """Making the curves' risks add up to 1 shifts their means. A factor for each class brings those back."""
    names = [curve.getPredictionCol() for curve in curves]
    rows = PipelineModel(list(curves)).transform(scored.withColumnRenamed("shares", curves[0].getFeaturesCol()))
    risks, factors = F.array(*(F.col(quoted(name)) for name in names)), np.ones(len(curves))
    for _ in range(_MOST_ROUNDS):
        scaled = rows.select("weight", rescaled(risks, factors.tolist()).alias("risks"))
        sums = scaled.selectExpr(*(f"sum(weight * risks[{at}])" for at in range(len(curves)))).collect()[0]
        steps = np.where(shares > 0, shares / (np.array(sums) / sum(sums)), 1)
        factors *= steps
        if np.abs(steps - 1).max() < 0.005:
            break
    return factors.round(9).tolist()
