"""Choosing the hash functions, and how hard to look, against exact answers for sampled queries.

Rows that are copies of each other always find each other, and a new row between them is one more copy. So the
recall is that of the neighbours that differ from their query, and copies count once in the samples.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spark_resample import limits
from spark_resample.frames.transport.point_set import PointSet
from spark_resample.kernels.distance.metric import Metric
from spark_resample.kernels.hashing.cell_tree import Trunk, affordable, calibrate_tree
from spark_resample.kernels.hashing.kmeans_lsh import SAMPLE_ROWS_PER_CELL, calibrate_kmeans, cells_for
from spark_resample.kernels.hashing.projection_lsh import calibrate_projection
from spark_resample.kernels.hashing.reduction import Reduction
from spark_resample.kernels.hashing.router import Calibrated, Hasher, OneCell, Router, Trial
from spark_resample.kernels.rows.arrays import Ints, Mask
from spark_resample.kernels.rows.points import Points
from spark_resample.kernels.search.neighborhoods import Neighborhoods, Pool, used_rows
from spark_resample.neighbors.options import LSH
from spark_resample.neighbors.trees import grow_trees

_FAMILIES = {"kmeans": calibrate_kmeans, "projection": calibrate_projection}
_TRIAL_QUERIES = 512
_FEWEST_TRIAL_QUERIES = 32
# Up to here, exact search is done before LSH could be calibrated.
_EXACT_PAIRS = 1_000_000_000
_EXACT_QUERIES = 1_500
_GUESSED_QUERIES = 250_000  # more are seldom copied to the pool, and then a guess spares no scan
_TREE_GAIN = 2  # a tree takes one more scan, which so many times the cells repay


@dataclass(frozen=True)
class Setting:
    """How a search is done."""

    router: Router
    hashed: Mapping[int, Calibrated]  # the sides that aren't searched exactly
    effort: float  # the distances that a query takes
    outcome: dict[str, Any]  # for the report


@dataclass(frozen=True)
class Calibration:
    """Nothing here depends on where the points are, so every route gets the same setting."""

    queries: PointSet
    pool: PointSet
    within_class: bool
    k: int
    metric: Metric
    method: str | LSH
    salt: int

    @cached_property
    def exact(self) -> Setting:
        return self._setting({})

    @cached_property
    def trial_queries(self) -> PointSet:
        room = limits.SAMPLE_BYTES // (len(self._sides) * (self.k + 1) * self.queries.shape.bytes)
        count = max(min(_TRIAL_QUERIES, room), _FEWEST_TRIAL_QUERIES)
        chosen = [self._distinct(queries.sample.uniform)[:count] for queries, _ in self._sides.values()]
        return self.queries.holding(Points.join(chosen).in_key_order())

    def guess(self) -> Setting | None:
        """A setting from the samples alone, where the queries are so few that spare probes cost less than a scan.

        A sample's nearest rows are farther than the pool's, so the guess errs on the safe side.
        """
        queries, pool = len(self.queries), len(self.pool)
        is_cheap = sum(self._pairs.values()) <= _EXACT_PAIRS or queries <= _EXACT_QUERIES
        trial_bytes = min(len(self._sides) * _FEWEST_TRIAL_QUERIES * (self.k + 1), pool) * self.pool.shape.bytes
        if self.method == "exact" or (self.method == "auto" and is_cheap) or trial_bytes > limits.TRIAL_BYTES:
            return self.exact
        if queries > min(pool / 2, _GUESSED_QUERIES) or self._leaves:
            return None
        return self._fitted({side: self._trial_in_sample(side, rows) for side, rows in self._asked()})

    def confirm(self, guess: Setting, truth: Neighborhoods) -> Setting | None:
        """The guess with its measured recall, if that reaches the target. `truth` answers the trial queries."""
        trials, hashed = dict(self._trials(truth)), {}
        for side, option in guess.hashed.items():
            met = _met(option.hasher, trials[side])
            if not trials[side].reaches_target(met):
                return None
            hashed[side] = replace(option, recall=float(met.mean()))
        return self._setting(hashed)

    def fit(self, truth: Neighborhoods) -> Setting:
        return self._fitted(dict(self._trials(truth)))

    @property
    def _lsh(self) -> LSH:
        return self.method if isinstance(self.method, LSH) else LSH()

    @cached_property
    def _sides(self) -> dict[int, tuple[PointSet, PointSet]]:
        """The queries and the pool of each class, or of `ANY_CLASS`."""
        if not self.within_class:
            return {Router.ANY_CLASS: (self.queries, self.pool)}
        return {c: (self.queries.of_classes([c]), self.pool.of_classes([c])) for c in sorted(self.queries.sizes)}

    @property
    def _pairs(self) -> dict[int, int]:
        return {side: len(queries) * len(pool) for side, (queries, pool) in self._sides.items()}

    @cached_property
    def _samples(self) -> dict[int, Points]:
        """Of the pools that can be hashed."""
        samples = {side: self._distinct(pool.sample.uniform) for side, (_, pool) in self._sides.items()}
        return {side: sample for side, sample in samples.items() if len(sample) > 2 * self.k}

    @cached_property
    def _leaves(self) -> dict[int, int]:
        """The cells of the sides that need far more than their samples can tell apart."""
        needy = {}
        for side in self._samples if self._lsh.family == "kmeans" else ():
            queries, pool = self._sides[side]
            cells, sampled = cells_for(len(queries), len(pool)), len(pool.sample.uniform)
            if sampled < len(pool) and cells * SAMPLE_ROWS_PER_CELL > _TREE_GAIN * sampled:
                needy[side] = cells
        return needy

    def _distinct(self, sample: Points) -> Points:
        return sample[np.sort(np.unique(self.metric.space(sample).identity(), return_index=True)[1])]

    def _asked(self) -> Iterator[tuple[int, Mask]]:
        """Each side that can be hashed, with its rows of the trial queries."""
        labels = self.trial_queries.held.label
        for side in self._samples:
            if (rows := (labels == side) | (side == Router.ANY_CLASS)).any():
                yield side, rows

    def _trials(self, truth: Neighborhoods) -> Iterator[tuple[int, Trial]]:
        for side, rows in self._asked():
            hoods = truth[rows & (truth.distance[:, -1] > 0)]
            if len(hoods.queries) < min(_FEWEST_TRIAL_QUERIES, rows.sum() / 2):  # nearly all found only their copies
                yield side, self._trial_in_sample(side, rows)
            else:
                yield side, self._trial(side, hoods, np.arange(self.k))

    def _trial_in_sample(self, side: int, rows: Mask) -> Trial:
        queries, router, sample = self.trial_queries.held[rows], self.exact.router, self._samples[side]
        k = math.ceil(self.k * len(sample) / len(self._sides[side][1]))
        pool = Pool.of(self.metric, sample, router.pool_cells(sample), k + 1)
        return self._trial(side, pool.search(queries, router.query_cells(queries)), np.arange(self.k) * k // self.k)

    def _trial(self, side: int, hoods: Neighborhoods, ranks: Ints) -> Trial:
        """Each query seeks these ranks among its neighbours that aren't copies of it, over again if they run out."""
        copies = (hoods.distance[:, :-1] == 0).sum(axis=1, keepdims=True)
        sought = np.take_along_axis(hoods.index, copies + ranks % (hoods.index.shape[1] - copies), axis=1)
        (queries, pool), (near, index) = self._sides[side], used_rows(hoods.pool, sought)
        drawn, asking, found = (
            self.metric.flatten(own, self._penalty(side)) for own in (self._samples[side], hoods.queries, near)
        )
        return Trial(drawn, len(pool), len(queries), asking, found, index, self._lsh.target_recall, self.salt)

    def _penalty(self, side: int) -> float:
        sizes = self._sides[side][0].sizes
        return float(np.average(self.metric.penalties[list(sizes)], weights=list(sizes.values())))

    def _fitted(self, trials: Mapping[int, Trial]) -> Setting:
        hashed = {side: _FAMILIES[self._lsh.family](trial) for side, trial in trials.items()}
        hashed |= {side: tree for side, tree in self._trees(trials) if tree.cost < hashed[side].cost}
        if self.method == "auto":
            hashed = {side: option for side, option in hashed.items() if option.cost < 0.7 * self._pairs[side]}
        return self._setting(hashed)

    def _trees(self, trials: Mapping[int, Trial]) -> Iterator[tuple[int, Calibrated]]:
        wanted = {side: leaves for side, leaves in self._leaves.items() if side in trials}
        if not wanted:
            return
        width = self.metric.flat_width(self.pool.shape.is_sparse)
        allowed, dimensions = affordable(sum(wanted.values()), width)
        trunks, fractions, reduction = {}, {}, None
        if dimensions < width:  # one for all the sides, since its axes are large too
            reduction = Reduction.fit(np.vstack([trials[side].sample for side in wanted]), dimensions, self.salt)
        for side in wanted:
            leaves = max(wanted[side] * allowed // sum(wanted.values()), 1)
            trunks[side] = Trunk.fit(trials[side].sample, leaves, reduction, self.salt)
            fractions[side] = min(leaves * SAMPLE_ROWS_PER_CELL / trials[side].pool_rows, 1.0)
        for side, tree, cell_rows in grow_trees(self.pool, self.exact.router, trunks, fractions, self.salt):
            if option := calibrate_tree(tree, cell_rows, trials[side]):
                yield side, option

    def _setting(self, hashed: Mapping[int, Calibrated]) -> Setting:
        chosen = {side: hashed.get(side, Calibrated(OneCell(), 1.0, 1.0, pairs)) for side, pairs in self._pairs.items()}
        hashers = {side: option.hasher for side, option in chosen.items()}
        router = Router(self.metric, hashers, {side: self._penalty(side) for side in self._sides})
        weights = [len(queries) for queries, _ in self._sides.values()]
        recall, scanned = np.average([(own.recall, own.scanned) for own in chosen.values()], 0, weights).tolist()
        outcome = {
            "method": f"lsh-{self._lsh.family}" if hashed else "exact",
            "recall": round(recall, 4),
            "scanned": float(f"{scanned:.4g}"),
            "cells": router.cells,
        }
        return Setting(router, hashed, sum(option.cost for option in chosen.values()) / sum(weights), outcome)


def _met(hasher: Hasher, trial: Trial) -> Mask:
    """Which of its true neighbours each trial query shares a cell with."""
    first_cells = np.arange(len(trial.queries))[:, None] * hasher.cells
    homes = hasher.pool_cells(trial.neighbors)[trial.index] + first_cells[:, :, None]
    return np.asarray(np.isin(homes, hasher.query_cells(trial.queries) + first_cells).any(axis=2))
