import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.servers import JAVA_OPTIONS

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    marks, scripts = tmp_path_factory.mktemp("marks"), Path(sys.executable).parent
    words = [
        scripts / "spark-submit",
        "--master",
        "local-cluster[2,1,1024]",
        "--conf",
        "spark.sql.shuffle.partitions=4",
        "--conf",
        f"spark.executor.extraJavaOptions={JAVA_OPTIONS}",
    ]
    ended = subprocess.run(
        [*words, Path(__file__).with_name("faulty_job.py"), marks],
        env=os.environ | {"PATH": f"{scripts}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"},
        cwd=marks,
        capture_output=True,
        text=True,
    )
    assert not ended.returncode, ended.stdout[-6000:]
    return SimpleNamespace(
        marks=marks, log=ended.stdout + ended.stderr, **json.loads((marks / "digests.json").read_text())
    )


def test_failed_tasks_leave_the_rows_of_a_clean_run(run):
    assert len(list(run.marks.glob("failed-*"))) >= 5 and "a planted fault" in run.log
    assert run.fail_first_attempts == run.iter and run.iter[0] == 12_000


def test_a_killed_executor_leaves_the_rows_of_a_clean_run(run):
    assert list(run.marks.glob("killed-*")) and "Lost executor" in run.log
    assert run.kill_own_executor == run.iter
