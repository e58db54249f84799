"""SMOGN."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from spark_resample._kernels.distance.metric import Metric
from spark_resample._kernels.rows.arrays import by_value
from spark_resample.base import (
    Argument,
    Batch,
    Classes,
    Context,
    Floats,
    Lines,
    Neighborhoods,
    OverSampler,
    PointSet,
    Targets,
    UsesNeighbors,
    UsesRelevance,
    check,
    common,
    is_missing,
)
from spark_resample.errors import ResampleError
from spark_resample.over_sampling._noise import Blurred, blurred, noise

_SAMPLE_ROWS = 100  # of each stratum, to which a seed's median distance is taken


@dataclass(frozen=True)
class Seeds(Blurred):
    safe_distance: Floats


class SMOGN(UsesRelevance, UsesNeighbors, OverSampler):
    """For regression: add rows to the rare ranges of a continuous label, between near rows or else with noise.

    References
    ----------
    Branco, Torgo and Ribeiro, "SMOGN: a Pre-processing Approach for Imbalanced Regression", 2017.

    Examples
    --------
    >>> df = spark.range(1, 101).selectExpr("double(id) x", "100 / id label")
    >>> report = SMOGN().run(df).report
    >>> report.before, report.after
    ({'high': 21, 'normal': 79}, {'high': 79, 'normal': 79})
    """

    k_neighbors: Argument[int] = Argument(
        check.neighbor_count, "A new row heads for one of this many nearest rows of its seed's range.", default=5
    )
    perturbation: Argument[float] = Argument(
        check.number(0),
        "The most noise, in standard deviations, that a new row gets if that neighbour is too far away to head for.",
        default=0.02,
    )
    undersample: Argument[bool] = Argument(
        check.flag,
        "Also remove random rows of the normal ranges, so that the table keeps about its size.",
        default=False,
    )
    fixed_cols: Argument[common.ColumnNames] = common.fixed_cols
    new_categories: Argument[common.NewCategories] = common.new_categories

    @property
    def removes_rows(self) -> bool:
        return self.get(self.undersample) or super().removes_rows

    def check_arguments(self) -> None:
        super().check_arguments()
        strategy = self.get(self.sampling_strategy)
        is_ratio = (strategy == "auto" or isinstance(strategy, float)) and not self.get(self.sampling_rate)
        if self.get(self.undersample) and not is_ratio:
            raise ResampleError("undersample sets the counts of all the ranges. Give sampling_strategy as a ratio.")

    def targets_for(self, classes: Classes) -> Targets:
        if self.get(self.undersample):
            return classes.evened(self.getOrDefault("sampling_strategy"))
        return super().targets_for(classes)

    def classes_read(self, classes: Classes, targets: Targets) -> Collection[int]:
        return targets.classes

    def resample(self, context: Context) -> None:
        k, perturbation = self.get(self.k_neighbors), self.get(self.perturbation)
        if self.get(self.undersample):
            context.keep_at_random()
        if not (is_growing := context.to_add > 0).any():
            return
        rare = context.points(np.flatnonzero(is_growing.any(axis=0)).tolist())
        context.warn_of_few_neighbors(k, is_growing)
        if rare.shape.is_sparse:
            context.warn("A long sparse vector takes no noise, so a new row with no near partner has its seed's.")
        seeds = _seeds(context, rare)
        found = context.nearest(seeds, rare, k, "partners", within_class=True, with_features=True, keep=True)
        metric, (label,), (lowest, highest) = context.metric(), context.label_slots, _extremes(rare)

        def finish(lines: Lines[Seeds]) -> Floats:
            features, is_noisy = lines.rows.features.copy(), ~lines.has_partner
            features[:, label] = _weighted_label(lines, metric, label)
            noisy = lines.hoods.queries[is_noisy]
            amount = np.minimum(noisy.safe_distance, perturbation)[:, None]
            # A zero stays, or a sparse vector would fill in.
            moved = features[is_noisy] + amount * noise(noisy, lines.keys[is_noisy]) * (noisy.features != 0)
            features[is_noisy] = np.clip(moved, lowest[noisy.label], highest[noisy.label])
            return features

        context.interpolate_among(found, finish, radius=lambda batch: batch.safe_distance)


def _seeds(context: Context, rare: PointSet) -> PointSet[Seeds]:
    slots = np.append(context.continuous_slots, context.label_slots)
    seeds = blurred(context, rare, slots, np.ones(rare.grid))
    sizes, nearer_half = np.minimum(rare.strata, _SAMPLE_ROWS), _SAMPLE_ROWS // 2 + 1
    is_sampled = context.cutoffs(rare, sizes, purpose="median")
    sample = rare.where(is_sampled, int(sizes.sum()))
    found = context.nearest(seeds, sample, nearer_half, "the median distances", within_class=True, exact=True)

    def with_safe_distance(hoods: Neighborhoods[Blurred, Batch]) -> Seeds:
        queries = hoods.queries
        others = sizes[queries.group, queries.label] - is_sampled(queries)
        middle = np.take_along_axis(hoods.distance, np.column_stack([np.maximum(others - 1, 0) // 2, others // 2]), 1)
        median = np.where(others > 0, np.sqrt(middle).mean(axis=1), 0)
        return Seeds(*queries.core, bandwidth=queries.bandwidth, safe_distance=median / 2)

    return found.map(with_safe_distance)


def _weighted_label(lines: Lines[Seeds], metric: Metric, label: int) -> Floats:
    """The parents' labels, each weighted by the inverse of its distance from the new row."""
    seeds, partners = lines.hoods.queries, lines.partners
    from_seed, from_partner = metric.between(lines.rows, seeds), metric.between(lines.rows, partners)
    share = np.divide(from_seed, from_seed + from_partner, out=lines.step.copy(), where=from_seed + from_partner > 0)
    ends = seeds.features[:, label], partners.features[:, label]
    return np.clip(ends[0] + share * (ends[1] - ends[0]), np.minimum(*ends), np.maximum(*ends))


def _extremes(points: PointSet) -> tuple[Floats, Floats]:
    """By class and slot. Noise stays between them, so that a new row is in its range, and no amount turns negative."""
    none = np.full((2, points.grid[1], points.shape.slots), -np.inf)

    def of_batch(batch: Batch) -> Floats:
        found = none.copy()
        for label, rows in by_value(batch.label):
            x = batch.features[rows]
            found[:, label] = [signed.max(axis=0, where=~is_missing(x), initial=-np.inf) for signed in (-x, x)]
        return found

    negated_lowest, highest = points.stream().map(of_batch).reduce(np.maximum, none.nbytes)
    return -negated_lowest, highest
