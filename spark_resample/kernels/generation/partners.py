"""Which rows a seed's new rows may head for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spark_resample.kernels.distance.metric import Metric, category_codes
from spark_resample.kernels.rows.arrays import Ints
from spark_resample.kernels.rows.draws import choice
from spark_resample.kernels.rows.points import Points
from spark_resample.kernels.search.neighborhoods import Neighborhoods


class Partners(Protocol):
    @property
    def seeds(self) -> Points: ...

    @property
    def most_nonzeros(self) -> int:
        """In the sparse slots of a partner."""

    def __getitem__(self, seeds: slice) -> Partners: ...

    def starts(self) -> Points:
        """The seeds, with the categories that their new rows get."""

    def pick(self, seed: Ints, luck: Ints) -> Points:
        """A copy of a uniform choice among the partners of each of these seeds."""


@dataclass(frozen=True)
class Nearest:
    """A seed's neighbours, which also vote on its categories."""

    hoods: Neighborhoods
    metric: Metric

    @property
    def seeds(self) -> Points:
        return self.hoods.queries

    @property
    def most_nonzeros(self) -> int:
        sparse = self.hoods.pool.sparse
        return int(sparse.counts[self.hoods.index[self.hoods.found]].max(initial=0)) if sparse else 0

    def __getitem__(self, seeds: slice) -> Nearest:
        return Nearest(self.hoods[seeds], self.metric)

    def starts(self) -> Points:
        return vote(self.hoods, self.metric)

    def pick(self, seed: Ints, luck: Ints) -> Points:
        return self.hoods.pool[self.hoods.index[seed, choice(luck, 0, self.hoods.found.sum(axis=1)[seed])]]


@dataclass(frozen=True)
class AnyOther:
    """Every other row of a group. A seed keeps its categories."""

    group: Points
    seed_rows: range

    @property
    def seeds(self) -> Points:
        return self.group[self.seed_rows.start : self.seed_rows.stop]

    @property
    def most_nonzeros(self) -> int:
        return int(self.group.sparse.counts.max()) if self.group.sparse else 0

    def __getitem__(self, seeds: slice) -> AnyOther:
        return AnyOther(self.group, self.seed_rows[seeds])

    def starts(self) -> Points:
        return self.seeds

    def pick(self, seed: Ints, luck: Ints) -> Points:
        picked = choice(luck, 0, len(self.group) - 1)
        return self.group[picked + (picked >= seed + self.seed_rows.start)]


def vote(hoods: Neighborhoods, metric: Metric) -> Points:
    """The queries, with the commonest categories among their neighbours of the same class.

    A tie goes to the nearest of the tied. A query with no such neighbour keeps its own.
    """
    if not metric.ballots:
        return hoods.queries
    voted, voters = hoods.queries.copy(), hoods.allies
    rows = np.flatnonzero(voters.any(axis=1))
    index, voters = hoods.index[rows], voters[rows]
    for slots in metric.ballots:
        values = hoods.pool.x[index.reshape(-1, 1), slots]
        codes = category_codes(values, np.arange(len(slots))).reshape(index.shape)
        support = np.zeros(codes.shape, dtype=np.int64)
        for voter in range(index.shape[1]):
            support += (codes == codes[:, voter, None]) & voters[:, voter, None]
        donors = index[np.arange(len(rows)), (support * voters).argmax(axis=1)]
        voted.x[rows[:, None], slots] = hoods.pool.x[donors[:, None], slots]
    return voted
