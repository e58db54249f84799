"""The base classes of all samplers."""

from __future__ import annotations

import inspect
import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from typing import Any, Literal

from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample.base import arguments as check
from spark_resample.base.arguments import Argument
from spark_resample.base.constructor import with_constructor
from spark_resample.base.inputs import like, releasing, spark_frame
from spark_resample.base.params import HasArguments
from spark_resample.base.report import Report, Result
from spark_resample.base.saving import MetadataWriter, SamplerReader, encode
from spark_resample.base.strategy import Classes
from spark_resample.errors import ResampleError
from spark_resample.frames.output.delivery import Delivery, deliver_unchanged
from spark_resample.frames.output.weights import reweighted, totals_before
from spark_resample.frames.platform.run import Run
from spark_resample.frames.platform.staging import Staging
from spark_resample.frames.reading.census import Label
from spark_resample.frames.reading.opening import Needs, NeedsFor, no_needs, open_table
from spark_resample.frames.reading.table import Table, TableOptions
from spark_resample.frames.schema.columns import IS_ADDED, ColumnRequest
from spark_resample.frames.transport.point_set import PointSet
from spark_resample.neighbors.options import LSH
from spark_resample.neighbors.search import NeighborSearch

log = logging.getLogger("spark_resample")

Targets = Mapping[int, int | None]  # final counts of the targeted classes; None for a cleaner's

NOTHING_TO_DO = "There was nothing to do: every class is already at or past its target."


class Sampler(HasArguments, MLWritable, MLReadable["Sampler"]):
    """Something that resamples a table. It is no `Transformer`, so it can't reach test data by accident."""

    @property
    def _adds_rows(self) -> bool:
        return False

    @property
    def _removes_rows(self) -> bool:
        return True

    @property
    def _emits(self) -> str:
        return "all"

    def _check_whole(self) -> None:
        if self._emits != "all":
            raise ResampleError(f"With emit={self._emits!r}, the model would get only those rows. Leave emit out.")

    def _checked_emit(self) -> str:
        emit = self._emits
        if not {"added": self._adds_rows, "removed": self._removes_rows}.get(emit, True):
            raise ResampleError(f"emit={emit!r} would give no rows, since none are {emit} here. Leave emit out.")
        if emit != "all" and any(request.reweights for request in self._column_requests()):
            raise ResampleError(f"reweight changes the rows that stay, which emit={emit!r} leaves out. Give only one.")
        return emit

    def fit_resample(self, df: DataFrame) -> DataFrame:
        """The resampled table, with `df`'s schema. Its ``unpersist()`` releases what the run staged."""
        result = self.run(df)
        return releasing(result.data, result.unpersist)

    def run(self, df: DataFrame) -> Result:
        """The resampled table with a report. Call ``unpersist()`` on the result when done with it."""
        rows, emit = spark_frame(df), self._checked_emit()
        with ExitStack() as staged:
            marked = rows if emit == "all" else rows.withColumn(IS_ADDED, F.lit(False))
            delivery, report = self._run(marked, staged, ids_may_be_null=False)
            return Result(like(df, delivery.emitting(emit)), report, staged.pop_all().close)

    def plan(self, df: DataFrame) -> Report:
        """The class counts before and after, from a count and a check of the features. Nothing is resampled."""
        self._checked_emit()
        return self._plan(spark_frame(df))

    def write(self) -> MLWriter:
        return MetadataWriter(self, {"sampler": encode(self)})

    @classmethod
    def read(cls) -> MLReader[Sampler]:
        return SamplerReader()

    @abstractmethod
    def _run(
        self, df: DataFrame, staged: ExitStack, ids_may_be_null: bool, first_input: DataFrame | None = None
    ) -> tuple[Delivery, Report]:
        """`first_input` is that of the chain in which this is a later step."""

    @abstractmethod
    def _plan(self, df: DataFrame) -> Report: ...

    @abstractmethod
    def _column_requests(self) -> list[ColumnRequest]:
        """The column arguments of each step."""


@with_constructor
class TableSampler(Sampler):
    """One algorithm. A subclass gives the final counts that it aims at, and the rows."""

    label_col: Argument[str] = Argument(check.column, "The class column.", default="label")
    id_col: Argument[str | Sequence[str] | None] = Argument(
        check.optional(check.columns), "The table's unique key, if any: a column, or several.", default=None
    )
    provenance: Argument[bool | Literal["full"]] = Argument(
        check.provenance, "Add is_synthetic, and with id_col also seed_id and neighbor_id.", default=False
    )
    emit: Argument[Literal["all", "added", "removed"]] = Argument(
        check.one_of("all", "added", "removed"), "The rows to give: all, or only the added or removed.", default="all"
    )
    weight_col: Argument[str | None] = Argument(
        check.optional(check.column), "The rows' weights, if any. A new row has its seed's.", default=None
    )
    reweight: Argument[bool] = Argument(
        check.flag, "Scale weight_col, or create it, so that each class keeps its total.", default=False
    )
    staging: Argument[str] = Argument(
        check.staging_place, "auto, cache, none, or a scratch path or schema.", default="auto"
    )
    random_state: Argument[int] = Argument(check.whole(0), "What every random choice follows from.", default=0)

    @property
    def _skips_invalid(self) -> bool:
        return self._arguments().get("handle_invalid") == "skip"

    @property
    def _removes_rows(self) -> bool:
        return self._skips_invalid or not self._adds_rows

    @property
    def _emits(self) -> str:
        return self._get(self.emit)

    def _check_together(self) -> None:
        if self._get(self.reweight) and self._get(self.weight_col) is None:
            raise ResampleError("reweight needs a weight_col: the column to scale, or a name for a new one.")

    @abstractmethod
    def _targets(self, classes: Classes) -> Targets:
        """The classes that will change."""

    @abstractmethod
    def _resample(self, table: Table, targets: Any) -> tuple[Delivery, Mapping[int, int]]:
        """The result, and the final count of each class that changed."""

    def _needs(self, classes: Classes, targets: Targets) -> Needs:
        """What `_resample` will ask of the features."""
        return Needs()

    def _reachable(self, table: Table, targets: Targets) -> Targets:
        """The targets, or the nearest counts that this table allows."""
        return targets

    def _foresee(self, classes: Classes, targets: Any) -> dict[str, Any]:
        """Details for the report that the counts alone decide."""
        return {}

    def _run(
        self, df: DataFrame, staged: ExitStack, ids_may_be_null: bool, first_input: DataFrame | None = None
    ) -> tuple[Delivery, Report]:
        staging = Staging(self._get(self.staging))
        staged.callback(staging.release)
        table, targets = self._open(df, staging, ids_may_be_null, self._needs_for)
        table = replace(table, first_input=first_input)
        before = totals_before(table) if self._get(self.reweight) else None
        data, after = self._resample(table, targets) if targets else (deliver_unchanged(table), {})
        if before is not None:
            data = data._replace(rows=reweighted(table, data.rows, before, after))
        if kernels := table.run.kernels.names():
            table.journal.details["kernel"] = " and ".join(kernels)
        return data, self._report(table, after)

    def _plan(self, df: DataFrame) -> Report:
        return self._report(*self._open(df, Staging("none"), ids_may_be_null=False), is_plan=True)

    def _plan_after(self, earlier: Report) -> Report:
        """The plan for the table that an earlier plan foresees."""
        self._check_together()
        known = {label: count for label, count in earlier.after.items() if count is not None}
        plan = Report(type(self).__name__, self._parameters(), known, dict.fromkeys(earlier.after), is_plan=True)
        if len(known) < len(earlier.after):
            return plan
        classes = Classes(list(known), list(known.values()), list(known.values()), len(earlier.features))
        if not (targets := self._targets(classes)):
            return replace(plan, after=earlier.after, warnings=[NOTHING_TO_DO])
        after = {label: targets.get(index, count) for index, (label, count) in enumerate(known.items())}
        return replace(plan, after=after, details=self._foresee(classes, targets))

    def _parameters(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in self._arguments().items()}

    def _column_requests(self) -> list[ColumnRequest]:
        given = self._arguments()
        request = ColumnRequest(
            given["label_col"],
            given.get("features_col"),
            given.get("categorical_cols"),
            given["id_col"],
            given["provenance"],
            uses_features="features_col" in given,
            generates_ids=given.get("new_ids") == "generate",
            weight_col=self._get(self.weight_col),
            reweights=self._get(self.reweight),
        )
        return [request]

    def _needs_for(self, labels: Sequence[Label], counts: Sequence[int]) -> Needs:
        classes = Classes(labels, counts, counts, slots=0)
        targets = self._targets(classes)
        # Before the long scan, so that a user can stop a run that would make far too many rows.
        for label, target in targets.items():
            goal = "to be cleaned" if target is None else f"to become {target:,}"
            log.info("Class %r: %s rows, %s", labels[label], f"{counts[label]:,}", goal)
        return self._needs(classes, targets) if targets else Needs()

    def _table(self, df: DataFrame, staging: Staging, ids_may_be_null: bool, needs_for: NeedsFor = no_needs) -> Table:
        self._check_together()
        given = self._arguments()
        options = TableOptions(
            self._column_requests()[0],
            given.get("handle_invalid", "keep"),
            given.get("scaling", "none"),
            given["random_state"],
            ids_may_be_null,
            given.get("metric", "euclidean"),
            prefers_sparse="neighbors" in given and given["scaling"] == "none",
        )
        return open_table(df, options, Run.of(df.sparkSession, staging, type(self).__name__), needs_for)

    def _open(
        self, df: DataFrame, staging: Staging, ids_may_be_null: bool, needs_for: NeedsFor = no_needs
    ) -> tuple[Table, Targets]:
        table = self._table(df, staging, ids_may_be_null, needs_for)
        classes = Classes.of(table)
        targets = self._reachable(table, self._targets(classes))
        if targets:
            table.journal.details.update(self._foresee(classes, targets))
        else:
            table.journal.warn(NOTHING_TO_DO)
        return table, targets

    def _report(self, table: Table, changed: Targets, is_plan: bool = False) -> Report:
        journal, census, counts = table.journal, table.census, table.counts
        return Report(
            sampler=type(self).__name__,
            parameters=self._parameters(),
            before={label: tally.rows for label, tally in zip(table.labels, census.tallies, strict=True)},
            after={label: changed.get(index, counts[index]) for index, label in enumerate(table.labels)},
            is_plan=is_plan,
            unlabelled_rows=census.unlabelled.rows,
            invalid_rows=table.features.invalid_rows,
            features=[col.name for col in table.columns.numeric],
            categorical=[col.name for col in table.columns.categorical],
            searches=journal.searches,
            details=journal.details,
            warnings=journal.warnings,
            seconds={name: round(seconds, 3) for name, seconds in journal.seconds.items()},
        )


@with_constructor
class ReachesCounts(TableSampler):
    sampling_rate: Argument[float | None] = Argument(
        check.optional(check.number(0, above=True)),
        "Instead of sampling_strategy: add, or keep, this many times the minority's rows.",
        default=None,
    )

    def _check_together(self) -> None:
        super()._check_together()
        if self._get(self.sampling_rate) is not None and self.getOrDefault("sampling_strategy") != "auto":
            raise ResampleError("sampling_rate and sampling_strategy both set the target. Give only one.")


@with_constructor
class UsesFeatures(TableSampler):
    features_col: Argument[str | Sequence[str] | None] = Argument(
        check.optional(check.columns), "The numeric, array and vector features.", default=None
    )
    categorical_cols: Argument[str | Sequence[str] | None] = Argument(
        check.optional(check.columns), "Features that are categories.", default=None
    )
    scaling: Argument[Literal["none", "standard", "minmax"]] = Argument(
        check.one_of("none", "standard", "minmax"), "none, standard or minmax; for distances only.", default="none"
    )
    handle_invalid: Argument[Literal["keep", "ignore", "skip", "error"]] = Argument(
        check.one_of("keep", "ignore", "skip", "error"),
        "For rows with a null, NaN or infinite feature: keep (they take part), ignore, skip or error.",
        default="keep",
    )

    def _needs(self, classes: Classes, targets: Targets) -> Needs:
        return Needs(searched=range(len(classes.labels)))


@with_constructor
class MeasuresDistances(UsesFeatures):
    metric: Argument[Literal["euclidean", "cosine"]] = Argument(
        check.one_of("euclidean", "cosine"), "euclidean, or cosine for text and embeddings.", default="euclidean"
    )


@with_constructor
class UsesNeighbors(MeasuresDistances):
    neighbors: Argument[Literal["auto", "exact", "lsh"] | LSH] = Argument(
        check.search_method, "The search: auto, exact or lsh.", default="auto"
    )

    def _search(self, table: Table, points: PointSet) -> NeighborSearch:
        return NeighborSearch(table, table.metric(points), self._get(self.neighbors))


def _plain(value: Any) -> Any:
    """An argument as JSON can hold it."""
    if isinstance(value, Mapping):
        return [{"label": label, "count": count} for label, count in value.items()]
    if isinstance(value, LSH):
        return asdict(value)
    if isinstance(value, list | tuple):
        return list(value)
    if inspect.isfunction(value):
        return f"{value.__module__}.{value.__qualname__}"
    return value if isinstance(value, str | int | float | None) else repr(value)
