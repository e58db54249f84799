import pandas as pd
import pytest
from pyspark.sql import functions as F

from spark_resample import SMOTE, SMOTEENN, Chain, RandomUnderSampler, Report, plots
from spark_resample.ml.evaluation import SCORES
from spark_resample.plots.page import comparison_page, run_page, run_pictures
from tests.helpers import blobs, frame

NASTY = r"<script>$\nope$"


def test_users_text_stays_text():
    votes = [{"label": NASTY, "best_fitness": [0.5, 0.6], "rows_by_frequency": [3, 4]}]
    counts = {NASTY: 9, "_b": 2}
    report = Report("ACOSampling", {}, counts, counts, features=[NASTY], warnings=[NASTY], details={"votes": votes})
    columns = [f"{name}{suffix}" for name in SCORES for suffix in ("", "_std")]
    table = pd.DataFrame(0.5, ["no resampling", NASTY, "b"], columns).assign(
        ratio=[None, 0.5, 1], sampler=[None, "S", "S"]
    )
    for page in (run_page(report, {}), comparison_page(table)):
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
        assert run_pictures(df, result) == {}
    assert "no projection" in caplog.text
