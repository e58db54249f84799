"""One-sided selection."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from spark_resample.base import Argument, Batch, Cleaner, Context, Mask, Neighborhoods, PointSet, UsesNeighbors, check
from spark_resample.under_sampling._tomek_links import link_ends

_SAMPLED_ROWS_PER_SEED = 100
_FIRST_RIVALS = 256


class OneSidedSelection(UsesNeighbors, Cleaner):
    """Remove the majority rows that a few random ones can stand for, then the Tomek links.

    It cleans; it doesn't balance.

    References
    ----------
    Kubat and Matwin, "Addressing the Curse of Imbalanced Training Sets: One-Sided Selection", 1997.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id * id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> OneSidedSelection().run(df).report.after[0] < 80
    True
    """

    n_seeds_S: Argument[int] = Argument(
        check.whole(1), "How many random majority rows start the kept set. More of them remove more.", default=1
    )

    def resample(self, context: Context) -> None:
        points, classes = context.points().staged(), context.targets.classes
        redundant = reduce(PointSet.union, (self._redundant(context, points, label) for label in classes))
        kept = points.without(redundant)
        context.details["condensed"] = context.by_label(
            (label, {"kept": kept.sizes[label], "redundant": redundant.sizes[label]}) for label in classes
        )
        linked = link_ends(context, kept).of_classes(classes)
        if 2 * len(redundant) < len(points.of_classes(classes)):  # the fewer keys go into the result's plan
            context.remove(redundant.union(linked.map(Batch.bare)))
        else:
            context.keep(kept.of_classes(classes).without(linked))

    def _redundant(self, context: Context, points: PointSet, label: int) -> PointSet:
        """The rows of one class that are nearer to one of its seeds than to any row of another class."""
        asking, others = points.of_classes([label]), points.of_classes(points.sizes.keys() - {label})
        with context.stage("choosing the seeds"):
            seeds, is_seed = _choose(context, asking, min(self.get(self.n_seeds_S), len(asking)))
        is_targeted = context.targets.covers

        def near_a_seed(hoods: Neighborhoods) -> Batch:
            return hoods.queries[~hoods.other_class[:, 0] & ~is_seed(hoods.queries) & is_targeted(hoods.queries)]

        if len(seeds) <= _FIRST_RIVALS < len(others):  # nearly every row is nearer to one of even a few others
            few = others.holding(others.sample.uniform[:_FIRST_RIVALS].in_key_order())
            asking = context.nearest(asking, few.union(seeds), 1, "the rows near a seed", exact=True).map(near_a_seed)
        found = context.nearest(asking, others.union(seeds), 1, "the redundant rows")
        return found.map(lambda hoods: near_a_seed(hoods).bare())


def _choose(context: Context, points: PointSet, count: int) -> tuple[PointSet, Callable[[Batch], Mask]]:
    """So many random points of one class in each group, and a test for them."""
    wanted = np.minimum(points.strata, count)
    if not context.classes.is_grouped and count * _SAMPLED_ROWS_PER_SEED <= len(sample := points.sample.uniform):
        seeds = context.lowest(points.holding(sample.in_key_order()), wanted, purpose="seeds").fetched()  # with no scan
        keys = seeds.held.key
        return seeds, lambda batch: np.isin(batch.key, keys)
    is_seed = context.cutoffs(points, wanted, purpose="seeds")
    return points.where(is_seed, int(wanted.sum())), is_seed
