"""The commands of docs/deployment.md, as they are written there."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from pyspark.sql import SparkSession

from benchmarks.real_data import flights
from spark_resample import SMOTE
from tests.helpers import digest
from tests.hosts import hadoop
from tests.hosts.conftest import text_at, write_table
from tests.hosts.network import ROOT
from tests.servers import wait_until

pytestmark = pytest.mark.hosts


def recipe(word):
    (found,) = (
        text
        for text in re.findall(r"```sh\n(.*?)\n```", (ROOT / "docs/deployment.md").read_text(), re.S)
        if word in text
    )
    return found


def run(script, status=0):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK")}
    environment["PATH"] += f":{Path(sys.executable).parent}"
    ended = subprocess.run(["sh", "-c", script], env=environment, capture_output=True, text=True, timeout=1800)
    assert ended.returncode == status, ended.stdout[-3000:] + ended.stderr[-6000:]
    return ended


@pytest.fixture(scope="module")
def spark(workers):
    """On the driver host alone, to put tables into HDFS and to look at them."""
    os.environ["PYSPARK_PYTHON"] = sys.executable
    session = SparkSession.builder.master("local[2]").getOrCreate()
    write_table(session, "hdfs:///data/in")
    yield session
    session.stop()


@pytest.fixture(scope="module")
def expected(spark):
    return digest(SMOTE(label_col="is_fraud", id_col="id").fit_resample(spark.read.parquet("/data/in")))


def test_py_files(spark, expected):
    run(recipe("hdfs:///data/out"))
    assert digest(spark.read.parquet("/data/out")) == expected and expected[0] == 54_000


def test_the_nightly_job_from_an_archive_on_hosts_without_the_libraries(spark, workers):
    table = flights().rename_axis("flight_id").reset_index()
    table.to_parquet("/tmp/flights.parquet", coerce_timestamps="us")
    spark.read.parquet("file:/tmp/flights.parquet").write.format("delta").partitionBy("origin").save("lake/flights")
    with ExitStack() as bare:
        for worker in workers:
            bare.enter_context(worker.covered(hadoop.LIBRARIES))
        run(recipe("--archives"))
    sizes = table[table.arr_delay.notna() & (table.month < 12)].groupby(["origin", "late"]).size().unstack()
    new = spark.read.format("delta").load("lake/flights_synthetic")
    assert dict(new.groupBy("origin").count().collect()) == (sizes[False] // 10 - sizes[True]).to_dict()
    assert 'name="status" content="succeeded"' in text_at(spark, "flights-nightly.html")


def test_a_driver_that_dies_after_an_append_does_not_append_again(spark):
    Path("/tmp/dying.py").write_text("from spark_resample.cli.main import main\nmain()\nraise SystemExit(1)")
    job = "random-under /data/in /data/twice --label-col is_fraud --mode append --report twice.json"
    cluster = "--deploy-mode cluster --conf spark.yarn.maxAppAttempts=2 --conf spark.executor.instances=1"
    ended = run(f"spark-submit {cluster} --py-files dist/spark_resample.zip /tmp/dying.py {job}", status=1)
    assert "exited with status 2" in ended.stderr and spark.read.parquet("/data/twice").count() == 6_000
    assert json.loads(text_at(spark, "twice.json"))["job"]["written"]


NOTEBOOK = """
from pyspark.sql import SparkSession

spark, shown = SparkSession.builder.remote("sc://worker-1").getOrCreate(), []
display = shown.append
exec(open("examples/flights_notebook.py").read())
rate, risk = shown[-1].head()
assert found.cheapest.startswith("importance") and abs(risk / rate - 1) < 0.1, (found, rate, risk)
"""


@pytest.fixture(scope="module")
def connect_server(workers):
    server = workers[0]
    (server.disk / "dist").mkdir()
    shutil.copy(ROOT / "dist/spark_resample.zip", server.disk / "dist")
    unset = [f"--unset={name}" for name in os.environ if name.startswith("PYSPARK")]
    script = "cd /tmp; " + recipe("SparkConnectServer")
    started = server.start("connect.log", ["env", *unset, "sh", "-c", script])
    wait_until(lambda: socket.create_connection((server.name, 15002)).close() is None, 240)
    yield
    for own in started.children(recursive=True):
        own.kill()


def test_the_command_on_a_connect_server_with_delta(spark, expected, connect_server):
    for _ in range(2):
        run(recipe("--master sc://").replace("HOST", "worker-1"))
    assert digest(spark.read.format("delta").load("/data/balanced")) == expected
    assert spark.sql("DESCRIBE HISTORY delta.`/data/balanced`").count() == 2


def test_the_notebook_on_a_connect_server(connect_server):
    Path("/tmp/notebook.py").write_text(NOTEBOOK)
    run(f"{sys.executable} /tmp/notebook.py")
