import json
import warnings

import numpy as np
import pandas as pd
import pytest
from imblearn.metrics import geometric_mean_score
from pyspark.ml import Pipeline
from pyspark.ml.classification import DecisionTreeClassifier, FMClassifier, LinearSVC, LogisticRegression, NaiveBayes
from pyspark.ml.feature import SQLTransformer, StandardScaler, StringIndexer, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import functions as F
from sklearn import metrics

from benchmarks.real_data import flights
from spark_resample import (
    SMOTE,
    BalancedBaggingClassifier,
    BorderlineSMOTE,
    Comparison,
    GMeanEvaluator,
    RandomOverSampler,
    RandomUnderSampler,
    ResampleError,
    ResampleWarning,
    ResamplingPipeline,
    class_weights,
    compare,
)
from spark_resample._engine.platform.staging import Staging
from spark_resample.model_selection._candidates import Candidate, label_of
from spark_resample.model_selection._folds import Folds
from spark_resample.model_selection._scores import SCORES
from spark_resample.model_selection._tallies import tally_of
from spark_resample.pipeline._priors import count_classes
from spark_resample.plots._page import comparison_page
from tests.helpers import account, blobs, frame, from_pandas


def scikit_learns(y, p, predicted, corrected, top_k=100, max_fpr=0.01):
    precision, recall, _ = metrics.precision_recall_curve(y, p)
    precision[-1] = precision[-2]  # Spark's curve starts at the first threshold's precision
    fpr, tpr, _ = metrics.roc_curve(y, p, drop_intermediate=False)
    line = np.sort(p)[-top_k]
    return {
        "f_measure": metrics.f1_score(y, predicted),
        "g_mean": geometric_mean_score(y, predicted),
        "roc_auc": metrics.roc_auc_score(y, p),
        "pr_auc": metrics.auc(recall, precision),
        "brier": metrics.brier_score_loss(y, p),
        "average_precision": metrics.average_precision_score(y, p),
        "precision": metrics.precision_score(y, predicted, zero_division=0),
        "recall": metrics.recall_score(y, predicted),
        "recall_at_fpr": tpr[fpr <= max_fpr].max(),
        "precision_at_k": (y[p > line].sum() + y[p == line].mean() * (top_k - (p > line).sum())) / top_k,
        "brier_corrected": metrics.brier_score_loss(y, corrected),
        "log_loss": metrics.log_loss(y, p),
    }


@pytest.mark.portable
@pytest.mark.parametrize(("rows", "digits", "error"), [(500, 2, 1e-9), (250_000, 12, 1e-3)], ids=["ties", "binned"])
def test_the_scores_are_scikit_learns(spark, table, rows, digits, error):
    rng = np.random.default_rng(0)
    y = rng.random(rows) < 0.1
    p = (1 / (1 + np.exp(3 - rng.normal(size=rows) - 2 * y))).round(digits)
    given = {"actual": y, "predicted": p > 0.3, "score": p, "probability": p, "corrected": p / 2}
    predictions = from_pandas(spark, pd.DataFrame(given).assign(block=np.arange(rows) % 2))
    tally = tally_of(predictions, rows, Staging("none"))
    expected = scikit_learns(y, p, p > 0.3, p / 2)
    assert dict(zip(SCORES, tally.scores(0.01, 100), strict=True)) == pytest.approx(expected, abs=error)
    assert len(tally.rows) < 25_000
    labels = predictions.selectExpr("int(actual) label", "double(predicted) prediction")
    assert GMeanEvaluator().evaluate(labels) == pytest.approx(expected["g_mean"])


@pytest.mark.portable
@pytest.mark.thorough
def test_it_compares_the_pipeline_that_will_ship(spark, table):
    """Each candidate is fitted again by hand, and scored by scikit-learn."""
    fits = []

    class Scaler(StandardScaler):
        def _fit(self, rows):
            fits.append(rows.count())
            return StandardScaler(inputCol="raw", outputCol="features").fit(rows)

    df = table.withColumns({"later": F.expr("nullif(id % 2, 0)"), "kind": F.expr("if(label = 1, 'bad', 'ok')")})
    df = df.withColumnRenamed("label", "source")  # a sampler before the assembler would search it
    before = [StringIndexer(inputCol="kind", outputCol="y"), VectorAssembler(inputCols=["f0", "f1"], outputCol="raw")]
    before.append(Scaler(inputCol="raw", outputCol="features"))
    classifier, ensemble = LogisticRegression(labelCol="y", maxIter=5), BalancedBaggingClassifier(n_estimators=2)
    smote, under = SMOTE(label_col="y", id_col="id"), RandomUnderSampler(label_col="kind", id_col="id")
    cost = {"cost": lambda rows: -rows.where("actual AND NOT predicted").agg(F.sum("id")).head()[0] or 0}
    with warnings.catch_warnings():
        warnings.simplefilter("error", ResampleWarning)
        pipeline = ResamplingPipeline(stages=[*before, smote, classifier])
        found = compare(df, {"under": under, "bagging": ensemble}, pipeline, fold_col="later", top_k=20, metrics=cost)
    assert list(found.index) == ["no resampling", "class weights", "pipeline", "under", "bagging", "tuned threshold"]
    assert fits == [300] and found.ratio["pipeline"] == 1

    train, test = df.where("later IS NULL").drop("later"), df.where("later = 1")
    train = train.withColumn("w", class_weights(train, "kind"))
    by_hand = {
        "no resampling": ([classifier], 1),
        "class weights": ([classifier.copy({classifier.weightCol: "w"})], 1 / 9),
        "pipeline": ([smote, classifier], 1 / 9),
        "under": ([under, classifier], 1 / 9),
        "bagging": ([ensemble.copy({ensemble.labelCol: "y"})], None),
    }

    def scored(model, rows):
        picked = model.transform(rows).select("id", "y", "prediction", vector_to_array(F.col("probability"))[1])
        return np.array(picked.collect()).T

    for name, (stages, odds) in by_hand.items():
        ids, y, predicted, p = scored(model := ResamplingPipeline(stages=before + stages).fit(train), test)
        expected = scikit_learns(y, p, predicted, p * odds / (p * odds + 1 - p) if odds else p, top_k=20)
        expected |= {"cost": -ids[(y == 1) & (predicted == 0)].sum()} | ({} if odds else {"brier_corrected": np.nan})
        assert found.loc[name, list(expected)].to_dict() == pytest.approx(expected, abs=1e-6, nan_ok=True), name
        if name == "no resampling":
            _, known, _, trained = scored(model, train)
            threshold = max(trained, key=lambda own: metrics.f1_score(known, trained >= own))
            assert found.f_measure["tuned threshold"] == pytest.approx(metrics.f1_score(y, p >= threshold))
    intervals = found.intervals.set_index(["name", "score"])
    assert intervals.low["under", "roc_auc"] < found.roc_auc["under"] < intervals.high["under", "roc_auc"]
    assert (
        found.verdict.startswith("Nothing beats the plain model in average_precision") and found.best == "no resampling"
    )
    assert "SMOTE(label_col='y'" in found.about["model"] and "60 have kind = bad" in found.about["data"]
    again = Comparison.from_report(json.loads(json.dumps(found.to_report())))
    pd.testing.assert_frame_equal(pd.DataFrame(again), pd.DataFrame(found), atol=1e-9)
    page = comparison_page(again)
    assert page.count("<img") == 3 and all(
        text in page for text in ("Nothing beats", "later = 1", "LogisticRegression")
    )


def test_a_sampler_that_searches_more_than_the_model_uses_is_warned_of(table, assembler):
    df = table.selectExpr("id", "f0", "f1", "label y", "nullif(id % 2, 0) later")
    model = Pipeline(stages=[assembler, NaiveBayes(modelType="gaussian", labelCol="y")])
    with pytest.warns(ResampleWarning, match="SMOTE searches 'id', which the model doesn't use"):
        compare(df, [SMOTE(label_col="y", features_col=["id", "f0"])], model, fold_col="later")
    assert label_of(df, [Candidate.of(model)]) == "y"


def test_a_candidate_searches_the_features_of_the_sampler_that_it_replaces(assembler):
    model = Candidate.of(ResamplingPipeline(stages=[assembler, SMOTE(features_col="scaled"), LogisticRegression()]))
    tried = [model.trying(own).samplers[0].get_params()["features_col"] for own in (SMOTE(), SMOTE(features_col="x"))]
    assert tried == ["scaled", "x"]


def test_a_nan_score_is_refused_before_it_is_collected(spark, table):
    rows = spark.range(10).selectExpr(
        "0 block", "id < 5 actual", "true predicted", "if(id = 0, double('nan'), .5D) score"
    )
    with pytest.raises(ResampleError, match="no score, or NaN"):
        tally_of(rows.selectExpr("*", "score probability", "score corrected"), 10**9, Staging("none"))


@pytest.mark.thorough
def test_a_candidate_that_is_truly_better_wins(spark, table, assembler):
    x = np.random.default_rng(0).normal(size=(1500, 2))
    df = assembler.transform(frame(spark, x, np.int64((x**2).sum(axis=1) < 0.2)))  # no line parts them
    found = compare(df, [BalancedBaggingClassifier(n_estimators=2)], LogisticRegression(maxIter=2), n_folds=2)
    assert found.best == "BalancedBaggingClassifier" and "beats the plain model in average_precision" in found.verdict
    by_fold = found.folds.groupby("name", sort=False).roc_auc.agg(["mean", "std", "size"])
    assert (by_fold["size"] == 2).all() and np.allclose(by_fold[["mean", "std"]], found[["roc_auc", "roc_auc_std"]])


@pytest.mark.thorough
def test_a_pipeline_that_corrects_its_prior_is_scored_so(table, assembler):
    weigh = SQLTransformer(statement="SELECT *, if(label = 1, 2D, 1D) w FROM __THIS__")
    stages = [assembler, RandomUnderSampler(id_col="id"), weigh, LogisticRegression(maxIter=5, weightCol="w")]
    df = table.withColumn("later", F.expr("nullif(id % 2, 0)"))
    plain, shipped = (
        compare(df, [], ResamplingPipeline(stages=stages, correct_prior=own), fold_col="later").loc["pipeline"]
        for own in (False, True)
    )
    assert shipped.brier == pytest.approx(plain.brier_corrected) and shipped.recall < plain.recall
    model = ResamplingPipeline(stages=stages, correct_prior=True).fit(df.where("later IS NULL").drop("later"))
    rows = model.transform(df.where("later = 1")).collect()
    assert shipped.brier == pytest.approx(np.mean([(row.probability[1] - row.label) ** 2 for row in rows]), abs=1e-6)


def test_folds_are_stratified_or_roll_forward(table):
    def held_out(df, *arguments):
        folds = Folds.of(count_classes(df, "label"), *arguments, Staging("none"))
        return {fold.name: [{row.id for row in rows.collect()} for rows in fold[1:]] for fold in folds}

    for train, test in held_out(table, 3, None, False).values():
        assert (len(test), len(test - set(range(540)))) == (200, 20) and train == set(range(600)) - test
    ids = {period: {n for n in range(600) if 9 + n % 3 == period} for period in (9, 10, 11)}  # as text, 9 is last
    rolled = held_out(table.withColumn("month", F.expr("9 + id % 3")), 5, "month", True)
    assert rolled == {"10": [ids[9], ids[10]], "11": [ids[9] | ids[10], ids[11]]}


@pytest.mark.slow
def test_labels_of_pure_noise_give_an_auc_of_one_half(spark):
    # A deep tree would find a leaked copy of a validation row at once.
    df = frame(spark, *blobs([1700, 300], gap=0, width=4))
    model = Pipeline(
        stages=[VectorAssembler(inputCols=df.columns[1:-1], outputCol="features"), DecisionTreeClassifier(maxDepth=14)]
    )
    found = compare(df, [SMOTE(id_col="id"), RandomOverSampler()], model, n_folds=2)
    assert found.index.tolist() == ["no resampling", "class weights", "SMOTE", "RandomOverSampler", "tuned threshold"]
    assert (found.roc_auc - 0.5).abs().max() < 0.05 and (found.roc_auc_std > 0).all()


@pytest.mark.portable
@pytest.mark.thorough
def test_a_time_split_with_text_labels(table, assembler):
    df = table.withColumns(
        {"label": F.expr("if(label = 1, 'fraud', 'ok')"), "later": F.expr("if(id % 3 = 0, true, NULL)")}
    )
    model = Pipeline(stages=[assembler, LogisticRegression(maxIter=5)])
    found = compare(df, {"half": RandomUnderSampler(sampling_strategy=0.5)}, model, fold_col="later")
    assert found.ratio["half"] == 0.5 and (found.roc_auc > 0.75).all() and (found.seconds > 0).all()
    assert (found.g_mean[1:] > found.g_mean["no resampling"]).all() and found.brier.idxmin() == "no resampling"


@pytest.mark.slow
def test_a_classifier_without_probabilities_has_no_brier_score(table, assembler):
    found = compare(assembler.transform(table), [], LinearSVC(maxIter=3), n_folds=2)
    assert found.brier.isna().all() and found.roc_auc["class weights"] > 0.75


@pytest.mark.slow
def test_thresholds_keep_their_meaning_when_class_0_is_the_rare_one(table, assembler):
    df = assembler.transform(table).withColumns({"label": F.expr("1 - label"), "later": F.expr("nullif(id % 2, 0)")})
    model = LogisticRegression(thresholds=[0.2, 0.8])
    scored = model.fit(df.where("later IS NULL")).transform(df.where("later = 1")).select("label", "prediction")
    found = compare(df, [], model, fold_col="later").loc["no resampling"]
    assert found.f_measure == pytest.approx(metrics.f1_score(*zip(*scored.collect(), strict=True), pos_label=0))
    assert found.roc_auc > 0.75


@pytest.mark.slow
def test_a_classifier_that_ignores_weights_has_no_such_baseline(table, assembler):
    with pytest.warns(ResampleWarning, match="takes no weights"):
        found = compare(assembler.transform(table), [], FMClassifier(maxIter=2), n_folds=2)
    assert found.roc_auc.isna().tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_folds": 1}, "n_folds must be"),
        ({"n_folds": 61}, "60 rows, too few for 61 folds"),
        ({"fold_col": "id"}, "from 2 to 100 folds"),
        ({"ratios": [0.5, 2]}, "ratios must be a list of minority/majority ratios"),
        ({"ratios": [0.5]}, "ratios needs an oversampler or an undersampler"),
        ({"tolerance": 2}, "tolerance must be"),
        ({"rolling": True}, "rolling needs a fold_col"),
        ({"score": "accuracy"}, "score must be one of"),
        ({"metrics": {"recall": len}}, "names that the result doesn't have"),
        ({"estimator": "tree"}, "must be a pyspark.ml classifier"),
        ({"samplers": [SMOTE(), SMOTE(label_col="id")]}, "Give them all the same"),
    ],
)
def test_mistakes(table, assembler, arguments, message):
    with pytest.raises(ResampleError, match=message):
        compare(assembler.transform(table), **{"samplers": [], "estimator": LogisticRegression()} | arguments)


@pytest.mark.thorough
def test_a_sampler_that_fails_on_a_fold_costs_only_its_own_scores(spark, assembler):
    df = assembler.transform(frame(spark, *blobs([40, 3], gap=5)))
    with pytest.warns(ResampleWarning, match="SMOTE has no scores.*fold 2 of 2: Class 1 has 1 row"):
        samplers, model = pd.Series([SMOTE(sampling_rate=1)]), NaiveBayes(modelType="gaussian")
        found = compare(df, samplers, model, n_folds=2, random_state=1)  # which puts the odd row in the later fold
    assert found.roc_auc.notna().to_dict() == {name: name != "SMOTE" for name in found.index} and len(found) == 4


@pytest.mark.slow
def test_five_candidates_on_one_split_take_few_jobs(spark):
    features = ["hour", "distance", "dep_delay"]
    rows = flights().dropna(subset="arr_delay").query("month <= 3").sample(30_000, random_state=0)
    df = from_pandas(
        spark, rows[features].assign(label=(rows.arr_delay > 120) * 1, fold=rows.month.where(rows.month == 3))
    )
    model = Pipeline(stages=[VectorAssembler(inputCols=features, outputCol="features"), LogisticRegression(maxIter=9)])
    searching = [
        kind(features_col=features, scaling="standard", sampling_strategy=0.25) for kind in (SMOTE, BorderlineSMOTE)
    ]
    with account(spark) as spent:
        found = compare(df, [RandomUnderSampler(sampling_strategy=0.25), *searching], model, fold_col="fold")
    assert spent.jobs <= 100 and (found.roc_auc > 0.98).all()


def test_an_interval_stays_within_the_scores_range(spark, assembler):
    df = frame(spark, *blobs([60, 6], gap=1.5))
    found = compare(df, [], Pipeline(stages=[assembler, NaiveBayes(modelType="gaussian")]), n_folds=2).intervals
    assert found.low.min() == 0 and found.high.max() == 1
    assert found.difference_low.min() >= -1 and found.difference_high.max() <= 1
