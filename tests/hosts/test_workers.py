"""Workers that lack something, die, or drop off the network. Each test has a session of its own."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from zipfile import ZipFile

import pytest

import spark_resample
from spark_resample._engine.transport.exchange import Exchange
from spark_resample.cli import resampling
from tests.helpers import digest
from tests.hosts import hadoop
from tests.hosts.conftest import PACKAGE, below, on_yarn, write_table
from tests.servers import wait_until

pytestmark = pytest.mark.hosts

COLUMNS = "--label-col", "is_fraud", "--id-col", "id"


@pytest.fixture
def package():
    return PACKAGE


@pytest.fixture
def spark(workers, package):
    with on_yarn(package) as session:
        write_table(session, "/calm/in")
        yield session


@pytest.mark.parametrize("package", [None])
def test_what_a_worker_lacks_is_said_in_one_line(spark, workers, refused, tmp_path):
    def error():
        return refused("smote", "/calm/in", "/calm/unmade", *COLUMNS, status=1)

    with ExitStack() as bare:
        for worker in workers:
            bare.enter_context(worker.covered(hadoop.LIBRARIES))
        assert "lacks numpy, pandas" in (line := error()) and "--archives" in line
    assert "has no spark_resample" in (line := error()) and "--py-files" in line and "worker-" in line

    with ZipFile(PACKAGE) as ours, ZipFile(tmp_path / "other.zip", "w") as other:
        for name in ours.namelist():
            other.writestr(name, ours.read(name).replace(b'__version__ = "', b'__version__ = "9'))
    spark.sparkContext.addPyFile(f"file:{tmp_path}/other.zip")
    version = spark_resample.__version__
    assert f"has spark_resample 9{version}, and the driver has {version}" in error()
    assert below(spark, "/calm") == ["in"]


def trap():
    """For a task: on an armed host, the first item goes on, and the task then waits for what is done to the host."""

    def trapped(items):
        for item in items:
            yield item
            if Path("/tmp/armed").exists():
                Path("/tmp/armed").rename("/tmp/fired")
                time.sleep(3)

    return trapped


def in_a_search(monkeypatch):
    relay, trapped = Exchange.relay, trap()
    monkeypatch.setattr(Exchange, "relay", lambda own, sent, work, to: relay(own, sent, lambda s: trapped(work(s)), to))


def in_the_write(monkeypatch):
    write, trapped = resampling.write, trap()
    monkeypatch.setattr(resampling, "write", lambda data, *rest: write(data.mapInArrow(trapped, data.schema), *rest))


def killed(worker):
    worker.kill()
    return lambda: hadoop.start_worker(worker)


def cut_off(worker):
    """For longer than Spark waits, and so that the worker comes back with a task that others have since redone."""
    with worker.cut_off():
        time.sleep(50)
    return lambda: time.sleep(20)


@contextmanager
def struck(worker, blow):
    def strike():
        wait_until((worker.disk / "fired").exists, 300)
        (worker.disk / "fired").unlink()
        return blow(worker)

    (worker.disk / "armed").touch()
    with ThreadPoolExecutor(1) as thread:
        striking = thread.submit(strike)
        try:
            yield
        finally:
            recover = striking.result()
            recover()
            hadoop.wait_for_workers()


@pytest.mark.parametrize(
    ("moment", "blow", "mode"),
    [(in_a_search, killed, "overwrite"), (in_the_write, killed, "overwrite"), (in_the_write, cut_off, "append")],
)
def test_the_rows_are_those_of_a_calm_run(spark, workers, command, given_limits, monkeypatch, moment, blow, mode):
    given_limits(copy_bytes=0, shard_pool_bytes=300_000, shard_merge_bytes=1_000_000)
    folder = f"/{moment.__name__}/{blow.__name__}"
    job = "borderline-smote", "/calm/in", f"{folder}/out", *COLUMNS, "--neighbors", "lsh", "--mode", mode
    command(*job)
    calm = spark.read.parquet(f"{folder}/out")
    expected = digest(calm.union(calm) if mode == "append" else calm)
    assert calm.count() == 54_000

    moment(monkeypatch)
    # Without its application master, the whole session would end.
    with struck(next(worker for worker in workers if not worker.runs("ExecutorLauncher")), blow):
        command(*job)
    assert digest(spark.read.parquet(f"{folder}/out")) == expected
    assert below(spark, folder) == ["out"] and "_temporary" not in below(spark, f"{folder}/out")
