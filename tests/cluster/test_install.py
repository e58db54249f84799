"""The package as users get it, far from this checkout."""

import os
import subprocess
import sys

import pandas as pd
import pytest

from tests.conftest import JAVA_OPTIONS, ROOT
from tests.helpers import blobs

pytestmark = pytest.mark.cluster


def test_from_git_from_a_wheel_and_from_py_files(tmp_path):
    x, y = blobs([300, 40])
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": y}).to_parquet(tmp_path / "in.parquet")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYSPARK", "PYTHONPATH"))}
    environment |= {"PATH": f"{tmp_path}/env/bin:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}

    def run(*words, check=True):
        ended = subprocess.run(list(map(str, words)), cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert not (check and ended.returncode), ended.stdout + ended.stderr[-4000:]
        return ended

    def balanced(output, *launcher):
        said = run(*launcher, "smote", "in.parquet", output)
        rows = pd.read_parquet(tmp_path / output).sort_values(["a", "b"], ignore_index=True)
        assert rows.label.value_counts().tolist() == [300, 300] and "+260" in said.stdout
        assert launcher[0] != "spark-resample" or all(line.startswith("[") for line in said.stderr.splitlines())
        return rows

    job = ROOT / "jobs/resample.py"
    run(sys.executable, "-m", "venv", "env")
    run("pip", "wheel", "--no-deps", ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run("pip", "install", wheel)
    assert "[spark] extra" in run("spark-resample", "smote", "in", "out", check=False).stderr
    results = []
    for name, source in (("wheel", f"{wheel}[spark]"), ("git", f"spark-resample[spark] @ git+file://localhost{ROOT}")):
        run("pip", "install", source)
        results += [balanced(name, "spark-resample"), balanced(f"{name}-submitted", "spark-submit", job)]
        run("pip", "uninstall", "--yes", "spark-resample")

    assert run("python", "-c", "import spark_resample", check=False).returncode
    cluster = ["--master", "local-cluster[2,1,1024]", "--properties-file", ROOT / "conf/spark.conf"]
    cluster += ["--conf", "spark.executor.memory=1g", "--conf", "spark.executor.cores=1"]
    cluster += ["--conf", f"spark.executor.extraJavaOptions={JAVA_OPTIONS}"]
    results.append(balanced("cluster", "spark-submit", *cluster, "--py-files", wheel.rename(tmp_path / "lib.zip"), job))
    assert all(rows.equals(results[0]) for rows in results)
