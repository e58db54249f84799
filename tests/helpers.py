import inspect
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

import spark_resample
from spark_resample._engine.platform.staging import Staging
from spark_resample._kernels.rows.draws import choice
from spark_resample.base._table_sampler import TableSampler
from spark_resample.base.sampler import Surroundings
from spark_resample.testing import _bag as bag  # noqa: F401

EVERY_SAMPLER = [
    kind
    for name in sorted(spark_resample.__all__)
    if inspect.isclass(kind := getattr(spark_resample, name)) and issubclass(kind, TableSampler)
]
SAMPLERS = [kind for kind in EVERY_SAMPLER if kind._label_kind not in ("number", "flags")]  # those for classes
QUICK = {"n_splits": 4, "n_ants": 6, "n_iterations": 3, "n_clusters": 3}

SMALL = "SELECT id, sin(id) x, int(id % 10 = 0) label, int(id % 3) day FROM range(0, 120, 1, 1)"

_SCRATCH = tempfile.TemporaryDirectory(prefix="spark-resample-tests-")


def takes(kind, name):
    return name in inspect.signature(kind).parameters


def reads_features(kind):
    return kind().reads_features


def make(kind, **arguments):
    """The sampler, with those of the arguments that it takes."""
    if kind is spark_resample.InstanceHardnessThreshold:
        arguments = {"estimator": RandomForestClassifier(10)} | arguments
    if kind is spark_resample.ImportanceUnderSampler:  # the default pilot's trees differ between scikit-learns
        target = {} if "sampling_rate" in arguments else {"sampling_strategy": "auto"}
        arguments = {"estimator": RandomForestClassifier(10)} | target | arguments
    return kind(**{name: value for name, value in (QUICK | arguments).items() if takes(kind, name)})


def scratch_path():
    return str(Path(tempfile.mkdtemp(dir=_SCRATCH.name)) / "table")


def from_pandas(spark, table):
    """Through Parquet, which Spark then reads with no Python worker."""
    path = scratch_path()
    table.to_parquet(path, index=False, coerce_timestamps="us")
    return spark.read.parquet(path)


def frame(spark, x, y):
    x = np.asarray(x, dtype=float).reshape(len(y), -1)
    return from_pandas(
        spark, pd.DataFrame({"id": range(len(y)), **{f"f{i}": c for i, c in enumerate(x.T)}, "label": y})
    )


def blobs(counts, seed=0, gap=1.0, width=2):
    y = np.repeat(np.arange(len(counts)), counts)
    return np.random.default_rng(seed).normal(size=(len(y), width)) + gap * y[:, None], y


def digest(data):
    """For tables too large to collect."""
    renamed = data.toDF(*(f"c{i}" for i in range(len(data.columns))))
    return tuple(renamed.selectExpr("count(*)", "sum(decimal(shiftright(xxhash64(string(struct(*))), 34)))").head())


def small_table():
    """SMALL, without Spark."""
    ids = np.arange(120)
    return pd.DataFrame({"id": ids, "x": np.sin(ids), "label": np.int32(ids % 10 == 0), "day": np.int32(ids % 3)})


def listed(folder):
    return sorted(path.name for path in folder.iterdir())


def tree(folder):
    """Every file, link and folder below this one, with its bytes or its target."""
    return {
        str(path.relative_to(folder)): path.readlink() if path.is_symlink() else path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def resample(sampler, df):
    """The result as pandas, and the report."""
    with sampler.run(df) as result:
        return pd.DataFrame(result.data.collect(), columns=result.data.columns), result.report


def warned(report, text):
    return any(text in warning for warning in report.warnings)


@contextmanager
def settings(spark, values):
    before = {name: spark.conf.get(name, None) for name in values}
    try:
        for name, value in values.items():
            spark.conf.set(name, value)
        yield
    finally:
        for name, value in before.items():
            if value is None:
                spark.conf.unset(name)
            else:
                spark.conf.set(name, value)


@contextmanager
def account(spark):
    context, group, spent = spark.sparkContext, uuid4().hex, SimpleNamespace()
    context.setLocalProperty("spark.jobGroup.id", group)
    try:
        yield spent
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store = context.statusTracker(), context._jsc.sc().statusStore()
    jobs = tracker.getJobIdsForGroup(group)
    stages = {stage for job in jobs for stage in tracker.getJobInfo(job).stageIds}
    attempts = list(map(store.lastStageAttempt, stages))
    spent.jobs, spent.bytes_read = len(jobs), [attempt.inputBytes() for attempt in attempts]
    spent.bytes_shuffled = sum(attempt.shuffleWriteBytes() for attempt in attempts)
    spent.bytes_collected = sum(attempt.resultSize() for attempt in attempts)


def opened(sampler, df, staging=None):
    """The table as the engine holds it."""
    return sampler._table(df, staging or Staging("none"), Surroundings())


def folds_of(sampler, df, purpose, count):
    """Which rows go together is a draw, so the references are told."""
    keys = np.array([row[0] for row in df.orderBy("id").selectExpr("xxhash64(id)").collect()])
    return choice(keys, opened(sampler, df).salt(purpose), count)
