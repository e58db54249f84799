"""What a sampler is written against."""

from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from spark_resample._engine.output.decision import Copies, Decision, RowValues
from spark_resample._engine.output.quotas import Quotas
from spark_resample._engine.output.synthesis import Synthesis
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
from spark_resample._kernels.generation.interpolation import Lines
from spark_resample._kernels.generation.partners import AnyOther, Made, Nearest, Partners
from spark_resample._kernels.hashing.options import LSH
from spark_resample._kernels.rows.arrays import Array, Floats, Ints, Mask
from spark_resample._kernels.rows.batch import B, Batch, C, P
from spark_resample._kernels.rows.buckets import Bucketed, Division, SampledBuckets
from spark_resample._learning.clusters import cluster_each_group, cluster_whole_table
from spark_resample._neighbors.search import Neighbors, NeighborSearch
from spark_resample.base._strategy import UNKNOWN, Classes, Targets
from spark_resample.errors import ResampleError

T = TypeVar("T")

_PARTNERS_BYTES = limits.MIB  # of the bucket from which a seed picks any other
_FEWEST_PARTNERS = 256


class Context:
    """One table for the length of one run: its points, the means to work on them, and what is decided of its rows.

    An array *by stratum* has a row for each group and a column for each class. A *purpose* is a few words that name a
    random choice or a search. Choices with different purposes are independent.

    Attributes
    ----------
    classes : Classes
        The labels, and the rows of each.
    targets : Targets
        Which classes are to change, and to how many rows.
    details : dict
        The report's details, to which you may add plain values.
    """

    def __init__(self, table: Table, targets: Targets, needs: Needs, method: str | LSH) -> None:
        self.classes, self.targets, self.details = Classes.of(table), targets, table.journal.details
        self.limits = table.run.limits
        self._table, self._needs, self._method = table, needs, method
        self._decision = Decision.of_no_change(table, targets.chosen)
        self._metrics: dict[str | None, Metric] = {}

    # The table

    def points(self, classes: Collection[int] | None = None) -> PointSet:
        """The rows that take part: those of these classes, or of all that the sampler reads."""
        if classes is not None and not set(classes) <= set(self._needs.searched):
            raise ResampleError(f"The sampler asks for the classes {list(classes)}. Have classes_read give them all.")
        return self._points if classes is None else self._points.of_classes(classes)

    @property
    def to_keep(self) -> Ints:
        """By stratum, the points that an undersampler is to keep. It is 0 for a stratum that doesn't change."""
        strata, valid = self.classes.strata, self.classes.valid_strata
        return np.clip(self._final - strata + valid, 0, valid) * self.targets.chosen

    @property
    def to_add(self) -> Ints:
        """By stratum, the new rows that are still needed."""
        return np.maximum(self._final - self._decision.after, 0) * self.targets.chosen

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

    # Deciding

    def keep(self, points: PointSet) -> None:
        """In the strata that are to change, keep only these points."""
        classes, points = self.classes, _keys_of(points.of_classes(self.targets.classes))
        self._stay(classes.strata - classes.valid_strata + self._strata_of(points))
        self._decision.kept = points

    def keep_at_random(self) -> None:
        """Keep as many random rows as the targets ask for. No row then has to reach Python."""
        if self._table.excludes:  # invalid rows all stay
            self.keep(self.lowest(self.points(self.targets.classes), self.to_keep))
        else:
            self._stay(np.minimum(self._final, self.classes.strata))
            self._decision.is_random = True

    def remove(self, points: PointSet) -> None:
        """Remove those of these points that are in the strata that are to change."""
        if self._strata_of(points)[~self.targets.chosen].any():
            points = points.where(self.targets.covers)
        self._stay(self.classes.strata - points.strata)
        self._decision.removed = _keys_of(points)

    def weigh(self, points: PointSet[B], weight: Callable[[B], Array]) -> None:
        """Multiply these points' weights by what the function gives. Where the table has no weights yet, all are 1.

        It changes only original rows. A new row has the weight that its seed had in the input.
        """
        if self._decision.weights is not None:
            raise ResampleError("A sampler can weigh rows only once. Join the sets with `union` first.")
        self._strata_of(points)
        self._decision.weights = RowValues(points, weight)

    def add_column(self, name: str, points: PointSet[B], value: Callable[[B], Array]) -> None:
        """Give these points their value in one of the sampler's ``added_columns``. Other rows have null there."""
        if name not in self._table.columns.request.added_columns:
            raise ResampleError(f"The sampler fills the column {name!r}, so it must list that in added_columns.")
        if name in self._decision.columns:
            raise ResampleError(f"A sampler can fill the column {name!r} only once. Join the sets with `union` first.")
        self._strata_of(points)
        self._decision.columns[name] = RowValues(points, value)

    def copy(self, seeds: PointSet | None = None, weight: Callable[[Any], Array] | None = None) -> None:
        """Add exact copies, until the targets are reached: of these seeds, or else of all the rows.

        Seeds are copied equally often, or in proportion to their `weight`.
        """
        if seeds is None and (self._table.excludes or weight):
            seeds = self.points(self.targets.classes)
        quotas = None if seeds is None else self._quotas(seeds, None, weight)
        counts = self.to_add if quotas is None else quotas.counts
        if counts.any():
            self._add(Copies(counts, None if seeds is None or quotas is None else (seeds, quotas)), counts)

    def interpolate(
        self,
        seeds: PointSet[B],
        k: int | None,
        *,
        weight: Callable[[B], Array] | None = None,
        reach: float | Callable[[B], Floats] = 1.0,
        pool: PointSet | None = None,
        within_class: bool = True,
        counts: Ints | None = None,
        metric: Metric | None = None,
    ) -> Quotas:
        """Add rows on the lines between these seeds and their k nearest, as SMOTE does.

        Each stratum that has a seed gets the rows that it still needs, or these `counts`. They are shared among its
        seeds equally, or in proportion to their `weight`. A new row goes a random part of the `reach`, which is a
        share of the way to its partner: one number, or a function that gives one for each seed of a batch. The partners
        are from the `pool`, which by default is all of the seed's class. With k as None, a partner is any other seed
        of that class.
        """
        counts = self.to_add if counts is None else counts
        quotas = self._quotas(seeds, counts * (seeds.strata > 1) if k is None else counts, weight)
        if not (new_rows := int(quotas.counts.sum())):
            return quotas
        growing = np.flatnonzero(quotas.counts.any(axis=0)).tolist()
        seeds = seeds.of_classes(growing)
        if k is None:
            partners, pairs, classes = self._any_others(seeds), len(seeds), growing
        else:
            if pool is None:
                pool = self.points(growing)
                self.warn_of_few_neighbors(k, quotas.counts > 0)
            busy, asking = int(np.minimum(quotas.counts, seeds.strata).sum()), seeds
            if 2 * busy < len(seeds):
                with self.stage("choosing the seeds"):
                    asking = seeds.where(lambda batch: quotas(batch) > 0, busy)
            voting = metric or self.metric()
            found = self.nearest(
                asking, pool, k, "partners", within_class=within_class, with_features=True, metric=voting, keep=True
            )
            partners = found.blocks.map(lambda hoods: Nearest(hoods, voting))
            pairs, classes = len(asking) * k, growing if within_class else list(pool.sizes)
        self._add(Synthesis(self._table, seeds, quotas, new_rows, partners, pairs, classes, reach), quotas.counts)
        return quotas

    def interpolate_among(
        self,
        found: Neighbors[B, Any],
        finish: Callable[[Lines[B]], Floats],
        *,
        radius: Callable[[B], Floats] | None = None,
        counts: Ints | None = None,
    ) -> Quotas:
        """As `interpolate`, between the queries of a search and their neighbours, with a last step of your own.

        Ask that search for ``with_features`` and to ``keep`` its answer. `finish` gives the new rows' features, and may
        set their `label_slots`, as long as each row stays in its class. A seed that picks a neighbour which is not
        nearer than its `radius` stays where it is.
        """
        seeds, metric = found.queries, self.metric()
        quotas = self._quotas(seeds, counts, None)
        if new_rows := int(quotas.counts.sum()):
            partners = found.blocks.map(lambda hoods: Nearest(hoods, metric, radius))
            pairs, classes = len(seeds) * found.k, sorted({*seeds.sizes, *found.pool.sizes})
            self._add(
                Synthesis(self._table, seeds, quotas, new_rows, partners, pairs, classes, finish=finish), quotas.counts
            )
        return quotas

    def synthesize(
        self, seeds: PointSet[B], make: Callable[[B, Ints], Floats], weight: Callable[[B], Array] | None = None
    ) -> None:
        """Add rows with features of your own making, which are shared among the seeds as in `interpolate`.

        `make` gets a batch with a copy of the seed for each new row, and a key for each new row's random draws. It
        gives their features. Categories and missing cells stay the seed's, and numbers are fitted to their types.
        """
        quotas = self._quotas(seeds, None, weight)
        if new_rows := int(quotas.counts.sum()):
            partners: Stream[Partners] = seeds.stream().map(lambda batch: Made(batch, make))
            synthesis = Synthesis(self._table, seeds, quotas, new_rows, partners, 2 * len(seeds), (), reach=None)
            self._add(synthesis, quotas.counts)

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

    @property
    def _final(self) -> Ints:
        if (self.targets.final == UNKNOWN).any():
            raise ResampleError("A Cleaner has no counts to reach. Make the sampler an OverSampler or an UnderSampler.")
        return self.targets.final

    def _order(self, points: PointSet, value: Any, by: Any, purpose: str) -> Order:
        classes = points.grid[1]
        return Order(by or (lambda batch: batch.stratum(classes)), value, self.salt(purpose))

    def _strata_of(self, points: PointSet) -> Ints:
        if (np.diff(points.held.key) == 0).any():
            raise ResampleError(
                "The sampler gives a point more than once. A function may drop points, but not repeat them."
            )
        return points.strata

    def _stay(self, rows: Ints) -> None:
        decision = self._decision
        if decision.kept is not None or decision.removed is not None or decision.is_random:
            raise ResampleError("A sampler can keep or remove rows only once. Join the sets with `union` first.")
        decision.staying = np.where(self.targets.chosen, rows, self.classes.strata)

    def _quotas(self, seeds: PointSet, counts: Ints | None, weight: Any) -> Quotas:
        self._strata_of(seeds)
        return Quotas.of(seeds, self.to_add if counts is None else counts, weight, self.salt("quotas"))

    def _add(self, new: Synthesis | Copies, counts: Ints) -> None:
        groups, classes = self.classes.strata.shape  # the seeds' groups may be subdivided
        counts = counts.reshape(groups, -1, classes).sum(axis=1)
        if isinstance(new, Synthesis) and new.only_copies:
            self.warn(
                "Every feature is a category, a flag or fixed, so the new rows are copies of their seeds. For other "
                'combinations of categories, use SMOTEN or new_categories="vote".'
            )
        if isinstance(new, Synthesis) and self._decision.added[counts > 0].any():  # or it would repeat those rows
            new = replace(new, purpose=f"lines {len(self._decision.new)}")
        self._decision.added = self._decision.added + counts
        self._decision.new.append(new)

    def _any_others(self, seeds: PointSet) -> Stream[Partners]:
        """The seeds are divided at random into small buckets, so any other of a bucket is any other of them all."""
        sizes, classes = seeds.strata.ravel(), seeds.grid[1]
        counts = np.minimum(sizes * seeds.shape.bytes // _PARTNERS_BYTES, sizes // _FEWEST_PARTNERS)
        division = Division(np.maximum(counts, 1), self.salt("hands"))
        # The result holds the buckets of every class, so all of them count against the copy bound.
        at_most = len(self.points(self.targets.classes))
        received = self.in_buckets(
            seeds, lambda batch: [Bucketed(batch, division.home(batch.key, batch.stratum(classes)))], at_most
        )
        return received.map(AnyOther.of)


def _keys_of(points: PointSet) -> PointSet:
    """In one narrow piece, since the user's action reads them, and checks each piece."""
    if all(part.stored and not points.shape.slots for part in points.parts) and len(points.parts) < 2:
        return points
    return points.derive(points.stream().map(Batch.bare), points.shape.empty.bare())
