"""The Spark session of a command: the platform's if there is one, else a local one."""

import os
import re
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import pyspark
from pyspark.sql import SparkSession

from spark_resample._engine.platform.staging import Staging
from spark_resample.cli.interrupts import interruptible
from spark_resample.cli.job import Settings
from spark_resample.cli.locations import table_name
from spark_resample.errors import ResampleError

# Set by spark-submit, by Spark Connect's launchers, and on Databricks.
_PLATFORM_VARIABLES = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
_TINY_BYTES = 500_000
# A job on such a file ends before any compiler or second plan has repaid its work.
_TINY_SETTINGS = {
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.codegen.factoryMode": "NO_CODEGEN",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.shuffle.partitions": "2",
}
_CATALOG = "spark.sql.catalogImplementation"
_DELTA_SETTINGS = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}


@contextmanager
def spark_session(settings: Settings, scratch: Iterable[str]) -> Iterator[SparkSession]:
    """A session that this command didn't start is left running. `scratch` has the steps' staging."""
    in_schema = any(Staging(place).is_lasting and "/" not in place for place in scratch)
    uses_catalog = in_schema or any(map(table_name, (settings.input, settings.output)))
    with ExitStack() as stack:
        if settings.master and settings.master.startswith("sc://"):
            spark = SparkSession.Builder().config(map=dict(settings.conf)).remote(settings.master).getOrCreate()
        elif (active := SparkSession.getActiveSession()) or any(name in os.environ for name in _PLATFORM_VARIABLES):
            for name in ("master", "packages", "jars"):
                if getattr(settings, name):
                    raise ResampleError(f"Spark is already started, so give --{name} to spark-submit or the cluster.")
            is_submitted = not active and os.environ.keys() & {*_PLATFORM_VARIABLES} == {"PYSPARK_GATEWAY_PORT"}
            spark = _session(settings.conf, prefers_hive=uses_catalog and is_submitted)
        else:
            spark = _start(settings, uses_catalog)
            stack.callback(spark.stop)
            if _is_tiny(settings):
                threading.Thread(target=_start_a_worker, args=(spark,), daemon=True).start()
        with interruptible(spark):
            yield spark


def _is_tiny(settings: Settings) -> bool:
    is_local = not settings.master or settings.master.startswith("local")
    if is_local and settings.mode != "append":  # an append may read a large output
        with suppress(OSError, ValueError):  # the input may be anything that Spark can read
            file = Path(settings.input)
            return file.suffix.lower() == ".csv" and file.is_file() and file.stat().st_size < _TINY_BYTES
    return False


def _start_a_worker(spark: SparkSession) -> None:
    """Its imports take seconds, which can pass while the input is read."""

    def load(batches: Iterable[Any]) -> Iterator[Any]:
        import_module("spark_resample._engine.output.synthesis")
        yield from batches

    with suppress(Exception):  # the job itself will meet any fault, and report it
        spark.range(0, 1, 1, 1).mapInArrow(load, "id long").collect()


def _session(conf: Mapping[str, str], prefers_hive: bool) -> SparkSession:
    """Like the pyspark shell's, it has Hive's catalog if Spark has Hive and the site hasn't chosen another."""
    builder = SparkSession.Builder().config(map=dict(conf))
    if prefers_hive and _CATALOG not in conf:
        # Only a running JVM has read spark-defaults.conf.
        pyspark.SparkContext._ensure_initialized(conf=pyspark.SparkConf().setAll(list(conf.items())))
        jvm: Any = pyspark.SparkContext._jvm
        has_hive = jvm.org.apache.spark.util.Utils.classIsLoadable("org.apache.hadoop.hive.conf.HiveConf")
        if has_hive and not pyspark.SparkConf().contains(_CATALOG):
            builder = builder.enableHiveSupport()
    return builder.getOrCreate()


def _start(settings: Settings, uses_catalog: bool) -> SparkSession:
    chosen = {
        "spark.app.name": "spark-resample",
        "spark.driver.memory": f"{_heap_megabytes()}m",
        "spark.sql.icu.caseMappings.enabled": "false",  # else Spark 4's first lower() spends seconds on its tables
        "spark.ui.showConsoleProgress": "false",
    }
    if settings.master:
        chosen["spark.master"] = settings.master
    if not settings.master or settings.master.startswith("local"):
        os.environ["PYSPARK_PYTHON"] = sys.executable
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    if _is_tiny(settings):
        chosen |= _TINY_SETTINGS
    for name, values in (("spark.jars.packages", settings.packages), ("spark.jars", settings.jars)):
        if values:
            chosen[name] = ",".join(values)
    if any("delta-spark" in connector for connector in settings.packages + settings.jars):
        chosen |= _DELTA_SETTINGS
    with tempfile.TemporaryFile() as spark_log:
        try:
            with ExitStack() as quiet:
                # The JVM inherits these descriptors, and keeps writing there after they are put back.
                for descriptor in () if settings.verbose else (1, 2):
                    original = os.dup(descriptor)
                    quiet.callback(os.close, original)
                    quiet.callback(os.dup2, original, descriptor)
                    os.dup2(spark_log.fileno(), descriptor)
                return _session(chosen | settings.conf, prefers_hive=uses_catalog)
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
