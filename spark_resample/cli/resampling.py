"""Carrying out a job."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from spark_resample._engine.platform.progress import progress
from spark_resample._engine.schema.names import Names
from spark_resample.base._report import Report
from spark_resample.base.sampler import Sampler, Surroundings
from spark_resample.cli.audit import Audit
from spark_resample.cli.fitting import Shape
from spark_resample.cli.job import Job, Settings
from spark_resample.cli.locations import table_name
from spark_resample.cli.output import Output
from spark_resample.cli.reading import Input, read_input
from spark_resample.cli.report_file import check_report_name, pages, report_path, wants_page
from spark_resample.cli.session import spark_session
from spark_resample.cli.storage import StoredPath, qualified, resolve
from spark_resample.cli.write_support import check_support, refuse_second_append
from spark_resample.cli.writing import write
from spark_resample.combine._chain import Chain
from spark_resample.errors import ResampleError, SingleClassError

log = logging.getLogger("spark_resample")


def run_job(texts: Mapping[str, Any]) -> Report:
    audit = Audit(settings := Settings.parse(texts))
    with audit.before_spark():
        check_report_name(settings)
        with audit.while_parsing():
            job = Job.parse(texts)
        sampler = job.steps[0] if len(job.steps) == 1 else Chain(steps=job.steps)
        audit.report = sampler._blank_report()
        _check_places(settings)
        scratch = {step._arguments()["staging"] for step in job.steps}
        log.info("Starting Spark")
        with spark_session(settings, scratch) as spark:
            with audit.leaving_the_report():  # which is the first attempt's
                refuse_second_append(spark, settings)
            with audit.during(spark):
                source, output = _prepare(spark, job, sampler, scratch, audit)
                return _carry_out(sampler, source, output, settings, audit)


def _carry_out(sampler: Sampler, source: Input, output: Output, settings: Settings, audit: Audit) -> Report:
    around = Surroundings(allows_single_class=settings.allow_single_class)
    try:
        if settings.dry_run:
            report, about_rows = sampler._planned_report(source.data, around), ""
        else:
            report, about_rows = _resample(sampler, around, source, output, settings, audit)
    except SingleClassError as single:
        raise ResampleError(f"{single} To pass such a table on unchanged, add --allow-single-class.") from None
    if source.snapshot is not None:
        report = replace(report, details=report.details | {"input_snapshot": source.snapshot})
    return audit.succeed(report, about_rows)


def _check_places(settings: Settings) -> None:
    for name in ("input", "output"):
        if not getattr(settings, name):
            raise ResampleError(f"The job has no {name}. Add the key, or give --{name}.")
    if table_name(settings.input) and settings.input.lower() == settings.output.lower():
        raise ResampleError(f"The output {settings.output} is the input. Choose a separate table.")


def _prepare(
    spark: SparkSession, job: Job, sampler: Sampler, scratch: Iterable[str], audit: Audit
) -> tuple[Input, Output]:
    settings = job.settings
    log.info("Reading %s", settings.input)
    requests = sampler._column_requests()
    audit.source = source = read_input(spark, settings, requests)
    audit.note(input_snapshot=source.snapshot)
    adds_rows = [step.adds_rows and sampler._emits != "removed" for step in job.steps]
    requests = Chain(steps=job.steps)._agreed_requests(source.data.schema, case_sensitive=False)
    shape = Shape.of(source.data.schema, list(zip(requests, adds_rows, strict=True)))
    shape = replace(shape, guessed_from=source.data if source.format in ("csv", "json") else None)
    output, report_file = Output.prepare(settings, source, shape), report_path(spark, settings)
    check_side_files(report_file, scratch, source, output)
    audit.begin(report_file)
    check_support(output)
    return source, output


def _resample(
    sampler: Sampler, around: Surroundings, source: Input, output: Output, settings: Settings, audit: Audit
) -> tuple[Report, str]:
    """Also the part of the report's page that needs the rows."""
    with sampler._result(source.data, replace(around, key_holders=_key_holders(sampler, source, output))) as result:
        report, spark, start = result.report, source.place.spark, time.perf_counter()
        with progress(spark, f"Writing {settings.output}"):
            warning = write(result.data, audit.of(report), output, source.decimal)
        audit.note(written=warning is None)
        seconds = report.seconds | {"writing": round(time.perf_counter() - start, 3)}
        audit.report = replace(report, seconds=seconds, warnings=report.warnings + ([warning] if warning else []))
        if not wants_page(settings):
            return audit.report, ""
        with progress(spark, "Drawing the rows"):
            return audit.report, pages().about_rows(source.data, result)


def _key_holders(sampler: Sampler, source: Input, output: Output) -> list[DataFrame]:
    """Tonight's new rows must not get the keys of last night's."""
    keys = [request.id_col for request in sampler._column_requests() if request.generates_ids]
    given = Names(source.data.schema, case_sensitive=False)
    if output.action == "overwrite" and (partitions := set(given.find_all(output.partition_by, "partition_by"))):
        keys = [key for key in keys if not partitions <= set(given.find_all(key, "id_col"))]  # those can't meet
    if not keys or (earlier := output.earlier_rows()) is None or earlier.isEmpty():
        return []
    present = Names(earlier.schema, case_sensitive=False)
    for col in (given.find_all(key, "id_col")[-1] for key in keys):
        if not present.matches(col.name):
            raise ResampleError(
                f"The output {output.place} has no column {col.name!r}, so new keys can't be kept apart from its "
                "own. Give the key that it was written with, or choose a new place."
            )
    return [earlier]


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
