"""The table that an ensemble is fitted on: its features, label and any weight, staged and given keys once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pyspark.ml.wrapper import JavaEstimator
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_resample._engine.platform.run import Run
from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.reading.census import Census
from spark_resample._engine.reading.opening import Needs, open_table
from spark_resample._engine.reading.table import Table, TableOptions
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col, ColumnRequest
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.quoting import quoted
from spark_resample._kernels import limits
from spark_resample._kernels.rows.arrays import Ints
from spark_resample._kernels.rows.draws import cutoff_for
from spark_resample.base._strategy import Classes
from spark_resample.ensemble._members import FEATURES
from spark_resample.errors import ResampleError

_ASSESSED_ROWS = 10_000
_UNFIT_WEIGHTS = "weightCol {!r} must be finite, at least 0, and not always 0. Mend it."


@dataclass(frozen=True)
class TrainingTable:
    """`rows` has a ``key``, the class index ``cls``, and the columns that a member is fitted on."""

    table: Table
    rows: DataFrame
    class_count: int  # as Spark counts them: by the label's metadata, or up to the highest label

    @classmethod
    def of(
        cls, df: DataFrame, given: Mapping[str, Any], run: Run, needs: Callable[[Classes], Needs] | None
    ) -> TrainingTable:
        """`given` has the ensemble's arguments. Without `needs`, the features never pass through Python."""
        chosen = run.staging.keep(_chosen_columns(df, given))
        features, label, *weights = chosen.columns
        request = ColumnRequest(
            label,
            features,
            uses_features=needs is not None,
            new_categories=given.get("new_categories", "seed"),
            weight_col=next(iter(weights), None),
            hashes_weight=False,
        )
        scaling = given.get("scaling", "none")
        options = TableOptions(request, scaling=scaling, random_state=given["random_state"])

        def needs_for(census: Census, strata: Ints) -> Needs:
            _check_labels(census)
            return needs(Classes.counted(census.labels, strata)) if needs else Needs()

        weighty = chosen
        for name in weights:  # a row of no weight would take the place of one that counts
            if (weighty := chosen.where(~F.col(quoted(name)).eqNullSafe(0))).isEmpty():
                raise ResampleError(_UNFIT_WEIGHTS.format(name))
        table = open_table(weighty, options, run, needs_for)
        highest = _check_rows(chosen, refuses_nan=isinstance(given["estimator"], JavaEstimator | None))
        weight = "double(c2)" if given["weightCol"] else "1D"
        rows = table.keyed(table.classes).selectExpr(
            "key", "cls", f"c0 {FEATURES}", "double(c1) label", f"{weight} weight"
        )
        if table.is_small:  # one task is quicker than many, and gives a member its rows in one order
            rows = run.staging.keep(rows.coalesce(1).sortWithinPartitions("key"))
        return cls(table, rows, max(highest + 1, _declared_classes(table.columns.label)))

    @property
    def feature_metadata(self) -> dict[str, Any]:
        return self.table.columns.all[0].field.metadata

    @property
    def assessed(self) -> DataFrame:
        """A bounded sample of each class."""
        each = max(_ASSESSED_ROWS // len(self.table.classes), 100)
        cutoffs = {label: cutoff_for(each / count) for label, count in enumerate(self.table.counts)}
        return self.rows.where(f"{sql.draw_of('key', self.table.salt('assessed'))} <= {sql.by_number(cutoffs, 'cls')}")


def _chosen_columns(df: DataFrame, given: Mapping[str, Any]) -> DataFrame:
    names = Names(df.schema, is_case_sensitive(df.sparkSession))
    arguments = [name for name in ("featuresCol", "labelCol", "weightCol") if given[name]]
    features, *numbers = columns = [names.find(given[name], name) for name in arguments]
    if not features.is_vector:
        raise ResampleError(f"featuresCol {features} is not a vector. Make one with VectorAssembler.")
    for name, col in zip(arguments[1:], numbers, strict=True):
        if not isinstance(col.type, T.NumericType):
            remedy = "Number the classes with StringIndexer" if name == "labelCol" else "Cast it to double"
            raise ResampleError(f"{name} {col} is not a number. {remedy}.")
    aliased = df.toDF(*(col.alias for col in names.columns))
    return aliased.select(*(col.alias for col in columns)).toDF(*(col.name for col in columns))


def _check_labels(census: Census) -> None:
    if census.unlabelled.rows:
        raise ResampleError(f"labelCol {census.label} is null in {census.unlabelled.rows:,} rows. Filter them out.")
    for label in (label for label in census.labels if not 0 <= float(label) < limits.MAX_CLASSES):
        raise ResampleError(
            f"labelCol {census.label} holds {label}, but Spark's classifiers need classes that are numbered from 0. "
            "Number them with StringIndexer."
        )


def _check_rows(chosen: DataFrame, refuses_nan: bool) -> int:
    """Every row, since a member meets only some. It gives the highest label."""
    features, _, *weights = columns = Names(chosen.schema, case_sensitive=True).columns
    rows = sql.with_unwrapped(chosen.toDF(*(col.alias for col in columns)), [features])
    is_odd = f"{sql.magnitude(features)} >= double('inf')" if refuses_nan else "c0 IS NULL"
    is_fit, counts = ("c2 >= 0 AND c2 < double('inf')", "c2 > 0") if weights else ("true", "true")
    highest = f"max(if(c1 BETWEEN 0 AND {limits.MAX_CLASSES - 1}, c1, NULL))"
    measures = f"count_if(({is_fit}) IS NOT TRUE)", f"count_if({is_odd} AND {counts})", highest
    unfit, odd, label = rows.selectExpr(*measures).collect()[0]
    if unfit:
        raise ResampleError(_UNFIT_WEIGHTS.format(weights[0].name))
    if odd:
        raise ResampleError(
            f"featuresCol {features.name!r}: {odd:,} rows have a null or NaN feature, or an infinite one, which the "
            "members can't be fitted on. Impute them, or filter them out."
        )
    return int(label)


def _declared_classes(label: Col) -> int:
    """Without the class that StringIndexer keeps for labels which it has never seen."""
    declared = label.field.metadata.get("ml_attr", {})
    return declared.get("num_vals") or sum(name != "__unknown" for name in declared.get("vals", ()))
