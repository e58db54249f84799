"""The ensembles beside imbalanced-learn's, and beside Spark's plain tree and forest."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from imblearn import ensemble
from pyspark.ml.classification import DecisionTreeClassifier, RandomForestClassifier
from pyspark.ml.feature import VectorAssembler
from sklearn import tree
from sklearn.ensemble import AdaBoostClassifier

import spark_resample as sr
from benchmarks.harness import Bench, Row
from benchmarks.quality.common import Data, as_frame, folds, scores, scores_of, side_by_side
from benchmarks.quality.peer import DATA_SETS
from benchmarks.real_data import keel

_BAGGED_DEPTH, _BOOSTED_DEPTH = 5, 3  # the defaults


def _ours(seed: int) -> dict[str, Any]:
    own = {"n_estimators": 10, "random_state": seed}
    return {
        "tree": DecisionTreeClassifier(seed=seed),
        "tree, class weights": DecisionTreeClassifier(seed=seed, weightCol="weight"),
        "forest": RandomForestClassifier(numTrees=10, seed=seed),
        "forest, class weights": RandomForestClassifier(numTrees=10, seed=seed, weightCol="weight"),
        "BalancedBaggingClassifier": sr.BalancedBaggingClassifier(**own),
        "BalancedRandomForestClassifier": sr.BalancedRandomForestClassifier(**own),
        "EasyEnsembleClassifier": sr.EasyEnsembleClassifier(n_estimators=3, n_rounds=4, random_state=seed),
        "RUSBoostClassifier": sr.RUSBoostClassifier(**own),
        "SMOTEBoostClassifier": sr.SMOTEBoostClassifier(**own),
        "RAMOBoostClassifier": sr.RAMOBoostClassifier(**own),
        "DataBoostIMClassifier": sr.DataBoostIMClassifier(**own),
    }


def _theirs(seed: int) -> dict[str, Any]:
    deep, shallow = (tree.DecisionTreeClassifier(max_depth=depth) for depth in (_BAGGED_DEPTH, _BOOSTED_DEPTH))
    forest = {"max_depth": _BAGGED_DEPTH, "sampling_strategy": "all", "replacement": True, "bootstrap": False}
    peers = (
        ensemble.BalancedBaggingClassifier(deep, 10),
        ensemble.BalancedRandomForestClassifier(10, **forest),
        ensemble.EasyEnsembleClassifier(3, AdaBoostClassifier(shallow, n_estimators=4)),
        ensemble.RUSBoostClassifier(shallow, n_estimators=10),
    )
    return {type(peer).__name__: peer.set_params(random_state=seed) for peer in peers}


def ensemble_quality(bench: Bench) -> None:
    def trial(case: tuple[str, tuple[int, tuple[Data, Data]]]) -> list[Row]:
        job, (seed, (train, test)) = case
        with as_frame(bench, train) as fitted_on, as_frame(bench, test) as held_out:
            assemble = VectorAssembler(inputCols=fitted_on.columns[:-1], outputCol="features").transform
            rows = assemble(fitted_on)
            model = _ours(seed)[job].fit(rows.withColumn("weight", sr.class_weights(rows)) if "," in job else rows)
            found = model.transform(assemble(held_out)).select("label", "prediction", "probability").collect()
        y, predicted, ranking = np.array([(label, own, shares[1]) for label, own, shares in found]).T
        figures = [{"contender": "Spark", **scores_of(y, predicted, ranking)}]
        if job in _theirs(seed):
            figures.append({"contender": "imbalanced-learn", **scores(_theirs(seed)[job], train, test)})
        return figures

    parts = [part for name in DATA_SETS[: 1 if bench.quick else None] for part in folds(keel(name), 3)]
    bench.spark.range(1).collect()
    for job in (job for job in _ours(0) if bench.wants(job, 0)):
        trials = side_by_side(bench, trial, product([job], enumerate(parts)))
        for contender, own in pd.DataFrame(row for rows in trials for row in rows).groupby("contender", sort=False):
            bench.note(job, contender, own.mean(numeric_only=True).round(4).to_dict() | {"folds": len(own)})
