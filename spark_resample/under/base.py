"""What the undersamplers share. Each only gives a rule for the rows that stay, or for those that go."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from spark_resample.base import arguments as check
from spark_resample.base.arguments import Argument
from spark_resample.base.constructor import with_constructor
from spark_resample.base.sampler import ReachesCounts, UsesFeatures, UsesNeighbors
from spark_resample.base.strategy import Classes
from spark_resample.frames.output.delivery import Delivery, deliver_unchanged
from spark_resample.frames.output.key_set import KeySet
from spark_resample.frames.reading.table import Table
from spark_resample.frames.transport.point_set import PointSet
from spark_resample.kernels.distance.metric import Metric
from spark_resample.kernels.rows.sparse import SKETCH_DIMENSIONS
from spark_resample.neighbors.search import NeighborSearch


@with_constructor
class UnderSampler(ReachesCounts):
    """One that cuts classes to a count."""

    sampling_strategy: Argument[str | float | Mapping[Any, int] | Callable[[dict[Any, int]], Mapping[Any, int]]] = (
        Argument(
            check.counts_strategy(barred="minority"),
            "The classes to cut, a minority/majority ratio, or final counts by class.",
            default="auto",
        )
    )

    def _targets(self, classes: Classes) -> dict[int, int]:
        return classes.shrunk(self._get(self.sampling_strategy), self._get(self.sampling_rate))


@with_constructor
class Selector(UnderSampler, UsesFeatures):
    """One that chooses by the features. Invalid rows that take no part all stay."""

    def _reachable(self, table: Table, targets: Any) -> dict[int, int]:
        reachable = {}
        for label, target in targets.items():
            invalid, name = table.counts[label] - table.valid_counts[label], table.labels[label]
            reachable[label], remedy = max(target, invalid), 'Set handle_invalid to "keep" or "skip".'
            if invalid > target:
                table.journal.warn(
                    f"Class {name!r} keeps {invalid - target:,} rows more than its target of {target:,}, "
                    f"because its {invalid:,} invalid rows all stay. {remedy}"
                )
            elif 2 * invalid > target:
                table.journal.warn(
                    f"Only {target - invalid:,} of the {target:,} rows that class {name!r} keeps are chosen, "
                    f"because its {invalid:,} invalid rows all stay. {remedy}"
                )
        return reachable


def flat_metric(table: Table, points: PointSet, scaling: str | None = None) -> Metric:
    """For a sampler that fits a model on `Metric.flatten`."""
    for col in table.layout.sparse:
        table.journal.warn(
            f"The feature {col.name!r} is too long for a dense model, which sees a random projection of it to "
            f"{SKETCH_DIMENSIONS} dimensions. The rows that are kept are unchanged."
        )
    return table.metric(points, scaling)


def valid_rows_to_keep(table: Table, targets: Mapping[int, int]) -> dict[int, int]:
    return {label: target - table.counts[label] + table.valid_counts[label] for label, target in targets.items()}


@with_constructor
class Cleaner(UsesNeighbors):
    """One that removes the rows that break a rule, however many they are."""

    sampling_strategy: Argument[str | Sequence[Any]] = Argument(
        check.classes_strategy, "The classes to clean, by name or as a list.", default="auto"
    )

    @abstractmethod
    def _doomed(self, points: PointSet, search: NeighborSearch, classes: Collection[int]) -> PointSet:
        """The rows that go, without their slots."""

    def _targets(self, classes: Classes) -> dict[int, None]:
        return dict.fromkeys(classes.cleaned(self._get(self.sampling_strategy)))

    def _resample(self, table: Table, targets: Mapping[int, None]) -> tuple[Delivery, Mapping[int, int]]:
        points = table.points(table.classes)
        classes = [label for label in targets if label in points.sizes]
        if not classes or len(points.sizes) < 2:
            table.journal.warn("No row was removed: too few classes have rows with valid features.")
            return deliver_unchanged(table), {}
        table.find_keys(table.classes)
        doomed = self._doomed(points, self._search(table, points), classes)
        after = {label: table.counts[label] - gone for label, gone in doomed.sizes.items()}
        for label in (label for label, count in after.items() if not count):
            table.journal.warn(f"Every row of class {table.labels[label]!r} was removed.")
        if not after:
            table.journal.warn(f"No row was removed: none meets the rule of {type(self).__name__}.")
            return deliver_unchanged(table), after
        return KeySet.of(doomed).removed_from(table, [doomed]), after


def warn_of_few_neighbors(search: NeighborSearch, points: PointSet, k: int) -> None:
    if len(points) <= k:
        search.table.journal.warn(
            f"The table has only {len(points)} usable rows, so each has {len(points) - 1} neighbours instead of {k}."
        )
