"""What a sampler is written against: a workspace, and the decision of which rows stay, go and are added."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from spark_resample._engine.output.decision import Copies, Decision, RowValues
from spark_resample._engine.output.quotas import Quotas
from spark_resample._engine.output.synthesis import Synthesis
from spark_resample._engine.reading.opening import Needs
from spark_resample._engine.reading.table import Table
from spark_resample._engine.transport.point_set import PointSet
from spark_resample._engine.transport.streams import Stream
from spark_resample._kernels import limits
from spark_resample._kernels.distance.metric import Metric
from spark_resample._kernels.generation.interpolation import Lines
from spark_resample._kernels.generation.partners import AnyOther, Made, Nearest, Partners
from spark_resample._kernels.hashing.options import LSH
from spark_resample._kernels.rows.arrays import Array, Floats, Ints
from spark_resample._kernels.rows.batch import B, Batch
from spark_resample._kernels.rows.buckets import Bucketed, Division
from spark_resample._neighbors.search import Neighbors
from spark_resample.base._strategy import UNKNOWN, Targets
from spark_resample.base._workspace import Workspace
from spark_resample.errors import ResampleError

_PARTNERS_BYTES = limits.MIB  # of the bucket from which a seed picks any other
_FEWEST_PARTNERS = 256


class Context(Workspace):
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
        super().__init__(table, targets, needs, method)
        self._decision = Decision.of_no_change(table, targets.chosen)

    @property
    def to_keep(self) -> Ints:
        """By stratum, the points that an undersampler is to keep. It is 0 for a stratum that doesn't change."""
        strata, valid = self.classes.strata, self.classes.valid_strata
        return np.clip(self._final - strata + valid, 0, valid) * self.targets.chosen

    @property
    def to_add(self) -> Ints:
        """By stratum, the new rows that are still needed."""
        return np.maximum(self._final - self._decision.after, 0) * self.targets.chosen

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

    @property
    def _final(self) -> Ints:
        if (self.targets.final == UNKNOWN).any():
            raise ResampleError("A Cleaner has no counts to reach. Make the sampler an OverSampler or an UnderSampler.")
        return self.targets.final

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
        if isinstance(new, Synthesis) and not self._table.layout.features:
            raise ResampleError("The sampler reads no features, so it can only copy rows. Add the base UsesFeatures.")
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
