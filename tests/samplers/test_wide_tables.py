"""A condition on n columns can cost Spark's optimiser 2**n steps. With that fault, these run out of heap."""

import pytest
from pyspark.sql import functions as F

from spark_resample import SBC, SMOTE, Chain, RandomOverSampler, RandomUnderSampler, TomekLinks
from tests.helpers import blobs, frame, make


def counts_after_more_planning(spark, data):
    joined = data.join(spark.range(2).selectExpr("id label", "id other"), "label", "left").where("other >= 0")
    return dict(joined.groupBy("label").agg(F.count(F.struct(*data.columns))).collect())


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        pytest.param(RandomOverSampler, {}, marks=pytest.mark.portable),
        (RandomUnderSampler, {"id_col": "id"}),
        pytest.param(RandomUnderSampler, {}, marks=pytest.mark.slow),
        pytest.param(SMOTE, {"handle_invalid": "skip", "staging": "none"}, marks=pytest.mark.slow),
        pytest.param(SBC, {"id_col": "id"}, marks=pytest.mark.slow),
        pytest.param(TomekLinks, {"handle_invalid": "skip"}, marks=pytest.mark.slow),
    ],
)
def test_forty_columns_after_dropna(spark, kind, arguments):
    x, y = blobs([50, 12], width=40, gap=0.1)
    x[[0, -1], 0] = float("inf")
    df = frame(spark, x, y).dropna()
    with make(kind, **arguments).run(df) as result:
        assert counts_after_more_planning(spark, result.data) == result.report.after != result.report.before


@pytest.mark.slow
def test_forty_columns_with_equal_rows_through_a_chain(spark):
    df = frame(spark, *blobs([50, 12], width=40))
    steps = [RandomOverSampler(sampling_strategy=0.5), RandomUnderSampler(staging="none")]
    with Chain(steps=steps).run(df.dropna()) as result:
        assert counts_after_more_planning(spark, result.data) == {0: 25, 1: 25}


def test_columns_of_one_name_and_not_null_columns_stay_as_they_are(spark):
    df = spark.range(20).selectExpr("int(id < 5) label", *(f"id + {n} twin" for n in range(8)))
    data = RandomUnderSampler().fit_resample(df)
    assert data.schema == df.schema and len(rows := data.collect()) == 10 and set(rows) < set(df.collect())
