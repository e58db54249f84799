import hashlib
import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from pyspark.ml import Transformer
from pyspark.ml.tuning import ParamGridBuilder
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, StructField

from spark_resample import (
    LSH,
    SMOTE,
    SMOTEN,
    SVMSMOTE,
    AllKNN,
    KMeansSMOTE,
    RandomUnderSampler,
    ResampleError,
    TomekLinks,
)
from spark_resample.base import Cleaner, OverSampler
from tests.conftest import refuse_caching
from tests.helpers import SAMPLERS, bag, blobs, frame, make, reads_features, settings, takes, warned
from tests.suite.conftest import COLUMNS, EVERY_SHUFFLE, IN_ROUNDS, NARROW, on

DIGESTS = Path(__file__).with_name("digests.json")
EARLIER_DIGESTS = DIGESTS.with_name("digests-0.2.0.json")


def digest_of(rows):
    return hashlib.sha256(repr(sorted(bag(rows).items())).encode()).hexdigest()


def recorded(kind):
    return json.loads(DIGESTS.read_text())[kind.__name__]


def only_adds(kind):
    return issubclass(kind, OverSampler) and not hasattr(kind, "_cleaner")


@pytest.mark.portable
def test_the_same_table_comes_out(kind, check, awkward):
    check(kind).same_table()
    added = [StructField("weight", DoubleType(), nullable=False)] * kind().sets_weights
    assert check(kind).first.schema.fields == [*awkward.schema, *added]
    assert bag(check(kind).before) != bag(check(kind).first.rows)
    assert kind().removes_rows != only_adds(kind)


@pytest.mark.portable
def test_a_row_has_only_its_classes_values(kind, check):
    before = check(kind).before
    seeds = {row.hash["row"]: row for row in before}
    for row in check(kind).first.rows:
        assert type(row.features) is type(seeds[row.hash["row"]].features)
        assert abs(row["my col"] - 18) <= (4 if kind is SVMSMOTE else 2)  # which goes up to half a step outwards
        assert row["a`b"] in (None, "both", f"only {row.label}")
        assert row.features[2] in {other.features[2] for other in before if other.label == row.label}


@pytest.mark.portable
def test_counts_are_exact(kind, check):
    check(kind).exact_counts()
    report = check(kind).first.report
    assert report.before == {"fraud": 26, "it's": 50, "ok": 155}
    if issubclass(kind, Cleaner):
        assert report.after["fraud"] == 26 and report.after["it's"] < 50 and report.after["ok"] < 155
    elif hasattr(kind, "_cleaner"):
        assert report.steps[0].after == dict.fromkeys(report.before, 155)
        assert max(report.after.values()) <= 155 and sum(report.after.values()) < 3 * 155
    else:
        assert report.after == dict.fromkeys(report.before, 155 if only_adds(kind) else 26)
    assert json.loads(json.dumps(report.to_dict()))["classes"][0]["before"] == 26


@on(SMOTE, rest=pytest.mark.thorough, slow=set(SAMPLERS) - set(NARROW))
def test_one_answer_after_saving_and_loading(kind, check):
    check(kind).one_answer_when_saved()


@on(SMOTE, rest=pytest.mark.thorough)
def test_the_plan_has_every_count_that_is_known_in_advance(kind, awkward):
    if issubclass(kind, Cleaner):
        expected = {"fraud": 26, "it's": None, "ok": None}
    else:
        expected = dict.fromkeys(
            ["fraud", "it's", "ok"], 155 if only_adds(kind) else None if hasattr(kind, "_cleaner") else 26
        )
    assert make(kind, **COLUMNS).plan(awkward).after == expected


@pytest.mark.portable
def test_a_row_is_missing_where_and_as_its_seed_is(kind, check):
    run = check(kind).first
    seeds = {row.hash["row"]: row["a.b"] for row in check(kind).before}
    missing = [
        (seeds[row.hash["row"]], row["a.b"])
        for row in run.rows
        if is_missing(row["a.b"]) or is_missing(seeds[row.hash["row"]])
    ]
    assert missing and all(repr(seed) == repr(value) for seed, value in missing)
    assert run.report.invalid_rows == 9 * (reads_features(kind) and kind is not SMOTEN) and not warned(
        run.report, "NaN"
    )


def is_missing(value):
    return value is None or not abs(value) < 1e9


@on(SMOTE, TomekLinks, rest=pytest.mark.thorough)
def test_ignored_rows_stay_but_never_seed(kind, awkward):
    if not reads_features(kind) or kind is SMOTEN:
        pytest.skip("reads no numbers")
    with make(kind, **COLUMNS, handle_invalid="ignore").run(awkward) as result:
        run = SimpleNamespace(before=awkward.collect(), rows=result.data.collect(), report=result.report)
    assert warned(run.report, "a sign of the class")
    invalid = {row.hash["row"] for row in run.before if is_missing(row["a.b"])}
    assert sorted(row.hash["row"] for row in run.rows if row.hash["row"] in invalid) == sorted(invalid)
    assert run.report.invalid_rows == 9 and warned(run.report, "9 rows have a null, NaN or infinite feature: 'a.b'")


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(
            kind,
            marks=[pytest.mark.portable, pytest.mark.narrow] * (kind in EVERY_SHUFFLE)
            + [pytest.mark.thorough] * (kind is not SMOTE),
        )
        for kind in SAMPLERS
    ],
)
def test_one_answer_however_it_is_laid_out_and_nothing_left_behind(kind, check, spark, platform):
    assert digest_of(check(kind).first.rows) == recorded(kind)
    flipped = str(spark.conf.get("spark.sql.ansi.enabled") != "true").lower()
    changed = {"spark.sql.execution.arrow.maxRecordsPerBatch": "7", "spark.sql.ansi.enabled": flipped}
    if spark.version >= "4.1":  # which can check that each batch has the schema that was declared
        changed["spark.sql.execution.arrow.pyspark.validateSchema.enabled"] = "true"
    with settings(spark, changed):
        before = spark.sql("SET").collect()
        check(kind).one_answer_in_tasks()
        assert spark.sql("SET").collect() == before
    if platform != "connect":
        assert spark._jsparkSession.sharedState().cacheManager().isEmpty()
        assert spark.sparkContext.getLocalProperty("spark.job.description") is None


@on(SMOTE)
def test_one_answer_with_a_copied_pool(kind, awkward, as_if_large):
    """The others take that route when they are staged in a path."""
    assert_one_answer_by("copied pool", kind, awkward, as_if_large)


@on(SMOTE, rest=pytest.mark.thorough, slow=IN_ROUNDS)
def test_one_answer_with_copied_queries(kind, awkward, as_if_large):
    assert_one_answer_by("copied queries", kind, awkward, as_if_large)


def assert_one_answer_by(route, kind, awkward, as_if_large):
    as_if_large(route)
    with make(kind, **COLUMNS).run(awkward) as result:
        assert digest_of(result.data.collect()) == recorded(kind)
    # KMeansSMOTE searches only its seeds, which are few enough to be copied.
    assert kind is KMeansSMOTE or all(search["route"] == route for search in result.report.searches[:1])


def assert_one_answer_uncached(kind, staging, awkward, as_if_large, monkeypatch):
    as_if_large("partitioned" if kind in EVERY_SHUFFLE else "copied pool")
    refuse_caching(monkeypatch, type(awkward))
    data = make(kind, **COLUMNS, staging=staging).fit_resample(awkward)
    assert digest_of(data.collect()) == digest_of(data.collect()) == recorded(kind)
    data.unpersist()


@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=pytest.mark.serverless if kind in NARROW else pytest.mark.slow) for kind in SAMPLERS],
)
def test_one_answer_where_caching_is_refused(kind, awkward, as_if_large, monkeypatch):
    assert_one_answer_uncached(kind, "auto", awkward, as_if_large, monkeypatch)


@on(rest=pytest.mark.thorough, slow=set(IN_ROUNDS) - {AllKNN})
def test_one_answer_when_staged_in_a_path(kind, awkward, as_if_large, monkeypatch, tmp_path):
    assert_one_answer_uncached(kind, str(tmp_path), awkward, as_if_large, monkeypatch)
    assert not list(tmp_path.iterdir())


@pytest.mark.portable
def test_the_rows_are_the_recorded_ones(kind, check, request):
    """On every platform and in every commit. `make digests` records rows that were meant to change."""
    assert_recorded(kind, check(kind).first.rows, request)


def assert_recorded(kind, rows, request):
    found = digest_of(rows)
    if request.config.getoption("--write-digests"):
        known = json.loads(DIGESTS.read_text()) | {kind.__name__: found}
        DIGESTS.write_text(json.dumps(known, indent=2, sort_keys=True) + "\n")
    assert found == recorded(kind)


@on(SMOTE, rest=pytest.mark.thorough)
def test_the_earlier_defaults_give_the_earlier_rows(kind, awkward):
    if kind.__name__ not in json.loads(EARLIER_DIGESTS.read_text()):
        pytest.skip("is newer")
    with make(kind, **COLUMNS, scaling="none", new_categories="vote").run(awkward) as result:
        assert digest_of(result.data.collect()) == json.loads(EARLIER_DIGESTS.read_text())[kind.__name__]


@on(rest=pytest.mark.thorough, slow=set(IN_ROUNDS) - {AllKNN})
def test_lsh_gives_one_answer(kind, spark, as_if_large):
    if not takes(kind, "neighbors"):
        pytest.skip("searches no neighbours")
    x, y = blobs([700, 250], width=3)
    # To SMOTEN, the values that only one class has are all alike, and there would be nothing to hash.
    df = frame(spark, x.round(1) if kind is SMOTEN else x, y)
    sampler = make(kind, id_col="id", neighbors=LSH(target_recall=0.9), k3=5)
    with sampler.run(df) as result:
        expected = bag(result.data.collect())
    assert {search["method"] for search in result.report.searches} == {"lsh-kmeans"}
    as_if_large()
    with sampler.run(df.repartition(3)) as result:
        assert bag(result.data.collect()) == expected


@on(SMOTE, RandomUnderSampler)
def test_an_input_that_changes_is_refused(kind, spark, as_if_large):
    df = frame(spark, *blobs([30, 10])).withColumn("loaded", F.current_timestamp())
    # A small table's second evaluation is the user's action.
    with make(kind).run(df) as result, pytest.raises(Exception, match="input changed between two evaluations"):
        result.data.collect()
    as_if_large("copied pool")
    with pytest.raises(ResampleError, match="input changed between two evaluations"):
        make(kind).run(df)


def test_samplers_are_tunable_params_but_not_transformers(kind):
    sampler = make(kind, label_col="y")
    assert not isinstance(sampler, Transformer)
    tuned = sampler.copy(ParamGridBuilder().addGrid(sampler.random_state, [7]).build()[0])
    assert (tuned.getOrDefault("random_state"), tuned.getOrDefault("label_col")) == (7, "y")
    assert sampler.getOrDefault("random_state") == 0
    with pytest.raises(ResampleError, match="random_state must be"):
        sampler.copy({sampler.random_state: 0.5})


def test_bad_arguments_fail_at_once(kind):
    with pytest.raises(TypeError, match="lable_col"):
        kind(lable_col="y")
    with pytest.raises(TypeError):
        kind("label")
    for param in kind().params:
        with pytest.raises(ResampleError, match=f"^{param.name} must be"):
            kind(**{param.name: -1.5})
