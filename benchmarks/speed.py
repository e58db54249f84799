"""The samplers beside their peers, as the tables grow, and on the tables that strain memory."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min

import spark_resample as sr
from benchmarks import spark_peers
from benchmarks.harness import OUTPUT, Bench, Row, in_a_process, measure, table
from benchmarks.workloads import FEATURES
from spark_resample.clustering.kmeans import fit_kmeans
from spark_resample.frames.staging import Staging

OURS, PLAIN, FAISS, RECIPE = "spark_resample", "imbalanced-learn", "imbalanced-learn + faiss", "MLlib recipe"


def ours(bench: Bench, name: str, folder: Path, **arguments: object) -> Row:
    work = partial(bench.resample, getattr(sr, name)(id_col="id", **arguments))
    work(table("clustered", bench.size(400_000), 0.125))  # compiles the queries and starts the workers
    return measure(partial(work, folder))


def peers(bench: Bench, with_slow_peers: bool = True) -> None:
    jobs = [
        ("SMOTE", 4_000_000, 0.125, (FAISS, PLAIN)),
        ("BorderlineSMOTE", 2_000_000, 0.05, (FAISS, PLAIN)),
        ("ADASYN", 2_000_000, 0.05, (FAISS, PLAIN)),
        ("BNSMOTE", 2_000_000, 0.05, ()),
        ("TomekLinks", 200_000, 0.05, (PLAIN,)),
        ("SBC", 2_000_000, 0.05, ()),
        ("SMOTE", 200_000, 0.05, (PLAIN, RECIPE)),
    ]
    for name, rows, minority, others in jobs:
        if bench.only and not {name, f"{name}:{rows}"} & set(bench.only):
            continue
        folder = table("clustered", bench.size(rows), minority)
        job = f"{name}, {bench.size(rows):,} rows"
        own = bench.note(job, OURS, ours(bench, name, folder))
        if name == "SBC":
            own["inertia"] = _inertia(bench, folder)
            spark_peers.mllib_kmeans(bench, table("clustered", bench.size(400_000), 0.125), 8)
            bench.note(job, "MLlib KMeans", measure(partial(spark_peers.mllib_kmeans, bench, folder, 8)))
        else:
            bench.note(job, "floor", measure(partial(spark_peers.floor, bench, folder, own["rows_out"])))
        for peer in others:
            if peer == FAISS or with_slow_peers:
                bench.note(job, peer, _peer(bench, peer, name, folder, own["rows_out"]))


def _peer(bench: Bench, peer: str, name: str, folder: Path, rows_out: int) -> Row:
    if peer != RECIPE:
        return in_a_process("benchmarks.one_machine", name, "faiss" if peer == FAISS else "plain", folder, OUTPUT)
    figures = measure(partial(spark_peers.mllib_smote, bench, folder, rows_out, 20 if bench.quick else 300))
    bench.restart(bench.cores)  # a cancelled join can run on
    return figures


def _inertia(bench: Bench, folder: Path) -> int:
    """Of the centres that SBC finds, measured by scikit-learn."""
    sampler, staging = sr.SBC(id_col="id"), Staging("auto")
    rows = sampler._table(bench.read(folder), staging, ids_may_be_null=False)
    points = rows.points(rows.classes)
    centres = fit_kmeans(points, rows.metric(points), 8, rows.salt("clusters")).centres
    staging.release()
    parts = (pd.read_parquet(file, columns=FEATURES).to_numpy() for file in folder.glob("*.parquet"))
    return round(sum(np.square(pairwise_distances_argmin_min(x, centres)[1]).sum() for x in parts))


def extremes(bench: Bench) -> None:
    """The smallest table, and the worst one for hashing."""
    bench.note("SMOTE, 1,000 rows", OURS, ours(bench, "SMOTE", table("clustered", 1000, 0.1)))
    for name, rows, minority in (("SMOTE", 1_000_000, 0.125), ("BorderlineSMOTE", 500_000, 0.05)):
        folder = table("isotropic", bench.size(rows), minority)
        for neighbors in ("auto", "exact"):
            job = f"{name}, {bench.size(rows):,} isotropic rows"
            bench.note(job, f"neighbors={neighbors}", ours(bench, name, folder, neighbors=neighbors))


def scaling(bench: Bench) -> None:
    for name, minority in (("SMOTE", 0.125), ("BorderlineSMOTE", 0.05), ("SBC", 0.05)):
        for rows in (bench.size(1_000_000), bench.size(10_000_000)):
            bench.note(f"{name}, scaling", f"{rows:,} rows", ours(bench, name, table("clustered", rows, minority)))


def memory(bench: Bench) -> None:
    jobs = [
        ("SMOTE", "clustered", 2_000_000, 0.125),
        ("SMOTE", "clustered", 20_000_000, 0.125),
        ("SMOTE", "identical", 4_000_000, 0.125),
        ("BorderlineSMOTE", "identical", 4_000_000, 0.125),
        ("SMOTE", "wide", 200_000, 0.125),
        ("BorderlineSMOTE", "wide", 200_000, 0.125),
        ("OneSidedSelection", "clustered", 2_000_000, 0.05),
    ]
    for name, kind, rows, minority in jobs:
        work = partial(bench.resample, getattr(sr, name)(id_col="id"), table(kind, bench.size(rows), minority))
        bench.note(f"{name}, {bench.size(rows):,} {kind} rows", OURS, measure(work))
