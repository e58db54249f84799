"""ACOSampling's colonies as Spark tasks, and the sum of their votes."""

from __future__ import annotations

import logging
import math
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from pyspark.sql import DataFrame

from spark_resample import limits
from spark_resample.errors import ResampleError
from spark_resample.frames.platform.session import task_cores, union_of
from spark_resample.frames.reading.table import Table
from spark_resample.frames.transport.exchange import Exchange, Parcel
from spark_resample.frames.transport.point_set import PointSet
from spark_resample.kernels.aco.splits import Deal, Election, Votes
from spark_resample.kernels.rows.arrays import Ints
from spark_resample.kernels.rows.points import Points, RowShape

log = logging.getLogger("spark_resample")

_ASSUMED_CORES = 32
_TASKS_PER_CORE = 5
_TASK_SECONDS = 20
_WAVE_SECONDS = 30
_MAX_WAVES = 20
_COPIES_BYTES = 1024 * limits.MIB  # a table is copied for more tasks only while the copies stay within this
_FITNESS_UNIT = 2.0**-24
_HISTORY = -1  # in the place of a class, for the rows that carry the fitness by iteration
_FAILED = "The estimator failed on a colony's rows: "


@dataclass(frozen=True)
class Outcome:
    frequencies: DataFrame  # grp, key and score of every valid row of the class
    histogram: dict[int, int]  # rows by frequency
    best_fitness: list[float]  # the colonies' mean, by iteration


def hold_election(table: Table, points: PointSet, election: Election, splits: int) -> Outcome:
    """Each shard is copied to some tasks, its lanes, which share the splits evenly. The tasks run in waves."""
    deal, cores = election.deal, task_cores(table.run.spark)
    colonies = splits * deal.blocks
    seconds = colonies * _colony_seconds(points, election)
    spent = f"{_duration(seconds / cores)} on {cores:,} cores" if cores else f"{_duration(seconds)} of one core"
    log.info("Class %r: %s colonies, about %s", table.labels[election.label], f"{colonies:,}", spent)

    cores = cores or _ASSUMED_CORES
    wanted = cores * max(_TASKS_PER_CORE, math.ceil(seconds / cores / _TASK_SECONDS))
    lanes = min(-(-wanted // deal.shards), splits, max(_COPIES_BYTES // points.bytes, 2))
    tasks = deal.shards * lanes
    per_core = max(math.ceil(_WAVE_SECONDS * tasks / seconds), math.ceil(tasks / cores / _MAX_WAVES), 3)
    waves, done = [], 0
    try:
        for first in range(0, tasks, per_core * cores):
            wave = range(first, min(first + per_core * cores, tasks))
            waves.append(table.run.staging.keep(_Wave(election, splits, lanes, wave).run(points), now=True))
            done += deal.blocks_per_shard * sum(len(range(task % lanes, splits, lanes)) for task in wave)
            if table.run.staging.keeps:
                log.info("%s of %s colonies done", f"{done:,}", f"{colonies:,}")
        summed = union_of(waves).groupBy("grp", "key").sum("score").toDF("grp", "key", "score")
        summed = _kept(table, summed, points.sizes[election.label])
        found = summed.selectExpr("grp", f"if(grp = {_HISTORY}, key, 0) iteration", "score").groupBy(
            "grp", "iteration", "score"
        )
        rows = sorted(found.count().collect())
    except Exception as failure:
        if cause := re.search(rf"Error: ({_FAILED}.*)", str(failure)):
            raise ResampleError(cause[1]) from failure
        raise
    return Outcome(
        summed.where(f"grp != {_HISTORY}"),
        {score: count for group, _, score, count in rows if group != _HISTORY},
        [round(score * _FITNESS_UNIT / colonies, 6) for group, _, score, _ in rows if group == _HISTORY],
    )


@dataclass(frozen=True)
class _Wave:
    election: Election
    splits: int
    lanes: int
    tasks: range  # task t is lane t % lanes of shard t // lanes

    def run(self, points: PointSet) -> DataFrame:
        exchange = Exchange(points.run, len(self.tasks), [points.shape.widened(1)])
        shards = exchange.deliver(points.stream().flat_map(self._place))
        return shards.map(partial(self._vote, points.shape)).longs(lambda columns: columns, "grp", "key", "score")

    def _place(self, points: Points) -> Iterator[Parcel]:
        for shard, rows in self.election.deal.place(points, self.election.label, self.election.salt):
            first = shard * self.lanes
            for task in range(max(first, self.tasks.start), min(first + self.lanes, self.tasks.stop)):
                with_lane = points[rows].widened(np.full((len(rows), 1), task - first))
                yield Parcel(np.full(len(rows), task - self.tasks.start), 0, with_lane)

    def _vote(self, shape: RowShape, received: list[Points]) -> Iterable[Ints]:
        rows, lane = received[0].parted(shape)
        votes = _votes(self.election, rows, range(lane[0, 0], self.splits, self.lanes))
        # As integers, whose sum doesn't depend on how the colonies were grouped.
        fitness = np.rint(votes.histories / _FITNESS_UNIT).sum(axis=0)
        groups = np.repeat([self.election.label, _HISTORY], [len(votes.keys), len(fitness)])
        return groups, np.append(votes.keys, np.arange(len(fitness))), np.append(votes.counts, fitness)


def _votes(election: Election, shard: Points, splits: Iterable[int]) -> Votes:
    try:
        return election.votes(shard, splits)
    except Exception as failure:
        if election.estimator is None:
            raise
        cause = " ".join(f"{type(failure).__name__}: {failure}".split())
        raise ResampleError(f"{_FAILED}{cause} (mend its arguments, or leave estimator out).") from failure


def _colony_seconds(points: PointSet, election: Election) -> float:
    """From a few iterations on one block, on the driver. An estimator that can't work fails here first."""
    sample, deal = points.sample.by_class, election.deal
    is_majority, rows = sample.label == election.label, points.sizes[election.label] // deal.blocks
    block = Points.join([sample[is_majority][:rows], sample[~is_majority][: deal.minority_per_block]])
    trial = replace(election, deal=Deal(1, 1, len(block), 1), colony=replace(election.colony, n_iterations=1))
    _votes(trial, block, [0])  # pays for the imports
    # Cheap iterations are timed for longer, so that setting up doesn't count for much.
    iterations = min(1 if election.estimator is not None else 20, election.colony.n_iterations)
    start = time.perf_counter()
    _votes(replace(trial, colony=replace(trial.colony, n_iterations=iterations)), block, [0])
    took = (time.perf_counter() - start) / iterations * election.colony.n_iterations
    return took * (rows + deal.minority_per_block) / len(block)


def _kept(table: Table, votes: DataFrame, rows: int) -> DataFrame:
    """The votes are read three times, and the colonies should run once, also where nothing can be staged."""
    votes = table.run.staging.keep(votes)
    if table.run.staging.keeps:
        return votes
    if 64 * rows <= limits.HEAD_BYTES:
        return table.run.spark.createDataFrame(votes.collect(), votes.schema)
    table.journal.warn("Nothing can be staged, so the colonies run three times over. Set staging to a path or schema.")
    return votes


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
