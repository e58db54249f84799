"""Shuffle files are lost halfway through an action, as with an executor, and Spark runs their tasks again."""

from pathlib import Path

import numpy as np
import pytest
from pyspark import TaskContext

from spark_resample import SMOTE
from spark_resample._engine.transport.exchange import Exchange, Parcel
from spark_resample._engine.transport.streams import Stream
from spark_resample.base import Batch, OverSampler, UsesFeatures
from tests.helpers import digest

pytestmark = pytest.mark.portable

ARGUMENTS = {"label_col": "label", "id_col": "id", "sampling_strategy": {1: 800_000}}


@pytest.fixture
def table(spark):
    return spark.range(0, 6000, 1, 3).selectExpr("id", "sin(id) x", "cos(7 * id) y", "int(id % 20 = 0) label")


def in_any_order(table):
    """As after a join: each partition has the same rows in every attempt, in the order in which they happen to come."""

    def permuted(batches):
        rng = np.random.default_rng(TaskContext.get().taskAttemptId())
        return (batch.take(rng.permutation(len(batch))) for batch in batches)

    return table.mapInArrow(permuted, table.schema)


def losing_shuffles(rows, marks):
    """Two of the tasks that make new rows delete every shuffle file, and each leaves a mark if it found any."""
    local = Path(rows.sparkSession.conf.get("spark.local.dir"))

    def losing(batches):
        has_new_rows = False
        for batch in batches:
            has_new_rows |= batch["id"].null_count > 0
            yield batch
        if has_new_rows:
            (marks / f"new-{TaskContext.get().partitionId()}").touch()
        losses = len(list(marks.glob("lost-*")))
        if losses < 2 and len(list(marks.glob("new-*"))) > 1 + 3 * losses:
            for file in list(local.glob("*/*/shuffle_*.data")):
                file.unlink(missing_ok=True)
                (marks / f"lost-{losses}").touch()

    return rows.mapInArrow(losing, rows.schema)


class Shifted(UsesFeatures, OverSampler):
    """Its seeds come straight from the table."""

    def resample(self, context):
        context.synthesize(context.points(context.targets.classes), lambda seeds, keys: seeds.features + 1)


@pytest.mark.parametrize(
    "sampler",
    [Shifted(**ARGUMENTS, staging="none"), SMOTE(**ARGUMENTS, k_neighbors=2, staging="none")],
    ids=lambda sampler: type(sampler).__name__,
)
def test_the_rows_written_are_those_of_a_calm_run(spark, table, sampler, as_if_large, given_limits, tmp_path):
    expected = digest(sampler.fit_resample(table))
    as_if_large()
    given_limits(
        broadcast_bytes=10**8, task_output_bytes=3_000_000, chunk_bytes=2000
    )  # so that the new rows go straight to the write

    with sampler.run(in_any_order(table)) as result:
        losing_shuffles(result.data, tmp_path).write.parquet(out := str(tmp_path / "out"))

    assert (tmp_path / "lost-1").exists()
    assert digest(spark.read.parquet(out)) == expected


def test_a_shard_is_the_same_in_whatever_order_its_packets_arrive(table):
    points = Batch.of(np.arange(20), np.zeros(20, dtype=np.int64), np.zeros((20, 1)))
    parcels = [Parcel(np.zeros(2, dtype=np.int64), 0, points[at : at + 2]) for at in range(0, 20, 2)]
    received = []

    class Sending(OverSampler):
        def resample(self, context):
            run = context.points().run
            exchange = Exchange(run, 1, [points[:0]])
            for arriving in (parcels, parcels[::-1]):
                shards = exchange.receive(exchange.send(Stream.of(run, arriving, 0)))
                received.extend(shard[0].key.tolist() for shard in shards.collect())
            context.copy()

    Sending(label_col="label").fit_resample(table)
    assert received[0] == received[1] and sorted(received[0]) == list(range(20))
