"""Tables, a Spark session, and time and peak memory of one piece of work."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil
from pyspark.sql import DataFrame, SparkSession

DATA = Path(__file__).parent / "data"
OUTPUT = DATA / "output"
CORES = os.cpu_count() or 1

Row = dict[str, Any]


def table(kind: str, rows: int, minority: float) -> Path:
    """Made once, in a process of its own so that it leaves no mark on this one's memory."""
    folder = DATA / f"{kind}-{rows}-{minority}"
    if not (folder / "_SUCCESS").exists():
        subprocess.run(
            [sys.executable, "-m", "benchmarks.workloads", kind, str(rows), str(minority), folder], check=True
        )
        (folder / "_SUCCESS").touch()
    return folder


def unscaled(sampler: Any) -> Any:
    """As the peers are, unless it names a scaling."""
    is_open = sampler.hasParam("scaling") and not sampler.isSet("scaling")
    return sampler.copy().setParams(scaling="none") if is_open else sampler


@contextmanager
def peak_memory() -> Iterator[Counter[str]]:
    """Resident megabytes: of this process, the JVM, the largest worker, and all together."""
    peaks: Counter[str] = Counter()
    done, driver = threading.Event(), psutil.Process()

    def watch() -> None:
        while not done.is_set():
            sizes = [("driver_mb", driver.memory_info().rss >> 20)]
            for child in driver.children(recursive=True):
                with suppress(psutil.Error):
                    # Hadoop forks the JVM to run shell commands. A fork shows all its parent's pages, under any name.
                    if child.name().lower().startswith("python"):
                        sizes.append(("worker_mb", child.memory_info().rss >> 20))
                    elif child.ppid() == driver.pid:
                        sizes.append(("jvm_mb", child.memory_info().rss >> 20))
            for name, size in [*sizes, ("peak_mb", sum(size for _, size in sizes))]:
                peaks[name] = max(peaks[name], size)
            done.wait(0.5)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def measure(work: Callable[[], Row | None], repeats: int = 3) -> Row:
    """The time, the peak memory, and whatever the work has to say. A short job's time is the median of three."""
    times = []
    with peak_memory() as peaks:
        while not times or (len(times) < repeats and times[0] < 15):
            shutil.rmtree(OUTPUT, ignore_errors=True)
            start = time.perf_counter()
            said = work() or {}
            times.append(time.perf_counter() - start)
    return {"seconds": round(statistics.median(times), 2), **peaks, **said}


def timed(bench: "Bench", work: Callable[[], Row | None]) -> Row:
    """One run, also with the share of its time in which no task ran. Spark starts first."""
    context = bench.spark.sparkContext
    context.setJobGroup(group := uuid4().hex, "")
    figures = measure(work, repeats=1)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker, store, spans = context.statusTracker(), context._jsc.sc().statusStore(), []
    for stage in {stage for job in tracker.getJobIdsForGroup(group) for stage in tracker.getJobInfo(job).stageIds}:
        tasks = store.taskList(stage, 0, 2**31 - 1)
        for task in map(tasks.apply, range(tasks.size())):
            spans.append((start := task.launchTime().getTime(), start + task.duration().get()))
    busy = latest = 0
    for start, end in sorted(spans):
        busy, latest = busy + max(end - max(start, latest), 0), max(latest, end)
    return figures | {"no_task": round(1 - busy / 1000 / figures["seconds"], 3)}


def on_one_machine(
    sampler: str, search: str, folder: Path, cap: float | None = None, arguments: Row | None = None
) -> Row:
    """The figures of imbalanced-learn in a process of its own, which is stopped after `cap` seconds."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    command = [sys.executable, "-m", "benchmarks.one_machine", sampler, search, str(folder), str(OUTPUT)]
    command.append(json.dumps(arguments or {}))
    try:
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=cap).stdout)
    except subprocess.TimeoutExpired:
        return {"seconds": cap, "unfinished": True}
    except subprocess.CalledProcessError:
        return {"seconds": None, "unfinished": True}


@dataclass
class Bench:
    quick: bool
    only: Collection[str] = ()
    patience: float | None = None
    against: str = ""  # an earlier commit
    without: Collection[str] = ()
    turns: int = 3
    cores: int = CORES
    kernel: str = ""
    rows: list[Row] = field(default_factory=list)
    _spark: SparkSession | None = None

    @property
    def spark(self) -> SparkSession:
        """With Spark's default settings, but for a 2 GB heap and four shuffle partitions a core."""
        if self._spark is None:
            os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
            settings = {
                "spark.driver.memory": "2g",
                "spark.sql.shuffle.partitions": str(4 * self.cores),
                "spark.executorEnv.SPARK_RESAMPLE_KERNEL": self.kernel,
                "spark.ui.enabled": "false",
                "spark.ui.showConsoleProgress": "false",
            }
            start = time.perf_counter()
            self._spark = SparkSession.builder.master(f"local[{self.cores}]").config(map=settings).getOrCreate()
            self._spark.sparkContext.setLogLevel("ERROR")
            self.note("start-up", "Spark", {"seconds": round(time.perf_counter() - start, 2)})
        return self._spark

    def restart(self, cores: int) -> None:
        self.close()
        self.cores = cores

    def close(self) -> None:
        if self._spark is not None:
            self._spark.stop()
            self._spark = None

    def wants(self, sampler: str, rows: int) -> bool:
        return not self.only or bool({sampler, f"{sampler}:{rows}"} & set(self.only))

    def size(self, rows: int) -> int:
        return rows // 20 if self.quick else rows

    def read(self, folder: Path) -> DataFrame:
        return self.spark.read.parquet(str(folder))

    def resample(self, sampler: Any, folder: Path) -> Row:
        """Parquet to Parquet."""
        with sampler.run(self.read(folder)) as result:
            result.data.write.mode("overwrite").parquet(str(OUTPUT))
        report = result.report
        routes = ", ".join(dict.fromkeys(search["route"] for search in report.searches))
        figures = {"recall": report.recall, "rows_out": sum(report.after.values()), "stages": report.seconds}
        if report.searches:
            first = report.searches[0]
            figures |= {"cells": first["cells"], "rows_met": round(first["scanned"] * first["pool"])}
        return figures | {"kernel": report.details.get("kernel"), "routes": routes}

    def note(self, job: str, contender: str, figures: Row) -> Row:
        self.rows.append({"job": job, "contender": contender, **figures})
        print(json.dumps(self.rows[-1]), file=sys.stderr, flush=True)
        return self.rows[-1]
