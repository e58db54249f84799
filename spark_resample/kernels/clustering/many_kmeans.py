"""Many small K-means problems, solved in step. The answer to one doesn't depend on which others are beside it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from spark_resample.kernels.distance.metric import Space
from spark_resample.kernels.rows.arrays import Floats, Ints, Mask, row_sums, run_starts
from spark_resample.kernels.rows.draws import salt_of, uniform
from spark_resample.kernels.search.topk import nearest_in_cells

MAX_STEPS = 20
TOLERANCE = 1e-3  # a step that lowers the inertia by a smaller share is the last


@dataclass(frozen=True)
class Centres:
    """Those of each problem, one problem after another. It has fewer than asked for only for lack of distinct rows."""

    x: Floats
    problem: Ints

    @classmethod
    def fit(cls, x: Floats, keys: Ints, problem: Ints, clusters: int, salt: int) -> Centres:
        """The problems are numbered from 0, and the rows are sorted by problem and key."""
        starts = _starts(x, keys, problem, clusters, salt)
        centres, inertia = cls(x[starts], problem[starts]), np.full(problem[-1] + 1, np.inf)
        for _ in range(MAX_STEPS):
            home, distance = centres._nearest(x, problem)
            rows = np.bincount(home, minlength=len(starts))
            sums = np.column_stack([np.bincount(home, column, len(starts)) for column in x.T])
            centres.x[rows > 0] = sums[rows > 0] / rows[rows > 0, None]
            earlier, inertia = inertia, np.bincount(problem, distance, len(inertia))
            goes_on = (inertia < (1 - TOLERANCE) * earlier)[problem]
            if not goes_on.any():
                break
            x, problem = x[goes_on], problem[goes_on]
        return centres

    def cluster_of(self, x: Floats, problem: Ints) -> Ints:
        """Counted from 0 in each problem."""
        return self._nearest(x, problem)[0] - np.searchsorted(self.problem, problem)

    def _nearest(self, x: Floats, problem: Ints) -> tuple[Ints, Floats]:
        found = nearest_in_cells(Space.plain(x), problem[:, None], Space.plain(self.x), self.problem[:, None], 1)
        return found[0][:, 0], found[1][:, 0]


def _starts(x: Floats, keys: Ints, problem: Ints, clusters: int, salt: int) -> Ints:
    """k-means++: each next row is drawn in proportion to its squared distance from those before it."""
    firsts, chosen = np.flatnonzero(run_starts(problem)), []
    weights = np.ones(len(x))
    for turn in range(clusters):
        # The highest weight over an exponential draw wins in proportion to the weight.
        race = weights / -np.log(uniform(keys, salt_of(salt, turn)) * (1 - 2.0**-52) + 2.0**-53)
        winners = _first_of_each(race == np.maximum.reduceat(race, firsts)[problem], problem)
        chosen.append(winners[weights[winners] > 0])
        distance = row_sums((x - x[winners][problem]) ** 2)
        weights = np.minimum(weights, distance) if turn else distance
        if not weights.any():
            break
    rows = np.concatenate(chosen)
    return rows[np.argsort(problem[rows], kind="stable")]


def _first_of_each(wanted: Mask, problem: Ints) -> Ints:
    rows = np.flatnonzero(wanted)
    return rows[run_starts(problem[rows])]
