"""The few things that classic Spark and Spark Connect do differently."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F


def _context(spark: SparkSession) -> Any:
    """The SparkContext, or None where the platform withholds it."""
    try:
        return spark.sparkContext
    except Exception:  # each platform refuses with an exception of its own
        return None


@contextmanager
def job_description(spark: SparkSession, text: str) -> Iterator[None]:
    """Name this thread's jobs in the Spark UI, and put the caller's name back afterwards."""
    context = _context(spark)
    if context is None:
        yield
        return
    before = context.getLocalProperty("spark.job.description")
    context.setJobDescription(text)
    try:
        yield
    finally:
        context.setJobDescription(before)


def setting(spark: SparkSession, name: str) -> str:
    """In lower case. It is empty on serverless compute, which hides most settings and keeps their defaults."""
    try:
        return (spark.conf.get(name) or "").lower()
    except Exception:  # each platform refuses with an exception of its own
        return ""


def is_case_sensitive(spark: SparkSession) -> bool:
    return setting(spark, "spark.sql.caseSensitive") == "true"


def is_connect(spark: SparkSession) -> bool:
    return _context(spark) is None


def union_of(frames: Iterable[DataFrame]) -> DataFrame:
    # Not DataFrame.union itself, which on Spark 3.5 is classic Spark's method alone.
    return reduce(lambda one, other: one.union(other), frames)


def position_in(values: Column, value: Column) -> Column:
    """Counted from zero; null if it isn't there."""
    # On Spark 3.5, F.array_position takes only a literal to look for.
    position = F.call_function("array_position", values, value)
    return F.when(position > 0, position - 1)


def task_slots(spark: SparkSession) -> int | None:
    """How many tasks run at a time, where the platform tells."""
    context = _context(spark)
    return None if context is None else context.defaultParallelism


def without_plan(frame: DataFrame) -> DataFrame:
    """The same rows and the same means to recompute them, but with no query plan behind them.

    Spark prints and walks the plan of a cache wherever it is used, twice, so the cost of planning
    grows exponentially with caches built on caches. Only classic Spark has a way out.
    """
    spark = frame.sparkSession
    if is_connect(spark):
        return frame
    rows = frame._jdf.queryExecution().toRdd()
    return DataFrame(spark._jsparkSession.internalCreateDataFrame(rows, frame._jdf.schema(), False), spark)


def delete_folder(spark: SparkSession, path: str) -> None:
    context = _context(spark)
    if context is not None:
        folder = context._jvm.org.apache.hadoop.fs.Path(path)
        folder.getFileSystem(context._jsc.hadoopConfiguration()).delete(folder, True)
        return
    # Connect can't delete. Overwriting frees the space; a mounted folder can then go as well.
    spark.range(0).write.mode("overwrite").parquet(path)
    # The client may have an unrelated folder of that name. Only the server's holds the file just written.
    local = Path(path.removeprefix("file:"))
    if any((local / file.rpartition("/")[2]).exists() for file in spark.read.parquet(path).inputFiles()):
        shutil.rmtree(local, ignore_errors=True)


def replace_folder(spark: SparkSession, path: str, replacement: str) -> None:
    """Put `replacement` at `path`. What was there is deleted last. Classic Spark only."""
    context = _context(spark)
    target, new, old = map(context._jvm.org.apache.hadoop.fs.Path, (path, replacement, f"{replacement}.old"))
    files = target.getFileSystem(context._jsc.hadoopConfiguration())
    if not files.rename(target, old):
        raise OSError(f"{path} could not be moved aside. The result is in {replacement}.")
    if not files.rename(new, target):
        files.rename(old, target)
        raise OSError(f"{path} could not be replaced. The result is in {replacement}.")
    files.delete(old, True)
