"""The kernels' copies of Spark's hash functions, against Spark."""

import numpy as np
import pytest

from spark_resample import RandomUnderSampler
from spark_resample._engine.output.key_set import KeySet
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.schema.expressions import content_hash, draw_of
from spark_resample._engine.schema.names import Names
from spark_resample._kernels.rows.draws import draw, partition_tags, salt_of
from spark_resample.errors import ResampleError
from tests.helpers import opened


def test_draws_are_sparks(spark):
    rows = spark.range(100).selectExpr("xxhash64(id) key").selectExpr("key", draw_of("key", salt_of("x"))).collect()
    keys, draws = np.array(rows).T
    assert (draw(keys.copy(), salt_of("x")) == draws).all()


def test_a_null_is_hashed_unlike_any_small_number(spark):
    df = spark.range(-1, 4).selectExpr("int(nullif(id, -1)) a", "int(nullif(id, -1)) b", "nullif(id, -1) c")
    for col in Names(df.schema, case_sensitive=False).columns:
        hashes = df.toDF("c0", "c1", "c2").selectExpr(content_hash([col])).collect()
        assert len(set(hashes)) == 5


def test_each_tag_gets_a_partition_of_its_own(spark):
    tags = spark.range(1).selectExpr(f"explode(array({', '.join(map(str, partition_tags(13)))})) tag")
    placed = tags.repartition(13, "tag").selectExpr("spark_partition_id()").collect()
    assert sorted(row[0] for row in placed) == list(range(13))


@pytest.mark.portable
@pytest.mark.parametrize("route", ["copied pool", pytest.param("partitioned", marks=pytest.mark.thorough)])
def test_a_crowd_of_equal_rows_gets_the_same_keys_from_several_tasks(spark, as_if_large, given_limits, route):
    df = spark.range(0, 400, 1, 3).selectExpr(
        "double(if(id < 250, 7, id div 2)) x", "map('a', 1) m", "int(id > 350) label"
    )
    as_if_large(route)

    def keyed():
        staging = Staging("none")
        rows = opened(RandomUnderSampler(), df, staging).keyed([0, 1])
        found = rows.selectExpr("key", "c0", "spark_partition_id() task").collect()
        return sorted(row[:2] for row in found), {row.task for row in found if row.c0 == 7}, rows.schema

    by_window = keyed()
    given_limits(crowd_rows=100)
    keys, tasks, schema = keyed()
    assert keys == by_window[0] and len(set(keys)) == 400 and schema == by_window[2]
    assert len(by_window[1]) == 1 < len(tasks)


@pytest.mark.thorough
@pytest.mark.parametrize(("keys", "room", "most"), [(3_000, 1 << 20, 0.06), (3_000, 2_048, 0.25), (9_000, 1_024, 1)])
def test_the_bitmap_grows_with_the_keys_and_misses_none(spark, given_limits, keys, room, most):
    given_limits(broadcast_bytes=room)
    table = opened(RandomUnderSampler(id_col="id"), spark.range(30_000).selectExpr("id", f"int(id < {keys}) label"))
    rows = table.with_keys([0, 1])
    passed = dict(KeySet(table, table.points([1]))._sieve(rows).where("maybe").groupBy("cls").count().collect())
    assert passed[1] == keys and passed.get(0, 0) <= most * (30_000 - keys)


@pytest.mark.parametrize("kind", ["bigint", "smallint"])
def test_whole_ids_are_told_apart_across_words_and_signs(spark, as_if_large, kind):
    as_if_large()
    distinct = spark.range(-130, 130).selectExpr(f"{kind}(id) id", "int(id % 13 = 0) label")
    assert RandomUnderSampler(id_col="id").fit_resample(distinct).count() == 40
    repeated = distinct.union(distinct.where("id = -1"))
    with pytest.raises(ResampleError, match="holds -1 in 2 rows"):
        RandomUnderSampler(id_col="id").run(repeated)
