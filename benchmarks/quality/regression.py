"""The error on the rare values of a continuous label, after SMOGN, its peer, relevance weights and nothing."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import spark_resample as sr
from benchmarks.harness import Bench, Row
from benchmarks.real_data import continuous

_TRAINING_ROWS = 700  # the peer measures each pair of rare rows in Python
_OLD_PYTHON = Path(__file__).parents[2] / ".venv-floor/bin/python"  # and fails on a recent NumPy
_PEER = """
import sys, numpy, pandas, smogn
numpy.random.seed(int(sys.argv[2]))
smogn.smoter(pandas.read_parquet(sys.argv[1]), "label", samp_method="balance").astype(float).to_parquet(sys.argv[1])
"""


def rare_values(bench: Bench) -> None:
    """Each fold's model is fitted on a part of the table, and scored on all the rest."""
    for name in ("abalone", "delays"):
        table = continuous(name).select_dtypes("number").astype(float)
        found = []
        for seed, (_, part) in enumerate(KFold(5, shuffle=True, random_state=0).split(table)):
            train = table.iloc[part].sample(_TRAINING_ROWS, random_state=seed)
            found += _scores(bench, train.reset_index(drop=True), table.drop(train.index), seed)
            if bench.quick:
                break
        for (contender, model), scores in pd.DataFrame(found).groupby(["contender", "model"], sort=False):
            bench.note(f"{name}, {model}", contender, scores.mean(numeric_only=True).round(3).to_dict())


def _scores(bench: Bench, train: pd.DataFrame, test: pd.DataFrame, seed: int) -> list[Row]:
    with TemporaryDirectory() as folder:
        pd.concat([train, test]).assign(place=range(len(train) + len(test))).to_parquet(
            f"{folder}/part.parquet", index=False
        )
        every_row = bench.spark.read.parquet(folder)
        df = every_row.where(f"place < {len(train)}").drop("place")
        relevance = np.ravel(every_row.orderBy("place").select(sr.relevance_weights(df)).collect())
        trains = {"no resampling": (train, None), "relevance weights": (train, relevance[: len(train)])}
        for title, undersample in (("SMOGN", False), ("SMOGN, undersample", True)):
            sampler = sr.SMOGN(features_col="*", undersample=undersample, random_state=seed)
            trains[title] = pd.DataFrame(sorted(sampler.fit_resample(df).collect()), columns=df.columns), None
        train.to_parquet(file := f"{folder}/peer")
        subprocess.run([_OLD_PYTHON, "-c", _PEER, file, str(seed)], check=True, stderr=subprocess.DEVNULL)
        trains["the smogn package"] = pd.read_parquet(file), None
    relevance, scores = relevance[len(train) :], []
    for contender, (rows, weights) in trains.items():
        for title, model in {
            "forest": RandomForestRegressor(50, min_samples_leaf=3, random_state=0),
            "ridge": Ridge(),
        }.items():
            fitted = make_pipeline(StandardScaler(), model)
            weighted = {f"{fitted.steps[-1][0]}__sample_weight": weights}
            fitted.fit(rows.drop(columns="label"), rows.label, **weighted)
            squares = np.square(fitted.predict(test.drop(columns="label")) - test.label.to_numpy())
            errors = {"rare_rmse": squares[relevance >= 0.5].mean() ** 0.5, "rmse": squares.mean() ** 0.5}
            scores.append({"contender": contender, "model": title, "rows": len(rows), **errors})
    return scores
