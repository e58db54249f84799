"""What the oversamplers share. Each only says which rows seed how often, and towards which."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from pyspark.sql import DataFrame

from spark_resample.base import arguments as check
from spark_resample.base.arguments import Argument
from spark_resample.base.constructor import with_constructor
from spark_resample.base.sampler import ReachesCounts, Targets, UsesNeighbors
from spark_resample.base.strategy import Classes
from spark_resample.errors import ResampleError
from spark_resample.frames.output.delivery import Delivery, deliver
from spark_resample.frames.output.new_ids import NewIds
from spark_resample.frames.output.selection import find_point_cutoffs
from spark_resample.frames.output.synthesis import Synthesis
from spark_resample.frames.reading.opening import Needs
from spark_resample.frames.reading.table import Table
from spark_resample.frames.transport.point_set import PointSet
from spark_resample.kernels.generation.interpolation import lots_of
from spark_resample.kernels.generation.partners import Nearest
from spark_resample.kernels.generation.quotas import Quotas, Shares
from spark_resample.kernels.rows.arrays import Ints, Mask
from spark_resample.kernels.search.neighborhoods import Neighborhoods
from spark_resample.neighbors.search import NeighborSearch


@with_constructor
class OverSampler(ReachesCounts):
    sampling_strategy: Argument[str | float | Mapping[Any, int] | Callable[[dict[Any, int]], Mapping[Any, int]]] = (
        Argument(
            check.counts_strategy(barred="majority"),
            "The classes to grow, a minority/majority ratio, or final counts by class.",
            default="auto",
        )
    )
    new_ids: Argument[Literal["null", "generate"]] = Argument(
        check.one_of("null", "generate"),
        "What new rows have in id_col: null, or generate for keys of their own.",
        default="null",
    )

    def _check_together(self) -> None:
        super()._check_together()
        if self._get(self.new_ids) == "generate" and not self._get(self.id_col):
            raise ResampleError('new_ids="generate" needs the table\'s key. Name it in id_col.')

    @property
    def _adds_rows(self) -> bool:
        return True

    def _targets(self, classes: Classes) -> dict[int, int]:
        return classes.grown(self._get(self.sampling_strategy), self._get(self.sampling_rate))


@with_constructor
class Interpolator(OverSampler, UsesNeighbors):
    """An oversampler whose new rows lie between a seed and a partner."""

    _looks_at_other_classes = True

    @abstractmethod
    def _new_rows(self, job: Oversampling) -> Iterator[DataFrame]: ...

    def _foresee(self, classes: Classes, targets: Mapping[int, int]) -> dict[str, int]:
        for label in targets:
            _check_seeds(classes.labels[label], classes.counts[label], "row")
            _check_seeds(classes.labels[label], classes.valid_counts[label], "row with valid features")
        return {}

    def _needs(self, classes: Classes, targets: Targets) -> Needs:
        return Needs(range(len(classes.labels)) if self._looks_at_other_classes else list(targets), list(targets))

    def _resample(self, table: Table, targets: Mapping[int, int]) -> tuple[Delivery, Mapping[int, int]]:
        points = table.points(self._needs(Classes.of(table), targets).searched)
        needed = {label: target - table.counts[label] for label, target in targets.items()}
        ids = NewIds.of(table, sum(needed.values()))
        with table.journal.stage("reading the features"):
            points = points.staged(targets)
        job = Oversampling(table, needed, points, self._search(table, points), ids)
        new = list(self._new_rows(job))
        return deliver(table, table.rows, new), targets


def _check_seeds(label: object, count: int, noun: str) -> None:
    if count < 2:
        raise ResampleError(
            f"Class {label!r} has {count} {noun}, and a new row needs two to lie between. Use "
            "RandomOverSampler, or leave the class out with a sampling_strategy dict."
        )


@dataclass(frozen=True)
class Oversampling:
    """The steps that the interpolating samplers are written in."""

    table: Table
    needed: Mapping[int, int]  # new rows by class
    points: PointSet
    search: NeighborSearch
    ids: NewIds | None

    @cached_property
    def minority(self) -> PointSet:
        """The valid rows of the classes that grow."""
        return self.points.of_classes(self.needed)

    def score(self, k: int, score_of: Callable[[Neighborhoods], Ints | Mask]) -> PointSet:
        """The minority rows, each with a score that follows from its k nearest in the whole table."""
        hoods = self.search.nearest(self.minority, self.points, k, "the class border")
        with self.table.journal.stage("finding the class border"):
            return self.minority.derive(hoods.map(lambda block: block.queries.scored(score_of(block))))

    def fall_back(self, served: Collection[int], k: int, reason: str) -> Iterator[DataFrame]:
        """Plain SMOTE for the classes in which no row qualified as a seed."""
        unserved = [label for label in self.needed if label not in served]
        for label in unserved:
            self.table.journal.warn(f"Class {self.table.labels[label]!r} has {reason}, so plain SMOTE was used.")
        if unserved:
            yield self.smote(self.points.of_classes(unserved), k)

    def smote(self, seeds: PointSet, k: int, by_score: bool = False) -> DataFrame:
        """New rows between the seeds and their k nearest of the same class."""
        for label in seeds.sizes:
            if (rows := self.points.sizes[label]) <= k:
                self.table.journal.warn(
                    f"Class {self.table.labels[label]!r} has only {rows} usable rows, so each has "
                    f"{rows - 1} neighbours instead of {k}."
                )
        return self.towards_nearest(seeds, self.minority, k, within_class=True, by_score=by_score)

    def towards_nearest(
        self, seeds: PointSet, pool: PointSet, k: int, *, within_class: bool, by_score: bool = False, reach: float = 1.0
    ) -> DataFrame:
        quotas, metric = self.quotas(seeds, by_score), self.search.metric
        new_rows = sum(self.needed[label] for label in seeds.sizes)
        synthesis = Synthesis(self.table, seeds, quotas, self.ids, list((seeds if within_class else pool).sizes), reach)
        if 2 * new_rows < len(seeds):
            with self.table.journal.stage("choosing the seeds"):
                seeds = seeds.where(lambda rows: quotas.of(rows) > 0, new_rows)
        hoods = self.search.nearest(
            seeds, pool, k, "partners", within_class=within_class, with_features=True, keep=True
        )
        lots = hoods.flat_map(lambda block: lots_of(Nearest(block, metric), quotas.of(block.queries)))
        return synthesis.rows(lots, new_rows, pairs=len(seeds) * k)

    def quotas(self, seeds: PointSet, by_score: bool = False) -> Quotas:
        """Each class's new rows, shared exactly among its seeds: evenly, or in proportion to their scores."""
        weights = {label: seeds.histogram(label) if by_score else {1: rows} for label, rows in seeds.sizes.items()}
        shares = {label: Shares.of(own, self.needed[label]) for label, own in weights.items()}
        undecided = Quotas(shares, {}, self.table.salt("quotas"), by_score)
        contests = {label: (share.candidates, share.winners) for label, share in shares.items() if share.winners}
        with self.table.journal.stage("choosing the seeds"):
            return replace(undecided, cutoffs=find_point_cutoffs(seeds, undecided.contest_of, contests, undecided.salt))
