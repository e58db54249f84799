"""A user's table for the length of one run."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.barriers import where_opaque
from spark_resample._engine.platform.journal import Journal
from spark_resample._engine.platform.memo import Memo
from spark_resample._engine.platform.pinning import unless_changed
from spark_resample._engine.platform.run import Run
from spark_resample._engine.reading.census import Census, Label
from spark_resample._engine.reading.class_rules import FitRule
from spark_resample._engine.reading.features import doubts, fit_scale
from spark_resample._engine.reading.groups import Groups
from spark_resample._engine.reading.keys import Duplicates, Keys
from spark_resample._engine.reading.vectors import binary_slots
from spark_resample._engine.schema import expressions as sql
from spark_resample._engine.schema.categories import Dictionary
from spark_resample._engine.schema.columns import Col, ColumnRequest, Columns
from spark_resample._engine.schema.layout import Feature, Layout
from spark_resample._engine.transport.parts import Part, Scan, is_drawn_sql
from spark_resample._engine.transport.point_set import PointSet
from spark_resample._engine.transport.streams import Stream, frame_of
from spark_resample._kernels.distance.encoding import Encoder
from spark_resample._kernels.distance.metric import Metric, numeric_slots
from spark_resample._kernels.distance.missing import Imputer
from spark_resample._kernels.limits import MAX_CLASSES
from spark_resample._kernels.rows.arrays import Array, Ints, Mask
from spark_resample._kernels.rows.batch import Batch, in_chunks
from spark_resample._kernels.rows.draws import salt_of
from spark_resample._kernels.rows.samples import Sample
from spark_resample._kernels.rows.sparse import SKETCH_DIMENSIONS
from spark_resample.errors import ResampleError


@dataclass(frozen=True)
class TableOptions:
    columns: ColumnRequest
    handle_invalid: str = "keep"
    scaling: str = "none"
    random_state: int = 0
    ids_may_be_null: bool = False  # as they are in the rows that an earlier step added
    metric: str = "euclidean"
    allows_single_class: bool = False
    prefers_sparse: bool = False  # whether a vector that could be dense is quicker to use as a sparse one
    key_holders: Sequence[DataFrame] = ()  # other tables, under the user's names, whose keys new rows must not get
    can_be_scaled: bool = True  # whether the user has a `scaling` to set
    memo: Memo = field(default_factory=Memo)
    fit_rule: FitRule | None = None  # for a label that is no class


@dataclass(frozen=True)
class Features:
    """What the survey found."""

    valid_strata: Ints  # the rows that take part, by group and class
    invalid_rows: int
    invalid_by_column: dict[str, int]
    invalid_checksum: int
    binary: Mask  # the numeric slots that hold only 0 and 1
    inexact: list[Feature]  # those with more digits than a double holds
    held: Batch  # the valid rows of the classes that the driver holds
    held_hashes: dict[int, Ints]  # of all their rows
    sampled: list[int]  # the classes whose points can be had
    sample: Sample | None
    extract: tuple[frozenset[int], DataFrame] | None  # some classes, and staged rows that include all of theirs
    dictionary: Dictionary | None  # of a small table

    @cached_property
    def valid_counts(self) -> list[int]:
        return self.valid_strata.sum(axis=0).tolist()


@dataclass(frozen=True, eq=False)
class Table:
    """Made by `open_table`. The rows have generated names, and the working columns ``cls``, ``hash`` and ``checksum``.

    ``cls`` is the class index, and null for a row without a label. A table with group columns also has their hash,
    ``grp``.
    """

    run: Run
    options: TableOptions
    columns: Columns
    layout: Layout
    census: Census
    features: Features
    keys: Keys
    every_row: DataFrame  # also those that handle_invalid="skip" drops
    is_ordered: bool  # whether each of its partitions has the same order whenever it is computed

    @property
    def journal(self) -> Journal:
        return self.run.journal

    @property
    def labels(self) -> Sequence[Label]:
        return self.census.labels

    @property
    def classes(self) -> range:
        return range(len(self.labels))

    @property
    def groups(self) -> Groups:
        return self.census.groups

    @property
    def is_grouped(self) -> bool:
        return bool(self.columns.groups)

    @property
    def is_small(self) -> bool:
        """Whether the driver has read all of it."""
        return self.features.dictionary is not None

    @property
    def skips(self) -> bool:
        return self.options.handle_invalid == "skip" and self.features.invalid_rows > 0

    @property
    def imputes(self) -> bool:
        """Whether there are invalid rows that take part like any other."""
        return self.options.handle_invalid == "keep" and self.features.invalid_rows > 0

    @property
    def excludes(self) -> bool:
        """Whether there are invalid rows that take no part."""
        return self.options.handle_invalid != "keep" and self.features.invalid_rows > 0

    @property
    def counts(self) -> list[int]:
        """Rows by class, as the sampling strategy sees them."""
        return self.valid_counts if self.skips else self.census.counts

    @property
    def valid_counts(self) -> list[int]:
        return self.features.valid_counts

    @property
    def strata(self) -> Ints:
        """`counts` in each group."""
        return self.valid_strata if self.skips else self.census.strata

    @property
    def valid_strata(self) -> Ints:
        return self.features.valid_strata

    @property
    def is_valid(self) -> str:
        """SQL for the rows that take part. Where all do, no later evaluation can disagree with the survey."""
        return self.layout.is_valid if self.excludes else "true"

    @cached_property
    def rows(self) -> DataFrame:
        return self._without_skipped(self.every_row)

    def nulls(self) -> dict[Col, int]:
        """By column, from a scan of all those that the survey doesn't check."""
        checked = {feature.col for feature in self.layout.features if feature.can_be_invalid}
        others = [col for col in self.columns.all if col not in checked]
        places = ", ".join(f"if({col.alias} IS NULL, {col.position}, NULL)" for col in others)
        listed = self.every_row.selectExpr(f"explode(filter(array({places}), at -> at IS NOT NULL)) place")
        found: dict[int, int] = dict(listed.groupBy("place").count().collect())
        return {col: found.get(col.position, 0) for col in others}

    def salt(self, purpose: str) -> int:
        # The counts keep a second step from meeting only the rows that the first one's draws favoured.
        return salt_of(self.options.random_state, *self.census.counts, purpose)

    def with_values(self, rows: DataFrame, on: Mapping[str, Ints], **values: Array) -> DataFrame:
        """The rows with a column of each of the `values`, looked up by the columns `on`; null if not listed.

        A few, by one small number, go into the plan.
        """
        if self.is_grouped or not all(np.isin(numbers, range(MAX_CLASSES)).all() for numbers in on.values()):
            return rows.join(frame_of(self.run, {**on, **values}).hint("broadcast"), list(on), "left")
        ((number, listed),) = on.items()
        by_name = {name: dict(zip(listed.tolist(), array.tolist(), strict=True)) for name, array in values.items()}
        return rows.selectExpr("*", *(f"{sql.by_number(lookup, number)} {name}" for name, lookup in by_name.items()))

    def with_stratum_values(self, rows: DataFrame, chosen: Mask, **values: Array) -> DataFrame:
        """As `with_values`, from arrays by group and class. The strata that aren't `chosen` get null."""
        group, label = np.nonzero(chosen)
        on = {"cls": label, "grp": self.groups.hashes[group]} if self.is_grouped else {"cls": label}
        return self.with_values(rows, on, **{name: array[chosen] for name, array in values.items()})

    def rows_of(self, classes: Collection[int]) -> DataFrame:
        return self._without_skipped(self._source(classes).where(self.census.is_in(classes)))

    def keyed(self, classes: Collection[int]) -> DataFrame:
        """The rows of these classes, with a unique ``key``."""
        return self.keys.add(self.rows_of(classes), self.find_keys(classes))

    def with_keys(self, classes: Collection[int]) -> DataFrame:
        """Every row, for a result, with a ``key`` that means something only in these classes."""
        duplicates = self.find_keys(classes)
        return self._unless_rekeyed(self.keys.add(self.rows, duplicates), self.every_row, duplicates)

    def to_look_up(self, classes: Collection[int]) -> DataFrame:
        """As `keyed`, for a result. Its action fails if a key that the run has seen is no longer there."""
        duplicates = self.find_keys(classes)
        return self._unless_rekeyed(self.keyed(classes), self._source(duplicates.classes), duplicates)

    def _unless_rekeyed(self, keyed: DataFrame, source: DataFrame, duplicates: Duplicates) -> DataFrame:
        if self.keys.are_in_census or self.is_small or not duplicates.classes:  # `guarded` checks these
            return keyed
        watched = source.where(self.census.is_in(duplicates.classes))
        return unless_changed(keyed, watched, {f"sum({sql.checksum('hash')})": duplicates.checksum})

    def find_keys(self, classes: Collection[int]) -> Duplicates:
        """The hashes that rows of these classes share. It refuses null or repeated ids among them."""
        return self.keys.find(self._source(classes), classes)

    def points(self, classes: Collection[int]) -> PointSet:
        """The rows of these classes that take part."""
        if self.columns.id is not None:
            self.find_keys(classes)
        return self._points.of_classes(classes)

    def metric(self, points: PointSet, scaling: str | None = None) -> Metric:
        """The distance between rows, fitted on a sample: by default, with the user's scaling."""
        scaling, scale = scaling or self.options.scaling, None
        scaled = self.layout.scaled_slots(scaling, self.options.metric)
        with self.journal.stage("sampling the features"):
            everyone = self._points if scaled.any() or self.imputes else points
            sample, by_class, imputer = everyone.sample.uniform, points.sample.by_class, None
            if self.imputes:
                imputer = Imputer.fit(sample.features, self.layout.can_be_missing, numeric_slots(self.layout.slots))
                sample, by_class = imputer(sample), imputer(by_class)

            def every_point() -> Stream[Batch]:
                blocks = everyone.stream(needs_keys=False)
                return blocks.map(imputer) if imputer else blocks

            if scaled.any():
                unsampled = every_point if len(sample) < len(everyone) else None
                scale = fit_scale(self.layout, sample, scaling, scaled, unsampled)
            sparse_slots = sum(sparsity.length - len(sparsity.marked) for sparsity in self.layout.sparse.values())
            is_cosine = self.options.metric == "cosine"
            metric = Metric.fit(self.layout.slots, by_class, scale, len(self.labels), is_cosine, sparse_slots)
        for doubt in doubts(self.layout, sample, scaling, scale) if self.options.can_be_scaled else ():
            self.journal.warn(doubt)
        return replace(metric, imputer=imputer)

    def encoder(self, points: PointSet, metric: Metric, label: int | None, one_hot: bool) -> Encoder:
        """Categories weigh what they do for this class, or else for a typical one."""
        for col in self.layout.sparse:
            self.journal.warn(
                f"The feature {col.name!r} is too long for a dense model, which sees a random projection of it to "
                f"{SKETCH_DIMENSIONS} dimensions. The result has the whole vectors."
            )
        sizes = points.sizes if label is None else {label: 1}
        penalties = metric.penalties[list(sizes)]
        if not one_hot:
            return Encoder.of(
                metric, float(np.average(penalties, weights=list(sizes.values()))), points.shape.is_sparse
            )
        encoder = Encoder.fit(metric, float(np.median(penalties)), points.sample.by_class)
        if names := [repr(self.layout.name_of(metric.categories[at][0])) for at in encoder.crowded]:
            self.journal.warn(
                f"{', '.join(names[:10])}: only the {len(encoder.one_hot[encoder.crowded[0]])} commonest values get "
                "columns of their own, and the others a random projection. Bin them if the rarer values matter."
            )
        return encoder

    def refuse_long_vectors(self, change: str, remedy: str) -> None:
        for col in self.layout.sparse:
            raise ResampleError(f"{change} would fill in the zeros of the long sparse vector {col.name!r}. {remedy}")

    @cached_property
    def binary_sparse(self) -> list[tuple[range, Ints]]:
        """The sparse features whose slots hold only 0 and 1, each with the slots that are exceptions."""
        if not self.layout.sparse:
            return []
        seen = self._points.sample.by_class.sparse
        assert seen is not None
        with self.journal.stage("reading the features"):
            return list(binary_slots(self.every_row.where(f"cls IS NOT NULL AND {self.is_valid}"), self.layout, seen))

    @cached_property
    def _points(self) -> PointSet:
        found = self.features
        readable = found.sampled if self.layout.features else self.classes
        left = [label for label in readable if label not in found.held_hashes and self.valid_counts[label]]
        extracted = found.extract[0] if found.extract else frozenset()
        parts = [
            Part(Counter({label: self.valid_counts[label] for label in classes}), self._read, self.valid_strata)
            for classes in (sorted(extracted.intersection(left)), sorted(set(left) - extracted))
            if classes
        ]
        held = found.held.where(np.isin(found.held.label, list(readable)))
        sample = found.sample if self.layout.features else None
        return PointSet(
            self.run, self.layout.shape, self.strata.shape, held, parts, None if sample is None else lambda: sample
        )

    def _read(self, scan: Scan) -> Stream[Batch]:
        is_keyed = scan.needs_keys or self.keys.are_known(scan.classes)
        duplicates = self.find_keys(scan.classes) if is_keyed else Duplicates()
        rows = self.keys.add(self.rows_of(scan.classes), duplicates)
        if scan.fractions is not None:
            rows = rows.where(is_drawn_sql("key", scan.fractions))
        layout, rows = self.layout, rows.selectExpr("key", "cls", *self.layout.encoded)
        if duplicates.crowded or not self.is_ordered:  # a task that is run again must make the same batches
            rows = rows.sortWithinPartitions("key")
        pieces = Stream.over(self.run, rows, self.census.tasks, layout.encoded_bytes, layout.pieces)
        blocks = self.groups.numbering(pieces.map(layout.points_of))
        valid = blocks if self.imputes else blocks.map(layout.valid_points)
        return valid.pipe(partial(in_chunks, chunk_bytes=self.run.limits.chunk_bytes))

    def _source(self, classes: Collection[int]) -> DataFrame:
        extract = self.features.extract
        return extract[1] if extract and set(classes) <= extract[0] else self.every_row

    def _without_skipped(self, rows: DataFrame) -> DataFrame:
        return where_opaque(rows, F.expr(f"{self.is_valid} OR cls IS NULL")) if self.skips else rows
