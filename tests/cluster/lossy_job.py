"""Lose the shuffle files halfway through a write, as with an executor, so that Spark runs their tasks again."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from pyspark import TaskContext
from pyspark.sql import SparkSession

from spark_resample import SMOTE
from spark_resample._kernels import limits
from spark_resample.base import OverSampler, UsesFeatures

folder = Path(sys.argv[1])


class Shifted(UsesFeatures, OverSampler):
    """Its seeds come straight from the table."""

    def resample(self, context):
        context.synthesize(context.points(context.targets.classes), lambda seeds, keys: seeds.features + 1)


def in_any_order(batches):
    """As after a join: a partition has the same rows in every attempt, in the order in which they happen to come."""
    rng = np.random.default_rng(TaskContext.get().taskAttemptId())
    return (batch.take(rng.permutation(len(batch))) for batch in batches)


def losing_shuffles(rows, marks):
    """Two of the tasks that make new rows delete every shuffle file, and each leaves a mark if it found any."""

    def losing(batches):
        has_new_rows = False
        for batch in batches:
            has_new_rows |= batch["id"].null_count > 0
            yield batch
        if has_new_rows:
            (marks / f"new-{TaskContext.get().partitionId()}").touch()
        losses = len(list(marks.glob("lost-*")))
        if losses < 2 and len(list(marks.glob("new-*"))) > 1 + 3 * losses:
            for file in list(folder.glob("local/*/*/shuffle_*.data")):
                file.unlink(missing_ok=True)
                (marks / f"lost-{losses}").touch()

    marks.mkdir()
    return rows.mapInArrow(losing, rows.schema)


def digest(rows):
    return rows.selectExpr("count(*)", "sum(shiftright(xxhash64(*), 34))").head()


def calm_and_disturbed(kind):
    sampler = kind(label_col="label", id_col="id", sampling_strategy={1: 800_000}, staging="none")
    calm, marks = digest(sampler.fit_resample(table)), folder / kind.__name__
    # The new rows go straight to the write, in a dozen tasks.
    sizes = replace(limits.SMALL_TASKS, broadcast_bytes=10**8, task_output_bytes=3_000_000, chunk_bytes=2000)
    with limits.given(sizes), sampler.run(table.mapInArrow(in_any_order, table.schema)) as result:
        losing_shuffles(result.data, marks).write.parquet(str(marks / "out"))
    return calm, digest(spark.read.parquet(str(marks / "out")))


settings = {"spark.local.dir": str(folder / "local"), "spark.sql.shuffle.partitions": "3"}
spark = SparkSession.builder.config(map=settings).getOrCreate()
table = spark.range(0, 6000, 1, 3).selectExpr("id", "sin(id) x", "cos(7 * id) y", "int(id % 20 = 0) label")
(folder / "digests.json").write_text(json.dumps({kind.__name__: calm_and_disturbed(kind) for kind in (Shifted, SMOTE)}))
spark.stop()
