"""The package as users get it, far from this checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyspark
import pytest

from tests.conftest import ROOT
from tests.helpers import blobs
from tests.servers import JAVA_OPTIONS

pytestmark = pytest.mark.cluster


def test_from_git_from_a_wheel_and_from_py_files(tmp_path):
    x, y = blobs([300, 40])
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": y}).to_parquet(tmp_path / "in.parquet")
    libraries, spark_home = Path(pyspark.__file__).parent.parent, Path(pyspark.__file__).parent
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK", "PYTHONPATH"))}
    environment |= {
        "PATH": f"{tmp_path}/env/bin:{spark_home}/bin:{os.environ['PATH']}",
        "SPARK_HOME": str(spark_home),
        "SPARK_LOCAL_IP": "127.0.0.1",
    }

    def run(*words, check=True):
        ended = subprocess.run(list(map(str, words)), cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert not (check and ended.returncode), ended.stdout + ended.stderr[-4000:]
        return ended

    def rows_in(folder):
        return pd.read_parquet(tmp_path / folder).sort_values(["a", "b"], ignore_index=True)

    # The libraries are linked in, since `make demo` already shows that the declared ones suffice.
    run(sys.executable, "-m", "venv", "env")
    (own,) = (tmp_path / "env").glob("lib/*/site-packages")
    for library in libraries.iterdir():
        if "spark" not in library.name and not library.name.startswith("pip") and not (own / library.name).exists():
            (own / library.name).symlink_to(library)
    job = ROOT / "jobs/resample.py"
    run("pip", "wheel", "--no-deps", ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run("pip", "install", wheel)
    assert "[spark] extra" in run("spark-resample", "smote", "in", "out", check=False).stderr
    (own / "pyspark").symlink_to(spark_home)

    # A table that the command writes is there for the next Spark, as one from the pyspark shell would be.
    said = run("spark-resample", "smote", "in.parquet", "table:balanced")
    assert "+260" in said.stdout and all(line.startswith("[") for line in said.stderr.splitlines())
    assert rows_in("spark-warehouse/balanced").label.value_counts().tolist() == [300, 300]
    run("pip", "uninstall", "--yes", "spark-resample")
    run("pip", "install", f"git+file://localhost{ROOT}")
    run("spark-submit", job, "random-under", "table:balanced", "submitted", "--sampling-strategy", "{0: 100}")
    assert rows_in("submitted").merge(rows_in("spark-warehouse/balanced")).label.value_counts().tolist() == [300, 100]

    run("pip", "uninstall", "--yes", "spark-resample")
    assert run("python", "-c", "import spark_resample", check=False).returncode
    cluster = ["--master", "local-cluster[2,1,1024]", "--properties-file", ROOT / "conf/spark.conf"]
    cluster += ["--conf", "spark.executor.memory=1g", "--conf", "spark.executor.cores=1"]
    cluster += ["--conf", f"spark.executor.extraJavaOptions={JAVA_OPTIONS}"]
    run("spark-submit", *cluster, "--py-files", wheel.rename(tmp_path / "lib.zip"), job, "smote", "in.parquet", "out")
    assert rows_in("out").equals(rows_in("spark-warehouse/balanced"))
