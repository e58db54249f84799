"""Whether new rows keep to the rules that the real ones follow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col, Columns
from spark_resample._engine.schema.times import TIME_TYPES
from spark_resample._kernels.rows.arrays import Ints
from spark_resample.base._inputs import spark_frame
from spark_resample.base._report import Report, Result
from spark_resample.errors import ResampleError
from spark_resample.inspection._dependencies import NULL, dependencies, linked
from spark_resample.inspection._samples import added_rows, aliased, classes_shown, columns_of, distinct_sample, emit_of

_REAL_ROWS = 20_000
_NEW_ROWS = 5_000
_MOST_CELLS = 1_000_000
_MOST_COLUMNS = 200
_MOST_PAIRABLE = 12
_MOST_CLASSES = 10
_BROKEN = ["given", "determined", "real", "new"]
_CHECKED_TYPES = (T.NumericType, T.StringType, T.BooleanType, *TIME_TYPES)


@dataclass(frozen=True, repr=False)
class NewRowsCheck:
    """What `check_new_rows` found.

    Attributes
    ----------
    broken : pandas.DataFrame
        A row for each rule that new rows break. The columns ``given`` settle the value of the ``determined`` one, and
        ``real`` and ``new`` are the shares of such rows that contradict it.
    fixed_cols : list of str
        The value of that argument which mends them all. It includes the columns that were fixed already.
    real_rows, new_rows : int
        The sizes of the samples.
    unchecked : list of str
        The features that are vectors or arrays, and the columns past the limit of 200.
    """

    broken: pd.DataFrame
    fixed_cols: list[str]
    real_rows: int
    new_rows: int
    unchecked: list[str]

    def __repr__(self) -> str:
        summary, rules, remedy = self._in_words()
        return "\n".join([summary, *(f"  {rule}" for rule in rules), remedy]).strip()

    def _repr_html_(self) -> str:
        summary, rules, remedy = self._in_words()
        listed = "".join(f"<li>{escape(rule)}</li>" for rule in rules)
        return f"<p>{escape(summary)}</p>" + f"<ul>{listed}</ul><p><code>{escape(remedy)}</code></p>" * bool(rules)

    def _in_words(self) -> tuple[str, list[str], str]:
        others = f" and {len(self.unchecked) - 10:,} more" * (len(self.unchecked) > 10)
        unchecked = f" Not checked: {', '.join(self.unchecked[:10])}{others}." * bool(self.unchecked)
        if not self.new_rows:
            return f"No new row was found whose plain columns differ from every real one's.{unchecked}", [], ""
        samples = f"In samples of {self.real_rows:,} real and {self.new_rows:,} new rows"
        if self.broken.empty:
            return f"{samples}, the new ones break no rule that was found among the real ones.{unchecked}", [], ""
        rules = [
            f"{given} determine{'s' * (len(rows.given.iloc[0]) == 1)} "
            + ", ".join(f"{row.determined} ({row.new:.0%})" for row in rows.itertuples())
            for given, rows in self.broken.groupby(self.broken.given.map(" and ".join), sort=False)
        ]
        summary = f"{samples}, these rules hold for the real ones, and this share of the new ones breaks them."
        return summary + unchecked, rules, f"fixed_cols={self.fixed_cols!r}"


def check_new_rows(df: DataFrame, result: Result) -> NewRowsCheck:
    """Name the columns that determine one another among real rows, but no longer do among new ones.

    It looks at bounded samples, and at plain columns only: not at the slots of vectors and arrays.

    Parameters
    ----------
    df : DataFrame
        The table that was resampled.
    result : Result
        What the sampler's ``run`` gave, before it is released.

    Examples
    --------
    >>> from spark_resample import SMOTE
    >>> columns = "sin(id) x", "string(id % 9) shop", "id % 9 * 100 floor_space", "int(id < 60) label"
    >>> df = spark.range(400).selectExpr(*columns)
    >>> with SMOTE().run(df) as result:
    ...     check_new_rows(df, result).fixed_cols
    ['floor_space']
    """
    if not isinstance(result, Result):
        raise ResampleError("check_new_rows needs the result of a sampler's run, and not that of fit_resample.")
    df, report = spark_frame(df), result.report
    if emit_of(report) == "removed":
        raise ResampleError('With emit="removed" the result has no new rows to check. Leave emit out.')
    if not (changed := _changed(report)):
        return NewRowsCheck(pd.DataFrame(columns=_BROKEN), _in_order(report, _with_role(report, "fixed")), 0, 0, [])
    columns = columns_of(df, report)
    plain = _plain_columns(columns, changed)
    checked = sorted(plain[:_MOST_COLUMNS], key=lambda col: col.position)
    real, new = _samples(df, spark_frame(result.data), report, columns, checked)

    names = [col.name for col in checked]
    pairable = [at for at, col in enumerate(checked) if col in columns.categorical or not _is_number(col)]
    found = dependencies(real, new, pairable[:_MOST_PAIRABLE])
    broken = [
        rule for rule in found if rule.is_broken and any(names[at] in changed for at in (*rule.given, rule.determined))
    ]
    broken.sort(key=lambda rule: -rule.new_share)
    to_fix = {names[at] for at in linked(found, {rule.determined for rule in broken})} & changed
    rules = [(tuple(names[at] for at in r.given), names[r.determined], r.real_share, r.new_share) for r in broken]
    return NewRowsCheck(
        pd.DataFrame(rules, columns=_BROKEN),
        _in_order(report, to_fix | _with_role(report, "fixed")),
        len(real),
        len(new),
        [col.name for col in (*(col for col in columns.features if col.is_list), *plain[_MOST_COLUMNS:])],
    )


def _in_order(report: Report, names: set[str]) -> list[str]:
    return [column["name"] for column in report.columns if column["name"] in names]


def _with_role(report: Report, role: str) -> set[str]:
    return {column["name"] for step in report.steps or [report] for column in step.columns if column["role"] == role}


def _changed(report: Report) -> set[str]:
    """The features that some step's new rows may not take from their seeds."""
    changed: set[str] = set()
    for step in (step for step in report.steps or [report] if "new_ids" in step.parameters):
        # Without that argument, only a sampler of categories alone votes.
        votes = step.parameters.get("new_categories", "seed" if step.features else "vote") == "vote"
        changed |= _with_role(step, "feature") | (_with_role(step, "category") if votes else set())
    return changed


def _is_number(col: Col) -> bool:
    return isinstance(col.type, T.NumericType)


def _plain_columns(columns: Columns, changed: set[str]) -> list[Col]:
    """The likeliest to determine others come first, and then those that may have changed."""
    set_by_the_run = {*columns.labels, columns.id, columns.weight, *columns.provenance.values()}
    plain = [col for col in columns.all if isinstance(col.type, _CHECKED_TYPES) and col not in set_by_the_run]
    return sorted(plain, key=lambda col: (_is_number(col), col.name not in changed))


def _samples(
    df: DataFrame, data: DataFrame, report: Report, columns: Columns, checked: Sequence[Col]
) -> tuple[Ints, Ints]:
    """Distinct real rows of every class, and new rows that are unlike them all."""
    # Centroids are new rows of a class that shrinks.
    added = added_rows(report) or {c: rows for c, rows in report.after.items() if rows and rows != report.before[c]}
    if not (added and checked):
        return np.empty((0, len(checked)), dtype=np.int64), np.empty((0, len(checked)), dtype=np.int64)
    before, after = (_hashed(aliased(rows, columns, report), columns, checked) for rows in (df, data))
    most_real, most_new = (min(rows, _MOST_CELLS // len(checked)) for rows in (_REAL_ROWS, _NEW_ROWS))
    growing = sorted(added, key=lambda name: -added[name])[:_MOST_CLASSES]
    classes = {*growing, *classes_shown(report, _MOST_CLASSES)}
    real = distinct_sample(before, _shares(most_real, {name: report.before[name] for name in classes}))
    shares = _shares(most_new, {name: added[name] for name in growing})
    new = distinct_sample(after, shares).join(distinct_sample(before, shares), "hash", "left_anti")
    return _collected(real, most_real, len(checked)), _collected(new, most_new, len(checked))


def _shares(rows: int, sizes: Mapping[Any, int]) -> dict[Any, float]:
    """As many of each class, since the rules must be seen to hold for the rare ones too."""
    return {label: rows / len(sizes) / size for label, size in sizes.items()}


def _hashed(rows: DataFrame, columns: Columns, checked: Sequence[Col]) -> DataFrame:
    cells = ", ".join(f"nvl2({col.alias}, xxhash64({col.alias}), {NULL}L)" for col in checked)
    identity = sql.content_hash([columns.label, *checked])
    return rows.selectExpr(f"{identity} hash", f"{columns.label.alias} label", f"array({cells}) hashes")


def _collected(sample: DataFrame, most: int, width: int) -> Ints:
    found = sample.select("hash", "cells.hashes").orderBy("hash").head(most)
    return np.array([row.hashes for row in found], dtype=np.int64).reshape(-1, width)
