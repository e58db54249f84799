import subprocess
import sys
import zipfile

WORKER = """
import gc, sys, weakref
from spark_resample._engine.platform.overhead import lighten_next_task

sys.path += sys.argv[1:]
import sparks.first, users.first
lighten_next_task()
assert [path in sys.path_importer_cache for path in sys.argv[1:]] == [False, True]
import sparks.second

class Cycle: ...
garbage = Cycle()
garbage.itself, watched = garbage, weakref.ref(garbage)
del garbage
gc.collect()
assert gc.get_freeze_count() and watched() is None
"""


def test_a_lightened_worker_still_imports_from_sparks_archives_and_frees_a_tasks_objects(tmp_path):
    archives = {tmp_path / "pyspark.zip": "sparks", tmp_path / "users.zip": "users"}
    for path, package in archives.items():
        with zipfile.ZipFile(path, "w") as archive:
            for module in ("__init__", "first", "second"):
                archive.writestr(f"{package}/{module}.py", "")
    subprocess.run([sys.executable, "-c", WORKER, *archives], check=True)
