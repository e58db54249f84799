"""Where intermediate results live, and their release."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache, partial
from uuid import uuid4

from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_resample._engine.platform.session import (
    delete_folder,
    drop_table,
    is_connect,
    local_checkpoint,
    task_cores,
    without_plan,
)
from spark_resample._engine.platform.storable import restored, storable
from spark_resample._engine.platform.whole_writes import NotSharedError, is_one_machine, written_whole
from spark_resample._engine.schema.expressions import holds, is_geospatial
from spark_resample._engine.schema.quoting import glob_escaped, sql_table

log = logging.getLogger("spark_resample")

REPEATED_ROUNDS = "Nothing can be staged, so each round repeats those before it. Set staging to a path or schema."

_MOST_PROBES = 256


class Reuse(Enum):
    """What will be done with a result that is kept."""

    SCANNED = auto()  # whole, several times
    SLICED = auto()  # by many queries that each filter out most of it; they can skip blocks, but are slow to nest
    BUILT_ON = auto()  # by the plans of another run, or of a loop's next round
    LOOPED = auto()  # as that, in a loop of any length; in a cache, the rows are lost with their executor


class Staging:
    """The one place that breaks lineage. Everything kept can also be recomputed to the same rows."""

    def __init__(self, where: str, parent: Staging | None = None) -> None:
        self._where = where
        self._parent = parent
        self._releases: list[Callable[[], object]] = []

    def within(self) -> Staging:
        """One for results that may be released early, and are with this one at the latest."""
        inner = Staging(self._where, self)
        self.on_release(inner.release)
        return inner

    @property
    def keeps(self) -> bool:
        """False if results are recomputed: on request, or since caching was refused."""
        return self._where != "none"

    @property
    def caches(self) -> bool:
        return self._where in ("auto", "cache")

    @property
    def is_lasting(self) -> bool:
        """Whether results are stored in a path or a schema, and so can't be read after their release."""
        return self.keeps and not self.caches

    def keep(self, frame: DataFrame, reuse: Reuse = Reuse.SCANNED, now: bool = False) -> DataFrame:
        """The same rows, computed once: by the first action on them, or `now`."""
        # Spark can't cache a geometry, and not every format can store one.
        if not self.keeps or holds(frame.schema, is_geospatial):
            return frame
        if self.is_lasting:  # not every format takes the user's names
            return self._store(frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))).toDF(*frame.columns)
        if reuse is Reuse.BUILT_ON and is_connect(frame.sparkSession):
            # Connect's only way to cut a plan, from Spark 4.0. It is freed with the last DataFrame that uses it.
            with suppress(NotImplementedError, RuntimeError, PySparkException):
                return frame.localCheckpoint(eager=False)
        if reuse is not Reuse.LOOPED:
            return self._cache(frame, now, reuse is Reuse.SLICED)
        self._cache(frame.sparkSession.range(0), now=False, for_slices=True)  # to learn whether the platform refuses
        if self.caches:
            frame, release = local_checkpoint(frame)
            self.on_release(release)
        return frame

    def _store(self, frame: DataFrame) -> DataFrame:
        spark, name = frame.sparkSession, f"spark_resample_{uuid4().hex}"
        if "/" in self._where:
            path = f"{self._where.rstrip('/')}/{name}"
            self.on_release(lambda: delete_folder(spark, path))
            reader = spark.read.schema(frame.schema).option("ignoreMissingFiles", False)
            read = partial(reader.parquet, glob_escaped(path))
            return written_whole(frame, lambda rows: rows.write.parquet(path), read, self._where)
        table = sql_table(f"{self._where}.{name}")
        self.on_release(lambda: drop_table(spark, table))
        read = partial(spark.table, table)
        stored = written_whole(storable(frame), lambda rows: rows.write.saveAsTable(table), read, self._where)
        return restored(stored, frame.schema)

    def prove_shared(self, spark: SparkSession) -> None:
        """Before any work: that what the executors store here can be read back."""
        if self.is_lasting and not is_one_machine(spark):
            _prove_shared(spark, self._where)

    def _cache(self, frame: DataFrame, now: bool, for_slices: bool) -> DataFrame:
        # Spark serves a cache to every equal plan, also to one that reads a path whose files have since changed.
        unique = frame.where(F.lit(uuid4().hex).isNotNull())
        try:
            # On disk, the blocks don't crowd the heap, and the OS keeps them in memory if it can.
            unique.persist(StorageLevel.MEMORY_AND_DISK_DESER if for_slices else StorageLevel.DISK_ONLY)
        except Exception as refusal:  # each platform refuses with an exception of its own
            log.info("Caching is refused here, so intermediate results are recomputed: %s", refusal)
            for staging in filter(None, (self, self._parent)):
                staging._where = "none"
            return frame
        self.on_release(unique.unpersist)
        kept = unique.select("*") if for_slices else without_plan(unique.select("*"))
        if now:
            kept.count()
        return kept

    def __enter__(self) -> Staging:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def on_release(self, release: Callable[[], object]) -> None:
        self._releases.append(release)

    def release(self) -> None:
        while self._releases:
            release = self._releases.pop()
            try:
                release()
            except Exception as failure:  # it must not hide the error that ended the run
                log.warning("An intermediate result could not be released: %s", failure)


@lru_cache(maxsize=8)
def _prove_shared(spark: SparkSession, where: str) -> None:
    tasks = min(4 * (task_cores(spark) or 2), _MOST_PROBES)
    with Staging(where) as staging:
        if staging.keep(spark.range(0, tasks, 1, tasks)).count() != tasks:
            raise NotSharedError(where)
