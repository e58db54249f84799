"""What the algorithm's own tests can't show without Spark."""

import numpy as np
import pytest
from pyspark.ml.linalg import SparseVector
from pyspark.sql import functions as F

from spark_resample import SMOTE, Chain, ImportanceUnderSampler, RandomUnderSampler, ResampleError
from tests.helpers import account, bag, blobs, frame, resample


@pytest.fixture(scope="module")
def df(spark):
    return frame(spark, *blobs([900, 50], gap=2))


@pytest.mark.portable
@pytest.mark.thorough
def test_the_default_pilot_gives_one_answer_and_reweight_restores_the_totals(df, as_if_large):
    weighted = df.withColumn("weight", F.expr("double(1 + id % 3)"))
    sampler = ImportanceUnderSampler(id_col="id", weight_col="weight", reweight=True)
    out, report = resample(sampler, weighted)
    assert out.groupby("label").weight.sum().tolist() == pytest.approx([1800, 99]) and report.features == ["f0", "f1"]
    assert out[out.label == 0].f0.mean() > 0.3
    as_if_large()
    assert bag(resample(sampler, weighted.repartition(3))[0].to_numpy()) == bag(out.to_numpy())


def test_a_saved_sampler_knows_whether_its_weight_col_was_given(df, tmp_path):
    parcels = df.withColumn("weight", F.lit(2.5))
    for name, sampler in {
        "given": ImportanceUnderSampler(weight_col="weight"),
        "new": ImportanceUnderSampler(),
    }.items():
        sampler.save(str(tmp_path / name))
    assert ImportanceUnderSampler.load(str(tmp_path / "given")).plan(parcels).after == {0: 200, 1: 50}
    with pytest.raises(ResampleError, match="already has a column 'weight'"):
        ImportanceUnderSampler.load(str(tmp_path / "new")).plan(parcels)


@pytest.mark.thorough
def test_in_a_chain_its_weights_and_its_risk_are_no_features(df):
    risky = df.withColumn("risk", F.exp("f0"))
    halved = RandomUnderSampler(id_col="id", sampling_strategy={0: 450}, weight_col="w", reweight=True)
    out, report = resample(Chain(steps=[halved, ImportanceUnderSampler(score_col="risk"), SMOTE()]), risky)
    assert [step.features for step in report.steps] == [[], ["risk"], ["f0", "f1"]]
    assert out.groupby("label").w.agg(["size", "mean"]).to_numpy() == pytest.approx(np.array([[200, 2], [200, 1]]))
    _, report = resample(Chain(steps=[SMOTE(sampling_rate=1), ImportanceUnderSampler(), SMOTE()]), df)
    assert report.after == {0: 400, 1: 400} and report.features == ["f0", "f1"]


@pytest.mark.thorough
def test_ignored_rows_count_for_no_more_than_their_share(df):
    gappy = df.withColumn("f1", F.expr("if(id < 90, NULL, f1)"))
    out, _ = resample(ImportanceUnderSampler(id_col="id", handle_invalid="ignore"), gappy)
    majority = out[out.label == 0]
    assert len(majority) == 200 and majority.weight[majority.f1.isna()].sum() / majority.weight.sum() == pytest.approx(
        0.1
    )


@pytest.mark.thorough
def test_the_pilot_reads_long_sparse_vectors(spark):
    rng = np.random.default_rng(0)
    rows = [
        (
            n,
            SparseVector(1 << 18, dict.fromkeys([*rng.integers(9, 1 << 18, 5).tolist(), *[7] * (n % 10 == 0)], 1.0)),
            label,
        )
        for n in range(1500)
        for label in [int(n % 30 == 0)]
    ]
    out, _ = resample(ImportanceUnderSampler(id_col="id"), spark.createDataFrame(rows, ["id", "features", "label"]))
    assert ((out.label == 0) & (out.id % 10 == 0)).sum() > 70  # of 100, where a random sample would have 14
    assert all(row.features == rows[row.id][1] for row in out.itertuples())


@pytest.mark.thorough
def test_only_the_rows_that_may_stay_leave_their_tasks(spark, given_limits):
    df = frame(spark, *blobs([200_000, 200], gap=2, width=8))
    given_limits(head_rows=100, held_bytes=100_000, sample_rows=2_000)
    with account(spark) as spent, ImportanceUnderSampler(id_col="id").run(df) as result:
        assert result.data.where("label = 0").count() == 800
    # Each row's hash is looked at for repeats, which is 8 of its 80 bytes.
    assert spent.bytes_shuffled < 100_000 and spent.bytes_collected < 200_000 * 8 + 1_500_000
