import numpy as np
import pandas as pd
import pytest
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F
from scipy.spatial.distance import cdist

from spark_resample import (
    SMOTE,
    SMOTEENN,
    Chain,
    Comparison,
    FunctionSampler,
    RandomOverSampler,
    RandomUnderSampler,
    Report,
    plots,
)
from spark_resample.model_selection._scores import SCORES
from spark_resample.plots._likeness import likenesses
from spark_resample.plots._page import about_rows, comparison_page, run_page
from tests.helpers import blobs, frame, from_pandas

NASTY = r"<script>$\nope$"


def test_users_text_stays_text():
    votes = [{"label": NASTY, "best_fitness": [0.5, 0.6], "rows_by_frequency": [3, 4]}]
    counts = {NASTY: 9, "_b": 2}
    report = Report("ACOSampling", {}, counts, counts, features=[NASTY], warnings=[NASTY], details={"votes": votes})
    columns = [f"{name}{suffix}" for name in SCORES for suffix in ("", "_std")]
    table = pd.DataFrame(0.5, ["no resampling", NASTY, "b"], columns).assign(
        ratio=[None, 0.5, 1], sampler=[None, "S", "S"]
    )
    rows = table.reset_index(names="name").to_dict("records")
    found = Comparison.from_report(
        {"format_version": 3, "comparison": rows, "verdict": NASTY, "about": {"data": NASTY}}
    )
    for page in (run_page(report), comparison_page(found)):
        assert "<script>" not in page and "&lt;script&gt;" in page and page.count("<img") == 2


def test_the_projection_shows_exactly_the_new_and_the_removed_rows(spark):
    df = frame(spark, *blobs([200, 40], width=3)).withColumn("label", F.expr("if(label = 1, '$x', '_y')"))
    with SMOTEENN(id_col="id").run(df) as result:
        shown = {dots.get_label(): len(dots.get_offsets()) for dots in plots.projection(df, result).axes[0].collections}
        kept = dict(result.data.where("id IS NOT NULL").groupBy("label").count().collect())
    assert shown[" _y, original"] == kept["_y"] == 200 - shown[" _y, removed"]
    assert shown[r"\$x, new"] == result.report.after["$x"] - kept["$x"]


@pytest.mark.portable
def test_two_classes_that_both_lose_and_gain_rows_share_no_colour(spark):
    df = frame(spark, *blobs([200, 40], width=3))
    steps = [RandomUnderSampler(sampling_strategy={0: 100, 1: 20}), SMOTE(sampling_strategy={0: 120, 1: 40})]
    with Chain(steps=steps).run(df) as result:
        marks = plots.projection(df, result).axes[0].collections
    assert len({tuple(dots.get_facecolor()[0]) for dots in marks}) == len(marks) == 6


@pytest.mark.parametrize(
    "feature", ["double(NULL)", "if(id = 0, 1D, NULL)", "array_repeat(double(id), int(id % 2) + 1)"]
)
def test_rows_that_cannot_be_drawn_only_cost_the_page_its_projection(spark, caplog, feature):
    df = spark.range(30).selectExpr(f"{feature} features", "int(id < 5) label")
    with RandomUnderSampler().run(df) as result:
        assert about_rows(df, result) == ""
    assert "lacks a picture: A projection needs" in caplog.text


@pytest.mark.parametrize(
    "sampler",
    [
        SMOTE(id_col="id", categorical_cols=NASTY),
        SMOTE(id_col="id", categorical_cols=NASTY, emit="added"),
        RandomOverSampler(),
    ],
    ids=["all", "added", "copies"],
)
def test_real_and_new_rows_are_set_side_by_side(spark, sampler):
    x, y = blobs([330, 60])
    table = pd.DataFrame({"id": range(390), "f0": x[:, 0], "f1": x[:, 1] * 100, "label": y})
    table = table.assign(f0=table.f0.mask(table.id % 4 == 0), **{NASTY: np.where(table.id % 3, NASTY, None)})
    df, real = from_pandas(spark, table), table[y == 1]
    with sampler.copy().setParams(provenance=True).run(df) as result:
        new = pd.DataFrame(result.data.where("is_synthetic").collect(), columns=result.data.columns)
        (likeness,), page = likenesses(df, result), about_rows(df, result)
    figures = likeness.table()
    for side, rows in (("real", real), ("new", new)):
        assert figures.loc["f0", f"null rate, {side}"] == pytest.approx(rows.f0.isna().mean())
        assert figures.loc["f1", f"mean, {side}"] == pytest.approx(rows.f1.mean())
        assert figures.loc["f1", f"deviation, {side}"] == pytest.approx(rows.f1.std(ddof=0))
        if isinstance(sampler, SMOTE):
            assert figures.loc[NASTY, f"null rate, {side}"] == pytest.approx(rows[NASTY].isna().mean())
    known = real[["f0", "f1"]]
    if isinstance(sampler, SMOTE):
        ours, theirs = (((own[known.columns] - known.median()) / known.std(ddof=0)).fillna(0) for own in (new, real))
        np.testing.assert_allclose(np.sort(likeness.distances[1]), np.sort(cdist(ours, theirs).min(axis=1)), atol=1e-9)
    else:
        assert "100.0% of the new rows have the very numbers of a real row" in page
    assert "<script>" not in page and page.count("<img") == 2 + (sampler.get_params()["emit"] == "all")


def test_the_samples_are_bounded_and_vectors_are_shown_by_slot(spark, monkeypatch):
    monkeypatch.setattr("spark_resample.plots._likeness._REAL_ROWS", 80)
    monkeypatch.setattr("spark_resample.plots._likeness._NEW_ROWS", 40)
    df = frame(spark, *blobs([900, 300])).select(array_to_vector(F.array("f0", "f1")).alias("features"), "label")
    with SMOTE().run(df) as result:
        (likeness,), page = likenesses(df, result), about_rows(df, result)
    assert (likeness.real.numbers.shape, likeness.new.numbers.shape) == ((80, 2), (40, 2))
    assert "features[1]" in page and "true distances are smaller" in page


@pytest.mark.parametrize(("rest", "pictures"), [([], 1), ([SMOTE(id_col="id")], 3)], ids=["alone", "in a chain"])
def test_a_function_as_the_first_step_has_its_pictures(spark, rest, pictures):
    df = frame(spark, *blobs([60, 20]))
    with Chain(steps=[FunctionSampler(func=lambda rows: rows.where("id > 9")), *rest]).run(df) as result:
        assert about_rows(df, result).count("<img") == pictures
