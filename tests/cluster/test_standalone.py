"""A master and two workers, whose executors come and go."""

import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from pyspark.sql import SparkSession

from spark_resample import SMOTE, Chain, TomekLinks
from tests.helpers import bag, blobs
from tests.servers import HOST, JAVA_OPTIONS, SPARK_HOME, free_port, standalone_cluster, wait_until

SETTINGS = {
    "spark.dynamicAllocation.enabled": "true",
    "spark.dynamicAllocation.shuffleTracking.enabled": "true",
    "spark.dynamicAllocation.maxExecutors": 2,
    "spark.executor.cores": 1,
    "spark.executor.extraJavaOptions": JAVA_OPTIONS,
    "spark.shuffle.io.maxRetries": 0,  # a dead executor doesn't come back
    "spark.sql.shuffle.partitions": 4,
    "spark.ui.enabled": "false",
}
CONF = [word for name, value in SETTINGS.items() for word in ("--conf", f"{name}={value}")]


@pytest.fixture
def cluster(tmp_path_factory):
    with standalone_cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


def write_table(folder, counts):
    x, y = blobs(counts)
    folder.mkdir()
    for part in range(4):
        pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": y})[part::4].to_parquet(folder / f"part-{part}.parquet")


@pytest.mark.slow
def test_a_worker_killed_in_the_search_leaves_the_rows_of_a_calm_run(cluster, tmp_path):
    write_table(tmp_path / "in", [27_000, 3_000])
    job = Path(__file__).with_name("standalone_job.py"), tmp_path, ",".join(str(own.pid) for own in cluster.workers)
    words = [SPARK_HOME / "bin/spark-submit", "--master", cluster.url, *CONF, *job]
    ended = subprocess.run(words, env=cluster.environment, cwd=tmp_path, capture_output=True, text=True, timeout=900)
    assert not ended.returncode, ended.stdout[-3000:] + ended.stderr[-6000:]
    calm, disturbed = (
        pd.read_parquet(tmp_path / name).sort_values(["a", "b"], ignore_index=True) for name in ("calm", "disturbed")
    )
    assert (tmp_path / "fired").exists() and cluster.state()["aliveworkers"] == 1
    assert calm.label.value_counts().tolist() == [27_000, 27_000] and disturbed.equals(calm)


@pytest.mark.cluster
def test_a_chain_on_connect_outlives_its_executors_if_it_is_staged(cluster, tmp_path, monkeypatch, given_limits):
    write_table(tmp_path / "in", [900, 100])
    port = free_port()
    address = (
        "--conf",
        f"spark.connect.grpc.binding.address={HOST}",
        "--conf",
        f"spark.connect.grpc.binding.port={port}",
    )
    cluster.start("connect", "start-connect-server.sh", "--master", cluster.url, *CONF, *address)
    wait_until(lambda: socket.create_connection((HOST, port)).close() is None)
    given_limits(head_rows=3)
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")  # PySpark sets it, and this puts it back

    def kill_executors():
        below = [own for worker in cluster.workers for own in worker.children(recursive=True)]
        executors = []
        for own in below:
            with suppress(psutil.NoSuchProcess):
                executors += [own] * ("CoarseGrainedExecutorBackend" in " ".join(own.cmdline()))
        assert executors
        for executor in executors:
            executor.kill()

    def chain(staging):
        return Chain(steps=[SMOTE(staging=staging), TomekLinks(sampling_strategy="all", staging=staging)]).run(df)

    spark = SparkSession.builder.remote(f"sc://{HOST}:{port}").getOrCreate()
    try:
        df = spark.read.parquet(str(tmp_path / "in"))
        with chain("auto") as result:
            calm = bag(result.data.collect())
            kill_executors()
            with pytest.raises(Exception, match=r"(?i)checkpoint block"):
                result.data.collect()
        given_limits(copy_bytes=0)  # so that the points are on the executors too
        resample = TomekLinks.resample
        monkeypatch.setattr(TomekLinks, "resample", lambda *given: kill_executors() or resample(*given))
        with chain(str(tmp_path / "scratch")) as result:
            kill_executors()
            assert bag(result.data.collect()) == calm and 1_500 < calm.total() < 1_800
        assert not list((tmp_path / "scratch").iterdir())
    finally:
        spark.stop()
