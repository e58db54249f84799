"""The flags of `run`, against a job file. None of this needs a session."""

import inspect

import pytest

from spark_resample import ResampleError
from spark_resample._engine.schema.quoting import sql_table
from spark_resample.cli.flags import parse_flags
from spark_resample.cli.job import Job
from spark_resample.cli.methods import methods, sampler_class


@pytest.fixture
def steps(tmp_path):
    def parse(text, flags):
        (tmp_path / "job.yaml").write_text(text)
        return list(map(repr, Job.parse(parse_flags(["run", str(tmp_path / "job.yaml"), *flags.split()])[1]).steps))

    return parse


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("method: smote\nRandom-State: 1", "--random-state 3", ["SMOTE(random_state=3)"]),
        (
            "random_state: 1\nsteps: [tomek, {method: smote, RANDOM-state: 2, K_Neighbors: 2}]",
            "--random-state 3 --k-neighbors 7",
            ["TomekLinks(random_state=3)", "SMOTE(k_neighbors=7, random_state=3)"],
        ),
        ("steps: [{method: oss, n_seeds_S: 2}]", "--n-seeds-s 9", ["OneSidedSelection(n_seeds_S=9)"]),
        ("provenance: true\nsteps: [{method: smote, id_col: id}]", "--no-provenance --id-col null", ["SMOTE()"]),
        ("steps: [{method: smote, provenance: no}]", "--provenance", ["SMOTE(provenance=True)"]),
        ("version: 1\nsteps: [{method: near-miss, Version: 3}]", "", ["NearMiss(version=3)"]),
        ("version: 1\nsteps: [near-miss]", "--version 2", ["NearMiss(version=2)"]),
        (
            "steps: [random-under, all-knn]",
            "--replacement --allow-minority",
            ["RandomUnderSampler(replacement=True)", "AllKNN(allow_minority=True)"],
        ),
        (
            "density_exponent: Auto\nsteps: [kmeans-smote]",
            "--cluster-balance-threshold .1",
            ["KMeansSMOTE(cluster_balance_threshold=0.1, density_exponent='auto')"],
        ),
        ("steps: [{method: random-over, shrinkage: {a: 2}}]", "", ["RandomOverSampler(shrinkage={'a': 2.0})"]),
        (
            "steps: [{method: smogn, relevance: {1e3: 0, 2000.5: 1}}]",
            "--undersample",
            ["SMOGN(undersample=True, relevance={1000.0: 0.0, 2000.5: 1.0})"],
        ),
        ("label_col: [a, b]\nsteps: [mlsmote]", "--label-col b,c", ["MLSMOTE(label_col=['b', 'c'])"]),
        ("features_col: [a]\nsteps: [smote]", "--features-col b,c", ["SMOTE(features_col=['b', 'c'])"]),
    ],
)
def test_a_flag_overrides_the_top_and_every_step_that_takes_it(steps, text, flags, expected):
    assert steps(text, flags) == expected


def test_a_flag_for_the_target_displaces_the_other_way_to_give_it(steps):
    text = "sampling_strategy: all\nsteps: [smote, {method: smote, Sampling-Strategy: 0.5}, tomek]"
    assert steps(text, "--sampling-rate 2") == [
        *["SMOTE(sampling_rate=2.0)"] * 2,
        "TomekLinks(sampling_strategy='all')",
    ]
    assert steps(text, "--sampling-rate null") == steps(text, "")
    text = "sampling-rate: 1\nsteps: [smote, {method: smote, sampling_rate: 2}]"
    assert steps(text, "--sampling-strategy 0.5") == ["SMOTE(sampling_strategy=0.5)"] * 2
    with pytest.raises(ResampleError, match="Give only one"):
        steps(text, "--sampling-strategy 0.5 --sampling-rate 2")


def test_a_flag_that_no_step_takes_is_an_error(steps):
    with pytest.raises(ResampleError, match="No step of the job takes --n-clusters, which is for kmeans-smote, sbc"):
        steps("steps: [smote, tomek]", "--n-clusters 3")


@pytest.mark.parametrize("method", methods())
def test_every_argument_is_a_flag_of_run(steps, method):
    for name in inspect.signature(sampler_class(method)).parameters.keys() - {
        "provenance",
        "reweight",
        "replacement",
        "allow_minority",
        "undersample",
    }:
        # An empty list is refused, or else stored, under the argument's own name.
        try:
            outcome = steps(f"steps: [{method}]", f"--{name.lower().replace('_', '-')} []")[0]
        except ResampleError as refusal:
            outcome = str(refusal)
        assert outcome.startswith((f"{name} must be", "A classifier needs")) or f"({name}=" in outcome


def test_the_help_of_run_stays_short(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    with pytest.raises(SystemExit):
        parse_flags(["run", "--help"])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[:2] == ["usage: spark-resample run JOB.yaml [flags]", ""] and len(lines) < 100
    assert {"--random-state X What every random choice follows from.", "sbc: --n-clusters"} <= set(lines)


@pytest.mark.parametrize(
    ("name", "sql"),
    [
        ("main.db.t", "`main`.`db`.`t`"),
        ("`a.b`.`it``s` . 金额", "`a.b`.`it``s`.`金额`"),
        ("delta.`/lake/a b`", "`delta`.`/lake/a b`"),
        ("t; DROP TABLE u --", "`t; DROP TABLE u --`"),
        ("t` PURGE", "`t`.`PURGE`"),
    ],
)
def test_a_tables_name_stays_a_name_in_sql(name, sql):
    assert sql_table(name) == sql
