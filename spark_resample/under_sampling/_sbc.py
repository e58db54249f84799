"""Undersampling based on clustering."""

from fractions import Fraction
from typing import Any

import numpy as np

from spark_resample._kernels import limits
from spark_resample._kernels.generation.quotas import capped_shares
from spark_resample.base import (
    Argument,
    Classes,
    Clustered,
    Context,
    Ints,
    Targets,
    UnderSampler,
    UsesFeatures,
    check,
    check_cluster_count,
    common,
)


class SBC(UsesFeatures, UnderSampler):
    """Keep majority rows from each K-means cluster, the more the fewer minority rows it has.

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
        check.whole(1, limits.MAX_CLUSTERS), "The clusters that the whole table is divided into.", default=8
    )
    scaling: Argument[common.Scaling] = common.scaling
    metric: Argument[common.Distance] = common.metric

    def preview(self, classes: Classes, targets: Targets) -> dict[str, Any]:
        check_cluster_count(self.get(self.n_clusters), targets.chosen, classes.is_grouped)
        return {}

    def resample(self, context: Context) -> None:
        members, sizes = context.clusters(self.get(self.n_clusters))
        chosen, clusters = context.targets.chosen, sizes.shape[2]
        majority, minority = sizes[chosen], (sizes.sum(axis=1, keepdims=True) - sizes)[chosen]
        kept = _quotas(majority, minority, context.to_keep[chosen], context.salt("quotas"))
        if not context.classes.is_grouped:
            figures = {"majority": majority, "minority": minority, "kept": kept}
            context.details["clusters"] = context.by_label(
                (label, {"cluster": cluster} | {name: int(rows[at, cluster]) for name, rows in figures.items()})
                for at, label in enumerate(context.targets.classes)
                for cluster in range(clusters)
            )
        firsts = np.where(chosen, np.cumsum(chosen).reshape(chosen.shape) - 1, -1) * clusters

        def quota_number(batch: Clustered) -> Ints:
            return np.maximum(firsts[batch.group, batch.label] + batch.cluster, -1)

        context.keep(context.lowest(members, kept, by=quota_number))


def _quotas(majority: Ints, minority: Ints, wanted: Ints, salt: int) -> Ints:
    """The rows to keep, like the first two by stratum and cluster."""
    strata = zip(majority.tolist(), np.maximum(minority, 1).tolist(), wanted.tolist(), strict=True)
    return np.array(
        [capped_shares(list(map(Fraction, rows, others)), rows, total, salt) for rows, others, total in strata]
    )
