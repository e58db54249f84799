"""Gaussian noise, in proportion to how much each feature varies in a seed's stratum."""

from dataclasses import dataclass

import numpy as np

from spark_resample._kernels.rows.draws import draw
from spark_resample.base import Batch, Context, Floats, Ints, PointSet, SampledBuckets, is_missing, normal


@dataclass(frozen=True)
class Blurred(Batch):
    bandwidth: Floats  # the deviation of each feature's noise


def blurred(context: Context, seeds: PointSet, slots: Ints, factors: Floats) -> PointSet[Blurred]:
    """The seeds of the strata that are to change. A slot's bandwidth is its deviation times their factor."""
    sizes, sampled = seeds.strata * context.targets.chosen, context.largest_sample(seeds.shape.bytes)
    context.details["deviations"] = {"sample_rows": sampled, "is_sampled": bool(sizes.max() > sampled)}

    def with_bandwidths(part: SampledBuckets) -> Blurred:
        sample = part.points.features[part.is_sampled]
        bandwidth = np.zeros((len(part.sets), sample.shape[1]))
        bandwidth[:, slots] = (
            deviations(sample[:, slots], part.bucket[part.is_sampled]) * factors.flat[part.sets][:, None]
        )
        return Blurred(*part.points.core, bandwidth=bandwidth[part.bucket])[part.is_home]

    parts = context.in_sampled_buckets(
        seeds, lambda batch: batch.stratum(sizes.shape[1]), sizes.ravel(), sampled, "hands"
    )
    return seeds.derive(parts.map(with_bandwidths), Blurred(*seeds.shape.empty.core, seeds.shape.empty.features))


def noise(seeds: Blurred, keys: Ints) -> Floats:
    return normal(keys[:, None], draw(np.arange(seeds.features.shape[1]), 0)) * seeds.bandwidth


def deviations(x: Floats, owner: Ints) -> Floats:
    """By owner, which rises from 0, and by column: those of the cells that aren't missing."""
    found = np.zeros((owner[-1] + 1, x.shape[1]))
    for column, values in enumerate(x.T):
        is_known = ~is_missing(values)
        values, at = values[is_known], owner[is_known]
        rows = np.maximum(np.bincount(at, None, len(found)), 1)
        means = np.bincount(at, values, len(found)) / rows
        found[:, column] = np.sqrt(np.bincount(at, np.square(values - means[at]), len(found)) / rows)
    return found
