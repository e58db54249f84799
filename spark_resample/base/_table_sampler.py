"""The run around one algorithm: from a table to its targets, the algorithm's decision, the rows and the report."""

import inspect
import logging
from abc import abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from pyspark.sql import DataFrame

from spark_resample._engine.output.decision import Decision
from spark_resample._engine.output.weights import reweighted, totals_before
from spark_resample._engine.platform.autologging import without_autologging
from spark_resample._engine.platform.memo import Memo
from spark_resample._engine.platform.run import Run
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.reading.census import Census, Label
from spark_resample._engine.reading.class_rules import FitRule
from spark_resample._engine.reading.opening import Needs, NeedsFor, no_needs, open_table
from spark_resample._engine.reading.table import Table, TableOptions
from spark_resample._engine.schema.columns import ColumnRequest, LabelKind, listed_names
from spark_resample._kernels.rows.arrays import Ints, Mask
from spark_resample.base import check, common
from spark_resample.base._argument import Argument
from spark_resample.base._context import Context
from spark_resample.base._group_report import group_counts, small_groups_warnings
from spark_resample.base._report import Report, column_roles
from spark_resample.base._strategy import UNKNOWN, Classes, Targets
from spark_resample.base.sampler import SINGLE_CLASS, Outcome, Plan, Sampler, Surroundings
from spark_resample.errors import ResampleError

log = logging.getLogger("spark_resample")

T = TypeVar("T")

NOTHING_TO_DO = "There was nothing to do: every class is already at or past its target."


class Aim(NamedTuple):
    classes: Classes
    targets: Targets
    small: Mask  # the strata that stay as they are only because their groups are too small
    warnings: list[str]


class TableSampler(Sampler):
    """What the three kinds share: the common arguments, and the run around `resample`."""

    label_col: Argument[str] = Argument(
        check.class_column,
        "The class column: whole numbers, strings or booleans. Rows with a null there pass through unchanged.",
        default="label",
    )
    id_col: Argument[common.ColumnNames] = Argument(
        check.optional(check.columns),
        "The table's unique key, if it has one: a column, or a list of them. It is never a feature, and the rows "
        "that are chosen then don't depend on the columns that are only carried along.",
        default=None,
    )
    group_cols: Argument[common.ColumnNames] = Argument(
        check.optional(check.columns),
        "Resample each group that these columns form as a table of its own, such as each country.",
        default=None,
    )
    small_groups: Argument[Literal["skip", "repeat", "error"]] = Argument(
        check.one_of("skip", "repeat", "error"),
        "What happens to a group with too few rows to reach its target: skip leaves it as it is, repeat copies its "
        "rows, and error refuses the run.",
        default="skip",
    )
    provenance: Argument[bool | Literal["full"]] = Argument(
        check.provenance,
        "Add the column is_synthetic, and with id_col also seed_id and neighbor_id, which name a new row's parents.",
        default=False,
    )
    emit: Argument[Literal["all", "added", "removed"]] = Argument(
        check.one_of("all", "added", "removed"),
        "Which rows the result has: all, or only those that were added, or only those that were removed.",
        default="all",
    )
    weight_col: Argument[str | None] = Argument(
        check.optional(check.column),
        "The column with the rows' weights, if they have any. It is never a feature, and a new row has the weight "
        "of the row that it was made from.",
        default=None,
    )
    reweight: Argument[bool] = Argument(
        check.flag,
        "Scale weight_col, or create it, so that each class keeps its total weight. A model that is fitted with "
        "those weights sees the true class shares.",
        default=False,
    )
    staging: Argument[str] = common.staging
    random_state: Argument[int] = Argument(
        check.whole(0),
        "What every random choice follows from. The same table and value give the same rows, in any partitioning.",
        default=0,
    )

    @abstractmethod
    def resample(self, context: Context) -> None:
        """The algorithm. It tells the context which rows stay, go or are added."""

    def classes_read(self, classes: Classes, targets: Targets) -> Collection[int]:
        """The classes whose points `resample` needs. By default they are all, but fewer are read sooner."""
        return range(len(classes.labels))

    @abstractmethod
    def too_small(self, classes: Classes) -> tuple[Mask, str]:
        """By group and class, what can't be resampled within its group; and a few words on what that would take."""

    def preview(self, classes: Classes, targets: Targets) -> dict[str, Any]:
        """Refuse what the counts show to be impossible, and give any details of the report that they decide."""
        return {}

    @property
    def reads_features(self) -> bool:
        """Whether the points have features. They do if the sampler has the argument ``features_col``."""
        return self.hasParam("features_col")

    @property
    def features_argument(self) -> str:
        """The argument that names the features. Any other than ``features_col`` names one numeric column."""
        return "features_col"

    @property
    def reads_only_categories(self) -> bool:
        """Whether every feature is taken as a category."""
        return False

    @property
    def is_exact(self) -> bool:
        """Whether the result has the very counts that are its targets, so that `plan` can tell them."""
        return True

    @property
    def sets_weights(self) -> bool:
        """Whether it calls `Context.weigh`. The ``weight_col`` is then added if the table lacks it.

        Give that a default as ``NewColumn("weight")``, which refuses a table that has one by chance.
        """
        return False

    @property
    def added_columns(self) -> Mapping[str, type]:
        """The columns that it fills with `Context.add_column`, each with its type: `int` or `float`."""
        return {}

    def check_arguments(self) -> None:
        """Refuse arguments that are each fine, but not with each other."""
        given = self._arguments()
        if given["weight_col"] is None and (given["reweight"] or self.sets_weights):
            needer = "reweight" if given["reweight"] else type(self).__name__
            raise ResampleError(f"{needer} needs a weight_col: the column to scale, or a name for a new one.")
        if given.get("new_ids") == "generate" and not given["id_col"]:
            raise ResampleError('new_ids="generate" needs the table\'s key. Name it in id_col.')

    @abstractmethod
    def targets_for(self, classes: Classes) -> Targets:
        """The counts to reach. They follow from the arguments and the classes alone, so that `plan` can tell them."""

    @property
    def _label_kind(self) -> LabelKind:
        return "class"

    @property
    def _fit_rule(self) -> FitRule | None:
        return None

    def _reachable(self, table: Table, targets: Targets) -> Targets:
        """The targets, or the nearest counts that this table allows."""
        return targets

    def _planned(self, targets: Targets) -> Ints:
        """The counts that a plan can promise."""
        return targets.final if self.is_exact else np.where(targets.chosen, UNKNOWN, targets.final)

    def _decide(self, table: Table, targets: Targets) -> Decision:
        if not targets:
            return Decision.of_no_change(table, targets.chosen)
        method = self.getOrDefault("neighbors") if self.hasParam("neighbors") else "auto"
        context = Context(table, targets, self._needs(Classes.of(table), targets), method)
        self.resample(context)
        decision = context._decision
        has_removed = (decision.staying < table.strata).any()
        for flag, is_needed in (
            ("adds_rows", decision.new),
            ("removes_rows", has_removed),
            ("sets_weights", decision.weights),
        ):
            if is_needed and not getattr(self, flag):
                raise ResampleError(f"For what it does, the class {type(self).__name__} must say `{flag} = True`.")
        missed = np.where(self._planned(targets) == UNKNOWN, 0, decision.after - targets.final)
        for label in np.flatnonzero(missed.any(axis=0)).tolist():
            where, rows = table.groups.some(int(np.count_nonzero(missed[:, label]))), np.abs(missed[:, label]).sum()
            table.journal.warn(
                f"{type(self).__name__} missed the target of class {table.labels[label]!r} by {rows:,} rows{where}."
            )
        return decision

    @without_autologging()
    def _run(self, df: DataFrame, around: Surroundings) -> Outcome:
        staging = around.staged.enter_context(Staging(self.get(self.staging)))
        table = self._table(df, staging, around, partial(self._needs_for, around))
        aim = self._aim_at(table, around)
        before = totals_before(table) if self.get(self.reweight) else None
        decision = self._decide(table, aim.targets)
        delivery = decision.delivery()
        if before is not None:
            delivery = delivery._replace(rows=reweighted(table, delivery.rows, before, decision.after))
        if kernels := table.run.kernels.names():
            table.journal.details["kernel"] = " and ".join(kernels)
        return Outcome(delivery, self._report(table, aim, decision.after), table.groups.hashes[aim.targets.groups])

    def _plan(self, df: DataFrame, around: Surroundings) -> Plan:
        table = self._table(df, Staging("none"), around)
        aim = self._aim_at(table, around)
        after = self._planned(aim.targets)
        report = replace(self._report(table, aim, after), is_plan=True, columns=column_roles(table, table.nulls()))
        return Plan(report, _if_known(aim.classes, after))

    def _plan_after(self, earlier: Plan, is_foreseeable: bool) -> Plan:
        self.check_arguments()
        report, classes = super()._plan_after(earlier, is_foreseeable).report, earlier.after
        group_names = listed_names(self.get(self.group_cols))
        if classes and not group_names:
            classes = classes.ungrouped()
        if not (classes and is_foreseeable and classes.groups.are_by(group_names)):
            return Plan(report, None)
        aim = self._aim(classes, Surroundings())
        after = self._planned(aim.targets)
        report = replace(
            report,
            after=_totals(classes, after),
            details=self.preview(classes, aim.targets) if aim.targets else {},
            warnings=aim.warnings,
            groups=group_counts(classes, classes.strata, after, aim.small),
        )
        return Plan(report, _if_known(classes, after))

    def _aim(self, classes: Classes, around: Surroundings) -> Aim:
        none = np.zeros(classes.strata.shape, dtype=bool)
        if classes.rule and (problem := classes.rule.problem(self.get(self.label_col), classes.labels)):
            return Aim(classes, Targets(none, classes.strata), none, [f"The rows were passed on unchanged. {problem}"])
        if len(classes.labels) == 1 and not classes.rule:
            return Aim(classes, Targets(none, classes.strata), none, [SINGLE_CLASS.format(classes.labels[0])])
        exempt = (
            none if around.only_groups is None else none | ~np.isin(classes.groups.hashes, around.only_groups)[:, None]
        )
        targets = self.targets_for(replace(classes, exempt=exempt))
        unable, need = self.too_small(classes)
        small = targets.chosen & unable & classes.is_grouped
        warnings = small_groups_warnings(classes, small, need, self.get(self.small_groups))
        if not targets:
            warnings.append(NOTHING_TO_DO)
        if small.any():
            targets = self.targets_for(replace(classes, exempt=exempt | unable))
        return Aim(classes, targets, small, warnings)

    def _aim_at(self, table: Table, around: Surroundings) -> Aim:
        aim = self._aim(Classes.of(table), around)
        for warning in aim.warnings:
            table.journal.warn(warning)
        if aim.targets:
            aim = aim._replace(targets=self._reachable(table, aim.targets))
            table.journal.details.update(self.preview(aim.classes, aim.targets))
        return aim

    def _needs(self, classes: Classes, targets: Targets) -> Needs:
        growing = np.flatnonzero((targets.final > classes.strata).any(axis=0)).tolist()
        seeding = (growing or targets.classes) if self.adds_rows and self.reads_features else []
        return Needs(sorted({*self.classes_read(classes, targets), *seeding}), seeding)

    def _needs_for(self, around: Surroundings, census: Census, strata: Ints) -> Needs:
        classes = replace(Classes.counted(census.labels, strata, census.groups), rule=census.rule)
        targets = self._aim(classes, around).targets
        # Before the long scan, so that a user can stop a run that would make far too many rows.
        totals = list(_totals(classes, targets.final).values())
        for label in targets.classes:
            goal = "to be cleaned" if totals[label] is None else f"to become {totals[label]:,}"
            goal = "to grow" if classes.rule and not self.is_exact else goal
            log.info("Class %r: %s rows, %s", classes.labels[label], f"{classes.counts[label]:,}", goal)
        return self._needs(classes, targets) if targets else Needs()

    def _record(self, kind: type[T], **others: Any) -> T:
        """An argument reaches the engine as the field of the same name, whose default serves a sampler without it."""
        names = (name for name in inspect.signature(kind).parameters if self.hasParam(name))
        return kind(**{name: self.getOrDefault(name) for name in names} | others)

    def _column_requests(self) -> list[ColumnRequest]:
        request = self._record(
            ColumnRequest,
            uses_features=self.reads_features,
            only_categories=self.reads_only_categories,
            sets_weights=self.sets_weights,
            added_columns=self.added_columns,
            label_kind=self._label_kind,
        )
        if (argument := self.features_argument) != request.features_argument:
            request = replace(request, features_argument=argument, features_col=[self.getOrDefault(argument)])
        return [request]

    def _options(self, around: Surroundings) -> TableOptions:
        self.check_arguments()
        judged = around.is_key if self.reads_only_categories else around.is_key_or_code
        options = self._record(
            TableOptions,
            columns=replace(self._column_requests()[0], reserved=around.reserved, is_key_or_code=judged),
            ids_may_be_null=around.ids_may_be_null,
            allows_single_class=around.allows_single_class,
            key_holders=around.key_holders,
            can_be_scaled=self.hasParam("scaling"),
            memo=around.memo or Memo(),
            fit_rule=self._fit_rule,
        )
        return replace(options, prefers_sparse=self.hasParam("neighbors") and options.scaling in ("none", "auto"))

    def _table(self, df: DataFrame, staging: Staging, around: Surroundings, needs_for: NeedsFor = no_needs) -> Table:
        return open_table(df, self._options(around), Run.of(df.sparkSession, staging, type(self).__name__), needs_for)

    def _report(self, table: Table, aim: Aim, after: Ints) -> Report:
        journal, census = table.journal, table.census
        return replace(
            self._with_columns(self._blank_report(), table),
            before=dict(zip(table.labels, census.counts, strict=True)),
            after=_totals(aim.classes, after),
            groups=group_counts(aim.classes, census.strata, after, aim.small),
            unlabelled_rows=census.unlabelled.rows,
            invalid_rows=table.features.invalid_rows,
            searches=journal.searches,
            details=journal.details,
            warnings=journal.warnings,
            seconds=dict(journal.seconds),
        )

    def _with_columns(self, report: Report, table: Table) -> Report:
        numeric, categorical = (
            [col.name for col in cols] for cols in (table.columns.numeric, table.columns.categorical)
        )
        return replace(report, features=numeric, categorical=categorical, columns=column_roles(table))

    @property
    def _skips_invalid(self) -> bool:
        return self.reads_features and self._options(Surroundings()).handle_invalid == "skip"

    @property
    def _emits(self) -> str:
        return self.get(self.emit)


def _totals(classes: Classes, strata: Ints) -> dict[Label, int | None]:
    by_class = zip(classes.labels, strata.T, strict=True)
    return {label: None if (rows == UNKNOWN).any() else int(rows.sum()) for label, rows in by_class}


def _if_known(classes: Classes, strata: Ints) -> Classes | None:
    return None if (strata == UNKNOWN).any() else classes.holding(strata)
