"""What importance sampling costs, and what it saves a model."""

import statistics
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.ml.classification import GBTClassifier
from pyspark.ml.feature import SQLTransformer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F
from sklearn.metrics import average_precision_score

import spark_resample as sr
from benchmarks.harness import OUTPUT, Bench, measure, table, timed
from benchmarks.turns import in_turns
from benchmarks.workloads import FEATURES, ROWS_PER_FILE

_MINORITY = 0.005


def importance(bench: Bench) -> None:
    rows = bench.size(2_000_000)
    small = table("clustered", rows, _MINORITY)
    sampler = sr.ImportanceUnderSampler(id_col="id")
    if bench.wants("speed", 0):
        large = table("clustered", 10 * rows, _MINORITY)
        jobs = {
            "copy, 2M": lambda: bench.read(small).write.parquet(str(OUTPUT)),
            "sampler, 2M": partial(bench.resample, sampler, small),
            "sampler without id_col, 2M": partial(bench.resample, sr.ImportanceUnderSampler(), small),
            "sampler, 20M": partial(bench.resample, sampler, large),
        }
        for job in list(jobs.values())[:2]:  # compiles the queries, and starts the workers
            measure(job, 1)
        _in_turns(bench, "speed", jobs)
    if bench.wants("model", 0):
        held_out = table("clustered", rows + bench.size(2_000_000), _MINORITY)  # its first files are the small table
        unseen = sorted(held_out.glob("*.parquet"))[-(-rows // ROWS_PER_FILE) :] or [held_out]
        bench.read(small).count()  # a stage needs the session
        tripling = SQLTransformer(statement="SELECT *, if(label = 0, 3D, 1D) weight FROM __THIS__")
        choices = {
            "all rows": [],
            "random": [sr.RandomUnderSampler(sampling_strategy=0.25)],
            "importance": [sampler],
            "importance, the majority weighing triple": [
                tripling,
                sr.ImportanceUnderSampler(id_col="id", sampling_strategy=0.205, weight_col="weight"),
            ],
        }
        seeds = {name: iter(range(bench.turns)) for name in choices}
        fitted: dict[str, list[Any]] = {name: [] for name in choices}

        def fit(name: str) -> None:
            fitted[name].append(_fitted(bench, small, choices[name], next(seeds[name])))

        _in_turns(bench, "sampling and fitting", {name: partial(fit, name) for name in choices})
        for name, models in fitted.items():
            scores = [round(_average_precision(bench, model, unseen), 4) for model in models]
            kept = sum(models[0].reports[0].after.values()) if models[0].reports else rows
            bench.note(
                "held-out rows", name, {"average_precision": statistics.mean(scores), "by_seed": scores, "rows": kept}
            )


def _in_turns(bench: Bench, title: str, jobs: Mapping[str, Callable[[], Any]]) -> None:
    in_turns(bench, title, {name: partial(timed, bench, job) for name, job in jobs.items()})


def _fitted(bench: Bench, folder: Path, first: list[Any], seed: int) -> Any:
    stages = [stage.copy().setParams(random_state=seed) if stage.hasParam("random_state") else stage for stage in first]
    stages += [
        VectorAssembler(inputCols=FEATURES, outputCol="features"),
        GBTClassifier(maxIter=40, maxDepth=6, seed=seed),
    ]
    return sr.ResamplingPipeline(stages=stages).fit(bench.read(folder))


def _average_precision(bench: Bench, model: Any, files: list[Path]) -> float:
    scored = model.transform(bench.spark.read.parquet(*map(str, files)))
    found = scored.select("label", vector_to_array(F.col("probability"))[1]).toPandas()
    return float(average_precision_score(found.iloc[:, 0], found.iloc[:, 1]))
