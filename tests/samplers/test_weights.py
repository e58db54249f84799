"""Weights, and targets from a function."""

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F

from spark_resample import SMOTE, Chain, RandomOverSampler, RandomUnderSampler, ResampleError, ResamplingPipeline
from tests.helpers import bag, blobs, frame, make, resample, small_table, warned
from tests.suite.conftest import on


@pytest.fixture(scope="module")
def df(spark):
    rows = frame(spark, *blobs([100, 30, 12])).withColumn("label", F.when(F.col("id") != 9, F.col("label")))
    return rows.select("*", F.expr("0.1D + id * id / 7").alias("w.1", metadata={"comment": "mine"}))


def test_a_weight_is_no_feature_and_a_new_row_has_its_seeds(df):
    out, report = resample(SMOTE(id_col="id", weight_col="w.1", provenance=True), df)
    assert report.features == ["f0", "f1"]
    np.testing.assert_allclose(out["w.1"], 0.1 + out.id.fillna(out.seed_id) ** 2 / 7)


@on(SMOTE, RandomUnderSampler, rest=pytest.mark.thorough)
def test_each_class_keeps_its_total(kind, df):
    sampler = make(kind, id_col="id", weight_col="w.1", reweight=True, n_partitions=3)
    if kind.__name__ == "IterativePartitioningFilter":  # else it takes all of the middle class for noise
        sampler.sampling_strategy = [0]
    before, (out, _) = df.toPandas(), resample(sampler, df)
    assert len(out) != len(before)
    np.testing.assert_allclose(out.groupby("label")["w.1"].sum(), before.groupby("label")["w.1"].sum(), rtol=1e-12)
    factors = (out["w.1"] / (0.1 + out.id**2 / 7)).groupby(out.label.fillna(-1))
    assert (factors.std().max() < 1e-12) != sampler.sets_weights and factors.mean()[-1] == pytest.approx(1)


@pytest.mark.portable
@pytest.mark.narrow
def test_the_weights_are_the_same_bits_in_any_layout_and_the_schema_stays(df):
    found = []
    for rows in (df, df.repartition(3).sortWithinPartitions(F.desc("id"))):
        with RandomOverSampler(weight_col="w.1", reweight=True).run(rows) as result:
            assert result.data.schema == df.schema
            found.append(bag(result.data.collect()))
    assert found[0] == found[1]


def test_a_new_weight_keeps_a_model_calibrated(spark):
    df, risks = frame(spark, *blobs([1800, 200])), []
    for weights in ({}, {"weight_col": "w", "reweight": True}):
        classifier = LogisticRegression(maxIter=10, **({"weightCol": "w"} if weights else {}))
        stages = [
            VectorAssembler(inputCols=["f0", "f1"], outputCol="features"),
            RandomUnderSampler(**weights),
            classifier,
        ]
        scored = ResamplingPipeline(stages=stages).fit(df).transform(df)
        risks.append(scored.select(F.avg(vector_to_array("probability")[1])).head()[0])
    assert risks[0] > 0.3 and risks[1] == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("weight", "arguments", "message"),
    [
        ("id", {}, "can't hold scaled weights. Cast it"),
        ("if(id = 3, NULL, id - 1D)", {}, "null, negative or above .* in 2 rows"),
        ("double('nan')", {}, "null, negative or above"),
        ("1D", {"features_col": ["f0", "w"]}, "is the weight_col, so it can't be a feature"),
        ("1D", {"weight_col": "label"}, "is the label or the key"),
        ("1D", {"weight_col": None}, "reweight needs a weight_col"),
        ("1D", {"weight_col": "ww", "reweight": False}, "there is no column 'ww'"),
    ],
)
def test_weights_that_cannot_be_scaled_are_refused(df, weight, arguments, message):
    with pytest.raises(ResampleError, match=message):
        SMOTE(**{"weight_col": "w", "reweight": True} | arguments).run(df.selectExpr("*", f"{weight} w"))


def test_a_later_step_does_not_take_a_new_weight_for_a_feature(spark):
    first = RandomUnderSampler(sampling_strategy=0.5, weight_col="w", reweight=True)
    out, report = resample(Chain(steps=[first, SMOTE(id_col="id")]), frame(spark, *blobs([100, 10])))
    assert report.features == ["f0", "f1"] and out.groupby("label").w.sum().tolist() == [100, 20]
    weighted = frame(spark, *blobs([100, 10])).withColumn("w", F.col("id") + 1.0)
    assert Chain(steps=[SMOTE(id_col="id"), first]).plan(weighted).features == ["f0", "f1"]


def test_a_class_that_loses_all_its_weight_is_named(df):
    _, report = resample(RandomUnderSampler(sampling_strategy={0: 0}, weight_col="w", reweight=True), df)
    assert warned(report, "Class 0 has no weight left")


def test_from_the_command_line_and_a_csv_file(command, tmp_path):
    small_table().assign(w=2).to_csv(source := tmp_path / "in.csv", index=False)
    command("random-under", source, tmp_path / "out.parquet", "--weight-col", "w", "--reweight")
    assert pd.read_parquet(tmp_path / "out.parquet").groupby("label").w.sum().tolist() == [216, 24]


def test_a_function_gives_the_targets(df):
    def doubled(counts):
        return {label: np.int64(2 * count) for label, count in counts.items() if count < 50}

    out, report = resample(RandomOverSampler(sampling_strategy=doubled), df)
    assert out.label.value_counts().to_dict() == {0: 99, 1: 60, 2: 24}
    assert report.to_dict()["parameters"]["sampling_strategy"].endswith(".doubled")
    assert RandomUnderSampler(sampling_strategy=lambda counts: {0: counts[1]}).plan(df).after == {0: 30, 1: 30, 2: 12}
    with pytest.raises(ResampleError, match=r"gave 0\.5\. It must give a dict"):
        SMOTE(sampling_strategy=lambda counts: 0.5).plan(df)
    with pytest.raises(ResampleError, match="only removes rows"):
        RandomUnderSampler(sampling_strategy=doubled).plan(df)


@pytest.mark.parametrize("size", [1e-20, 1e-300])
def test_tiny_weights_are_scaled_too(df, size):
    out, _ = resample(RandomUnderSampler(weight_col="w", reweight=True), df.withColumn("w", F.col("`w.1`") * size))
    expected = df.toPandas().groupby("label")["w.1"].sum() * size
    np.testing.assert_allclose(out.groupby("label").w.sum(), expected, rtol=1e-12)
