"""A job's report file, which tells at every moment how the latest run stands."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

from pyspark.sql import SparkSession

import spark_resample
from spark_resample._engine.platform.session import setting
from spark_resample.base._report import Report
from spark_resample.cli.addresses import without_passwords
from spark_resample.cli.failures import one_line
from spark_resample.cli.interrupts import is_interrupted
from spark_resample.cli.job import Settings
from spark_resample.cli.locations import Location
from spark_resample.cli.overlap import Footprint
from spark_resample.cli.reading import Input
from spark_resample.cli.report_file import is_replaceable_report, local_report, pages, report_path, wants_page
from spark_resample.cli.session import spark_session
from spark_resample.cli.storage import StoredPath

log = logging.getLogger("spark_resample")


class Audit:
    def __init__(self, settings: Settings) -> None:
        self.report = Report("Job", {}, {}, {})  # all that is known so far
        self.source: Input | None = None
        self._settings = settings
        self._file: StoredPath | None = None
        self._has_ended = False
        self._job: dict[str, Any] = {
            "status": "running",  # first, where the next run looks for it
            "error": None,
            "input": settings.input,
            "input_snapshot": None,
            "where": settings.where,
            "output": settings.output,
            "mode": settings.mode,
            "written": False,
            "started": _now(),
            "finished": None,
            "library_version": spark_resample.__version__,
            "spark_version": None,
            "application_id": None,
        }

    def note(self, **facts: Any) -> None:
        self._job |= facts

    def of(self, report: Report) -> Report:
        return replace(report, job=dict(self._job))

    def begin(self, file: StoredPath | None) -> None:
        """Once the file is known to be safe to write. A driver that is killed leaves it so."""
        self._file = file
        self._save(self.report)

    def succeed(self, report: Report, about_rows: str) -> Report:
        self.note(status="succeeded", finished=_now())
        self._save(report, about_rows)
        self._has_ended = True
        return self.of(report)

    def before_spark(self) -> AbstractContextManager[None]:
        return self._reporting_failure(self._earlier_local_report)

    @contextmanager
    def while_parsing(self) -> Iterator[None]:
        """A mistake in the steps needs no Spark to be found, but does to be reported at a URI."""
        try:
            yield
        except Exception:
            if not self._settings.report or local_report(self._settings):
                raise
            with spark_session(self._settings, ()) as spark, self.during(spark):
                raise

    @contextmanager
    def leaving_the_report(self) -> Iterator[None]:
        """A failure in here is written nowhere."""
        self._has_ended = True
        yield
        self._has_ended = False

    def during(self, spark: SparkSession) -> AbstractContextManager[None]:
        self.note(spark_version=spark.version, application_id=setting(spark, "spark.app.id") or None)
        return self._reporting_failure(lambda: self._harmless_file(spark))

    @contextmanager
    def _reporting_failure(self, find_file: Callable[[], StoredPath | None]) -> Iterator[None]:
        try:
            yield
        except BaseException as failure:
            if self._settings.report and not self._has_ended:
                self._has_ended, is_stopped = True, isinstance(failure, KeyboardInterrupt) or is_interrupted()
                error = None if is_stopped else one_line(failure)
                self.note(status="interrupted" if is_stopped else "failed", error=error, finished=_now())
                try:
                    self._file = self._file or find_file()
                    self._save(self.report)
                except Exception as second:  # the first failure is the one to raise
                    if one_line(second) != one_line(failure):
                        log.warning("The failure is not in the report: %s", one_line(second))
            raise

    def _earlier_local_report(self) -> StoredPath | None:
        """With no Spark, nothing tells whether another file lies in the input or the output."""
        file = local_report(self._settings)
        return file if file and file.stamp() and is_replaceable_report(file, self._settings) else None

    def _harmless_file(self, spark: SparkSession) -> StoredPath | None:
        """For a failure that came before the report's place was checked."""
        settings, file = self._settings, report_path(spark, self._settings)
        assert file is not None
        if file.exists():
            return file if is_replaceable_report(file, settings) else None
        places = [Footprint.of(Location(spark, text)) for text in (settings.input, settings.output)]
        places += [self.source.footprint] if self.source else []
        return None if any(place.overlaps(file) for place in places) else file

    def _save(self, report: Report, about_rows: str = "") -> None:
        if self._file and wants_page(self._settings):
            self._file.write_text(without_passwords(pages().run_page(self.of(report), about_rows)))
        elif self._file:
            self._file.write_text(without_passwords(json.dumps(self.of(report).to_dict(), indent=2)) + "\n")


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="seconds")
