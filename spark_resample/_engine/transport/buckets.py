"""Bringing together the points that belong together, in one shuffle however many buckets there are."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from spark_resample._engine.platform.run import Run
from spark_resample._engine.transport.exchange import Exchange, Parcel, Shard
from spark_resample._engine.transport.streams import Stream
from spark_resample._kernels import limits
from spark_resample._kernels.rows.arrays import Ints
from spark_resample._kernels.rows.batch import Arrays, C, Shape
from spark_resample._kernels.rows.buckets import Bucketed, Division, SampledBuckets, SampledDivision
from spark_resample._kernels.search.sharding import task_budget

if TYPE_CHECKING:
    from spark_resample._engine.transport.point_set import PointSet

_BUCKET_BYTES = 24 * limits.MIB
_SAMPLES_IN_A_BUCKET = 3
_FEWEST_SAMPLED = 100


def in_buckets(
    blocks: Stream[Bucketed[C]], shape: Shape[C], at_most: int, work: float = 0, tasks: int | None = None
) -> Stream[Bucketed[C]]:
    """The same points, of which there are `at_most`, in blocks that keep each bucket whole.

    They go to tasks if they are many, or if the multiplications that are to be done on them would repay that. Bucket
    b then goes to task b modulo the number of `tasks`, which by default follows from their size.
    """
    run, size = blocks.run, at_most * shape.bytes
    is_busy = bool(run.tasks_for(work))
    if not is_busy and (blocks.is_local or size <= run.copy_bytes):
        received = Arrays.join([_empty(shape), *blocks.collect()])
        return Stream.of(run, [received], received.bytes)
    budget = run.limits.shard_pool_bytes if is_busy else run.limits.shard_merge_bytes
    tasks = tasks or max(math.ceil(size / task_budget(size, budget, run.cores)), 1)
    return shuffled(tasks, [(blocks, shape)]).map(lambda shard: shard[0])


def shuffled(tasks: int, channels: Sequence[tuple[Stream[Bucketed[C]], Shape[C]]]) -> Stream[Shard]:
    """For each task, its buckets of each side."""

    def parcel(channel: int, block: Bucketed[C]) -> Parcel:
        return Parcel.sorting(block.bucket % tasks, channel, block)

    first, *others = (blocks.map(partial(parcel, channel)) for channel, (blocks, _) in enumerate(channels))
    exchange = Exchange(first.run, tasks, [_empty(shape) for _, shape in channels])
    return exchange.receive(exchange.send(sum(others, first)))


def largest_sample(run: Run, row_bytes: int) -> int:
    """The most rows of a set that `in_sampled_buckets` can give each of its buckets."""
    return max(min(run.limits.bucket_rows, _BUCKET_BYTES // row_bytes) // _SAMPLES_IN_A_BUCKET, _FEWEST_SAMPLED)


def in_sampled_buckets(
    points: PointSet[C],
    set_of: Callable[[C], Ints],
    sizes: Ints,
    sampled: int,
    salt: int,
    row_bytes: int,
    row_work: float,
) -> Stream[SampledBuckets[C]]:
    """Each set whose size is given as above 0. A small one is one bucket, and a large one is divided.

    A row takes `row_bytes`, and `row_work` multiplications, as it is worked on.
    """
    largest = largest_sample(points.run, row_bytes)
    buckets = -(-sizes // (_SAMPLES_IN_A_BUCKET * max(sampled, largest)))
    division = SampledDivision(Division(buckets, salt), set_of, sampled / np.maximum(sizes, 1))
    rows = int(sizes.sum() + sampled * buckets[buckets > 1].sum())
    received = in_buckets(points.stream(row_work).map(division.place), points.shape, rows, rows * row_work)
    return received.flat_map(lambda block: division.parts(block, largest))


def _empty(shape: Shape[C]) -> Bucketed[C]:
    return Bucketed(shape.empty, np.empty(0, dtype=np.int64))
