"""Inputs that break other resamplers."""

import numpy as np
import pytest
from pyspark.sql import functions as F

from spark_resample import SMOTE, SMOTEENN, RandomOverSampler, RandomUnderSampler, ResampleError, ResampleWarning
from spark_resample.base import OverSampler
from tests.helpers import SAMPLERS, bag, blobs, frame, make, resample, takes, warned
from tests.suite.conftest import on

INTERPOLATING = [k for k in SAMPLERS if k().adds_rows and not k().removes_rows and k is not RandomOverSampler]


@on(SMOTE, RandomUnderSampler, rest=pytest.mark.thorough)
def test_a_false_minority_with_ids_and_provenance(kind, spark):
    df = frame(spark, *blobs([12, 60])).withColumn("label", F.col("label") == 1)
    out, report = resample(make(kind, id_col="id", provenance=True), df)
    assert list(out.columns) == [
        *df.columns,
        "is_synthetic",
        "seed_id",
        "neighbor_id",
        *["weight"] * kind().sets_weights,
    ]
    assert out.label.dtype == bool and report.after == {c: (out.label == c).sum() for c in (False, True)}
    new, old = out[out.is_synthetic], out[~out.is_synthetic]
    assert old.id.is_unique and old.id.notna().all() and old.seed_id.isna().all()
    assert bool(len(new)) == kind().adds_rows
    is_cut = not issubclass(kind, OverSampler)
    assert new.id.isna().all() and (new.label == is_cut).all() and ((new.seed_id >= 12) == is_cut).all()


@on(SMOTE, RandomOverSampler, rest=pytest.mark.thorough)
def test_identical_rows_each_count(kind, spark):
    df = frame(spark, [1.5] * 10 + [4] * 45, [0] * 10 + [1] * 45).drop("id")
    sampler = make(kind)
    out, report = resample(sampler, df)
    assert out.groupby(["label", "f0"]).size().to_dict() == {(0, 1.5): report.after[0], (1, 4): report.after[1]}
    if takes(kind, "sampling_rate"):
        assert report.after[0] == report.after[1] == (45 if issubclass(kind, OverSampler) else 10)


@on(SMOTEENN, RandomUnderSampler)
def test_a_balanced_table_is_unchanged_and_the_report_says_so(kind, spark):
    df = frame(spark, *blobs([8, 8]))
    with pytest.warns(ResampleWarning, match="nothing to do"):
        result = make(kind, id_col="id").run(df)
    assert bag(result.data.collect()) == bag(df.collect())
    assert warned(result.report, "nothing to do")


@pytest.mark.parametrize(
    ("rows", "label", "message"),
    [(0, "id", "table is empty"), (9, "'a'", "single class, 'a'"), (10**9, "id / 7", "limit on classes")],
    ids=["empty", "single class", "continuous"],
)
def test_a_label_without_classes_is_refused(spark, rows, label, message):
    with pytest.raises(ResampleError, match=message):
        SMOTE().run(spark.range(rows).selectExpr("id x", f"{label} label"))


@on(SMOTE, RandomUnderSampler)
def test_a_misspelt_column_lists_the_closest(kind, awkward):
    with pytest.raises(ResampleError, match=r"no column 'lable'\. The closest are 'label'"):
        make(kind, label_col="lable").run(awkward)


def test_arrays_of_unequal_length_are_refused(spark):
    df = spark.range(9).selectExpr("array_repeat(1.0, if(id = 4, 5, 3)) features", "id % 2 label")
    with pytest.raises(ResampleError, match="'features' has rows of length 3 and of length 5"):
        SMOTE().run(df)


@pytest.mark.parametrize(
    "kind",
    [pytest.param(k, marks=[pytest.mark.thorough] * (k is not SMOTE)) for k in INTERPOLATING],
)
def test_tiny_minorities(kind, spark):
    with pytest.raises(ResampleError, match=r"Class 1 has 1 row.*RandomOverSampler"):
        make(kind).run(frame(spark, *blobs([20, 1])))
    # Far from the majority, so the border samplers fall back to SMOTE or take all four.
    x = np.r_[np.arange(40) + 100, 0, 0, 1, 1]
    out, report = resample(make(kind, id_col="id"), frame(spark, x, [0] * 40 + [1] * 4))
    outwards = 0.5 * (kind.__name__ == "SVMSMOTE")
    assert (
        out[out.label == 1].f0.between(-outwards, 1 + outwards).all()
        and report.after[1] == (out.label == 1).sum() == 40
    )
    assert kind.__name__ in ("BNSMOTE", "KMeansSMOTE") or warned(report, "3 neighbours instead of 5")
