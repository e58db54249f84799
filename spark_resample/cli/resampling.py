"""Carrying out a job."""

import json
import logging
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from spark_resample.base.report import Report
from spark_resample.cli.job import Job, Settings
from spark_resample.cli.locations import Location, refuse_overlap
from spark_resample.cli.output import Output
from spark_resample.cli.reading import read_input
from spark_resample.cli.session import spark_session
from spark_resample.cli.writing import Writing
from spark_resample.combine.chain import Chain
from spark_resample.errors import ResampleError
from spark_resample.frames.platform import job_description

log = logging.getLogger("spark_resample")


def run_job(job: Job) -> Report:
    settings = job.settings
    sampler = job.steps[0] if len(job.steps) == 1 else Chain(steps=job.steps)
    _check_places(job)
    log.info("Starting Spark")
    with spark_session(settings) as spark:
        log.info("Reading %s", settings.input)
        source = read_input(spark, settings, sampler._column_requests())
        output = Output.prepare(settings, source, sampler._column_requests())
        pictures: dict[str, Any] = {}
        if settings.dry_run:
            report = sampler.plan(source.data)
        else:
            with sampler.run(source.data) as result:
                log.info("Writing %s", settings.output)
                start = time.perf_counter()
                with job_description(spark, f"{result.report.sampler}: writing the result"):
                    Writing(output, settings, source).write(result.data, result.report)
                writing = round(time.perf_counter() - start, 3)
                if wants_page(settings):
                    log.info("Drawing the rows")
                    pictures = _pages().run_pictures(source.data, result)
            report = replace(result.report, seconds=result.report.seconds | {"writing": writing})
    if settings.report:
        text = _pages().run_page(report, pictures) if wants_page(settings) else json.dumps(report.to_dict(), indent=2)
        Path(settings.report).write_text(text + "\n", encoding="utf-8")
    return report


def wants_page(settings: Settings) -> bool:
    return (settings.report or "").lower().endswith(".html")


def _pages() -> ModuleType:
    """Imported on demand, because matplotlib is an extra."""
    return import_module("spark_resample.plots.page")


def _check_places(job: Job) -> None:
    settings = job.settings
    for name in ("input", "output"):
        if not getattr(settings, name):
            raise ResampleError(f"The job has no {name}. Add the key, or give --{name}.")
    refuse_overlap(Location(settings.input), Location(settings.output), "output")
    for step in job.steps:
        scratch = Location(step._arguments()["staging"])
        for place in (settings.input, settings.output):
            if "/" in scratch.text and Location(place).contains(scratch):
                raise ResampleError(f"staging {scratch} lies inside {place}. Choose a separate place.")
    check_report_path(settings)


def check_report_path(settings: Settings) -> None:
    if not settings.report:
        return
    path = Path(settings.report)
    if path.suffix.lower() not in (".json", ".html"):
        raise ResampleError(f"--report must end in .json or .html, unlike {path}.")
    if wants_page(settings):
        _pages()
    for place in filter(None, (settings.input, settings.output)):
        refuse_overlap(Location(place), Location(settings.report), "report")
    if not path.parent.is_dir():
        raise ResampleError(f"--report needs an existing local folder, and {path.parent} is none.")
    if path.exists() and settings.mode == "error":
        raise ResampleError(f"The report {path} exists. Give another, or --mode overwrite.")
