"""Samplers in turn, as in a chain or a pipeline. A column plays the same part in all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from spark_resample._engine.output.delivery import Delivery
from spark_resample._engine.platform.staging import Reuse, Staging
from spark_resample._engine.reading.identifiers import keys_and_codes_among
from spark_resample._engine.schema.columns import NewColumn, listed_names
from spark_resample._engine.schema.names import Names
from spark_resample._kernels.rows.arrays import Ints
from spark_resample.base._report import Report
from spark_resample.base._table_sampler import TableSampler
from spark_resample.base.sampler import Outcome, Sampler, Surroundings


def agreeing(step: Sampler, steps: Sequence[Sampler], schema: StructType) -> Sampler:
    """A copy of one of the steps for a table like this, with what the others say of its columns.

    Else it would take another's weight, key or group for a feature, and those can give the label away.
    """
    agreed = step.copy()
    if not isinstance(agreed, TableSampler):
        return agreed
    names, place = Names(schema, case_sensitive=False), next(at for at, other in enumerate(steps) if other is step)
    nearest_first = [*steps[place::-1], *steps[place + 1 :]]
    given = [other._arguments() for other in nearest_first if isinstance(other, TableSampler)]
    agreed._set(weight_col=weight_col_among(step, steps))
    earlier_steps = sum(isinstance(other, TableSampler) for other in steps[:place])
    for arguments in given[1 : 1 + earlier_steps]:
        arguments["weight_col"] = arguments["weight_col"] and str(arguments["weight_col"])  # by now the table has it
    for argument in ("weight_col", "id_col"):
        # One that the table lacks begins with a later step.
        named = (other[argument] for other in given if other[argument] and not isinstance(other[argument], NewColumn))
        shared = next((value for value in named if all(map(names.matches, listed_names(value)))), None)
        if shared and not agreed.getOrDefault(argument):
            agreed._set(**{argument: shared})
    if agreed.hasParam("fixed_cols") and not given[0]["fixed_cols"]:
        (request,) = agreed._column_requests()
        listed = names.find_present([*listed_names(request.features_col), *listed_names(request.categorical_cols)])
        fixed = names.find_present(name for other in given for name in listed_names(other.get("fixed_cols")))
        if shared := [col.name for col in fixed if col in listed or not request.names_features]:
            agreed._set(fixed_cols=shared)
    asked = {other["provenance"] for other in given}
    return agreed._set(provenance="full" if "full" in asked else True) if any(asked) else agreed


def weight_col_among(step: Sampler, steps: Sequence[Sampler]) -> str | None:
    """One that the step would add by default gives way to that of an earlier step."""
    own = step._arguments().get("weight_col")
    earlier = [other._arguments().get("weight_col") for other in takewhile(lambda other: other is not step, steps)]
    return str(next(filter(None, earlier))) if isinstance(own, NewColumn) and any(earlier) else own


def reserved_by(steps: Sequence[Sampler]) -> list[str]:
    """The columns that play a part in any of them, and so are no step's default features."""
    requests = [request for step in steps for request in step._column_requests()]
    parts = (
        (request.group_cols, request.weight_col, request.id_col, request.exclude_cols, list(request.added_columns))
        for request in requests
    )
    scores = [request.features_col for request in requests if request.reads_one_number]
    labels = [request.label_col for request in requests]
    return [name for named in (*parts, scores, labels) for names in named for name in listed_names(names)]


def with_keys_judged(around: Surroundings, rows: DataFrame, steps: Sequence[Sampler], first: Report) -> Surroundings:
    """For the later steps, from the first one's input. After a step, a key repeats or has gaps, and hides."""
    requests, names = [step._column_requests()[0] for step in steps], Names(rows.schema, case_sensitive=False)
    taken = set(names.find_present(reserved_by(steps)))
    has_vector = any(col.is_list for col in names.matches("features"))
    untaken = [] if has_vector else [col for col in names.columns if col not in taken]

    def judged(are_categories: bool) -> dict[str, bool]:
        guesses = [request.guesses_features and request.only_categories == are_categories for request in requests]
        if guesses[0]:  # it has done the work
            verdicts = {"key or code": True, "category" if are_categories else "feature": False}
            return {column["name"]: verdicts[column["role"]] for column in first.columns if column["role"] in verdicts}
        cols = untaken if any(guesses) else []
        found = keys_and_codes_among(rows, cols, are_categories)
        return {col.name: col in found for col in cols}

    return replace(around, is_key_or_code=around.is_key_or_code or judged(False), is_key=around.is_key or judged(True))


@dataclass
class Succession:
    """The rows on their way through the steps."""

    rows: DataFrame  # the caller may change their columns between two steps
    around: Surroundings
    reports: list[Report] = field(default_factory=list)
    _deliveries: list[Delivery] = field(default_factory=list)

    def run(self, step: Sampler, steps: Sequence[Sampler], only_groups: Ints | None = None) -> Outcome:
        """Take the rows through one of the `steps`, none of which is a chain."""
        step, given, around = agreeing(step, steps, self.rows.schema), self.rows, self.around
        is_from_a_step = bool(self._deliveries) and given is self._deliveries[-1].rows
        # A step reads its input several times, which must not repeat the step before it.
        if self.reports and self.reports[-1].after != self.reports[-1].before:
            self.rows = around.staged.enter_context(Staging(step.getOrDefault("staging"))).keep(given, Reuse.BUILT_ON)
        reserved = [*around.reserved, *reserved_by(steps)]
        outcome = step._run(self.rows, replace(around, reserved=reserved, only_groups=only_groups))
        if not self.reports:
            around = with_keys_judged(around, given, steps, outcome.report)
        # A key that a step removes is still the user's.
        key_holders = around.key_holders if is_from_a_step else [*around.key_holders, given]
        self.around = replace(around, key_holders=key_holders, ids_may_be_null=around.ids_may_be_null or step.adds_rows)
        self.rows = outcome.delivery.rows
        self._deliveries.append(outcome.delivery)
        self.reports.append(outcome.report)
        return outcome

    @property
    def delivery(self) -> Delivery:
        """The last step's rows, and those that any step removed."""
        return Delivery(self.rows, lambda: [rows for step in self._deliveries for rows in step.removed()])
