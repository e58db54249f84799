"""The iterative partitioning filter."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from spark_resample._kernels import limits
from spark_resample.base import (
    Argument,
    Batch,
    Classes,
    Cleaner,
    Committee,
    Context,
    Floats,
    Mask,
    Models,
    Targets,
    UsesFeatures,
    check,
    choice,
    common,
)
from spark_resample.errors import ResampleError

_FITTED_ROWS = 20_000
_ROWS_PER_PART = 4  # of each class that is cleaned


class Partitions(UsesFeatures):
    n_partitions: Argument[int] = Argument(
        check.whole(2, limits.MAX_FOLDS),
        "The parts that the rows are divided into in each round. A model is fitted on up to 20,000 rows of each.",
        default=9,
    )
    voting: Argument[Literal["majority", "consensus"]] = Argument(
        check.one_of("majority", "consensus"),
        "With majority, a row goes if more than half of the models get it wrong. With consensus, all of them must.",
        default="majority",
    )
    p: Argument[float] = Argument(
        check.number(0, 1, above=True),
        "A round is quiet if it removes under this share of the rows that the filter began with.",
        default=0.01,
    )
    patience: Argument[int] = Argument(
        check.whole(1, limits.MAX_FOLDS), "The filter stops after this many quiet rounds in a row.", default=3
    )
    estimator: Argument[Any] = Argument(
        check.optional(check.classifier_with("predict", example="DecisionTreeClassifier()")),
        "A scikit-learn classifier. By default it is a tree that splits by entropy and has at least two rows in a "
        "leaf, in the place of C4.5.",
        default=None,
    )
    scaling: Argument[common.Scaling] = common.scaling


class IterativePartitioningFilter(Partitions, Cleaner):
    """Remove the rows that most of several trees get wrong, each fitted on a part of the table.

    References
    ----------
    Khoshgoftaar and Rebours, "Improving Software Quality Prediction by Noise Filtering Techniques", 2007.

    Examples
    --------
    >>> df = spark.range(400).selectExpr("double(id) x", "int(id < 100 AND id != 40) label")
    >>> IterativePartitioningFilter().fit_resample(df).where("x = 40").count()
    0
    """

    def too_small(self, classes: Classes) -> tuple[Mask, str]:
        is_thin = (classes.valid_strata < self._fewest_rows) & (classes.valid_strata > 0)
        return is_thin | super().too_small(classes)[0], f"it needs {self._fewest_rows} usable rows, and another class"

    def preview(self, classes: Classes, targets: Targets) -> dict[str, Any]:
        for label in () if classes.is_grouped else targets.classes:
            if 0 < (rows := classes.valid_strata[0, label]) < self._fewest_rows:
                raise ResampleError(
                    f"Class {classes.labels[label]!r} has {rows} usable rows, and each part needs {_ROWS_PER_PART}. "
                    "Lower n_partitions."
                )
        return {}

    def resample(self, context: Context) -> None:
        from sklearn.tree import DecisionTreeClassifier  # slow to import

        parts, patience, given = self.get(self.n_partitions), self.get(self.patience), self.get(self.estimator)
        estimator = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2) if given is None else given
        encoder, points, targets = context.encoder(), context.points().staged(), context.targets
        noisy = partial(_noisy, self.get(self.voting) == "consensus", targets.covers)
        begun = points.strata.sum(axis=1)  # like the next two, by group
        sizes, quiet = begun, np.where(targets.groups, 0, patience)
        removed = points.of_classes(())
        rounds = context.details["removed_by_round"] = []
        while (is_open := (quiet < patience) & (sizes > 0)).any():
            left, salt = points.without(removed), context.salt(f"round {len(rounds)}")
            share = np.minimum(parts * context.fitted_rows(encoder, _FITTED_ROWS) / np.maximum(sizes, 1), 1) * is_open
            shares = np.broadcast_to(share[:, None], points.grid)
            committee = Committee(
                estimator, encoder, parts, shares, salt, learns_from=partial(_is_in_part, parts, salt)
            )
            found = committee.judge(left, left.of_classes(targets.classes), noisy, points.shape.empty.bare())
            if removed:
                left.release()
            lost = found.strata.sum(axis=1)
            removed, sizes = removed.union(found), sizes - lost
            quiet = np.where(lost < self.get(self.p) * begun, quiet + 1, 0)
            rounds.append(len(found))
        context.remove(removed)

    @property
    def _fewest_rows(self) -> int:
        """With fewer, the models would hardly see a class, and take all of it for noise."""
        return _ROWS_PER_PART * self.get(self.n_partitions)


def _is_in_part(parts: int, salt: int, points: Batch, part: int) -> Mask:
    return choice(points.key, salt, parts) == part


def _noisy(needs_all: bool, is_targeted: Callable[[Batch], Mask], models: Models, points: Batch, x: Floats) -> Batch:
    needed = len(models) if needs_all else len(models) // 2 + 1
    rows, label, wrong = np.arange(len(points)), points.label, np.zeros(len(points), dtype=np.int64)
    for asked, model in enumerate(models.values(), 1):
        wrong += model.predict(x) != label
        # The other models aren't asked about a row that too many have got right.
        if not (is_open := wrong + len(models) - asked >= needed).all():
            rows, label, wrong, x = rows[is_open], label[is_open], wrong[is_open], x[is_open]
        if not len(rows):
            break
    noisy = points.bare()[rows[wrong >= needed]]
    return noisy[is_targeted(noisy)]
