"""How far a model's mean risk is from the true rate after each sampler, with prior correction and with calibration."""

from typing import Any

import numpy as np
from pyspark.ml.classification import GBTClassifier, LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F
from sklearn import ensemble, linear_model
from threadpoolctl import threadpool_limits

import spark_resample as sr
from benchmarks.harness import Bench, Row
from benchmarks.quality.common import as_frame, held_out, side_by_side
from spark_resample.base._table_sampler import TableSampler

_TRAINING_ROWS = 15_000  # which the slowest samplers still finish in a minute


def calibration(bench: Bench) -> None:
    """Each figure is the mean risk on the held-out rows, over their true rate."""
    (x, y), test = held_out("credit", 0)
    with as_frame(bench, (x[:_TRAINING_ROWS], y[:_TRAINING_ROWS])) as df, threadpool_limits(1):

        def corrected(kind: Any) -> Row:
            with kind(**{"n_splits": 4} if kind is sr.ACOSampling else {}).run(df) as result:
                rows, report = result.data.toPandas(), result.report
            weights, label = rows.pop("weight") if "weight" in rows else None, rows.pop("label")
            odds = report.before[1] / report.after[1] * report.after[0] / report.before[0]
            models = {
                "logistic": linear_model.LogisticRegression(max_iter=300),
                "boosting": ensemble.HistGradientBoostingClassifier(max_iter=40, max_depth=5, early_stopping=False),
            }
            risks = {
                name: m.fit(rows.to_numpy(), label, weights).predict_proba(test[0])[:, 1] for name, m in models.items()
            }
            return {
                name: round(np.mean(p * odds / (p * odds + 1 - p)) / test[1].mean(), 2) for name, p in risks.items()
            }

        kinds = [
            kind
            for name in sr.__all__
            if isinstance(kind := getattr(sr, name), type) and issubclass(kind, TableSampler)
        ]
        kinds = [sr.SMOTE] if bench.quick else [kind for kind in kinds if kind is not sr.SMOTEN]
        for kind, figures in zip(kinds, side_by_side(bench, corrected, kinds), strict=True):
            bench.note("prior correction", kind.__name__, figures)

    trees = GBTClassifier(maxIter=10, seed=0)
    endings = {
        "GBT on all the rows": [trees],
        "SMOTE, GBT": [sr.SMOTE(), trees],
        "SMOTE, logistic": [sr.SMOTE(), LogisticRegression()],
        "importance, GBT": [sr.ImportanceUnderSampler(sampling_strategy=1.0), trees],
        "importance, reweighted, GBT": [sr.ImportanceUnderSampler(sampling_strategy=1.0, reweight=True), trees],
        "balanced forest": [sr.BalancedRandomForestClassifier(n_estimators=10)],
    }
    with as_frame(bench, (x, y)) as df, as_frame(bench, test) as scored:
        assembler = VectorAssembler(inputCols=df.columns[:-1], outputCol="features")

        def measured(name: str) -> Row:
            figures = {}
            for method in (None, "sigmoid", "isotonic"):
                corrects = method is None and len(endings[name]) > 1
                stages = [assembler, *(stage.copy() for stage in endings[name])]
                model = sr.ResamplingPipeline(stages=stages, correct_prior=corrects, calibration=method).fit(df)
                risk = model.transform(scored).select(F.avg(vector_to_array(F.col("probability"))[1])).head()[0]
                figures[method or "without"] = round(risk / test[1].mean(), 2)
            return figures

        names = list(endings)[: 1 if bench.quick else None]
        for name, figures in zip(names, side_by_side(bench, measured, names), strict=True):
            bench.note("calibration", name, figures)
