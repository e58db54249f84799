"""Only the added or the removed rows, and how a new row came about."""

import numpy as np
import pandas as pd
import pytest
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import functions as F

from spark_resample import (
    SBC,
    SMOTE,
    SMOTEENN,
    Chain,
    EditedNearestNeighbours,
    RandomOverSampler,
    RandomUnderSampler,
    ResampleError,
    ResamplingPipeline,
    TomekLinks,
    compare,
    plots,
)
from tests.helpers import bag, blobs, frame, make, resample, small_table
from tests.samplers.test_smote import new_rows
from tests.suite.conftest import on

THOROUGH = pytest.mark.thorough


def rows_of(sampler, df):
    with sampler.run(df) as result:
        return bag(result.data.drop(*{"weight"} - set(df.columns)).collect()), result.data.schema


def assert_parts_of_the_whole(sampler_with, df):
    before, (after, schema) = bag(df.collect()), rows_of(sampler_with("all"), df)
    assert before != after
    for emit, expected in (("added", after - before), ("removed", before - after)):
        if expected:
            assert rows_of(sampler_with(emit), df) == (expected, schema)
        else:
            with pytest.raises(ResampleError, match=f"none are {emit} here"):
                sampler_with(emit).run(df)


@pytest.fixture(scope="module")
def df(spark):
    """With no key, equal rows, a row with no label, and one with no feature."""
    x, y = blobs([90, 30])
    x[:6], x[7, 0] = x[0], np.nan
    rows = frame(spark, x, y).withColumn("label", F.when(F.col("id") != 9, F.col("label")))
    return rows.drop("id").withMetadata("f1", {"comment": "mine"})


@on(SMOTE, RandomUnderSampler, TomekLinks, rest=THOROUGH)
def test_they_are_what_the_whole_result_adds_and_lacks(kind, df):
    # A soft centroid of one row equals that row, and is then both added and removed.
    own = {
        "ClusterCentroids": {"voting": "hard"},
        "IterativePartitioningFilter": {"sampling_strategy": "all", "n_partitions": 3},
    }
    assert_parts_of_the_whole(lambda emit: make(kind, emit=emit, **own.get(kind.__name__, {})), df)


@pytest.mark.portable
@pytest.mark.narrow
def test_a_chain_gives_its_net_change_with_the_skipped_rows(df):
    def chain(emit):
        first, last = RandomUnderSampler(sampling_strategy=0.4), EditedNearestNeighbours(sampling_strategy="all")
        return Chain(steps=[first, SMOTE(emit=emit, handle_invalid="skip"), last])

    assert_parts_of_the_whole(chain, df)


@THOROUGH
@pytest.mark.parametrize("route", ["copied pool", "partitioned"])
@pytest.mark.parametrize("kind", [SBC, TomekLinks])
def test_the_removed_rows_through_each_join(kind, df, as_if_large, route):
    expected = rows_of(make(kind, emit="removed", handle_invalid="ignore"), df)
    as_if_large(route)
    assert rows_of(make(kind, emit="removed", handle_invalid="ignore"), df) == expected


def test_an_earlier_runs_new_rows_are_not_added_again_and_nothing_to_do_gives_none(df):
    with SMOTE(provenance=True, sampling_strategy={1: 40}).run(df) as first:
        out, _ = resample(RandomOverSampler(provenance=True, emit="added", sampling_strategy={1: 45}), first.data)
        none, _ = resample(SMOTE(emit="added", sampling_strategy={1: 40}), first.data)
    assert len(out) == 5 and out.is_synthetic.all() and none.empty and list(none) == first.data.columns


def test_a_new_row_follows_from_its_parents_and_its_step(spark):
    x, y = blobs([60, 20])
    df = frame(spark, x, y)
    plain, full = (resample(SMOTE(id_col="id", provenance=how), df)[0] for how in (True, "full"))
    (new, seed, partner), step = new_rows(full), full.pop("step_to_neighbor")
    assert step.notna().tolist() == full.is_synthetic.tolist() and bag(full.values.tolist()) == bag(
        plain.values.tolist()
    )
    np.testing.assert_equal(new, x[seed] + step.dropna().to_numpy()[:, None] * (x[partner] - x[seed]))
    copies, _ = resample(Chain(steps=[SMOTE(sampling_strategy={1: 22}), RandomOverSampler(provenance="full")]), df)
    assert copies.step_to_neighbor.notna().sum() == 2 and copies.is_synthetic.sum() == 40


def test_what_would_mislead_is_refused(df):
    with pytest.raises(ResampleError, match="gives only one of them"):
        Chain(steps=[SMOTE(emit="added"), TomekLinks(emit="removed")]).plan(df)
    with pytest.raises(ResampleError, match="reweight changes the rows that stay"):
        SMOTE(emit="added", weight_col="w", reweight=True).run(df)
    with pytest.raises(ResampleError, match="the model would get only those rows"):
        ResamplingPipeline(stages=[SMOTEENN(emit="added"), LogisticRegression()]).fit(df)
    with pytest.raises(ResampleError, match="the model would get only those rows"):
        compare(df, [SMOTE(emit="added")], LogisticRegression())


def test_from_a_job_file(command, tmp_path):
    small_table().to_parquet(source := tmp_path / "in.parquet")
    (job := tmp_path / "job.yaml").write_text("id_col: id\nemit: Added\nprovenance: full\nsteps: [smote]\n")
    command("run", job, "--input", source, "--output", tmp_path / "filed")
    command("smote", "--full-provenance", source, tmp_path / "flagged", "--id-col", "id", "--emit", "added")
    filed, flagged = (
        pd.read_parquet(tmp_path / name).sort_values("x", ignore_index=True) for name in ("filed", "flagged")
    )
    assert len(filed) == 96 and filed.step_to_neighbor.notna().all() and filed.equals(flagged)


def test_no_removed_rows_replace_yesterdays(command, tmp_path):
    source, flags = tmp_path / "in.parquet", ("--emit", "removed", "--partition-by", "day", "--mode", "overwrite")
    for table, files in ((small_table(), 3), (small_table().eval("label = id % 2"), 0)):
        table.to_parquet(source)
        command("random-under", source, tmp_path / "out", *flags)
        assert len(list((tmp_path / "out").rglob("*.parquet"))) == files


@THOROUGH
def test_copies_that_a_chain_thins_again_still_add_up(spark):
    df = frame(spark, *blobs([60, 10])).drop("id")

    def rows(emit):
        first = RandomOverSampler(emit=emit, provenance=True)
        return rows_of(Chain(steps=[first, RandomUnderSampler(sampling_strategy={1: 25})]), df)[0]

    assert bag(df.withColumn("new", F.lit(False)).collect()) + rows("added") - rows("removed") == rows("all")
    with SMOTE(emit="added").run(df) as result, pytest.raises(ResampleError, match="needs the whole result"):
        plots.projection(df, result)
