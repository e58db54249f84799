import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.naive_bayes import GaussianNB

from spark_resample import ImportanceUnderSampler, RandomUnderSampler, ResampleError
from spark_resample._kernels.rows.draws import uniform
from tests.helpers import blobs, warned
from tests.memory import frame, keys_of, open_table, resample


def importance(**arguments):
    return ImportanceUnderSampler(id_col="id", **arguments)


def with_risk(counts):
    df = frame(*blobs(counts, gap=1.5))
    return df.assign(risk=1 / (1 + np.exp(5 - 1.5 * (df.f0 + df.f1))))


@pytest.mark.parametrize(("counts", "uniform_share"), [([3000, 50], 0.1), ([300, 70], 0.5), ([900, 600, 30], 0.01)])
def test_it_is_priority_sampling(counts, uniform_share):
    df, sampler = with_risk(counts), importance(score_col="risk", uniform_share=uniform_share)
    out, report = resample(sampler, df)
    wanted, salt = 4 * counts[-1], open_table(sampler, df).salt("priorities")
    for label in range(len(counts) - 1):
        rows = df[df.label == label]
        score = (1 - uniform_share) * rows.risk / rows.risk.mean() + uniform_share
        priority = (uniform(keys_of(rows.id), salt) / score).sort_values()
        weight = 1 / np.minimum(1, priority.iloc[wanted] * score[priority.index[:wanted]])
        found = out[out.label == label].set_index("id").weight
        assert found.to_dict() == pytest.approx((weight / weight.mean()).to_dict(), rel=1e-4)
    assert (out.weight[out.label == len(counts) - 1] == 1).all() and report.features == ["risk"]


@pytest.mark.parametrize("pilot", [{"estimator": GaussianNB()}, {"score_col": "risk"}], ids=["pilot", "score_col"])
def test_weighted_sums_are_unbiased_over_seeds(pilot):
    df = with_risk([2000, 60]).assign(w=lambda rows: 1.0 + rows.id % 3)
    sampler = importance(features_col=["f0", "f1"], weight_col="w", **pilot)

    def sums(rows):
        rows = rows[rows.label == 0]
        return [np.mean(rows.w * value) for value in (1, rows.f0, rows.f1**2, rows.risk, rows.f0 + rows.f1 > 2)]

    outs = [resample(sampler.setParams(random_state=seed), df)[0] for seed in range(150)]
    found = np.array(list(map(sums, outs)))
    assert (np.abs(found.mean(axis=0) - sums(df)) < 3 * found.std(axis=0) / np.sqrt(len(found))).all()
    # Without their weights the rows are far from a fair sample, and with them the risky ones are counted best.
    assert sums(outs[0].assign(w=2))[3] > 3 * sums(df)[3]
    at_random = [sums(df[df.label == 0].sample(240, random_state=seed))[3] for seed in range(150)]
    assert found[:, 3].std() < 0.9 * np.std(at_random)


def test_a_model_gains_from_it():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120_000, 30))
    y = np.int64(rng.random(len(x)) < 1 / (1 + np.exp(12 - 0.7 * x.sum(axis=1))))
    df, scores = frame(x[:60_000], y[:60_000]), []
    for sampler in (
        importance(estimator=LogisticRegression()),
        RandomUnderSampler(id_col="id", sampling_strategy=0.25),
    ):
        out = resample(sampler, df)[0]
        model = LogisticRegression(C=100).fit(out.filter(regex="^f").to_numpy(), out.label, out.get("weight"))
        scores.append(average_precision_score(y[60_000:], model.decision_function(x[60_000:])))
    assert scores[0] > scores[1] + 0.01


@pytest.mark.parametrize("pilot", [{}, {"score_col": "f0"}], ids=["pilot", "score_col"])
def test_a_pilot_that_has_learnt_nothing_gives_a_random_sample(pilot):
    x, y = blobs([2000, 100], gap=0, width=5)
    out, report = resample(importance(**pilot), frame(np.abs(x), y))
    assert report.after == {0: 400, 1: 100} and (out.weight == 1).all() and warned(report, "are a random sample")
    assert report.details["pilot"] == [{"label": 0, "auc": pytest.approx(0.5, abs=0.08), "is_random": True}]


@pytest.mark.parametrize("signal", ["category", "missing"])
def test_the_pilot_learns_from_categories_and_from_what_is_missing(signal):
    df = frame(*blobs([3000, 100], gap=0))
    is_risky = (df.label == 1) | (df.id % 20 == 0)
    if signal == "category":
        df, columns = df.assign(shop=np.where(is_risky, "night", "day")), {"categorical_cols": "shop"}
    else:
        df, columns = df.assign(f0=df.f0.mask(is_risky)), {}
    out, report = resample(importance(**columns), df)
    assert ((out.label == 0) & (out.id % 20 == 0)).sum() >= 145 and not report.warnings


def test_each_group_gets_its_own_hard_rows():
    sizes = {"a": [3000, 200], "b": [9000, 20], "c": [30, 10], "d": [50, 0]}
    groups = [frame(*blobs(counts, seed=1, gap=2)).assign(shop=name) for name, counts in sizes.items()]
    df = pd.concat(groups, ignore_index=True).assign(id=lambda rows: rows.index)
    out, _ = resample(importance(group_cols="shop"), df)
    kept = out[out.label == 0].groupby("shop")
    assert kept.size().to_dict() == {"a": 800, "b": 80, "c": 30, "d": 50}
    assert out.weight.mean() == pytest.approx(1) and (kept.f0.mean()[["a", "b"]] > 0.4).all()


def test_small_groups_do_not_bias_the_weights():
    df = with_risk([30_000, 300]).assign(shop=lambda rows: rows.id % 300)
    sampler = importance(score_col="risk", group_cols="shop")
    outs = (resample(sampler.setParams(random_state=seed), df)[0].query("label == 0") for seed in range(8))
    assert np.mean([np.mean(out.weight * out.risk) for out in outs]) == pytest.approx(df.risk[:30_000].mean(), rel=0.05)


def test_groups_of_different_mixes_do_not_pass_for_skill():
    df = frame(*blobs([4000, 200], gap=0)).assign(shop=lambda rows: rows.id % np.where(rows.label, 10, 2) == 0)
    assert resample(importance(group_cols="shop"), df)[1].details["pilot"][0]["is_random"]


def test_a_group_that_the_sample_misjudges_still_gets_its_count():
    df = with_risk([6000, 200]).assign(shop=lambda rows: rows.id % 2)
    out, _ = resample(importance(score_col="risk", group_cols="shop"), df.assign(risk=df.risk * df.shop))
    assert out.groupby(["shop", "label"]).size().tolist() == [400, 100, 400, 100]


def test_many_classes_get_a_linear_pilot():
    out, report = resample(importance(), frame(*blobs([10] + [80] * 11, gap=3)))
    assert list(report.after.values()) == [10] + [40] * 11 and not any(c["is_random"] for c in report.details["pilot"])
    assert out.groupby("label").weight.mean().tolist() == pytest.approx([1] * 12)


def test_a_row_without_a_risk_has_the_usual_chance():
    df = with_risk([4000, 100])
    out, _ = resample(importance(score_col="risk"), df.assign(risk=df.risk.mask(df.id % 2 == 0)))
    unknown = out[(out.label == 0) & (out.id % 2 == 0)]
    assert unknown.weight.nunique() == 1 and unknown.weight.sum() == pytest.approx(200, rel=0.2)


def test_a_rate_needs_no_strategy():
    assert resample(importance(sampling_rate=2), frame(*blobs([300, 20])))[1].after == {0: 40, 1: 20}


@pytest.mark.parametrize(
    ("arguments", "columns", "message"),
    [
        ({}, {"weight": 70.0}, "already has a column 'weight'. If it holds the rows' weights"),
        ({"score_col": "f0"}, {}, "a risk can't be negative"),
        ({"score_col": "rsik"}, {}, "score_col: there is no column 'rsik'"),
        ({"score_col": "note"}, {"note": "high"}, "score_col 'note' .* must be a number"),
        ({"score_col": "label"}, {}, "can't be the score_col"),
        ({"score_col": "risk", "estimator": GaussianNB()}, {}, "Give only one"),
        ({"weight_col": None}, {}, "needs a weight_col"),
        ({"estimator": LogisticRegression(C=-1)}, {}, "The estimator failed on its training rows"),
    ],
)
def test_mistakes(arguments, columns, message):
    with pytest.raises(ResampleError, match=message):
        resample(importance(**arguments), with_risk([300, 20]).assign(**columns))
