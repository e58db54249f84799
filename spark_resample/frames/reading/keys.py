"""A unique key for each row, which depends on nothing but the table's rows: `kernels/rows/numbering.py` in SQL."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample import limits
from spark_resample.errors import ResampleError
from spark_resample.frames.platform.barriers import with_opaque
from spark_resample.frames.platform.run import Run
from spark_resample.frames.reading.census import Census
from spark_resample.frames.schema import expressions as sql
from spark_resample.frames.schema.columns import IS_ADDED, Columns
from spark_resample.frames.transport.streams import Stream, frame_of
from spark_resample.kernels.rows.arrays import Ints
from spark_resample.kernels.rows.numbering import shared

_BYTES_PER_BROADCAST_KEY = 32
_BYTES_PER_SORTED_KEY = 32
_ID_REMEDY = "Give a unique key, or leave id_col out."


def broadcast_keys() -> int:
    """How many keys may be broadcast, so that the wide rows stay where they are."""
    return limits.BROADCAST_BYTES // _BYTES_PER_BROADCAST_KEY


@dataclass(frozen=True)
class Twins:
    """The hashes that several rows share."""

    hashes: Sequence[int] | DataFrame = ()
    crowded: Sequence[int] = ()  # those of them with too many rows for one task

    def __bool__(self) -> bool:
        return not isinstance(self.hashes, Sequence) or bool(self.hashes)


@dataclass
class Keys:
    """Which hashes are shared is found only for the classes that need keys, and once. That also checks their ids."""

    run: Run
    columns: Columns
    census: Census
    ids_may_be_null: bool
    held_hashes: dict[int, Ints]  # of every row of the classes that the driver has seen whole
    _shared: dict[frozenset[int], Twins] = field(default_factory=dict)

    def are_known(self, classes: Collection[int]) -> bool:
        return any(known >= set(classes) for known in self._shared)

    def find(self, rows: DataFrame, classes: Collection[int]) -> Twins:
        """`rows` has every row of these classes."""
        wanted = frozenset(classes)
        if not self.are_known(wanted):
            own = rows.where(self.census.is_in(wanted))
            self._refuse_null_ids(wanted)
            with self.run.journal.stage("keying the rows"):
                if twins := self._find_shared(own, wanted):
                    self._refuse_repeated_ids(own)
            self._shared[wanted] = twins
        return next(twins for known, twins in self._shared.items() if wanted <= known)

    def add(self, rows: DataFrame, shared: Twins) -> DataFrame:
        """The rows with a ``key``."""
        hashes = shared.hashes
        if self.columns.id is None or self.ids_may_be_null:
            rows = with_opaque(rows, "hash", F.col("hash"))
        if not isinstance(hashes, Sequence):
            alone, twins = (rows.join(hashes, "hash", how) for how in ("left_anti", "left_semi"))
        elif hashes:
            is_twin = F.expr(sql.is_one_of("hash", hashes))
            alone, twins = rows.where(~is_twin), rows.where(is_twin)
        else:
            return rows.selectExpr("*", "hash key")
        # Different rows can share a hash by chance; their text puts them in a fixed order.
        marker = self.columns.provenance.get(IS_ADDED)  # it comes last, so that `emit` changes no row's key
        text = f"xxhash64(string(struct({', '.join(col.alias for col in self.columns.all if col != marker)})))"
        text = f"struct({text}, {marker.alias})" if marker else text
        keyed = alone.selectExpr("*", "hash key")
        if shared.crowded:
            is_crowded = F.expr(sql.is_one_of("hash", shared.crowded))
            twins, keyed = twins.where(~is_crowded), keyed.union(self._number_crowds(twins.where(is_crowded), text))
        number = f"row_number() OVER (PARTITION BY cls, hash ORDER BY {text}) - 1"
        return keyed.union(twins.selectExpr("*", f"hash + ({number}) key"))

    def _number_crowds(self, rows: DataFrame, text: str) -> DataFrame:
        """The keys that a window would give. Equal rows are counted where they lie, and many tasks repeat one."""
        lot = max(limits.CROWD_ROWS // 10, 1)
        measures = F.expr("count(*) n"), F.first(F.struct(*rows.columns)).alias("one")
        kinds = rows.groupBy("cls", "hash", F.expr(f"{text} text")).agg(*measures)
        # A list tells Spark that the row isn't null, which keeps a NOT NULL column as it was.
        window = "PARTITION BY cls, hash ORDER BY text ROWS"
        listed = f"collect_list(one) OVER ({window} CURRENT ROW) one"
        ends = kinds.selectExpr(listed, "n", f"sum(n) OVER ({window} UNBOUNDED PRECEDING) stop")
        lots = ends.selectExpr("one", "stop", f"explode(sequence(stop - n, stop - 1, {lot}L)) start")
        spread = lots.repartition(max(self.census.tasks, self.run.cores), "start", "stop")
        each = spread.selectExpr("inline(one)", "start", f"least(start + {lot}, stop) - 1 last")
        numbered = each.selectExpr("*", "explode(sequence(start, last)) number")
        return numbered.selectExpr(*rows.columns, "hash + number key")

    def _find_shared(self, rows: DataFrame, classes: Collection[int]) -> Twins:
        if all(label in self.held_hashes for label in classes):
            return self._among(np.concatenate([self.held_hashes[label] for label in classes]))
        expected = self.census.of_classes(classes)
        if expected.rows * _BYTES_PER_SORTED_KEY > self.run.copy_bytes:
            return self._among_rows(rows, classes)
        blocks = Stream.over(self.run, rows.select("hash", "mark"), self.census.tasks, 16, _hashes_and_checksum)
        hashes, checksums = zip((np.empty(0, np.int64), 0), *blocks.collect(), strict=True)
        if (sum(map(len, hashes)), sum(checksums)) != (expected.rows, expected.checksum):
            raise ResampleError(sql.INPUT_CHANGED)
        return self._among(np.concatenate(hashes))

    def _among(self, every_hash: Ints) -> Twins:
        hashes, crowded = shared(every_hash), shared(every_hash, limits.CROWD_ROWS).tolist()
        if len(hashes) <= limits.LISTED_KEYS:
            return Twins(hashes.tolist(), crowded)
        return Twins(_hinted(frame_of(self.run, {"hash": hashes}), len(hashes)), crowded)

    def _among_rows(self, rows: DataFrame, classes: Collection[int]) -> Twins:
        """In one narrow shuffle, which also checks the census."""
        by_hash = rows.groupBy("hash").agg(F.expr("count(*) n"), F.expr("sum(mark) part"))
        measures = "sum(n)", "sum(part)", "count_if(n > 1)", f"collect_list(if(n > {limits.CROWD_ROWS}, hash, NULL))"
        count, checksum, twins, crowded = by_hash.selectExpr(*measures).collect()[0]
        expected = self.census.of_classes(classes)
        if (count, checksum) != (expected.rows, expected.checksum):
            raise ResampleError(sql.INPUT_CHANGED)
        if not twins:
            return Twins()
        return Twins(_hinted(self.run.staging.keep(by_hash.where("n > 1").select("hash")), twins), sorted(crowded))

    def _refuse_null_ids(self, classes: Collection[int]) -> None:
        if self.columns.id and not self.ids_may_be_null and (nulls := self.census.of_classes(classes).null_ids):
            raise ResampleError(f"id_col {self._id_names} is null in {nulls:,} rows. {_ID_REMEDY}")

    def _refuse_repeated_ids(self, rows: DataFrame) -> None:
        if parts := [col.alias for col in self.columns.id_parts]:
            counted = rows.where(f"NOT {sql.has_null_id(self.columns)}").groupBy(*parts).count()
            if repeated := counted.where("count > 1").head():
                values = ", ".join(map(repr, repeated[:-1]))
                raise ResampleError(f"id_col {self._id_names} holds {values} in {repeated[-1]:,} rows. {_ID_REMEDY}")

    @property
    def _id_names(self) -> str:
        return ", ".join(repr(col.name) for col in self.columns.id_parts)


def _hashes_and_checksum(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Ints, int]]:
    return ((batch.column(0).to_numpy(), int(batch.column(1).to_numpy().sum())) for batch in batches)


def _hinted(hashes: DataFrame, count: int) -> DataFrame:
    return hashes.hint("broadcast") if count <= broadcast_keys() else hashes
