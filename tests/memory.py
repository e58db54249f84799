"""A sampler's run on a pandas table, with no JVM.

The algorithm is the product's, and gets the same `Context`. This only stands in for the SQL on either side of it: it
hashes the rows as Spark does, and turns the decision into rows. `samplers/test_memory.py` checks both against Spark.

It takes plain columns, and a label in every row. It makes no guess at keys and codes.
Chains, and the arguments that only SQL carries out, need Spark.
"""

import math
import struct
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql.pandas.types import from_arrow_schema

from spark_resample._engine.output.cutoffs import find_stratum_cutoffs
from spark_resample._engine.output.synthesis import Synthesis
from spark_resample._engine.platform.journal import Journal
from spark_resample._engine.platform.kernel_log import KernelLog
from spark_resample._engine.platform.run import Run
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.reading import class_rules
from spark_resample._engine.reading.groups import Groups
from spark_resample._engine.reading.head import Head
from spark_resample._engine.reading.opening import Needs, Reader, _census_of, no_needs
from spark_resample._engine.schema.columns import IS_SYNTHETIC, NEIGHBOR_ID, SEED_ID, STEP
from spark_resample._engine.schema.layout import FIRST_HASH, Layout
from spark_resample._engine.schema.roles import resolve_columns
from spark_resample._kernels import limits
from spark_resample._kernels.distance.missing import NULL_CELL
from spark_resample._kernels.rows.draws import choice, draw
from spark_resample.base._context import Context
from spark_resample.base._report import column_roles
from spark_resample.base._strategy import Classes
from spark_resample.base._table_sampler import TableSampler
from spark_resample.base.sampler import Surroundings
from tests import reference

_NEEDS_SPARK = {"emit": "all", "reweight": False, "new_ids": "null"}  # with any other value


def frame(x, y):
    x = np.asarray(x, dtype=float).reshape(len(y), -1)
    return pd.DataFrame({"id": range(len(y)), **{f"f{i}": c for i, c in enumerate(x.T)}, "label": y})


def supports(kind):
    return kind._run is TableSampler._run


def resample(sampler, df):
    """The result, and the report."""
    assert supports(type(sampler)), "its steps need Spark"
    for name, value in _NEEDS_SPARK.items():
        assert sampler.get_params().get(name, value) == value, f"{name} needs Spark"
    around = Surroundings()
    table = open_table(sampler, df, partial(sampler._needs_for, around))
    aim = sampler._aim_at(table, around)
    decision = sampler._decide(table, aim.targets)
    return _delivered(decision, df), sampler._report(table, aim, decision.after)


def plan(sampler, df):
    table = open_table(sampler, df)
    aim = sampler._aim_at(table, Surroundings())
    columns = column_roles(table, {col: int(df[col.name].isna().sum()) for col in table.columns.all})
    return replace(sampler._report(table, aim, sampler._planned(aim.targets)), is_plan=True, columns=columns)


def context_of(sampler, df):
    """What the sampler's `resample` would be given, with the points of every class."""
    table = open_table(sampler, df, lambda census, _: Needs(range(len(census.labels))))
    targets = sampler.targets_for(Classes.of(table))
    return Context(table, targets, Needs(table.classes), sampler.get_params().get("neighbors", "auto"))


def folds_of(sampler, df, purpose, count):
    """Which rows go together is a draw, so the references are told."""
    return choice(keys_of(df.id.sort_values()), open_table(sampler, df).salt(purpose), count)


def keys_of(ids):
    assert ids.dtype == np.int64 and ids.is_unique, "only a unique long is hashed as Spark would"
    return draw(ids.to_numpy(), 0)


# From pandas to a table


class _DriverRun(Run):
    @property
    def copy_bytes(self):  # no JVM's heap bounds it
        return self.limits.copy_bytes


def open_table(sampler, df, needs_for=no_needs):
    """The whole table is its head, however long it is."""
    options = sampler._options(Surroundings())
    schema = from_arrow_schema(pa.Schema.from_pandas(df, preserve_index=False))
    columns = resolve_columns(schema, options.columns, case_sensitive=False)
    labels = df[[col.name for col in columns.labels]]
    assert len(columns.id_parts) == 1 and labels.notna().all(axis=None), "give an id_col, and every row a label"
    rule = options.fit_rule and _fitted(options.fit_rule, labels, columns)
    layout = Layout.of(columns, {}, {})
    head = _head(df, columns, layout, rule)
    sizes = replace(limits.current.get(), driver_work=math.inf)
    run = _DriverRun(None, Staging("none"), Journal(None, type(sampler).__name__), KernelLog(None), sizes)
    census = replace(_census(df, head, columns), rule=rule)
    run.journal.details.update(rule.details if rule else {})
    table = Reader(run, None, columns, layout, census, head, options).table(
        needs_for, checks_hashes=True, is_ordered=True
    )
    assert not table.excludes and not table.features.inexact, "only SQL sets rows aside, or keeps every digit"
    return table


def _fitted(fit_rule, labels, columns):
    """With the figures that SQL would find."""
    with (
        patch.object(class_rules, "values_of", lambda *_: labels.to_numpy(float).ravel()),
        patch.object(class_rules, "box_plot_points", reference.box_plot_points),
        patch.object(class_rules, "_rows_with", lambda *_: [int(rows) for rows in labels.sum()]),
    ):
        return fit_rule(None, columns.labels)


def _classes(df, columns, rule):
    labels = df[[col.name for col in columns.labels]]
    if isinstance(rule, class_rules.Ranges):
        return np.array(rule.names)[np.searchsorted(rule.starts, labels.iloc[:, 0], "right")].tolist()
    if isinstance(rule, class_rules.LabelCounts):
        return np.where(labels.loc[:, rule.is_rare].any(axis=1), "rare", "common").tolist()
    return labels.iloc[:, 0].tolist()


def _head(df, columns, layout, rule):
    rows, cells = len(df), np.empty((len(df), len(layout.features)))
    for at, feature in enumerate(layout.features):
        cells[:, at] = _encoded(df[feature.col.name], feature)
    plain = pa.ListArray.from_arrays(np.arange(rows + 1) * cells.shape[1], pa.array(cells.ravel(), from_pandas=True))
    values = [keys_of(df[columns.id.name]), np.zeros(rows, dtype=np.int64), plain]
    values += [_group_hashes(df, columns)] if columns.groups else []
    points = layout.points_of(pa.RecordBatch.from_arrays(values, [str(at) for at in range(len(values))]))
    hashed = [[None] * rows if f.is_number else df[f.col.name] for f in layout.features if f.is_hashed]
    texts = pa.array([text for row in zip(*hashed, strict=True) for text in row], pa.string(), from_pandas=True)
    return Head(_classes(df, columns, rule), [0] * rows, [False] * rows, points, texts, is_whole=True)


def _encoded(values, feature):
    """As `Feature.encoded`."""
    if not feature.is_number:
        values = values.map({text: (_xxhash64(text) % 2**64 >> 12) + FIRST_HASH for text in values.dropna().unique()})
    return values.astype(float).fillna(NULL_CELL) if feature.is_categorical else values.astype(float)


def _group_values(df, columns):
    cells = df[[col.name for col in columns.groups]].astype(object)
    return list(cells.where(cells.notna(), None).itertuples(index=False, name=None))


def _group_hashes(df, columns):
    """As `expressions.group_hash`."""
    groups = _group_values(df, columns)
    hashes = {group: _xxhash64(*(part for value in group for part in (value, value is None))) for group in set(groups)}
    return np.array([hashes[group] for group in groups], dtype=np.int64)


def _census(df, head, columns):
    census = _census_of(head, columns)
    if not columns.groups:
        return census
    texts = [tuple(None if value is None else str(value) for value in group) for group in _group_values(df, columns)]
    groups = Groups.of(columns.groups, head.points.group, texts)
    strata = np.zeros((len(groups), len(census.labels)), dtype=np.int64)
    np.add.at(strata, (groups.index(head.points.group), pd.Index(census.labels).get_indexer(head.labels)), 1)
    return replace(census, groups=groups, strata=strata)


def _xxhash64(*values):
    """Spark's, of nulls, booleans, longs and strings of under 32 bytes."""
    p1, p2, p3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
    p4, p5 = 0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5

    def rotated(word, bits):
        word %= 2**64
        return (word << bits | word >> 64 - bits) % 2**64

    state = 42
    for value in (value for value in values if value is not None):
        data = (
            value.encode() if isinstance(value, str) else struct.pack("<i" if isinstance(value, bool) else "<q", value)
        )
        assert len(data) < 32, "a longer string takes another path"
        state += p5 + len(data)
        while data:
            size = 8 if len(data) >= 8 else 4 if len(data) >= 4 else 1
            word, data = int.from_bytes(data[:size], "little"), data[size:]
            if size == 8:
                state = rotated(state ^ rotated(word * p2, 31) * p1, 27) * p1 + p4
            elif size == 4:
                state = rotated(state ^ word * p1, 23) * p2 + p3
            else:
                state = rotated(state ^ word * p5, 11) * p1
        state %= 2**64
        for shift, factor in ((33, p2), (29, p3), (32, 1)):
            state = (state ^ state >> shift) * factor % 2**64
    return state - 2**64 * (state >= 2**63)


# From a decision to pandas


def _delivered(decision, df):
    """The rows that stay, in the table's order, and then the new ones."""
    table, columns = decision.table, decision.table.columns
    table.find_keys(table.classes)  # as any result does before it chooses rows
    rows = df.set_axis(keys_of(df[columns.id.name]))
    group = table.groups.index(_group_hashes(df, columns)) if table.is_grouped else np.zeros(len(df), dtype=np.int64)
    strata = group, pd.Index(table.labels).get_indexer(_classes(df, columns, table.census.rule))
    originals = _with_values(decision, rows)[_stays(decision, rows.index.to_numpy(), strata)]
    parts = [originals.assign(**{IS_SYNTHETIC: False})]
    for new in decision.new:
        made = _interpolated(new, rows) if isinstance(new, Synthesis) else [_copied(table, new, rows, strata)]
        parts += [
            seeds.assign(**{IS_SYNTHETIC: True, SEED_ID: seeds[columns.id.name], columns.id.name: np.nan})
            for seeds in made
        ]
    out = pd.concat(parts, ignore_index=True).reindex(columns=[*df.columns, *(field.name for field in columns.added)])
    weight = columns.request.weight_col
    return out.fillna({weight: 1.0}) if weight is not None and columns.weight is None else out


def _stays(decision, keys, strata):
    is_exempt = ~decision.chosen[strata]
    if decision.kept is not None:
        return is_exempt | np.isin(keys, decision.kept.held.key)
    if decision.removed is not None:
        return ~np.isin(keys, decision.removed.held.key)
    if decision.is_random:
        return is_exempt | _are_drawn(decision.table, decision.staying, "kept", keys, strata)
    return np.ones(len(keys), dtype=bool)


def _are_drawn(table, wanted, purpose, keys, strata):
    salt = table.salt(purpose)
    return draw(keys, salt) <= find_stratum_cutoffs(table, wanted, salt)[strata]


def _by_key(points, value_of):
    return pd.Series(value_of(points.held), points.held.key)


def _with_values(decision, rows):
    rows = rows.assign(**{name: _by_key(*values) for name, values in decision.columns.items()})
    if decision.weights is None:
        return rows
    name = decision.table.columns.request.weight_col
    return rows.assign(**{name: rows.get(name, 1.0) * _by_key(*decision.weights).reindex(rows.index, fill_value=1.0)})


def _copied(table, copies, rows, strata):
    if copies.seeds:
        quotas = _by_key(*copies.seeds)
        return rows.loc[quotas.index.repeat(quotas)]
    each, left_over = np.divmod(copies.counts, np.maximum(table.strata, 1))
    return rows.loc[
        rows.index.repeat(each[strata] + _are_drawn(table, left_over, "quotas", rows.index.to_numpy(), strata))
    ]


def _interpolated(synthesis, rows):
    """Batches of the seeds' rows, with the new rows' features."""
    table = synthesis.table
    for new in synthesis.pending.map(synthesis.interpolation()).collect():
        made = rows.loc[new.seed_keys].reset_index(drop=True)
        for feature in (feature for feature in table.layout.features if feature.col not in table.columns.fixed):
            name, cells = feature.col.name, new.points.features[:, feature.start]
            if not feature.is_number:
                made[name] = table.features.dictionary.texts_of(cells).to_pandas()
            else:
                made[name] = np.where(cells == NULL_CELL, np.nan, cells).astype(made[name].dtype)
        if synthesis.reach is not None:
            made[NEIGHBOR_ID] = rows[table.columns.id.name].loc[new.partner_keys].to_numpy()
            made[STEP] = new.step
        yield made
