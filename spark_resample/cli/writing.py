"""Writing a result without risk to what is there. `Output` has already refused what can't be done safely."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import functions as F

from spark_resample._engine.platform.session import delete_folder, drop_table, wait_for_tasks
from spark_resample._engine.platform.whole_writes import written_whole
from spark_resample._engine.schema.quoting import quoted, sql_name
from spark_resample.base._report import Report
from spark_resample.cli.addresses import without_passwords
from spark_resample.cli.csv_marks import with_marks
from spark_resample.cli.folders import TEMPORARY_PREFIX, Folder
from spark_resample.cli.interrupts import stop_if_interrupted
from spark_resample.cli.lakehouse import describe_delta
from spark_resample.cli.output import Output
from spark_resample.cli.own_disks import through_shared_disk
from spark_resample.cli.spark_settings import changed_settings
from spark_resample.cli.storage import MovablePath, StoredPath, resolve, schema_folder

log = logging.getLogger("spark_resample")

_IN_COMMITS = ("input", "input_snapshot", "where", "started", "library_version", "application_id")


def write(data: DataFrame, report: Report, output: Output, decimal: str) -> str | None:
    """If there was nothing to write, it says why."""
    _last_check(output)
    if output.format == "csv":
        data = with_marks(data, decimal, output.decimal_marks)
    for name in output.as_doubles:
        data = data.withColumn(name, F.col(quoted(name)).cast("double"))
    whole = report.to_dict()
    job = {name: value for name, value in (report.job or {}).items() if name in _IN_COMMITS}
    summary = without_passwords(json.dumps(_summary(whole) | {"format_version": whole["format_version"], "job": job}))
    try:
        with through_shared_disk(data, output) as rows:
            if rows is not data:  # the copy took a while
                _last_check(output)
            return _by_its_route(rows, output, summary)
    except Exception:
        wait_for_tasks(data.sparkSession)  # else the output could still change after the failure is reported
        raise


def _by_its_route(data: DataFrame, output: Output, summary: str) -> str | None:
    """Delta and Iceberg take one commit. New files, appends and a folder's dynamic overwrite go to Spark's committer.

    Every other overwrite goes through a temporary copy, because Spark would delete first.
    """
    if output.format == "delta":
        return _commit_to_delta(data, output, summary)
    if output.format == "iceberg":
        _commit_to_iceberg(data, output, summary)
    elif output.action == "overwrite" and output.place.table:
        _overwrite_table(data, output, output.place.table)
    elif output.action == "overwrite" and not output.is_dynamic:
        _replace_folder(data, output)
    else:
        _add_files(data, output)
    return None


def _last_check(output: Output) -> None:
    stop_if_interrupted()
    output.check_files()


def _writer(data: DataFrame, output: Output, **options: str) -> DataFrameWriter:
    writer = data.write.options(**options).options(**output.options)
    writer = writer.format(output.format) if output.format else writer
    writer = writer.mode("error" if output.action == "create" else output.action)
    return writer.partitionBy(*output.partition_by) if output.partition_by else writer


def _save(writer: DataFrameWriter, output: Output) -> None:
    writer.saveAsTable(output.place.table) if output.place.table else writer.save(output.place.absolute)


def _commit_to_delta(data: DataFrame, output: Output, summary: str) -> str | None:
    place, options = output.place, {"userMetadata": summary}
    if output.action == "overwrite" and not output.option("replaceWhere"):
        options["partitionOverwriteMode"] = output.overwrite_mode
    before = None if output.action == "create" else describe_delta(place, "HISTORY").version
    with ExitStack() as stack:
        if place.table and (output.action == "create" or output.replaces_schema):
            # Delta takes no such option where it defines a table. Serverless compute takes no such setting.
            with suppress(Exception):
                noted = {"spark.databricks.delta.commitInfo.userMetadata": output.option("userMetadata") or summary}
                stack.enter_context(changed_settings(data.sparkSession, noted))
        if place.table and output.action == "overwrite" and not output.replaces_schema:
            _overwrite_by_name(data, output, options)
        elif output.replaces_schema and place.catalog == "spark_catalog":
            # By its name the table would be defined anew, and lose its comment and properties.
            _writer(data, output, **options).save(describe_delta(place, "DETAIL").location)
            data.sparkSession.catalog.refreshTable(str(place.table))
        else:
            _save(_writer(data, output, **options), output)
    if before is not None and output.option("txnAppId") and describe_delta(place, "HISTORY").version == before:
        return f"Nothing was written: {place} already has this transaction (txnAppId and txnVersion)."
    return None


def _commit_to_iceberg(data: DataFrame, output: Output, summary: str) -> None:
    options = {"snapshot-property.spark-resample": summary, "overwrite-mode": output.overwrite_mode}
    if output.place.table and output.action == "overwrite":
        _overwrite_by_name(data, output, options)
    elif output.place.table or output.action != "create":
        _save(_writer(data, output, **options), output)
    else:
        # Spark can create an Iceberg table only through a catalog, so the parent folder is one for a moment.
        folder, _, name = output.place.absolute.rstrip("/").rpartition("/")
        catalog = f"spark_resample_{uuid4().hex}"
        settings = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": f"{folder}/"}
        with changed_settings(data.sparkSession, {f"spark.sql.catalog.{catalog}{k}": v for k, v in settings.items()}):
            _writer(data, output, **options).saveAsTable(f"{catalog}.{sql_name(name)}")


def _overwrite_by_name(data: DataFrame, output: Output, options: Mapping[str, str]) -> None:
    """Unlike saveAsTable, this keeps the table's definition."""
    assert output.place.table is not None
    writer = data.writeTo(output.place.table).options(**options).options(**output.options)
    is_dynamic = output.is_dynamic and not output.option("replaceWhere")
    writer.overwritePartitions() if is_dynamic else writer.overwrite(F.lit(True))


def _add_files(data: DataFrame, output: Output) -> None:
    """Spark's committer computes every row before it shows a file or replaces a partition."""
    if output.is_dynamic:
        _save(_writer(data, output, partitionOverwriteMode="dynamic"), output)
        return
    spark = data.sparkSession
    with (
        changed_settings(spark, output.spark_settings),
        _tidied_on_failure(spark, output.path, output.place.table, is_new=output.action == "create"),
    ):
        _save(_writer(data, output), output)


@contextmanager
def _tidied_on_failure(spark: SparkSession, path: StoredPath | None, table: str | None, is_new: bool) -> Iterator[None]:
    """Remove what would refuse the next run: the failed write's working folders, and a new folder that is empty."""
    try:
        yield
    except BaseException as failure:
        if isinstance(failure, AnalysisException) or "[LOCATION_ALREADY_EXISTS]" in str(failure):
            raise  # the write never began, so what lies there is another's
        wait_for_tasks(spark)
        with suppress(Exception):
            if path is None and table:
                schema, _, name = table.replace("`", "").lower().rpartition(".")
                path = resolve(spark, schema_folder(spark, schema) / name)
            if isinstance(path, MovablePath):
                _tidy(path, is_new)
        raise


def _tidy(folder: MovablePath, is_new: bool) -> None:
    _discard(folder / "_temporary")
    if not is_new:
        return
    # Spark fills a new table by an overwrite, which is staged if the session's mode is dynamic.
    for entry in folder.entries():
        if entry.name.startswith(".spark-staging-"):
            _discard(folder / entry.name)
    folder.delete(recursive=False)


def _replace_folder(data: DataFrame, output: Output) -> None:
    """Through a temporary folder, because Spark empties a folder before it computes the first new row."""
    assert output.path is not None
    # Readers skip a name that starts with a dot, even among partitions.
    temporary = output.path.parent / f"{TEMPORARY_PREFIX}{uuid4().hex}"
    if isinstance(output.path, MovablePath) and isinstance(temporary, MovablePath):
        _swap_folder(data, output, output.path, temporary)
    else:
        _copy_over_folder(data, output, temporary / "new")


def _swap_folder(data: DataFrame, output: Output, target: MovablePath, temporary: MovablePath) -> None:
    new, old = temporary / "new", temporary / "old"
    try:
        if target.stamp() is None:
            new.create_like(target)
        _writer(data, output).mode("append").save(str(new))
        if not Folder.survey(new, whole=False).files and not data.isEmpty():
            raise OSError(f"The result is not in {new}. Is that a disk that only the executors see?")
        _last_check(output)
        target.rename(old)
        try:
            new.rename(target)
        except BaseException:
            old.rename(target)
            raise
    except BaseException:
        wait_for_tasks(data.sparkSession)
        # On an object store, a rename can stop halfway.
        if old.exists():
            log.warning("%s is incomplete. What it lacks is in %s, and the result in %s.", target, old, new)
        else:
            _discard(temporary)
        raise
    _discard(temporary)


def _discard(folder: MovablePath) -> None:
    try:
        if folder.exists():
            folder.delete(recursive=True)
    except Exception as failure:  # it must not fail a finished run, or hide the error that ended one
        log.warning("%s could not be deleted: %s", folder, failure)


def _copy_over_folder(data: DataFrame, output: Output, temporary: StoredPath) -> None:
    spark = data.sparkSession
    try:
        read = partial(spark.read.schema(data.schema).parquet, temporary.address.literal)
        whole = written_whole(data, lambda rows: rows.write.parquet(str(temporary)), read, temporary)
        _last_check(output)
    except BaseException:
        wait_for_tasks(spark)
        delete_folder(spark, str(temporary.parent))
        raise
    with _naming_on_failure(temporary):
        _save(_writer(whole, output, partitionOverwriteMode="static"), output)
    delete_folder(spark, str(temporary.parent))


def _overwrite_table(data: DataFrame, output: Output, table: str) -> None:
    """Through a temporary table, because Spark empties a plain table before it computes the first new row."""
    spark = data.sparkSession
    temporary = f"{table.rpartition('.')[0]}.spark_resample_{uuid4().hex}".lstrip(".")
    with changed_settings(spark, output.spark_settings):
        try:
            with _tidied_on_failure(spark, None, temporary, is_new=True):
                whole = written_whole(
                    data, lambda rows: rows.write.saveAsTable(temporary), partial(spark.table, temporary), temporary
                )
            _last_check(output)
        except BaseException:
            drop_table(spark, temporary)
            raise
        with _naming_on_failure(f"the table {temporary}"):
            if output.format == "hive" and output.partition_by and not output.is_dynamic:
                for spec in output.place.partitions():  # every overwrite of a Hive table is dynamic
                    spark.sql(f"ALTER TABLE {output.place.sql_name} DROP PARTITION ({spec})")
            whole.select(*map(quoted, spark.table(table).columns)).write.insertInto(table, overwrite=True)
    drop_table(spark, temporary)


@contextmanager
def _naming_on_failure(result_place: object) -> Iterator[None]:
    try:
        yield
    except BaseException:
        log.warning("The output may be incomplete. The whole result is in %s.", result_place)
        raise


def _summary(report: dict[str, Any]) -> dict[str, Any]:
    kept = {name: report[name] for name in ("sampler", "parameters", "classes")}
    return kept | {"steps": [_summary(step) for step in report["steps"]]}
