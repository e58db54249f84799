"""How feature columns become the slots of points."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import types as T

from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema import times
from spark_resample._engine.schema.arrow_vectors import DOUBLES, VECTOR, Vectors, doubles
from spark_resample._engine.schema.columns import Col, Columns
from spark_resample._engine.schema.sparsity import Sparsity
from spark_resample._kernels import limits
from spark_resample._kernels.distance.metric import Role, Slot
from spark_resample._kernels.distance.missing import NULL_CELL, NULL_LIST, is_missing
from spark_resample._kernels.rows.arrays import Floats, Ints, Mask, slices
from spark_resample._kernels.rows.batch import Batch, Shape
from spark_resample._kernels.rows.sparse import SparseRows
from spark_resample.errors import ResampleError

FIRST_HASH = 2.0**52  # above every number that stands for itself

_BOUNDS: dict[type, tuple[float, float]] = {
    T.ByteType: (-(2**7), 2**7 - 1),
    T.ShortType: (-(2**15), 2**15 - 1),
    T.IntegerType: (-(2**31), 2**31 - 1),
    T.LongType: (-(2**63), 2**63 - 1024),
    T.FloatType: (-3.4e38, 3.4e38),
    T.DateType: times.DAYS,
    T.TimestampType: times.SECONDS,
    T.TimestampNTZType: times.SECONDS,
}


class RaggedError(ResampleError):
    """A list feature whose rows differ in length."""


def ragged(col: Col, lengths: Collection[int]) -> RaggedError:
    return RaggedError(
        f"The feature {col.name!r} has rows of length {min(lengths)} and of length {max(lengths)}. "
        "Pad them to one length, or filter the odd ones out."
    )


@dataclass(frozen=True)
class Feature:
    col: Col
    start: int
    length: int
    is_categorical: bool
    sparsity: Sparsity | None = None
    is_label: bool = False  # it travels with the features, but is none

    @property
    def width(self) -> int:
        return self.length if self.sparsity is None else len(self.sparsity.marked) + 1

    @property
    def span(self) -> slice:
        """Its slots in `Batch.features`. A vector has one more after them, which says whether it is sparse."""
        return slice(self.start, self.start + self.width)

    @property
    def can_be_invalid(self) -> bool:
        """In a plain category, null is just another one. A row that lacks a label is no point."""
        return self.col.is_list or not (self.is_categorical or self.is_label)

    @property
    def exact_below(self) -> float:
        """From this magnitude on, its values have more digits than a double holds."""
        if isinstance(self.col.item, T.DecimalType):
            return float(10.0 ** (15 - self.col.item.scale)) if self.col.item.precision > 15 else np.inf
        return 1e15 if isinstance(self.col.item, T.LongType) else np.inf

    @property
    def bounds(self) -> tuple[float, float]:
        """The least and the greatest value of its type that is a valid feature."""
        kind = self.col.item
        if isinstance(kind, T.DecimalType):
            most = 10.0 ** (kind.precision - kind.scale) * (1 - 10.0 ** -min(kind.precision, 15))
            return -most, most
        return _BOUNDS.get(type(kind), (-0.99 * limits.MAX_MAGNITUDE, 0.99 * limits.MAX_MAGNITUDE))

    @property
    def is_number(self) -> bool:
        return isinstance(self.col.item, T.NumericType | T.BooleanType)

    @property
    def is_hashed(self) -> bool:
        """A category that no double can hold stands as the hash of its `text`, and is looked up again later."""
        return self.is_categorical and not self.col.is_list and (not self.is_number or self.exact_below < np.inf)

    @property
    def text(self) -> str:
        """SQL, which is null for a value that stands for itself."""
        text = sql.spelling(self.col)
        return f"if(abs(double({self.col.alias})) < {self.exact_below}D, NULL, {text})" if self.is_number else text

    @property
    def encoded(self) -> str:
        """The SQL for what crosses into Python."""
        alias = self.col.alias
        if self.col.is_list:
            return sql.unwrapped(self.col) if self.col.is_vector else f"CAST({alias} AS array<double>)"
        number = self.col.as_number
        if not self.is_categorical:
            return number
        hashed = f"if({self.text} IS NULL, NULL, shiftrightunsigned(xxhash64({self.text}), 12) + {FIRST_HASH}D)"
        return f"coalesce({', '.join([hashed] * self.is_hashed + [number] * self.is_number)}, {NULL_CELL}D)"

    def slots(self, vectors: Collection[str] = ()) -> list[Slot]:
        """`vectors` are the names of the table's vector columns."""
        role = Role.LABEL if self.is_label else Role.CATEGORY if self.is_categorical else Role.NUMERIC
        if not self.col.is_list:
            return [Slot(self.col.name, role, has_own_unit=True)]
        dense = range(self.length) if self.sparsity is None else self.sparsity.marked
        slots = {index: Slot(f"{self.col.name}[{index}]", role, self.col.alias) for index in dense}
        roles = {"numeric": role, "nominal": Role.CATEGORY, "binary": Role.INDICATOR}
        for kind, attributes in self.col.field.metadata.get("ml_attr", {}).get("attrs", {}).items():
            for attribute in attributes:
                index, name = attribute["idx"], attribute.get("name", "")
                if index in slots:
                    # VectorAssembler starts a slot's name with that of the column it came from.
                    origin = name.partition("_")[0] if "_" in name else ""
                    title = f"{self.col.name}[{name or index}]"
                    # It also names each slot of an embedding: by its column, and a number.
                    source, _, number = name.rpartition("_")
                    has_own_unit = bool(name) and not (source in vectors and number.isdigit())
                    slots[index] = Slot(title, roles.get(kind, role), f"{self.col.alias} {origin}", has_own_unit)
        return [*slots.values(), *[Slot(self.col.name, Role.FORM)] * (self.col.is_vector + bool(self.sparsity))]


@dataclass(frozen=True)
class Layout:
    features: tuple[Feature, ...]
    slots: tuple[Slot, ...]
    is_grouped: bool = False

    @classmethod
    def of(cls, columns: Columns, lengths: Mapping[Col, int], sparse: Mapping[Col, Sparsity]) -> Layout:
        features: list[Feature] = []
        slots: list[Slot] = []
        categorical, offset = set(columns.categorical), 0
        vectors = {col.name for col in columns.all if col.is_vector}
        # In table order, which puts the columns of a one-hot encoding side by side.
        for col in sorted(columns.features, key=lambda col: col.position):
            sparsity = replace(sparse[col], offset=offset) if col in sparse else None
            offset += lengths[col] if sparsity else 0
            features.append(Feature(col, len(slots), lengths.get(col, 1), col in categorical, sparsity))
            slots += features[-1].slots(vectors)
        for col in columns.label_slots:
            features.append(Feature(col, len(slots), 1, is_categorical=False, is_label=True))
            slots += features[-1].slots()
        return cls(tuple(features), tuple(slots), bool(columns.groups))

    @cached_property
    def sparse(self) -> dict[Col, Sparsity]:
        return {feature.col: feature.sparsity for feature in self.features if feature.sparsity}

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(len(self.slots), sum(sparsity.typical for sparsity in self.sparse.values()))

    @property
    def encoded_bytes(self) -> int | str:
        """The most that a row of the `encoded` columns takes; or, where rows differ much, SQL for each one's."""
        dense = 8 * len(self.slots)
        most = dense + sum(12 * sparsity.most for sparsity in self.sparse.values())
        sizes = [f" + 12 * greatest(size(f{f.start}.values), 0)" for f in self.features if f.sparsity]
        return f"{dense}{''.join(sizes)}" if sizes and most > limits.BATCH_ROW_BYTES else most

    def name_of(self, slot: int) -> str:
        """The sparse slots are numbered after the others."""
        if slot < len(self.slots):
            return self.slots[slot].name
        slot -= len(self.slots)
        return next(
            f"{col.name}[{slot - sparsity.offset}]" for col, sparsity in self.sparse.items() if slot in sparsity.span
        )

    def slots_of(self, features: Iterable[Feature]) -> Mask:
        chosen = np.zeros(len(self.slots), dtype=bool)
        for feature in features:
            chosen[feature.span] = True
        return chosen

    def scaled_slots(self, scaling: str, metric: str) -> Mask:
        """Under ``auto``, only those with a unit of their own: the slots of an embedding share one."""
        is_auto = scaling == "auto"
        if scaling == "none" or (is_auto and metric == "cosine"):
            return np.zeros(len(self.slots), dtype=bool)
        return np.array([slot.role is Role.NUMERIC and (slot.has_own_unit or not is_auto) for slot in self.slots], bool)

    @property
    def is_valid(self) -> str:
        return sql.is_valid([feature.col for feature in self.features if feature.can_be_invalid])

    def invalid_slots(self, x: Floats) -> Mask:
        """The same test as `is_valid`."""
        return is_missing(x) & self.can_be_missing

    def valid_points(self, points: Batch) -> Batch:
        return points.where(~np.asarray(self.invalid_slots(points.features).any(axis=1)))

    @property
    def encoded(self) -> list[str]:
        """The SQL for what crosses into Python: the plain features as one array, each list, and any group's hash.

        Spark's cost is for each cell and each row, more than for each byte.
        """
        plain = ", ".join(feature.encoded for feature in self.features if not feature.col.is_list)
        lists = [f"{feature.encoded} f{feature.start}" for feature in self._lists]
        return [f"CAST(array({plain}) AS array<double>) plain", *lists, *["grp"] * self.is_grouped]

    def pieces(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Vectors can be far larger as dense points than they were in a batch."""
        for batch in batches:
            for part in slices(batch.num_rows, limits.CHUNK_BYTES // self.shape.bytes):
                yield batch.slice(part.start, part.stop - part.start)

    def points_of(self, piece: pa.RecordBatch) -> Batch:
        """From a key, a class and the `encoded` columns. A point has its group's hash as its group."""
        key, label, *values = piece.columns[: 3 + len(self._lists) + self.is_grouped]
        return self._points(key.to_numpy(), label.to_numpy().astype(np.int64), values)

    def points_of_rows(self, rows: Sequence[Sequence[Any]]) -> Batch:
        """From collected rows of a key and the `encoded` columns. They have no class yet."""
        kinds = [pa.int64(), DOUBLES, *(VECTOR if feature.col.is_vector else DOUBLES for feature in self._lists)]
        kinds += [pa.int64()] * self.is_grouped
        key, *values = (pa.array([row[at] for row in rows], kind) for at, kind in enumerate(kinds))
        return self._points(key.to_numpy(), np.zeros(len(rows), dtype=np.int64), values)

    def _points(self, key: Ints, label: Ints, values: Sequence[pa.Array]) -> Batch:
        features = plain = doubles(values[0]).reshape(len(key), len(self._plain))
        if self._lists:
            features = np.zeros((len(key), len(self.slots)))
            features[:, self._plain] = plain
        sparse = []
        for feature, column in zip(self._lists, values[1:], strict=False):
            if not feature.col.is_vector:
                _fill_arrays(features, feature, column)
            elif (nonzeros := _fill_vectors(features, feature, column)) is not None:
                sparse.append(nonzeros)
        group = values[-1].to_numpy() if self.is_grouped else np.zeros(len(key), dtype=np.int64)
        return Batch(key, label, group, features, sum(sparse[1:], sparse[0]) if sparse else None)

    @cached_property
    def _lists(self) -> list[Feature]:
        return [feature for feature in self.features if feature.col.is_list]

    @cached_property
    def _plain(self) -> list[int]:
        return [feature.start for feature in self.features if not feature.col.is_list]

    @cached_property
    def labels(self) -> Mask:
        return self.slots_of(feature for feature in self.features if feature.is_label)

    @cached_property
    def can_be_missing(self) -> Mask:
        return self.slots_of(feature for feature in self.features if feature.can_be_invalid)


def _check_lengths(feature: Feature, lengths: pa.Array) -> None:
    if (seen := set(lengths.drop_null().unique().to_pylist())) - {feature.length}:
        raise ragged(feature.col, seen | {feature.length})


def _fill_arrays(x: Floats, feature: Feature, column: pa.Array) -> None:
    _check_lengths(feature, column.value_lengths())
    present = column.is_valid().to_numpy(zero_copy_only=False)
    x[~present, feature.span] = NULL_LIST
    x[present if column.null_count else slice(None), feature.span] = doubles(column).reshape(-1, feature.width)


def _fill_vectors(x: Floats, feature: Feature, column: pa.Array) -> SparseRows | None:
    """It gives what has no place in `x`."""
    vectors = Vectors(column)
    _check_lengths(feature, vectors.lengths())
    x[:, feature.span.stop] = vectors.is_sparse
    x[~(vectors.is_sparse | vectors.is_dense), feature.span] = NULL_LIST
    if feature.sparsity and vectors.is_dense.any():
        raise ResampleError(sql.INPUT_CHANGED)
    if feature.sparsity:
        return feature.sparsity.part(vectors.nonzeros(), x[:, feature.span])
    vectors.fill(x[:, feature.span])
    return None
