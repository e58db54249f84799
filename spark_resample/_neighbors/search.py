"""The one neighbour search that every sampler uses: (queries, pool, k). It picks the route."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic

import numpy as np

from spark_resample._engine.transport.point_set import PointSet
from spark_resample._engine.transport.streams import Stream
from spark_resample._kernels.distance.metric import Metric
from spark_resample._kernels.hashing.options import LSH
from spark_resample._kernels.hashing.router import Scopes
from spark_resample._kernels.rows.batch import B, Batch, C, P
from spark_resample._kernels.search.neighborhoods import Neighborhoods
from spark_resample._neighbors.calibration import Calibration, Setting
from spark_resample._neighbors.copied import search_copied, worker_bytes
from spark_resample._neighbors.partitioned import search_partitioned
from spark_resample._neighbors.sweep import Question, answer_bytes, sweep


@dataclass(frozen=True)
class Neighbors(Generic[B, P]):
    """The answer of a search. Each method takes a function of `Neighborhoods`, and first tries it on empty ones."""

    queries: PointSet[B]
    pool: PointSet[P]
    k: int
    purpose: str
    blocks: Stream[Neighborhoods[B, P]]
    none: Neighborhoods[B, P]

    def map(self, function: Callable[[Neighborhoods[B, P]], C], is_round: bool = False) -> PointSet[C]:
        """What the function makes of the queries: all of them or some, perhaps with further values."""
        with self.queries.run.journal.stage(f"finding {self.purpose}"):
            return self.queries.derive(self.blocks.map(function), function(self.none), is_round=is_round)

    def union(self, function: Callable[[Neighborhoods[B, P]], C], at_most: int | None = None) -> PointSet[C]:
        """The rows of the pool that the function gives, once each. It gives `at_most` in all, or k for each query."""
        given = len(self.queries) * self.k if at_most is None else at_most
        with self.queries.run.journal.stage(f"finding {self.purpose}"):
            return self.pool.derive_distinct(self.blocks.map(function), function(self.none), given)


@dataclass(frozen=True)
class NeighborSearch:
    metric: Metric
    method: str | LSH
    salt: int
    k: int
    purpose: str
    within_class: bool
    with_features: bool
    keep: bool  # whether the search is done now, and not again by each action

    def nearest(self, queries: PointSet[B], pool: PointSet[P]) -> Neighbors[B, P]:
        pool = pool.of_classes(queries.sizes) if self.within_class else pool
        no_pool = pool.shape.empty if self.with_features else pool.shape.empty.without_features()
        alone = partial(_without_neighbors, no_pool, self.k)
        if not queries or not pool:
            return Neighbors(
                queries, pool, self.k, self.purpose, queries.stream().map(alone), alone(queries.shape.empty)
            )
        with queries.run.journal.stage(f"finding {self.purpose}"):
            blocks: Stream[Any] = self._routed(queries, pool)
        if not self.with_features:  # on any route
            blocks = blocks.map(lambda hoods: replace(hoods, pool=hoods.pool.without_features()))
        return Neighbors(queries, pool, self.k, self.purpose, blocks, alone(queries.shape.empty))

    def _routed(self, queries: PointSet, pool: PointSet) -> Stream[Neighborhoods]:
        run, k, (groups, classes) = queries.run, self.k, queries.grid
        run.kernels.is_sparse = pool.shape.is_sparse
        scopes = Scopes(groups, classes if self.within_class else 1)
        calibration = Calibration(queries, pool, scopes, k, self.metric, self.method, self.salt)
        answers = answer_bytes(queries, pool, k, self.with_features)
        if slow := calibration.slow_groups:
            run.journal.warn(
                f"{slow:,} large groups are searched exactly, which is slow: the sample has too few rows of each "
                "to calibrate a hash. Filter the table into parts of fewer groups, and run each by itself."
            )
        if pool.parts and queries.bytes + answers <= run.copy_bytes:
            route, (setting, found) = "copied queries", _swept(queries.fetched(), calibration, self.with_features)
            hoods = Stream.of(run, [found], answers)
        elif pool.bytes <= run.copy_bytes and worker_bytes(queries, pool, self.metric) <= run.limits.worker_bytes:
            route, pool = "copied pool", pool.fetched()
            setting = _calibrated(replace(calibration, pool=pool))
            hoods = search_copied(queries, pool, k, setting.router, setting.effort, self.keep)
        else:
            route, setting = "partitioned", _calibrated(calibration)
            hoods = search_partitioned(queries, pool, k, setting, self.with_features, self.keep)
        sizes = {"purpose": self.purpose, "k": k, "queries": len(queries), "pool": len(pool)}
        run.journal.searches.append({**sizes, **setting.outcome, "route": route})
        return hoods


def _without_neighbors(no_pool: Batch, k: int, queries: Batch) -> Any:
    return Neighborhoods(queries, no_pool, np.full((len(queries), k), -1), np.full((len(queries), k), np.inf))


def _calibrated(calibration: Calibration) -> Setting:
    guess = calibration.guess()
    if guess and not guess.hashed:
        return guess
    (truth,) = sweep(calibration.pool, calibration.k, [_trial(calibration)])
    return (guess and calibration.confirm(guess, truth)) or calibration.fit(truth)


def _swept(queries: PointSet, calibration: Calibration, with_features: bool) -> tuple[Setting, Neighborhoods]:
    """As `_calibrated` and then the search, but a guess is tried and checked in one and the same scan."""

    def ask(setting: Setting, *others: Question) -> list[Neighborhoods]:
        question = Question(queries, setting.router, setting.effort, with_features)
        return sweep(calibration.pool, calibration.k, [question, *others])

    guess = calibration.guess()
    if guess and not guess.hashed:
        return guess, ask(guess)[0]
    if guess:
        hoods, truth = ask(guess, _trial(calibration))
        if confirmed := calibration.confirm(guess, truth):
            return confirmed, hoods
    else:
        (truth,) = sweep(calibration.pool, calibration.k, [_trial(calibration)])
    setting = calibration.fit(truth)
    return setting, ask(setting)[0]


def _trial(calibration: Calibration) -> Question:
    return Question(calibration.trial_queries, calibration.exact.router, calibration.trial_effort, with_features=True)
