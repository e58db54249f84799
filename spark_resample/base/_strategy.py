"""From `sampling_strategy` and `sampling_rate` to a final count for each class in each group."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spark_resample._engine.reading.census import Label
from spark_resample._engine.reading.class_rules import ClassRule, LabelCounts
from spark_resample._engine.reading.groups import Groups
from spark_resample._engine.reading.table import Table
from spark_resample._kernels import limits
from spark_resample._kernels.generation.quotas import shared_out
from spark_resample._kernels.rows.arrays import Array, Ints, Mask
from spark_resample._kernels.rows.batch import HEADER_BYTES, Batch
from spark_resample.base._labels import refuse_measurement, refuse_stray
from spark_resample.base.check import UnfitError, final_counts
from spark_resample.errors import ResampleError

UNKNOWN = -1  # a count that only the run can tell


@dataclass(frozen=True)
class Targets:
    """What a run aims at. A *stratum* is one class in one group, and the arrays have a row for each group.

    Attributes
    ----------
    chosen : matrix of bool
        By group and class, the strata that are to change.
    final : matrix of int
        The rows that each stratum is to have, or -1 if it is to be cleaned.
    """

    chosen: Mask
    final: Ints

    def __bool__(self) -> bool:
        return bool(self.chosen.any())

    @property
    def classes(self) -> list[int]:
        """The classes that are to change in any group."""
        return np.flatnonzero(self.chosen.any(axis=0)).tolist()

    @property
    def groups(self) -> Mask:
        """By group, whether any of its classes is to change."""
        return np.any(self.chosen, axis=1)

    @property
    def covers(self) -> Callable[[Batch], Mask]:
        """A test for the points of the chosen strata."""
        chosen = self.chosen
        return lambda points: chosen[points.group, points.label]


@dataclass(frozen=True)
class Classes:
    """The classes and their rows. A class is known by its place among the sorted labels.

    Which classes are the minority and the majority is decided on the whole table. Of the ranges of a continuous label,
    and of the rows with and without a rare label, the rare ones are the minority, however many rows they have.

    Attributes
    ----------
    labels : list
        Each class's value in the label column.
    strata : matrix of int
        The rows by group and class.
    valid_strata : matrix of int
        Those of them that take part, and so are points.
    """

    labels: Sequence[Label]
    groups: Groups
    strata: Ints
    valid_strata: Ints
    slots: int  # a sparse row counts as a dense one of as many bytes
    exempt: Mask | bool = False  # the strata that stay as they are
    rule: ClassRule | None = None

    @classmethod
    def of(cls, table: Table) -> Classes:
        slots = (table.layout.shape.bytes - HEADER_BYTES) // 8
        return cls(table.labels, table.groups, table.strata, table.valid_strata, slots, rule=table.census.rule)

    @classmethod
    def counted(cls, labels: Sequence[Label], strata: ArrayLike, groups: Groups | None = None) -> Classes:
        """Those of a table whose features aren't known."""
        return cls(labels, groups or Groups.whole_table(), np.array(strata), np.array(strata), slots=0)

    def holding(self, strata: Ints) -> Classes:
        """The same classes and groups after a step that left them so many rows."""
        return replace(self, strata=strata, valid_strata=strata)

    def ungrouped(self) -> Classes:
        return replace(self.holding(self.strata.sum(axis=0, keepdims=True)), groups=Groups.whole_table())

    @property
    def is_grouped(self) -> bool:
        """Whether the run has ``group_cols``."""
        return bool(self.groups.columns)

    @cached_property
    def counts(self) -> list[int]:
        """The rows of each class, in all the groups together."""
        return self.strata.sum(axis=0).tolist()

    @property
    def label_counts(self) -> LabelCounts:
        """For a sampler that `UsesSeveralLabels`, the rows that have each label, and which of the labels are rare."""
        if not isinstance(self.rule, LabelCounts):
            raise ResampleError("The table has only one label. Put UsesSeveralLabels first among the sampler's bases.")
        return self.rule

    @property
    def majority_rows(self) -> Ints:
        """The rows of the majority class in each group, as a matrix of one column."""
        return self.strata[:, self.named("majority")].max(axis=1, keepdims=True, initial=0)

    @property
    def minority_rows(self) -> Ints:
        """As `majority_rows`, for the minority. Of several equal ones, it is the smallest that the group has."""
        minority = self.strata[:, self.named("minority")]
        return np.where(minority > 0, minority, minority.max(axis=1, keepdims=True)).min(axis=1, keepdims=True)

    def named(self, strategy: str) -> list[int]:
        """The classes that one of imbalanced-learn's strings means. Equal classes are treated alike."""
        if self.rule and strategy != "all":
            means_rare = strategy in ("minority", "not majority")
            return [index for index, label in enumerate(self.labels) if (label in self.rule.rare) == means_rare]
        # An earlier step of a chain may have emptied a class.
        size = min(filter(None, self.counts)) if strategy.endswith("minority") else max(self.counts)
        return [
            index
            for index, count in enumerate(self.counts)
            if count and (strategy == "all" or (count == size) != strategy.startswith("not"))
        ]

    def index(self, label: Any, argument: str = "sampling_strategy") -> int:
        """The class with this label, which is given as it is in the table, or as text from a command line."""
        spellings = (lambda known: known == label, lambda known: _text(known, known) == _text(label, known))
        for matches in spellings:
            if found := [index for index, known in enumerate(self.labels) if matches(known)]:
                return found[0]
        listed = ", ".join(map(repr, self.labels[:20]))
        raise ResampleError(f"{argument} names the class {label!r}, but the classes are {listed}.")

    def grown(self, strategy: Any, rate: float | None = None) -> Targets:
        """An oversampler's targets, for this ``sampling_strategy`` or ``sampling_rate``."""
        if isinstance(strategy, Mapping) or callable(strategy):
            return self._shared(self._listed(strategy, grows=True))
        named = self.named(strategy if isinstance(strategy, str) and strategy != "auto" else "not majority")
        rows, times = (self.majority_rows, _exact(strategy)) if rate is None else (self.strata, 1 + _exact(rate))
        targets = self._aimed_at(np.maximum(_scaled(rows, times), self.strata), named)
        self._check_classes(targets.classes, "it would be multiplied")
        return targets

    def shrunk(self, strategy: Any, rate: float | None = None) -> Targets:
        """An undersampler's targets."""
        if isinstance(strategy, Mapping) or callable(strategy):
            return self._shared(self._listed(strategy, grows=False))
        named = self.named(strategy if isinstance(strategy, str) and strategy != "auto" else "not minority")
        times = 1 / _exact(strategy) if rate is None else _exact(rate)
        targets = self._aimed_at(np.minimum(_scaled(self.minority_rows, times), self.strata), named)
        self._check_classes(self.named("minority") if targets else [], "the other classes would be cut to suit it")
        return targets

    def evened(self, ratio: float | str) -> Targets:
        """The minority grows and the others shrink until they stand in this ratio. The size stays about the same."""
        classes, times = range(len(self.labels)), _exact(ratio)
        is_minority = np.isin(classes, self.named("minority"))
        is_open = np.where(is_minority, ~np.asarray(self.exempt), self.strata > 0)
        shares = np.where(is_minority, times.numerator, times.denominator).astype(object) * is_open
        rows = (self.strata * is_open).sum(axis=1, keepdims=True)
        even = rows * shares // np.maximum(shares.sum(axis=1, keepdims=True), 1)
        final = np.where(is_minority, np.maximum(even, self.strata), np.minimum(even, self.strata))
        targets = self._aimed_at(final, classes)
        self._check_classes(self.named("minority") if targets else [], "it would be multiplied")
        return targets

    def cleaned(self, strategy: str | Sequence[Any]) -> Targets:
        """The strata from which a cleaner may remove rows."""
        if isinstance(strategy, str):
            strategy = "not minority" if strategy == "auto" else strategy
            named, minority = self.named(strategy), self.named("minority") * strategy.endswith("minority")
            self._check_classes(minority, "it would be taken for the minority", "a list of the classes to clean")
        else:
            named = [self.index(label) for label in strategy]
        return self._aimed_at(np.where(self.strata > 0, UNKNOWN, 0), named)

    def _check_classes(self, deciding: Sequence[int], harm: str, explicit: str = "a dict of final counts") -> None:
        """For a target that the user didn't spell out class by class."""
        remedy = "give a relevance that leaves it out" if self.rule else f"give sampling_strategy as {explicit}"
        refuse_measurement(self.labels, self.counts, remedy)
        refuse_stray(self.labels, self.counts, deciding, harm, remedy)

    def _aimed_at(self, final: Array, classes: Sequence[int]) -> Targets:
        is_open = np.isin(np.arange(len(self.labels)), classes) & ~np.asarray(self.exempt)
        final = np.where(is_open, final, self.strata)
        for label, total in enumerate(final.sum(axis=0)):
            self._check_reach(label, total)
        return Targets(final != self.strata, final.astype(np.int64))

    def _shared(self, totals: Mapping[int, int]) -> Targets:
        """Each class's total is shared among the groups by their rows of that class."""
        final, movable = self.strata.copy(), np.where(self.exempt, 0, self.strata)
        for label, total in totals.items():
            self._check_reach(label, total)
            if not self.is_grouped:
                final[0, label] = total
            elif (by_group := movable[:, label]).any():
                if (staying := self.counts[label] - int(by_group.sum())) >= max(total, 1):
                    raise ResampleError(
                        f"sampling_strategy asks for {total:,} rows of class {self.labels[label]!r}, but the groups "
                        f"that are too small to resample keep {staying:,}. Ask for more, or filter those groups out."
                    )
                final[:, label] = shared_out(np.array([total - staying]), np.zeros_like(by_group), by_group)
        return self._aimed_at(final, list(totals))

    def _check_reach(self, label: int, total: int) -> None:
        if total > limits.MAX_TARGET:
            raise ResampleError(
                f"Class {self.labels[label]!r} would get more than {limits.MAX_TARGET:,} rows, which is the limit. "
                "Lower sampling_strategy or sampling_rate."
            )

    def _listed(self, strategy: Any, grows: bool) -> dict[int, int]:
        if callable(strategy):
            given = strategy(dict(zip(self.labels, self.counts, strict=True)))
            try:
                strategy = {} if isinstance(given, Mapping) and not given else final_counts(given)
            except UnfitError:
                raise ResampleError(
                    f"sampling_strategy's function gave {given!r}. It must give a dict of final counts by class."
                ) from None
        targets = {self.index(label): target for label, target in strategy.items()}
        for index, target in targets.items():
            if target != self.counts[index] and (target > self.counts[index]) != grows:
                raise ResampleError(
                    f"sampling_strategy asks for {target:,} rows of class {self.labels[index]!r}, which has "
                    f"{self.counts[index]:,}, and this sampler only {'adds' if grows else 'removes'} rows. "
                    "Give the final count."
                )
        return dict(sorted(targets.items()))


def _scaled(rows: Ints, times: Fraction) -> Array:
    """Rounded down, in Python's integers, which are exact."""
    return rows.astype(object) * times.numerator // times.denominator


def _exact(ratio: float | str) -> Fraction:
    """The decimal that the user wrote, so that 0.29 of 100 is 29. A named strategy means 1."""
    return Fraction(1) if isinstance(ratio, str) else Fraction(repr(ratio))


def _text(label: Any, like: Label) -> str:
    return str(label) if isinstance(like, str) else str(label).lower().removesuffix(".0")
