"""The kernels' copies of Spark's hash functions, against Spark."""

import numpy as np

from spark_resample.frames.expressions import draw_of
from spark_resample.kernels.draws import draw, salt_of, spread_slots


def test_draws_are_sparks(spark):
    rows = spark.range(100).selectExpr("xxhash64(id) key").selectExpr("key", draw_of("key", salt_of("x"))).collect()
    keys, draws = np.array(rows).T
    assert (draw(keys.copy(), salt_of("x")) == draws).all()


def test_each_slot_gets_a_partition_of_its_own(spark):
    slots = spark.range(1).selectExpr(f"explode(array({', '.join(map(str, spread_slots(13)))})) slot")
    placed = slots.repartition(13, "slot").selectExpr("spark_partition_id()").collect()
    assert sorted(row[0] for row in placed) == list(range(13))
