import json
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from benchmarks.real_data import flights
from spark_resample import LSH, Report
from spark_resample.cli.flags import parse_flags
from spark_resample.cli.job import Job
from spark_resample.cli.main import main
from spark_resample.cli.methods import methods
from tests.conftest import ROOT
from tests.helpers import EVERY_SAMPLER, blobs, listed


@pytest.fixture
def source(tmp_path):
    x, y = blobs([200, 10])
    (tmp_path / "in").mkdir()
    pd.DataFrame({"id": range(210), "a": x[:, 0], "b": x[:, 1], "label": y}).to_parquet(tmp_path / "in/part.parquet")
    return tmp_path / "in"


def counts(path, label="label"):
    return pd.read_parquet(path)[label].value_counts().to_dict()


def sampler(*words):
    return Job.parse(parse_flags([words[0], "in", "out", *words[1:]])[1]).steps[0]


def test_every_sampler_has_a_method_and_a_job_file():
    jobs = [Job.parse(parse_flags(["run", str(path), "--allow-functions"])[1]) for path in ROOT.glob("conf/**/*.yaml")]
    names = {kind.__name__ for kind in EVERY_SAMPLER} | {"FunctionSampler"}
    assert (
        {kind.__name__ for kind in methods().values()}
        == names
        == {type(step).__name__ for job in jobs for step in job.steps}
    )


def test_flags_become_arguments():
    smote = sampler(
        "smote", "--features-col", "a, b", "--neighbors", "{target_recall: 0.9}", "--sampling-strategy", "{007: 5}"
    )
    given = smote._arguments()
    assert (given["features_col"], given["neighbors"]) == (["a", "b"], LSH(target_recall=0.9))
    assert given["sampling_strategy"] == {"007": 5}
    assert repr(sampler("oss", "--n-seeds-s", "9")) == "OneSidedSelection(n_seeds_S=9)"
    aco = sampler("aco", "--estimator", "{name: svc, C: 2}", "--pheromone-bounds", "1,3")
    assert repr(aco) == "ACOSampling(pheromone_bounds=(1.0, 3.0), estimator=SVC(C=2))"


@pytest.mark.portable
def test_a_run_shows_progress_and_counts_and_never_overwrites_unasked(command, refused, source, tmp_path):
    out, report = tmp_path / "out", tmp_path / "run.json"
    said = command("smote", source, out, "--id-col", "id", "--report", report)
    assert "SMOTE: finding partners" in said.err and re.search(r"1 +10 +200 +\+190", said.out)
    assert counts(out) == Report.from_dict(json.loads(report.read_text())).after == {0: 200, 1: 200}
    assert "exists" in refused("random-under", source, out)
    command("random-under", source, out, "--mode", "overwrite")
    command("random-under", source, out, "--mode", "append", "--where", "id >= 100 AND id < 205")
    assert counts(out) == {0: 15, 1: 15} and listed(tmp_path) == ["in", "out", "run.json"]


@pytest.mark.thorough
def test_a_partitioned_folder_keeps_its_layout_and_its_other_partitions(command, refused, source, tmp_path):
    out = tmp_path / "day=1"
    pd.read_parquet(source).eval("half = id % 2").to_parquet(source / "part.parquet")
    under = ("random-under", source, out)
    command(*under, "--partition-by", "half", "--sampling-strategy", "{0: 200}")
    command(*under, "--mode", "append", "--where", "half = 1")
    assert counts(out, "half") == {0: 105, 1: 115}
    assert "partitioned by ['half']" in refused(*under, "--mode", "append", "--partition-by", "label")
    assert "is parquet, not delta" in refused(*under, "--mode", "overwrite", "--output-format", "delta")
    command(*under, "--mode", "overwrite", "--where", "half = 0", "--write-option", "partitionOverwriteMode=dynamic")
    assert counts(out, "half") == {0: 10, 1: 115} and listed(tmp_path) == ["day=1", "in"]


@pytest.mark.thorough
def test_a_plain_table_keeps_its_definition(spark, command, refused, source, tmp_path):
    table = "plain (label long, b double, a double, id long) USING parquet PARTITIONED BY (label)"
    spark.sql(f"CREATE TABLE {table} COMMENT 'mine' LOCATION '{tmp_path / 'plain'}'")
    under = ("random-under", source, "table:plain", "--mode")
    command(*under, "append")
    command(*under, "overwrite", "--sampling-rate", "2")
    assert dict(spark.table("plain").groupBy("label").count().collect()) == {0: 20, 1: 10}
    assert set(spark.table("plain").select("id", "a").collect()) < set(pd.read_parquet(source).a.items())
    assert spark.catalog.getTable("plain").description == "mine"
    assert "is_synthetic boolean" in refused(*under, "overwrite", "--provenance")
    for place in (tmp_path / "plain", tmp_path / "plain/new", "table:default.plain"):
        assert "lies inside" in refused("random-under", "table:plain", place, "--mode", "overwrite")
    spark.sql("DROP TABLE plain")


@pytest.mark.parametrize("feature", [[float("nan")] * 4, [[1.0], [2.0], None, [3.0]]])
def test_compare_names_a_feature_that_it_cannot_fill(refused, tmp_path, feature):
    pd.DataFrame({"features": feature, "label": [0, 0, 1, 1]}).to_parquet(tmp_path / "in.parquet")
    assert "'features' is null" in refused("compare", tmp_path / "in.parquet")


def test_an_ascii_terminal_still_gets_the_report(spark, monkeypatch, source, tmp_path):
    pd.read_parquet(source).replace({"label": {0: "bon", 1: "raté"}}).to_parquet(source / "part.parquet")
    with (tmp_path / "said").open("w", encoding="ascii") as terminal:
        monkeypatch.setattr(sys, "stdout", terminal)
        main(["random-under", str(source), str(tmp_path / "out"), "--dry-run"])
    assert r"rat\xe9" in (tmp_path / "said").read_text()


def test_a_dry_run_writes_nothing(command, source, tmp_path):
    said = command("aco", source, tmp_path / "out", "--dry-run").out
    assert "colonies: 100" in said and "fits: 250,000" in said and not (tmp_path / "out").exists()


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["out.orc", "out.json", "out.csv"])
def test_other_formats_go_out_and_come_back(command, source, tmp_path, name):
    command("random-over", source, tmp_path / name)
    command("random-under", tmp_path / name, tmp_path / "back", "--output-format", "parquet")
    back = pd.read_parquet(tmp_path / "back")
    assert len(back) == 400 and set(back.a.astype(float)) == set(pd.read_parquet(source).a)


def test_a_job_file_chains_steps_and_writes_one_page(command, source, tmp_path):
    (job := tmp_path / "job.yaml").write_text(
        f"""
        input: {source}
        output: {tmp_path / "out"}
        id_col: id
        provenance: yes
        partition_by: [label]
        steps:
          - {{method: random-under, sampling_strategy: 0.1}}
          - {{method: smote, sampling_strategy: 0.5}}
        """
    )
    command("run", job, "--report", tmp_path / "run.html")
    assert counts(tmp_path / "out") == {0: 100, 1: 50} and counts(tmp_path / "out", "is_synthetic")[True] == 40
    page = (tmp_path / "run.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 4 and "after step 2" in page


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lable_col: y\nsteps: [smote]", "Unknown key 'lable_col'. The closest are 'label_col'"),
        ("steps: [{method: smote, k_neighbours: 3}]", "no argument 'k_neighbours'. The closest are 'k_neighbors'"),
        ("steps: [smote]\nsteps: [sbc]", "'steps' twice"),
        ("version: 2\nsteps: [smote]", "version 2"),
        ("steps: [smote", "not valid YAML"),
        ("steps: [smote]", "no input"),
    ],
)
def test_mistakes_in_a_job_file(refused, tmp_path, text, message):
    (tmp_path / "job.yaml").write_text(text)
    assert message in refused("run", tmp_path / "job.yaml")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("smot {in} {out}", "closest are 'smote'"),
        ("smote {in}", "required: OUTPUT"),
        ("smote {in} {in}/ --mode overwrite", "lies inside"),
        ("smote {in} {in}/../in/sub", "lies inside"),
        ("smote {in} {in}/.. --mode overwrite", "lies inside"),
        ("smote {in}x {out}", "does not exist"),
        ("smote {in} {out} --k-neighbors five", "k_neighbors must be a whole number"),
        ("smote {in} {out} --where nope>1", "nope"),
        ("smote {in} {out} --partition-by lable", "closest are 'label'"),
        ("smote {in} {out} --partition-by is_synthetic", "no column 'is_synthetic'"),
        ("smote {in} {out} --output-format delta", "--packages io.delta:delta-spark"),
        ("smote {in} {out} --output-format iceberg", "--packages org.apache.iceberg:"),
        ("sbc {in} {out} --n-clusters 2001", "limit of 2,000"),
        ("compare {in} --classifier Logistic", "closest are 'LogisticRegression'"),
    ],
)
def test_a_mistake_is_one_line_and_nothing_is_written(refused, source, tmp_path, words, message):
    assert message in refused(*words.format(**{"in": source, "out": tmp_path / "out"}).split())
    assert listed(tmp_path) == ["in"] and listed(source) == ["part.parquet"]


@pytest.mark.parametrize(
    ("script", "message"), [(None, "was not found"), ("""echo 'java version "1.7.0"' >&2""", "on Java 7")]
)
def test_a_missing_or_old_java_is_one_line(tmp_path, script, message):
    if script:
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/java").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin/java").chmod(0o755)
    words = [sys.executable, "-m", "spark_resample", "smote", "in", "out"]
    ended = subprocess.run(words, env={"JAVA_HOME": str(tmp_path)}, capture_output=True, text=True)
    assert ended.returncode == 2 and "Traceback" not in ended.stderr
    assert re.match(f"error: .*{message}.*Install Java", ended.stderr.splitlines()[-1])


@pytest.mark.slow
def test_compare(command, tmp_path):
    x, y = blobs([300, 40], gap=2)
    rows = pd.DataFrame({"a.b": x[:, 0], "c": x[:, 1], "shop": ["<p>", "q"] * 170, "part": [0, 0, 1, 1] * 85})
    rows.loc[0, "c"] = None
    rows.assign(label=pd.Series(y).map({0: "ok", 1: "bad"})).to_csv(tmp_path / "in.csv", index=False)
    flags = ["--methods", "smote", "--ratios", "0.5,1", "--categorical-cols", "shop", "--fold-col", "part"]
    said = command("compare", tmp_path / "in.csv", *flags, "--report", tmp_path / "c.html").out
    assert all(re.search(rf"{name} +0\.\d+ ± ", said) for name in ("no resampling", "class weights", "smote 0.5"))
    page = (tmp_path / "c.html").read_text()
    assert page.count("<img") == 4 and "in.csv: 340 rows" in page and "the plain model" in said
    assert "<dd>LogisticRegression(), on imputed numbers" in page and "<dd>a.b, c, shop</dd>" in page
    assert re.findall(r"<th>(\w+)</th>", page)[:3] == ["average_precision", "training_rows", "seconds"]


@pytest.mark.thorough
def test_compare_says_how_to_write_the_cheapest_rows(command, tmp_path):
    x, y = blobs([1900, 100], gap=2)
    rows = pd.DataFrame({"weight": x[:, 0], "c": x[:, 1], "is bad": y, "later": [None, "yes"] * 1000})
    rows.to_parquet(source := tmp_path / "in.parquet")
    flags = ["--label-col", "is bad", "--methods", "importance", "--ratios", "0.5", "--fold-col", "later"]
    said = command("compare", source, *flags, "--tolerance", "0.2").out
    assert "within 20% is 'importance 0.5" in said and re.search(r"importance 0.5, reweighted +0\.\d+ +150 ", said)
    words = shlex.split(re.search("`spark-resample (.*)`", said)[1])
    command(words[0], source, tmp_path / "out", *words[3:])
    out = pd.read_parquet(tmp_path / "out")
    assert counts(tmp_path / "out", "is bad") == {0: 200, 1: 100} and set(out.weight) <= set(rows.weight)
    assert out.resampling_weight.sum() == pytest.approx(2000 if "--reweight" in words else 300)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["borderline-smote", "adasyn", "bn-smote", "random-over"])
def test_the_flights_with_categories(command, tmp_path, method):
    flights().to_parquet(tmp_path / "in.parquet", coerce_timestamps="us")
    features = "--features-col dep_delay,distance,hour,month --categorical-cols carrier,origin,dest --scaling standard"
    command(
        method,
        tmp_path / "in.parquet",
        tmp_path / "out",
        "--label-col",
        "late",
        *features.split() * (method != "random-over"),
    )
    before, after = (pd.read_parquet(tmp_path / name).query("late == True") for name in ("in.parquet", "out"))
    assert len(after) == counts(tmp_path / "out", "late")[False] == 317_312
    assert all(set(after[name]) == set(before[name]) for name in ("carrier", "origin", "dest"))
