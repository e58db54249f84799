"""ACOSampling on Pima at the published settings, beside a plain loop; and on a large table."""

import time
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, recall_score, roc_auc_score
from sklearn.svm import SVC

from benchmarks.harness import CORES, DATA, Bench, measure, table
from benchmarks.real_data import keel
from spark_resample import ACOSampling

_FITS = 100 * 50 * 50


def plain_loop(ants: int) -> float:
    """The seconds to fit and score this many ants, one SVC each."""
    x, y = keel("pima")
    x, rng = (x - x.mean(axis=0)) / x.std(axis=0), np.random.default_rng(0)
    is_training, start = np.arange(len(y)) % 2 == 0, time.perf_counter()
    for _ in range(ants):
        rows, truth = is_training & ((y == 1) | (rng.random(len(y)) < 0.5)), y[~is_training]
        scores = SVC().fit(x[rows], y[rows]).decision_function(x[~is_training])
        f1_score(truth, scores > 0), recall_score(truth, scores > 0, average=None), roc_auc_score(truth, scores)
    return time.perf_counter() - start


def aco(bench: Bench) -> None:
    x, y = keel("pima")
    DATA.mkdir(exist_ok=True)
    pima = DATA / "pima.parquet"
    pd.DataFrame(x).add_prefix("f").assign(label=y).to_parquet(pima)
    splits, job = (10, "ACOSampling, Pima, a tenth") if bench.quick else (100, "ACOSampling, Pima")
    fits = _FITS * splits // 100
    with get_context("spawn").Pool(CORES) as pool:
        sampled = max(pool.map(plain_loop, [fits // 100 // CORES] * CORES))
    bench.note(job, "plain SVC loop, from 1% of the fits", {"seconds": round(100 * sampled, 1)})

    def run(splits: int, **arguments: object) -> dict[str, object]:
        bench.resample(ACOSampling(n_splits=10, n_iterations=2, **arguments), pima)
        return measure(partial(bench.resample, ACOSampling(n_splits=splits, **arguments), pima))

    run_svc = partial(run, estimator=SVC(), scaling="standard")
    bench.note(job, f"SVC, local[{CORES}]", run_svc(splits))
    large = ACOSampling(n_splits=4, n_ants=20, n_iterations=20, id_col="id")
    work = partial(bench.resample, large, table("clustered", bench.size(1_000_000), 0.05))
    bench.note(f"ACOSampling, {bench.size(1_000_000):,} rows", "4 splits, 20 ants, 20 iterations", measure(work))
    for cores in (1, CORES):
        bench.restart(cores)
        bench.note(job, f"default, local[{cores}]", run(splits))
        bench.note(job, f"SVC, a fifth of the splits, local[{cores}]", run_svc(splits // 5))
