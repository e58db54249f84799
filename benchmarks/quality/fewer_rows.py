"""What a model loses on fewer rows, when they are chosen at random and by importance."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.classification import GBTClassifier
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, log_loss
from threadpoolctl import threadpool_limits

import spark_resample as sr
from benchmarks.harness import Bench, Row
from benchmarks.quality.common import RARE_EVENTS, Data, as_frame, held_out, side_by_side

_SAMPLERS = {"random": sr.RandomUnderSampler, "importance": sr.ImportanceUnderSampler}


def fewer_rows(bench: Bench) -> None:
    for name in ["letters"] if bench.quick else (name for name in RARE_EVENTS if bench.wants(name, 0)):
        with threadpool_limits(1):
            trials = side_by_side(bench, lambda seed, name=name: _trial(bench, name, seed), range(3))
        found = pd.DataFrame(row for rows in trials for row in rows)
        for (learner, kind, ratio), rows in found.groupby(["learner", "kind", "ratio"], sort=False):
            figures = rows[["kept", "average_precision", "log_loss"]].mean().round(4).to_dict()
            spread = round(rows["average_precision"].std(), 4)
            bench.note(f"{name}, {learner}", kind, {"ratio": ratio, **figures, "average_precision_std": spread})


def _trial(bench: Bench, name: str, seed: int) -> list[Row]:
    train, test = held_out(name, seed)
    found = []
    with as_frame(bench, train) as df, as_frame(bench, test) as scored:
        samples = {("all rows", 0.0): (train, np.ones(len(train[1])))}
        for (kind, sampler), ratio in product(_SAMPLERS.items(), RARE_EVENTS[name]):
            with sampler(sampling_strategy=ratio, random_state=seed).run(df) as result:
                rows = result.data.toPandas()
            weights, y = (
                np.ones(len(rows)) * rows.pop("weight") if kind == "importance" else np.ones(len(rows)),
                rows.pop("label"),
            )
            data = rows.to_numpy(), y.to_numpy()
            samples[kind, ratio] = data, np.asarray(weights)
            restoring = np.bincount(train[1]) / np.bincount(y, weights)
            samples[f"{kind}, reweighted", ratio] = data, np.asarray(weights) * restoring[y]
        for ((kind, ratio), (data, weights)), (learner, risks_of) in product(
            samples.items(), _learners(bench, seed).items()
        ):
            risks, y = risks_of(data, weights, test, scored)
            odds = np.divide(*(np.bincount(train[1]) / np.bincount(data[1], weights))[::-1])  # prior correction
            corrected = risks * odds / (risks * odds + (1 - risks))
            figures = {"average_precision": average_precision_score(y, risks), "log_loss": log_loss(y, corrected)}
            found.append(
                {"learner": learner, "kind": kind, "ratio": ratio, "kept": len(weights) / len(train[1]), **figures}
            )
    return found


def _learners(bench: Bench, seed: int) -> dict[str, Callable[..., Data]]:
    """Each gives the risks of the held-out rows, and their labels."""
    from xgboost import XGBClassifier

    def on_arrays(model: Any) -> Callable[..., Data]:
        def risks(train: Data, weights: np.ndarray, test: Data, _: DataFrame) -> Data:
            return model.fit(*train, sample_weight=weights).predict_proba(test[0])[:, 1].astype(float), test[1]

        return risks

    def on_spark(train: Data, weights: np.ndarray, _: Data, test: DataFrame) -> Data:
        assemble = VectorAssembler(inputCols=test.columns[:-1], outputCol="features").transform
        with as_frame(bench, (np.column_stack([train[0], weights]), train[1])) as rows:
            model = GBTClassifier(maxIter=20, maxDepth=5, weightCol=rows.columns[-2], seed=seed).fit(assemble(rows))
        risks = model.transform(assemble(test)).select(vector_to_array(F.col("probability"))[1], "label").toPandas()
        return risks.iloc[:, 0].to_numpy(), risks["label"].to_numpy()

    return {
        "logistic": on_arrays(LogisticRegression(max_iter=300)),
        "Spark's GBT": on_spark,
        "XGBoost": on_arrays(XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1, n_jobs=1)),
    }
