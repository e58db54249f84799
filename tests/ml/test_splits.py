import sys

import numpy as np
import pandas as pd
import pytest
from imblearn.metrics import classification_report_imbalanced
from pyspark.ml.classification import NaiveBayes
from pyspark.ml.tuning import CrossValidator
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.real_data import troubles
from spark_resample import (
    GMeanEvaluator,
    ResampleError,
    ResampleWarning,
    classification_report,
    stratified_folds,
    stratified_split,
)
from spark_resample._kernels import limits
from tests.helpers import bag, from_pandas

LABELS = ["ok"] * 500 + ["odd"] * 70 + ["fraud"] * 30 + [None] * 40


@pytest.mark.portable
def test_a_split_has_exact_shares_and_one_answer_for_a_seed(spark, as_if_large):
    df = from_pandas(spark, pd.DataFrame({"the.x": np.arange(640) % 7, "label": LABELS}))  # with many equal rows

    def parts(rows, **arguments):
        return [part.collect() for part in stratified_split(rows, [0.7, 0, 0.1, 0.2], **arguments)]

    found, other = parts(df), parts(df, random_state=1)
    sizes = [[sum(row.label == label for row in part) for part in found] for label in ("ok", "odd", "fraud")]
    assert sizes == [[350, 0, 50, 100], [49, 0, 7, 14], [21, 0, 3, 6]]
    assert bag(row for part in found for row in part) == bag(df.collect())
    as_if_large()
    assert list(map(bag, found)) == list(map(bag, parts(df.repartition(3)))) != list(map(bag, other))


@pytest.mark.parametrize("groups", [40, 30_000])
def test_groups_stay_whole_and_are_shared_as_well_as_by_scikit_learn(spark, groups):
    rng = np.random.default_rng(0)
    customer = (groups * rng.random(60_000) ** 2).astype(int)
    table = pd.DataFrame({"customer": customer, "label": np.int64(rng.random(60_000) < 0.1 * (customer % 3))})
    folded = stratified_folds(from_pandas(spark, table), 4, group_cols="customer")
    out = pd.DataFrame(folded.collect(), columns=folded.columns)
    assert len(out) == len(table) and out.groupby("customer").fold.nunique().max() == 1

    def worst(folds, labels):
        return (pd.crosstab(folds, labels, normalize="columns") - 0.25).abs().to_numpy().max()

    bound = 0.001
    if groups < 100:
        theirs = np.zeros(len(table))
        for fold, (_, test) in enumerate(StratifiedGroupKFold(4).split(table, table.label, customer)):
            theirs[test] = fold
        bound = worst(theirs, table.label) + 0.005
    assert worst(out.fold, out.label) < bound


def test_a_cross_validator_takes_the_folds(table, assembler):
    folded = stratified_folds(assembler.transform(table), 2, id_col="id")
    assert sorted(map(tuple, folded.groupBy("fold", "label").count().collect())) == [
        (0, 0, 270),
        (0, 1, 30),
        (1, 0, 270),
        (1, 1, 30),
    ]
    model = NaiveBayes(modelType="gaussian")
    tuned = CrossValidator(
        estimator=model, estimatorParamMaps=[{}], evaluator=GMeanEvaluator(), numFolds=2, foldCol="fold"
    )
    assert tuned.fit(folded).avgMetrics[0] > 0.2


def test_a_table_that_changes_fails_the_action(spark, tmp_path):
    spark.range(100).selectExpr("id", "int(id < 20) label").write.saveAsTable(name := f"split_{tmp_path.name}")
    train, _ = stratified_split(spark.table(name), [1, 1])
    spark.range(100, 110).selectExpr("id", "1 label").write.insertInto(name)
    with pytest.raises(Exception, match="The input changed"):
        train.count()
    assert stratified_split(spark.table(name), [1, 1])[0].count() == 55
    spark.sql(f"DROP TABLE {name}")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda df: stratified_split(df, [1]), "weights must be a list of 2 to 100"),
        (lambda df: stratified_split(df, [1, -1]), "weights must be"),
        (lambda df: stratified_folds(df, 2, fold_col="ID"), "already has a column 'ID'"),
        (lambda df: stratified_folds(df, 61), "60 rows, too few for 61 folds"),
        (lambda df: stratified_folds(df.selectExpr("*", "id % 2 g"), 3, group_cols="g"), "2 groups of group_cols"),
        (lambda df: classification_report(df.selectExpr("label", "'ok' prediction")), "IndexToString"),
    ],
)
def test_mistakes(table, call, message):
    with pytest.raises(ResampleError, match=message):
        call(table)


@pytest.mark.portable
def test_the_classification_report_is_imbalanced_learns(spark):
    rng = np.random.default_rng(0)
    y = rng.choice(4, 500, p=[0.7, 0.2, 0.07, 0.03])
    predicted = np.where((rng.random(500) < 0.6) & (y < 3), y, rng.choice([0, 1, 2, 4], 500))  # never 3, and 4 is none
    found = classification_report(from_pandas(spark, pd.DataFrame({"label": y, "prediction": predicted * 1.0})))
    theirs = classification_report_imbalanced(y, predicted, output_dict=True, zero_division=0)
    expected = [
        [own[name] for name in ("pre", "rec", "spe", "f1", "geo", "iba", "sup")] for own in list(theirs.values())[:5]
    ]
    assert found.index.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(found, expected)


def sizes(spark, labels, weights, seed=0):
    df = from_pandas(spark, pd.DataFrame({"id": range(len(labels)), "label": labels}))
    return [[row.label for row in part.collect()] for part in stratified_split(df, weights, random_state=seed)]


def test_the_remainders_of_small_classes_are_shared_out(spark):
    tests = [sizes(spark, range(10), [0.9, 0.1], seed)[1] for seed in range(3)]
    assert list(map(len, tests)) == [1, 1, 1] and len({part[0] for part in tests}) > 1
    assert list(map(len, sizes(spark, np.arange(5000) % 500, [99, 1]))) == [4950, 50]
    folded = stratified_folds(from_pandas(spark, pd.DataFrame({"id": range(70), "label": np.arange(70) % 10})), 5)
    counts = pd.crosstab(*pd.DataFrame(folded.select("fold", "label").collect()).T.to_numpy())
    assert counts.sum(axis=1).tolist() == [14] * 5 and set(counts.to_numpy().ravel()) == {1, 2}


def test_a_part_never_lacks_a_class_in_silence(spark):
    df = spark.range(200).selectExpr("id % 10 g", "int(id % 10 < 2 AND id < 100) label")
    with pytest.raises(ResampleError, match="Class 1 is in only 2 groups of group_cols, too few for 5 folds"):
        stratified_folds(df, 5, group_cols="g")
    with pytest.warns(ResampleWarning, match="Class 1 is in 2 groups of group_cols, and part 1 gets none"):
        stratified_split(df, [9, 1], group_cols="g")


@pytest.mark.parametrize("others", [0, pytest.param(60_000, marks=pytest.mark.thorough)])
def test_as_many_folds_as_groups_of_the_rare_class(spark, others):
    df = spark.range(400 + others).selectExpr("if(id < 400, id % 100, id) g", "int(id < 100) label")
    for seed in range(6):
        rare = stratified_folds(df, 100, group_cols="g", random_state=seed).where("label = 1")
        assert sorted(row.fold for row in rare.collect()) == list(range(100))


def test_groups_that_change_fail_the_action(spark, tmp_path):
    def write(groups):
        table = pd.DataFrame({"id": range(400), "g": groups, "label": np.arange(400) % 7 == 0})
        table.to_parquet(tmp_path / "a.parquet", compression=None, use_dictionary=False, write_statistics=False)

    write(np.arange(400) % 20)
    train, test = stratified_split(spark.read.parquet(str(tmp_path)), [1, 1], id_col="id", group_cols="g")
    assert train.count() == 200
    write(np.arange(400) // 20)
    with pytest.raises(Exception, match="The input changed"):
        test.count()


def test_g_mean_is_not_earned_by_silence(spark):
    scored = spark.range(20).selectExpr("int(id < 4) `is.fraud`", "if(id < 3, NULL, double(id < 4)) prediction")
    evaluator = GMeanEvaluator(labelCol="is.fraud")
    assert GMeanEvaluator().evaluate(scored.toDF("label", "prediction")) == evaluator.evaluate(scored) == 0.5
    with pytest.raises(ResampleError, match="two or more classes"):
        evaluator.evaluate(scored.where("`is.fraud` = 0"))


def folds_of(df, n_folds, **arguments):
    folded = stratified_folds(df, n_folds, **arguments)
    return pd.DataFrame(folded.collect(), columns=folded.columns).sort_values("id", ignore_index=True)


def labelled(labels):
    return pd.DataFrame(labels).add_prefix("l").reset_index(names="id")


def unevenness(labels, parts, shares):
    """The mean distance of a label's rows in a part from the part's share of them, as a part of that share."""
    filled = np.array([labels[parts == part].sum(axis=0) for part in range(len(shares))])
    return np.abs(filled / np.outer(shares, labels.sum(axis=0)) - 1).mean()


@pytest.mark.portable
def test_each_quantile_of_a_continuous_label_is_shared_exactly(spark, as_if_large):
    cost = np.append(np.random.default_rng(0).lognormal(0, 2, 600), [np.nan] * 20)
    df = from_pandas(spark, pd.DataFrame({"id": range(620), "cost": cost}))
    out = folds_of(df, 3, label_col="cost", n_bins=10)
    assert len(out) == 620 and (pd.crosstab(pd.qcut(out.cost, 10), out.fold) == 20).all(axis=None)
    as_if_large()
    assert folds_of(df.repartitionByRange(4, "cost"), 3, label_col="cost", n_bins=10).equals(out)


@pytest.mark.parametrize("common", [0.0, 99.0], ids=["mostly none", "mostly capped"])
def test_a_value_that_most_rows_have_leaves_the_others_a_bin(spark, common):
    cost = np.append(np.full(360, common), np.arange(1.0, 41))
    _, test = stratified_split(from_pandas(spark, pd.DataFrame({"cost": cost})), [3, 1], label_col="cost", n_bins=4)
    assert sorted(row.cost == common for row in test.collect()) == [False] * 10 + [True] * 90


@pytest.mark.parametrize("weights", [[1] * 5, pytest.param([0.8, 0.2], marks=pytest.mark.thorough)], ids=str)
def test_several_labels_are_shared_as_evenly_as_by_iterative_stratification(spark, weights, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, f"{sys.prefix}/peers"])
    from iterstrat.ml_stratifiers import IterativeStratification

    labels, shares = troubles()[1], np.array(weights) / sum(weights)
    table = labelled(labels)
    parts = np.full(len(table), -1)
    split = stratified_split(from_pandas(spark, table), weights, label_col=table.columns[1:], id_col="id")
    for part, rows in enumerate(split):
        parts[[row.id for row in rows.select("id").collect()]] = part
    assert np.abs(np.bincount(parts) - shares * len(table)).max() < 1
    theirs = []
    for seed in range(5):
        shuffled = np.random.default_rng(seed).permutation(labels)
        theirs.append(
            unevenness(shuffled, IterativeStratification(shuffled, shares, np.random.RandomState(seed)), shares)
        )
    assert unevenness(labels, parts, shares) <= np.median(theirs) + 1e-12


@pytest.mark.portable
def test_a_split_by_several_labels_has_one_answer_and_every_row(spark, as_if_large):
    rng = np.random.default_rng(0)
    table = labelled(rng.random((500, 8)) < np.geomspace(0.02, 0.5, 8)).astype({"l0": int, "l1": float})
    table.loc[:29, "l1"] = np.nan
    df, names = from_pandas(spark, table), list(table.columns[1:])
    out = folds_of(df, 4, label_col=names)
    assert out.id.tolist() == list(range(500)) and out.fold[:30].nunique() == 4
    assert np.ptp(out[30:].groupby("fold")[names].sum().to_numpy(float), axis=0).max() <= 2
    as_if_large()
    assert folds_of(df.repartition(3), 4, label_col=names[::-1]).equals(out)


@pytest.mark.parametrize("by", ["labels", pytest.param("bins", marks=pytest.mark.thorough)])
def test_groups_stay_whole_under_other_labels_too(spark, by):
    rng = np.random.default_rng(0)
    labels = rng.random((6000, 4)) < [0.5, 0.1, 0.01, 0.004]
    table = labelled(labels).assign(customer=rng.integers(600, size=6000), cost=rng.lognormal(size=6000))
    label = {"label_col": ["l0", "l1", "l2", "l3"]} if by == "labels" else {"label_col": "cost", "n_bins": 5}
    out = folds_of(from_pandas(spark, table), 3, group_cols="customer", **label)
    shared = labels if by == "labels" else pd.get_dummies(pd.qcut(table.cost, 5)).to_numpy()
    assert len(out) == 6000 and out.groupby("customer").fold.nunique().max() == 1
    assert unevenness(shared, out.fold, [1 / 3] * 3) < 0.02 and np.ptp(np.bincount(out.fold)) < 60


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label_col": "one", "n_bins": 4}, "'one' is constant"),
        ({"label_col": ["one", "none"]}, "is constant"),
        ({"label_col": "x"}, "give a split n_bins"),
        ({"label_col": ["a", "b"], "n_bins": 4}, "n_bins is for one continuous label"),
        ({"label_col": "x", "n_bins": 101}, "n_bins must be a whole number from 2"),
        ({"label_col": ["a", "x"]}, "must be 0 or 1"),
        ({"label_col": ["a", "b"]}, "in 4 combinations, with 4 labels in all, and the limits for 2 parts are 3 and"),
    ],
    ids=str,
)
def test_other_labels_that_cant_be_split(spark, arguments, message, monkeypatch):
    monkeypatch.setattr(limits, "MAX_STRATA", 6)
    df = spark.range(40).selectExpr("1 one", "false none", "id / 7 x", "id % 2 a", "id % 3 = 0 b")
    with pytest.raises(ResampleError, match=message):
        stratified_split(df, [1, 1], **arguments)
