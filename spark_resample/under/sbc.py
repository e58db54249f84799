"""Undersampling based on clustering."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from spark_resample import limits
from spark_resample.base import arguments as check
from spark_resample.base.arguments import Argument
from spark_resample.base.constructor import with_constructor
from spark_resample.base.sampler import MeasuresDistances
from spark_resample.base.strategy import Classes
from spark_resample.clustering.kmeans import fit_kmeans
from spark_resample.errors import ResampleError
from spark_resample.frames.output.delivery import Delivery, deliver_unchanged
from spark_resample.frames.output.key_set import KeySet
from spark_resample.frames.output.selection import find_point_cutoffs
from spark_resample.frames.reading.table import Table
from spark_resample.frames.transport.point_set import PointSet
from spark_resample.kernels.generation.quotas import capped_shares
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

    def _foresee(self, classes: Classes, targets: Mapping[int, int]) -> dict[str, Any]:
        if len(targets) * self._get(self.n_clusters) > limits.MAX_CLUSTER_GROUPS:
            raise ResampleError(
                f"n_clusters times the {len(targets):,} classes to cut is past the limit of "
                f"{limits.MAX_CLUSTER_GROUPS:,}. Use fewer clusters."
            )
        return {}

    def _resample(self, table: Table, targets: Mapping[int, int]) -> tuple[Delivery, Mapping[int, int]]:
        wanted = valid_rows_to_keep(table, targets)
        if not any(table.valid_counts[label] for label in targets):
            return deliver_unchanged(table), targets
        members, k = self._cluster(table, list(targets))
        sizes = np.zeros((len(targets) + 1, k), dtype=np.int64)  # the last row is all the other classes
        for (_, group), count in members.counts.items():
            sizes[divmod(group, k)] += count
        quotas, listed = {}, []
        for position, label in enumerate(targets):
            majority, minority = sizes[position].tolist(), (sizes.sum(axis=0) - sizes[position]).tolist()
            ratios = [Fraction(own, max(other, 1)) for own, other in zip(majority, minority, strict=True)]
            for i, kept in enumerate(capped_shares(ratios, majority, wanted[label], table.salt("quotas"))):
                quotas[position * k + i] = majority[i], kept
                listed.append((label, {"cluster": i, "majority": majority[i], "minority": minority[i], "kept": kept}))
        table.journal.details["clusters"] = table.by_label(listed)
        with table.journal.stage("choosing the rows"):
            salt = table.salt("kept")
            cutoffs = find_point_cutoffs(members, lambda rows: rows.score, quotas, salt)
            cutoff_of = np.array([cutoffs.get(group, LOWEST) for group in range(sizes.size)])
            chosen = members.where(lambda rows: draw(rows.key, salt) <= cutoff_of[rows.score], sum(wanted.values()))
        return KeySet.of(chosen).kept_in(table, targets, [chosen]), targets

    def _cluster(self, table: Table, classes: list[int]) -> tuple[PointSet, int]:
        """The valid rows without their slots, with a score that numbers their (class, cluster); and the clusters."""
        points = table.points(table.classes)
        with table.journal.stage("reading the features"):
            points = points.staged()
        metric, asked = flat_metric(table, points), self._get(self.n_clusters)
        with table.journal.stage("clustering"):
            clustering = fit_kmeans(points, metric, asked, table.salt("clusters"))
        k = len(clustering.centres)
        table.journal.details["k_means"] = {"steps": clustering.steps, "converged": clustering.converged}
        if k < asked:
            table.journal.warn(
                f"The starting sample has too few distinct rows for {asked:,} clusters, so {k:,} were used."
            )
        position = np.full(len(table.labels), len(classes))
        position[classes] = np.arange(len(classes))

        def member(rows: Points) -> Points:
            return rows.without_slots().scored(position[rows.label] * k + clustering.cluster_of(rows))

        with table.journal.stage("assigning the clusters"):
            blocks = points.stream(table.run.tasks_for(len(points.held) * clustering.centres.size))
            return PointSet.gather(blocks.map(member), NO_SLOTS, len(points)), k
