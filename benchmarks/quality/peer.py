"""Every sampler beside imbalanced-learn's, by the scores of a logistic regression and an RBF SVM."""

from itertools import product

import pandas as pd
from imblearn import combine, over_sampling, under_sampling
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import spark_resample as sr
from benchmarks.harness import Bench, Row
from benchmarks.quality.common import Data, folds, resampled, scores, side_by_side
from benchmarks.real_data import keel
from spark_resample.cli.methods import METHODS

DATA_SETS = (
    "pima",
    "phoneme",
    "abalone9-18",
    "yeast1",
    "yeast3",
    "vehicle1",
    "haberman",
    "glass0",
    "ecoli1",
    "page-blocks0",
)
_ALSO_UNDER_LSH = ("SMOTE", "BorderlineSMOTE", "ADASYN")


def beside_imbalanced_learn(bench: Bench) -> None:
    def trial(case: tuple[str, tuple[int, tuple[Data, Data]]]) -> list[Row]:
        name, (seed, (train, test)) = case
        trains = {"": train} if name == "no resampling" else {}
        if name in METHODS.values():
            reduced = {"n_splits": 20} if name == "ACOSampling" else {}
            trains["spark_resample"] = resampled(bench, getattr(sr, name)(random_state=seed, **reduced), train)
        if name in _ALSO_UNDER_LSH:
            trains["spark_resample, LSH"] = resampled(
                bench, getattr(sr, name)(random_state=seed, neighbors="lsh"), train
            )
        for module in (over_sampling, under_sampling, combine):
            if hasattr(module, name):
                peer = getattr(module, name)()
                peer.set_params(**{"random_state": seed} if "random_state" in peer.get_params() else {})
                trains["imbalanced-learn"] = peer.fit_resample(*train)
        return [
            {"job": name, "contender": contender, **scores(model, rows, test)}
            for contender, rows in trains.items()
            for model in (LogisticRegression(max_iter=1000), SVC())
        ]

    parts = [part for name in DATA_SETS[: 1 if bench.quick else None] for part in folds(keel(name), 3)]
    cases = product(["no resampling", *METHODS.values()], enumerate(parts))
    found = pd.DataFrame(row for rows in side_by_side(bench, trial, cases) for row in rows)
    for (job, contender), means in found.groupby(["job", "contender"], sort=False).mean().round(4).iterrows():
        bench.note(job, contender, means.to_dict())
