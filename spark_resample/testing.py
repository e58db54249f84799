"""Hold a sampler to the promises that the library's own samplers keep."""

import datetime as dt
import json
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pyspark.ml.linalg import DenseVector, SparseVector, VectorUDT
from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_resample._engine.platform.session import is_connect
from spark_resample._kernels import limits
from spark_resample.base import Sampler, _saving
from spark_resample.base._report import Report
from spark_resample.combine import Chain
from spark_resample.errors import ResampleWarning
from spark_resample.inspection._samples import aliased, columns_of

__all__ = ["check_sampler"]

_SLOTS = {"numeric": [{"idx": 0, "name": "x"}, {"idx": 1, "name": "y"}], "nominal": [{"idx": 2, "name": "code"}]}
_SCHEMA = T.StructType(
    [
        T.StructField("a.b", T.DoubleType(), metadata={"comment": "has a dot"}),
        T.StructField("my col", T.IntegerType()),
        T.StructField("features", VectorUDT(), metadata={"ml_attr": {"attrs": _SLOTS, "num_attrs": 3}}),
        T.StructField("a`b", T.StringType()),
        T.StructField("label", T.StringType()),
        T.StructField("金额", T.DecimalType(38, 10)),
        T.StructField("key", T.LongType()),
        T.StructField("hash", T.MapType(T.StringType(), T.IntegerType())),
        T.StructField("cls", T.StructType().add("in.ner", T.StringType())),
        T.StructField("c0", T.ArrayType(T.StringType())),
        T.StructField("valid", T.BinaryType()),
        T.StructField("u", T.TimestampType()),
    ]
)
_FEATURES, _CARRIED = slice(0, 4), slice(4, len(_SCHEMA))
_COLUMNS = {"label_col": "Label", "features_col": ["a.b", "my col", "features"], "categorical_cols": ["a`b"]}
# Further columns for a sampler whose label is no class. Each is null where the class is.
_OTHER_LABELS = {
    "class": {},
    "number": {
        "amount": "hash.row % 7 / 10 + CASE label WHEN 'ok' THEN 0 WHEN 'fraud' THEN 9 WHEN \"it's\" THEN 1 END"
    },
    "flags": {"is ok": "label != 'fraud'", "is.fraud": "int(label = 'fraud')", "is_odd": "double(hash.row % 9 = 1)"},
}
_PLAIN = {"id_col": None, "group_cols": None, "provenance": False, "emit": "all", "new_ids": "null"}


def check_sampler(sampler: Sampler, spark: SparkSession) -> None:
    """Raise an `AssertionError` that names the promise, if the sampler breaks one on a small, awkward table.

    Parameters
    ----------
    sampler
        It is copied, and the copy is given that table's columns. Don't give it a target that names classes.
    spark
        Its executors must be able to import the sampler's module.
    """
    check = _Check(sampler, _awkward_table(spark))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ResampleWarning)
        check.same_table()
        check.exact_counts()
        check.planned_counts()
        check.one_answer_when_saved()
        check.one_answer_in_tasks()


class _Output(NamedTuple):
    rows: list[Row]
    schema: T.StructType
    report: Report
    classes: list[Any]  # of the rows


class _Check:
    """One sampler on the awkward table, with a method for each promise."""

    def __init__(self, sampler: Sampler, table: DataFrame) -> None:
        labels = _OTHER_LABELS[sampler._column_requests()[0].label_kind]
        self.sampler = _for_the_table(sampler, list(labels))
        self.table = table.select("*", *(F.expr(value).alias(name) for name, value in labels.items()))

    @cached_property
    def before(self) -> list[Row]:
        return self.table.collect()

    @cached_property
    def first(self) -> _Output:
        return _run(self.sampler, self.table)

    def same_table(self) -> None:
        promise, width = "the same table out as in", len(self.table.columns)
        rows = [Row(*self.table.columns)(*row[:width]) for row in self.first.rows]
        self._expect(self.first.schema.fields[:width] == self.table.schema.fields, promise, "the schema changed")
        before, after = _bag(self.before), _bag(rows)
        self._expect(self.sampler.removes_rows or not before - after, promise, "rows of the input are gone")
        self._expect(self.sampler.adds_rows or not after - before, promise, "it has rows that the input lacks")
        unlabelled = [_bag(row for row in table if row.label is None) for table in (self.before, rows)]
        self._expect(unlabelled[0] == unlabelled[1], promise, "the rows without a label changed")
        seeds = {row.hash["row"]: row for row in self.before}
        for row in rows:
            seed = seeds[row.hash["row"]]
            self._expect(row[_CARRIED] == seed[_CARRIED], promise, "a carried column differs from the seed's")
            is_alike = _missing(row[_FEATURES]) == _missing(seed[_FEATURES])
            self._expect(is_alike, promise, "a new row has a missing or infinite feature where its seed has none")

    def exact_counts(self) -> None:
        counted = Counter(label for label in self.first.classes if label is not None)
        reported = self.first.report.after
        self._expect(counted == Counter(reported), "exact counts", f"it gave {dict(counted)} and reported {reported}")

    def planned_counts(self) -> None:
        planned, reached = self.sampler.plan(self.table).after, self.first.report.after
        self._expect(
            all(rows in (None, reached[label]) for label, rows in planned.items()),
            "exact counts",
            f"it planned {planned} and gave {reached}. If it doesn't aim at the very counts, set `is_exact = False`",
        )

    def one_answer_when_saved(self) -> None:
        loaded = _saving.decode(json.loads(json.dumps(_saving.encode(self.sampler))))
        self._expect_the_same(_run(loaded, self.table), "in a second run, after it was saved and loaded")

    def one_answer_in_tasks(self) -> None:
        was_clean = _caches_nothing(self.table.sparkSession)
        with limits.given(limits.SMALL_TASKS):
            output = _run(self.sampler, self.table.repartition(3, "my col").sortWithinPartitions(F.desc("u")))
        self._expect_the_same(output, "when the table was partitioned otherwise, and resampled in small batches")
        is_clean = _caches_nothing(self.table.sparkSession)
        self._expect(is_clean or not was_clean, "nothing left behind", "something stayed cached")

    def _expect_the_same(self, output: _Output, when: str) -> None:
        self._expect(
            _bag(output.rows) == _bag(self.first.rows),
            "one answer per seed",
            f"it gave other rows {when}. A function must treat each point alike in any batch, and draw its random "
            "numbers from the point's key",
        )

    def _expect(self, holds: bool, promise: str, finding: str) -> None:
        if not holds:
            raise AssertionError(f"{type(self.sampler).__name__} breaks the promise of {promise}: {finding}.")


def _awkward_table(spark: SparkSession) -> DataFrame:
    """Three classes, rows without a label, invalid features, equal rows, and columns of every kind."""
    rng = np.random.default_rng(0)
    rows: list[tuple[Any, ...]] = []
    for shift, (label, count) in enumerate({"ok": 150, "fraud": 24, "it's": 50, None: 4}.items()):
        for i in range(count):
            a, x, y = (rng.normal(size=3) + 0.7 * shift).tolist()
            code = float(rng.choice([0, 5, 10 + shift]))
            rows.append(
                (
                    [None, float("nan"), float("inf")][i] if i < 3 else a,
                    int(rng.choice([16, 20])),
                    SparseVector(3, {0: x, 2: code}) if i % 2 else DenseVector([x, y, code]),
                    [None, "both", f"only {label}"][i % 3],
                    label,
                    Decimal("1234567890123456789012345678.0123456789") if i % 2 else None,
                    9223372036854775707 if i % 4 else None,
                    {"row": len(rows), "none": None},
                    (None if i % 5 else "x",),
                    ["p", None],
                    bytearray([0, 255, i]),
                    dt.datetime(2021, 11, 7, 6, 30, 0, i, tzinfo=dt.timezone.utc),
                )
            )
    return spark.createDataFrame(rows + [rows[10]] * 5 + [rows[160]] * 2, _SCHEMA)


def _for_the_table(sampler: Sampler, other_labels: list[str]) -> Sampler:
    if isinstance(sampler, Chain):
        return sampler.copy().set_params(
            steps=[_for_the_table(step, other_labels) for step in sampler.get(sampler.steps)]
        )
    is_weighted = getattr(sampler, "sets_weights", False) or sampler.get_params().get("weight_col")
    wanted = _COLUMNS | _PLAIN | {"weight_col": "weight" if is_weighted else None, "reweight": False}
    if other_labels:
        wanted |= {"label_col": other_labels if other_labels[1:] else other_labels[0], "relevance": None}
    return sampler.copy().set_params(**{name: value for name, value in wanted.items() if sampler.hasParam(name)})


def _run(sampler: Sampler, table: DataFrame) -> _Output:
    with sampler.run(table) as result:
        rows, report = result.data.collect(), result.report
        classes = [row.label for row in rows]
        if sampler._column_requests()[0].label_kind != "class":
            columns = columns_of(table, report)
            classes = [row[0] for row in aliased(result.data, columns, report).select(columns.label.alias).collect()]
        return _Output(rows, result.data.schema, report, classes)


def _caches_nothing(spark: SparkSession) -> bool:
    """Spark Connect doesn't tell."""
    return is_connect(spark) or spark._jsparkSession.sharedState().cacheManager().isEmpty()


def _missing(features: Sequence[Any]) -> list[bool]:
    number, whole, vector, _ = features
    return (~np.isfinite(np.array([number, whole, *vector.toArray()], dtype=float))).tolist()


def _bag(rows: Iterable[Sequence[Any]]) -> Counter[str]:
    """Rows as a multiset. repr tells NaN, -0.0 and the two forms of a vector apart."""
    return Counter(repr([_exact(value) for value in row]) for row in rows)


def _exact(value: Any) -> Any:
    if hasattr(value, "toArray"):
        return type(value).__name__, value.toArray().tolist()
    if isinstance(value, bytearray):  # bytes from Spark 4.1 on
        return bytes(value)
    return sorted(value.items()) if isinstance(value, dict) else value
