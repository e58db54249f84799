import site
import subprocess
import sys
import warnings

import numpy as np
import pytest
from pyspark.ml import PipelineModel
from pyspark.ml.classification import DecisionTreeClassifier, GBTClassifier, LinearSVC, LogisticRegression, NaiveBayes
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import StringIndexer
from pyspark.ml.tuning import CrossValidator
from pyspark.sql import functions as F
from scipy.special import expit, logit
from sklearn.calibration import _sigmoid_calibration
from sklearn.isotonic import IsotonicRegression

from spark_resample import (
    SMOTE,
    BalancedRandomForestClassifier,
    ImportanceUnderSampler,
    NearMiss,
    RandomUnderSampler,
    ResampleError,
    ResampleWarning,
    ResamplingPipeline,
    class_weights,
    sample_by,
    stratified_split,
)
from spark_resample.pipeline._calibration import Calibration
from spark_resample.pipeline._weighting import passing_weights
from tests.helpers import blobs, frame

THOROUGH = pytest.mark.thorough


@pytest.fixture(scope="module")
def large(spark, table):
    """Rows to fit on, and others of which 5% are rare too."""
    return [frame(spark, *blobs([17_100, 900], seed=seed)) for seed in (1, 2)]


def risks(model, rows, column="probability"):
    return np.array([row[0].toArray() for row in model.transform(rows).sort("id").select(column).collect()])


@pytest.mark.portable
@pytest.mark.parametrize("method", ["sigmoid", pytest.param("isotonic", marks=THOROUGH)])
def test_it_is_scikit_learns_curve_through_the_marked_rows(table, assembler, method):
    df, classifier = table.withColumn("held", F.expr("nullif(id % 2 = 1, false)")), LogisticRegression(threshold=0.2)
    stages = [assembler, RandomUnderSampler(id_col="id"), classifier]
    model = ResamplingPipeline(stages=stages, calibration=method, calibration_col="held").fit(df)
    raw = risks(ResamplingPipeline(stages=stages).fit(df.where("held IS NULL")), table)[:, 1]
    held, y = raw[1::2], np.arange(600)[1::2] >= 540
    if method == "sigmoid":
        a, b = _sigmoid_calibration(logit(held), y)
        expected = expit(-a * logit(raw) - b)
    else:
        expected = IsotonicRegression(out_of_bounds="clip").fit(held, y).predict(raw)
    found = risks(model, table)
    assert np.quantile(np.abs(found[:, 1] - expected), 0.95) < (0.002 if method == "sigmoid" else 0.02)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    predicted = [row.prediction for row in model.transform(table.drop("label")).sort("id").collect()]
    assert predicted == list(found[:, 1] > 0.2) and model.reports[0].before == {0: 270, 1: 30}


@THOROUGH
def test_no_sampler_or_classifier_sees_the_held_fifth_but_an_indexer_does(table, assembler):
    seen = []

    class Spy(NaiveBayes):
        def _fit(self, rows):
            seen.extend(rows.collect())
            return super()._fit(rows)

    # An indexer fails on a name that it hasn't seen, and only the id may decide a row's part.
    df = table.selectExpr("*", "string(id) name", "current_timestamp() loaded")
    stages = [StringIndexer(inputCol="name", outputCol="index"), assembler, SMOTE(id_col="id", provenance=True)]
    model = ResamplingPipeline(stages=[*stages, Spy(modelType="gaussian")], calibration="sigmoid").fit(df)
    trained_on = {n for row in seen for n in (row.id, row.seed_id, row.neighbor_id) if n is not None}
    assert (len(trained_on), len(trained_on - set(range(540)))) == (480, 48)
    held = df.where(~F.col("id").isin(trained_on))
    assert risks(model, held)[:, 1].mean() == pytest.approx(0.1, rel=0.03)


LOADING = """
import sys
from importlib.util import find_spec

sys.path += sys.argv[1:]
assert find_spec("spark_resample") is None
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
for name in ("smote", "importance"):
    rows = PipelineModel.load(name).transform(spark.read.parquet("rows")).select("probability").collect()
    print(sum(row[0][1] for row in rows) / len(rows))
"""


@THOROUGH
def test_the_mean_risk_is_the_true_rate_also_without_this_library(large, assembler, tmp_path):
    (train, test), trees = large, GBTClassifier(maxIter=4, maxDepth=3)
    endings = {
        "smote": ([SMOTE(id_col="id"), trees], "isotonic"),
        "importance": ([ImportanceUnderSampler(id_col="id"), trees], "sigmoid"),
        "forest": ([BalancedRandomForestClassifier(n_estimators=3)], "sigmoid"),
    }
    means = {}
    for name, (stages, method) in endings.items():
        model = ResamplingPipeline(stages=[assembler, *stages], calibration=method).fit(train)
        model.save(str(tmp_path / name))
        means[name] = risks(model, test)[:, 1].mean()
        assert (
            means[name] == pytest.approx(0.05, rel=0.1)
            and risks(model, test, "probability_uncalibrated")[:, 1].mean() > 0.15
        )
    assert risks(PipelineModel.load(str(tmp_path / "forest")), test)[:, 1].mean() == means["forest"]
    test.drop("label").write.parquet(str(tmp_path / "rows"))
    # With -S, Python skips the file that points to this checkout.
    words = [sys.executable, "-I", "-S", "-c", LOADING, *site.getsitepackages()]
    printed = subprocess.run(words, cwd=tmp_path, check=True, stdout=subprocess.PIPE).stdout
    assert list(map(float, printed.split())) == pytest.approx([means["smote"], means["importance"]])


@THOROUGH
def test_three_classes_in_groups(spark, assembler):
    train, test = (frame(spark, *blobs([4000, 800, 200], seed)).withColumn("shop", F.expr("id % 2")) for seed in (1, 2))
    stages = [assembler, RandomUnderSampler(group_cols="shop"), LogisticRegression(maxIter=9)]
    with pytest.warns(ResampleWarning, match="not within each group"):
        model = ResamplingPipeline(stages=stages, calibration="sigmoid").fit(train)
    found = risks(model, test)
    assert found.mean(axis=0) == pytest.approx([0.8, 0.16, 0.04], rel=0.1)
    assert [row.prediction for row in model.transform(test).sort("id").collect()] == found.argmax(axis=1).tolist()


@THOROUGH
def test_the_weights_of_a_sample_count_and_class_weights_do_not(large, assembler):
    (train, test), classifier = large, LogisticRegression(weightCol="weight", maxIter=5)
    for rows in (sample_by(train, {0: 0.04}), train.withColumn("weight", class_weights(train))):
        model = ResamplingPipeline(stages=[assembler, classifier], calibration="sigmoid").fit(rows)
        assert risks(model, test)[:, 1].mean() == pytest.approx(0.05, rel=0.2)  # from as few as 140 honest rows


@THOROUGH
def test_fit_says_where_prior_correction_is_far_off(large, assembler):
    def fit(sampler):
        ResamplingPipeline(stages=[assembler, sampler, LogisticRegression()], correct_prior=True).fit(large[0])

    with pytest.warns(ResampleWarning, match='After NearMiss, correct_prior leaves .* Use calibration="sigmoid"'):
        fit(NearMiss())
    with warnings.catch_warnings():
        warnings.simplefilter("error", ResampleWarning)
        fit(RandomUnderSampler())


def test_of_a_large_table_less_than_a_fifth_is_held_out(spark, table):
    df = spark.range(60_000).selectExpr("id", "int(id % 3 = 0) label")
    _, held = Calibration("sigmoid", None).parted(df, "label", 0, "id")
    assert dict(held.groupBy("label").count().collect()) == {0: 4000, 1: 2000}


def test_every_model_and_evaluator_gets_the_one_column_of_weights(table):
    tuner = CrossValidator(
        estimator=LogisticRegression(), estimatorParamMaps=[{}], evaluator=BinaryClassificationEvaluator()
    )
    first = RandomUnderSampler(reweight=True, weight_col="w")
    weighted = passing_weights([first, ImportanceUnderSampler(), tuner], False)[-1]
    assert weighted.getEstimator().getWeightCol() == weighted.getEvaluator().getWeightCol() == "w"
    with pytest.raises(ResampleError, match="Give both the same weight_col"):
        passing_weights([first, ImportanceUnderSampler(weight_col="v"), tuner], False)


def test_an_unfitted_pipeline_keeps_its_calibration(table, tmp_path):
    pipeline = ResamplingPipeline(stages=[LogisticRegression()], calibration="isotonic", calibration_col="held")
    pipeline.copy().save(path := str(tmp_path / "saved"))
    assert list(map(ResamplingPipeline.load(path).getOrDefault, ("calibration", "calibration_col"))) == [
        "isotonic",
        "held",
    ]


@pytest.mark.parametrize(
    ("stages", "arguments", "message"),
    [
        ([], {"calibration": "platt"}, "calibration must be one of 'sigmoid', 'isotonic'"),
        ([], {"calibration": None, "calibration_col": "none"}, 'Give calibration="sigmoid" too'),
        ([], {"correct_prior": True}, "Give only one"),
        ([LinearSVC], {}, "calibration needs probabilities"),
        ([DecisionTreeClassifier], {"calibration_col": "id"}, "must be a boolean"),
        ([DecisionTreeClassifier], {"calibration_col": "none"}, "calibration_col 'none' must mark rows of two classes"),
        ([DecisionTreeClassifier], {"calibration_col": "few"}, "calibration_col 'few' must mark rows of two classes"),
        ([ImportanceUnderSampler, lambda: NaiveBayes(weightCol="id")], {}, "would learn from a distorted table"),
    ],
)
def test_mistakes(table, assembler, stages, arguments, message):
    df = table.selectExpr("*", "false none", "id < 9 few")
    with pytest.raises(ResampleError, match=message):
        stages = [assembler, *(make() for make in stages)]
        ResamplingPipeline(stages=stages, **{"calibration": "sigmoid"} | arguments).fit(df)


@pytest.mark.serverless
def test_a_split_a_held_out_part_and_a_sampler_make_no_plan_too_deep_for_connect(table, assembler):
    for _ in range(8):
        table = table.withColumn("shop", F.expr("string(id % 3)"))
    train, _ = stratified_split(table, [4, 1], id_col="id")
    indexer = StringIndexer(inputCol="shop", outputCol="shop_index")
    stages = [ImportanceUnderSampler(id_col="id"), indexer, assembler, LogisticRegression(maxIter=2)]
    model = ResamplingPipeline(stages=stages, calibration="sigmoid").fit(train)
    assert sorted(model.stages[0].labels) == ["0", "1", "2"] and "probability_of_1" in model.transform(table).columns
