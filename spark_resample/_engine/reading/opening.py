"""Opening a user's table: its head, its census, and the survey of its features."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.barriers import under_aliases, where_opaque
from spark_resample._engine.platform.pinning import has_fixed_order, in_tasks, is_stored, pinned, plain_steps
from spark_resample._engine.platform.run import Run
from spark_resample._engine.platform.session import estimated_bytes, is_case_sensitive
from spark_resample._engine.reading.census import (
    Census,
    RowCount,
    by_stratum,
    check_first_strata,
    is_missing,
    take_census,
)
from spark_resample._engine.reading.class_rules import with_class
from spark_resample._engine.reading.head import SURELY_LARGE_BYTES, Head, read_head
from spark_resample._engine.reading.identifiers import keys_and_codes
from spark_resample._engine.reading.keys import Keys
from spark_resample._engine.reading.survey import Findings, Scanned, Survey
from spark_resample._engine.reading.table import Features, Table, TableOptions
from spark_resample._engine.reading.vectors import find_layout
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.categories import Dictionary
from spark_resample._engine.schema.columns import IS_SYNTHETIC, Col, Columns
from spark_resample._engine.schema.layout import Layout, RaggedError
from spark_resample._engine.schema.roles import resolve_columns
from spark_resample._engine.transport.streams import Stream
from spark_resample._kernels.rows.arrays import Ints, by_value
from spark_resample._kernels.rows.batch import Batch, in_chunks
from spark_resample._kernels.rows.numbering import has_clash, keys_for
from spark_resample._kernels.rows.samples import Sample, fractions_for
from spark_resample.errors import ResampleError, SingleClassError

_BYSTANDER_SHARE = 8  # a class that doesn't seed is worth holding only if it is small: tasks read it sooner
_FATES = {
    "skip": "They are dropped.",
    "ignore": "They stay, but are never a seed or a neighbour, which can make a missing value a sign of the class.",
}


@dataclass(frozen=True)
class Needs:
    """What a run will ask of the features. They are checked in any case."""

    searched: Collection[int] = ()  # the classes whose points it uses
    seeding: Collection[int] = ()  # those of them between whose rows it interpolates


NeedsFor = Callable[[Census, Ints], Needs]


def no_needs(census: Census, strata: Ints) -> Needs:
    return Needs()


def open_table(frame: DataFrame, options: TableOptions, run: Run, needs_for: NeedsFor = no_needs) -> Table:
    """`needs_for` is given the census, and the rows by group and class as the sampling strategy sees them."""
    columns = resolve_columns(frame.schema, options.columns, is_case_sensitive(run.spark))
    options = replace(options, ids_may_be_null=options.ids_may_be_null or IS_SYNTHETIC in columns.provenance)
    with run.journal.stage("counting the classes"):
        steps = plain_steps(frame)
        rows, checks_hashes = _working_rows(frame, steps, columns, options.ids_may_be_null, run)
        rule = options.fit_rule(rows, columns.labels) if options.fit_rule else None
        rows = with_class(rows, columns, rule)
        layout = find_layout(rows, columns, options.prefers_sparse)
        head = read_head(rows, columns, layout, size := estimated_bytes(frame), run.limits.head_rows)
        if columns.groups and not head.is_whole and (size or math.inf) > SURELY_LARGE_BYTES:
            check_first_strata(rows, columns)
        census = _census_of(head, columns) if head.is_whole and not columns.groups else take_census(rows, columns)
        # Last, since it may take a scan, and a table that is past a limit must be refused at once.
        left_out = _keys_and_codes(rows, columns, layout, head)
    census = replace(census, rule=rule)
    run.journal.details.update(rule.details if rule else {})
    if (problem := census.nothing_to_balance) and not options.allows_single_class:
        raise SingleClassError(problem)
    if left_out:
        columns, head = columns.carrying(left_out), head.without(layout, left_out)
        layout = Layout.of(columns, {feature.col: feature.length for feature in layout.features}, layout.sparse)
    rows = rows.withColumn("cls", census.class_of(F.col(columns.label.alias)))
    reader = Reader(run, rows, columns, layout, census, head, options)
    return reader.table(needs_for, checks_hashes, has_fixed_order(steps))


def _working_rows(
    frame: DataFrame, steps: set[str] | None, columns: Columns, ids_may_be_null: bool, run: Run
) -> tuple[DataFrame, bool]:
    """The rows under generated names, with their ``hash``, their part of the ``checksum``, and any ``grp``.

    Also whether that follows the hash. For stored rows without an id, it would decode every column twice more, so
    `Table.to_look_up` checks the hashes of only the classes that a result looks up. The files' sizes and times can't
    stand in, since Spark remembers the old ones.
    """
    hashed = sql.id_or_content_hash(columns, ids_may_be_null)
    has_ids = columns.id is not None and not ids_may_be_null
    is_local = "LocalRelation" in (steps or ())
    checks_hashes = has_ids or not steps or is_local or not is_stored(frame)
    if is_local:
        frame = in_tasks(frame)
    # A checkpoint remembers the filters below it.
    rows = under_aliases(frame, columns, is_filtered=not steps or bool(steps & {"Filter", "LogicalRDD"}))
    if not steps:
        rows = pinned(rows, columns.all, run.staging)
    rows = sql.with_unwrapped(rows, columns.features).selectExpr("*", f"{hashed} hash")
    checksummed = ["hash"] * checks_hashes + [col.alias for col in columns.labels]
    if columns.groups:
        rows = rows.selectExpr("*", f"{sql.group_hash(columns.groups)} grp")
        checksummed.append("grp")
    return rows.selectExpr("*", f"{sql.checksum(*checksummed)} checksum"), checks_hashes


def _keys_and_codes(rows: DataFrame, columns: Columns, layout: Layout, head: Head) -> set[Col]:
    request, defaults = columns.request, set(columns.default_features)
    settled = request.is_key_or_code
    open_features = (f for f in layout.features if f.col in defaults and f.col.name not in settled)
    first = {feature.col: head.points.features[:, feature.start] for feature in open_features}
    return keys_and_codes(rows, first, request.only_categories) | {col for col in defaults if settled.get(col.name)}


def _census_of(head: Head, columns: Columns) -> Census:
    rows = zip(head.labels, head.checksums, head.has_null_id, strict=True)
    return Census.of(
        columns.label, ((label, RowCount(1, checksum, null_id)) for label, checksum, null_id in rows), tasks=1
    )


@dataclass(frozen=True)
class Reader:
    """Of the features of a table that has been counted."""

    run: Run
    rows: DataFrame
    columns: Columns
    layout: Layout
    census: Census
    head: Head
    options: TableOptions

    def table(self, needs_for: NeedsFor, checks_hashes: bool, is_ordered: bool) -> Table:
        run, census, options, strata = self.run, self.census, self.options, self.census.strata
        if options.handle_invalid == "skip":
            with run.journal.stage("checking the features"):
                checked = self._read(Needs())
            _refuse_emptied_class(census, checked)
            strata = checked.valid_strata
        needs = needs_for(census, strata)
        with run.journal.stage("reading the features"):
            features = self._read(needs if self.layout.features else Needs())
        _handle_invalid_rows(features, options.handle_invalid, run)
        keys = Keys(run, self.columns, census, options.ids_may_be_null, features.held_hashes, checks_hashes)
        return Table(run, options, self.columns, self.layout, census, features, keys, self.rows, is_ordered)

    def _read(self, needs: Needs, may_hold: bool = True, has_missing: bool = False) -> Features:
        layout, counts, everyone = self.layout, self.census.counts, range(len(self.census.labels))
        is_small = self.head.is_whole and may_hold
        imputes = self.options.handle_invalid == "keep"
        # Like the scale, the medians that stand for missing cells are those of the whole table.
        has_missing = has_missing or bool(layout.invalid_slots(self.head.points.features).any())
        is_scaled = layout.scaled_slots(self.options.scaling, self.options.metric).any()
        needs_everyone = is_scaled or (imputes and has_missing)
        sampled = everyone if needs.searched and needs_everyone else needs.searched
        held = everyone if is_small else self._worth_holding(needs) if may_hold else []
        fractions = fractions_for(
            {label: counts[label] for label in sampled}, layout.shape, self.run.limits.sample_rows
        )
        survey = Survey.of(layout, list(held), fractions, bool(needs.seeding), imputes)
        head = self._head_points()
        found, extract = survey.examine(head), None
        if not is_small:
            survey, nothing = survey.after(found), replace(survey, held=[], fractions={}).examine(head[:0])
            start = replace(nothing, not_binary=found.not_binary, inexact=found.inexact)
            found, extract = self._scan(survey, needs, start) if layout.features else (start, None)
        if imputes and found.invalid and 0 < len(sampled) < len(everyone):
            return self._read(needs, may_hold, has_missing=True)
        points = Batch.join(found.held)
        del found.held[:]
        expected = self.census.of_classes(held)
        if (len(points), found.held_checksum) != (expected.rows, expected.checksum):
            raise ResampleError(sql.INPUT_CHANGED)
        if has_clash(points):
            return self._read(needs, False, has_missing)
        held_hashes = {label: points.key[at] for label, at in by_value(points.label)}
        points = points.in_key_order()
        points = replace(points, key=keys_for(points.key))
        valid_counts = [count - (0 if imputes else found.invalid[label]) for label, count in enumerate(counts)]
        return Features(
            valid_strata=self._valid_strata(valid_counts),
            invalid_rows=found.invalid.total(),
            invalid_by_column={f.col.name: n for f in layout.features if (n := found.invalid_by_feature[f.start])},
            invalid_checksum=found.invalid_checksum,
            binary=survey.after(found).binary,
            inexact=[f for f in layout.features if not found.inexact.isdisjoint(range(f.start, f.span.stop))],
            held=points if imputes or not found.invalid else layout.valid_points(points),
            held_hashes=held_hashes,
            sampled=list(sampled),
            sample=_fair_sample(survey, found, valid_counts),
            extract=None if extract is None else (frozenset(needs.seeding), extract),
            dictionary=Dictionary.of_points(layout, self.head.points, self.head.texts) if is_small else None,
        )

    def _valid_strata(self, valid_counts: list[int]) -> Ints:
        if valid_counts == self.census.counts:
            return self.census.strata
        if not self.columns.groups:
            return np.array([valid_counts])
        valid = self.census.strata - self._invalid_strata
        if valid.sum(axis=0).tolist() != valid_counts:
            raise ResampleError(sql.INPUT_CHANGED)
        return valid

    @cached_property
    def _invalid_strata(self) -> Ints:
        invalid = where_opaque(self.rows, F.expr(f"NOT {self.layout.is_valid}"))
        return by_stratum(self.census, invalid, "count(*)")[0].astype(np.int64)

    def _worth_holding(self, needs: Needs) -> list[int]:
        counts, row_bytes = self.census.counts, self.layout.shape.bytes
        held, size, room = [], 0, min(self.run.copy_bytes, self.run.limits.held_bytes)
        for label in sorted(needs.searched, key=lambda label: (label not in needs.seeding, counts[label])):
            size += counts[label] * row_bytes
            if size <= (room if label in needs.seeding else room // _BYSTANDER_SHARE):
                held.append(label)
        return held

    def _head_points(self) -> Scanned:
        """As the scan would give them."""
        head, index = self.head, {label: at for at, label in enumerate(self.census.labels)}
        labelled = [
            (index.get(value, 0), checksum)
            for value, checksum in zip(head.labels, head.checksums, strict=True)
            if not is_missing(value)
        ]
        label, checksum = np.array(labelled, dtype=np.int64).reshape(-1, 2).T
        points = replace(head.points, label=label, group=self.census.groups.index(head.points.group))
        return Scanned(*points.core, checksum)

    def _scan(self, survey: Survey, needs: Needs, start: Findings) -> tuple[Findings, DataFrame | None]:
        """Also the extract: rows that include all the seeding classes', if they will be asked for again."""
        passes, extract = survey.lets_through(self.census), None
        if self._reads_seeds_again(survey, needs):
            rows = extract = self.run.staging.keep(where_opaque(self.rows, self.census.is_in(needs.seeding) | passes))
            rows = rows if set(needs.seeding) <= set(survey.held) else where_opaque(rows, passes)
        else:
            rows = where_opaque(self.rows, passes)
        layout, rows = self.layout, rows.selectExpr("hash", "cls", *self.layout.encoded, "checksum")
        pieces = Stream.over(self.run, rows, self.census.tasks, layout.encoded_bytes, layout.pieces)
        blocks = pieces.map(lambda piece: Scanned(*layout.points_of(piece).core, piece.columns[-1].to_numpy()))
        chunked = partial(in_chunks, chunk_bytes=self.run.limits.chunk_bytes)
        found = self.census.groups.numbering(blocks).pipe(chunked).pipe(survey.examine_all).collect()
        for error in (item for item in found if isinstance(item, RaggedError)):
            raise error
        return reduce(operator.add, found, start), extract

    def _reads_seeds_again(self, survey: Survey, needs: Needs) -> bool:
        columns = self.columns
        is_keyed_by_content = columns.id is None or self.options.ids_may_be_null
        has_carried = bool(columns.fixed or set(columns.all) - {*columns.labels, columns.id, *columns.features})
        return bool(needs.seeding) and (
            not set(needs.seeding) <= set(survey.held)
            or any(feature.is_hashed and not feature.is_number for feature in self.layout.features)
            or (is_keyed_by_content and has_carried)
        )


def _fair_sample(survey: Survey, found: Findings, valid_counts: Sequence[int]) -> Sample | None:
    """None if so many rows are equal or invalid that the sample must be drawn again, by key."""
    drawn = survey.first_duplicates(Batch.join(found.drawn))
    drawn = replace(drawn, key=keys_for(drawn.key))
    sizes = Counter(drawn.label.tolist())
    for label, fraction in survey.fractions.items():
        expected = fraction * max(valid_counts[label], found.invalid[label] / 3)
        if fraction < 1 and sizes[label] < max(0.8 * expected - 3 * expected**0.5, 1) and valid_counts[label]:
            return None
    return Sample.of(drawn, {label: fraction for label, fraction in survey.fractions.items() if valid_counts[label]})


def _refuse_emptied_class(census: Census, features: Features) -> None:
    for label, valid in zip(census.labels, features.valid_counts, strict=True):
        if not valid:
            raise ResampleError(f"{_problem(features)}, and that is all of class {label!r}. Impute them first.")


def _handle_invalid_rows(features: Features, handling: str, run: Run) -> None:
    if features.invalid_rows and handling == "error":
        raise ResampleError(f'{_problem(features)}. Impute them, or set handle_invalid to "keep" or "skip".')
    if features.invalid_rows and handling in _FATES:
        run.journal.warn(f"{_problem(features)}. {_FATES[handling]}")


def _problem(features: Features) -> str:
    named = [f"{name!r} ({rows:,})" for name, rows in sorted(features.invalid_by_column.items(), key=lambda c: -c[1])]
    return f"{features.invalid_rows:,} rows have a null, NaN or infinite feature: {', '.join(named[:10])}"
