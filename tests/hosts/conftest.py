import os
from contextlib import contextmanager

import pytest
from pyspark.sql import SparkSession

from spark_resample._engine.platform.session import hadoop_path
from tests.hosts import hadoop
from tests.hosts.network import ROOT, WORKERS, Worker, start_network

PACKAGE = ROOT / "dist/spark_resample.zip"


@pytest.fixture(scope="session")
def workers():
    start_network()
    hadoop.install()
    hadoop.start_masters()
    started = [Worker(name) for name in WORKERS]
    for worker in started:
        hadoop.start_worker(worker)
    hadoop.wait_for_workers()
    return started


@contextmanager
def on_yarn(package=PACKAGE):
    """A session on this host, with an executor on each worker, to which it sends this package."""
    os.environ["PYSPARK_PYTHON"] = "python3"
    # Without isPython, YARN gets no PySpark if an earlier test started this JVM for a local session.
    settings = {"spark.yarn.isPython": "true", "spark.sql.session.timeZone": "America/New_York"}
    spark = SparkSession.builder.master("yarn").config(map=settings).getOrCreate()
    try:
        if package:
            spark.sparkContext.addPyFile(f"file:{package}")
        yield spark
    finally:
        spark.stop()
        del os.environ["PYSPARK_PYTHON"]


@pytest.fixture(scope="module")
def spark(workers):
    with on_yarn() as session:
        yield session


def write_table(spark, path, rows=30_000):
    """One row in ten is a fraud."""
    columns = "id", "sin(id) + int(id % 10 = 0) a", "cos(3 * id) b", "int(id % 3) day", "int(id % 10 = 0) is_fraud"
    spark.range(0, rows, 1, 4).selectExpr(*columns).write.mode("overwrite").parquet(path)
    return spark.read.parquet(path)


def below(spark, path):
    """The names in a folder of HDFS, also hidden ones."""
    files, folder = hadoop_path(spark, path)
    return sorted(status.getPath().getName() for status in files.listStatus(folder))


def text_at(spark, path):
    return spark.read.text(path, wholetext=True).head()[0]
