"""Undersampling based on clustering."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from spark_resample import limits
from spark_resample.base import arguments as check
from spark_resample.base.arguments import Argument
from spark_resample.base.constructor import with_constructor
from spark_resample.base.sampler import MeasuresDistances
from spark_resample.base.strategy import Classes, Targets
from spark_resample.clustering.kmeans import fit_kmeans
from spark_resample.clustering.within_groups import cluster_groups
from spark_resample.errors import ResampleError
from spark_resample.frames.output.delivery import Delivery, deliver_unchanged
from spark_resample.frames.output.key_set import KeySet
from spark_resample.frames.output.selection import find_point_cutoffs
from spark_resample.frames.reading.table import Table
from spark_resample.frames.transport.point_set import PointSet
from spark_resample.kernels.distance.metric import Metric
from spark_resample.kernels.generation.quotas import capped_shares
from spark_resample.kernels.rows.arrays import Ints, Mask
from spark_resample.kernels.rows.draws import LOWEST, draw
from spark_resample.kernels.rows.points import NO_SLOTS, Points
from spark_resample.under.base import Selector, flat_metric, valid_rows_to_keep


@with_constructor
class SBC(Selector, MeasuresDistances):
    """Keep majority rows from each K-means cluster, the more the fewer minority rows it has.

    Parameters
    ----------
    n_clusters : int, default=8
        The clusters that the whole table is divided into.

    The other arguments are common to the samplers: see docs/arguments.md.

    References
    ----------
    Yen and Lee, "Cluster-based Under-sampling Approaches for Imbalanced Data Distributions", 2009.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id * id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> SBC(n_clusters=3, sampling_rate=2).run(df).report.after
    {0: 40, 1: 20}
    """

    n_clusters: Argument[int] = Argument(
        check.whole(1, limits.MAX_CLUSTERS), "The clusters that the table is divided into.", default=8
    )

    def _foresee(self, classes: Classes, targets: Targets) -> dict[str, Any]:
        if classes.is_grouped:
            count, what, limit = classes.strata.size, "pairs of a group and a class", limits.MAX_GROUPED_CLUSTER_QUOTAS
        else:
            count, what, limit = len(targets.classes), "classes to cut", limits.MAX_CLUSTER_QUOTAS
        if count * self._get(self.n_clusters) > limit:
            raise ResampleError(
                f"n_clusters times the {count:,} {what} is past the limit of {limit:,}. Use fewer clusters."
            )
        return {}

    def _resample(self, table: Table, targets: Targets) -> tuple[Delivery, Ints]:
        if not table.valid_strata[targets.chosen].any():
            return deliver_unchanged(table), targets.final
        members, k = self._cluster(table, targets)
        sizes, found = np.zeros((*table.strata.shape, k), dtype=np.int64), members.histogram
        sizes[found.group, found.label, found.score] = found.rows
        majority, minority = sizes[targets.chosen], (sizes.sum(axis=1, keepdims=True) - sizes)[targets.chosen]
        kept = _quotas(majority, minority, valid_rows_to_keep(table, targets)[targets.chosen], table.salt("quotas"))
        if not table.is_grouped:
            figures = {"majority": majority, "minority": minority, "kept": kept}
            table.journal.details["clusters"] = table.by_label(
                (label, {"cluster": i} | {name: int(own[at, i]) for name, own in figures.items()})
                for at, label in enumerate(targets.classes)
                for i in range(k)
            )
        with table.journal.stage("choosing the rows"):
            chosen = _drawn(table, members, targets.chosen, majority, kept)
        return KeySet.of(chosen).kept_in(table, targets.chosen, [chosen]), targets.final

    def _cluster(self, table: Table, targets: Targets) -> tuple[PointSet, int]:
        """The valid rows without their slots, with their cluster as their score; and the most clusters in a group."""
        points = table.points(table.classes)
        with table.journal.stage("reading the features"):
            points = points.staged()
        metric, asked = flat_metric(table, points), self._get(self.n_clusters)
        if not table.is_grouped:
            return _cluster_table(table, points, metric, asked)
        sizes = table.valid_strata.sum(axis=1) * targets.chosen.any(axis=1)
        with table.journal.stage("clustering"):
            members, fitted = cluster_groups(points, sizes, metric, asked, table.salt("clusters"))
        table.journal.details["k_means"] = {"sample_rows": fitted, "sampled_groups": int((sizes > fitted).sum())}
        return members, asked


def _cluster_table(table: Table, points: PointSet, metric: Metric, asked: int) -> tuple[PointSet, int]:
    with table.journal.stage("clustering"):
        clustering = fit_kmeans(points, metric, asked, table.salt("clusters"))
    k = len(clustering.centres)
    table.journal.details["k_means"] = {"steps": clustering.steps, "converged": clustering.converged}
    if k < asked:
        table.journal.warn(f"The starting sample has too few distinct rows for {asked:,} clusters, so {k:,} were used.")
    with table.journal.stage("assigning the clusters"):
        blocks = points.stream(table.run.tasks_for(len(points.held) * clustering.centres.size))
        members = blocks.map(lambda rows: rows.without_slots().scored(clustering.cluster_of(rows)))
        return PointSet.gather(members, NO_SLOTS, len(points)), k


def _quotas(majority: Ints, minority: Ints, wanted: Ints, salt: int) -> Ints:
    """The rows to keep, like the first two by stratum and cluster."""
    strata = zip(majority.tolist(), np.maximum(minority, 1).tolist(), wanted.tolist(), strict=True)
    return np.array(
        [capped_shares(list(map(Fraction, own, others)), own, total, salt) for own, others, total in strata]
    )


def _drawn(table: Table, members: PointSet, strata: Mask, sizes: Ints, wanted: Ints) -> PointSet:
    """So many random rows of each cluster of these strata."""
    salt, k = table.salt("kept"), sizes.shape[1]
    firsts = np.where(strata, np.cumsum(strata).reshape(strata.shape) - 1, -1) * k

    def contest_of(rows: Points) -> Ints:
        return np.maximum(firsts[rows.group, rows.label] + rows.score, -1)

    cutoffs = np.append(find_point_cutoffs(table, members, contest_of, sizes.ravel(), wanted.ravel(), salt), LOWEST)
    return members.where(lambda rows: draw(rows.key, salt) <= cutoffs[contest_of(rows)], int(wanted.sum()))
