import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F

from spark_resample import ResampleError, sample_by
from spark_resample.testing import _awkward_table
from tests.helpers import account, bag, settings
from tests.servers import HOST, SPARK_HOME, process

PAYMENTS = (
    "SELECT id, id div 4 customer, if(id % 50 = 0, 'fraud', if(id % 7 = 0, NULL, 'ok')) label FROM range(0, 4000)"
)
RATES = {"ok": 0.1}


def ids(rows):
    return sorted(row.id for row in rows.collect())


@pytest.mark.portable
def test_each_class_is_kept_at_its_rate_and_weighted_sums_are_unbiased(spark):
    df = spark.sql(PAYMENTS)
    table = pd.DataFrame(df.collect(), columns=df.columns)
    outs = [
        pd.DataFrame(sample_by(df, RATES, random_state=seed).collect(), columns=[*df.columns, "w"])
        for seed in range(12)
    ]
    for out in outs:
        assert (out.w == np.where(out.label == "ok", 10, 1)).all()
        assert set(out.id[out.label != "ok"]) == set(table.id[table.label != "ok"])
    sums = [(out.w * out.id).sum() for out in outs]
    assert len(set(sums)) == 12 and abs(np.mean(sums) - table.id.sum()) < 3 * np.std(sums) / np.sqrt(12)


def test_a_key_decides_the_draw_alone(spark):
    df = spark.sql(PAYMENTS).where("label = 'ok'")
    kept = sample_by(df, RATES, key_cols="customer")
    assert ids(kept) == ids(df.join(kept.select("customer").distinct(), "customer"))
    changed = df.repartition(3).selectExpr("id", "int(customer) `the.key`", "label", "current_timestamp() loaded")
    assert ids(sample_by(changed, RATES, key_cols=["the.key"])) == ids(kept)
    assert set(ids(kept)) < set(ids(sample_by(df, {"ok": 0.2}, key_cols="customer")))


@pytest.mark.portable
def test_any_table_comes_out_as_it_went_in_whatever_the_time_zone(spark):
    df = _awkward_table(spark)
    kept = (sampled := sample_by(df, {"ok": 0.5, "it's": 1, None: 0.5}, label_col="Label")).collect()
    assert sampled.schema.fields[:-1] == df.schema.fields and not bag(row[:-1] for row in kept) - bag(df.collect())
    assert 55 < sum(row.label == "ok" for row in kept) < 100
    with settings(spark, {"spark.sql.session.timeZone": "Asia/Tokyo"}):
        assert bag(sample_by(df, {"ok": 0.5, None: 0.5}).collect()) == bag(kept)


@pytest.mark.portable
def test_weights_are_multiplied_only_if_they_are_named(spark):
    df = spark.range(200).selectExpr("id", "if(id < 100, 3, NULL) weight", "id % 2 = 0 label")
    rows = sample_by(df, {False: 0.5}, weight_col="weight").collect()
    assert {(row.id < 100, row.label, row.weight) for row in rows} == {
        (True, True, 3),
        (True, False, 6),
        (False, True, None),
        (False, False, None),
    }
    with pytest.raises(Exception, match="already has a column 'weight'"):
        sample_by(df, {False: 0.5}).collect()
    assert sample_by(df, {False: 0.5}, weight_col="w.1").columns == [*df.columns, "w.1"]


@pytest.mark.parametrize("rates", [{}, {0: 0}, {0: 1.5}, 0.1, {0: "half"}])
def test_a_rate_must_be_a_share(spark, rates):
    with pytest.raises(ResampleError, match="rates must be a dict"):
        sample_by(spark.range(1), rates)


def test_it_runs_no_job_and_no_python(spark):
    with account(spark) as spent:
        sampled = sample_by(spark.sql(PAYMENTS), RATES)
    plan = sampled._jdf.queryExecution().executedPlan().toString()
    assert spent.jobs == 0 and "Python" not in plan and "Exchange" not in plan


@pytest.mark.portable
@pytest.mark.thorough
def test_a_stream_that_is_restarted_keeps_the_rows_of_a_batch(spark, tmp_path):
    df = spark.sql(PAYMENTS)
    for half in (0, 1):
        df.where(F.col("id") % 2 == half).repartition(2).write.mode("append").parquet(f"{tmp_path}/in")
        stream = spark.readStream.schema(df.schema).option("maxFilesPerTrigger", 1).parquet(f"{tmp_path}/in")
        writer = sample_by(stream, RATES).writeStream.trigger(availableNow=True)
        writer.start(f"{tmp_path}/out", checkpointLocation=f"{tmp_path}/at").awaitTermination()
    assert bag(spark.read.parquet(f"{tmp_path}/out").collect()) == bag(sample_by(df, RATES).collect())


DEFINITIONS = f"""
from pyspark import pipelines as dp
from pyspark.sql import SparkSession

from spark_resample import sample_by

spark = SparkSession.active()


@dp.materialized_view
def payments():
    return spark.sql("{PAYMENTS}")


@dp.materialized_view
def training():
    return sample_by(spark.read.table("payments"), {RATES})


@dp.table
def streamed():
    return sample_by(spark.readStream.table("payments"), {RATES}, key_cols="customer")
"""


@pytest.mark.cluster
def test_in_a_declarative_pipeline(spark, tmp_path):
    (tmp_path / "definitions.py").write_text(DEFINITIONS)
    libraries = "libraries:\n  - glob:\n      include: definitions.py\n"
    (tmp_path / "spark-pipeline.yml").write_text(f"name: fraud\nstorage: {tmp_path.as_uri()}/storage\n{libraries}")
    # On Connect's usual port, since the command's client asks for no other. The other tests' servers take free ones.
    options = ["--conf", f"spark.connect.grpc.binding.address={HOST}", "--conf", "spark.ui.enabled=false"]
    options += ["--conf", "spark.sql.shuffle.partitions=2"]
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "SPARK_HOME": str(SPARK_HOME)}
    with process(
        [SPARK_HOME / "bin/spark-pipelines", *options, "run"], log := tmp_path / "log", os.environ | path
    ) as run:
        assert run.wait(200) == 0, log.read_text()
    for name, key in {"training": None, "streamed": "customer"}.items():
        written = spark.read.parquet(str(tmp_path / "spark-warehouse" / name))
        assert bag(written.collect()) == bag(sample_by(spark.sql(PAYMENTS), RATES, key_cols=key).collect())
