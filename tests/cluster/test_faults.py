import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.servers import JAVA_OPTIONS

pytestmark = pytest.mark.cluster


def submit(job, marks, master="local-cluster[2,1,1024]"):
    scripts = Path(sys.executable).parent
    words = [
        scripts / "spark-submit",
        "--master",
        master,
        "--conf",
        "spark.sql.shuffle.partitions=4",
        "--conf",
        f"spark.executor.extraJavaOptions={JAVA_OPTIONS}",
    ]
    ended = subprocess.run(
        [*words, Path(__file__).with_name(job), marks],
        env=os.environ | {"PATH": f"{scripts}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"},
        cwd=marks,
        capture_output=True,
        text=True,
    )
    assert not ended.returncode, ended.stdout[-6000:]
    return ended


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    ended = submit("faulty_job.py", marks := tmp_path_factory.mktemp("marks"))
    return SimpleNamespace(
        marks=marks, log=ended.stdout + ended.stderr, **json.loads((marks / "digests.json").read_text())
    )


def test_failed_tasks_leave_the_rows_of_a_clean_run(run):
    assert len(list(run.marks.glob("failed-*"))) >= 5 and "a planted fault" in run.log
    assert run.fail_first_attempts == run.iter and run.iter[0] == 12_000


def test_a_killed_executor_leaves_the_rows_of_a_clean_run(run):
    assert list(run.marks.glob("killed-*")) and "Lost executor" in run.log
    assert run.kill_own_executor == run.iter


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")
def test_a_disk_that_the_executors_do_not_share_is_refused_before_the_run(tmp_path):
    ended, found = submit("unshared_job.py", tmp_path), json.loads((tmp_path / "found.json").read_text())
    assert "isn't the same place on every machine" in found["staging"]
    assert (found["own"], found["shared"]) == ("status 2", 90) and "Writing /proc" not in ended.stdout + ended.stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["shared"]


@pytest.mark.portable  # Spark 3.5 would write other rows, where 4.2 would abort
def test_lost_shuffle_files_leave_the_rows_of_a_calm_run(platform, tmp_path):
    if platform == "connect":
        pytest.skip("The job starts a classic session of its own.")
    submit("lossy_job.py", tmp_path, master="local[2]")
    digests = json.loads((tmp_path / "digests.json").read_text())
    for name in ("Shifted", "SMOTE"):
        calm, disturbed = digests[name]
        assert (tmp_path / name / "lost-1").exists()
        assert disturbed == calm and calm[0] == 805_700
