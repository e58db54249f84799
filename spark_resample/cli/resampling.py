"""Carrying out a job."""

import json
import logging
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from spark_resample.base.report import Report
from spark_resample.cli.fitting import Shape
from spark_resample.cli.job import Job
from spark_resample.cli.locations import table_name
from spark_resample.cli.output import Output
from spark_resample.cli.reading import Input, read_input
from spark_resample.cli.report_file import check_report_name, pages, report_path, wants_page
from spark_resample.cli.session import spark_session
from spark_resample.cli.storage import StoredPath, qualified, resolve
from spark_resample.cli.writing import write
from spark_resample.combine.chain import Chain
from spark_resample.errors import ResampleError
from spark_resample.frames.platform.session import job_description

log = logging.getLogger("spark_resample")


def run_job(job: Job) -> Report:
    settings = job.settings
    sampler = job.steps[0] if len(job.steps) == 1 else Chain(steps=job.steps)
    for name in ("input", "output"):
        if not getattr(settings, name):
            raise ResampleError(f"The job has no {name}. Add the key, or give --{name}.")
    if table_name(settings.input) and settings.input.lower() == settings.output.lower():
        raise ResampleError(f"The output {settings.output} is the input. Choose a separate table.")
    check_report_name(settings)
    scratch = {step._arguments()["staging"] for step in job.steps}
    log.info("Starting Spark")
    with spark_session(settings, scratch) as spark:
        log.info("Reading %s", settings.input)
        requests = sampler._column_requests()
        source = read_input(spark, settings, requests)
        adds_rows = [step._adds_rows and sampler._emits != "removed" for step in job.steps]
        output = Output.prepare(
            settings, source, Shape.of(source.data.schema, list(zip(requests, adds_rows, strict=True)))
        )
        report_file = report_path(spark, settings)
        check_side_files(report_file, scratch, source, output)
        pictures: dict[str, Any] = {}
        if settings.dry_run:
            report = sampler.plan(source.data)
        else:
            with sampler.run(source.data) as result:
                log.info("Writing %s", settings.output)
                start = time.perf_counter()
                with job_description(spark, f"{result.report.sampler}: writing the result"):
                    warnings = write(result.data, result.report, output, source.decimal)
                writing = round(time.perf_counter() - start, 3)
                if wants_page(settings) and sampler._emits == "all":
                    log.info("Drawing the rows")
                    pictures = pages().run_pictures(source.data, result)
            seconds, warnings = result.report.seconds | {"writing": writing}, result.report.warnings + warnings
            report = replace(result.report, seconds=seconds, warnings=warnings)
        if source.snapshot is not None:
            report = replace(report, details=report.details | {"input_snapshot": source.snapshot})
        if report_file:
            text = (
                pages().run_page(report, pictures) if wants_page(settings) else json.dumps(report.to_dict(), indent=2)
            )
            report_file.write_text(text + "\n")
    return report


def check_side_files(report: StoredPath | None, scratch: Iterable[str], source: Input, output: Output | None) -> None:
    """The report and the staged results must not end up among the input's or the output's files."""
    spark = source.place.spark
    # Each run stages in folders of its own, so the scratch folder may well hold the input and the output.
    places = {f"staging {p}": resolve(spark, qualified(spark, p) / "spark_resample_") for p in scratch if "/" in p}
    if report:
        places[f"report {report}"] = report
    for subject, path in places.items():
        source.refuse_overlap(path, subject)
        if output and output.path and output.path.address.overlaps(path.address):
            raise ResampleError(f"The {subject} lies inside {output.place}. Choose a separate place.")
