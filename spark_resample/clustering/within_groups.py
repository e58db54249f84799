"""K-means within each group, in one shuffle however many groups there are.

A task gets whole groups. A large group is dealt into hands instead, each with a copy of the same sample of it,
so that every hand fits the same centres.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spark_resample import limits
from spark_resample.frames.transport.dealing import deal, deal_to_tasks
from spark_resample.frames.transport.point_set import PointSet
from spark_resample.kernels.clustering.many_kmeans import MAX_STEPS, Centres
from spark_resample.kernels.distance.metric import Metric
from spark_resample.kernels.rows.arrays import Floats, Ints, Mask, expand, run_starts, weighted_slices
from spark_resample.kernels.rows.draws import choice, salt_of, uniform
from spark_resample.kernels.rows.points import NO_SLOTS, Points

_FITTED_ROWS = 30_000
_FITTED_BYTES = 8 * limits.MIB
_FEWEST_FITTED_ROWS = 100
_SAMPLES_IN_A_HAND = 3
_STEP_WORK = 50  # a value of a small problem takes as long as so many multiplications of a search


def cluster_groups(points: PointSet, sizes: Ints, metric: Metric, clusters: int, salt: int) -> tuple[PointSet, int]:
    """The points of the groups with a size above 0, without their slots and with their cluster as their score.

    Also the rows beyond which a group's centres are fitted on a sample.
    """
    row_bytes = max(points.shape.bytes, 8 * metric.flat_width(points.shape.is_sparse))
    fitted = max(min(_FITTED_ROWS, _FITTED_BYTES // row_bytes), _FEWEST_FITTED_ROWS, 2 * clusters)
    penalty = float(np.average(metric.penalties[list(points.sizes)], weights=list(points.sizes.values())))
    hands = -(-sizes // (_SAMPLES_IN_A_HAND * fitted))
    work = _Hands(hands, np.cumsum(hands) - hands, fitted / np.maximum(sizes, 1), metric, penalty, clusters, salt)
    placed, rows = points.stream().flat_map(work.place), int(sizes.sum() + fitted * hands[hands > 1].sum())
    if points.run.tasks_for(rows * row_bytes // 8 * clusters * MAX_STEPS * _STEP_WORK):
        dealt = deal_to_tasks(placed, points.shape, rows, _hand_of, limits.SHARD_POOL_BYTES)
    else:
        dealt = deal(placed, points.shape, rows, _hand_of)
    return PointSet.gather(dealt.flat_map(work.cluster), NO_SLOTS, int(sizes.sum())), fitted


def _hand_of(points: Points) -> Ints:
    return points.score


@dataclass(frozen=True)
class _Hands:
    """A point travels with its hand as its score."""

    hands: Ints  # by group
    firsts: Ints
    fitted_shares: Floats
    metric: Metric
    penalty: float
    clusters: int
    salt: int

    def place(self, points: Points) -> Iterator[Points]:
        points = points.where(self.hands[points.group] > 0)
        is_fitted = self._is_fitted(points)
        row, serial = expand(np.where(is_fitted, self.hands[points.group], 1))
        if len(row):
            yield points[row].scored(
                np.where(is_fitted[row], self.firsts[points.group[row]] + serial, self._home(points)[row])
            )

    def cluster(self, dealt: Points) -> Iterator[Points]:
        order = np.lexsort((dealt.key, dealt.score))
        bounds = np.append(np.flatnonzero(run_starts(dealt.score[order])), len(order))
        row_bytes = 8 * max(self.metric.flat_width(dealt.sparse is not None), 1)
        for part in weighted_slices(np.diff(bounds), max(_FITTED_BYTES // row_bytes, 1)) if len(order) else ():
            points = dealt[order[bounds[part.start] : bounds[part.stop]]]
            x, problem = self.metric.flatten(points, self.penalty), np.cumsum(run_starts(points.score)) - 1
            fitted, own = self._is_fitted(points), self._home(points) == points.score
            centres = Centres.fit(x[fitted], points.key[fitted], problem[fitted], self.clusters, self.salt)
            yield points.without_slots()[own].scored(centres.cluster_of(x[own], problem[own]))

    def _is_fitted(self, points: Points) -> Mask:
        return uniform(points.key, salt_of(self.salt, "fitted")) < self.fitted_shares[points.group]

    def _home(self, points: Points) -> Ints:
        return self.firsts[points.group] + choice(points.key, self.salt, self.hands[points.group])
