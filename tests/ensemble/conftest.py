import numpy as np
import pyspark
import pytest
from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import VectorAssembler

import spark_resample
from tests.helpers import blobs, frame, takes

ENSEMBLES = [getattr(spark_resample, name) for name in spark_resample.__all__ if name.endswith("Classifier")]
X, Y = blobs([160, 40], gap=1.2, width=3)
X3, Y3 = blobs([120, 50, 25], gap=1.5, width=3)


@pytest.fixture(autouse=True)
def needs_ml(platform):
    if platform == "connect" and pyspark.__version__.startswith("3."):
        pytest.skip("Connect has pyspark.ml only from 4.0")


def assembled(spark, x, y):
    df = frame(spark, x, y)
    return VectorAssembler(inputCols=df.columns[1:-1], outputCol="features").transform(df)


@pytest.fixture
def df(spark):
    return assembled(spark, X, Y)


def small(kind, **arguments):
    quick = {"n_estimators": 2, "n_rounds": 2} | arguments
    return kind(**{name: value for name, value in quick.items() if takes(kind, name)})


def spy(on_fit=lambda _: None, **arguments):
    """A tree, and a dict with the features, labels and weights that each of its fits got, by its output column."""
    seen = {}

    class Spy(DecisionTreeClassifier):
        def _fit(self, rows):
            on_fit(len(seen))
            found = np.array(sorted([*features, label, weight] for features, label, weight in rows.collect()))
            seen[self.getPredictionCol() or self.getProbabilityCol()] = found[:, :-2], found[:, -2], found[:, -1]
            return super()._fit(rows)

    return Spy(**{"maxDepth": 2} | arguments), seen


def rows_in(x, table):
    """Each row's place in the table, or -1 for a new one."""
    places = {tuple(row): at for at, row in enumerate(table)}
    return np.array([places.get(tuple(row), -1) for row in x])
