"""How few rows a model needs."""

import json
import pickle

import numpy as np
import pytest
from pyspark.ml import Pipeline
from pyspark.ml.classification import LogisticRegression, NaiveBayes
from pyspark.ml.feature import StringIndexer
from pyspark.sql import functions as F
from sklearn import metrics, naive_bayes

from spark_resample import (
    Comparison,
    ImportanceUnderSampler,
    RandomUnderSampler,
    ResampleError,
    ResamplingPipeline,
    compare,
    plots,
)
from spark_resample.model_selection._scores import BLOCKS, SCORES
from spark_resample.model_selection._trials import Trial
from spark_resample.model_selection._verdict import verdict_on
from spark_resample.plots._page import comparison_page
from tests.helpers import blobs, frame


def verdict(score="average_precision", tolerance=0.02, **candidates):
    """Each is its rows, its mean score, and how far the three folds lie from that."""

    def trial(rows, value):
        return Trial({score: value, "training_rows": rows}, np.full((BLOCKS, len(SCORES)), value), None, None)

    figures = {"no resampling": (1000, 0.5, 0)} | candidates
    scored = {
        n: {str(k): trial(rows, mean + k * noise) for k in (-1, 0, 1)} for n, (rows, mean, noise) in figures.items()
    }
    return verdict_on(scored, dict.fromkeys(candidates, "Sampler"), score, tolerance)


def test_the_cheapest_must_be_shown_to_be_as_good():
    candidates = {
        "tiny": (10, 0.3, 0.001),
        "noisy": (20, 0.5, 0.05),
        "close": (100, 0.496, 0.001),
        "twin": (100, 0.497, 0.001),
    }
    found = verdict(**candidates, large=(5000, 0.6, 0.001))
    assert (found.best, found.cheapest) == ("large", "twin")
    for said in (
        "'large' beats",
        "widened for 5 candidates",
        "Worse: 'tiny'.",
        "is 'twin', with 10% of",
        "'noisy', with 2%",
    ):
        assert said in found.text
    assert verdict(tolerance=0.001, **candidates).cheapest == "no resampling"
    assert verdict(tolerance=0.5, **candidates).cheapest == "tiny"


def test_a_lower_loss_is_better():
    found = verdict("log_loss", high=(10, 0.6, 0.001), low=(100, 0.4, 0.001))
    assert (found.best, found.cheapest) == ("low", "low") and "Worse: 'high'" in found.text


def scores_of(pipeline, df):
    rows = pipeline.fit(df.where("later IS NULL").drop("later")).transform(df.where("later = 1")).collect()
    y, risks = [row.id >= 3800 for row in rows], [row.probability[1] for row in rows]
    return [metrics.average_precision_score(y, risks), metrics.log_loss(y, risks)]


@pytest.fixture(scope="module")
def df(spark, table):
    return frame(spark, *blobs([3800, 200], gap=1.5)).withColumn("later", F.expr("nullif(id % 2, 0)"))


@pytest.mark.thorough
def test_each_ratio_under_both_weightings_with_one_pilot(df, assembler, monkeypatch):
    fits, fit = [], naive_bayes.GaussianNB.fit
    monkeypatch.setattr(naive_bayes.GaussianNB, "fit", lambda self, x, y: fits.append(len(y)) or fit(self, x, y))
    df = df.withColumn("kind", F.expr("if(label = 1, 'bad', 'ok')")).drop("label")
    sampler = ImportanceUnderSampler(label_col="kind", id_col="id", estimator=naive_bayes.GaussianNB())
    model = Pipeline(
        stages=[assembler, StringIndexer(inputCol="kind", outputCol="label"), LogisticRegression(maxIter=8)]
    )
    found = compare(df, {"hard": sampler}, model, ratios=[1, 0.25], fold_col="later", tolerance=0.1)
    tried = ["hard 0.25", "hard 1", "hard 0.25, reweighted", "hard 1, reweighted"]
    assert found.training_rows.to_dict() == dict(zip(tried, [500, 200] * 2, strict=True)) | dict.fromkeys(
        ["no resampling", "class weights", "tuned threshold"], 2000
    )
    assert fits == [1000, 1000, 2000] and found.cheapest in tried[1::2] and "with 10% of the rows" in found.verdict
    assert found.log_loss["hard 1, reweighted"] < 0.6 * found.log_loss["hard 1"]
    for name in (None, "hard 0.25, reweighted", "no resampling"):
        expected = found.loc[name or found.cheapest, ["average_precision", "log_loss"]].tolist()
        assert scores_of(found.to_pipeline(name), df) == pytest.approx(expected, abs=1e-6)
    assert repr(found).split()[:3] == ["average_precision", "training_rows", "seconds"] and "0.000 " not in repr(found)

    (axes,) = plots.training_rows(found).axes
    drawn = {bars.get_label(): bars[0].get_xydata().tolist() for bars in axes.containers}
    assert drawn["hard, reweighted"] == found.loc[tried[:1:-1], ["training_rows", "average_precision"]].values.tolist()
    stored = Comparison.from_report(json.loads(json.dumps(found.to_report())))
    assert stored.cheapest == found.cheapest and comparison_page(stored).count("<img") == 4
    for other in (stored, pickle.loads(pickle.dumps(found))):
        with pytest.raises(ResampleError, match="has no pipelines"):
            other.to_pipeline()
    with pytest.raises(ResampleError, match="The closest are 'hard 1'"):
        found.to_pipeline("hard 2")


@pytest.mark.thorough
def test_a_calibrated_pipeline_is_compared_and_given_back_so(df, assembler):
    df = df.withColumns({"label": F.expr("label = 1"), "held": F.expr("id % 8 = 0")})
    stages = [
        assembler,
        RandomUnderSampler(id_col="id", reweight=True, weight_col="w"),
        NaiveBayes(modelType="gaussian", weightCol="w"),
    ]
    pipeline = ResamplingPipeline(stages=stages, calibration="sigmoid", calibration_col="held")
    found = compare(df, [], pipeline, ratios=[0.5], fold_col="later")
    assert (
        found.training_rows.tolist() == [1500, 1500, 150, 225, 225, 1500]
        and found.log_loss.max() < 1.1 * found.log_loss.min()
    )
    expected = found.loc["pipeline 0.5", ["average_precision", "log_loss"]].tolist()
    assert scores_of(found.to_pipeline("pipeline 0.5"), df) == pytest.approx(expected, abs=1e-6)
    rows = (
        found.to_pipeline("tuned threshold").fit(df.where("later IS NULL")).transform(df.where("later = 1")).collect()
    )
    assert metrics.f1_score(*np.array([(row.label, row.prediction) for row in rows]).T) == found.f_measure.iloc[-1]
