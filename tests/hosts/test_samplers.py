"""The library in a session on YARN, with its tables on HDFS."""

from pathlib import Path

import pytest
from pyspark.ml import PipelineModel
from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from sklearn.naive_bayes import GaussianNB

from spark_resample import (
    SBC,
    SMOTE,
    ACOSampling,
    BorderlineSMOTE,
    ImportanceUnderSampler,
    ResamplingPipeline,
    RUSBoostClassifier,
)
from spark_resample.testing import _awkward_table, _Check
from tests.helpers import make
from tests.hosts.conftest import write_table
from tests.suite.test_promises import digest_of, recorded

pytestmark = pytest.mark.hosts


@pytest.fixture(scope="module")
def awkward(spark):
    _awkward_table(spark).write.parquet("hdfs:///awkward")
    return spark.read.parquet("hdfs:///awkward")


@pytest.mark.parametrize("kind", [SMOTE, BorderlineSMOTE, SBC, ACOSampling, ImportanceUnderSampler])
def test_the_rows_are_the_recorded_ones_also_on_the_partitioned_route(kind, awkward):
    check = _Check(make(kind), awkward)
    assert digest_of(check.first.rows) == recorded(kind)
    check.one_answer_in_tasks()


def test_colonies_run_on_both_workers(spark, workers, as_if_large):
    class Marking(GaussianNB):
        def fit(self, x, y):
            Path("/tmp/fitted").touch()
            return super().fit(x, y)

    as_if_large()
    sampler = make(ACOSampling, estimator=Marking(), n_splits=8, label_col="is_fraud", id_col="id")
    assert sampler.fit_resample(write_table(spark, "hdfs:///colonies", 600)).count() == 120
    assert all((worker.disk / "fitted").exists() for worker in workers)


def test_an_ensemble_is_fitted_saved_and_loaded(spark):
    df = write_table(spark, "hdfs:///boosted", 3_000)
    ensemble = RUSBoostClassifier(
        estimator=LogisticRegression(labelCol="is_fraud", maxIter=5), n_estimators=2, labelCol="is_fraud"
    )
    model = ResamplingPipeline(stages=[VectorAssembler(inputCols=["a", "b"], outputCol="features"), ensemble]).fit(df)
    model.save("hdfs:///model")
    scored = PipelineModel.load("hdfs:///model").transform(df)
    recalls = scored.groupBy("is_fraud").agg({"prediction": "avg"}).sort("is_fraud").collect()
    assert recalls[0][1] < 0.4 and recalls[1][1] > 0.6
    assert scored.select("id", "probability").sort("id").head(50) == model.transform(df).select(
        "id", "probability"
    ).sort("id").head(50)
