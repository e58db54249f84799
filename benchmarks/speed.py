"""The samplers beside their peers, as the tables grow, and on the tables that strain memory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min

import spark_resample as sr
from benchmarks import spark_peers
from benchmarks.billion import predict
from benchmarks.harness import Bench, Row, measure, on_one_machine, table, timed
from benchmarks.traffic import counted
from benchmarks.turns import in_turns
from benchmarks.workloads import FEATURES
from spark_resample._kernels import limits
from spark_resample._learning.clusters import fit_kmeans

OURS = "spark_resample"
_LARGE_JOBS = (("SMOTE", 4_000_000, 0.125), ("BorderlineSMOTE", 2_000_000, 0.05), ("ADASYN", 2_000_000, 0.05))


def ours(bench: Bench, name: str, folder: Path, **arguments: object) -> Row:
    work = partial(bench.resample, getattr(sr, name)(**{"id_col": "id", **arguments}))
    work(table("clustered", bench.size(400_000), 0.125))  # compiles the queries and starts the workers
    return measure(partial(work, folder))


def _jobs(bench: Bench, *jobs: tuple[str, int, float], **arguments: object) -> Iterator[tuple[str, str, Path, Row]]:
    """Time our sampler on each job, and give the job's name, the sampler's, the table and the figures."""
    for name, rows, minority in jobs:
        if bench.wants(name, rows):
            folder, job = table("clustered", bench.size(rows), minority), f"{name}, {bench.size(rows):,} rows"
            yield job, name, folder, bench.note(job, OURS, ours(bench, name, folder, **arguments))


def nightly(bench: Bench) -> None:
    """What groups and new keys cost."""
    rows, options = (
        bench.size(4_000_000),
        {"plain": {}, "1,000 groups": {"group_cols": "region"}, "new keys": {"new_ids": "generate"}},
    )
    samplers = {name: sr.SMOTE(id_col="id", features_col=FEATURES, **own) for name, own in options.items()}
    folder = table("grouped", rows, 0.125)
    for sampler in samplers.values():
        bench.resample(sampler, table("grouped", bench.size(400_000), 0.125))
    jobs = {name: partial(timed, bench, partial(bench.resample, sampler, folder)) for name, sampler in samplers.items()}
    in_turns(bench, f"SMOTE, {rows:,} rows", jobs)


def clustering(bench: Bench) -> None:
    """SBC beside MLlib's K-means."""
    for job, _, folder, own in _jobs(bench, ("SBC", 2_000_000, 0.05), scaling="none"):
        own["inertia"] = _inertia(bench, folder)
        spark_peers.mllib_kmeans(bench, table("clustered", bench.size(400_000), 0.125), 8)
        bench.note(job, "MLlib KMeans", measure(partial(spark_peers.mllib_kmeans, bench, folder, 8)))


def slow_peers(bench: Bench) -> None:
    """imbalanced-learn as it comes, and the usual PySpark recipe."""
    for job, name, folder, own in _jobs(bench, *_LARGE_JOBS, ("TomekLinks", 200_000, 0.05)):
        cap = bench.patience and round(bench.patience * own["seconds"], 2)
        bench.note(job, "imbalanced-learn", on_one_machine(name, "plain", folder, cap))
    for job, name, folder, own in _jobs(bench, ("SMOTE", 200_000, 0.05)):
        bench.note(job, "imbalanced-learn", on_one_machine(name, "plain", folder))
        recipe = partial(spark_peers.mllib_smote, bench, folder, own["rows_out"], 20 if bench.quick else 300)
        bench.note(job, "MLlib recipe", measure(recipe))
        bench.restart(bench.cores)  # a cancelled join can run on


def _inertia(bench: Bench, folder: Path) -> int:
    """Of the centres that SBC finds, measured by scikit-learn."""
    fitted = []

    def recording(*arguments: object) -> np.ndarray:
        fitted.append(fit_kmeans(*arguments))
        return fitted[-1]

    with (
        patch(f"{fit_kmeans.__module__}.fit_kmeans", recording),
        sr.SBC(id_col="id", scaling="none").run(bench.read(folder)),
    ):
        (centres,) = fitted
    parts = (pd.read_parquet(file, columns=FEATURES).to_numpy() for file in folder.glob("*.parquet"))
    return round(sum(np.square(pairwise_distances_argmin_min(x, centres)[1]).sum() for x in parts))


def small(bench: Bench) -> None:
    """Tables whose cost is all planning and starting jobs, beside a plain copy."""
    jobs = [(name, "clustered", 1000, 10) for name in ("SMOTE", "ADASYN", "TomekLinks")]
    jobs += [("SMOTE", f"columns-{width}", 300, 2) for width in (500, 2000)]
    for name, kind, rows, warm_ups in jobs:
        if not bench.wants(name, rows):
            continue
        folder, figures = table(kind, rows, 0.1), {}
        resample = partial(bench.resample, getattr(sr, name)(id_col="id"), folder)
        for contender, work in ((OURS, resample), ("copy", partial(spark_peers.copy, bench, folder))):
            for _ in range(warm_ups):  # the JVM is still compiling Spark's planner
                work()
            figures[contender] = bench.note(f"{name}, {rows:,} {kind} rows", contender, measure(work))
        figures[OURS]["over_copy"] = round(figures[OURS]["seconds"] / figures["copy"]["seconds"], 2)


def extremes(bench: Bench) -> None:
    """The worst table for hashing."""
    for name, rows, minority in (("SMOTE", 1_000_000, 0.125), ("BorderlineSMOTE", 500_000, 0.05)):
        if not bench.wants(name, rows):
            continue
        folder = table("isotropic", bench.size(rows), minority)
        for neighbors in ("auto", "exact"):
            job = f"{name}, {bench.size(rows):,} isotropic rows"
            bench.note(job, f"neighbors={neighbors}", ours(bench, name, folder, neighbors=neighbors))


def growth(bench: Bench) -> None:
    """The border search as the table grows, on the route that it picks and on the partitioned one, beside its model."""
    for rows, is_forced in ((1, False), (2, False), (2, True), (8, False), (40, False)):
        if not bench.wants("BorderlineSMOTE", rows := rows * 1_000_000):
            continue
        rows, given = bench.size(rows), limits.Limits(copy_bytes=0) if is_forced else limits.Limits()
        folder, job = table("clustered", rows, 0.05), f"Borderline-SMOTE, {rows:,} rows{', forced' * is_forced}"
        with limits.given(given):
            work = partial(bench.resample, sr.BorderlineSMOTE(id_col="id"))
            work(table("clustered", bench.size(400_000), 0.125))
            with counted(bench.spark.sparkContext) as searches:
                own = measure(partial(work, folder), repeats=1)
        traffic = searches[0].value.figures() if own["routes"].startswith("partitioned") else {}
        bench.note(job, OURS, own | {"microseconds_a_row": round(own["seconds"] / rows * 1e6, 2)} | traffic)
    # Last, because its samples would count as the driver's memory.
    if bench.wants("BorderlineSMOTE", 40_000_000):
        bench.note(job, "model", predict(bench.size(40_000_000), 0.05, bench.cores, bench.size(4_000_000)))


def memory(bench: Bench) -> None:
    jobs = [
        ("SMOTE", "clustered", 8_000_000, 0.125),  # the largest minority that is copied
        ("SMOTE", "clustered", 10_000_000, 0.125),
        ("SMOTE", "identical", 4_000_000, 0.125),
        ("BorderlineSMOTE", "identical", 4_000_000, 0.125),
        ("SMOTE", "wide", 200_000, 0.125),
        ("BorderlineSMOTE", "wide", 200_000, 0.125),
    ]
    for name, kind, rows, minority in jobs:
        if not bench.wants(name, rows):
            continue
        work = partial(bench.resample, getattr(sr, name)(id_col="id"), table(kind, bench.size(rows), minority))
        bench.note(f"{name}, {bench.size(rows):,} {kind} rows", OURS, measure(work))
