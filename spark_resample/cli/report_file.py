"""Where ``--report`` goes: a plain path is on the command's own disk, and one with a scheme is Spark's."""

import os
import re
from dataclasses import replace
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import cast

from pyspark.sql import SparkSession

from spark_resample.cli.addresses import Address
from spark_resample.cli.job import Settings
from spark_resample.cli.storage import LocalPath, ServerPath, StoredPath, qualified, refuse_read_only, resolve
from spark_resample.errors import ResampleError

_START = 1_000
_OURS = re.compile(
    r'\{\s*"format_version": \d+,\s*"(job|classes)"|<!DOCTYPE html>\s<html lang="en"><head><meta charset="utf-8">'
)
_UNFINISHED = re.compile(r'("job": \{\s*"status": |<meta name="status" content=)"(running|failed|interrupted)"')


def wants_page(settings: Settings) -> bool:
    return (settings.report or "").lower().endswith(".html")


def pages() -> ModuleType:
    """Imported on demand, because matplotlib is an extra."""
    return import_module("spark_resample.plots._page")


def check_report_name(settings: Settings) -> None:
    """All that can be told before Spark starts."""
    if not settings.report:
        return
    if not settings.report.lower().endswith((".json", ".html")):
        raise ResampleError(f"--report must end in .json or .html, unlike {settings.report}.")
    if wants_page(settings):
        pages()
    if local_report(settings):
        _check_local(Path(settings.report), settings)


def local_report(settings: Settings) -> LocalPath | None:
    """The report's place, if it can be reached with no Spark."""
    if not settings.report or Address.of(settings.report).scheme or _would_vanish(settings.report):
        return None
    return _local(Path(settings.report))


def is_replaceable_report(path: StoredPath, settings: Settings) -> bool:
    """Whether it holds an earlier run's report, which this run may replace."""
    start = path.read_start(_START)
    return bool(_OURS.match(start) and (settings.mode != "error" or _UNFINISHED.search(start)))


def report_path(spark: SparkSession, settings: Settings) -> StoredPath | None:
    if not settings.report:
        return None
    if local := local_report(settings):
        return replace(local, spark=spark)
    path = resolve(spark, qualified(spark, settings.report))
    if _would_vanish(settings.report) and isinstance(path, LocalPath):
        raise ResampleError(
            f"In cluster mode, {settings.report} would be deleted with the driver. Give --report a URI."
        )
    if isinstance(path, LocalPath):
        _check_local(Path(path.address.path), settings)
    elif path.exists():
        names = [entry.name for entry in path.entries()]
        is_earlier = isinstance(path, ServerPath) and len(names) <= 1 and all(fnmatch(n, "part-*.txt") for n in names)
        if path.stamp() is None and not is_earlier:
            raise ResampleError(f"The report {settings.report} is a folder, which may have other files. Give another.")
        _refuse_existing(path, settings)
    refuse_read_only(path, "report")
    return path


def _would_vanish(report: str) -> bool:
    """Whether it is relative to the folder of a driver in YARN's cluster mode, which is deleted when the job ends."""
    return "SPARK_YARN_STAGING_DIR" in os.environ and not (Address.of(report).scheme or report.startswith("/"))


def _local(path: Path) -> LocalPath:
    return LocalPath(cast(SparkSession, None), Address.of(f"file:{path.resolve()}"))


def _check_local(path: Path, settings: Settings) -> None:
    if not path.parent.is_dir():
        raise ResampleError(f"--report needs an existing local folder, and {path.parent} is none.")
    if path.is_dir():
        raise ResampleError(f"The report {settings.report} is a folder. Give another.")
    if path.exists():
        _refuse_existing(_local(path), settings)


def _refuse_existing(path: StoredPath, settings: Settings) -> None:
    """The report of a run that didn't succeed must not refuse the next try."""
    if settings.mode == "error" and not is_replaceable_report(path, settings):
        raise ResampleError(f"The report {settings.report} exists. Give another, or --mode overwrite.")
