"""What each release offered is still there, and what it stored still opens and works."""

import ast
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import PipelineModel

from spark_resample import (
    LSH,
    MLSMOTE,
    SMOGN,
    SMOTE,
    ACOSampling,
    Chain,
    Comparison,
    EnsembleModel,
    GMeanEvaluator,
    RandomUnderSampler,
    Report,
    ResamplingPipeline,
    RUSBoostClassifier,
    plots,
)
from spark_resample.base import _report
from spark_resample.model_selection import _results
from tests.releases import freeze

# The changelog has the step for each.
CHANGED_DEFAULTS = {("scaling", "'none'"): "'auto'"}


def releases_with(name):
    return [pytest.param(path.parent, id=path.parent.name) for path in sorted(Path(__file__).parent.glob(f"*/{name}"))]


@pytest.fixture(params=releases_with("names.json"))
def release(request):
    return request.param


def stored(release, name):
    return json.loads((release / name).read_text())


def test_names_arguments_and_defaults(release):
    now = freeze.public_names()
    for name, then in stored(release, "names.json").items():
        expected = {key: [kind, CHANGED_DEFAULTS.get((key, value), value)] for key, (kind, value) in then.items()}
        assert {argument: now[name].get(argument) for argument in then} == expected, name
        by_position = [argument for argument, (kind, _) in then.items() if kind != "KEYWORD_ONLY"]
        assert list(now[name])[: len(by_position)] == by_position, name
        added = [default for argument, (_, default) in now[name].items() if argument not in then]
        assert not any("empty" in default for default in added), f"{name} has a new argument without a default"


def test_flags(release):
    now = freeze.flags()
    for command, then in stored(release, "flags.json").items():
        assert then.items() <= now[command].items(), command


def call(text):
    """A sampler's repr as its name and its arguments, whose order means nothing."""
    parsed = ast.parse(re.sub(r"<function \w+>", r"'\g<0>'", text), mode="eval").body
    return parsed.func.id, parsed.args, {keyword.arg: ast.dump(keyword.value) for keyword in parsed.keywords}


def test_job_files_mean_what_they_meant(release):
    for name, then in stored(release, "jobs.json").items():
        now = freeze.job_contents(release / "jobs" / name)
        assert list(map(call, now["steps"])) == list(map(call, then["steps"])), name
        assert then["settings"].items() <= now["settings"].items(), name


def test_a_run_report_opens_whole(release):
    then = stored(release, "run.json")
    report = Report.from_dict(then)
    assert (report.before, report.after) == ({0: 380, 1: 20}, {0: 200, 1: 100})
    assert_holds(report.to_dict(), then)
    assert "after step 2, SMOTE" in str(report) and plots.class_counts(report).axes


def test_a_comparison_report_can_be_drawn(release):
    table = pd.DataFrame(stored(release, "comparison.json")["comparison"]).set_index("name")
    opened = Comparison.from_report(stored(release, "comparison.json"))
    assert_holds(opened.to_report(), stored(release, "comparison.json"))
    assert opened.to_report()["comparison"] == stored(release, "comparison.json")["comparison"]
    for own in (table, opened):
        names = [label.get_text() for label in plots.comparison(own).axes[0].get_yticklabels()]
        assert names == list(table.index) and names[:3] == ["no resampling", "class weights", "random-under"]


def assert_holds(now, then):
    """A later release may add fields."""
    if isinstance(then, dict):
        for name, value in then.items():
            version = (_results if "comparison" in then else _report).FORMAT_VERSION
            assert_holds(now[name], version if name == "format_version" else value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then


def test_a_job_file_runs_to_the_same_report(release, spark, command, tmp_path):
    freeze.table(spark).write.parquet(str(tmp_path / "in"))
    places = "--input", tmp_path / "in", "--output", tmp_path / "out", "--report", tmp_path / "run.json"
    command("run", release / "jobs/under-then-smote.yaml", *places)
    assert pd.read_parquet(tmp_path / "out").is_fraud.value_counts().to_dict() == {0: 200, 1: 100}
    then = stored(release, "run.json")
    for report in (then, *then["steps"]):
        del report["seconds"]
        report["details"].pop("kernel", None)  # it depends on what the process has compiled so far
    if "job" in then:
        then["job"] = {name: then["job"][name] for name in ("status", "error", "where", "mode", "written")}
    assert_holds(stored(tmp_path, "run.json"), then)


def test_a_saved_pipeline_with_a_chain_fits_and_its_evaluator_scores(release, spark):
    pipeline, table = ResamplingPipeline.load(str(release / "pipeline")), freeze.table(spark)
    label = {"label_col": "is_fraud", "id_col": "id"}
    earlier_defaults = {"new_categories": "vote", "features_col": "*", "scaling": "none"}
    smote = SMOTE(k_neighbors=3, sampling_strategy=0.5, neighbors=LSH(target_recall=0.9), **label)
    smote.setParams(**earlier_defaults if release.name in ("0.1.0", "0.2.0") else {})
    chain = Chain(steps=[RandomUnderSampler(sampling_strategy={0: 200}, **label), smote])
    assert repr(pipeline.getStages()[1]) == repr(chain)
    trained_on = pipeline.fit(table).stages[-1].summary.predictions
    assert dict(trained_on.groupBy("is_fraud").count().collect()) == {0: 200, 1: 100}
    scored = table.selectExpr("is_fraud", "double(id < 100 AND is_fraud = 1) prediction")
    assert GMeanEvaluator.load(str(release / "evaluator")).evaluate(scored) == pytest.approx(0.5)


def test_a_saved_aco_sampling_with_an_svc_runs(release, spark):
    sampler = ACOSampling.load(str(release / "aco"))
    assert repr(sampler.getOrDefault("estimator")) == "SVC(C=2, class_weight={1: 3})"
    assert sampler.getOrDefault("pheromone_bounds") == (1, 3)
    with sampler.run(freeze.table(spark)) as result:
        assert sorted(row.is_fraud for row in result.data.collect()) == [0] * 20 + [1] * 20


@pytest.mark.parametrize("release", releases_with("risks.json"))
def test_saved_models_give_the_risks_that_they_gave(release, spark):
    then, table = stored(release, "risks.json"), freeze.table(spark)
    calibrated, ensemble = (
        PipelineModel.load(str(release / "calibrated")),
        EnsembleModel.load(str(release / "ensemble-model")),
    )
    assert freeze.risks(calibrated, table) == pytest.approx(then["calibrated"])
    assert freeze.risks(ensemble, calibrated.stages[0].transform(table)) == pytest.approx(then["ensemble-model"])


@pytest.mark.parametrize("release", releases_with("risks.json"))
def test_a_saved_calibrating_pipeline_and_a_saved_ensemble_fit(release, spark):
    table = freeze.table(spark)
    model = ResamplingPipeline.load(str(release / "calibrating")).fit(table)
    assert 0.03 < np.mean(freeze.risks(model, table)) < 0.08  # of the rows that it was fitted on, a third are frauds
    boosted = RUSBoostClassifier.load(str(release / "ensemble")).fit(model.stages[0].transform(table))
    assert boosted.report.after == {0: 20, 1: 20} and boosted.members[0].getMaxIter() == 3


@pytest.mark.parametrize("release", releases_with("holding-out"))
def test_a_saved_pipeline_that_holds_rows_out_fits(release, spark):
    pipeline = ResamplingPipeline.load(str(release / "holding-out"))
    model = pipeline.fit(table := freeze.table(spark))
    assert model.reports[0].after == {0: 64, 1: 16} and "probability_of_1" in model.transform(table).columns


@pytest.mark.parametrize("release", releases_with("smogn"))
def test_saved_samplers_for_other_labels_run(release, spark):
    table = freeze.table(spark).selectExpr("*", "age < 50 is_young")
    amounts = [row.amount for row in SMOGN.load(str(release / "smogn")).fit_resample(table).collect()]
    assert np.bincount(np.array(amounts) >= 140).tolist() == [200, 200]
    assert MLSMOTE.load(str(release / "mlsmote")).fit_resample(table).where("is_fraud = 1").count() == 40
