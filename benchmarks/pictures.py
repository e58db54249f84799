"""The pictures in the docs."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import spark_resample as sr
from benchmarks.harness import DATA, Bench, unscaled
from spark_resample import plots
from spark_resample.plots._rows import draw_rows
from spark_resample.plots._style import COLORS, GREY, Picture, picture

IMAGES = Path(__file__).parent.parent / "docs" / "images"


def pictures(bench: Bench) -> None:
    """The chart is drawn from the last full run of `peers`, if there is one."""
    IMAGES.mkdir(exist_ok=True)
    _samplers(bench).savefig(IMAGES / "samplers.png", dpi=90)
    plots.training_rows(_notebook(bench)["found"]).savefig(IMAGES / "training-rows.png", dpi=90)
    if (peers := DATA / "peers.json").exists():
        _speed(pd.DataFrame(json.loads(peers.read_text()))).savefig(IMAGES / "speed.png", dpi=90)


def _notebook(bench: Bench) -> dict[str, Any]:
    """The names that it leaves."""
    names = {"spark": bench.spark, "display": print}
    with TemporaryDirectory() as folder:
        exec((IMAGES.parent.parent / "examples/flights_notebook.py").read_text().replace("/tmp/", f"{folder}/"), names)
    return names


def _samplers(bench: Bench) -> Picture:
    rng = np.random.default_rng(4)
    angle = rng.uniform(-0.4, 1.9, 60)
    minority = 2.3 * np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.36, (60, 2))
    rows = pd.DataFrame(np.vstack([rng.normal(0, 1, (450, 2)), minority]), columns=["x", "y"])
    df = bench.spark.createDataFrame(rows.assign(label=["majority"] * 450 + ["minority"] * 60))
    figure, entries = Picture(figsize=(13, 7), layout="constrained"), {}
    kinds = (
        *(sr.SMOTE, sr.BorderlineSMOTE, sr.ADASYN, sr.KMeansSMOTE, sr.SVMSMOTE),
        *(sr.ClusterCentroids, sr.SBC, sr.NearMiss, sr.InstanceHardnessThreshold, sr.ACOSampling),
        *(sr.TomekLinks, sr.AllKNN, sr.CondensedNearestNeighbour, sr.SMOTEENN, sr.SMOTEIPF),
    )
    for axes, kind in zip(figure.subplots(3, 5).flat, kinds, strict=True):
        with unscaled(kind()).run(df) as result:
            draw_rows(axes, df, result)
        axes.set(xlabel="", ylabel="", xticks=[], yticks=[])
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=6, frameon=False, markerscale=2)
    return figure


def _speed(rows: pd.DataFrame) -> Picture:
    jobs = rows[rows["contender"] == "imbalanced-learn + faiss"]["job"].tolist()
    figure, panels = picture(11, 2, len(jobs), sharey=True, sharex=True)
    order = ["floor", "spark_resample", "imbalanced-learn + faiss"]
    for axes, job in zip(panels, jobs, strict=True):
        seconds = rows[rows["job"] == job].set_index("contender")["seconds"][order]
        bars = axes.barh(order, seconds, color=[GREY, COLORS[0], GREY])
        axes.bar_label(bars, fmt="%.0f s", padding=3)
        axes.set(title=job, xmargin=0.2, xticks=[], ylim=(2.5, -0.5))
        axes.spines["bottom"].set_visible(False)
    return figure
