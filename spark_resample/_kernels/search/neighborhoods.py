"""The answer of a neighbour search for a block of queries, and how partial answers combine."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic

import numpy as np

from spark_resample._kernels.distance.metric import Metric, Space
from spark_resample._kernels.rows.arrays import Array, Floats, Ints, Mask, positions, row_sums, slices
from spark_resample._kernels.rows.batch import Arrays, B, Batch, C, P
from spark_resample._kernels.rows.draws import draw
from spark_resample._kernels.search.pairs import best_pairs
from spark_resample._kernels.search.topk import first_duplicates, nearest_in_cells

_PROBES_AT_ONCE = 1 << 22  # each takes some tens of bytes while they are sorted by cell


@dataclass(frozen=True)
class Neighborhoods(Generic[B, P]):
    """A batch of queries, and their nearest rows. The matrices have a row for each query, with its nearest first.

    Attributes
    ----------
    queries : Batch
        The rows that asked.
    pool : Batch
        Rows that include all their neighbours.
    index : matrix of int
        Each neighbour's place in ``pool``, or -1 where a query has fewer neighbours.
    distance : matrix of float
        The squared distance to it, or infinity.
    """

    queries: B
    pool: P
    index: Ints
    distance: Floats

    @property
    def found(self) -> Mask:
        """Where there is a neighbour."""
        return self.index >= 0

    @property
    def same_class(self) -> Mask:
        """By query and neighbour, whether the two are of one class."""
        return self.labels == self.queries.label[:, None]

    @property
    def other_class(self) -> Mask:
        """The neighbours of any other class."""
        return self.found & ~self.same_class

    @property
    def outvoted(self) -> Mask:
        """The queries most of whose neighbours are of another class."""
        return 2 * self.other_class.sum(axis=1) > self.found.sum(axis=1)

    @property
    def mean_distance(self) -> Floats:
        """By query, and not squared. It is 0 for one with no neighbour."""
        return row_sums(np.sqrt(np.where(self.found, self.distance, 0))) / np.maximum(self.found.sum(axis=1), 1)

    @property
    def labels(self) -> Ints:
        """The neighbours' classes."""
        return self.of_neighbors(self.pool.label)

    @property
    def keys(self) -> Ints:
        return self.of_neighbors(self.pool.key)

    def of_neighbors(self, values: Array) -> Array:
        """From an array with an entry for each row of the pool, those of the neighbours, or -1 where there is none."""
        found = self.found.reshape(self.index.shape + (1,) * (values.ndim - 1))
        return np.where(found, values[self.index] if len(values) else -1, -1)

    def neighbors(self, chosen: Mask | None = None) -> P:
        """The rows that are a (chosen) neighbour of any query, once each."""
        used = np.zeros(len(self.pool), dtype=bool)
        used[self.index[self.found if chosen is None else chosen & self.found]] = True
        return self.pool[used]

    def __getitem__(self, rows: Ints | Mask | slice) -> Neighborhoods[B, P]:
        return Neighborhoods(self.queries[rows], self.pool, self.index[rows], self.distance[rows])

    def __reduce__(self) -> tuple[Any, ...]:
        """The pool rows that nobody is near don't travel."""
        return Neighborhoods, (self.queries, *used_rows(self.pool, self.index), self.distance)


@dataclass(frozen=True)
class Edges(Arrays):
    """Neighbourhoods by their keys alone."""

    query: Ints
    neighbors: Ints
    distance: Floats


@dataclass(frozen=True)
class Pool:
    """Rows that are ready to be searched for anyone's k nearest."""

    metric: Metric
    points: Batch  # in key order, because a tie goes to the earlier row
    space: Space
    cells: Array
    k: int

    @classmethod
    def of(cls, metric: Metric, points: Batch, cells: Array, k: int) -> Pool:
        if (points.key[:-1] > points.key[1:]).any():
            order = np.argsort(points.key, kind="stable")
            points, cells = points[order], cells[order]
        return cls.in_space(metric, points, metric.space(points), cells, k)

    @classmethod
    def in_space(cls, metric: Metric, points: Batch, space: Space, cells: Array, k: int) -> Pool:
        """Of points that are in key order, and whose space is at hand."""
        return cls(metric, points, space, np.where(contenders(space, points.key, cells, k)[:, None], cells, -1), k)

    def candidates(self, queries: Space, cells: Array, bound: Floats | None = None) -> tuple[Ints, Floats]:
        """Each query's k + 1 nearest among the rows that share a cell with it, since one may be itself."""
        found = [
            nearest_in_cells(
                queries[part],
                cells[part],
                self.space,
                self.cells,
                self.k + 1,
                bound=bound if bound is None else bound[part],
            )
            for part in list(slices(len(cells), _PROBES_AT_ONCE // cells.shape[1])) or [slice(0)]
        ]
        return np.concatenate([index for index, _ in found]), np.concatenate([distance for _, distance in found])

    def search(self, queries: Batch, cells: Array) -> Neighborhoods:
        return without_selves(Neighborhoods(queries, self.points, *self.candidates(self.metric.space(queries), cells)))


def contenders(pool: Space, keys: Ints, cells: Array, k: int) -> Mask:
    """The pool rows that can be among anyone's k nearest: only k + 1 of any identical vector.

    The others can never win a tie, and would make the search quadratic.
    """
    # Rows with different sums differ, which spares most tables the hashing.
    sums = np.einsum("ij->i", pool.coordinates).view(np.int64)
    if first_duplicates(sums, keys, k + 1).all():
        return np.ones(len(keys), dtype=bool)
    return first_duplicates(draw(pool.identity(), cells.max(axis=1).astype(np.int64)), keys, k + 1)


def without_selves(hoods: Neighborhoods) -> Neighborhoods:
    """One neighbour fewer for each query: itself, or else its farthest."""
    past_self = np.logical_or.accumulate(hoods.keys[:, :-1] == hoods.queries.key[:, None], axis=1)
    index, distance = (np.where(past_self, by[:, 1:], by[:, :-1]) for by in (hoods.index, hoods.distance))
    return Neighborhoods(hoods.queries, hoods.pool, index, distance)


def used_rows(pool: C, index: Ints) -> tuple[C, Ints]:
    """The pool rows that `index` names, in their order, and the index into those."""
    used = np.zeros(len(pool) + 1, dtype=bool)
    used[index] = True
    place = np.cumsum(used) - 1
    place[-1] = -1
    return pool[used[:-1]], place[index]


def merge_edges(queries: Batch, pool: Batch, edges: Edges) -> Neighborhoods:
    """The best of several partial answers. `pool` holds every row that `edges` name."""
    queries, pool, is_real = queries.distinct(), pool.distinct(), np.isfinite(edges.distance)
    query = np.repeat(positions(queries.key, edges.query), is_real.sum(axis=1))
    member, k = positions(pool.key, edges.neighbors[is_real]), is_real.shape[1]
    return Neighborhoods(queries, pool, *best_pairs(query, member, edges.distance[is_real], len(queries), k))
