"""MLSMOTE."""

import operator
from collections.abc import Collection
from typing import Any

import numpy as np

from spark_resample._kernels import limits
from spark_resample._kernels.generation.quotas import shared_out
from spark_resample.base import (
    Argument,
    Classes,
    Context,
    Floats,
    Ints,
    Lines,
    Mask,
    Neighborhoods,
    OverSampler,
    Targets,
    UsesNeighbors,
    UsesSeveralLabels,
    check,
    common,
)
from spark_resample.errors import ResampleError


class MLSMOTE(UsesSeveralLabels, UsesNeighbors, OverSampler):
    """For several 0/1 labels: add rows between near rows that share a rare label.

    References
    ----------
    Charte, Rivera, del Jesus and Herrera, "MLSMOTE: Approaching Imbalanced Multilabel Learning through Synthetic
    Instance Generation", 2015.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id) x", "id % 2 = 0 billing", "id < 10 outage")
    >>> MLSMOTE(label_col=["billing", "outage"]).fit_resample(df).where("outage").count()
    20
    """

    k_neighbors: Argument[int] = Argument(
        check.neighbor_count,
        "A new row heads for one of this many nearest rows with its rare label. They also vote on its other labels.",
        default=5,
    )
    sampling_strategy: Argument[common.Strategy] = Argument(
        check.counts_strategy(barred="majority"),
        "The target. With auto, each row seeds one new row for each rare label that it has. It can also be the ratio "
        "of the rows with a rare label to those without, or their final count, as in {rare: 5000}.",
        default="auto",
    )
    fixed_cols: Argument[common.ColumnNames] = common.fixed_cols
    new_categories: Argument[common.NewCategories] = common.new_categories

    @property
    def is_exact(self) -> bool:
        """The labels' counts are those of the whole table, and don't tell which rows have someone to head for."""
        all_take_part = not self.get(self.group_cols) and self.get(self.handle_invalid) in ("keep", "error")
        return all_take_part or not self._seeds_once

    @property
    def _seeds_once(self) -> bool:
        return self.get(self.sampling_strategy) == "auto" and not self.get(self.sampling_rate)

    def targets_for(self, classes: Classes) -> Targets:
        if not self._seeds_once:
            return super().targets_for(classes)
        if not self.is_exact:
            return classes.grown("auto", rate=1.0)
        return classes.grown({"rare": classes.counts[classes.index("rare")] + _rare_labels_held(classes)})

    def classes_read(self, classes: Classes, targets: Targets) -> Collection[int]:
        return targets.classes

    def preview(self, classes: Classes, targets: Targets) -> dict[str, Any]:
        if targets.classes != classes.named("minority"):
            raise ResampleError("Only the rows with a rare label can grow. Name only 'rare' in sampling_strategy.")
        if len(classes.strata) * sum(classes.label_counts.is_rare) > limits.MAX_STRATA:
            raise ResampleError(
                f"The groups times the rare labels are past the limit of {limits.MAX_STRATA:,}. Use coarser group_cols."
            )
        return super().preview(classes, targets)

    def resample(self, context: Context) -> None:
        k, labels, counted = self.get(self.k_neighbors), context.label_slots, context.classes.label_counts
        rare, is_chosen = labels[np.array(counted.is_rare)], context.targets.groups
        seeds = context.points(context.targets.classes).repeated(
            lambda batch: (batch.features[:, rare] == 1) & is_chosen[batch.group, None],
            parts=len(rare),
            at_most=_rare_labels_held(context.classes),
        )
        found = context.nearest(seeds, seeds, k, "partners", with_features=True, keep=True)

        def finish(lines: Lines) -> Floats:
            features = lines.rows.features.copy()
            features[:, labels] = _voted(lines.hoods, labels)
            return features

        quotas = context.interpolate_among(found, finish, counts=self._new_rows(context, seeds.strata))
        with context.stage("counting the new labels"):
            by_block = found.blocks.map(lambda hoods: quotas(hoods.queries) @ _voted(hoods, labels))
            added = sum(by_block.fold(operator.add, labels.nbytes), np.zeros_like(labels))
        for figures, rows in zip(context.details["labels"], added.tolist(), strict=True):
            figures["added"] = rows

    def _new_rows(self, context: Context, seeds: Ints) -> Ints:
        """By group and rare label, and by class, as the `seeds` are."""
        fewest = 1 if self.get(self.small_groups) == "repeat" else 2
        if lonely := np.count_nonzero((seeds > 0) & (seeds < fewest)):
            is_grouped = context.classes.is_grouped
            where = f" in its group, in {lonely:,} cases" * is_grouped
            problem = f"A rare label has only one usable row{where}, and a new row needs two."
            if is_grouped and self.get(self.small_groups) == "error":
                raise ResampleError(f'{problem} Use coarser group_cols, or set small_groups="skip".')
            context.warn(f"{problem} That row seeds nothing for it.")
        usable = seeds * (seeds >= fewest)
        if self._seeds_once:
            return usable
        (rare,), groups = context.targets.classes, len(context.to_add)
        group = np.repeat(np.arange(groups), len(seeds) // groups)
        wanted = context.to_add[:, rare] * usable.reshape(groups, -1).any(axis=1)
        usable[:, rare] = shared_out(wanted, group, usable[:, rare])
        return usable


def _rare_labels_held(classes: Classes) -> int:
    """By all the rows together."""
    return int(np.dot(classes.label_counts.rows, classes.label_counts.is_rare))


def _voted(hoods: Neighborhoods, labels: Ints) -> Mask:
    """By query and label, whether most of the query and its neighbours have it."""
    votes = hoods.queries.features[:, labels]
    for neighbor, is_found in zip(hoods.index.T, hoods.found.T, strict=True):
        votes[is_found] += hoods.pool.features[neighbor[is_found, None], labels]
    return 2 * votes > 1 + hoods.found.sum(axis=1, keepdims=True)
