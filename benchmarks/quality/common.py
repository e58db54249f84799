"""Resampling small arrays through Spark, and scoring scikit-learn models on them."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from sklearn.metrics import f1_score, recall_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.harness import CORES, Bench, Row, unscaled
from benchmarks.real_data import rare_events
from benchmarks.workloads import clustered

Data = tuple[np.ndarray, np.ndarray]

# The real tables, each with two ratios to cut it to. The first leaves fewer rows.
RARE_EVENTS = {"letters": (1, 0.25), "bank": (1, 0.5), "credit": (1, 0.5), "cancelled": (1, 0.25), "late": (1, 0.25)}


def held_out(name: str, seed: int) -> tuple[Data, Data]:
    """A random third is held out; of the late flights, the last third of the year."""
    x, y = clustered(900_000, 0.005) if name == "clustered" else rare_events(name)
    is_held = (
        np.arange(len(y)) >= 2 * len(y) / 3
        if name == "late"
        else np.random.default_rng([9, seed]).random(len(y)) < 1 / 3
    )
    x = np.where(np.isnan(x), np.nanmedian(x[~is_held], axis=0), x)
    x = StandardScaler().fit(x[~is_held]).transform(x)
    return (x[~is_held], y[~is_held]), (x[is_held], y[is_held])


def tree() -> DecisionTreeClassifier:
    """In the place of C4.5."""
    return DecisionTreeClassifier(criterion="entropy", min_samples_leaf=5, random_state=0)


def folds(data: Data, count: int, scaler: Any = StandardScaler) -> list[tuple[Data, Data]]:
    x, y = data
    parts = []
    for train, test in StratifiedKFold(count, shuffle=True, random_state=0).split(x, y):
        scale = scaler().fit(x[train]).transform
        parts.append(((scale(x[train]), y[train]), (scale(x[test]), y[test])))
    return parts


@contextmanager
def as_frame(bench: Bench, data: Data) -> Iterator[DataFrame]:
    with TemporaryDirectory() as folder:
        pd.DataFrame(data[0]).add_prefix("f").assign(label=data[1]).to_parquet(f"{folder}/part.parquet")
        yield bench.spark.read.parquet(folder)


def resampled(bench: Bench, sampler: Any, data: Data) -> Data:
    with as_frame(bench, data) as df, unscaled(sampler).run(df) as result:
        rows = np.array(sorted(result.data.collect()))
    return rows[:, :-1], rows[:, -1].astype(int)


def scores(model: Any, train: Data, test: Data) -> Row:
    model, (x, y) = model.fit(*train), test
    ranking = model.decision_function(x) if hasattr(model, "decision_function") else model.predict_proba(x)[:, 1]
    return scores_of(y, model.predict(x), ranking)


def scores_of(y: np.ndarray, predicted: np.ndarray, ranking: np.ndarray) -> Row:
    g_mean = np.sqrt(recall_score(y, predicted, average=None).prod())
    return {"g_mean": g_mean, "f_measure": f1_score(y, predicted), "auc": roc_auc_score(y, ranking)}


def side_by_side(bench: Bench, work: Callable[..., Any], cases: Iterable[Any]) -> list[Any]:
    """Tiny Spark jobs mostly wait, and nothing here is timed."""
    bench.spark.range(1).collect()
    with ThreadPoolExecutor(CORES + 1) as threads:
        return list(threads.map(work, cases))
