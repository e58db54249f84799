"""What the defaults do for a table that nobody has prepared."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.real_data import flights
from spark_resample import (
    SMOTE,
    SVMSMOTE,
    ClusterCentroids,
    EditedNearestNeighbours,
    RandomOverSampler,
    RandomUnderSampler,
    ResampleError,
)
from tests import memory
from tests.helpers import SAMPLERS, blobs, make, takes, warned

TRACED = {"id_col": "id", "provenance": True}


def taking(argument):
    return pytest.mark.parametrize("kind", [k for k in SAMPLERS if takes(k, argument) and memory.supports(k)])


def shops():
    rng = np.random.default_rng(0)
    df = memory.frame(*blobs([150, 50], width=3))
    shop = rng.integers(12, size=200)
    return df.assign(
        shop=shop.astype(str), town=(shop // 3).astype(str), hot=shop % 2, cold=1 - shop % 2, size=shop * 7
    )


@taking("scaling")
def test_a_columns_unit_changes_nothing(kind):
    df, sampler = shops(), make(kind, categorical_cols="shop", **TRACED)
    plain, other = (memory.resample(sampler, df.assign(f1=df.f1 * unit))[0] for unit in (1, 1024))
    pd.testing.assert_frame_equal(other, plain.assign(f1=plain.f1 * 1024))


def test_without_scaling_the_unit_decides():
    df, sampler = shops(), SMOTE(scaling="none", **TRACED)
    plain, other = (memory.resample(sampler, df.assign(f1=df.f1 * unit))[0] for unit in (1, 1024))
    assert (plain.neighbor_id != other.neighbor_id)[200:].mean() > 0.5


@taking("fixed_cols")
def test_a_new_row_has_its_seeds_categories_flags_and_fixed_columns(kind):
    df, fixed = shops(), ["size", "shop", "town", "hot", "cold"] if kind().reads_only_categories else ["size"]
    sampler = make(kind, categorical_cols=["shop", "town"], fixed_cols=fixed, shrinkage=3, out_step=3, **TRACED)
    out, _ = memory.resample(sampler, df)
    new, same = out[out.is_synthetic], ["shop", "town", "hot", "cold", "size"]
    assert len(new) >= 50 and new[same].to_numpy().tolist() == df.loc[new.seed_id, same].to_numpy().tolist()
    assert kind().reads_only_categories or (~new.f0.isin(df.f0)).mean() > 0.5


def test_a_vote_makes_other_combinations():
    df = shops()
    out, _ = memory.resample(SMOTE(categorical_cols=["shop", "town"], new_categories="vote", **TRACED), df)
    assert out.groupby("shop").town.nunique().max() > 1 and (out.hot + out.cold == 1).all()


def test_new_rows_that_can_only_be_copies_are_warned_of():
    sampler = SMOTE(features_col="hot", categorical_cols="shop", fixed_cols="f0", **TRACED)
    assert warned(memory.resample(sampler, shops())[1], "copies of their seeds")


def planned(sampler, counts):
    labels = np.repeat(list(counts), list(counts.values()))
    return memory.plan(sampler.setParams(id_col="id"), memory.frame(np.arange(len(labels)), labels)).after


STRAY = {"ok": 300, "fraud": 20, "ok.": 2}


@pytest.mark.parametrize(
    "sampler",
    [
        RandomUnderSampler(),
        RandomUnderSampler(sampling_strategy=0.1),
        RandomUnderSampler(sampling_strategy="majority"),
        RandomUnderSampler(sampling_rate=5),
        ClusterCentroids(),
        RandomOverSampler(),
        RandomOverSampler(sampling_strategy="minority"),
        SMOTE(sampling_strategy=0.5),
        SVMSMOTE(sampling_rate=2),
        EditedNearestNeighbours(),
    ],
    ids=repr,
)
def test_a_stray_class_sets_no_target(sampler):
    with pytest.raises(
        ResampleError, match=r"Class 'ok\.' has only 2 rows.* Mend or filter.* give sampling_strategy as"
    ):
        planned(sampler, STRAY)


def test_small_classes_that_are_no_strays_or_decide_nothing():
    assert planned(RandomUnderSampler(), {"ok": 300, "fraud": 1}) == {"ok": 1, "fraud": 1}
    assert planned(RandomUnderSampler(), STRAY | {"ok.": 3}) == dict.fromkeys(STRAY, 3)
    assert planned(RandomUnderSampler(sampling_strategy={"ok": 40}), STRAY) == STRAY | {"ok": 40}
    assert planned(SMOTE(sampling_strategy=lambda _: {"ok.": 9}), STRAY) == STRAY | {"ok.": 9}
    for strategy in ("majority", ["ok"]):
        assert planned(EditedNearestNeighbours(sampling_strategy=strategy), STRAY) == STRAY | {"ok": None}


@pytest.mark.parametrize("kind", [RandomUnderSampler, RandomOverSampler, EditedNearestNeighbours])
def test_an_integer_measurement_is_no_label(kind):
    delays = flights().arr_delay.dropna().astype(int)[::4]
    ages = pd.Series(np.random.default_rng(0).normal(45, 9, 20_000).round().astype(int)).loc[
        lambda age: abs(age - 45) < 20
    ]
    assert ages.value_counts().min() > 50
    for values in (delays, ages):
        with pytest.raises(ResampleError, match=r"looks like a measurement.* use SMOGN"):
            planned(kind(), values.value_counts().to_dict())


@pytest.mark.parametrize("seed", range(5))
def test_hundreds_of_real_classes_work(seed):
    rng = np.random.default_rng(seed)
    by_rank = 3 + rng.poisson(2_000 / np.arange(1, 301))
    for sizes in (by_rank, rng.permutation(by_rank), 3 + rng.poisson(20, 300), np.r_[[5] * 150, 5_000, [5] * 149]):
        assert set(planned(RandomUnderSampler(), dict(enumerate(sizes))).values()) == {sizes.min()}
