"""The nightly job file, as spark-submit runs it on real flights."""

import os
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest

from benchmarks.real_data import flights
from tests.conftest import ROOT
from tests.helpers import from_pandas, tree

pytestmark = pytest.mark.delta  # in one lane only, since it starts Spark three times

_SETTINGS = ("spark.jars", "spark.sql.extensions", "spark.sql.catalog.spark_catalog", "spark.sql.shuffle.partitions")


def test_the_flights_job_appends_each_nights_new_rows_once(spark, command, tmp_path, monkeypatch):
    table = flights().rename_axis("flight_id").reset_index()
    from_pandas(spark, table).write.format("delta").partitionBy("origin").save(str(tmp_path / "lake/flights"))
    output, report = tmp_path / "lake/flights_synthetic", tmp_path / "flights-nightly.html"
    words = "run", ROOT / "conf/flights-nightly.yaml", "--write-option"

    def submit(night):
        settings = [word for name in _SETTINGS for word in ("--conf", f"{name}={spark.conf.get(name)}")]
        home = Path(pyspark.__file__).parent
        variables = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_HOME": str(home)}
        line = [home / "bin/spark-submit", *settings, ROOT / "jobs/resample.py", *words, f"txnVersion={night}"]
        done = subprocess.run(line, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return report.read_text()

    def written():
        return spark.read.format("delta").load(str(output)).drop("time_hour").toPandas()

    def wanted(rows):
        sizes = rows.groupby(["origin", "late"]).size().unstack()
        return (sizes[False] // 10 - sizes[True]).to_dict()

    landed = table.dropna(subset="arr_delay").set_index("flight_id")
    page, new = submit(20131130), written()
    assert new.groupby("origin").size().to_dict() == wanted(landed[landed.month < 12])
    assert new.is_synthetic.all() and new.late.all() and new.flight_id.is_unique and new.flight_id.max() < 0
    for parent in (new.seed_id, new.neighbor_id):
        assert landed.origin[parent].tolist() == new.origin.tolist() and landed.late[parent].all()
    for text in ("succeeded", "arr_delay IS NOT NULL", "group JFK", "Real and new rows of class True", "carrier"):
        assert text in page

    files = tree(output)
    assert "Nothing was written" in submit(20131130) and tree(output) == files

    monkeypatch.chdir(tmp_path)
    places = "--input", tmp_path / "lake/flights", "--output", output, "--report", tmp_path / "run.json"
    command(*words, "txnVersion=20131231", *places, "--where", "arr_delay IS NOT NULL AND month = 12")
    both = written()
    assert both[both.month == 12].groupby("origin").size().to_dict() == wanted(landed[landed.month == 12])
    assert both.flight_id.is_unique and (both.month < 12).sum() == len(new)
