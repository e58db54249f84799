"""MLSMOTE against its transcription."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from benchmarks.real_data import troubles
from spark_resample import MLSMOTE, ResampleError
from tests import reference
from tests.helpers import warned
from tests.memory import frame, plan, resample

TRACED = {"id_col": "id", "provenance": "full", "scaling": "none"}
NAMES = [f"l{at}" for at in range(6)]


def tagged(rows=400, seed=0):
    """The last three labels are rare, and overlap."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 3))
    scores = x[:, [0, 1, 2, 0, 0, 1]] + rng.normal(0, 0.7, (rows, 6))
    return x, scores.argsort(axis=0).argsort(axis=0) < np.array([0.6, 0.5, 0.3, 0.07, 0.06, 0.05]) * rows


def table(x, labels):
    named = {f"l{at}": column.astype([int, bool, float][at % 3]) for at, column in enumerate(labels.T)}
    return frame(x, np.zeros(len(x))).drop(columns="label").assign(**named), list(named)


@pytest.mark.parametrize("data", [tagged, lambda: tagged(seed=1), troubles], ids=["tagged", "again", "troubles"])
def test_the_new_rows_are_those_of_the_paper(data):
    x, labels = data()
    df, names = table(x, labels)
    sampler = MLSMOTE(label_col=names, **TRACED)
    out, report = resample(sampler, df)
    new, expected = out[out.is_synthetic], list(reference.mlsmote_seeds(x, labels))
    seed, partner, voted = new.seed_id.to_numpy(int), new.neighbor_id.to_numpy(int), new[names].to_numpy(bool)
    assert Counter(zip(seed, map(tuple, voted), strict=True)) == Counter((row, vote) for row, _, vote in expected)
    allowed = {(row, other, vote) for row, near, vote in expected for other in near}
    assert set(zip(seed, partner, map(tuple, voted), strict=True)) <= allowed
    lines = x[seed] + new.step_to_neighbor.to_numpy()[:, None] * (x[partner] - x[seed])
    np.testing.assert_allclose(new.filter(regex=r"^f\d"), lines, atol=1e-12)
    assert new.step_to_neighbor.is_unique and (out.dtypes[names] == df.dtypes[names]).all()
    assert [one["before"] + one["added"] for one in report.details["labels"]] == out[names].sum().tolist()
    assert report.after == plan(sampler, df).after and sum(report.after.values()) == len(out)


@pytest.mark.parametrize(
    ("target", "rare_rows"),
    [
        ({"sampling_strategy": 0.5}, lambda rare, common: common // 2),
        ({"sampling_rate": 3.0}, lambda rare, common: 4 * rare),
        ({"sampling_strategy": {"rare": 123}}, lambda rare, common: 123),
    ],
    ids=["ratio", "rate", "count"],
)
def test_a_target_is_exact_and_is_shared_by_the_rare_labels_that_a_row_has(target, rare_rows):
    x, labels = tagged()
    held = labels[:, 3:].sum(axis=1)
    out, report = resample(MLSMOTE(label_col=NAMES, **TRACED, **target), table(x, labels)[0])
    assert out[NAMES[3:]].any(axis=1).sum() == rare_rows((held > 0).sum(), (held == 0).sum()) == report.after["rare"]
    quotas, each = np.bincount(out.seed_id.dropna().astype(int), minlength=400), out.is_synthetic.sum() // held.sum()
    assert ((quotas >= each * held) & (quotas <= (each + 1) * held)).all()


def test_each_group_is_as_a_table_of_its_own_with_the_whole_tables_rare_labels():
    x, labels = tagged(800)
    region = np.arange(800) % 2
    region[np.flatnonzero(labels[:, 3])[:2]] = 2
    df = table(x, labels)[0].assign(region=region)
    sampler = MLSMOTE(label_col=NAMES, group_cols="region", **TRACED)
    out, report = resample(sampler, df)
    new, expected = out[out.is_synthetic], Counter()
    for bag in (np.flatnonzero(labels[:, label] & (region == at)) for label in (3, 4, 5) for at in range(3)):
        for row, near in (
            zip(bag, reference.knn(x, bag, bag, min(5, len(bag) - 1)), strict=True) if bag[1:].size else ()
        ):
            expected[row, tuple(labels[[row, *near]].mean(axis=0) > 0.5)] += 1
    assert Counter(zip(new.seed_id, map(tuple, new[NAMES].to_numpy(bool)), strict=True)) == expected
    assert (region[new.neighbor_id.astype(int)] == new.region).all()
    assert plan(sampler, df).after["rare"] is None and report.after["rare"] == out[NAMES[3:]].any(axis=1).sum()


@pytest.mark.parametrize(("handling", "copies"), [("skip", 0), ("repeat", 1), ("error", None)])
def test_a_label_with_one_row_in_its_group(handling, copies):
    x, labels = tagged()
    pair = [np.flatnonzero(labels[:, at] & (labels[:, 3:].sum(axis=1) == 1))[0] for at in (3, 5)]
    df = table(x, labels)[0].assign(region=np.isin(np.arange(400), pair).astype(int))
    sampler = MLSMOTE(label_col=NAMES, group_cols="region", small_groups=handling, **TRACED)
    if copies is None:
        with pytest.raises(ResampleError, match="only one usable row in its group"):
            resample(sampler, df)
        return
    out, report = resample(sampler, df)
    pd.testing.assert_frame_equal(
        out[out.region == 1][df.columns[1:]].sort_values("f0", ignore_index=True),
        df.iloc[pair * (1 + copies), 1:].sort_values("f0", ignore_index=True),
    )
    assert warned(report, "only one usable row") != copies


def test_rows_and_rare_labels_with_the_same_numbers_are_told_apart():
    labels = np.column_stack([np.arange(40)[:, None] < np.full(4, 6), np.ones(40, bool)])
    df, names = table(tagged(40)[0], labels)
    out, _ = resample(MLSMOTE(label_col=names, **TRACED), df)
    assert out.seed_id.value_counts().to_dict() == dict.fromkeys(range(6), 4)


def test_a_label_of_one_row_or_none_hides_no_other():
    x, labels = tagged()
    stray = np.column_stack([labels, np.arange(400) == 7, np.zeros(400, bool)])
    df, names = table(x, stray)
    _, report = resample(MLSMOTE(label_col=names, id_col="id"), df)
    assert [one["label"] for one in report.details["labels"] if one["is_rare"]] == NAMES[3:]
    _, report = resample(MLSMOTE(label_col=names, id_col="id", max_imbalance=1.5), df)
    assert [one["label"] for one in report.details["labels"] if one["is_rare"]] == NAMES[2:]


def test_every_row_may_have_a_rare_label_but_only_those_rows_can_grow():
    x, labels = tagged()
    df = table(x, np.column_stack([np.ones(400), np.arange(400)[:, None] % 3 == np.arange(3)]))[0]
    assert resample(MLSMOTE(label_col=NAMES[:4], id_col="id"), df)[1].after == {"rare": 800}
    with pytest.raises(ResampleError, match="Only the rows with a rare label"):
        plan(MLSMOTE(label_col=NAMES, id_col="id", sampling_strategy={"common": 999}), table(x, labels)[0])
