"""Every sampler beside imbalanced-learn's, by the scores of a logistic regression and an RBF SVM."""

from itertools import product

import numpy as np
import pandas as pd
from imblearn import combine, over_sampling, under_sampling
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import spark_resample as sr
from benchmarks.harness import Bench, Row
from benchmarks.quality.common import Data, folds, resampled, scores, side_by_side
from benchmarks.real_data import keel
from spark_resample.cli.methods import methods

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
_SAMPLERS = [kind.__name__ for kind in methods().values() if getattr(sr, kind.__name__, None) is kind]  # no plug-ins
_JOBS: dict[str, Row] = {name: {} for name in _SAMPLERS if name not in ("FunctionSampler", "SMOGN", "MLSMOTE")} | {
    "ACOSampling": {"n_splits": 20},
    "NearMiss 2": {"version": 2},
    "NearMiss 3": {"version": 3},
    "ClusterCentroids hard": {"voting": "hard"},
    "RandomOverSampler shrinkage": {"shrinkage": 1},
    "RandomUnderSampler replacement": {"replacement": True},
}
_BINS = 8  # for SMOTEN, which needs categories


def beside_imbalanced_learn(bench: Bench) -> None:
    def trial(case: tuple[str, tuple[int, tuple[Data, Data]]]) -> list[Row]:
        job, (seed, (train, test)) = case
        if job == "SMOTEN":
            train, test = _binned(train, test)
        return [
            {"job": job, "contender": contender, **scores(model, rows, test)}
            for contender, rows in (_trains(bench, job, seed, train) if job in _JOBS else {"": train}).items()
            for model in (LogisticRegression(max_iter=1000), SVC())
        ]

    parts = [part for name in DATA_SETS[: 1 if bench.quick else None] for part in folds(keel(name), 3)]
    for job in (job for job in ("no resampling", *_JOBS) if bench.wants(job, 0)):
        found = pd.DataFrame(
            row for rows in side_by_side(bench, trial, product([job], enumerate(parts))) for row in rows
        )
        for contender, own in found.groupby("contender", sort=False):
            bench.note(job, contender, own.mean(numeric_only=True).round(4).to_dict() | {"folds": len(own) // 2})


def _trains(bench: Bench, job: str, seed: int, train: Data) -> dict[str, Data]:
    name, arguments = job.split()[0], _JOBS[job]
    ours = resampled(bench, getattr(sr, name)(random_state=seed, **arguments), train)
    trains = {"spark_resample": ours}
    if name in _ALSO_UNDER_LSH:
        trains["spark_resample, LSH"] = resampled(bench, getattr(sr, name)(random_state=seed, neighbors="lsh"), train)
    for module in (own for own in (over_sampling, under_sampling, combine) if hasattr(own, name)):
        peer = getattr(module, name)(**arguments)
        peer.set_params(**{"random_state": seed} if "random_state" in peer.get_params() else {})
        try:
            trains["imbalanced-learn"] = peer.fit_resample(*train)
        except RuntimeError:  # its KMeansSMOTE, where no cluster qualifies
            trains = {"spark_resample, where imbalanced-learn fails": ours}
    return trains


def _binned(train: Data, test: Data) -> tuple[Data, Data]:
    """Each value becomes the mean of its bin in the training rows."""
    binned = [train[0].copy(), test[0].copy()]
    for column, values in enumerate(train[0].T):
        edges = np.quantile(values, np.arange(1, _BINS) / _BINS)
        means = pd.Series(values).groupby(np.searchsorted(edges, values)).mean().reindex(range(_BINS)).ffill()
        for x in binned:
            x[:, column] = means.to_numpy()[np.searchsorted(edges, x[:, column])]
    return (binned[0], train[1]), (binned[1], test[1])
