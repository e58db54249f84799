"""The search for queries that the driver holds. They are copied to the pool, which is read once, where it lies."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spark_resample._engine.platform.copies import Copy
from spark_resample._engine.schema.expressions import INPUT_CHANGED
from spark_resample._engine.transport.point_set import PointSet
from spark_resample._kernels.distance.metric import Space
from spark_resample._kernels.hashing.router import Router
from spark_resample._kernels.rows.arrays import Array, Floats
from spark_resample._kernels.rows.batch import HEADER_BYTES, Batch, in_chunks
from spark_resample._kernels.search.dispatch import foresee
from spark_resample._kernels.search.neighborhoods import Neighborhoods, Pool
from spark_resample._kernels.search.shortlists import Shortlists
from spark_resample._neighbors.copied import search_held
from spark_resample.errors import ResampleError


@dataclass(frozen=True)
class Question:
    queries: PointSet
    router: Router
    effort: float  # the distances that a query takes in the whole pool
    with_features: bool


def answer_bytes(queries: PointSet, pool: PointSet, k: int, with_features: bool) -> int:
    """The most that a task can have to send back."""
    return len(queries) * (k + 1) * (16 + (pool.shape.bytes if with_features else HEADER_BYTES))


def sweep(pool: PointSet, k: int, questions: Sequence[Question]) -> list[Neighborhoods]:
    """The held part of the pool is searched first. Its k-th nearest row bounds what a task need send back."""
    run, metric = pool.run, questions[0].router.metric
    held = pool.holding(pool.held) if pool.parts else pool
    begun = [search_held(q.queries, held, k, q.router, q.effort * len(held) / len(pool)) for q in questions]
    if not pool.parts:
        return begun
    sweepers = []
    for question, hoods in zip(questions, begun, strict=True):
        cells, bound = question.router.query_cells(hoods.queries), hoods.distance[:, -1].copy()
        aims = run.copy((cells, bound), cells.nbytes + bound.nbytes)
        sweepers.append(_Sweeper(question.queries.copy, aims, question.router, k, question.with_features))

    size = sum(answer_bytes(q.queries, pool, k, q.with_features) for q in questions)
    work_of_a_task = sum(len(q.queries) * q.effort for q in questions) * pool.shape.slots / run.cores
    # Each chunk costs a pass over all the queries, so the chunks are larger where those leave room.
    chunk_bytes = run.limits.chunk_bytes * (3 if 2 * size < run.limits.copy_bytes else 1)

    def search(chunks: Iterable[Batch]) -> Iterator[_Found]:
        found = None
        foresee(work_of_a_task)
        for chunk in map(Batch.in_key_order, in_chunks(chunks, chunk_bytes)):
            earlier, space = found.lists if found else [None] * len(sweepers), metric.space(chunk)
            lists = [sweeper.extend(so_far, chunk, space) for sweeper, so_far in zip(sweepers, earlier, strict=True)]
            found = _Found(len(chunk) + (found.rows if found else 0), lists)
        yield from [found] if found else []

    rest = PointSet(run, pool.shape, pool.grid, pool.shape.empty, pool.parts)
    starts = [s.trimmed(Shortlists.begun_with(hoods)) for s, hoods in zip(sweepers, begun, strict=True)]
    found = sum(rest.stream(needs_keys=False).pipe(search).measuring().fold(_Found.__add__, size), _Found(0, starts))
    if found.rows != len(rest):
        raise ResampleError(INPUT_CHANGED)
    return [lists.answer(question.queries.held) for question, lists in zip(questions, found.lists, strict=True)]


@dataclass(frozen=True)
class _Found:
    rows: int
    lists: list[Shortlists]  # by question

    def __add__(self, other: _Found) -> _Found:
        return _Found(self.rows + other.rows, [a + b for a, b in zip(self.lists, other.lists, strict=True)])


@dataclass(frozen=True)
class _Sweeper:
    queries: Copy[Batch]
    aims: Copy[tuple[Array, Floats]]  # each query's cells and bound
    router: Router
    k: int
    with_features: bool

    @cached_property
    def _asking(self) -> Space:
        return self.router.metric.space(self.queries.value)

    def extend(self, earlier: Shortlists | None, chunk: Batch, space: Space) -> Shortlists:
        """The chunk is in key order, and the space is its own."""
        cells, bound = self.aims.value
        pool = Pool.in_space(self.router.metric, chunk, space, self.router.pool_cells(chunk), self.k)
        bound = bound if earlier is None else np.minimum(bound, earlier.bound)
        rows = pool.points if self.with_features else pool.points.without_features()
        found = Shortlists.of(rows, *pool.candidates(self._asking, cells, bound))
        return found if earlier is None else earlier + found

    def trimmed(self, lists: Shortlists) -> Shortlists:
        return lists if self.with_features else Shortlists(lists.pool.without_features(), lists.index, lists.distance)
