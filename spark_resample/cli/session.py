"""The Spark session of a command: the platform's if there is one, else a local one."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

from spark_resample.cli.job import Settings
from spark_resample.errors import ResampleError

# Set by spark-submit, by Spark Connect's launchers, and on Databricks.
_PLATFORM_VARIABLES = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
_DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


@contextmanager
def spark_session(settings: Settings) -> Iterator[SparkSession]:
    """A session that this command didn't start is left running."""
    builder = SparkSession.Builder().config(map=dict(settings.conf))
    if settings.master and settings.master.startswith("sc://"):
        yield builder.remote(settings.master).getOrCreate()
    elif SparkSession.getActiveSession() or any(name in os.environ for name in _PLATFORM_VARIABLES):
        for name in ("master", "packages", "jars"):
            if getattr(settings, name):
                raise ResampleError(f"Spark is already started, so give --{name} to spark-submit or the cluster.")
        yield builder.getOrCreate()
    else:
        spark = _start(settings)
        try:
            yield spark
        finally:
            spark.stop()


def _start(settings: Settings) -> SparkSession:
    chosen = {
        "spark.app.name": "spark-resample",
        "spark.driver.memory": f"{_heap_megabytes()}m",
        "spark.ui.showConsoleProgress": "false",
    }
    if settings.master:
        chosen["spark.master"] = settings.master
    if not settings.master or settings.master.startswith("local"):
        os.environ["PYSPARK_PYTHON"] = sys.executable
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    for name, values in (("spark.jars.packages", settings.packages), ("spark.jars", settings.jars)):
        if values:
            chosen[name] = ",".join(values)
    if any("delta-spark" in connector for connector in settings.packages + settings.jars):
        chosen |= _DELTA_SETTINGS
    builder = SparkSession.Builder().config(map=dict(chosen | settings.conf))
    with tempfile.TemporaryFile() as spark_log:
        try:
            with ExitStack() as quiet:
                # The JVM inherits these descriptors, and keeps writing there after they are put back.
                for descriptor in () if settings.verbose else (1, 2):
                    original = os.dup(descriptor)
                    quiet.callback(os.close, original)
                    quiet.callback(os.dup2, original, descriptor)
                    os.dup2(spark_log.fileno(), descriptor)
                return builder.getOrCreate()
        except Exception as failure:
            spark_log.seek(0)
            causes = re.findall(r"(?:Exception|Error): (.+)", spark_log.read().decode(errors="replace"))
            raise ResampleError(f"Spark did not start: {causes[-1] if causes else failure}") from failure


def _heap_megabytes() -> int:
    """Check Java, and size the heap from the memory that it sees, which respects a container's limit."""
    needed = 17 if int(pyspark.__version__.split(".")[0]) >= 4 else 8
    remedy = f"Install Java {needed} or newer, and put it on PATH or set JAVA_HOME."
    home = os.environ.get("JAVA_HOME")
    java = str(Path(home, "bin", "java")) if home else "java"
    try:
        answer = subprocess.run([java, "-XX:+PrintFlagsFinal", "-version"], capture_output=True, text=True)
    except OSError:
        raise ResampleError(f"Spark needs Java, and {java!r} was not found. {remedy}") from None
    version = re.search(r'version "(?:1\.)?(\d+)', answer.stderr)
    if not version:
        raise ResampleError(f"Spark needs Java, and {java!r} does not run. {remedy}")
    if int(version[1]) < needed:
        raise ResampleError(f"PySpark {pyspark.__version__} can't run on Java {version[1]}. {remedy}")
    quarter = re.search(r"\bMaxHeapSize\s+:?= (\d+)", answer.stdout)
    # Three eighths of the memory; the rest is for the Python workers and the file cache.
    return min(max(int(quarter[1]) * 3 // 2 >> 20 if quarter else 0, 1024), 30 * 1024)
