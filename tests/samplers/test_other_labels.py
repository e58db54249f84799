"""SMOGN and MLSMOTE on Spark, and with everything else."""

import json
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import HashingTF, VectorAssembler
from pyspark.ml.regression import LinearRegression
from pyspark.sql import functions as F

import spark_resample as sr
from spark_resample import MLSMOTE, SMOGN, SMOTE, ResampleError
from spark_resample._engine.reading.quantiles import quantiles
from spark_resample.testing import _awkward_table, _Check
from tests import reference
from tests.algorithms.test_mlsmote import NAMES, table, tagged
from tests.helpers import bag, from_pandas, resample, scratch_path, warned
from tests.samplers.test_memory import assert_same
from tests.suite.test_promises import assert_recorded, digest_of, recorded

THOROUGH = pytest.mark.thorough

TABLE = table(*tagged())[0]
TABLE = TABLE.assign(cost=(3 * TABLE.f0**3 + TABLE.f1).round(2), region=TABLE.id % 2, note=TABLE.id.map("n{}".format))
LABELS = {SMOGN: "cost", MLSMOTE: NAMES}
both = pytest.mark.parametrize("kind", LABELS)


def make(kind, **arguments):
    return kind(**{"label_col": LABELS[kind], "features_col": ["f0", "f1", "f2"], "id_col": "id"} | arguments)


def classes_of(out, report):
    """From the rows themselves, by the bounds or the rare labels that the report gives."""
    if ranges := report.details.get("ranges"):
        return pd.cut(
            out.cost.astype(float),
            [-np.inf, *(one["from"] for one in ranges[1:]), np.inf],
            right=False,
            labels=[one["label"] for one in ranges],
        ).astype(object)
    is_rare = out[[one["label"] for one in report.details["labels"] if one["is_rare"]]].any(axis=1)
    return is_rare.map({True: "rare", False: "common"}).where(out[NAMES].notna().all(axis=1))


@pytest.fixture(scope="module")
def df(spark):
    return from_pandas(spark, TABLE)


@pytest.fixture(scope="module")
def checks(spark):
    return {kind: _Check(kind(), _awkward_table(spark)) for kind in LABELS}


@both
@pytest.mark.portable
def test_the_same_table_with_exact_counts_and_the_recorded_rows(kind, checks, request):
    checks[kind].same_table()
    checks[kind].exact_counts()
    assert len(checks[kind].first.rows) > len(checks[kind].before)
    assert_recorded(kind, checks[kind].first.rows, request)


@both
@THOROUGH
def test_the_other_promises(kind, checks):
    checks[kind].planned_counts()
    checks[kind].one_answer_when_saved()
    checks[kind].one_answer_in_tasks()


@both
@pytest.mark.slow
@pytest.mark.parametrize("route", ["copied pool", "copied queries", "partitioned"])
def test_one_answer_on_each_route_when_staged_in_a_path(kind, route, checks, as_if_large, tmp_path):
    as_if_large(route)
    with checks[kind].sampler.copy().setParams(staging=str(tmp_path)).run(checks[kind].table) as result:
        assert digest_of(result.data.collect()) == recorded(kind)
    assert not list(tmp_path.iterdir())


@both
def test_the_rows_are_those_of_the_run_in_memory(kind, df):
    assert_same(make(kind, group_cols="region", provenance="full"), TABLE, df)


@both
@THOROUGH
def test_lsh_gives_one_answer(kind, spark, as_if_large):
    large = table(*tagged(4000))[0].eval("cost = 3 * f0**3 + f1")
    sampler, rows = make(kind, neighbors="lsh"), from_pandas(spark, large)
    with sampler.run(rows) as result:
        expected = bag(result.data.collect())
    assert result.report.searches[-1]["method"] == "lsh-kmeans" and result.report.recall > 0.9
    as_if_large("copied pool")
    with sampler.run(rows.repartition(3)) as result:
        assert bag(result.data.collect()) == expected


@pytest.mark.parametrize("kind", [pytest.param(SMOGN, marks=THOROUGH), MLSMOTE])
def test_new_keys_carried_columns_weights_and_rows_without_a_label(kind, df):
    gaps = df.withColumn("cost", F.expr("if(id < 9, array(NULL, double('nan'), double('inf'))[id % 3], cost)"))
    gaps = gaps.withColumn("l1", F.expr("if(id < 9, NULL, l1)"))
    options = {"new_ids": "generate", "provenance": True, "weight_col": "weight", "reweight": True}
    out, report = resample(make(kind, **options, undersample=True) if kind is SMOGN else make(kind, **options), gaps)
    new, labelled = out[out.is_synthetic], out[~out.id.between(0, 8)]
    assert out.id.is_unique and (new.note == new.seed_id.map("n{:.0f}".format)).all() and new.seed_id.min() >= 9
    assert report.unlabelled_rows == 9 == len(out) - len(labelled)
    by_class = labelled.groupby(classes_of(labelled, report)).weight
    assert by_class.size().to_dict() == report.after and by_class.sum().to_dict() == pytest.approx(report.before)
    roles = {column["name"] for column in report.columns if column["role"] == "label"}
    assert roles == set(np.atleast_1d(LABELS[kind]))
    added, _ = resample(make(kind, **options | {"reweight": False, "weight_col": None, "emit": "added"}), gaps)
    assert added.is_synthetic.all() and (kind is SMOGN or sorted(added.f0) == sorted(new.f0))


@both
@THOROUGH
@pytest.mark.parametrize("handling", ["ignore", "skip"])
def test_invalid_rows_that_take_no_part(kind, handling, df):
    gaps = df.withColumn("f2", F.expr("if(id % 5 = 0, NULL, f2)"))
    cutting = {"undersample": True} if kind is SMOGN else {}
    out, report = resample(make(kind, handle_invalid=handling, provenance=True, **cutting), gaps)
    assert out.f2.isna().sum() == 80 * (handling == "ignore") and (out.seed_id.dropna() % 5 > 0).all()
    assert classes_of(out, report).value_counts().to_dict() == report.after and not warned(report, "missed")


@THOROUGH
@pytest.mark.parametrize("kind", ["tinyint", "float", "decimal(6, 1)"])
def test_a_label_keeps_its_type_and_its_range(kind, df):
    typed = df.withColumn("cost", F.expr(f"CAST(greatest(least(cost * 4, 127), -128) AS {kind})"))
    with make(SMOGN, perturbation=3).run(typed) as result:
        assert result.data.schema["cost"] == typed.schema["cost"]
        out = pd.DataFrame(result.data.select("cost").collect(), columns=["cost"])
    assert classes_of(out, result.report).value_counts().to_dict() == result.report.after
    assert isinstance(out.cost[0], Decimal) == kind.startswith("decimal")


@both
@THOROUGH
def test_sparse_vectors_stay_sparse(kind, df):
    words = df.selectExpr("*", "array(string(id % 7), string(id % 7), string(id % 5), string(round(f0))) words")
    hashed = HashingTF(inputCol="words", outputCol="features").transform(words)
    out, report = resample(kind(label_col=LABELS[kind], metric="cosine"), hashed)
    assert len(out) == sum(report.after.values()) > 400 and max(len(vector.indices) for vector in out.features) <= 6
    assert classes_of(out, report).value_counts().to_dict() == report.after


@THOROUGH
def test_many_labels_take_no_time_to_plan(spark):
    names = [f"label {at}" for at in range(120)]
    flags = (f"int(pmod(hash(id, {at}), {2 if at < 60 else 30}) = 0) `{name}`" for at, name in enumerate(names))
    spark.range(600).selectExpr("id", "sin(id) x", *flags).write.parquet(path := scratch_path())
    wide = spark.read.parquet(path).dropna()
    out, report = resample(MLSMOTE(label_col=names), wide)
    assert [one["before"] + one["added"] for one in report.details["labels"]] == out[names].sum().tolist()
    assert [part.count() for part in sr.stratified_split(wide, [2, 1], label_col=names)] == [400, 200]


@both
@THOROUGH
def test_a_label_that_changes_is_refused(kind, df):
    drifting = F.expr("double(pmod(hash(id, current_timestamp()), 2))")
    changing = df.withColumn("cost", df.cost + drifting).withColumn("l2", drifting)
    with pytest.raises(Exception, match="input changed between two evaluations"):
        resample(make(kind), changing)


def test_quantiles_are_exact_in_any_partitioning(spark):
    values = np.random.default_rng(0).standard_cauchy(30_000)
    values[::3], values[1::50] = values[::3].round(), -0.0
    shares = [Fraction(share, 8) for share in range(1, 9)]
    rows = from_pandas(spark, pd.DataFrame({"value": values}))
    expected = [reference.quantile(values, share) for share in shares]
    assert quantiles(rows, shares) == expected == quantiles(rows.repartitionByRange(5, "value"), shares)
    assert quantiles(rows.limit(1), shares) == [values[0]] * 8 and quantiles(rows.limit(0), shares) == []


@pytest.mark.portable
@pytest.mark.parametrize("points", [None, {-5: 0.8, 0: 0.1, 2: 0.3, 9: 1}])
def test_relevance_weights_are_scipys(points, df):
    named = df.withColumnRenamed("cost", "the.cost")
    weight = sr.relevance_weights(named.repartition(3), "the.cost", points)
    found = [row[0] for row in named.orderBy("id").select(weight).collect()]
    np.testing.assert_allclose(found, reference.relevance(TABLE.cost.to_numpy(), points)(TABLE.cost), atol=1e-12)
    gaps = df.sparkSession.sql("SELECT explode(array(NULL, double('nan'), double('inf'))) `the.cost`")
    assert gaps.select(weight).collect() == [(None,)] * 3


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda df: SMOGN(label_col="one").plan(df.withColumn("one", F.lit(1.5))), "'one' has no rare range"),
        (lambda df: SMOGN(label_col="id").plan(df), "no rare range.*relevance="),
        (lambda df: SMOGN(label_col="cost", relevance={900: 0, 999: 1}).plan(df), "no rare range"),
        (lambda df: SMOGN(label_col="cost", relevance={900: 1, 999: 0}).plan(df), "Every value.*is in a rare range"),
        (lambda df: SMOGN(label_col="note").plan(df), r"'note' \(string\) must be a number"),
        (lambda df: SMOGN(label_col="cost").plan(df.limit(0)), "table is empty"),
        (lambda df: SMOGN(label_col="cost", features_col=["f0", "cost"]).plan(df), "is the label_col"),
        (lambda df: sr.relevance_weights(df, "id"), "no rare range"),
        (lambda df: MLSMOTE(label_col="l0").plan(df), "must list from 2 to 1,000 columns"),
        (lambda df: MLSMOTE(label_col=["l0", "id"]).plan(df), r"'id' \(bigint\) holds 2.*0 or 1"),
        (lambda df: MLSMOTE(label_col=["l0", "note"]).plan(df), "must be 0 or 1, or a boolean"),
        (lambda df: MLSMOTE(label_col=NAMES, max_imbalance=99).plan(df), "No label is rare"),
        (lambda df: MLSMOTE(label_col=NAMES, group_cols="l1").plan(df), "is the label_col"),
        (lambda df: SMOTE(label_col="cost").plan(df), "use SMOGN or relevance_weights"),
        (lambda df: SMOTE(label_col=NAMES), "use MLSMOTE"),
        (lambda df: SMOTE(label_col="tags").plan(df.withColumn("tags", F.array("l0"))), "give MLSMOTE"),
        (lambda df: sr.Chain(steps=[make(SMOGN), make(SMOGN)]).plan(df), "chain of several steps needs a label"),
        (lambda df: sr.compare(df, [make(MLSMOTE)], LogisticRegression()), "compare needs a label of classes"),
        (lambda df: sr.BalancedBaggingClassifier(sampler=SMOGN()).fit(df), "ensemble needs a label of classes"),
    ],
)
def test_refusals(attempt, message, df):
    with pytest.raises(ResampleError, match=message):
        attempt(df)


def test_a_regression_pipeline_is_saved_and_fits_the_resampled_rows(df, tmp_path):
    assembler = VectorAssembler(inputCols=["f0", "f1"], outputCol="features")
    linear, sampler = LinearRegression(labelCol="cost"), SMOGN(label_col="cost", relevance={0: 0, 12: 1})
    sr.ResamplingPipeline(stages=[assembler, sampler, linear]).save(str(tmp_path / "pipeline"))
    model = sr.ResamplingPipeline.load(str(tmp_path / "pipeline")).fit(df)
    rows, _ = resample(sampler, assembler.transform(df))
    assert isinstance(model, PipelineModel) and (rows.cost >= 6).sum() == (TABLE.cost < 6).sum()
    x = np.array([[*vector, 1] for vector in rows.features])
    fitted = model.stages[-1]
    np.testing.assert_allclose([*fitted.coefficients, fitted.intercept], np.linalg.lstsq(x, rows.cost, None)[0])
    assert model.transform(df).count() == 400


@THOROUGH
def test_one_samplers_label_is_no_feature_of_another(df):
    graded = df.selectExpr("f0", "f1", "cost", "int(id % 3 = 0) * 4 grade")
    samplers = [SMOGN(label_col="cost"), sr.RandomUnderSampler(label_col="grade")]
    stages = [*samplers, VectorAssembler(inputCols=["f0"], outputCol="features"), LinearRegression(labelCol="cost")]
    first, second = sr.ResamplingPipeline(stages=stages).fit(graded).reports
    assert first.features == ["f0", "f1"] and second.before.keys() == {0, 4}


@THOROUGH
def test_a_classifier_of_one_label_after_mlsmote_gives_true_risks(spark):
    rows = from_pandas(spark, table(*tagged(4000))[0])
    assembler = VectorAssembler(inputCols=["f0", "f1"], outputCol="features")
    stages = [assembler, MLSMOTE(label_col=NAMES, sampling_rate=4.0), LogisticRegression(labelCol="l3", maxIter=10)]
    model = sr.ResamplingPipeline(stages=stages, calibration="sigmoid").fit(rows)
    assert np.mean([row.probability[1] for row in model.transform(rows).collect()]) == pytest.approx(0.07, rel=0.2)


@both
def test_the_command_on_a_csv_file(kind, command, refused, tmp_path):
    typed = TABLE.assign(l1=TABLE.l1.map({True: "TRUE", False: "FALSE"}))
    (tmp_path / "in.csv").write_text("Tickets\n" + typed.to_csv(index=False, sep=";", decimal=","))
    label = (
        ["--label-col", "cost", "--relevance", "{0: 0, 12.5: 1}"] if kind is SMOGN else ["--label-col", ",".join(NAMES)]
    )
    words = kind.__name__.lower(), tmp_path / "in.csv", tmp_path / "out", *label, "--features-col", "f0,f1,f2"
    command(*words, "--output-format", "parquet", "--report", tmp_path / "run.json")
    report, out = (
        sr.Report.from_dict(json.loads((tmp_path / "run.json").read_text())),
        pd.read_parquet(tmp_path / "out"),
    )
    if kind is SMOGN:
        assert (out.cost >= 6.25).sum() == (out.cost < 6.25).sum() == (TABLE.cost < 6.25).sum()
    else:
        assert len(out) == 400 + TABLE[NAMES[3:]].sum().sum()
    assert classes_of(out, report).value_counts().to_dict() == report.after
    typed.assign(cost="about 5", l0="maybe").to_csv(tmp_path / "in.csv", index=False)
    assert "should hold numbers, but has text such as" in refused(*words, "--mode", "overwrite")


@both
@THOROUGH
def test_the_commands_page_shows_the_new_rows_and_a_quiet_night_passes(kind, command, tmp_path):
    TABLE.to_parquet(tmp_path / "in.parquet")
    label = "--label-col", ",".join(np.atleast_1d(LABELS[kind]))
    words = kind.__name__.lower(), tmp_path / "in.parquet", tmp_path / "out", *label, "--mode", "overwrite"
    said = command(*words, "--report", tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert (
        "lacks a picture" not in said.err
        and f"Real and new rows of class {'high' if kind is SMOGN else 'rare'}" in page
    )
    said = command(
        *words,
        "--where",
        "abs(cost) < 0.5 AND NOT l4 AND l3 + l5 = 0 AND l0 = 1 AND l1 AND l2 = 1",
        "--allow-single-class",
    )
    assert "passed on unchanged" in said.out and 0 < len(pd.read_parquet(tmp_path / "out")) < 100
