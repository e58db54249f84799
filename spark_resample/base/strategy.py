"""From `sampling_strategy` and `sampling_rate` to a final count for each targeted class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from spark_resample.base.arguments import UnfitError, final_counts
from spark_resample.errors import ResampleError
from spark_resample.frames.reading.census import Label
from spark_resample.frames.reading.table import Table
from spark_resample.kernels.rows.points import HEADER_WORDS


@dataclass(frozen=True)
class Classes:
    """Labels and their counts. The methods speak of a class by its index."""

    labels: Sequence[Label]
    counts: Sequence[int]
    valid_counts: Sequence[int]
    slots: int  # a sparse row counts as a dense one of as many bytes

    @classmethod
    def of(cls, table: Table) -> Classes:
        return cls(table.labels, table.counts, table.valid_counts, table.layout.shape.bytes // 8 - HEADER_WORDS)

    @property
    def most(self) -> int:
        return max(self.counts)

    @property
    def fewest(self) -> int:
        # An earlier step of a chain may have emptied a class.
        return min(count for count in self.counts if count)

    def named(self, strategy: str) -> list[int]:
        """The classes that one of imbalanced-learn's strings means. Equal classes are treated alike."""
        size = self.fewest if strategy.endswith("minority") else self.most
        return [
            index
            for index, count in enumerate(self.counts)
            if count and (strategy == "all" or (count == size) != strategy.startswith("not"))
        ]

    def index(self, label: Any, argument: str = "sampling_strategy") -> int:
        """A label as it is in the table, or as text from a command line."""
        spellings = (lambda own: own == label, lambda own: _text(own, own) == _text(label, own))
        for matches in spellings:
            if found := [index for index, own in enumerate(self.labels) if matches(own)]:
                return found[0]
        listed = ", ".join(map(repr, self.labels[:20]))
        raise ResampleError(f"{argument} names the class {label!r}, but the classes are {listed}.")

    def grown(self, strategy: Any, rate: float | None) -> dict[int, int]:
        """Final counts of the classes that get new rows."""
        if isinstance(strategy, Mapping) or callable(strategy):
            targets = self._listed(strategy, grows=True)
        else:
            named = self.named(strategy if isinstance(strategy, str) and strategy != "auto" else "not majority")
            if rate is not None:
                targets = {index: int(self.counts[index] * (1 + _exact(rate))) for index in named}
            else:
                targets = dict.fromkeys(named, int(self.most * _exact(strategy)))
        return {index: target for index, target in targets.items() if target > self.counts[index]}

    def shrunk(self, strategy: Any, rate: float | None) -> dict[int, int]:
        """Final counts of the classes that lose rows."""
        if isinstance(strategy, Mapping) or callable(strategy):
            targets = self._listed(strategy, grows=False)
        else:
            named = self.named(strategy if isinstance(strategy, str) and strategy != "auto" else "not minority")
            times = _exact(rate) if rate is not None else 1 / _exact(strategy)
            targets = dict.fromkeys(named, int(self.fewest * times))
        return {index: target for index, target in targets.items() if target < self.counts[index]}

    def cleaned(self, strategy: str | Sequence[Any]) -> list[int]:
        """The classes from which a cleaner may remove rows."""
        if isinstance(strategy, str):
            return self.named("not minority" if strategy == "auto" else strategy)
        return sorted({self.index(label) for label in strategy})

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


def _exact(ratio: float | str) -> Fraction:
    """The decimal that the user wrote, so that 0.29 of 100 is 29. A named strategy means 1."""
    return Fraction(1) if isinstance(ratio, str) else Fraction(repr(ratio))


def _text(label: Any, like: Label) -> str:
    return str(label) if isinstance(like, str) else str(label).lower().removesuffix(".0")
