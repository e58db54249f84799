"""The recipes for clusters, and the libraries that a cluster may have. Nothing here starts Spark."""

import json
import re
import sys

import numpy as np
import pytest

import spark_resample
from spark_resample.cli import methods
from spark_resample.cli.main import main
from tests.conftest import ROOT

pytestmark = pytest.mark.kernel

GUIDE = (ROOT / "docs/deployment.md").read_text()


def cluster_settings():
    lines = (ROOT / "conf/spark.conf").read_text().splitlines()
    return dict(line.split() for line in lines if line and not line.startswith("#"))


def test_no_recipe_drops_the_clusters_defaults():
    patterns = ("*.md", "docs/*.md", "conf/**/*.*", "jobs/*.py", "examples/*.py")
    for path in (path for pattern in patterns for path in ROOT.glob(pattern)):
        for line in path.read_text().replace("\\\n", " ").splitlines():
            assert not re.search(r"--properties-file[ =]", line) or "--load-spark-defaults" in line, path


def test_the_recipe_gives_the_files_settings_in_words_that_spark_3_knows():
    recipe = re.search(r"^spark-submit --master yarn.*?^```", GUIDE, re.DOTALL | re.MULTILINE)[0]
    assert dict(re.findall(r"--conf (\S+?)=(\S+)", recipe)) == cluster_settings()
    assert "--load-spark-defaults" not in recipe


def test_the_settings_agree_with_the_sizing_table():
    def allowed(row):
        return [int(size) for size in re.findall(r"(\d+) GB", re.search(rf"^\| {row} \|.*", GUIDE, re.MULTILINE)[0])]

    settings = cluster_settings()
    cores = int(settings["spark.executor.cores"])
    heap, python = allowed("The driver")
    assert {name: size for name, size in settings.items() if "memory" in name} == {
        "spark.executor.memory": f"{cores * allowed('The heap of an executor')[0]}g",
        "spark.executor.memoryOverhead": f"{cores * allowed('Memory outside that heap')[0]}g",
        "spark.driver.memory": f"{heap}g",
        "spark.driver.memoryOverhead": f"{python}g",
    }


def test_the_databricks_job_has_an_environment_with_pyspark_ml():
    job = json.loads((ROOT / "conf/databricks-job.json").read_text())
    versions = {each["environment_key"]: int(each["spec"]["environment_version"]) for each in job["environments"]}
    assert min(versions[task["environment_key"]] for task in job["tasks"]) >= 4


def test_pip_installs_a_threadpoolctl_that_knows_every_numpy():
    floor = re.search(r'"threadpoolctl>=(\d+)\.(\d+)', (ROOT / "pyproject.toml").read_text())
    assert tuple(map(int, floor.groups())) >= (3, 5)


@pytest.mark.parametrize(
    ("numpy", "refusal", "remedy"),
    [
        ("1.26.4", "pyarrow requires NumPy 2.0 or newer, found 1.26.4", '"pyarrow>=14,<26" "numpy==1.26.4"'),
        ("2.1.3", "numpy.core.multiarray failed to import", '"pyarrow>=16" "numpy==2.1.3"'),
        ("1.26.4", "libarrow.so: cannot open shared object file", None),
    ],
)
def test_a_pyarrow_that_refuses_numpy_is_reported_with_the_remedy(
    numpy, refusal, remedy, tmp_path, monkeypatch, capsys
):
    (tmp_path / "pyarrow.py").write_text(f"raise ImportError({refusal!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pyarrow", raising=False)
    monkeypatch.setattr(np, "__version__", numpy)
    methods._registered.cache_clear()  # as in a new process
    with pytest.raises(ImportError, match=re.escape(refusal)) as raised:
        _ = spark_resample.SMOTE
    assert re.findall(r"`pip install (.*)`", str(raised.value)) == ([remedy] if remedy else [])
    with pytest.raises(SystemExit, match="2"):
        main(["smote", "--help"])
    assert capsys.readouterr().err == f"error: {raised.value}\n"
