"""The folds of a comparison: stratified and seeded, or the user's own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from spark_resample._engine.output.parts import with_parts
from spark_resample._engine.platform.session import is_case_sensitive, position_in
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.reading.table import Table
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col
from spark_resample._engine.schema.names import Names
from spark_resample._kernels import limits
from spark_resample.errors import ResampleError
from spark_resample.model_selection._scores import BLOCKS
from spark_resample.model_selection._splits import refuse_too_few

BLOCK, _PART = "spark_resample_block", "spark_resample_part"


class Fold(NamedTuple):
    name: str
    train: DataFrame
    test: DataFrame  # with its `BLOCK`


@dataclass(frozen=True)
class Folds:
    """The labelled rows. Their part is a working column, which no sampler or model sees."""

    rows: DataFrame
    names: dict[int, str]  # of the parts that are held out
    is_rolling: bool
    description: str

    @classmethod
    def of(cls, table: Table, n_folds: int, fold_col: str | None, rolling: bool, staging: Staging) -> Folds:
        given = None
        if fold_col is None:
            if rolling:
                raise ResampleError("rolling needs a fold_col with each row's period, such as its month.")
            refuse_too_few(table, n_folds)
            rows, names = with_parts(table, [1] * n_folds), {part: str(part + 1) for part in range(n_folds)}
            description = f"{n_folds} stratified folds, with random_state {table.options.random_state}"
        else:
            schema = StructType([col.field for col in table.columns.all])
            given = Names(schema, is_case_sensitive(table.run.spark)).find(fold_col, "fold_col")
            rows, names = _numbered(table, given, rolling)
            description = f"The rows with {given.name} = {', '.join(names.values())} are held out in turn"
            description += ", after training on the earlier ones" * rolling
        kept = [col for col in table.columns.all if col != given]
        block = f"pmod({sql.draw_of('hash', table.salt('blocks'))}, {BLOCKS}) block"
        rows = staging.keep(rows.where("cls IS NOT NULL").selectExpr(*(col.alias for col in kept), "part", block))
        return cls(rows.toDF(*(col.name for col in kept), _PART, BLOCK), names, rolling, description)

    def __iter__(self) -> Iterator[Fold]:
        for part, name in self.names.items():
            is_trained_on = f"{_PART} IS NULL OR {_PART} {'<' if self.is_rolling else '!='} {part}"
            yield Fold(
                name,
                self.rows.where(is_trained_on).drop(_PART, BLOCK),
                self.rows.where(f"{_PART} = {part}").drop(_PART),
            )


def minority_of(table: Table) -> int:
    """Of equally small classes, the last."""
    return min(reversed(table.classes), key=table.counts.__getitem__)


def _numbered(table: Table, given: Col, rolling: bool) -> tuple[DataFrame, dict[int, str]]:
    """A row whose fold is null is always trained on."""
    if given == table.columns.label:
        raise ResampleError(f"{given.name!r} is both fold_col and label_col. Give another fold column.")
    rows, name = table.rows.where("cls IS NOT NULL"), F.col(given.alias).cast("string")
    measures = F.expr(f"count_if(cls = {minority_of(table)})"), F.count("*"), F.min(given.alias if rolling else name)
    found = rows.groupBy(name).agg(*measures).coalesce(1).head(limits.MAX_FOLDS + 2)
    folds = sorted((row for row in found if row[0] is not None), key=lambda row: row[3])
    if not 0 < len(folds) <= limits.MAX_FOLDS or len(found) < 2:
        remedy = "Use longer periods, such as months" if rolling else "For groups, make it with stratified_folds"
        raise ResampleError(
            f"fold_col {given.name!r} must name from 2 to {limits.MAX_FOLDS} folds, or one beside nulls. {remedy}."
        )
    for fold, rare, count, _ in folds:
        if rare in (0, count):
            raise ResampleError(f"Fold {fold!r} of {given.name!r} has only one class. Merge it with another.")
    first = int(rolling and len(folds) == len(found))  # the first period has nothing before it
    rows = rows.withColumn("part", position_in(F.array(*(F.lit(row[0]) for row in folds)), name))
    return rows, {part: row[0] for part, row in enumerate(folds) if part >= first}
