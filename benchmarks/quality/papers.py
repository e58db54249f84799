"""Table 3 of the SMOTE paper, and the claim of the BN-SMOTE paper."""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import spark_resample as sr
from benchmarks.harness import Bench, Row
from benchmarks.quality.common import Data, folds, resampled, scores, side_by_side, tree
from benchmarks.real_data import keel

_LEVELS = (10, 15, 25, 50, 75, 100, 125, 150, 175, 200, 300, 400, 500, 600, 700, 800, 1000, 2000)


def _roc_area(parts: list[tuple[Data, Data]], grown: list[Data]) -> float:
    """One point for each level of undersampling, which is drawn in NumPy here."""
    rng, points = np.random.default_rng(0), [(0.0, 0.0), (1.0, 1.0)]
    for level in _LEVELS:
        rates = []
        for ((_, original), (test_x, test_y)), (x, y) in zip(parts, grown, strict=True):
            majority = rng.permutation(np.flatnonzero(y == 0))[: original.sum() * 100 // level]
            rows = np.append(majority, np.flatnonzero(y == 1))
            predicted = tree().fit(x[rows], y[rows]).predict(test_x)
            rates.append((predicted[test_y == 0].mean(), predicted[test_y == 1].mean()))
        points.append(tuple(np.mean(rates, axis=0)))
    false, true = np.array(sorted(points)).T
    return round(float((np.diff(false) * (true[1:] + true[:-1]) / 2).sum()), 4)


def smote_paper(bench: Bench) -> None:
    for name, positive, rate in (("pima", None, 1), ("phoneme", None, 2), ("satimage", "4", 2))[
        : 1 if bench.quick else 3
    ]:
        parts, smote = folds(keel(name, positive), 3 if bench.quick else 10), sr.SMOTE(sampling_rate=rate)
        trains = [train for train, _ in parts]
        grown = side_by_side(bench, lambda train, smote=smote: resampled(bench, smote, train), trains)
        bench.note(f"SMOTE paper, {name}", "undersampling only", {"auc": _roc_area(parts, trains)})
        bench.note(f"SMOTE paper, {name}", f"SMOTE {rate}00%", {"auc": _roc_area(parts, grown)})


def bn_smote_paper(bench: Bench) -> None:
    def trial(case: tuple[str, tuple[Data, Data]]) -> list[Row]:
        sampler, (train, test) = case
        train = resampled(bench, getattr(sr, sampler)(), train)
        # A width σ of 0.5 is a γ of 1 / (2σ²).
        models = {"SVM": SVC(C=2, gamma=2), "tree": tree()}
        return [{"contender": f"{name}, {sampler}", **scores(model, train, test)} for name, model in models.items()]

    for name in ("abalone9-18", "pima", "phoneme")[: 1 if bench.quick else 3]:
        cases = product(
            ("SMOTE", "BorderlineSMOTE", "BNSMOTE"), folds(keel(name), 3 if bench.quick else 10, MinMaxScaler)
        )
        found = pd.DataFrame(row for rows in side_by_side(bench, trial, cases) for row in rows)
        for contender, means in found.groupby("contender").mean().round(3).iterrows():
            bench.note(f"BN-SMOTE paper, {name}", str(contender), means.to_dict())
