"""The half of a sampler's context that reads and searches points, and decides nothing."""

from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from spark_resample._engine.platform.session import task_cores
from spark_resample._engine.reading.opening import Needs
from spark_resample._engine.reading.table import Table
from spark_resample._engine.transport import buckets, selection
from spark_resample._engine.transport.point_set import PointSet
from spark_resample._engine.transport.selection import Cutoffs, Order, Ranked
from spark_resample._engine.transport.streams import Stream
from spark_resample._kernels import limits
from spark_resample._kernels.clustering.kmeans import Clustered
from spark_resample._kernels.distance.encoding import Encoder
from spark_resample._kernels.distance.metric import Metric, numeric_slots
from spark_resample._kernels.hashing.options import LSH
from spark_resample._kernels.rows.arrays import Array, Ints, Mask
from spark_resample._kernels.rows.batch import B, C, P
from spark_resample._kernels.rows.buckets import Bucketed, SampledBuckets
from spark_resample._learning.clusters import cluster_each_group, cluster_whole_table
from spark_resample._neighbors.search import Neighbors, NeighborSearch
from spark_resample.base._strategy import Classes, Targets
from spark_resample.errors import ResampleError

T = TypeVar("T")


class Workspace:
    def __init__(self, table: Table, targets: Targets, needs: Needs, method: str | LSH) -> None:
        self.classes, self.targets, self.details = Classes.of(table), targets, table.journal.details
        self.limits = table.run.limits
        self._table, self._needs, self._method = table, needs, method
        self._metrics: dict[str | None, Metric] = {}

    # The table

    def points(self, classes: Collection[int] | None = None) -> PointSet:
        """The rows that take part: those of these classes, or of all that the sampler reads."""
        if classes is not None and not set(classes) <= set(self._needs.searched):
            raise ResampleError(f"The sampler asks for the classes {list(classes)}. Have classes_read give them all.")
        return self._points if classes is None else self._points.of_classes(classes)

    @property
    def numeric_slots(self) -> Ints:
        """The columns of a batch's features that are numbers, and not categories."""
        return numeric_slots(self._table.layout.slots)

    @property
    def continuous_slots(self) -> Ints:
        """Those of them that a new row can have any value in, unlike a flag, which holds only 0 and 1."""
        return self.numeric_slots[~self._table.features.binary[self.numeric_slots]]

    @property
    def label_slots(self) -> Ints:
        """The columns of a batch's features that hold a continuous label, or several labels. No distance sees them."""
        return np.flatnonzero(self._table.layout.labels)

    def slot_name(self, slot: int) -> str:
        """What a message to the user should call this column of a batch's features."""
        return self._table.layout.name_of(slot)

    def refuse_long_vectors(self, change: str, remedy: str) -> None:
        """Refuse the run if a feature is a sparse vector whose zeros this `change` would fill in."""
        self._table.refuse_long_vectors(change, remedy)

    def metric(self, scaling: str | None = None) -> Metric:
        """The distance between points, by default under the user's scaling."""
        if scaling not in self._metrics:
            self._metrics[scaling] = self._table.metric(self._points, scaling)
        return self._metrics[scaling]

    def encoder(
        self,
        points: PointSet | None = None,
        *,
        one_hot: bool = True,
        label: int | None = None,
        scaling: str | None = None,
    ) -> Encoder:
        """A function from a batch to a matrix for a model: scaled, with no missing cell, and categories as numbers.

        It is fitted on these points, or on all. Categories weigh what they do for the class `label`, or a typical one.
        """
        return self._table.encoder(self._points if points is None else points, self.metric(scaling), label, one_hot)

    def fitted_rows(self, encoder: Encoder, most: int) -> int:
        """The rows that one model may learn from: fewer than `most` if they are wide."""
        return min(most, self.limits.fitted_rows, limits.SAMPLE_BYTES // (8 * encoder.width))

    # The run

    def salt(self, purpose: str) -> int:
        """What `uniform`, `choice` and `normal` need beside a row's key. It follows from ``random_state``."""
        return self._table.salt(purpose)

    def warn(self, message: str) -> None:
        """Warn the user, and put the same in the report."""
        self._table.journal.warn(message)

    def stage(self, name: str) -> AbstractContextManager[None]:
        """A ``with`` block whose Spark jobs have this name in the progress bar and among the report's times."""
        return self._table.journal.stage(name)

    def reused(self, purpose: str, compute: Callable[[], T]) -> T:
        """What `compute` gives, which must not depend on the targets. `compare` then shares it among its ratios."""
        return self._table.options.memo.get(self.salt(purpose), compute)

    def by_label(self, figures: Iterable[tuple[int, dict[str, Any]]]) -> list[dict[str, Any]]:
        """Figures by class, as the report's details list them."""
        return [{"label": self.classes.labels[label], **named} for label, named in figures]

    @property
    def cores(self) -> int | None:
        """How many tasks can run at a time, where the platform tells."""
        return task_cores(self._table.run.spark)

    # Working on points

    def nearest(
        self,
        queries: PointSet[B],
        pool: PointSet[P],
        k: int,
        purpose: str = "the nearest rows",
        *,
        within_class: bool = False,
        with_features: bool = False,
        metric: Metric | None = None,
        exact: bool = False,
        keep: bool = False,
    ) -> Neighbors[B, P]:
        """Each query's k nearest points of the pool in its group, never the query itself. A tie goes to the lower key.

        `within_class` looks only in the query's class. The neighbours come without their features, unless you ask
        `with_features`. Set `keep` if you will use the answer more than once.
        """
        method, salt = "exact" if exact else self._method, self.salt(purpose)
        search = NeighborSearch(metric or self.metric(), method, salt, k, purpose, within_class, with_features, keep)
        return search.nearest(queries, pool)

    def union_of_nearest(self, queries: PointSet, pool: PointSet[P], k: int | Ints, purpose: str) -> PointSet[P]:
        """The points of the pool that are among any query's k nearest. Each group may have a k of its own."""
        by_group, most = np.broadcast_to(k, queries.grid[0]), int(np.max(k))
        found = self.nearest(queries, pool, most, purpose, with_features=True)
        return found.union(lambda hoods: hoods.neighbors(np.arange(most) < by_group[hoods.queries.group, None]))

    def lowest(
        self,
        points: PointSet[B],
        counts: Ints,
        value: Callable[[B], Array] | None = None,
        *,
        by: Callable[[B], Ints] | None = None,
        purpose: str = "kept",
    ) -> PointSet[B]:
        """So many points of each stratum: those with the lowest `value`, ties at random; or else random ones.

        A stratum that has fewer gives them all. With `by`, the counts are by the number that it gives each point
        instead, and a point with -1 is left out.
        """
        return points.where(self.cutoffs(points, counts, value, by=by, purpose=purpose), int(np.sum(counts)))

    def cutoffs(
        self,
        points: PointSet[B],
        counts: Ints,
        value: Callable[[B], Array] | None = None,
        *,
        by: Callable[[B], Ints] | None = None,
        purpose: str = "kept",
    ) -> Cutoffs:
        """A function that tells of a batch which of its points are among those that `lowest` would give.

        Its ``values`` has the value of the last point that is taken, by stratum and flattened.
        """
        with self.stage("choosing the rows"):
            return selection.lowest(points, self._order(points, value, by, purpose), np.ravel(counts))

    def ranks(
        self, points: PointSet[B], value: Callable[[B], Array] | None = None, purpose: str = "kept"
    ) -> PointSet[Ranked]:
        """The points without their features, each with its ``value`` and its ``rank`` in the order of `lowest`."""
        with self.stage("choosing the rows"):
            return selection.ranked(points, self._order(points, value, None, purpose))

    def in_buckets(
        self,
        points: PointSet[B],
        place: Callable[[B], Iterable[Bucketed[B]]],
        at_most: int | None = None,
        work: float = 0,
        tasks: int | None = None,
    ) -> Stream[Bucketed[B]]:
        """Bring together the points that `place` puts into one bucket. Each item has some whole buckets.

        A bucket must fit in a task. Say how many points are placed `at_most`, if some go to several buckets, and how
        many multiplications the `work` on them will take, if they are many.
        """
        rows = len(points) if at_most is None else at_most
        return buckets.in_buckets(points.stream().flat_map(place), points.shape, rows, work, tasks)

    def in_sampled_buckets(
        self,
        points: PointSet[C],
        set_of: Callable[[C], Ints],
        sizes: Ints,
        sampled: int,
        purpose: str,
        row_bytes: int | None = None,
        row_work: float = 0,
    ) -> Stream[SampledBuckets[C]]:
        """As `in_buckets`, for work that needs only a sample of each set of points, however large the set.

        A large set is divided into buckets, which all get a copy of the same `sampled` rows. One whose size is given
        as 0 is left out.
        """
        salt, row_bytes = self.salt(purpose), row_bytes or points.shape.bytes
        return buckets.in_sampled_buckets(points, set_of, sizes, sampled, salt, row_bytes, row_work)

    def largest_sample(self, row_bytes: int) -> int:
        """The most rows of this size that `in_sampled_buckets` can sample of one set."""
        return buckets.largest_sample(self._table.run, row_bytes)

    def clusters(self, count: int, with_features: bool = False) -> tuple[PointSet[Clustered], Ints]:
        """The points with their K-means ``cluster``, and their numbers by group, class and cluster.

        Each group that is to change is clustered by itself, and the others are left out.
        """
        points, encoder, salt = self._points.staged(), self.encoder(one_hot=False), self.salt("clusters")
        groups, classes = points.grid
        with self.stage("clustering"):
            if self.classes.is_grouped:
                blocks = cluster_each_group(points, encoder, count, self.targets.groups, salt)
            else:
                blocks, count = cluster_whole_table(points, encoder, count, salt)
            like = Clustered(*points.shape.empty.core, points.shape.empty.key)
            if not with_features:
                blocks, like = blocks.map(Clustered.without_features), like.without_features()
            members = points.derive(blocks, like, int(points.strata[self.targets.groups].sum()))
            counted = members.count_by(lambda batch: batch.stratum(classes) * count + batch.cluster)
        return members, counted.dense(groups, classes, count)

    def warn_of_few_neighbors(self, k: int, within: Mask | None = None) -> None:
        """Warn if a point has fewer than k others: in its group, or `within` its stratum if that is one of these."""
        valid, groups = self.classes.valid_strata, self.classes.groups
        owners = {"The table": valid[self.targets.groups].sum(axis=1)}
        if within is not None:
            owners = {f"Class {name!r}": valid[within[:, at], at] for at, name in enumerate(self.classes.labels)}
        for owner, sizes in owners.items():
            if (short := int((sizes <= k).sum())) and self.classes.is_grouped:
                self.warn(
                    f"{owner} has at most {k} usable rows{groups.some(short)}, so those have fewer than {k} neighbours."
                )
            elif short:
                self.warn(
                    f"{owner} has only {sizes[0]} usable rows, so each has {sizes[0] - 1} neighbours instead of {k}."
                )

    @cached_property
    def _points(self) -> PointSet:
        if (self.targets.final > self.classes.strata).any():  # seeds are read several times
            return self._table.points(self._needs.searched).staged(self._needs.seeding)
        self._table.find_keys(self._needs.searched)  # rows will be told apart by them, and one job finds them all
        return self._table.points(self._needs.searched)

    def _order(self, points: PointSet, value: Any, by: Any, purpose: str) -> Order:
        classes = points.grid[1]
        return Order(by or (lambda batch: batch.stratum(classes)), value, self.salt(purpose))
