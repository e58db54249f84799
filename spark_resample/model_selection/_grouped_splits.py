"""Parting a table whose groups must stay whole.

The driver shares out buckets of groups. A group with a scarce class is a bucket by itself, and the others are hashed.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.output.delivery import guarded
from spark_resample._engine.platform.pinning import unless_changed
from spark_resample._engine.reading.class_rules import LabelCounts
from spark_resample._engine.reading.table import Table
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.columns import Col
from spark_resample._kernels.rows.arrays import Floats, Ints
from spark_resample.errors import ResampleError, ResampleWarning
from spark_resample.model_selection._label_sets import label_set

_BUCKETS = 1 << 14
_BUCKET_COUNTS = 500_000  # buckets times classes
_LISTED_GROUPS = 10_000
_TRADED_SETS = 200  # the heaviest; among more, the light ones fill every gap
_TRADES = 100


class _Classes(NamedTuple):
    """What is to be shared evenly. One more comes after these: the rows without a class, or with several labels all."""

    titles: list[str]
    counts: Sequence[int]
    of_row: str  # SQL that gives a row for each that a row counts for

    @classmethod
    def of(cls, table: Table) -> "_Classes":
        if isinstance(rule := table.census.rule, LabelCounts):
            of_row = f"explode(if(cls IS NULL, array({len(rule.names)}), {label_set(table)}))"
            return cls([f"The label {name!r}" for name in rule.names], rule.rows, of_row)
        return cls([f"Class {label!r}" for label in table.labels], table.counts, f"coalesce(cls, {len(table.counts)})")


def with_parts_by_group(table: Table, groups: Sequence[Col], weights: Sequence[float], are_folds: bool) -> DataFrame:
    """Every row, with its ``part``."""
    shared, shares = _Classes.of(table), np.array(weights) / sum(weights)
    classes, needs_every_class = len(shared.counts), are_folds and not table.census.rule
    rows = table.rows.selectExpr("*", f"{sql.draw_of(sql.group_hash(groups), table.salt('groups'))} grp")
    members = rows.selectExpr("grp", f"{shared.of_row} counted_as")
    found = {row[0]: row[1] for row in members.groupBy("counted_as").agg(F.count_distinct("grp")).collect()}
    spread = np.array([found.get(label, 0) for label in range(classes)])
    for label in np.flatnonzero(spread < len(weights)).tolist() if needs_every_class else ():
        raise ResampleError(
            f"{shared.titles[label]} is in only {spread[label]} groups of group_cols, too few for "
            f"{len(weights)} folds. Lower n_folds, or use smaller groups."
        )
    listed, hashed_buckets = _scarce_groups(members, spread), min(_BUCKETS, _BUCKET_COUNTS // classes)
    rows = rows.selectExpr("*", f"if({sql.is_one_of('grp', listed)}, grp, pmod(grp, {hashed_buckets})) bucket_id")
    checksum = f"sum({sql.checksum('hash', 'grp')})"
    members = rows.selectExpr("bucket_id", "hash", "grp", f"{shared.of_row} counted_as")
    tallies = members.groupBy("bucket_id", "counted_as").agg(F.count("*"), F.expr(checksum))
    bucket, label, count, checksums = np.array(tallies.collect()).T
    buckets, place = np.unique(bucket, return_inverse=True)
    counts = np.zeros((len(buckets), classes + 1), dtype=np.int64)
    counts[place, label] = count
    parts = packed(counts, shares)
    if are_folds:
        parts = with_every_class(counts[:, :classes], parts, len(weights))
    _check_parts(shared, counts, parts, shares, spread, needs_every_class)
    cases = (
        f"WHEN {sql.is_one_of('bucket_id', buckets[parts == part].tolist())} THEN {part}"
        for part in range(1, len(weights))
    )
    parted = rows.selectExpr("*", f"CASE {' '.join(cases)} ELSE 0 END part")
    return unless_changed(guarded(table, parted), members, {checksum: int(checksums.sum())})


def _scarce_groups(members: DataFrame, spread: Ints) -> list[int]:
    """Those of the classes with the fewest. Two of them in one bucket could leave a part without the class."""
    order = np.argsort(spread, kind="stable")
    if not len(scarce := order[np.cumsum(spread[order]) <= _LISTED_GROUPS]):
        return []
    listed = members.where(sql.is_one_of("counted_as", scarce.tolist())).select("grp").distinct()
    return sorted(row.grp for row in listed.coalesce(1).head(_LISTED_GROUPS))


def _check_parts(shared: _Classes, counts: Ints, parts: Ints, shares: Floats, spread: Ints, is_strict: bool) -> None:
    if len(set(parts)) < np.count_nonzero(shares):
        raise ResampleError(
            f"The {len(parts)} groups of group_cols are too few or too large to fill each part. Ask for fewer parts, "
            "or for more equal ones."
        )
    filled = np.array([counts[parts == part, :-1].sum(axis=0) for part in range(len(shares))])
    is_missed = (filled == 0) & (shares[:, None] * shared.counts >= 1 - 1e-9)
    for label in np.flatnonzero(is_missed.any(axis=0)).tolist()[:3]:
        problem = f"{shared.titles[label]} is in {spread[label]:,} groups of group_cols, and part"
        problem += f" {is_missed[:, label].argmax()} gets none of them. Ask for fewer parts, or use smaller groups."
        if is_strict:
            raise ResampleError(problem)
        warnings.warn(problem, ResampleWarning, stacklevel=5)


def packed(counts: Ints, shares: Floats) -> Ints:
    """A part for each set, from its rows by class, such that each part has about its share of every class.

    The sets that weigh most in any class go first, each to where it lowers the squared relative shortfall most. Then
    pairs of sets trade places while that helps.
    """
    fractions, open_parts = counts / np.maximum(counts.sum(axis=0), 1), np.flatnonzero(shares)
    shares, order = shares[open_parts], np.argsort(-fractions.max(axis=1), kind="stable")
    filled, parts = np.zeros((len(shares), counts.shape[1])), np.zeros(len(counts), dtype=np.int64)
    for at in order:
        parts[at] = ((2 * filled + fractions[at]) @ fractions[at] / shares).argmin()
        filled[parts[at]] += fractions[at]
    heavy = order[:_TRADED_SETS]
    products = fractions[heavy] @ fractions[heavy].T
    squared_gaps = np.diag(products)[:, None] + np.diag(products) - 2 * products
    for _ in range(_TRADES):
        held = parts[heavy]
        levels = filled[held] @ fractions[heavy].T
        # By set and other set: what it costs the first one's part to give it away for the other.
        costs = (2 * (levels - np.diag(levels)[:, None]) + squared_gaps) / shares[held, None]
        costs = (costs + costs.T) * (held[:, None] != held)
        if costs.min() > -1e-12:
            break
        pair = heavy[list(np.unravel_index(costs.argmin(), costs.shape))]
        filled[parts[pair]] += fractions[pair[::-1]] - fractions[pair]
        parts[pair] = parts[pair[::-1]]
    return open_parts[parts]


def with_every_class(counts: Ints, parts: Ints, part_count: int) -> Ints:
    """The parts, after each that lacks a class has taken the lightest such set that another can do without."""
    parts, has = parts.copy(), (counts > 0).astype(np.int64)
    weights, sets = (counts / np.maximum(counts.sum(axis=0), 1)).sum(axis=1), np.zeros((part_count, has.shape[1]), int)
    np.add.at(sets, parts, has)
    for part, label in np.argwhere(sets == 0):
        holders = np.flatnonzero(has[:, label])
        movable = holders[(sets[parts[holders]] > has[holders]).all(axis=1, where=has[holders] > 0)]
        if len(movable) and not sets[part, label]:
            moved = movable[weights[movable].argmin()]
            sets[parts[moved]] -= has[moved]
            sets[part] += has[moved]
            parts[moved] = part
    return parts
