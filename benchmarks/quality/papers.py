"""Table 3 of the SMOTE paper, and the claim of the BN-SMOTE paper."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from imblearn.over_sampling import SMOTE
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import spark_resample as sr
from benchmarks.harness import Bench, Row
from benchmarks.quality.common import Data, folds, resampled, scores, side_by_side, tree
from benchmarks.real_data import keel

_SMOTE_PAPER = (("pima", None, 1), ("phoneme", None, 2), ("satimage", "4", 2))  # name, minority class, rate
_LEVELS = (10, 15, 25, 50, 75, 100, 125, 150, 175, 200, 300, 400, 500, 600, 700, 800, 1000, 2000)


def _roc_area(parts: list[tuple[Data, Data]], grown: list[Data], seed: int) -> float:
    """One point for each level of undersampling, which is drawn in NumPy here."""
    rng, points = np.random.default_rng(seed), [(0.0, 0.0), (1.0, 1.0)]
    for level in _LEVELS:
        rates = []
        for ((_, original), (test_x, test_y)), (x, y) in zip(parts, grown, strict=True):
            majority = rng.permutation(np.flatnonzero(y == 0))[: original.sum() * 100 // level]
            rows = np.append(majority, np.flatnonzero(y == 1))
            predicted = tree().fit(x[rows], y[rows]).predict(test_x)
            rates.append((predicted[test_y == 0].mean(), predicted[test_y == 1].mean()))
        points.append(tuple(np.mean(rates, axis=0)))
    false, true = np.array(sorted(points)).T
    return float((np.diff(false) * (true[1:] + true[:-1]) / 2).sum())


def smote_paper(bench: Bench) -> None:
    for name, positive, rate in _SMOTE_PAPER[: 1 if bench.quick else None]:
        parts, areas = folds(keel(name, positive), 3 if bench.quick else 10), []
        trains = [train for train, _ in parts]
        for seed in range(1 if bench.quick else 3):
            ours = partial(resampled, bench, sr.SMOTE(sampling_rate=rate, random_state=seed))
            grown = {
                "undersampling only": trains,
                f"SMOTE {rate}00%": side_by_side(bench, ours, trains),
                "imbalanced-learn": [
                    SMOTE(sampling_strategy={1: y.sum() * (1 + rate)}, random_state=seed).fit_resample(x, y)
                    for x, y in trains
                ],
            }
            areas.append({contender: _roc_area(parts, rows, seed) for contender, rows in grown.items()})
        for contender, auc in pd.DataFrame(areas).items():
            figures = auc.agg(["mean", "min", "max"]).round(4).to_dict()
            bench.note(f"SMOTE paper, {name}", str(contender), figures)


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
