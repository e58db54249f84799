"""Where ``--report`` goes: a plain path is on the command's own disk, and one with a scheme is Spark's."""

from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from types import ModuleType

from pyspark.sql import SparkSession

from spark_resample.cli.addresses import Address
from spark_resample.cli.job import Settings
from spark_resample.cli.storage import LocalPath, ServerPath, StoredPath, qualified, refuse_read_only, resolve
from spark_resample.errors import ResampleError


def wants_page(settings: Settings) -> bool:
    return (settings.report or "").lower().endswith(".html")


def pages() -> ModuleType:
    """Imported on demand, because matplotlib is an extra."""
    return import_module("spark_resample.plots.page")


def check_report_name(settings: Settings) -> None:
    """All that can be told before Spark starts."""
    if not settings.report:
        return
    if not settings.report.lower().endswith((".json", ".html")):
        raise ResampleError(f"--report must end in .json or .html, unlike {settings.report}.")
    if wants_page(settings):
        pages()
    if not Address.of(settings.report).scheme:
        _check_local(Path(settings.report), settings)


def report_path(spark: SparkSession, settings: Settings) -> StoredPath | None:
    if not settings.report:
        return None
    if not Address.of(settings.report).scheme:
        return LocalPath(spark, Address.of(f"file:{Path(settings.report).resolve()}"))
    path = resolve(spark, qualified(spark, settings.report))
    if isinstance(path, LocalPath):
        _check_local(Path(path.address.path), settings)
    elif path.exists():
        _refuse_existing(settings)
        names = [entry.name for entry in path.entries()]
        is_earlier = isinstance(path, ServerPath) and len(names) <= 1 and all(fnmatch(n, "part-*.txt") for n in names)
        if path.stamp() is None and not is_earlier:
            raise ResampleError(f"The report {settings.report} is a folder, which may have other files. Give another.")
    refuse_read_only(path, "report")
    return path


def _check_local(path: Path, settings: Settings) -> None:
    if not path.parent.is_dir():
        raise ResampleError(f"--report needs an existing local folder, and {path.parent} is none.")
    if path.exists():
        _refuse_existing(settings)


def _refuse_existing(settings: Settings) -> None:
    if settings.mode == "error":
        raise ResampleError(f"The report {settings.report} exists. Give another, or --mode overwrite.")
