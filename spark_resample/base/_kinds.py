"""The three kinds of sampler, and the sets of arguments that one can add."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from spark_resample._engine.output.decision import Decision
from spark_resample._engine.reading.table import Table
from spark_resample._kernels.rows.arrays import Mask
from spark_resample.base import check, common
from spark_resample.base._argument import Argument
from spark_resample.base._strategy import Classes, Targets
from spark_resample.base._table_sampler import TableSampler
from spark_resample.errors import ResampleError


class UsesFeatures(TableSampler):
    """Add this to a sampler's bases, before its kind, to give its points features."""

    features_col: Argument[common.ColumnNames] = Argument(
        check.optional(check.columns),
        "The features: one vector or array column, or a list of numeric, date, timestamp, vector and array columns. By "
        "default it is the column called features, or else every numeric column that has no other part to play and "
        "doesn't look like a key or a code. With * those count too.",
        default=None,
    )
    categorical_cols: Argument[common.ColumnNames] = Argument(
        check.optional(check.columns),
        "The features that are categories, such as strings or codes. They count in distances, and a new row takes "
        "an existing value for them.",
        default=None,
    )
    exclude_cols: Argument[common.ColumnNames] = Argument(
        check.optional(check.columns),
        "Columns to leave out of the default features. They stay in the table, and a new row has its seed's values.",
        default=None,
    )
    handle_invalid: Argument[Literal["keep", "ignore", "skip", "error"]] = Argument(
        check.one_of("keep", "ignore", "skip", "error"),
        "What happens to rows with a null, NaN or infinite feature: keep lets them take part, ignore leaves them in"
        " the table but out of the resampling, skip drops them, and error refuses the run.",
        default="keep",
    )


class UsesNeighbors(UsesFeatures):
    """As `UsesFeatures`, for a sampler that also searches for neighbours."""

    scaling: Argument[common.Scaling] = common.scaling
    metric: Argument[common.Distance] = common.metric
    neighbors: Argument[common.SearchMethod] = common.neighbors


class OverSampler(TableSampler):
    """The base of a sampler that grows classes to a count.

    Its `resample` adds the rows of `Context.to_add`, with `Context.interpolate`, `Context.synthesize` or
    `Context.copy`.
    """

    sampling_strategy: Argument[common.Strategy] = Argument(
        check.counts_strategy(barred="majority"),
        "The target. With auto, every class grows to the size of the largest. It can also be minority, not "
        "minority, not majority or all; a minority/majority ratio such as 0.5; or a dict of final counts by class.",
        default="auto",
    )
    sampling_rate: Argument[float | None] = Argument(
        check.optional(check.number(0, above=True)),
        "Another way to set the target, instead of sampling_strategy. A class gains this many times its rows.",
        default=None,
    )
    new_ids: Argument[common.NewIds] = common.new_ids

    adds_rows = True

    @property
    def removes_rows(self) -> bool:
        return self._skips_invalid

    def check_arguments(self) -> None:
        """Refuse arguments that are each fine, but not with each other. An override must call this one too."""
        super().check_arguments()
        _check_one_target(self)

    def too_small(self, classes: Classes) -> tuple[Mask, str]:
        """By group and class, the strata that are too small to resample; and a few words on why, for the warning.

        It counts only in a run with ``group_cols``. For an oversampler, a stratum needs two usable rows by default.
        """
        if self.get(self.small_groups) == "repeat":
            return classes.valid_strata < 1, "there is no usable row to repeat"
        return classes.valid_strata < 2, "a new row needs two to lie between"

    def preview(self, classes: Classes, targets: Targets) -> dict[str, Any]:
        """Refuse what the counts show to be impossible, and give any details of the report that they decide.

        `plan` calls it too. By default, an oversampler refuses to grow a class that has fewer than two usable rows.
        """
        for label in () if classes.is_grouped else targets.classes:
            if (usable := classes.valid_strata[0, label]) < 2:
                rows = (
                    f"{usable} row with valid features" if classes.counts[label] > 1 else f"{classes.counts[label]} row"
                )
                raise ResampleError(
                    f"Class {classes.labels[label]!r} has {rows}, and a new row needs two to lie between. Use "
                    "RandomOverSampler, or leave the class out with a sampling_strategy dict."
                )
        return {}

    def targets_for(self, classes: Classes) -> Targets:
        return classes.grown(self.get(self.sampling_strategy), self.get(self.sampling_rate))


class UnderSampler(TableSampler):
    """The base of a sampler that cuts classes to a count. Invalid rows that take no part all stay.

    Its `resample` chooses as many points as `Context.to_keep` says, and gives them to `Context.keep`.
    """

    sampling_strategy: Argument[common.Strategy] = Argument(
        check.counts_strategy(barred="minority"),
        "The target. With auto, every class is cut to the size of the smallest. It can also be majority, not "
        "minority, not majority or all; a minority/majority ratio such as 0.5; or a dict of final counts by class.",
        default="auto",
    )
    sampling_rate: Argument[float | None] = Argument(
        check.optional(check.number(0, above=True)),
        "Another way to set the target, instead of sampling_strategy. A class keeps this many times the minority.",
        default=None,
    )

    def check_arguments(self) -> None:
        super().check_arguments()
        _check_one_target(self)

    def too_small(self, classes: Classes) -> tuple[Mask, str]:
        follows_minority = isinstance(self.get(self.sampling_strategy), str | float)
        return (classes.minority_rows == 0) & follows_minority, "there is no minority row to set its target by"

    def targets_for(self, classes: Classes) -> Targets:
        return classes.shrunk(self.get(self.sampling_strategy), self.get(self.sampling_rate))

    def _reachable(self, table: Table, targets: Targets) -> Targets:
        invalid = (table.strata - table.valid_strata) * targets.chosen
        for label in targets.classes:
            name, final, untouchable = table.labels[label], targets.final[:, label], invalid[:, label]
            is_past = (untouchable > final).any()
            affected = untouchable > final if is_past else 2 * untouchable > final
            target, staying, where = (
                final[affected].sum(),
                untouchable[affected].sum(),
                table.groups.some(affected.sum()),
            )
            cause = f'because its {staying:,} invalid rows all stay. Set handle_invalid to "keep" or "skip".'
            if is_past:
                table.journal.warn(
                    f"Class {name!r} keeps {staying - target:,} rows more than its target of {target:,}{where}, {cause}"
                )
            elif affected.any():
                table.journal.warn(
                    f"Only {target - staying:,} of the {target:,} rows that class {name!r} keeps{where} are chosen, "
                    + cause
                )
        return replace(targets, final=targets.final.clip(invalid))

    def _decide(self, table: Table, targets: Targets) -> Decision:
        has_choice = table.valid_strata[targets.chosen].any()
        return super()._decide(table, targets) if has_choice else Decision.of_no_change(table, targets.chosen)


class Cleaner(TableSampler):
    """The base of a sampler that removes the rows that break a rule, however many they are.

    Its `resample` gives those points to `Context.remove`, which spares the classes that are not to be cleaned.
    """

    sampling_strategy: Argument[str | Sequence[Any]] = Argument(
        check.classes_strategy,
        "The classes that may lose rows. With auto, that is all but the smallest. It can also be minority, "
        "majority, not minority, not majority or all, or a list of classes.",
        default="auto",
    )

    is_exact = False

    def too_small(self, classes: Classes) -> tuple[Mask, str]:
        return (classes.valid_strata > 0).sum(axis=1, keepdims=True) < 2, "cleaning needs usable rows of two classes"

    def targets_for(self, classes: Classes) -> Targets:
        return classes.cleaned(self.get(self.sampling_strategy))

    def _decide(self, table: Table, targets: Targets) -> Decision:
        usable = replace(targets, chosen=targets.chosen & (table.valid_strata > 0))
        if not usable or table.valid_strata.any(axis=0).sum() < 2:
            if targets:
                table.journal.warn("No row was removed: too few classes have rows with valid features.")
            return Decision.of_no_change(table, targets.chosen)
        decision = super()._decide(table, usable)
        if (decision.after == table.strata).all():
            table.journal.warn(f"No row was removed: none meets the rule of {type(self).__name__}.")
        for label, emptied in enumerate((usable.chosen & (decision.after == 0)).sum(axis=0).tolist()):
            if emptied:
                table.journal.warn(
                    f"Every row of class {table.labels[label]!r} was removed{table.groups.some(emptied)}."
                )
        return decision


def _check_one_target(sampler: OverSampler | UnderSampler) -> None:
    default = sampler.declared_arguments()["sampling_strategy"].default
    if sampler.getOrDefault("sampling_rate") and sampler.getOrDefault("sampling_strategy") not in ("auto", default):
        raise ResampleError("sampling_rate and sampling_strategy both set the target. Give only one.")
