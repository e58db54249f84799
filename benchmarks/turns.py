"""Jobs that take turns, so that a drift of the machine hits them alike; and further Sparks for them to run in."""

import io
import os
import statistics
import subprocess
import sys
import tarfile
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil

from benchmarks.harness import DATA, Bench, Row, timed

Job = Callable[[], Row]  # it gives its figures, with its "seconds"


def in_turns(bench: Bench, title: str, jobs: Mapping[str, Job]) -> dict[str, Row]:
    """Each job's figures are those of its median run, with the range of its times and the peak of its workers."""
    turns = [{name: job() for name, job in jobs.items()} for _ in range(bench.turns)]
    medians = {}
    for name in jobs:
        if any(turn[name].get("unfinished") for turn in turns):
            bench.note(title, name, {"unfinished": True})
            continue
        runs = sorted((turn[name] for turn in turns), key=lambda run: run["seconds"])
        times = [run["seconds"] for run in runs]
        spread = {"seconds": round(statistics.median(times), 2), "range": [times[0], times[-1]]}
        worker_mb = max(run.get("worker_mb", 0) for run in runs)
        medians[name] = bench.note(title, name, runs[len(runs) // 2] | spread | {"worker_mb": worker_mb})
    return medians


@dataclass(frozen=True)
class Setup:
    """How a Spark differs from the usual one."""

    cores: int = 0  # it can use no others
    kernel: str = ""
    commit: str = ""  # of the library


class Sparks:
    """One for each setup, in a process of its own that stays warm between its turns."""

    def __init__(self, bench: Bench) -> None:
        self._bench = replace(bench, rows=[], _spark=None)
        self._processes: dict[Setup, ProcessPoolExecutor] = {}

    def job(self, setup: Setup, work: Callable[..., Row | None], *arguments: Any) -> Job:
        """`work` gets that process's `Bench`, and the arguments."""
        if setup not in self._processes:
            source = checked_out(setup.commit) if setup.commit else None
            self._processes[setup] = ProcessPoolExecutor(1, get_context("spawn"), _prepare, (setup, source))
        bench = replace(self._bench, cores=setup.cores or self._bench.cores, kernel=setup.kernel)
        return lambda: self._processes[setup].submit(_run, bench, work, arguments).result()

    def __enter__(self) -> "Sparks":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes.values():
            process.shutdown()


@cache
def checked_out(commit: str) -> Path:
    archive = subprocess.run(["git", "archive", commit, "spark_resample"], check=True, stdout=subprocess.PIPE).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder := DATA / "sources" / files.pax_headers["comment"])
    return folder


def _prepare(setup: Setup, source: Path | None) -> None:
    assert "spark_resample" not in sys.modules
    os.environ["SPARK_RESAMPLE_KERNEL"] = setup.kernel
    if setup.cores:
        psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[: setup.cores])
    if source:
        os.chdir(source)  # where the workers look first
        sys.path.insert(0, str(source))


_own: list[Bench] = []  # in such a process


def _run(bench: Bench, work: Callable[..., Row | None], arguments: tuple[Any, ...]) -> Row:
    _own[:] = _own or [bench]
    return timed(_own[0], lambda: work(_own[0], *arguments))
