"""Interpolated rows. NumPy computes their features; the JVM casts those, and joins their seeds' other columns."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_resample._engine.output.delivery import guarded
from spark_resample._engine.output.new_ids import NewIds
from spark_resample._engine.output.new_rows import as_new_rows, joined, tasks_to_write
from spark_resample._engine.platform.copies import Copy
from spark_resample._engine.reading.table import Table
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.arrow_vectors import as_lists, as_sparse_vectors, as_vectors
from spark_resample._engine.schema.categories import Dictionary
from spark_resample._engine.schema.columns import Col
from spark_resample._engine.schema.layout import FIRST_HASH, Feature, Layout
from spark_resample._engine.schema.times import from_number
from spark_resample._engine.transport.point_set import PointSet
from spark_resample._engine.transport.streams import Stream, batch_of
from spark_resample._kernels.distance.metric import Role
from spark_resample._kernels.distance.missing import NULL_CELL, NULL_LIST
from spark_resample._kernels.generation.interpolation import (
    Interpolation,
    NewRows,
    PendingRows,
    Reach,
    pending_rows,
)
from spark_resample._kernels.generation.partners import Partners
from spark_resample._kernels.rows.arrays import Array, Floats, Ints, Mask
from spark_resample._kernels.rows.batch import Batch

_FIXED_WIDTH = (T.NumericType, T.BooleanType, T.DateType, T.TimestampType, T.TimestampNTZType)
_BYTES_PER_ENTRY = 48  # of a dictionary, beside its text
_ROWS_PER_SHUFFLED_PAIR = 4


@dataclass(frozen=True)
class Synthesis:
    """New rows that are still to be made."""

    table: Table
    seeds: PointSet  # those that were given quotas
    quota_of: Callable[[Batch], Ints]
    count: int
    partners: Stream[Partners]
    pairs: int  # the most distinct pairs of a seed and a partner
    partner_classes: Collection[int]
    reach: Reach = 1.0
    purpose: str = "lines"  # of the draws; another gives other rows
    finish: Callable[[Any], Floats] | None = None

    @property
    def pending(self) -> Stream[PendingRows]:
        quota_of, neighbors = self.quota_of, self.pairs // len(self.seeds) if self.finish else 0
        return self.partners.flat_map(lambda partners: pending_rows(partners, quota_of(partners.seeds), neighbors))

    def rows(self, ids: NewIds | None) -> DataFrame:
        table, layout, pending, new_rows = self.table, self.table.layout, self.pending, self.count
        tasks = tasks_to_write(table, new_rows)
        # Pieces that will grow into many rows are shared out, so that a few tasks don't write them all.
        if tasks > pending.tasks and new_rows > _ROWS_PER_SHUFFLED_PAIR * self.pairs:
            pending = pending.shuffled(tasks)
        categories = self._categories()
        batches = _Batches(layout, categories if isinstance(categories, Copy) else None, has_points=ids is not None)
        rows = pending.in_tasks(tasks).map(self.interpolation()).frame(batches, batches.schema)
        rows = self._join_partners(self._join_seeds(guarded(table, rows, [self.seeds]), tasks), tasks)
        if ids:
            quota_of = self.quota_of
            listed = self.seeds.stream().numbers(lambda seeds: (seeds.key, quota_of(seeds)), key=int, quota=int)
            rows = ids.add(rows, "point", listed, len(self.seeds), new_rows, tasks)
        if not isinstance(categories, Copy):
            rows = _join_categories(rows, layout, categories)
        values: dict[Col, str | Column] = {
            f.col: _value(f, f in table.features.inexact, self._lies_between, table.imputes)
            for f in layout.features
            if f.col not in table.columns.copied
        }
        values[table.columns.label] = table.census.label_of("cls")  # unless a rule made it, and it is left out
        if self.reach is None:
            return as_new_rows(rows, table, values)
        return as_new_rows(rows, table, values, table.columns.id_sql("partner_"), "step")

    @property
    def _lies_between(self) -> bool:
        return isinstance(self.reach, int | float) and 0 <= self.reach <= 1 and self.finish is None

    def interpolation(self) -> Interpolation:
        table, layout, binary = self.table, self.table.layout, self.table.features.binary
        # A sampler that makes its own features has no partner to vote, and may well mean to change a flag.
        votes = table.columns.request.votes or self.reach is None
        numeric = self._moving_slots(votes)
        integral = layout.slots_of(f for f in layout.features if isinstance(f.col.item, T.IntegralType | T.DateType))
        whole, salt = (numeric | layout.labels) & (integral | binary), table.salt(self.purpose)
        interpolation = Interpolation(
            numeric, whole, self.reach, salt, table.binary_sparse, votes, finish=self.finish, labels=layout.labels
        )
        if table.imputes:
            spans = [(f.sparsity.span, f.span.stop - 1) for f in layout.features if f.sparsity]
            interpolation = replace(interpolation, can_be_missing=layout.can_be_missing, sparse_spans=spans)
        if table.options.columns.only_categories:  # else a vote would make null commoner or rarer in this class
            interpolation = replace(interpolation, can_be_missing=np.ones(len(numeric), dtype=bool))
        if not self._lies_between:
            bounds = np.zeros((len(numeric), 2))
            for feature in layout.features:
                bounds[feature.span] = feature.bounds
            bounds[binary] = 0, 1
            interpolation = replace(interpolation, bounds=(bounds[:, 0], bounds[:, 1]))
        return interpolation

    def _moving_slots(self, votes: bool) -> Mask:
        layout, fixed = self.table.layout, set(self.table.columns.fixed)
        numeric = np.array([slot.role is Role.NUMERIC for slot in layout.slots])
        numeric &= ~layout.slots_of(feature for feature in layout.features if feature.col in fixed)
        return numeric if votes else numeric & ~self.table.features.binary

    @property
    def only_copies(self) -> bool:
        """Whether every feature is the seed's."""
        table = self.table
        if table.columns.request.votes or self.reach is None or self._moving_slots(votes=False).any():
            return False
        return sum(not len(exceptions) for _, exceptions in table.binary_sparse) == len(table.layout.sparse)

    def _categories(self) -> Copy[Dictionary] | DataFrame:
        """The ``code`` and ``text`` of the seeds' hashed categories: for Python if they fit, and else for a join.

        One dictionary serves all the columns, because a join for each of many would take minutes to plan. So only one
        that is too large to copy or broadcast (64 MiB at most) is joined.
        """
        table, run = self.table, self.table.run
        hashed = [feature for feature in table.layout.features if feature.is_hashed]
        dictionary = table.features.dictionary or Dictionary(np.empty(0), pa.array([], pa.string()))
        if hashed and not table.is_small:
            entries = ", ".join(f"struct({f.encoded} code, {f.text} text)" for f in hashed)
            known = table.rows_of(self.seeds.sizes).selectExpr(f"inline(array({entries}))").where("text IS NOT NULL")
            with run.journal.stage("listing the categories"):
                known = run.staging.keep(known.groupBy("code").agg(F.min("text").alias("text")))
                size = known.selectExpr(f"sum(octet_length(text) + {_BYTES_PER_ENTRY})").collect()[0][0] or 0
                if size > min(run.limits.broadcast_bytes, run.copy_bytes):
                    return known
                found = known.collect()
            codes, texts = np.array([row.code for row in found]), pa.array([row.text for row in found], pa.string())
            dictionary = Dictionary.of(codes, texts)
        return run.copy(dictionary, dictionary.bytes)

    def _join_seeds(self, rows: DataFrame, tasks: int) -> DataFrame:
        columns, clamped = self.table.columns, {feature.col for feature in self.table.features.inexact}
        computed = {*columns.labels, *columns.provenance.values(), *columns.features} - clamped - columns.copied
        if columns.id is not None and not self.table.options.columns.provenance:
            computed.add(columns.id)
        fetched = {col.alias: col for col in columns.all if col not in computed}
        return self._join(rows, "seed", self.seeds.sizes, fetched, tasks)

    def _join_partners(self, rows: DataFrame, tasks: int) -> DataFrame:
        fetched = {f"p{feature.start}": feature.col for feature in self.table.features.inexact if self._lies_between}
        if self.table.options.columns.provenance and self.reach is not None:
            fetched |= {f"partner_{col.alias}": col for col in self.table.columns.id_parts}
        return self._join(rows, "partner", self.partner_classes, fetched, tasks)

    def _join(
        self, rows: DataFrame, on: str, classes: Collection[int], fetched: dict[str, Col], tasks: int
    ) -> DataFrame:
        if not fetched:
            return rows
        table = self.table
        other = table.to_look_up(classes).selectExpr(f"key {on}", *(f"{c.alias} {name}" for name, c in fetched.items()))
        # Spark would judge this side by the size of the whole table, and shuffle the new rows for nothing.
        size = sum(table.counts[label] for label in classes) * 8 * (len(fetched) + 4)
        loose = [name for name, col in fetched.items() if not isinstance(col.type, _FIXED_WIDTH)]
        if loose and table.is_small:
            return rows.join(other, on)
        if loose and size <= table.run.limits.broadcast_bytes:
            with table.journal.stage("measuring the seeds"):
                text = other.selectExpr(f"sum(octet_length(string(struct({', '.join(loose)}))))").collect()[0][0]
            # As text, a number in an array or a vector can be a third of its size in a row.
            is_nested = any(not isinstance(fetched[name].type, T.AtomicType) for name in loose)
            size += (text or 0) * (3 if is_nested else 1)
        return joined(table.run, rows, other, on, size, tasks)


@dataclass(frozen=True)
class _Batches:
    """New rows as Arrow batches: ``f`` and its first slot names a feature, and ``t`` the text of a hashed one."""

    layout: Layout
    dictionary: Copy[Dictionary] | None
    has_points: bool  # the keys of the seeds as points, under which their quotas are listed

    @property
    def schema(self) -> T.StructType:
        header = ["point"] * self.has_points + ["seed", "partner", "cls", "serial"]
        fields = [T.StructField(name, T.LongType(), False) for name in header]
        fields.append(T.StructField("step", T.DoubleType(), False))
        for feature in self.layout.features:
            is_nullable = feature.col.is_vector and feature.col.field.nullable
            doubles = T.ArrayType(T.DoubleType()) if feature.col.is_list else T.DoubleType()
            fields.append(
                T.StructField(f"f{feature.start}", VectorUDT() if feature.col.is_vector else doubles, is_nullable)
            )
            if feature.is_hashed and self.dictionary:
                fields.append(T.StructField(f"t{feature.start}", T.StringType()))
        return T.StructType(fields)

    def __call__(self, new: NewRows) -> pa.RecordBatch:
        header = {
            **({"point": new.points.key} if self.has_points else {}),
            "seed": new.seed_keys,
            "partner": new.partner_keys,
            "cls": new.points.label,
            "serial": new.serial,
            "step": new.step,
        }
        return batch_of({name: _column(values) for name, values in header.items()} | dict(self._features(new.points)))

    def _features(self, points: Batch) -> Iterator[tuple[str, pa.Array]]:
        x = points.features
        for feature in self.layout.features:
            name, cells = f"f{feature.start}", x[:, feature.span]
            is_null = cells[:, 0] == NULL_LIST
            if feature.sparsity and points.sparse:
                yield name, as_sparse_vectors(feature.sparsity.whole(points.sparse, cells), feature.length, is_null)
            elif feature.col.is_vector:  # a sparse seed gives a sparse vector
                yield name, as_vectors(cells, x[:, feature.span.stop] == 1, is_null)
            elif feature.col.is_list:
                yield name, as_lists(np.full(len(x), feature.length), cells.ravel())
            else:
                yield name, _column(x[:, feature.start])
            if feature.is_hashed and self.dictionary:
                yield f"t{feature.start}", self.dictionary.value.texts_of(x[:, feature.start])


def _column(values: Array) -> pa.Array:
    return pa.array(np.ascontiguousarray(values))


def _join_categories(rows: DataFrame, layout: Layout, known: DataFrame) -> DataFrame:
    for feature in layout.features:
        if feature.is_hashed:
            code, text = f"f{feature.start}", f"t{feature.start}"
            rows = rows.join(known.toDF(code, text), code, "left")
            is_gone = F.col(text).isNull() & (F.col(code) >= FIRST_HASH)
            rows = rows.withColumn(text, F.when(is_gone, F.raise_error(sql.INPUT_CHANGED)).otherwise(F.col(text)))
    return rows


def _value(feature: Feature, is_inexact: bool, lies_between: bool, may_be_missing: bool) -> str | Column:
    """An inexact value is kept between its two ends, or at its seed's, in their own type. A double can't do that."""
    col, computed, partner = feature.col, f"f{feature.start}", f"p{feature.start}"
    if col.is_vector:
        return computed
    if isinstance(col.type, T.ArrayType):
        ends = [f"{col.alias}[i]", f"{partner}[i]"][: is_inexact * (1 + lies_between)]
        # A vote can't tell codes apart that are the same as doubles.
        item = sql.never_null(ends[0], col.item) if feature.is_categorical and ends else _number("x", col.item, ends)
        item = _or_null(item, "x", NULL_CELL, may_be_missing and col.type.containsNull)
        return _or_null(
            f"transform({computed}, (x, i) -> {item})",
            f"{computed}[0]",
            NULL_LIST,
            may_be_missing and col.field.nullable,
        )
    if not feature.is_categorical:
        number = _number(computed, col.type, [col.alias, partner][: is_inexact * (1 + lies_between)])
        return _or_null(number, computed, NULL_CELL, may_be_missing and col.field.nullable)
    if col.is_collated:  # its name in SQL varies with the release
        text = F.col(f"t{feature.start}").cast(col.type)
        return text if col.field.nullable else F.coalesce(text, F.lit(""))
    sources = [f"t{feature.start}"] * feature.is_hashed + [f"nullif({computed}, {NULL_CELL}D)"] * feature.is_number
    values = [f"CAST({source} AS {col.type.simpleString()})" for source in sources]
    return f"coalesce({', '.join(values + [sql.zero(col.type)] * (not col.field.nullable))})"


def _or_null(value: str, cell: str, null: float, can_be: bool) -> str:
    return f"if({cell} = {null}D, NULL, {value})" if can_be else value


def _number(value: str, kind: T.DataType, ends: list[str]) -> str:
    if not ends:
        return sql.never_null(from_number(value, kind), kind)
    if len(ends) == 1:
        moved = f"try_cast(nullif({value}, double({ends[0]})) AS {kind.simpleString()})"
        return sql.never_null(f"coalesce({moved}, {ends[0]})", kind)
    both = ", ".join(ends)
    return sql.never_null(
        f"least(greatest(try_cast({value} AS {kind.simpleString()}), least({both})), greatest({both}))", kind
    )
