import pyspark
import pytest
from pyspark.ml.feature import VectorAssembler

from tests.helpers import blobs, frame


@pytest.fixture(scope="session")
def table(spark, platform):
    if platform == "connect" and pyspark.__version__.startswith("3."):
        pytest.skip("Connect has pyspark.ml only from 4.0")
    return frame(spark, *blobs([540, 60]))


@pytest.fixture
def assembler(table):
    return VectorAssembler(inputCols=["f0", "f1"], outputCol="features")
