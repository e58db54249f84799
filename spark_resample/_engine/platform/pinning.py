"""Making every evaluation of the input give the same rows.

A run reads its input several times, each time for other columns and classes, and Spark prunes and
filters the user's plan to fit. The rows of a plain read don't depend on that. Those of a sample or a
limit after a shuffle do, and so may those of any join, window or UDF.
"""

import re
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.session import (
    analyzed_plan,
    is_connect,
    optimized_plan,
    physical_plan,
    without_plan,
)
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col

_ANY_PARTITIONS = 10_000
# A relation's line ends in its file format. One that reads a database, which may change at any moment, doesn't.
_PLAIN_NODE = re.compile(
    r"(Project|Filter|Union|Generate|Range|LocalRelation|LogicalRDD|InMemoryRelation|HiveTableRelation|RelationV2)\b"
    r"|Relation .*\] \w+$"
)
# The scans of newer connectors that read files. Any other may read a database.
_SCAN_OF_FILES = re.compile(r"BatchScan .*(IcebergScan|groupedBy=|(Parquet|Orc|CSV|Json|Avro|Text)Scan)")
_STORED = re.compile(r"Relation .*\] \w+$|RelationV2\b")
_ROW_BY_ROW = re.compile(r"(Project|Filter|SubqueryAlias) ")
_CALL = re.compile(r"([\w.<>]+)\(")
_SAME_EACH_TIME = {
    *("cast", "try_cast", "isnull", "isnotnull", "isnan", "atleastnnonnulls", "coalesce", "nanvl", "nullif", "nvl"),
    *("abs", "round", "floor", "ceil", "sqrt", "ln", "log1p", "exp", "power", "least", "greatest"),
    *("lower", "upper", "trim", "concat", "substring", "year", "month", "to_date", "array", "decimal", "some"),
}


def plain_steps(frame: DataFrame) -> set[str] | None:
    """The kinds of step, if it only scans, filters and projects. A plan that can't be made out does more than that."""
    steps = []
    cache_depth = None  # the lines below a cache tell how it was filled
    for line in optimized_plan(frame).splitlines():
        node = line.lstrip(" :+-")
        depth = len(line) - len(node)
        if cache_depth is not None and depth > cache_depth:
            continue
        if not (step := _PLAIN_NODE.match(node)):
            return None
        steps.append(step[1] or "Relation")
        cache_depth = depth if node.startswith("InMemoryRelation") else None
    if (scans := steps.count("RelationV2")) and len(_SCAN_OF_FILES.findall(physical_plan(frame))) < scans:
        return None
    return set(steps) or None


def has_fixed_order(steps: set[str] | None) -> bool:
    """Whether a task that is run again gets its rows in the same order. A cache or an RDD may hide a shuffle."""
    return steps is not None and steps.isdisjoint({"InMemoryRelation", "LogicalRDD"})


def is_stored(frame: DataFrame) -> bool:
    """Whether the rows of a plain read depend on nothing but what is stored, unlike ``current_timestamp()``."""

    def is_fixed(step: str) -> bool:
        calls = {name.lower() for name in _CALL.findall(step)}
        return bool(_ROW_BY_ROW.match(step)) and " more field" not in step and calls <= _SAME_EACH_TIME

    steps = [line.lstrip(" :+-") for line in analyzed_plan(frame).splitlines()]
    return bool(steps and _STORED.match(steps[-1])) and all(map(is_fixed, steps[:-1]))


def in_tasks(frame: DataFrame) -> DataFrame:
    """Rows that are part of the plan, as those from pandas are. Spark would interpret each query of them row by row."""
    if not is_connect(frame.sparkSession):
        return without_plan(frame)
    # Always true, on a plan that the optimiser doesn't look through.
    return frame.coalesce(_ANY_PARTITIONS).where("spark_partition_id() >= 0")


def pinned(rows: DataFrame, columns: Sequence[Col], staging: Staging) -> DataFrame:
    """The rows from a cache; or else from the whole plan each time, whatever part of them is asked for."""
    # Not from files, which would lose NOT NULL and can't hold every type.
    if staging.caches and (kept := staging.keep(rows)) is not rows:
        return kept
    # Always true. Spark moves no filter past the first half, and prunes no column that the second names.
    return rows.where(f"spark_partition_id() >= 0 OR {sql.content_hash(columns)} = 0")


def unless_changed(rows: DataFrame, watched: DataFrame, totals: Mapping[str, int]) -> DataFrame:
    """The rows, in an action that fails unless these aggregates of the watched rows have these values."""
    differs = " OR ".join(f"coalesce({aggregate}, 0) != {value}L" for aggregate, value in totals.items())
    # Never a row, so adaptive execution drops the join; but it is evaluated first.
    alarm = F.when(F.col("changed"), F.raise_error(sql.INPUT_CHANGED)).isNotNull()
    return rows.join(watched.selectExpr(f"{differs} changed").where(alarm), F.lit(True), "left_anti")
