"""What a sampler adds to its bases for a label that is no class."""

from collections.abc import Mapping, Sequence
from functools import partial

from spark_resample._engine.reading.class_rules import FitRule, LabelCounts, Ranges
from spark_resample.base import check
from spark_resample.base._argument import Argument
from spark_resample.base._table_sampler import TableSampler


class UsesRelevance(TableSampler):
    """Put this first among a sampler's bases, for a continuous label.

    Its ranges take the place of classes, and the rare ones are the minority.
    """

    label_col: Argument[str] = Argument(
        check.class_column,
        "The continuous label. Rows with a null, NaN or infinity there pass through unchanged.",
        default="label",
    )
    relevance: Argument[Mapping[float, float] | None] = Argument(
        check.optional(check.relevance_points),
        "Some values of the label, each with how much it matters from 0 to 1, such as {20: 0, 50: 1}. By default that "
        "is 0 at the median, and 1 at each whisker of the box plot that has outliers beyond it.",
        default=None,
    )
    threshold: Argument[float] = Argument(
        check.number(0, 1, above=True), "The relevance from which a value is rare.", default=0.5
    )

    _label_kind = "number"

    @property
    def _fit_rule(self) -> FitRule:
        return partial(Ranges.by_relevance, points=self.get(self.relevance), threshold=self.get(self.threshold))


class UsesSeveralLabels(TableSampler):
    """Put this first among a sampler's bases, for several 0/1 labels.

    The rows with any rare label are the minority class ``"rare"``, and the others are the class ``"common"``.
    """

    label_col: Argument[str | Sequence[str]] = Argument(  # type: ignore[assignment]
        check.label_columns,
        "The label columns, two or more, which hold 0 and 1 or booleans. Rows with a null in any of them pass through "
        "unchanged.",
        default="label",
    )
    max_imbalance: Argument[float | None] = Argument(
        check.optional(check.number(1)),
        "A label is rare if the commonest has more than this many times its rows. By default it is the mean of that "
        "ratio over the labels.",
        default=None,
    )

    _label_kind = "flags"

    @property
    def _fit_rule(self) -> FitRule:
        return partial(LabelCounts.of, max_imbalance=self.get(self.max_imbalance))
