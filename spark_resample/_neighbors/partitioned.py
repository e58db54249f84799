"""The partitioned search: the queries and the pool are shuffled to shards, and each query's answers are merged."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from spark_resample._engine.transport.exchange import Exchange, Parcel, Shard
from spark_resample._engine.transport.point_set import PointSet
from spark_resample._engine.transport.streams import Stream
from spark_resample._kernels.distance.metric import Metric
from spark_resample._kernels.hashing.router import Router
from spark_resample._kernels.rows.arrays import Array, Ints, Mask, distinct, slices, weighted_slices
from spark_resample._kernels.rows.batch import HEADER_BYTES, Arrays, Batch
from spark_resample._kernels.search.neighborhoods import Edges, Neighborhoods, Pool, contenders, merge_edges
from spark_resample._kernels.search.sharding import Load, ShardPlan
from spark_resample._neighbors.calibration import Setting

QUERIES, POOL, EDGES = range(3)
_LOAD_SAMPLE_ROWS = 8_000
_ROWS_PER_LOAD_SAMPLE = 200


@dataclass(frozen=True)
class Member(Arrays):
    """A pool row on its way to a search shard."""

    point: Batch
    cells: Array


@dataclass(frozen=True)
class Query(Arrays):
    point: Batch
    cells: Array
    merge_shard: Ints
    is_forwarded: Mask  # in the one search shard that is to send the query itself on


def search_partitioned(
    queries: PointSet, pool: PointSet, k: int, setting: Setting, with_features: bool, keep: bool
) -> Stream[Neighborhoods]:
    """With `keep`, the search runs now and its answers are staged; only the merge stays lazy."""
    run, router, no_query, no_member = pool.run, setting.router, queries.shape.empty, pool.shape.empty
    plan, chunk_bytes = plan_shards(queries, pool, k, setting, with_features), run.limits.chunk_bytes
    placer, searcher = Placer(router, plan, k, chunk_bytes), Searcher(router.metric, k, with_features, chunk_bytes)
    no_keys, no_neighbors = no_query.key, np.empty((0, k), dtype=np.int64)
    asking = Query(no_query, router.query_cells(no_query), no_keys, no_keys > 0)
    to_search = Exchange(run, plan.search_shards, [asking, Member(no_member, router.pool_cells(no_member))])
    answers = searcher.offered(no_member), Edges(no_keys, no_neighbors, no_neighbors.astype(float))
    to_merge = Exchange(run, plan.merge_shards, [no_query, *answers])
    if queries.is_classes_of(pool):
        placed = pool.stream().flat_map(partial(placer.both, list(queries.sizes)))
    else:
        placed = queries.stream().flat_map(placer.queries) + pool.stream().flat_map(placer.pool)
    found = to_search.relay(to_search.send(placed), searcher, to_merge)
    return to_merge.receive(found, keep).map(lambda shard: merge_edges(*shard))


def plan_shards(queries: PointSet, pool: PointSet, k: int, setting: Setting, with_features: bool) -> ShardPlan:
    router = setting.router
    return ShardPlan.fit(
        router.cells,
        _pool_load(pool, k, setting),
        _query_load(queries, k, router),
        answer_bytes=k * ((pool.shape.bytes if with_features else HEADER_BYTES) + 16),
        pair_cost=max(1.0, pool.shape.pair_work / 64, len(router.metric.categories) / 2),
        cores=pool.run.cores,
        limits=pool.run.limits,
    )


@dataclass(frozen=True)
class Placer:
    """It sends each row to the search shards that have its cells."""

    router: Router
    plan: ShardPlan
    k: int
    chunk_bytes: int

    def pool(self, points: Batch) -> Iterator[Parcel]:
        return self._as_pool(points, self.router.pool_cells(points))

    def queries(self, block: Batch) -> Iterator[Parcel]:
        for points, cells in self._routed(block):
            yield from self._as_queries(points, cells)

    def both(self, asking: list[int], block: Batch) -> Iterator[Parcel]:
        """Pool rows, of which those of some classes are the queries too, and are read and hashed once."""
        asks = np.isin(block.label, asking)
        if not asks.all():
            yield from self.pool(block.where(~asks))
        for points, cells in self._routed(block.where(asks)):
            yield from self._as_pool(points, self.router.pool_cells_among(cells))
            yield from self._as_queries(points, cells)

    def _routed(self, queries: Batch) -> Iterator[tuple[Batch, Array]]:
        for part in slices(len(queries), self.chunk_bytes // (8 * self.router.probes)):
            yield queries[part], self.router.query_cells(queries[part])

    def _as_pool(self, points: Batch, cells: Array) -> Iterator[Parcel]:
        kept = np.flatnonzero(contenders(self.router.metric.space(points), points.key, cells, self.k))
        for shards, rows, cells_there, _ in self.plan.place_pool(points.key[kept], cells[kept]):
            yield Parcel(shards, POOL, Member(points[kept[rows]], cells_there))

    def _as_queries(self, points: Batch, cells: Array) -> Iterator[Parcel]:
        merge_shard = self.plan.merge_shard(points.key, cells)
        for shards, rows, cells_there, is_first in self.plan.place_queries(points.key, cells):
            yield Parcel(shards, QUERIES, Query(points[rows], cells_there, merge_shard[rows], is_first))


@dataclass(frozen=True)
class Searcher:
    """What a search task does with its shard."""

    metric: Metric
    k: int
    with_features: bool
    chunk_bytes: int

    def __call__(self, shard: Shard) -> Iterator[Parcel]:
        queries: Query = shard[QUERIES]
        if not len(queries):
            return
        members: Member = shard.pop()
        pool = Pool.of(self.metric, members.point, members.cells, self.k)
        del members
        hoods = pool.search(queries.point, queries.cells)
        targets, forwarded = queries.merge_shard, queries.is_forwarded
        yield Parcel.sorting(targets[forwarded], QUERIES, queries.point[forwarded])
        yield Parcel.sorting(targets, EDGES, Edges(hoods.queries.key, hoods.keys, hoods.distance))
        offered = self.offered(hoods.pool)
        wanted = distinct((targets[:, None] << 32 | hoods.index)[hoods.found])
        target, member = wanted >> 32, wanted & 0xFFFFFFFF
        for part in weighted_slices(offered.row_bytes[member], self.chunk_bytes):
            yield Parcel(target[part], POOL, offered[member[part]])

    def offered(self, pool: Batch) -> Batch:
        return pool if self.with_features else pool.without_features()


def _load_sample(points: PointSet) -> tuple[Batch, Array]:
    return points.weighted_sample(max(_LOAD_SAMPLE_ROWS, len(points) // _ROWS_PER_LOAD_SAMPLE))


def _query_load(queries: PointSet, k: int, router: Router) -> Load:
    sample, weights = _load_sample(queries)
    return Load(router.query_cells(sample), weights, sample.row_bytes + 4 * router.probes + 64 * k)


def _pool_load(pool: PointSet, k: int, setting: Setting) -> Load:
    (sample, weights), router = _load_sample(pool), setting.router
    # Each chunk passes on only k + 1 rows of an identical vector.
    chunks = pool.stream(needs_keys=False).tasks + 2 * pool.bytes // pool.run.limits.chunk_bytes
    _, vector, duplicates = np.unique(router.metric.space(sample).identity(), return_inverse=True, return_counts=True)
    weights = np.where(duplicates[vector] > 1, np.minimum(weights, (k + 1) * chunks / duplicates[vector]), weights)
    # A tree knows the distinct rows in its cells from a larger sample, so there this one adds only the copies.
    cells, known = router.pool_cells(sample), np.zeros(router.cells)
    for scope, option in setting.hashed.items():
        if option.cell_rows is not None:
            known[router.cells_of(scope)] = option.cell_rows
    weights[(known[cells[:, 0]] > 0) & (duplicates[vector] == 1)] = 0
    return Load(cells, weights, sample.row_bytes + 4 * router.homes, known)
