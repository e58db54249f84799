"""Rows as the algorithms see them: a named array for each thing that is known of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic

import numpy as np

from spark_resample._kernels.rows.arrays import Array, Floats, Ints, Mask, gather, slices, weighted_slices
from spark_resample._kernels.rows.draws import draw, row_hash
from spark_resample._kernels.rows.sparse import ENTRY_BYTES, SKETCH_DIMENSIONS, SparseRows

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    B = TypeVar("B", bound="Batch", default="Batch", covariant=True)
    P = TypeVar("P", bound="Batch", default="Batch", covariant=True)
else:  # a type variable has no default before Python 3.13
    from typing import TypeVar

    B, P = TypeVar("B"), TypeVar("P")

A = TypeVar("A", bound="Arrays")
C = TypeVar("C", bound="Batch")

HEADER_BYTES = 32  # a point's key, class and group, and room for one extra
_SPARSE_PAIR_WORK = 400  # a distance between sparse rows takes about as long as one over so many dense slots


class Arrays:
    """A dataclass whose fields each have an entry for each row, and are selected, joined and sent together."""

    @staticmethod
    def join(blocks: Sequence[A]) -> A:
        if len(blocks) == 1:
            return blocks[0]
        by_field = zip(*(block.arrays() for block in blocks), strict=True)
        return blocks[0].with_arrays(
            SparseRows.join(parts) if isinstance(parts[0], SparseRows) else np.concatenate(parts) for parts in by_field
        )

    def __len__(self) -> int:
        return len(next(self.arrays()))

    def __getitem__(self: A, rows: Any) -> A:
        """By a slice, a mask or positions."""
        if isinstance(rows, slice):
            return self.with_arrays(array[rows] for array in self.arrays())
        if rows.dtype == bool and rows.shape != (len(self),):
            raise IndexError(f"A mask of shape {rows.shape} can't select from {len(self)} rows.")
        positions = np.flatnonzero(rows) if rows.dtype == bool else rows
        return self.with_arrays(
            array[positions] if isinstance(array, SparseRows) else gather(array, positions) for array in self.arrays()
        )

    def where(self: A, wanted: Mask) -> A:
        """With no copy if all are wanted."""
        return self if wanted.all() else self[wanted]

    def arrays(self) -> Iterator[Any]:
        """Those of its fields, and of any fields within them."""
        for field in vars(self).values():
            if isinstance(field, Arrays):
                yield from field.arrays()
            elif field is not None:
                yield field

    def with_arrays(self: A, arrays: Iterator[Any]) -> A:
        def refilled(field: Any) -> Any:
            return field.with_arrays(arrays) if isinstance(field, Arrays) else None if field is None else next(arrays)

        return type(self)(*map(refilled, vars(self).values()))

    @property
    def sparse_rows(self) -> SparseRows | None:
        return next((array for array in self.arrays() if isinstance(array, SparseRows)), None)

    @property
    def record(self) -> np.dtype[Any]:
        """The form in which a row travels. Of sparse slots, it has only the number of nonzeros."""
        dense = (array.counts[:0] if isinstance(array, SparseRows) else array for array in self.arrays())
        return np.dtype([(f"f{at}", array.dtype, array.shape[1:]) for at, array in enumerate(dense)], align=True)

    @property
    def row_bytes(self) -> Ints:
        dense, sparse = np.full(len(self), self.record.itemsize), self.sparse_rows
        return dense if sparse is None else dense + ENTRY_BYTES * sparse.counts

    @property
    def bytes(self) -> int:
        return sum((array.entries if isinstance(array, SparseRows) else array).nbytes for array in self.arrays())


@dataclass(frozen=True)
class Batch(Arrays):
    """Some rows of the table, as NumPy arrays with an entry for each row. Don't change the arrays.

    Index a batch with a mask, positions or a slice to get some of its rows. To give rows further values, declare
    those as the fields of a frozen dataclass that extends this one.

    Attributes
    ----------
    key : array of int
        A number that stands for the row, and from which its random draws follow.
    label : array of int
        The row's class, as its place among the sorted labels.
    group : array of int
        The row's group. It is 0 in a table without ``group_cols``.
    features : matrix of float
        The row's features in the table's own units, with a column for each slot.
    sparse : SparseRows or None
        The nonzeros of any long sparse vectors, which ``features`` lacks.
    """

    key: Ints
    label: Ints
    group: Ints
    features: Floats
    sparse: SparseRows | None

    @staticmethod
    def of(key: Ints, label: Ints, features: Floats) -> Batch:
        return Batch(key, label, np.zeros(len(key), dtype=np.int64), features, None)

    @property
    def core(self) -> tuple[Ints, Ints, Ints, Floats, SparseRows | None]:
        """The five fields above, with which to make a batch of another class."""
        return self.key, self.label, self.group, self.features, self.sparse

    @property
    def row_key(self) -> Ints:
        """The key of the table's row. It is the point's own, unless the row is `Repeated`."""
        return self.key

    def without_features(self: C) -> C:
        """The same rows in far less room."""
        return replace(self, features=np.empty((len(self), 0)), sparse=None)

    def bare(self) -> Batch:
        """With neither features nor further values."""
        return Batch(*self.core).without_features()

    def stratum(self, classes: int) -> Ints:
        """Each row's place in a flattened array by group and class."""
        return self.group * classes + self.label

    def hashes(self) -> Ints:
        """Of all that each row holds."""
        hashes = np.zeros(len(self), dtype=np.int64)
        for array in self.arrays():
            hashes = draw(hashes, array.hashes() if isinstance(array, SparseRows) else row_hash(_as_words(array)))
        return hashes

    def distinct(self: C) -> C:
        """One row for each key, in key order."""
        return self[np.unique(self.key, return_index=True)[1]]

    def in_key_order(self: C) -> C:
        """Rows that share a key stay in their order."""
        return self if (self.key[:-1] <= self.key[1:]).all() else self[np.argsort(self.key, kind="stable")]


@dataclass(frozen=True)
class Valued(Batch):
    """A batch in which each row has one real number, its ``value``."""

    value: Floats

    @staticmethod
    def like(batch: Batch, value: Array) -> Valued:
        """These rows with these values, and without their features."""
        return Valued(*batch.bare().core, value=np.asarray(value, dtype=float))


@dataclass(frozen=True)
class Repeated(Batch):
    """A batch in which a row of the table may be several points. Each has a key of its own."""

    origin: Ints  # the row's key

    @property
    def row_key(self) -> Ints:
        return self.origin


@dataclass(frozen=True)
class Shape(Generic[B]):
    """What the points of one set are like, and so what they cost."""

    empty: B
    nonzeros: int = 0  # of a typical row; none only if the points have no sparse slots

    @staticmethod
    def of(slots: int, nonzeros: int = 0) -> Shape:
        none = np.empty(0, dtype=np.int64)
        return Shape(Batch(none, none, none, np.empty((0, slots)), SparseRows.zeros(0) if nonzeros else None), nonzeros)

    def like(self, batch: C) -> Shape[C]:
        """That of other points from the same table."""
        return Shape(batch[np.arange(0)], 0 if batch.sparse is None else self.nonzeros)

    @property
    def slots(self) -> int:
        return int(self.empty.features.shape[1])

    @property
    def is_sparse(self) -> bool:
        return self.nonzeros > 0

    @property
    def bytes(self) -> int:
        dense = self.empty.record.itemsize - 8 * self.is_sparse
        return max(dense, HEADER_BYTES + 8 * self.slots) + ENTRY_BYTES * self.nonzeros

    @property
    def pair_work(self) -> int:
        """The multiplications that one distance counts as."""
        return self.slots + (_SPARSE_PAIR_WORK + self.nonzeros) * self.is_sparse


def _as_words(array: Array) -> Array:
    matrix = array[:, None] if array.ndim == 1 else array
    return matrix if matrix.itemsize == 8 else matrix.astype(np.float64)


def in_chunks(blocks: Iterable[A], chunk_bytes: int) -> Iterator[A]:
    """The same rows in blocks of about this size, whatever sizes they came in."""
    waiting: list[A] = []
    size = 0
    for block in blocks:
        if block.sparse_rows is None:
            sizes, parts = block.row_bytes, slices(len(block), chunk_bytes // block.record.itemsize)
        else:  # however few its nonzeros, a sparse row takes the room of its sketch when it is hashed
            sizes = np.maximum(block.row_bytes, 8 * SKETCH_DIMENSIONS)
            parts = weighted_slices(sizes, chunk_bytes)
        for part in parts:
            waiting.append(block[part])
            size += int(sizes[part].sum())
            if size >= chunk_bytes * 0.7:
                chunk, waiting, size = Arrays.join(waiting), [], 0
                yield chunk
    if waiting:
        yield Arrays.join(waiting)
