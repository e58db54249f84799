"""What a hash family is, and how one hash function per class becomes one for the table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import numpy as np

from spark_resample.kernels.distance.metric import Metric
from spark_resample.kernels.hashing.reduction import Reduction
from spark_resample.kernels.rows.arrays import Array, Floats, Ints, Mask, slices
from spark_resample.kernels.rows.points import Points

_BLOCK_ROWS = 1 << 16
_BLOCK_VALUES = 1 << 20


class Hasher(Protocol):
    """Sends each row to cells. A query meets the pool rows that share a cell with it.

    The cells of a row depend on that row alone, and its pool cells are its first query cells.
    Cells with close numbers should be close in space.
    """

    @property
    def cells(self) -> int: ...

    @property
    def probes(self) -> int:
        """Cells for each query."""

    @property
    def homes(self) -> int:
        """Cells for each pool row."""

    @property
    def reduction(self) -> Reduction | None:
        """What rows go through before they are given to this."""

    def query_cells(self, x: Floats) -> Ints: ...

    def pool_cells(self, x: Floats) -> Ints: ...


class OneCell:
    """Exact search: everyone meets everyone."""

    cells = probes = homes = 1
    reduction = None

    def pool_cells(self, x: Floats) -> Ints:
        return np.zeros((len(x), 1), dtype=np.int64)

    query_cells = pool_cells


@dataclass(frozen=True)
class Trial:
    """What a hash family is fitted and calibrated on."""

    sample: Floats  # of the pool's distinct rows
    pool_rows: int
    query_rows: int
    queries: Floats  # a sample
    neighbors: Floats  # the rows that are truly nearest to those queries
    index: Ints  # for each query, its rows of `neighbors`
    target_recall: float
    salt: int

    @property
    def k(self) -> int:
        return int(self.index.shape[1])

    def reaches_target(self, met: Mask) -> bool:
        """Whether meeting these true neighbours shows the target reached, beyond sampling error."""
        recalls = met.mean(axis=1)
        unsampled = max(0.0, 1 - len(recalls) / self.query_rows)
        error = np.sqrt(recalls.var() / len(recalls) * unsampled)
        return bool(recalls.mean() - 2 * error >= self.target_recall)


@dataclass(frozen=True)
class Calibrated:
    hasher: Hasher
    recall: float
    scanned: float  # the share of the pool that a query meets
    cost: float  # in units of one distance of an exact search
    cell_rows: Floats | None = None  # the distinct pool rows in each cell, if more than the sample has told


@dataclass(frozen=True)
class Router:
    """One hasher for each class, in cells of its own; or one for all rows, under `ANY_CLASS`."""

    metric: Metric
    hashers: Mapping[int, Hasher]
    penalties: Mapping[int, float]

    ANY_CLASS = -1

    @property
    def cells(self) -> int:
        return sum(hasher.cells for hasher in self.hashers.values())

    def cells_of(self, side: int) -> slice:
        return slice(self._ends[side] - self.hashers[side].cells, self._ends[side])

    @cached_property
    def _ends(self) -> dict[int, int]:
        return dict(zip(self.hashers, accumulate(hasher.cells for hasher in self.hashers.values()), strict=True))

    # Even, so that 32-bit cells pack into whole words.
    @property
    def probes(self) -> int:
        return (max(hasher.probes for hasher in self.hashers.values()) + 1) // 2 * 2

    @property
    def homes(self) -> int:
        return (max(hasher.homes for hasher in self.hashers.values()) + 1) // 2 * 2

    def query_cells(self, points: Points) -> Array:
        return self._route(points, as_queries=True)

    def pool_cells(self, points: Points) -> Array:
        return self._route(points, as_queries=False)

    def pool_cells_among(self, query_cells: Array) -> Array:
        """The `pool_cells` of rows that have been routed as queries."""
        cells = query_cells[:, : self.homes].copy()
        cells[:, max(hasher.homes for hasher in self.hashers.values()) :] = -1
        return cells

    def _route(self, points: Points, as_queries: bool) -> Array:
        cells = np.full((len(points), self.probes if as_queries else self.homes), -1, dtype=np.int32)
        for side, hasher in self.hashers.items():
            for rows, x in self.flattened(points, side, hasher.reduction):
                own = hasher.query_cells(x) if as_queries else hasher.pool_cells(x)
                cells[rows, : own.shape[1]] = np.where(own >= 0, own + self.cells_of(side).start, -1)
        return cells

    def flattened(
        self, points: Points, side: int, reduction: Reduction | None
    ) -> Iterator[tuple[Ints | slice, Floats]]:
        """The side's rows and their coordinates, some at a time, since selecting and flattening both copy them."""
        size = _BLOCK_VALUES // max(points.x.shape[1], self.metric.flat_width(points.sparse is not None))
        own = None if side == self.ANY_CLASS else np.flatnonzero(points.label == side)
        hashed_at_once = min(_BLOCK_VALUES // len(reduction.axes) if reduction else size, _BLOCK_ROWS)
        for part in slices(len(points if own is None else own), hashed_at_once):
            block = points[rows := part if own is None else own[part]]
            flat = (self.metric.flatten(block[at], self.penalties[side]) for at in slices(len(block), size))
            yield rows, np.vstack([reduction(x) for x in flat]) if reduction else next(flat)
