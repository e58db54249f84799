import os
import sys
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from spark_resample._kernels import limits
from spark_resample.cli.main import main
from tests.servers import HOST, JAVA_OPTIONS, free_port, minio

PLATFORMS = ("classic", "connect", "lakehouse", "s3")
ROOT = Path(__file__).parent.parent


def pytest_configure():
    os.environ["SPARK_SUBMIT_OPTS"] = JAVA_OPTIONS  # for every driver, also those of subprocesses


def pytest_addoption(parser):
    parser.addoption("--spark", choices=PLATFORMS, default="classic", help="lakehouse has Hive and the connectors")
    parser.addoption("--write-digests", action="store_true", help="take each sampler's rows as the right ones")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "kernels" and not item.get_closest_marker("slow"):
            item.add_marker("kernel")
        kind = getattr(item, "callspec", None) and item.callspec.params.get("kind")
        if kind in ("delta", "iceberg") and item.get_closest_marker("lakehouse"):
            item.add_marker(kind)


def jars(folder):
    found = sorted((ROOT / ".jars" / folder).glob("*.jar"))
    assert found, f"run `make .jars/{folder}/.fetched`"
    return ",".join(map(str, found))


def refuse_caching(monkeypatch, frame_class):
    def refuse(*_, **__):
        raise RuntimeError("PERSIST TABLE is not supported on serverless compute.")

    for name in ("persist", "cache", "checkpoint", "localCheckpoint"):
        monkeypatch.setattr(frame_class, name, refuse, raising=False)


@pytest.fixture(scope="session")
def platform(request):
    return request.config.getoption("--spark")


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with minio(ROOT / ".minio/bin/minio", tmp_path_factory.mktemp("minio")) as server:
        yield server


def lakehouse_settings(line, folder):
    """Spark 3.5 has both connectors, and each newer line one of them."""
    connectors = jars(f"lakehouse-{line}")
    settings = {
        "spark.jars": connectors,
        "spark.sql.catalogImplementation": "hive",
        "spark.hadoop.javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "spark.driver.extraJavaOptions": f"-Dderby.stream.error.file={folder}/derby.log",
    }
    if "delta-spark" in connectors:
        settings |= {
            "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
            "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
            "spark.databricks.delta.snapshotPartitions": "1",
        }
    if "iceberg-spark" in connectors:
        settings |= {
            "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.lake.type": "hadoop",
            "spark.sql.catalog.lake.warehouse": str(folder / "lake"),
        }
    return settings


def s3_settings(server):
    settings = {
        "endpoint": f"http://{HOST}:{server.port}",
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "committer.name": "file",  # with hadoop-cloud, Spark would choose the magic one
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": server.key,
        "secret.key": server.secret,
    }
    # On the class path, since Spark would copy each of its `spark.jars`, and the SDK is large.
    on_class_path = {"spark.driver.extraClassPath": jars("s3").replace(",", os.pathsep)}
    return on_class_path | {f"spark.hadoop.fs.s3a.{name}": value for name, value in settings.items()}


def connect_settings(version):
    """A port of its own, so that two runs can go side by side. A local session's client asks for the default."""
    from pyspark.sql.connect.client import core

    port = free_port()
    is_3 = version.startswith("3.")
    channel_builder = core.ChannelBuilder if is_3 else core.DefaultChannelBuilder
    channel_builder.default_port = staticmethod(lambda: port)
    settings = {"spark.connect.grpc.binding.port": str(port), "spark.connect.grpc.binding.address": HOST}
    return settings | ({"spark.jars": jars("connect-3.5")} if is_3 else {})


@pytest.fixture(scope="session")
def spark(request, platform, tmp_path_factory):
    import pyspark
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = {
        "spark.driver.memory": "3g",
        "spark.python.daemon.module": "tests.lean_daemon",
        "spark.python.unix.domain.socket.enabled": "true",  # from Spark 4.1; over TCP, each task waits for an ACK
        "spark.sql.codegen.cache.maxEntries": "2000",
        "spark.sql.shuffle.partitions": "3",
        "spark.sql.session.timeZone": "America/New_York",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.ui.explainMode": "simple",
        "spark.ui.enabled": "false",
        "spark.ui.retainedStages": "100000",  # past it, Spark forgets even new stages, which the tests of cost read
        "spark.ui.showConsoleProgress": "false",
    }
    is_connect = platform == "connect"
    if platform in ("lakehouse", "s3"):
        settings |= lakehouse_settings(pyspark.__version__[:3], tmp_path_factory.mktemp("lakehouse"))
    if platform == "s3":
        settings |= s3_settings(request.getfixturevalue("s3_server"))
    if is_connect:
        settings |= connect_settings(pyspark.__version__)
    builder = SparkSession.builder.config(map=settings)
    session = (builder.remote("local[2]") if is_connect else builder.master("local[2]")).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def given_limits():
    """Change some of the limits that the test's runs are given."""
    with ExitStack() as given:
        yield lambda **sizes: given.enter_context(limits.given(replace(limits.current.get(), **sizes)))


@pytest.fixture
def as_if_large(given_limits):
    """Make a small table take a route of a large one. The partitioned one is also staged, shuffled and joined."""
    usual = asdict(limits.Limits())
    copied_pool = {"head_rows": 3, "driver_work": 0, "listed_keys": 0, "chunk_bytes": 20_000}
    routes = {
        "copied pool": copied_pool,
        "copied queries": copied_pool | {"held_bytes": 0},
        "partitioned": {name: size for name, size in asdict(limits.SMALL_TASKS).items() if size != usual[name]},
    }
    return lambda route="partitioned": given_limits(**routes[route])


@pytest.fixture
def command(spark, capsys):
    """Run the command in the tests' session, and give what it printed."""

    def run(*words):
        capsys.readouterr()
        main([str(word) for word in words])
        return capsys.readouterr()

    return run


@pytest.fixture
def refused(command, capsys):
    """Run a command that must fail, and give its one line."""

    def run(*words, status=2):
        with pytest.raises(SystemExit) as ending:
            command(*words)
        lines = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("[")]
        assert ending.value.code == status and len(lines) == 1 and lines[0].startswith("error: "), lines
        return lines[0]

    return run
