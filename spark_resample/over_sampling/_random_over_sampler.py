"""Random oversampling."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from spark_resample.base import (
    Argument,
    Classes,
    Context,
    Floats,
    Ints,
    Mask,
    OverSampler,
    PointSet,
    Targets,
    UsesFeatures,
    check,
    common,
)
from spark_resample.errors import ResampleError
from spark_resample.over_sampling._noise import Blurred, blurred, noise


class RandomOverSampler(UsesFeatures, OverSampler):
    """Repeat minority rows, each equally often, and perhaps with some noise.

    References
    ----------
    Menardi and Torelli, "Training and Assessing Classification Rules with Imbalanced Data", 2014.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> RandomOverSampler().fit_resample(df).where("x = 1").count()
    4
    """

    shrinkage: Argument[float | Mapping[Any, float] | None] = Argument(
        check.optional(check.number_by_class),
        "How much Gaussian noise the copies' numeric features get, or a dict of that by class; 1 is the bandwidth of "
        "ROSE. Without it they are exact copies, no feature is read, and the arguments about features have no effect.",
        default=None,
    )
    fixed_cols: Argument[common.ColumnNames] = common.fixed_cols

    @property
    def reads_features(self) -> bool:
        return self.get(self.shrinkage) is not None

    def classes_read(self, classes: Classes, targets: Targets) -> Collection[int]:
        return targets.classes

    def too_small(self, classes: Classes) -> tuple[Mask, str]:
        return classes.valid_strata < 1, "there is no row to repeat"

    def preview(self, classes: Classes, targets: Targets) -> dict[str, Any]:
        for label in np.nonzero(targets.chosen & (classes.valid_strata == 0))[1].tolist():
            raise ResampleError(
                f'Class {classes.labels[label]!r} has no valid row to repeat. Set handle_invalid="keep".'
            )
        self._shrinkages(classes, targets)
        return {}

    def resample(self, context: Context) -> None:
        if self.reads_features:
            context.synthesize(
                _with_bandwidths(context, self._shrinkages(context.classes, context.targets)), _with_noise
            )
        else:
            context.copy()

    def _shrinkages(self, classes: Classes, targets: Targets) -> Floats:
        """By class."""
        if not isinstance(given := self.get(self.shrinkage), Mapping):
            return np.full(len(classes.labels), given or 0.0)
        by_index = {classes.index(label, "shrinkage"): shrinkage for label, shrinkage in given.items()}
        for label in set(targets.classes) - by_index.keys():
            raise ResampleError(f"shrinkage lacks the class {classes.labels[label]!r}. Give one for each that grows.")
        return np.array([by_index.get(label, 0.0) for label in range(len(classes.labels))])


def _with_bandwidths(context: Context, shrinkages: Floats) -> PointSet[Blurred]:
    context.refuse_long_vectors("shrinkage", "Leave it out of features_col, or use SMOTE.")
    if not len(context.continuous_slots):
        context.warn("No feature is a number that could take noise, so the new rows are exact copies.")
    seeds, dimensions = context.points(), len(context.numeric_slots)
    factors = shrinkages * (4 / ((dimensions + 2) * np.maximum(seeds.strata, 1))) ** (1 / (dimensions + 4))
    return blurred(context, seeds, context.continuous_slots, factors)


def _with_noise(seeds: Blurred, keys: Ints) -> Floats:
    return seeds.features + noise(seeds, keys)
