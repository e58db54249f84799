"""The jobs whose speed matters most, with default settings, each beside what it should be compared with.

The functions that another process runs import the library themselves, since that may have an earlier commit's.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import pandas as pd

from benchmarks import spark_peers
from benchmarks.harness import DATA, OUTPUT, Bench, Row, on_one_machine, table
from benchmarks.turns import Job, Setup, Sparks, checked_out, in_turns
from benchmarks.workloads import FEATURES

OURS, USUAL = "spark_resample", Setup()
SLOW_TAIL = (
    "SMOTEIPF",
    "RepeatedEditedNearestNeighbours",
    "AllKNN",
    "InstanceHardnessThreshold",
    "ClusterCentroids",
    "OneSidedSelection",
)
_WITH_ID = {"id_col": "id"}
_WARM_UP_ROWS = 200_000


def resample(bench: Bench, name: str, arguments: Row, folder: Path) -> Row:
    return bench.resample(getattr(import_module("spark_resample"), name)(**arguments), folder)


def _demo_command(setup: Setup) -> Row:
    """The seconds from the line that says that it reads, when Spark has started, to the report."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    words = "-um", "spark_resample", "smote", DATA / "demo.csv", OUTPUT, "--label-col", "diagnosis"
    source = checked_out(setup.commit) if setup.commit else None
    with subprocess.Popen(
        [sys.executable, *words], cwd=source, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as job:
        lines = [(time.perf_counter(), line) for line in job.stdout or ()]
    assert job.returncode == 0, lines
    return {"seconds": round(lines[-1][0] - next(moment for moment, line in lines if b"] Reading" in line), 2)}


def _variants(bench: Bench, *others: str) -> dict[str, Setup]:
    """Ours, and those of the others that were asked for."""
    known = {"earlier": (bench.against, Setup(commit=bench.against))}
    known |= {"one-core": ("one core", Setup(cores=1)), "numpy": ("without [fast]", Setup(kernel="numpy"))}
    return {OURS: USUAL} | dict(known[name] for name in others if name not in bench.without)


def _warm(sparks: Sparks, setup: Setup, name: str, arguments: Row, folder: Path, small: Path) -> Job:
    sparks.job(setup, resample, name, arguments, small)()
    return sparks.job(setup, resample, name, arguments, folder)


def _tables(bench: Bench, *jobs: tuple[str, int, float]) -> Iterator[tuple[str, str, Path, Path]]:
    """For each job that is wanted: its title, its sampler, its table, and a smaller one to warm up on."""
    for name, rows, minority in jobs:
        if bench.wants(name, rows):
            folders = (table("clustered", bench.size(size), minority) for size in (rows, _WARM_UP_ROWS))
            yield f"{name}, {bench.size(rows):,} rows", name, *folders


def _relative(medians: dict[str, Row], to: str) -> None:
    for row in medians.values():
        row["ratio"] = round(row["seconds"] / medians[to]["seconds"], 2)


def peers(bench: Bench) -> None:
    """Beside the floor and faiss; also on one core, and on the NumPy kernel."""
    sizes = ("SMOTE", 4_000_000, 0.125), ("BorderlineSMOTE", 2_000_000, 0.05), ("ADASYN", 2_000_000, 0.05)
    with Sparks(bench) as sparks:
        for title, name, folder, small in _tables(bench, *sizes):
            setups = _variants(bench, "numpy", "one-core")
            jobs = {who: _warm(sparks, setup, name, _WITH_ID, folder, small) for who, setup in setups.items()}
            if name == "SMOTE":
                jobs["without id_col"] = _warm(sparks, USUAL, name, {}, folder, small)
            sparks.job(USUAL, spark_peers.balancing_floor, small)()
            jobs["floor"] = sparks.job(USUAL, spark_peers.balancing_floor, folder)
            if "faiss" not in bench.without:
                jobs["imbalanced-learn + faiss"] = partial(on_one_machine, name, "faiss", folder)
            _relative(in_turns(bench, title, jobs), "floor")


def slow_tail(bench: Bench) -> None:
    """Beside an earlier commit."""
    with Sparks(bench) as sparks:
        for title, name, folder, _ in _tables(bench, *((name, 1_000_000, 0.05) for name in SLOW_TAIL)):
            small = table("clustered", bench.size(40_000), 0.05)
            setups = _variants(bench, "earlier")
            jobs = {who: _warm(sparks, setup, name, _WITH_ID, folder, small) for who, setup in setups.items()}
            _relative(in_turns(bench, title, jobs), OURS)


def random_under(bench: Bench) -> None:
    """Beside Spark's own, whose counts are inexact."""
    with Sparks(bench) as sparks:
        for title, name, folder, small in _tables(bench, ("RandomUnderSampler", 10_000_000, 0.05)):
            jobs = {OURS: _warm(sparks, USUAL, name, _WITH_ID, folder, small)}
            jobs["without id_col"] = _warm(sparks, USUAL, name, {}, folder, small)
            sparks.job(USUAL, spark_peers.sample_by, small)()
            jobs["sampleBy"] = sparks.job(USUAL, spark_peers.sample_by, folder)
            _relative(in_turns(bench, title, jobs), "sampleBy")


def demo(bench: Bench) -> None:
    """As a newcomer meets it: each run is the first in a Spark that has just started."""
    subprocess.run(
        [sys.executable, Path(__file__).parent.parent / "examples/demo_data.py", DATA / "demo.csv"], check=True
    )
    jobs = {who: partial(_demo_command, setup) for who, setup in _variants(bench, "earlier").items()}
    _relative(in_turns(bench, "The command on the demo's CSV file", jobs), OURS)


def scaling(bench: Bench) -> None:
    with Sparks(bench) as sparks:
        sizes = _tables(bench, ("SMOTE", 1_000_000, 0.125), ("SMOTE", 10_000_000, 0.125))
        jobs = {title: _warm(sparks, USUAL, name, _WITH_ID, folder, small) for title, name, folder, small in sizes}
        if jobs:
            _relative(in_turns(bench, "Scaling", jobs), next(iter(jobs)))


def other_labels(bench: Bench) -> None:
    """Beside SMOTE on the same table, where it makes as many rows from the minority."""
    labels = {"SMOGN": ("costed", "cost"), "MLSMOTE": ("tagged", [f"l{at}" for at in range(10)])}
    with Sparks(bench) as sparks:
        for name in (name for name in labels if bench.wants(name, 1_000_000)):
            (kind, label), columns = labels[name], _WITH_ID | {"features_col": FEATURES}
            folder, small = (table(kind, bench.size(rows), 0.125) for rows in (1_000_000, _WARM_UP_ROWS))
            jobs = {name: _warm(sparks, USUAL, name, columns | {"label_col": label}, folder, small)}
            ones = int(pd.read_parquet(folder, columns=["label"]).label.sum())
            new_rows = jobs[name]()["rows_out"] - bench.size(1_000_000)
            jobs["SMOTE"] = _warm(sparks, USUAL, "SMOTE", columns | {"sampling_rate": new_rows / ones}, folder, small)
            _relative(in_turns(bench, f"{name}, {bench.size(1_000_000):,} rows", jobs), "SMOTE")


def text(bench: Bench) -> None:
    """Sparse vectors, beside imbalanced-learn on a CSR matrix."""
    folder, small = (table("documents", bench.size(rows), 0.1) for rows in (200_000, 50_000))
    with Sparks(bench) as sparks:
        jobs = {OURS: _warm(sparks, USUAL, "SMOTE", _WITH_ID, folder, small)}
        jobs["imbalanced-learn"] = partial(on_one_machine, "SMOTE", "csr", folder)
        _relative(in_turns(bench, f"SMOTE, {bench.size(200_000):,} documents", jobs), OURS)
