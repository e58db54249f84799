"""A set of points, wherever they are."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Generic

import numpy as np

from spark_resample._engine.platform.copies import Copy
from spark_resample._engine.platform.run import Run
from spark_resample._engine.platform.staging import REPEATED_ROUNDS, Reuse
from spark_resample._engine.schema.expressions import INPUT_CHANGED
from spark_resample._engine.transport.buckets import in_buckets
from spark_resample._engine.transport.parts import Part, Scan
from spark_resample._engine.transport.streams import Stream
from spark_resample._kernels.rows.arrays import Floats, Ints, Mask, by_value, slices
from spark_resample._kernels.rows.batch import B, Batch, C, Repeated, Shape, in_chunks
from spark_resample._kernels.rows.buckets import Bucketed
from spark_resample._kernels.rows.draws import choice, draw
from spark_resample._kernels.rows.histogram import Histogram
from spark_resample._kernels.rows.key_index import BYTES_PER_KEY, KeyIndex
from spark_resample._kernels.rows.samples import Sample, fractions_for, is_drawn
from spark_resample.errors import ResampleError


@dataclass(frozen=True, eq=False, repr=False)
class PointSet(Generic[B]):
    """Rows of the table as points, which are read in batches. They may be on the driver or all over the cluster.

    Where they are decides only what is quick. A function that you give may run in any task, on any of the points, and
    more than once, so its answer for a point must depend on that point alone. ``len`` gives the number of points.
    """

    run: Run
    shape: Shape[B]
    grid: tuple[int, int]  # the groups and the classes
    held: B  # on the driver, in key order
    parts: Sequence[Part[B]] = ()
    known_sample: Callable[[], Sample[B]] | None = None
    origin: object = field(default_factory=object)  # the same for the sets that are some classes of one

    def __len__(self) -> int:
        return self.sizes.total()

    @cached_property
    def sizes(self) -> Counter[int]:
        """The number of points of each class that has any."""
        held = Counter(dict(enumerate(np.bincount(self.held.label).tolist())))
        return Counter(dict(sorted((+sum((part.sizes for part in self.parts), held)).items())))

    @cached_property
    def strata(self) -> Ints:
        """The number of points by group and class."""
        groups, classes = self.grid
        if groups == 1:
            return np.array([[self.sizes[label] for label in range(classes)]])
        known = [
            part.strata * np.isin(range(classes), list(part.sizes)) for part in self.parts if part.strata is not None
        ]
        rest = replace(self, parts=[part for part in self.parts if part.strata is None])
        return sum(known, rest.count_by(lambda points: points.stratum(classes)).dense(groups, classes))

    def count_by(self, number_of: Callable[[B], Ints]) -> Histogram:
        """How many points have each number. The distinct numbers must be few enough for the driver."""
        by_block = self.stream().map(lambda points: Histogram.of(number_of(points)))
        return sum(by_block.fold(operator.add, 16 * math.prod(self.grid)), Histogram.of(self.held.key[:0]))

    def of_classes(self, classes: Collection[int]) -> PointSet[B]:
        """The points of these classes."""
        if all(label in classes for label in self.sizes):
            return self
        subset = replace(
            self,
            held=self.held.where(np.isin(self.held.label, list(classes))),
            parts=[part for whole in self.parts if (part := whole.of_classes(classes)).sizes],
            known_sample=lambda: self.sample.of_classes(classes),
        )
        return subset._sharing_copy(self)

    def where(self, is_wanted: Callable[[B], Mask], at_most: int | None = None) -> PointSet[B]:
        """The points for which the function gives true. If you know that they are few, say how many `at_most`."""
        return self.derive(self.stream().map(lambda points: points[is_wanted(points)]), self.shape.empty, at_most)

    def map(self, function: Callable[[B], C], at_most: int | None = None) -> PointSet[C]:
        """What the function makes of each batch: its points or some of them, perhaps with further values."""
        example = self.held if len(self.held) or not self.parts else self.sample.by_class
        return self.derive(self.stream().map(function), function(example[:1]), at_most)

    def union(self, other: PointSet[B]) -> PointSet[B]:
        """The points of two sets that have none in common."""
        if not self or not other:
            return self or other
        held = Batch.join([points for points in (self.held, other.held) if len(points)] or [self.held])
        return PointSet(self.run, self.shape, self.grid, held.in_key_order(), [*self.parts, *other.parts])

    def only(self, members: PointSet) -> PointSet[B]:
        """The points that are among these members."""
        found = (self.where(partial(_is_in, keys), len(members)) for keys in members.key_pieces())
        return reduce(PointSet.union, found, self.of_classes(()))

    def without(self, members: PointSet) -> PointSet[B]:
        """The points but for these members, which must all be among them."""
        points, sample = self, self.sample
        for keys in members.key_pieces():
            stays = partial(_is_not_in, keys)
            sample = replace(sample, by_class=sample.by_class.where(stays(sample.by_class)))
            if len(keys.value.keys) == len(members):
                points = self._filtered(stays, self.strata - members.strata)
            else:
                earlier, points = points, points.where(stays)
                if earlier is not self:
                    earlier.release()
        before, after = (np.bincount(drawn.by_class.label, minlength=self.grid[1]) for drawn in (self.sample, sample))
        is_thinned = (2 * after < before).any()  # too few may be left to calibrate a search
        return replace(points, known_sample=None if is_thinned else lambda: sample, origin=object())

    def staged(self, classes: Collection[int] | None = None) -> PointSet[B]:
        """The same points, for a caller that will read them, or those of these classes, several times."""

        def stored(part: Part[B]) -> Part[B]:
            if part.stored or (classes is not None and part.sizes.keys().isdisjoint(classes)):
                return part
            with self.run.journal.stage("reading the features"):
                return replace(Part.staging(part.read(Scan(part.sizes)), self.shape.empty), strata=part.strata)

        return self._moved(self.held, list(map(stored, self.parts)))

    def release(self) -> None:
        """Free what was staged for them. It is for a round of a loop, once the next round's points are derived."""
        for part in self.parts:
            if part.stored:
                part.stored.staging.release()

    def stream(self, work: float = 0, needs_keys: bool = True) -> Stream[B]:
        """The batches, for a figure over all the points, as in ``points.stream().map(f).reduce(np.maximum)``.

        Those of the driver go to tasks if `work`, the multiplications for each point, would repay that.
        """
        streams = [part.read(Scan(part.sizes, needs_keys=needs_keys)) for part in self.parts]
        tasks = self.run.tasks_for(len(self.held) * work)
        copy, takers = self.copy, max(tasks, 1)
        count = max(math.ceil(self.held.bytes / self.run.limits.chunk_bytes / takers), 1) * takers
        size = math.ceil(len(self.held) / count)

        def chunks() -> Iterator[B]:
            return (copy.value[part] for part in slices(len(copy.value), size))

        if len(self.held) or not streams:
            streams.append(Stream.local(self.run, chunks).in_tasks(tasks))
        return sum(streams[1:], streams[0])

    def derive(self, blocks: Stream[C], like: C, at_most: int | None = None, is_round: bool = False) -> PointSet[C]:
        """Compute other points of the same table, which are `like` this batch and by default no more than these.

        They come to the driver if `at_most` of them would fit, and else are staged. `is_round` says that a loop will
        derive its next points from them.
        """
        run, shape = self.run, self.shape.like(like)
        with run.journal.stage("choosing the rows"):
            if (len(self) if at_most is None else at_most) * shape.bytes <= run.copy_bytes:
                return self.holding(Batch.join([shape.empty, *blocks.collect()]).in_key_order())
            part = Part.staging(blocks, shape.empty, Reuse.BUILT_ON if is_round else Reuse.SCANNED)
        if is_round and not run.staging.keeps:
            run.journal.warn(REPEATED_ROUNDS)
        return PointSet(run, shape, self.grid, shape.empty, [part] if part.sizes else [])

    def derive_distinct(self, blocks: Stream[C], like: C, at_most: int) -> PointSet[C]:
        """As `derive`, for some of these points, which the stream gives `at_most` times in all."""
        by_key = blocks.pipe(_once_each).map(lambda points: Bucketed(points, points.key))
        sent = min(at_most, max(blocks.tasks, 16) * len(self))
        received = in_buckets(by_key, self.shape.like(like), sent)
        return self.derive(received.map(lambda block: block.points.distinct()), like, min(at_most, len(self)))

    def subdivided(self, part_of: Callable[[B], Ints], parts: int, at_most: int | None = None) -> PointSet:
        """Each group as so many smaller ones, such as clusters. A point whose part is -1 is left out."""

        def regrouped(points: B) -> Batch:  # type: ignore[misc]
            part = part_of(points)
            return replace(Batch(*points.core), group=points.group * parts + part)[part >= 0]

        return replace(self.map(regrouped, at_most), grid=(self.grid[0] * parts, self.grid[1]))

    def repeated(self, parts_of: Callable[[B], Mask], parts: int, at_most: int) -> PointSet[Repeated]:
        """As `subdivided`, into parts that overlap. The function gives a matrix by point and part.

        A point is repeated for each of its parts, which makes `at_most` in all. Such points can be searched and can
        seed new rows, but can't be kept, removed or copied.
        """
        chunk_bytes = self.run.limits.chunk_bytes

        def copies(points: B) -> Iterator[Repeated]:  # type: ignore[misc]
            rows, part = np.nonzero(parts_of(points))
            for some in slices(len(rows), chunk_bytes // int(points.row_bytes.max(initial=1))):
                copied = Repeated(*points.core, origin=points.key)[rows[some]]
                key = draw(draw(copied.key, 0), part[some])  # twice, since equal rows have keys that follow each other
                yield replace(copied, key=key, group=copied.group * parts + part[some])

        like = Repeated(*self.shape.empty.core, origin=self.shape.empty.key)
        derived = self.derive(self.stream().flat_map(copies), like, at_most)
        return replace(derived, grid=(self.grid[0] * parts, self.grid[1]))

    @cached_property
    def sample(self) -> Sample[B]:
        """A bounded sample on the driver, which is the same wherever the points are."""
        if self.known_sample is not None:
            return self.known_sample()
        fractions = fractions_for(self.sizes, self.shape, self.run.limits.sample_rows)
        return Sample.of(Batch.join(self.drawn(fractions).collect()), fractions)

    # The rest is for the engine.

    @property
    def bytes(self) -> int:
        return len(self) * self.shape.bytes

    @cached_property
    def copy(self) -> Copy[B]:
        return self.run.copy(self.held, self.held.bytes)

    def holding(self, points: C) -> PointSet[C]:
        return PointSet(self.run, self.shape.like(points), self.grid, points)._sharing_copy(self)

    def fetched(self) -> PointSet[B]:
        # The caller knows that they fit on the driver.
        return self._moved(Batch.join(self.stream().collect()).in_key_order(), ()) if self.parts else self

    def is_classes_of(self, other: PointSet) -> bool:
        return self.origin is other.origin and self.sizes.keys() <= other.sizes.keys()

    def drawn(self, fractions: Mapping[int, float]) -> Stream[B]:
        # The sample with this fraction of each class. It includes every sample with smaller ones.
        held = self.held[is_drawn(self.held, fractions)]
        candidates = (part.read(Scan(part.sizes, fractions)) for part in self.parts)
        found = (blocks.map(lambda points: points[is_drawn(points, fractions)]) for blocks in candidates)
        return sum(found, Stream.of(self.run, [held], held.bytes))

    def weighted_sample(self, rows: int) -> tuple[B, Floats]:
        # About this many rows, with some of every class, and how many rows each stands for.
        sample = self.sample.by_class
        chosen, weights = [], []
        for label, at in by_value(sample.label):
            size = self.sizes[label]
            chosen.append(at[: 1 + rows * size // len(self)])
            weights.append(np.full(len(chosen[-1]), size / len(chosen[-1])))
        return sample[np.concatenate(chosen)], np.concatenate(weights)

    def key_pieces(self) -> Iterator[Copy[KeyIndex]]:
        # In pieces that fit the copy bound. A join instead would shuffle the features in every round of a loop.
        pieces = math.ceil(len(self) * BYTES_PER_KEY / max(self.run.copy_bytes, self.run.limits.chunk_bytes // 4))
        for piece in range(pieces):
            keys = np.concatenate(self.stream().map(partial(_keys_in, piece, pieces)).collect())
            yield self.run.copy(KeyIndex.of(keys), len(keys) * BYTES_PER_KEY)

    def _filtered(self, stays: Callable[[Batch], Mask], strata: Ints) -> PointSet[B]:
        """Lazily, so that nothing is staged. `strata` counts the points that stay."""
        held, chunk_bytes = self.holding(self.held.where(stays(self.held))), self.run.limits.chunk_bytes

        def read(scan: Scan) -> Stream[B]:
            parts = [part for whole in self.parts if (part := whole.of_classes(scan.classes)).sizes]
            first, *others = (part.read(Scan(part.sizes, scan.fractions)) for part in parts)
            kept = sum(others, first).map(lambda points: points.where(stays(points)))
            return kept.pipe(lambda blocks: in_chunks(blocks, chunk_bytes))

        spread = strata - held.strata
        sizes = +Counter(dict(enumerate(spread.sum(axis=0).tolist())))
        return replace(held, parts=[Part(sizes, read, spread)]) if self.parts and sizes else held

    def _moved(self, held: B, parts: Sequence[Part[B]]) -> PointSet[B]:  # type: ignore[misc]
        moved = PointSet(self.run, self.shape, self.grid, held, parts, lambda: self.sample)
        if moved.sizes != self.sizes:
            raise ResampleError(INPUT_CHANGED)
        return moved if self.parts else self

    def _sharing_copy(self, other: PointSet) -> PointSet[B]:
        """So that the same held points are sent to a worker once."""
        if self.held is other.held:
            vars(self)["copy"] = other.copy
        return self


def _keys_in(piece: int, pieces: int, points: Batch) -> Ints:
    return points.key[choice(points.key, 0, pieces) == piece]


def _is_in(keys: Copy[KeyIndex], points: Batch) -> Mask:
    return keys.value.has(points.key)


def _is_not_in(keys: Copy[KeyIndex], points: Batch) -> Mask:
    return ~keys.value.has(points.key)


def _once_each(blocks: Iterable[C]) -> Iterator[C]:
    """Without the points that this task has already passed on."""
    seen = np.empty(0, dtype=np.int64)
    for block in blocks:
        unseen = block.where(~np.isin(block.key, seen))
        seen = np.concatenate([seen, unseen.key])
        yield unseen
