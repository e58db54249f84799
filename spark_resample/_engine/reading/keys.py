"""A unique key for each row, which depends on nothing but the table's rows: `rows/numbering.py` in SQL."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import IntegralType

from spark_resample._engine.platform.barriers import with_opaque
from spark_resample._engine.platform.run import Run
from spark_resample._engine.reading.census import Census, RowCount
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import IS_ADDED, Columns
from spark_resample._engine.transport.streams import Stream, frame_of
from spark_resample._kernels.rows.arrays import Ints
from spark_resample._kernels.rows.numbering import shared
from spark_resample.errors import ResampleError

_BYTES_PER_BROADCAST_KEY = 32
_BYTES_PER_SORTED_KEY = 32
_SUMS = "count(*) n", "sum(checksum) part", "sum(hash_checksum) hash_checksum"
_TOTALS = "sum(n)", "sum(part)", "sum(hash_checksum)"
_ID_REMEDY = "Give a unique key, or leave id_col out."


def broadcast_keys(run: Run) -> int:
    """How many keys may be broadcast, so that the wide rows stay where they are."""
    return run.limits.broadcast_bytes // _BYTES_PER_BROADCAST_KEY


@dataclass(frozen=True)
class Duplicates:
    """The hashes that several rows share."""

    hashes: Sequence[int] | DataFrame = ()
    crowded: Sequence[int] = ()  # those of them with too many rows for a window, which numbers them in one task
    classes: frozenset[int] = frozenset()  # that were looked through
    checksum: int = 0  # of the hashes of all their rows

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
    are_in_census: bool  # whether the census's checksum would show that a row's hash has changed
    _shared: dict[frozenset[int], Duplicates] = field(default_factory=dict)

    def are_known(self, classes: Collection[int]) -> bool:
        return any(known >= set(classes) for known in self._shared)

    def find(self, rows: DataFrame, classes: Collection[int]) -> Duplicates:
        """`rows` has every row of these classes."""
        wanted = frozenset(classes)
        if not self.are_known(wanted):
            self._refuse_null_ids(wanted)
            with self.run.journal.stage("keying the rows"):
                if duplicates := self._find_shared(rows, wanted):
                    self._refuse_repeated_ids(rows, wanted)
            self._shared[wanted] = replace(
                duplicates, classes=wanted, checksum=duplicates.checksum + self.held_checksum(wanted)
            )
        return next(duplicates for known, duplicates in self._shared.items() if wanted <= known)

    def held_checksum(self, classes: Iterable[int]) -> int:
        return sum(sql.checksum_of(self.held_hashes[label]) for label in classes if label in self.held_hashes)

    def add(self, rows: DataFrame, shared: Duplicates) -> DataFrame:
        """The rows with a ``key``."""
        hashes = shared.hashes
        if self.columns.id is None or self.ids_may_be_null:
            rows = with_opaque(rows, "hash", F.col("hash"))
        if not isinstance(hashes, Sequence):
            alone, duplicates = (rows.join(hashes, "hash", how) for how in ("left_anti", "left_semi"))
        elif hashes:
            is_duplicate = F.expr(sql.is_one_of("hash", hashes))
            alone, duplicates = rows.where(~is_duplicate), rows.where(is_duplicate)
        else:
            return rows.selectExpr("*", "hash key")
        # Different rows can share a hash by chance; their text puts them in a fixed order.
        marker = self.columns.provenance.get(IS_ADDED)  # it comes last, so that `emit` changes no row's key
        text = f"xxhash64(string(struct({', '.join(col.alias for col in self.columns.all if col != marker)})))"
        text = f"struct({text}, {marker.alias})" if marker else text
        keyed = alone.selectExpr("*", "hash key")
        if shared.crowded:
            is_crowded = F.expr(sql.is_one_of("hash", shared.crowded))
            duplicates, keyed = (
                duplicates.where(~is_crowded),
                keyed.union(self._number_crowds(duplicates.where(is_crowded), text)),
            )
        number = f"row_number() OVER (PARTITION BY cls, hash ORDER BY {text}) - 1"
        return keyed.union(duplicates.selectExpr("*", f"hash + ({number}) key"))

    def _number_crowds(self, rows: DataFrame, text: str) -> DataFrame:
        """The keys that a window would give. Equal rows are counted where they lie, and many tasks repeat one."""
        range_rows = max(self.run.limits.crowd_rows // 10, 1)
        measures = F.expr("count(*) n"), F.first(F.struct(*rows.columns)).alias("one")
        kinds = rows.groupBy("cls", "hash", F.expr(f"{text} text")).agg(*measures)
        # A list tells Spark that the row isn't null, which keeps a NOT NULL column as it was.
        window = "PARTITION BY cls, hash ORDER BY text ROWS"
        listed = f"collect_list(one) OVER ({window} CURRENT ROW) one"
        ends = kinds.selectExpr(listed, "n", f"sum(n) OVER ({window} UNBOUNDED PRECEDING) stop")
        ranges = ends.selectExpr("one", "stop", f"explode(sequence(stop - n, stop - 1, {range_rows}L)) start")
        spread = ranges.repartition(max(self.census.tasks, self.run.cores), "start", "stop")
        each = spread.selectExpr("inline(one)", "start", f"least(start + {range_rows}, stop) - 1 last")
        numbered = each.selectExpr("*", "explode(sequence(start, last)) number")
        return numbered.selectExpr(*rows.columns, "hash + number key")

    def _find_shared(self, rows: DataFrame, classes: Collection[int]) -> Duplicates:
        """Its checksum leaves out the held classes, whose hashes count as the survey saw them."""
        if all(label in self.held_hashes for label in classes):
            return self._among(np.concatenate([self.held_hashes[label] for label in classes]))
        expected = self.census.of_classes(classes)
        hash_checksum = f"if({sql.is_one_of('cls', self.held_hashes)}, 0L, {sql.checksum('hash')}) hash_checksum"
        rows = rows.where(self.census.is_in(classes)).selectExpr("*", hash_checksum)
        if expected.rows * _BYTES_PER_SORTED_KEY > self.run.copy_bytes:
            none = self._if_distinct(rows, self._whole_id, expected) if self._whole_id else None
            return self._among_rows(rows, expected) if none is None else none
        rows = rows.select("hash", "checksum", "hash_checksum")
        blocks = Stream.over(self.run, rows, self.census.tasks, 24, _hashes_and_checksums)
        hashes, checksums, hash_checksums = zip((np.empty(0, np.int64), 0, 0), *blocks.collect(), strict=True)
        if (sum(map(len, hashes)), sum(checksums)) != (expected.rows, expected.checksum):
            raise ResampleError(sql.INPUT_CHANGED)
        return replace(self._among(np.concatenate(hashes)), checksum=sum(hash_checksums))

    @property
    def _whole_id(self) -> str | None:
        """The id's alias, if it is one whole number. No two of those have the same hash."""
        parts = () if self.ids_may_be_null else self.columns.id_parts
        return parts[0].alias if len(parts) == 1 and isinstance(parts[0].type, IntegralType) else None

    def _if_distinct(self, rows: DataFrame, number: str, expected: RowCount) -> Duplicates | None:
        """Each id is a bit in a word. Ids tend to be close together, so far fewer words than rows are shuffled."""
        bits = f"bit_or(shiftleft(1L, int({number} & 63))) bits"
        words = rows.groupBy(F.expr(f"shiftright(bigint({number}), 6)")).agg(*map(F.expr, (*_SUMS, bits)))
        count, checksum, hash_checksum, distinct = words.selectExpr(*_TOTALS, "sum(bit_count(bits))").collect()[0]
        if (count, checksum) != (expected.rows, expected.checksum):
            raise ResampleError(sql.INPUT_CHANGED)
        return Duplicates(checksum=hash_checksum) if distinct == count else None

    def _among(self, every_hash: Ints) -> Duplicates:
        hashes, crowded = shared(every_hash), shared(every_hash, self.run.limits.crowd_rows).tolist()
        if len(hashes) <= self.run.limits.listed_keys:
            return Duplicates(hashes.tolist(), crowded)
        return Duplicates(self._hinted(frame_of(self.run, {"hash": hashes}), len(hashes)), crowded)

    def _among_rows(self, rows: DataFrame, expected: RowCount) -> Duplicates:
        """In one narrow shuffle, which also checks the census."""
        by_hash = rows.groupBy("hash").agg(*map(F.expr, _SUMS))
        crowds = f"collect_list(if(n > {self.run.limits.crowd_rows}, hash, NULL))"
        measures = *_TOTALS, "count_if(n > 1)", crowds
        count, checksum, hash_checksum, duplicates, crowded = by_hash.selectExpr(*measures).collect()[0]
        if (count, checksum) != (expected.rows, expected.checksum):
            raise ResampleError(sql.INPUT_CHANGED)
        if not duplicates:
            return Duplicates(checksum=hash_checksum)
        hashes = self.run.staging.keep(by_hash.where("n > 1").select("hash"))
        return Duplicates(self._hinted(hashes, duplicates), sorted(crowded), checksum=hash_checksum)

    def _hinted(self, hashes: DataFrame, count: int) -> DataFrame:
        return hashes.hint("broadcast") if count <= broadcast_keys(self.run) else hashes

    def _refuse_null_ids(self, classes: Collection[int]) -> None:
        if self.columns.id and not self.ids_may_be_null and (nulls := self.census.of_classes(classes).null_ids):
            raise ResampleError(f"id_col {self._id_names} is null in {nulls:,} rows. {_ID_REMEDY}")

    def _refuse_repeated_ids(self, rows: DataFrame, classes: Collection[int]) -> None:
        if parts := [col.alias for col in self.columns.id_parts]:
            counted = (
                rows.where(self.census.is_in(classes))
                .where(f"NOT {sql.has_null_id(self.columns)}")
                .groupBy(*parts)
                .count()
            )
            if repeated := counted.where("count > 1").head():
                values = ", ".join(map(repr, repeated[:-1]))
                raise ResampleError(f"id_col {self._id_names} holds {values} in {repeated[-1]:,} rows. {_ID_REMEDY}")

    @property
    def _id_names(self) -> str:
        return ", ".join(repr(col.name) for col in self.columns.id_parts)


def _hashes_and_checksums(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Ints, int, int]]:
    for batch in batches:
        hashes, checksums, hash_checksums = (column.to_numpy() for column in batch.columns)
        yield hashes, int(checksums.sum()), int(hash_checksums.sum())
