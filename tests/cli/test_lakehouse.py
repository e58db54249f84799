"""Delta and Iceberg, with their real connectors."""

import json

import pytest

from tests.helpers import bag

pytestmark = pytest.mark.lakehouse

FLAGS = ("--id-col", "id", "--features-col", "amount,score")


@pytest.fixture(scope="module")
def rows(spark):
    return spark.range(120).selectExpr(
        "id",
        "CAST(id * 1.25 AS decimal(12, 2)) amount",
        "if(id % 17 = 0, NULL, sin(id)) score",
        "timestamp_micros(1700000000000000 + id) at",
        "if(id % 5 = 0, NULL, concat('r', id % 2)) region",
        "int(id % 6 = 1) label",
    )


@pytest.mark.parametrize("by_name", [False, True], ids=["path", "table"])
@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_there_and_back(spark, command, refused, rows, tmp_path, kind, by_name):
    catalog = "spark_catalog.default" if kind == "delta" else "lake.db"
    names = [f"{catalog}.{name}" if by_name else str(tmp_path / name) for name in ("source", "target")]
    source, target = (f"table:{name}" if by_name else name for name in names)

    def read(name):
        return spark.table(name) if by_name else spark.read.format(kind).load(name)

    def metadata(part):
        if kind == "delta":
            return spark.sql(f"DESCRIBE {part} {names[1] if by_name else f'delta.`{names[1]}`'}")
        return read(f"{names[1]}{'.' if by_name else '#'}{part}")

    if by_name:
        rows.writeTo(names[0]).using(kind).partitionedBy(rows.region).create()
    elif kind == "delta":
        rows.write.format(kind).partitionBy("region").save(names[0])
    else:
        rows.writeTo("lake.db.by_path").using(kind).partitionedBy(rows.region).create()
        source = names[0] = spark.conf.get("spark.sql.catalog.lake.warehouse") + "/db/by_path"
    command("smote", source, target, *FLAGS, "--partition-by", "region")
    out = read(names[1])
    assert out.dtypes == rows.dtypes and bag(out.where("id IS NOT NULL").collect()) == bag(rows.collect())
    assert dict(out.groupBy("label").count().collect()) == {0: 100, 1: 100}
    if kind == "delta":
        noted = metadata("HISTORY").head().userMetadata
    else:
        noted = metadata("snapshots").head().summary["spark-resample"]
    assert json.loads(noted)["parameters"]["k_neighbors"] == 5
    assert json.loads(noted)["classes"][1] == {"label": 1, "before": 20, "after": 100}

    assert "exists" in refused("smote", source, target, *FLAGS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "spark_resample.frames.synthesis._between",
            lambda kind, *_: f"CAST(raise_error('x') AS {kind.simpleString()})",
        )
        refused("smote", source, target, *FLAGS, "--mode", "overwrite", status=1)
    assert read(names[1]).count() == 200

    # Time travel to the first version, after the source has grown.
    first = (
        f"snapshot-id={read(names[0] + ('.' if by_name else '#') + 'snapshots').head().snapshot_id}"
        if kind == "iceberg"
        else "versionAsOf=0"
    )
    more = rows.selectExpr("id - 1000 id", *rows.columns[1:]).write.format(kind).mode("append")
    more.saveAsTable(names[0]) if by_name else more.save(names[0])
    command(
        "random-under",
        source,
        target,
        "--mode",
        "overwrite",
        "--read-option",
        first,
        "--where",
        "id < 60",
        "--partition-by",
        "region",
    )
    assert read(names[1]).count() == 20
    if by_name:
        assert "partitioned by ['region']" in refused(
            "random-under", source, target, "--mode", "append", "--partition-by", "label"
        )
    command("random-under", source, target, "--mode", "append")
    assert read(names[1]).count() == 100
    others = read(names[1]).where("NOT region <=> 'r1'").count()
    dynamic = ("--mode", "overwrite", "--write-option", "partitionOverwriteMode=dynamic")
    command("random-under", source, target, *dynamic, "--where", "region = 'r1' AND id BETWEEN 0 AND 12")
    assert read(names[1]).count() == others + 4 > 4
    if kind == "delta":
        assert metadata("DETAIL").head().partitionColumns == ["region"]
    else:
        assert "partition" in metadata("partitions").columns


def test_staging_in_a_schema_cleans_up(spark, command, rows, tmp_path, as_if_large):
    as_if_large()
    rows.write.parquet(str(tmp_path / "in"))
    spark.sql("CREATE NAMESPACE lake.scratch")
    command("smote", tmp_path / "in", tmp_path / "out", *FLAGS, "--staging", "lake.scratch")
    assert spark.read.parquet(str(tmp_path / "out")).count() == 200
    assert not spark.sql("SHOW TABLES IN lake.scratch").collect()
