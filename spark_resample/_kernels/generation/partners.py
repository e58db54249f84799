"""Which rows a seed's new rows may head for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from spark_resample._kernels.distance.metric import Metric, category_codes
from spark_resample._kernels.rows.arrays import Floats, Ints, run_starts
from spark_resample._kernels.rows.batch import Batch
from spark_resample._kernels.rows.buckets import Bucketed
from spark_resample._kernels.rows.draws import choice
from spark_resample._kernels.search.neighborhoods import Neighborhoods
from spark_resample.errors import ResampleError


class Partners(Protocol):
    @property
    def seeds(self) -> Batch: ...

    @property
    def most_nonzeros(self) -> int:
        """In the sparse slots of a partner."""

    def __getitem__(self, seeds: slice) -> Partners: ...

    def starts(self) -> Batch:
        """The seeds, with the categories that their new rows get."""

    def pick(self, seed: Ints, luck: Ints) -> Batch:
        """A copy of a uniform choice among the partners of each of these seeds."""


@dataclass(frozen=True)
class Nearest:
    """A seed's neighbours, which also vote on its categories. A seed that has none is its own partner."""

    hoods: Neighborhoods
    metric: Metric
    radius: Callable[[Any], Floats] | None = None  # by seed; so is one that picks a neighbour at that distance or more

    @property
    def seeds(self) -> Batch:
        return self.hoods.queries

    @property
    def most_nonzeros(self) -> int:
        sparse = self.hoods.pool.sparse
        return int(sparse.counts[self.hoods.index[self.hoods.found]].max(initial=0)) if sparse else 0

    def __getitem__(self, seeds: slice) -> Nearest:
        return replace(self, hoods=self.hoods[seeds])

    def starts(self) -> Batch:
        return vote(self.hoods, self.metric)

    def pick(self, seed: Ints, luck: Ints) -> Batch:
        hoods = self.hoods
        picked = choice(luck, 0, np.maximum(hoods.found.sum(axis=1)[seed], 1))
        index, is_alone = hoods.index[seed, picked], ~hoods.found[seed, picked]
        if self.radius is not None:
            is_alone |= np.sqrt(hoods.distance[seed, picked]) >= self.radius(self.seeds)[seed]
        if not is_alone.any():
            return _as_rows(hoods.pool)[index]
        ends = Batch.join([_as_rows(hoods.pool)[index[~is_alone]], _as_rows(self.seeds)[seed[is_alone]]])
        return ends[np.argsort(np.argsort(is_alone, kind="stable"))]


def _as_rows(points: Batch) -> Batch:
    return replace(Batch(*points.core), key=points.row_key)


@dataclass(frozen=True)
class AnyOther:
    """Every other row of a seed's bucket. A seed keeps its categories."""

    points: Batch  # one bucket after another
    bounds: Ints  # the row that starts each, and the end of the last
    seed_rows: range

    @classmethod
    def of(cls, received: Bucketed) -> AnyOther:
        ordered = received.in_order()
        return cls(
            ordered.points, np.append(np.flatnonzero(run_starts(ordered.bucket)), len(ordered)), range(len(ordered))
        )

    @property
    def seeds(self) -> Batch:
        return self.points[self.seed_rows.start : self.seed_rows.stop]

    @property
    def most_nonzeros(self) -> int:
        return int(self.points.sparse.counts.max()) if self.points.sparse else 0

    def __getitem__(self, seeds: slice) -> AnyOther:
        """With only the buckets of these seeds."""
        rows = self.seed_rows[seeds]
        first, last = np.searchsorted(self.bounds, [rows.start, rows.stop - 1], "right")
        bounds = self.bounds[first - 1 : last + 1]
        start = int(bounds[0])
        return AnyOther(self.points[start : bounds[-1]], bounds - start, range(rows.start - start, rows.stop - start))

    def starts(self) -> Batch:
        return self.seeds

    def pick(self, seed: Ints, luck: Ints) -> Batch:
        row = seed + self.seed_rows.start
        bucket = np.searchsorted(self.bounds, row, "right") - 1
        picked = self.bounds[bucket] + choice(luck, 0, np.diff(self.bounds)[bucket] - 1)
        return self.points[picked + (picked >= row)]


@dataclass(frozen=True)
class Made:
    """The places that a function gives: it gets a copy of the seed and a key for each new row, and gives features."""

    seeds: Batch
    make: Callable[[Any, Ints], Floats]
    most_nonzeros = 0

    def __getitem__(self, seeds: slice) -> Made:
        return Made(self.seeds[seeds], self.make)

    def starts(self) -> Batch:
        return self.seeds

    def pick(self, seed: Ints, luck: Ints) -> Batch:
        copies = self.seeds[seed]
        features = np.array(self.make(copies, luck), dtype=float)
        if features.shape != copies.features.shape:
            raise ResampleError(f"make must give features of the shape {copies.features.shape}, not {features.shape}.")
        return replace(copies, features=features)


def vote(hoods: Neighborhoods, metric: Metric) -> Batch:
    """The queries, with the commonest categories among their neighbours of the same class.

    A tie goes to the nearest of the tied. A query with no such neighbour keeps its own.
    """
    if not metric.ballots:
        return hoods.queries
    voted, voters = replace(hoods.queries, features=hoods.queries.features.copy()), hoods.same_class
    rows = np.flatnonzero(voters.any(axis=1))
    index, voters = hoods.index[rows], voters[rows]
    for slots in metric.ballots:
        values = hoods.pool.features[index.reshape(-1, 1), slots]
        codes = category_codes(values, np.arange(len(slots))).reshape(index.shape)
        support = np.zeros(codes.shape, dtype=np.int64)
        for voter in range(index.shape[1]):
            support += (codes == codes[:, voter, None]) & voters[:, voter, None]
        donors = index[np.arange(len(rows)), (support * voters).argmax(axis=1)]
        voted.features[rows[:, None], slots] = hoods.pool.features[donors[:, None], slots]
    return voted
