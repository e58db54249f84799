"""Which pilot, and which rule from its hardness to a row's chance, serve a model best. This needs no Spark."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits

from benchmarks.harness import CORES, Bench, Row
from benchmarks.quality.common import RARE_EVENTS, held_out
from spark_resample.under_sampling._importance_under_sampler import _default_pilot

_PILOTS: dict[str, Callable[[], Any]] = {
    "the default": lambda: _default_pilot(2, 5_000),
    "40 slower trees of depth 5": lambda: HistGradientBoostingClassifier(
        max_iter=40, max_depth=5, early_stopping=False
    ),
    "100 deeper trees": lambda: HistGradientBoostingClassifier(l2_regularization=5, early_stopping=False),
    "a forest of 20 trees": lambda: RandomForestClassifier(20, min_samples_leaf=10, random_state=0),
    "logistic regression": lambda: LogisticRegression(max_iter=200),
}
# The pilot, the power of its hardness, and the uniform share.
_RULES = [(name, 1, 0.1) for name in _PILOTS]
_RULES += [("the default", power, share) for power, share in ((0.75, 0.1), (0.5, 0.1), (1, 0.03), (1, 0.3))]
_LEARNERS: dict[str, Callable[[], Any]] = {
    "boosting": lambda: HistGradientBoostingClassifier(max_iter=60, l2_regularization=1, early_stopping=False),
    "logistic": LogisticRegression,
}


def pilots(bench: Bench) -> None:
    """Each figure is a share of the average precision on all the rows, under the better weighting."""
    tables = ["letters"] if bench.quick else ["clustered", *RARE_EVENTS]
    with ProcessPoolExecutor(CORES) as pool:
        found = pd.DataFrame(row for rows in pool.map(_trial, product(tables, range(3))) for row in rows)
    means = found.groupby(["learner", "rule", "table", "is_restored"], sort=False)["score"].mean()
    for learner, scores in means.groupby(["learner", "rule", "table"], sort=False).max().groupby("learner"):
        by_rule = scores[learner].unstack()
        for rule, shares in (by_rule / by_rule.loc["all rows"]).iterrows():
            bench.note(learner, rule, shares.round(3).to_dict() | {"mean": round(shares.mean(), 3)})


def _trial(case: tuple[str, int]) -> list[Row]:
    name, seed = case
    (x, y), test = held_out(name, seed)
    rare, common = np.flatnonzero(y), np.flatnonzero(y == 0)
    found = []
    with threadpool_limits(1):
        for rule, kept, weights in _samples(x, rare, common, round(len(rare) / RARE_EVENTS.get(name, [0.25])[0]), seed):
            for total, (learner, make) in product({len(kept), len(common)}, _LEARNERS.items()):
                rows, scaled = np.append(rare, kept), np.append(np.ones(len(rare)), weights * total / weights.sum())
                score = average_precision_score(
                    test[1], make().fit(x[rows], y[rows], scaled).decision_function(test[0])
                )
                found.append(
                    {
                        "table": name,
                        "rule": rule,
                        "learner": learner,
                        "is_restored": total == len(common),
                        "score": score,
                    }
                )
    return found


def _samples(
    x: np.ndarray, rare: np.ndarray, common: np.ndarray, wanted: int, seed: int
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    rng = np.random.default_rng([seed, 1])
    draws, seen = rng.random(len(common)), (rng.permutation(common)[:10_000], rng.permutation(rare)[:5_000])
    yield "all rows", common, np.ones(len(common))
    yield "random", common[np.argsort(draws)[:wanted]], np.ones(wanted)
    hardness = {}
    for name, make in _PILOTS.items():
        pilot = make().fit(x[np.concatenate(seen)], np.repeat([0, 1], list(map(len, seen))))
        shares = pilot.predict_proba(x[common]) * [len(common) / len(seen[0]), len(rare) / len(seen[1])]
        hardness[name] = shares[:, 1] / shares.sum(axis=1)
    for name, power, uniform_share in _RULES:
        importance = (1 - uniform_share) * (raised := hardness[name] ** power) / raised.mean() + uniform_share
        *kept, first_left_out = np.argsort(priorities := draws / importance)[: wanted + 1]
        weights = 1 / np.minimum(priorities[first_left_out] * importance[kept], 1)
        yield f"{name}, power {power}, share {uniform_share}", common[kept], weights
