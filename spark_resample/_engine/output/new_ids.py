"""Keys for new rows: consecutive numbers, in the order of the seeds' keys, so that no two can be equal.

Hashes could collide, and wouldn't fit a narrow type.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_resample._engine.output.new_rows import joined
from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.reading.table import Table
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col
from spark_resample._engine.schema.names import Names
from spark_resample.errors import ResampleError

_PREFIX = "syn-"
_BAND_SEEDS = 1_000_000
_BYTES_PER_SEED = 32
_BITS: dict[type, int] = {
    T.ByteType: 7,
    T.ShortType: 15,
    T.IntegerType: 31,
    T.LongType: 63,
    T.FloatType: 24,
    T.DoubleType: 53,
}


@dataclass
class NewIds:
    """The keys of one run, handed out in turn to each set of its new rows."""

    table: Table
    col: Col
    taken: int  # the numbers up to this one are in use; a numeric key is its number negated

    @classmethod
    def of(cls, table: Table, new_rows: int) -> NewIds | None:
        """None if new rows get no keys."""
        if (col := table.columns.id) is None or not table.options.columns.generates_ids:
            return None
        is_text = isinstance(col.type, T.StringType)
        others = (
            rows.toDF(*(f"c{at}" for at in range(len(rows.columns)))).select(F.col(found.alias).alias(col.alias))
            for rows in table.options.key_holders
            for found in Names(rows.schema, is_case_sensitive(table.run.spark)).matches(col.name)
        )
        with table.journal.stage("numbering the new rows"):
            found = max((_last_key(rows, col.alias, is_text) for rows in (table.every_row, *others)), key=abs)
        taken, most = abs(found), _room(T.LongType() if is_text else col.type)
        if taken + new_rows > most:
            raise ResampleError(
                f"id_col {col} has no room for the keys of {new_rows:,} new rows beyond {found}. "
                'Cast it to a wider type, or set new_ids="null".'
            )
        return cls(table, col, math.ceil(taken))

    def add(self, rows: DataFrame, seed: str, quotas: DataFrame, seeds: int, new_rows: int, tasks: int) -> DataFrame:
        """The rows with a ``new_id``. Each has its seed's key, and its ``serial`` in that seed's ``quota``."""
        quotas = quotas.where("quota > 0")
        band = f"shiftright(key, {64 - (seeds // _BAND_SEEDS).bit_length()})" if seeds >= _BAND_SEEDS else "0"
        banded = quotas.selectExpr("key", "quota", f"{band} band")
        if seeds >= _BAND_SEEDS:  # each band is sorted by a task of its own
            totals = banded.groupBy("band").agg(F.sum("quota").alias("rows"))
            banded = banded.join(
                totals.selectExpr("band", "sum(rows) OVER (ORDER BY band) - rows below").hint("broadcast"), "band"
            )
        else:
            banded = banded.selectExpr("*", "0L below")
        before = "below + sum(quota) OVER (PARTITION BY band ORDER BY key ROWS UNBOUNDED PRECEDING) - quota"
        firsts = banded.selectExpr(f"key {seed}", f"{before} + {self.taken + 1}L first")
        self.taken += new_rows
        return joined(self.table.run, rows, firsts, seed, seeds * _BYTES_PER_SEED, tasks).withColumn(
            "new_id", self._key("first + serial")
        )

    def _key(self, number: str) -> Column:
        kind = self.col.type
        if isinstance(kind, T.StringType):
            return F.coalesce(F.expr(f"concat('{_PREFIX}', {number})").cast(kind), F.lit(""))
        return F.expr(sql.never_null(f"CAST(-({number}) AS {kind.simpleString()})", kind))


def _last_key(rows: DataFrame, name: str, is_text: bool) -> Any:
    """The number of the last key that looks like a generated one; or 0."""
    if is_text:  # with leading zeros, or more digits, a text is none that will be made
        digits = f"regexp_extract(string(binary(string({name}))), '(?i)^{_PREFIX}([1-9][0-9]{{0,18}})$')"
        return rows.selectExpr(f"max(try_cast({digits} AS decimal(19)))").collect()[0][0] or 0
    ids = rows.select(name)
    # A CSV file gives its numbers as text.
    number = name if isinstance(ids.schema[0].dataType, T.NumericType) else f"try_cast({name} AS decimal(38))"
    return ids.selectExpr(f"least(min({number}), 0)").collect()[0][0] or 0


def _room(kind: T.DataType) -> int:
    """The largest number whose negation the type holds, with every whole number on the way."""
    if isinstance(kind, T.DecimalType):
        return min(10 ** (kind.precision - kind.scale), 2**63) - 1
    return 2 ** _BITS[type(kind)] - 1
