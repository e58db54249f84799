"""Each member's rows: an exact number of each class, by keyed draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyspark.sql import DataFrame

from spark_resample.frames.output.selection import find_cutoffs, highest_cutoffs
from spark_resample.frames.reading.table import Table
from spark_resample.frames.schema import expressions as sql
from spark_resample.kernels.ensemble.repeats import drawn_at_least
from spark_resample.kernels.rows.arrays import Ints

_CONTESTS_AT_ONCE = 2_000  # their cutoffs are written into the plan


@dataclass(frozen=True)
class Subsets:
    """A member puts each class's rows in an order of its own, and takes the first few once, fewer twice, and so on."""

    table: Table
    at_least: Ints  # by class and level: the rows that are taken more than so many times

    @classmethod
    def of(cls, table: Table, wanted: Sequence[int], replacement: bool) -> Subsets:
        levels = [
            drawn_at_least(size, rows) if replacement else np.array([rows])
            for size, rows in zip(table.counts, wanted, strict=True)
        ]
        depth = max(1, *map(len, levels))
        return cls(table, np.array([np.pad(own, (0, depth - len(own))) for own in levels]))

    @property
    def counts(self) -> list[int]:
        """A member's rows by class."""
        return self.at_least.sum(axis=1).tolist()

    @property
    def most_at_once(self) -> int:
        """The members whose cutoffs one job can find."""
        return max(_CONTESTS_AT_ONCE // self.at_least.size, 1)

    def cutoffs(self, rows: DataFrame, members: range) -> Ints:
        """By member, class and level."""
        classes, depth = self.at_least.shape
        sizes = np.tile(np.repeat(self.table.counts, depth), len(members))
        wanted = np.tile(self.at_least.ravel(), len(members))
        highest = highest_cutoffs(sizes, wanted).reshape(-1, depth).max(axis=1)
        first = f"(member * {classes} + cls) * {depth}"
        contests = self._up_to(rows.select("key", "cls"), members, highest).selectExpr(
            "lot key", f"explode(sequence({first}, {first} + {depth - 1})) contest"
        )
        return find_cutoffs(self.table, contests, sizes, wanted, 0).reshape(len(members), classes, depth)

    def take(self, rows: DataFrame, members: range, cutoffs: Ints) -> DataFrame:
        """The rows of these members. The column ``member`` counts them from 0."""
        by_level = cutoffs.reshape(-1, cutoffs.shape[2]).T
        taken = self._up_to(rows, members, by_level[0])
        if len(by_level) > 1:
            times = " + ".join(f"int({self._is_within(level)})" for level in by_level)
            taken = taken.selectExpr("*", f"explode(array_repeat(0, {times})) repeat")
        return taken.select("member", *rows.columns)

    def _up_to(self, rows: DataFrame, members: range, cutoffs: Ints) -> DataFrame:
        lots = ", ".join(sql.draw_of("key", self.table.salt(f"member {member}")) for member in members)
        return rows.selectExpr("*", f"posexplode(array({lots})) AS (member, lot)").where(self._is_within(cutoffs))

    def _is_within(self, cutoffs: Ints) -> str:
        """`cutoffs` are by member and class."""
        cutoff = sql.by_number(dict(enumerate(cutoffs.tolist())), f"member * {len(self.at_least)} + cls")
        return f"{sql.draw_of('lot', 0)} <= {cutoff}"
