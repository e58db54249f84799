"""Each group is resampled as a table of its own. The references are loops over the groups."""

import json
import math
from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from spark_resample import (
    ADASYN,
    BNSMOTE,
    LSH,
    SBC,
    SMOTE,
    SMOTEENN,
    SMOTEIPF,
    SMOTEN,
    SVMSMOTE,
    ACOSampling,
    AllKNN,
    BorderlineSMOTE,
    Chain,
    ClusterCentroids,
    CondensedNearestNeighbour,
    EditedNearestNeighbours,
    InstanceHardnessThreshold,
    IterativePartitioningFilter,
    KMeansSMOTE,
    NearMiss,
    NeighbourhoodCleaningRule,
    OneSidedSelection,
    RandomOverSampler,
    RandomUnderSampler,
    RepeatedEditedNearestNeighbours,
    Report,
    ResampleError,
    SMOTETomek,
    TomekLinks,
    correct_prior,
    limits,
)
from tests import reference
from tests.helpers import SAMPLERS, account, bag, blobs, from_pandas, make, resample, scratch_path, warned
from tests.suite.conftest import on

THOROUGH = pytest.mark.thorough
GROUPED = {"group_cols": "region", "id_col": "id", "provenance": True}
ROUTES = ["copied pool", "copied queries", "partitioned"]
# Majority and minority rows. All lie in one place, so a search across groups would find other neighbours.
SIZES = {"north": (260, 50), "south": (90, 30), "east": (40, 14), None: (60, 20), "flipped": (8, 15)}
SMALL_SIZES = {"north": (40, 10), "lone": (12, 1), "none": (9, 0), "only": (0, 3)}


def table_of(sizes, gap=1.0):
    parts = [(name, *blobs(counts, seed, gap)) for seed, (name, counts) in enumerate(sizes.items())]
    table = pd.concat(pd.DataFrame({"region": name, "f0": x[:, 0], "f1": x[:, 1], "label": y}) for name, x, y in parts)
    return table.assign(id=range(len(table))).reset_index(drop=True)


TABLE, SMALL_TABLE = table_of(SIZES), table_of(SMALL_SIZES)


@pytest.fixture(scope="module")
def df(spark):
    return from_pandas(spark, TABLE)


@pytest.fixture(scope="module")
def small_df(spark):
    return from_pandas(spark, SMALL_TABLE)


def own_rows(table, name):
    return table[table.region.isna() if name is None else table.region == name]


def counts(table, names):
    return {name: tuple(np.bincount(own_rows(table, name).label, minlength=2)) for name in names}


def groups(table=TABLE, names=("north", "south", "east", None)):
    """Each one's name, ids, features and labels."""
    for name in names:
        own = own_rows(table, name)
        yield name, own.id.to_numpy(), own[["f0", "f1"]].to_numpy(), own.label.to_numpy()


def reported(report):
    return {g["values"][0]: tuple(c["after"] for c in g["classes"]) for g in report.groups["largest"]}


def pairs(out, name, ids):
    """The seed and the partner of each new row, as row numbers of their group. An id from another fails."""
    new, number = own_rows(out, name).query("is_synthetic"), {own: at for at, own in enumerate(ids)}
    return [(number[seed], number[partner]) for seed, partner in zip(new.seed_id, new.neighbor_id, strict=True)]


def grown(sampler, df):
    out, report = resample(sampler, df)
    assert counts(out, SIZES) == reported(report) == {name: (a, max(a, b)) for name, (a, b) in SIZES.items()}
    return out


@pytest.mark.portable
@pytest.mark.parametrize("kind", [SMOTE, BorderlineSMOTE, ADASYN])
def test_seeds_and_neighbours_are_those_within_each_group(df, kind):
    out = grown(kind(**GROUPED), df)
    for name, ids, x, y in groups():
        made, minority = pairs(out, name, ids), reference.rows(y == 1)
        assert all(partner in reference.knn(x, [seed], minority, 5)[0] for seed, partner in made)
        weights = {
            SMOTE: dict.fromkeys(minority, 1),
            BorderlineSMOTE: dict.fromkeys(reference.danger(x, y), 1),
            ADASYN: reference.majority_neighbors(x, y, 5),
        }[kind]
        ideal = np.array([weights.get(row, 0) for row in range(len(y))]) * len(made) / sum(weights.values())
        assert np.abs(np.bincount([seed for seed, _ in made], minlength=len(y)) - ideal).max() < 1


def test_borderline_2_heads_for_any_class_but_no_other_group(df):
    out = grown(BorderlineSMOTE(kind="borderline-2", **GROUPED), df)
    for name, ids, x, y in groups():
        assert all(partner in reference.knn(x, [seed], range(len(y)), 5)[0] for seed, partner in pairs(out, name, ids))


@pytest.mark.parametrize("k3", [1, pytest.param(None, marks=THOROUGH)])
def test_bn_smote_has_a_seed_set_for_each_group(df, k3):
    out = grown(BNSMOTE(k3=k3, **GROUPED), df)
    for name, ids, x, y in groups():
        seeds, partners = map(set, zip(*pairs(out, name, ids), strict=True))
        assert partners <= seeds == reference.bn_sets(x, y, 5, 3, k3 or y.sum() // 2)[2]


def test_a_groups_rows_are_repeated_equally_often(df):
    out = grown(RandomOverSampler(**GROUPED), df)
    for name, ids, _, y in groups():
        copies = own_rows(out, name).seed_id.value_counts()
        assert set(copies.index) == set(ids[y == 1]) and copies.max() - copies.min() <= 1


def edited(x, y, classes):
    near = reference.knn(x, range(len(y)), range(len(y)), 3)
    return set(reference.rows((y[near] == y[:, None]).all(axis=1) | ~np.isin(y, classes)))


def unlinked(x, y, classes):
    ends = (reference.tomek_majority_ends(x, (y != label).astype(int), range(len(y))) for label in classes)
    return set(range(len(y))).difference(*ends)


@pytest.mark.parametrize(
    ("kind", "outcomes"),
    [
        (TomekLinks, lambda x, y: [unlinked(x, y, [0])]),
        (EditedNearestNeighbours, lambda x, y: [edited(x, y, [0])]),
        (NeighbourhoodCleaningRule, lambda x, y: [reference.ncl_kept(x, y)]),
        (RepeatedEditedNearestNeighbours, lambda x, y: [reference.edited_in_rounds(x, y, [3] * 100, repeats=True)]),
        (AllKNN, lambda x, y: [reference.edited_in_rounds(x, y, [1, 2, 3], repeats=False)]),
        (OneSidedSelection, lambda x, y: (reference.oss_kept(x, y, [seed]) for seed in reference.rows(y == 0))),
    ],
)
def test_a_cleaner_applies_its_rule_within_each_group(df, kind, outcomes):
    out, report = resample(kind(**GROUPED), df)
    assert counts(out, SIZES) == reported(report) and len(out) < len(TABLE)
    for _, ids, x, y in groups(names=SIZES):
        assert set(reference.rows(np.isin(ids, out.id))) in outcomes(x, y)


@pytest.mark.parametrize(("kind", "rule"), [(SMOTEENN, edited), pytest.param(SMOTETomek, unlinked, marks=THOROUGH)])
def test_only_the_groups_that_grew_are_cleaned(spark, kind, rule):
    sizes = SMALL_SIZES | {"south": (60, 20), "flipped": (8, 15)}
    df, sampler = from_pandas(spark, table_of(sizes, gap=0.3)), kind(**GROUPED)
    (out, report), (before, _) = resample(sampler, df), resample(SMOTE(**GROUPED), df)
    for name, _, x, y in groups(before, sizes):
        kept = rule(x, y, [0, 1]) if name in ("north", "south") else range(len(y))
        assert sorted(own_rows(out, name).f0) == sorted(x[list(kept), 0])
    assert counts(out, sizes) == reported(report)
    assert reported(sampler.plan(df)) == sizes | {"north": (None, None), "south": (None, None)}


@pytest.mark.parametrize("kind", [RandomUnderSampler, SBC, ACOSampling])
def test_each_group_is_cut_to_its_own_minority(df, kind):
    out, report = resample(make(kind, sampling_strategy=0.8, max_rows_per_colony=100, **GROUPED), df)
    assert counts(out, SIZES) == reported(report) == {name: (min(a, b * 5 // 4), b) for name, (a, b) in SIZES.items()}
    assert out.id.is_unique and not bag(out[TABLE.columns].values) - bag(TABLE.values)


@pytest.mark.parametrize("version", [1, 2, pytest.param(3, marks=THOROUGH)])
def test_near_miss_measures_from_its_own_groups_minority(df, monkeypatch, version):
    monkeypatch.setattr("spark_resample.neighbors.farthest._FIRST_SHELL_ROWS", 4)
    out, report = resample(NearMiss(version=version, **GROUPED), df)
    assert counts(out, SIZES) == reported(report)
    for _, ids, x, y in groups():
        assert set(reference.rows(np.isin(ids, out.id) & (y == 0))) == reference.near_miss_kept(x, y, version)


def test_the_condensed_rows_classify_their_own_group(df):
    out, _ = resample(CondensedNearestNeighbour(**GROUPED), df)
    for _, ids, x, y in groups():
        is_kept = np.isin(ids, out.id)
        assert (
            y[reference.knn(x, reference.rows(~is_kept), reference.rows(is_kept), 1)] == 0
        ).all() and not is_kept.all()


def mirrored(spark):
    """Two groups, in which the classes lie the other way round. A model of both would learn nothing."""
    table = table_of({"a": (200, 40), "b": (150, 50)}, gap=4)
    table.loc[table.region == "b", ["f0", "f1"]] = 4 - table.loc[table.region == "b", ["f0", "f1"]]
    table.loc[[0, 240], ["f0", "f1"]] = [[4, 4], [0, 0]]  # a majority row in the midst of each minority
    return table, from_pandas(spark, table)


@pytest.mark.parametrize("kind", [InstanceHardnessThreshold, IterativePartitioningFilter])
def test_each_group_has_models_of_its_own(spark, kind):
    table, df = mirrored(spark)
    out, report = resample(make(kind, n_partitions=3, **GROUPED), df)
    assert not {0, 240} & set(out.id) and counts(out, "ab") == reported(report)
    assert (
        counts(out, "ab") == {"a": (40, 40), "b": (50, 50)}
        if kind is InstanceHardnessThreshold
        else len(out) > len(table) - 8
    )


def test_smote_ipf_grows_and_filters_each_group_by_itself(spark):
    _, df = mirrored(spark)
    out, report = resample(SMOTEIPF(n_partitions=3, **GROUPED), df)
    assert not {0, 240} & set(out.id) and counts(out, "ab") == reported(report)
    steps = [SMOTE(**GROUPED), make(IterativePartitioningFilter, n_partitions=3, sampling_strategy="all", **GROUPED)]
    assert sorted(out.f0) == sorted(resample(Chain(steps=steps), df)[0].f0) and len(out) > 0.95 * 700


def test_each_group_has_its_own_support_vectors(df):
    out = grown(SVMSMOTE(**GROUPED), df)
    for name, ids, x, y in groups():
        strangers = reference.majority_neighbors(x, y, 10)
        support = {row for row in SVC().fit(x, y).support_ if y[row] == 1 and strangers[row] < 10}
        assert {seed for seed, _ in pairs(out, name, ids)} == support


@pytest.mark.parametrize("kind", [KMeansSMOTE, SMOTEN])
def test_partners_come_from_the_seeds_group(df, kind):
    out = grown(make(kind, **GROUPED), df)
    assert all(y[np.ravel(pairs(out, name, ids))].all() for name, ids, _, y in groups())


def test_centroids_and_noise_follow_each_groups_own_spread(spark):
    table = table_of({"a": (600, 60), "b": (600, 60)})
    table.loc[table.region == "b", ["f0", "f1"]] *= 1000
    df = from_pandas(spark, table)
    for sampler in (ClusterCentroids(**GROUPED), RandomOverSampler(shrinkage=1, **GROUPED)):
        out, report = resample(sampler, df)
        spread = out[out.is_synthetic].groupby("region").f0.std() / [1, 1000]
        assert counts(out, "ab") == reported(report) and spread.between(0.8, 1.5).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "sampler",
    [
        NearMiss(version=2),
        NearMiss(version=3),
        ClusterCentroids(voting="hard"),
        RandomOverSampler(shrinkage=1),
        RandomUnderSampler(replacement=True),
    ],
    ids=str,
)
def test_the_variants_too_give_the_same_rows_on_the_largest_route(df, as_if_large, monkeypatch, sampler):
    monkeypatch.setattr("spark_resample.neighbors.farthest._FIRST_SHELL_ROWS", 8)
    monkeypatch.setattr("spark_resample.clustering.summary._CELL_ROWS", 16)
    sampler = sampler.copy().setParams(**GROUPED)
    out, report = resample(sampler, df)
    as_if_large("partitioned")
    assert bag(resample(sampler, df.repartition(3))[0].values) == bag(out.values)
    assert counts(out, SIZES) == reported(report)


@pytest.mark.parametrize("fitted_rows", [30_000, 100])
def test_sbc_finds_each_groups_own_clusters(spark, monkeypatch, fitted_rows):
    monkeypatch.setattr("spark_resample.frames.transport.hands._HAND_ROWS", 3 * fitted_rows)
    clusters = {"a": [(400, 40), (200, 10), (300, 30)], "b": [(30, 2), (30, 6), (30, 3)]}
    parts = [
        table_of({name: sizes}, gap=0).assign(f0=lambda t, at=at, name=name: t.f0 + 1e4 * (at + ord(name) * 3), blob=at)
        for name, own in clusters.items()
        for at, sizes in enumerate(own)
    ]
    sampler = SBC(n_clusters=3, group_cols="region", features_col=["f0", "f1"])
    out, report = resample(sampler, from_pandas(spark, pd.concat(parts)))
    for name, own in clusters.items():
        ratios = np.array([a / b for a, b in own])
        ideal = sum(b for _, b in own) * ratios / ratios.sum()
        assert np.abs(np.bincount(own_rows(out, name).query("label == 0").blob) - ideal).max() < 1
    assert report.details["k_means"]["sampled_groups"] == (2 if fitted_rows == 100 else 0)


@THOROUGH
def test_colonies_rank_within_each_group(small_df, df):
    sampler = make(ACOSampling, max_rows_per_colony=100, group_cols="region", id_col="id")
    ranked = sampler.rank(df)
    ranks, (out, _) = pd.DataFrame(ranked.collect(), columns=ranked.columns), resample(sampler, df)
    ranked.unpersist()
    for name, (majority, minority) in SIZES.items():
        own = own_rows(ranks, name)
        assert sorted(own["rank"]) == list(range(1, majority + 1))
        assert set(own.id[own["rank"] <= minority]) == set(own_rows(out, name).query("label == 0").id)
    ranked = sampler.rank(small_df)
    assert {(row.region, row.rank is None) for row in ranked.collect()} == {
        ("north", False),
        ("lone", True),
        ("none", True),
    }
    ranked.unpersist()


@pytest.mark.parametrize(
    ("sampler", "changed", "small"),
    [
        (SMOTE(), {"north": (40, 40)}, 2),
        (SMOTE(small_groups="repeat"), {"north": (40, 40), "lone": (12, 12)}, 1),
        (SMOTE(sampling_rate=2), {"north": (40, 30), "only": (0, 9)}, 1),
        (SMOTE(sampling_strategy={1: 27}), {"north": (40, 20), "only": (0, 6)}, 1),
        (RandomOverSampler(), {"north": (40, 40), "lone": (12, 12)}, 1),
        (RandomUnderSampler(), {"north": (10, 10), "lone": (1, 1)}, 1),
        (RandomUnderSampler(sampling_strategy={0: 20}), {"north": (13, 10), "lone": (4, 1), "none": (3, 0)}, 0),
        *(
            pytest.param(kind(small_groups="repeat"), {"north": (40, 40), "lone": (12, 12)}, 1, marks=THOROUGH)
            for kind in (BorderlineSMOTE, ADASYN, BNSMOTE)
        ),
        *(pytest.param(kind(), {"north": (40, 40)}, 2, marks=THOROUGH) for kind in (BorderlineSMOTE, ADASYN, BNSMOTE)),
        pytest.param(SBC(), {"north": (10, 10), "lone": (1, 1)}, 1, marks=THOROUGH),
        pytest.param(make(ACOSampling), {"north": (10, 10)}, 2, marks=THOROUGH),
    ],
    ids=str,
)
def test_groups_that_cant_reach_their_targets(small_df, sampler, changed, small):
    sampler = sampler.copy().setParams(**GROUPED)
    out, report = resample(sampler, small_df)
    assert counts(out, SMALL_SIZES) == reported(report) == reported(sampler.plan(small_df)) == SMALL_SIZES | changed
    assert report.groups["small"] == small and warned(report, f"In {small} of the 4 groups") == bool(small)
    assert own_rows(out, "lone").query("label == 1").f0.nunique() == 1


def test_a_cleaner_leaves_a_group_of_one_class(small_df):
    out, report = resample(OneSidedSelection(**GROUPED), small_df)
    assert counts(out, ["none", "only"]) == {"none": (9, 0), "only": (0, 3)} and warned(report, "region='none'")


def test_a_table_of_only_small_groups_stays_as_it_is(small_df):
    df = small_df.where("region != 'north'")
    out, report = resample(SMOTEENN(group_cols="region", id_col="id"), df)
    assert bag(out.values) == bag(df.collect()) and len(report.warnings) == 1 and warned(report, "region='lone'")


def test_mistakes_are_named(small_df, monkeypatch):
    with pytest.raises(ResampleError, match=r"In 2 of the 4 groups, class 1 .*region='lone'.*small_groups"):
        SMOTE(group_cols="region", small_groups="error").run(small_df)
    for name, message in (("regoin", "closest are 'region'"), ("label", "label_col"), ("id", "id_col")):
        with pytest.raises(ResampleError, match=message):
            SMOTE(group_cols=name, id_col="id").run(small_df)
    with pytest.raises(ResampleError, match="too small to resample keep 21"):
        ACOSampling(group_cols="region", sampling_strategy={0: 20}).plan(small_df)
    with pytest.raises(ResampleError, match="no one correction fits"):
        correct_prior(RandomUnderSampler(group_cols="region").plan(small_df))
    monkeypatch.setattr(limits, "MAX_STRATA", 7)
    with pytest.raises(ResampleError, match="groups times the classes are past the limit of 7"):
        SMOTE(group_cols="region").run(small_df)


def test_several_columns_of_any_type_form_the_groups(spark):
    days, numbers = [date(2024, 1, 1), None], [0.0, -0.0, math.nan, None, 1.0]
    keys = [(day, number, other) for day in days for number in numbers for other in (None, 1.0)]
    rows = [(*key, float(at), int(at < 2)) for key in keys for at in range(5)]
    df = spark.createDataFrame(rows, "day date, `a.b` double, other double, x double, label int")
    with SMOTE(group_cols=["DAY", "a.b", "other"]).run(df) as result:
        sizes = result.data.groupBy("day", "`a.b`", "other", "label").count().collect()
    assert result.report.features == ["x"] and result.report.groups["count"] == len(sizes) // 2 == 16
    assert all(row["count"] == (6 if row["a.b"] == 0 else 3) for row in sizes)


def test_each_class_keeps_its_weight_in_each_group(df):
    out, _ = resample(RandomUnderSampler(weight_col="w", reweight=True, **GROUPED), df)
    for name, sizes in SIZES.items():
        assert own_rows(out, name).groupby("label").w.sum().tolist() == pytest.approx(sizes)


@pytest.mark.parametrize("kind", [SMOTE, pytest.param(SBC, marks=THOROUGH)])
@pytest.mark.parametrize("handling", ["ignore", pytest.param("skip", marks=THOROUGH)])
def test_invalid_rows_are_counted_in_their_groups(spark, kind, handling):
    table = TABLE.assign(f0=TABLE.f0.mask(TABLE.id % 9 == 0))
    out, report = resample(make(kind, handle_invalid=handling, **GROUPED), from_pandas(spark, table))
    sizes = counts(table.dropna(subset="f0") if handling == "skip" else table, SIZES)
    wanted = {name: (a, max(a, b)) if kind is SMOTE else (min(a, b), b) for name, (a, b) in sizes.items()}
    assert counts(out, SIZES) == reported(report) == wanted


def test_a_chain_plans_and_reports_by_group(df):
    cut, grow = RandomUnderSampler(sampling_strategy=0.5, **GROUPED), SMOTE(new_ids="generate", **GROUPED)
    out, report = resample(chain := Chain(steps=[cut, grow]), df)
    wanted = {name: (min(a, 2 * b), max(min(a, 2 * b), b)) for name, (a, b) in SIZES.items()}
    assert counts(out, SIZES) == reported(report) == reported(chain.plan(df)) == wanted and out.id.is_unique
    assert report.groups["largest"][0]["classes"][0] == {"label": 0, "before": 260, "after": 100}
    assert Report.from_dict(json.loads(json.dumps(report.to_dict()))) == report
    assert "group north: 0: 260 to 100, 1: 50 to 100" in repr(report)
    assert Chain(steps=[cut, SMOTE()]).plan(df).after == {0: 236, 1: 236}
    assert Chain(steps=[RandomUnderSampler(sampling_strategy=0.5), grow]).plan(df).after == {0: None, 1: None}


def test_steps_know_of_each_others_groups_however_long_their_values(df):
    long = df.selectExpr("concat(repeat('x', 70), coalesce(region, '')) region", "length(region) store", "f0", "label")
    plan = Chain(steps=[SMOTE(group_cols="region"), RandomOverSampler(group_cols="region")]).plan(long)
    assert sorted(reported(plan).values()) == sorted((max(sizes),) * 2 for sizes in SIZES.values())
    assert Chain(steps=[SMOTE(), RandomUnderSampler(group_cols="store")]).plan(long).features == ["f0"]


@THOROUGH
def test_large_groups_that_get_no_hash_are_warned_of(df, monkeypatch):
    monkeypatch.setattr("spark_resample.neighbors.calibration._EXACT_PAIRS", 800)
    monkeypatch.setattr(limits, "HASHED_SIDES", 1)
    assert warned(resample(SMOTE(neighbors="lsh", **GROUPED), df)[1], "1 large groups are searched exactly")


@on(ADASYN, rest=THOROUGH, slow=set(SAMPLERS) - {BNSMOTE, SBC, ACOSampling, RandomUnderSampler, OneSidedSelection})
def test_the_rows_are_the_same_on_every_route_and_in_any_layout(df, as_if_large, monkeypatch, kind):
    monkeypatch.setattr("spark_resample.frames.transport.hands._HAND_ROWS", 300)
    sampler = make(kind, max_rows_per_colony=100, **GROUPED)
    out, report = resample(sampler, df)
    as_if_large("partitioned")
    again, second = resample(sampler, df.repartition(3))
    assert bag(again.values) == bag(out.values) and second.groups == report.groups


@pytest.mark.parametrize("route", [pytest.param(route, marks=THOROUGH) for route in ROUTES])
def test_large_groups_are_hashed_beside_many_small_ones(spark, as_if_large, route):
    sizes = {"a": (3000, 1500), "b": (2000, 900)} | {str(n): (5, 2 + n % 2) for n in range(400)}
    table = table_of(sizes)
    df, sampler = from_pandas(spark, table), SMOTE(neighbors=LSH(), **GROUPED)
    out, report = resample(sampler, df)
    assert report.searches[0]["method"] == "lsh-kmeans" and len(report.groups["largest"]) == 100
    assert counts(out, sizes) == {name: (a, a) for name, (a, _) in sizes.items()}
    for name, ids, x, y in groups(table, sizes):
        seeds, partners = np.array(pairs(out, name, ids)).T
        assert (reference.knn(x, seeds, reference.rows(y == 1), 5) == partners[:, None]).any(axis=1).mean() > 0.9
    as_if_large(route)
    assert bag(resample(sampler, df)[0].values) == bag(out.values)


def many_groups(spark, rows, group):
    """One row in five of each group is of the minority."""
    columns = "id", f"{group} region", "sin(id) f0", "cos(id * 7) f1", "int(id % 5 = 0) label"
    spark.range(0, rows, 1, 2).selectExpr(*columns).write.parquet(path := scratch_path())
    return spark.read.parquet(path)


@THOROUGH
@pytest.mark.parametrize("kind", [SMOTE, BNSMOTE, RandomUnderSampler, SBC, OneSidedSelection])
def test_the_jobs_dont_depend_on_the_number_of_groups(spark, monkeypatch, kind):
    monkeypatch.setattr(limits, "LISTED_KEYS", 0)  # else the number of rows that go decides on a job
    jobs = []
    for size in (20_000, 1000, 100):
        df = many_groups(spark, 60_000, f"id div {size}")
        with account(spark) as spent, make(kind, k3=3, **GROUPED).run(df) as result:
            result.data.write.format("noop").mode("overwrite").save()
        jobs.append(spent.jobs)
    assert max(jobs) <= jobs[0], jobs


@pytest.mark.slow
@pytest.mark.parametrize("kind", [kind for kind in SAMPLERS if kind is not ACOSampling])
def test_a_hundred_thousand_small_groups_beside_a_large_one(spark, kind):
    df = many_groups(spark, 2_500_000, "least(id div 20, 100000)")
    with make(kind, **GROUPED).run(df) as result:
        sizes = result.data.groupBy("region").pivot("label", [0, 1]).count().fillna(0).toPandas().set_index("region")
    assert sizes.sum().tolist() == list(result.report.after.values()) and result.report.groups["count"] == 100_001
    assert tuple(sizes.loc[100_000]) == reported(result.report)["100000"]
    if None not in make(kind, **GROUPED).plan(df).after.values():
        assert (sizes["0"] == sizes["1"]).all()


@pytest.mark.slow
def test_three_groups_of_millions_of_rows(spark):
    df = many_groups(spark, 6_000_000, "id div 2000000")
    with SMOTE(sampling_strategy=0.3, **GROUPED).run(df) as result:
        new = result.data.where("is_synthetic").selectExpr("region", "seed_id div 2000000", "neighbor_id div 2000000")
        assert bag(new.groupBy(new.columns).count().collect()) == bag((n, n, n, 80_000) for n in range(3))
    assert result.report.searches[0]["method"] == "lsh-kmeans" and result.report.recall > 0.95


@pytest.mark.parametrize("kind", [SMOTE, pytest.param(RandomUnderSampler, marks=THOROUGH)])
def test_a_row_that_changes_its_group_fails_the_action_and_the_next_run_sees_it(spark, tmp_path, kind):
    source, moved = tmp_path / "in.parquet", TABLE.assign(region=TABLE.region.replace("south", "north"))
    TABLE.to_parquet(source, compression=None)
    with kind(**GROUPED).run(spark.read.parquet(str(source))) as result:
        TABLE.assign(region=TABLE.region.replace({"south": "north", "north": "south"})).to_parquet(
            source, compression=None
        )
        with pytest.raises(Exception, match="changed"):
            result.data.collect()
    moved.to_parquet(source)
    out, _ = resample(kind(**GROUPED), spark.read.parquet(str(source)))
    assert counts(out, ["north"])["north"] == ((350, 350) if kind is SMOTE else (80, 80))
