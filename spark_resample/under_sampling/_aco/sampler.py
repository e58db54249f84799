"""Undersampling by ant colony optimisation."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from spark_resample._kernels import limits
from spark_resample._kernels.rows.batch import HEADER_BYTES
from spark_resample.base import (
    Argument,
    Classes,
    Context,
    Mask,
    PointSet,
    Targets,
    UnderSampler,
    UsesFeatures,
    check,
    common,
)
from spark_resample.base._inputs import like, of_labels, releasing, spark_frame
from spark_resample.errors import ResampleError
from spark_resample.under_sampling._aco.blocks import Allocation, Colonies, Voted
from spark_resample.under_sampling._aco.colony import Colony
from spark_resample.under_sampling._aco.voting import count_votes


class ACOSampling(UsesFeatures, UnderSampler):
    """Keep the majority rows that ant colonies most often find useful to a classifier.

    References
    ----------
    Yu, Ni and Zhao, "ACOSampling: An Ant Colony Optimization-based Undersampling Method for
    Classifying Imbalanced DNA Microarray Data", 2013.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> ACOSampling(n_splits=10).run(df).report.after
    {0: 20, 1: 20}
    """

    n_splits: Argument[int] = Argument(
        check.whole(1, limits.MAX_SPLITS),
        "Random halvings into a training and a validation part, counting each direction. It is rounded up to even.",
        default=100,
    )
    n_ants: Argument[int] = Argument(
        check.whole(1, limits.MAX_ANTS), "The subsets that a colony tries in each iteration.", default=50
    )
    n_iterations: Argument[int] = Argument(
        check.whole(1, limits.MAX_ITERATIONS), "The iterations of each colony.", default=50
    )
    evaporation: Argument[float] = Argument(
        check.number(0, 1), "The share of pheromone that is lost in each iteration.", default=0.2
    )
    pheromone_initial: Argument[float] = Argument(
        check.number(0, above=True), "The pheromone on every path at the start.", default=1.0
    )
    pheromone_bounds: Argument[tuple[float, float]] = Argument(
        check.bounds, "The least and the most pheromone on a path.", default=(0.5, 2.0)
    )
    fitness_weights: Argument[tuple[float, float, float]] = Argument(
        check.three_weights, "The weights of F-measure, G-mean and AUC.", default=(1 / 3, 1 / 3, 1 / 3)
    )
    estimator: Argument[Any] = Argument(
        check.optional(check.classifier_with("decision_function", "predict_proba", example="SVC()")),
        "A scikit-learn classifier, such as the paper's SVC. By default it is a fast least-squares SVM.",
        default=None,
    )
    max_rows_per_colony: Argument[int] = Argument(
        check.whole(100, limits.MAX_COLONY_ROWS),
        "A larger table is divided into blocks of this size, with a colony for each.",
        default=2000,
    )
    scaling: Argument[common.Scaling] = common.scaling

    def rank(self, df: DataFrame) -> DataFrame:
        """The majority rows, with their ``frequency`` in the best subsets and their ``rank`` in their class.

        The rows of rank up to n are those that the sampler keeps when it keeps n valid rows. Invalid rows that
        take no part have neither. The result's ``unpersist()`` releases what was staged.
        """
        arguments = {name: value for name, value in self.get_params().items() if hasattr(ACORanking, name)}
        result = ACORanking(**arguments).setParams(emit="all").run(spark_frame(df))
        majority = of_labels(
            result.data, self.get(self.label_col), [votes["label"] for votes in result.report.details["votes"]]
        )
        return releasing(like(df, majority), result.unpersist)

    def too_small(self, classes: Classes) -> tuple[Mask, str]:
        valid = classes.valid_strata
        is_thin = np.minimum(valid, valid.sum(axis=1, keepdims=True) - valid) < 2
        return is_thin | super().too_small(classes)[0], "it needs two usable rows, and two of the minority"

    def preview(self, classes: Classes, targets: Targets) -> dict[str, Any]:
        blocks = sum(int(self._allocation(classes, targets, label).blocks.sum()) for label in targets.classes)
        colonies = self._splits * blocks
        return {"colonies": colonies, "fits": colonies * self.get(self.n_ants) * self.get(self.n_iterations)}

    def resample(self, context: Context) -> None:
        context.keep(context.lowest(self._voted(context), context.to_keep, lambda batch: -batch.votes))

    @property
    def _splits(self) -> int:
        return (self.get(self.n_splits) + 1) // 2 * 2

    def _allocation(self, classes: Classes, targets: Targets, label: int) -> Allocation:
        chosen, max_rows = targets.chosen[:, label], self.get(self.max_rows_per_colony)
        valid, row_bytes = classes.valid_strata * chosen[:, None], HEADER_BYTES + 8 * classes.slots
        majority, others = valid[:, label], valid.sum(axis=1) - valid[:, label]
        if min(majority.sum(), others.sum()) < 2:
            raise ResampleError(
                f"Class {classes.labels[label]!r} has {majority.sum():,} usable rows and the rest of the table "
                f"{others.sum():,}, but each needs two to be split into a training and a validation part. "
                "Use RandomUnderSampler."
            )
        if min(max_rows, (majority + others).max()) * row_bytes > limits.MAX_COLONY_BYTES:
            raise ResampleError(
                f"With rows as large as {classes.slots:,} features, max_rows_per_colony can be at most "
                f"{limits.MAX_COLONY_BYTES // row_bytes:,}. Lower it."
            )
        return Allocation.of(majority, others, max_rows, row_bytes)

    def _voted(self, context: Context) -> PointSet[Voted]:
        points, estimator = context.points().staged(), self.get(self.estimator)
        colony, voted, figures = Colony(**{name: self.getOrDefault(name) for name in Colony.__annotations__}), [], []
        for label in context.targets.classes:
            encoder = context.encoder(one_hot=False, label=label, scaling="standard" if estimator is None else None)
            allocation = self._allocation(context.classes, context.targets, label)
            colonies = Colonies(label, allocation, colony, estimator, encoder, context.salt(f"colonies {label}"))
            with context.stage("running the colonies"):
                of_class, about = count_votes(context, points, colonies, self._splits)
            voted.append(of_class)
            figures.append((label, about))
        context.details["votes"] = context.by_label(figures)
        return reduce(PointSet.union, voted)


class ACORanking(ACOSampling):
    @property
    def added_columns(self) -> Mapping[str, type]:
        return {"frequency": int, "rank": int}

    def resample(self, context: Context) -> None:
        ranked = context.ranks(self._voted(context), lambda batch: -batch.votes)
        context.add_column("frequency", ranked, lambda batch: -batch.value)
        context.add_column("rank", ranked, lambda batch: batch.rank + 1)

    def targets_for(self, classes: Classes) -> Targets:
        is_majority = np.isin(range(len(classes.labels)), classes.named("not minority")) & (classes.valid_strata > 0)
        if not is_majority.any():
            raise ResampleError("No class is larger than the others, so there is no majority to rank.")
        if not (chosen := is_majority & ~np.asarray(classes.exempt)).any():
            raise ResampleError("Every group is too small to be ranked. Use coarser group_cols.")
        return Targets(chosen, classes.strata)
