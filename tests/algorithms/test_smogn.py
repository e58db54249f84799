"""SMOGN against its transcription."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.real_data import continuous
from spark_resample import SMOGN, ResampleError
from tests import reference
from tests.helpers import warned
from tests.memory import frame, plan, resample

TRACED = {"id_col": "id", "provenance": "full", "scaling": "none"}


def skewed(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    return x, 3 * x[:, 0] ** 3 + x[:, 1] + rng.normal(0, 0.1, rows)


def abalone():
    table = continuous("abalone").select_dtypes("number").head(300)
    return table.drop(columns="label").to_numpy(), table.label.to_numpy(float)


@pytest.mark.parametrize(("x", "y"), [skewed(), skewed(seed=1), abalone()], ids=["skewed", "again", "abalone"])
def test_each_new_row_is_one_that_the_paper_allows(x, y):
    out, report = resample(SMOGN(**TRACED, sampling_rate=30.0, perturbation=0.01), frame(x, y))
    ranges = reference.rare_ranges(y, reference.relevance(y))
    new, names = out[out.is_synthetic], [f"f{at}" for at in range(x.shape[1])]
    assert sorted(report.before.values()) == sorted([*map(len, ranges), len(y) - sum(map(len, ranges))])
    assert max(map(len, ranges)) <= 100  # or the median would be a sample's
    assert new.seed_id.value_counts().to_dict() == dict.fromkeys(np.concatenate(ranges), 30)
    table, noises, expected_lines = np.column_stack([x, y]), [], 0
    for members in ranges:
        low, high, deviation = table[members].min(axis=0), table[members].max(axis=0), table[members].std(axis=0)
        for seed, (_, safe, distance) in reference.smogn_seeds(x, members).items():
            made = new[new.seed_id == seed]
            values, partners = made[[*names, "label"]].to_numpy(), made.neighbor_id.to_numpy(int)
            assert set(partners) <= {*safe, seed} and (len(safe) < 5 or seed not in partners)
            assert ((values >= low) & (values <= high)).all()
            expected_lines += 30 * len(safe) / 5
            for row, partner, step in zip(values, partners, made.step_to_neighbor, strict=True):
                if partner == seed:
                    is_free = (table[seed] > low + 0.05 * deviation) & (table[seed] < high - 0.05 * deviation)
                    noises += list(((row - table[seed]) / deviation / min(distance, 0.01))[is_free])
                    continue
                np.testing.assert_allclose(row[:-1], x[seed] + step * (x[partner] - x[seed]), atol=1e-12)
                weights = 1 / np.linalg.norm(row[:-1] - x[[seed, partner]], axis=1)
                assert row[-1] == pytest.approx(np.average(y[[seed, partner]], weights=weights))
    assert (new.seed_id != new.neighbor_id).sum() == pytest.approx(expected_lines, rel=0.05)
    assert len(noises) > 300 and stats.kstest(noises, "norm").pvalue > 0.001


def test_a_label_leans_to_the_parent_whose_category_the_new_row_has():
    x, y = skewed()
    df = frame(x, y).assign(shop=np.arange(len(y)) % 2)
    out, _ = resample(SMOGN(**TRACED, categorical_cols="shop"), df)
    new = out[out.is_synthetic & (out.seed_id != out.neighbor_id)]
    seed, partner = new.seed_id.to_numpy(int), new.neighbor_id.to_numpy(int)
    share, differs = (new.label - y[seed]) / (y[partner] - y[seed]), seed % 2 != partner % 2
    assert (new.shop == seed % 2).all() and differs.any()
    np.testing.assert_allclose(share[~differs], new.step_to_neighbor[~differs])
    assert (share[differs] < new.step_to_neighbor[differs]).all()


def test_the_label_counts_in_no_distance():
    x, y = skewed()
    points = {3: 0, 5: 1}
    stretched = np.where(y > 5, 1000 * y, y)
    first, second = (resample(SMOGN(id_col="id", relevance=points), frame(x, label))[0] for label in (y, stretched))
    pd.testing.assert_frame_equal(first.drop(columns="label"), second.drop(columns="label"))


def test_the_median_of_a_large_range_comes_from_a_sample_and_is_near_the_true_one():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1600, 9)), np.repeat([0.0, 10.0], [1000, 600]) + rng.random(1600)
    out, _ = resample(SMOGN(**TRACED, relevance={1: 0, 9: 1}, sampling_rate=10.0), frame(x, y))
    new = out[out.is_synthetic]
    expected = np.mean([len(safe) / 5 for _, safe, _ in reference.smogn_seeds(x, np.arange(1000, 1600)).values()])
    assert 0.2 < expected < 0.8 and (new.seed_id != new.neighbor_id).mean() == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(
    ("arguments", "after"),
    [
        ({}, {"high": 200, "low": 200, "normal": 200}),
        ({"sampling_strategy": 0.3}, {"high": 70, "low": 60, "normal": 200}),
        ({"sampling_strategy": {"low": 45}}, {"high": 70, "low": 45, "normal": 200}),
        ({"undersample": True}, {"high": 100, "low": 100, "normal": 100}),
        ({"undersample": True, "sampling_strategy": 0.5}, {"high": 75, "low": 75, "normal": 150}),
        ({"threshold": 1.0}, {"high": 210, "low": 210, "normal": 210}),
    ],
    ids=str,
)
def test_the_ranges_reach_their_targets(arguments, after):
    df = frame(skewed()[0], np.arange(300))
    sampler = SMOGN(id_col="id", relevance={24: 1, 35: 0, 225: 0, 235: 1}, **arguments)
    out, report = resample(sampler, df)
    low, high = (25, 235) if "threshold" in arguments else (30, 230)  # 230 has a relevance of just a half
    counted = {"high": out.label >= high, "low": out.label < low, "normal": out.label.between(low, high - 1)}
    assert {name: rows.sum() for name, rows in counted.items()} == after == report.after == plan(sampler, df).after
    assert out.label.dtype == np.int64


def test_a_rare_range_can_lie_in_the_middle_and_be_the_largest():
    df = frame(skewed()[0], np.arange(300))
    _, report = resample(SMOGN(id_col="id", relevance={49: 0, 50: 1, 199: 1, 200: 0}, sampling_rate=1.0), df)
    assert report.after == {"normal 1": 50, "rare": 300, "normal 2": 100}


def test_where_most_rows_have_no_claim_every_claim_is_rare():
    x, y = skewed()
    claims = np.where(np.arange(300) % 10 == 0, np.abs(y), 0)
    out, report = resample(SMOGN(id_col="id"), frame(x, claims))
    assert report.before == {"high": 30, "normal": 270} and (out.label > 0).sum() == 270 == (out.label == 0).sum()


@pytest.mark.parametrize("undersample", [False, True])
def test_each_group_has_its_own_counts_neighbours_and_noise(undersample):
    x, y = skewed(600)
    region = np.where(np.arange(600) < 590, np.arange(600) % 2, 2)
    y[region == 2] = 0
    df = frame(x, y).assign(region=region, tax=0.5 + region)
    sampler = SMOGN(**TRACED, group_cols="region", relevance={1: 0, 5: 1}, undersample=undersample, perturbation=0.5)
    out, report = resample(sampler, df)
    new, counts = out[out.is_synthetic], pd.crosstab(out.region, out.label >= 3)
    assert (counts.loc[:1, True] == counts.loc[:1, False]).all() and counts.loc[2].tolist() == [10, 0]
    assert (len(out) <= len(df)) == undersample and warned(report, "region='2'")
    assert (region[new.neighbor_id.astype(int)] == new.region).all() and (new.tax == 0.5 + new.region).all()


def test_noise_spares_zeros_fixed_columns_flags_and_missing_cells():
    x, y = skewed()
    df = frame(x, y).assign(flag=np.arange(300) % 2 * 1.0, month=np.arange(300) % 12 + 0.5, refund=x[:, 1].clip(0))
    df.loc[::4, "f2"] = np.nan
    out, _ = resample(SMOGN(**TRACED, fixed_cols="month", perturbation=0.5), df)
    new = out[out.seed_id == out.neighbor_id].reset_index(drop=True)
    seeds = df.iloc[new.seed_id.astype(int)].reset_index(drop=True)
    assert len(new) > 20 and (new.f1 != seeds.f1).mean() > 0.9 and (new.label != seeds.label).mean() > 0.9
    assert new[["flag", "month"]].equals(seeds[["flag", "month"]]) and new.f2.isna().equals(seeds.f2.isna())
    assert not new.refund[seeds.refund == 0].any() and not new.step_to_neighbor.any()


@pytest.mark.parametrize("target", [{"sampling_rate": 2.0}, {"sampling_strategy": {"high": 90}}])
def test_undersampling_takes_only_a_ratio(target):
    with pytest.raises(ResampleError, match="Give sampling_strategy as a ratio"):
        plan(SMOGN(id_col="id", undersample=True, **target), frame(*skewed()))


@pytest.mark.parametrize("points", [{1: 1}, {1: 1, 2: 1}, {1: 0, 2: 2}, {"a": 0, 2: 1}, {np.nan: 0, 2: 1}, [0, 1]])
def test_a_relevance_needs_two_heights_from_0_to_1(points):
    with pytest.raises(ResampleError, match="relevance must be a dict"):
        SMOGN(relevance=points)
