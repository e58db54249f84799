"""The command on HDFS, and on disks that the hosts don't share."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from spark_resample import ResampleError, TomekLinks
from spark_resample._engine.platform.session import hadoop_path
from spark_resample.cli import write_support
from tests.helpers import digest, small_table, tree
from tests.hosts.conftest import below, text_at, write_table

pytestmark = pytest.mark.hosts

COLUMNS = "--label-col", "is_fraud", "--id-col", "id", "--fixed-cols", "day"
DYNAMIC = "--mode", "overwrite", "--write-option", "partitionOverwriteMode=dynamic"


@pytest.fixture(scope="module")
def table(spark):
    return write_table(spark, "hdfs:///in", 3_000)


def test_each_mode_with_staging_and_a_report(spark, table, command, refused, as_if_large):
    def written():
        return dict(spark.read.parquet("/modes/out").groupBy("day").count().collect())

    job = "random-under", "hdfs:///in", "/modes/out", *COLUMNS[:4], "--partition-by", "day", "--group-cols", "day"
    command(*job, "--report", "hdfs:///modes/run.json")
    assert written() == {0: 200, 1: 200, 2: 200}
    assert json.loads(text_at(spark, "/modes/run.json"))["job"]["status"] == "succeeded"
    assert "exists" in refused(*job)
    command(*job, "--mode", "append", "--where", "day < 2")
    assert written() == {0: 400, 1: 400, 2: 200}
    command(*job, *DYNAMIC, "--where", "day = 1")
    assert written() == {0: 400, 1: 200, 2: 200}

    files, folder = hadoop_path(spark, "/modes/out")
    files.setOwner(folder, "analyst", "risk")
    files.modifyAclEntries(
        folder, spark._jvm.org.apache.hadoop.fs.permission.AclEntry.parseAclSpec("user:audit:r-x", True)
    )
    rights = str(files.getAclStatus(folder))
    as_if_large()
    staged = "--staging", "hdfs:///modes/scratch", "--mode", "overwrite", "--report", "hdfs:///modes/run.json"
    command("smote", "hdfs:///in", "hdfs://driver:8020/modes/out", *COLUMNS, *staged, "--where", "day = 0")
    assert written() == {0: 1_800} and str(files.getAclStatus(folder)) == rights
    assert json.loads(text_at(spark, "/modes/run.json"))["sampler"] == "SMOTE"
    assert below(spark, "/modes") == ["out", "run.json", "scratch"] and not below(spark, "/modes/scratch")


@pytest.mark.parametrize(
    "output", ["/in", "hdfs://driver/in/more", "hdfs://192.0.2.1:8020/in", "webhdfs://driver:9870/in"]
)
def test_the_input_is_not_overwritten_under_another_name(table, refused, output):
    before = digest(table)
    assert "Choose a separate place" in refused("smote", "hdfs:///in", output, *COLUMNS, "--mode", "overwrite")
    assert digest(table) == before


def test_a_path_of_the_drivers_is_sought_on_hdfs(spark, refused):
    small_table().to_csv("/tmp/own.csv")
    assert "hdfs://driver:8020/tmp/own.csv" in refused("smote", "/tmp/own.csv", "/unmade")


def test_an_input_on_the_drivers_disk_is_refused_until_each_worker_has_the_same(spark, workers, command, refused):
    job = "smote", "file:/tmp/small.csv", "/copied"
    small_table().to_csv("/tmp/small.csv", index=False)
    assert "isn't the same place on every machine" in refused(*job)
    for worker in workers:
        small_table()[:100].to_csv(worker.disk / "small.csv", index=False)
    assert "isn't the same place on every machine" in refused(*job)
    for worker in workers:
        shutil.copy("/tmp/small.csv", worker.disk)
    command(*job)
    assert spark.read.csv("/copied", header=True).count() == 216


@pytest.mark.parametrize("mode", [(), ("--mode", "append"), ("--mode", "overwrite"), DYNAMIC], ids=" ".join)
@pytest.mark.parametrize("joined_late", [False, True])
def test_an_output_on_the_drivers_disk_is_refused(table, workers, refused, tmp_path, monkeypatch, mode, joined_late):
    if mode:
        earlier = pd.DataFrame({"id": [1], "a": 0.0, "b": 0.0, "day": 0, "is_fraud": pd.array([1], "int32")})
        earlier.to_parquet(tmp_path / "out", partition_cols=["day"], index=False)
    if joined_late:  # as if the executors of the first checks had all been on the driver's host
        monkeypatch.setattr(write_support, "check_shared_output", lambda _: None)
        for worker in workers:
            shutil.copytree(tmp_path, worker.disk / tmp_path.relative_to("/tmp"))
    before = tree(tmp_path)
    line = refused("random-under", "/in", f"file:{tmp_path}/out", *COLUMNS[:4], "--partition-by", "day", *mode)
    assert "isn't the same place on every machine" in line and tree(tmp_path) == before
    assert ("can't be read back" in line) == (joined_late or not mode)


def test_staging_on_the_drivers_disk_is_refused(table):
    with pytest.raises(ResampleError, match="isn't the same place on every machine"):
        TomekLinks(label_col="is_fraud", staging="file:/tmp/scratch").fit_resample(table)


def test_a_mount_that_all_share_is_written_in_each_mode(table, command):
    job = "random-under", "/in", "file:/mnt/shared/out", *COLUMNS[:4], "--partition-by", "day", "--group-cols", "day"
    for mode, rows in (((), 600), (("--mode", "append"), 1_200), (DYNAMIC, 600), (("--mode", "overwrite"), 600)):
        command(*job, *mode)
        assert len(pd.read_parquet("/mnt/shared/out")) == rows and not list(Path("/mnt/shared").rglob(".spark-*"))
