"""A test that asks for `kind` runs on each sampler that the package exports, unless it names some."""

import datetime as dt
from decimal import Decimal
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from pyspark.ml.linalg import DenseVector, SparseVector, VectorUDT
from pyspark.sql import types as T

from spark_resample import (
    SBC,
    SMOTE,
    SMOTEIPF,
    ACOSampling,
    AllKNN,
    CondensedNearestNeighbour,
    IterativePartitioningFilter,
    RepeatedEditedNearestNeighbours,
    TomekLinks,
)
from tests.helpers import SAMPLERS, make, scratch_path

SLOTS = {"numeric": [{"idx": 0, "name": "x"}, {"idx": 1, "name": "y"}], "nominal": [{"idx": 2, "name": "code"}]}
AWKWARD = T.StructType(
    [
        T.StructField("a.b", T.DoubleType(), metadata={"comment": "has a dot"}),
        T.StructField("my col", T.IntegerType()),
        T.StructField("features", VectorUDT(), metadata={"ml_attr": {"attrs": SLOTS, "num_attrs": 3}}),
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
COLUMNS = {"label_col": "Label", "features_col": ["a.b", "my col", "features"], "categorical_cols": ["a`b"]}


def awkward_rows():
    """Three classes, rows without a label, invalid features, equal rows, and columns of every kind."""
    rng = np.random.default_rng(0)
    rows = []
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
    return rows + [rows[10]] * 5 + [rows[160]] * 2


# Between them, these take every kind of shuffle and join. ACOSampling has a path of its own where caching is refused.
EVERY_SHUFFLE = (SMOTE, SBC, TomekLinks)
NARROW = (*EVERY_SHUFFLE, ACOSampling)
IN_ROUNDS = (AllKNN, CondensedNearestNeighbour, IterativePartitioningFilter, RepeatedEditedNearestNeighbours, SMOTEIPF)
KINDS = [pytest.param(kind, marks=[pytest.mark.narrow] * (kind in NARROW), id=kind.__name__) for kind in SAMPLERS]


def on(*kinds, rest=None, slow=()):
    """Run a test on these samplers; and on the others too, under the mark `rest` unless they are `slow`."""
    marks = {kind: [pytest.mark.slow if kind in slow else rest] for kind in SAMPLERS if rest} | dict.fromkeys(kinds, ())
    chosen = [pytest.param(kind, marks=marks[kind]) for kind in SAMPLERS if kind in marks]
    return pytest.mark.parametrize("kind", chosen)


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def awkward(spark):
    path = scratch_path()
    spark.createDataFrame(awkward_rows(), AWKWARD).write.parquet(path)
    return spark.read.parquet(path)


@pytest.fixture(scope="session")
def baseline(awkward):
    """Each sampler's run on the awkward table, made once."""
    before = awkward.collect()

    @cache
    def of(kind):
        with make(kind, **COLUMNS).run(awkward) as result:
            rows = result.data.collect()
        return SimpleNamespace(before=before, rows=rows, schema=result.data.schema, report=result.report)

    return of
