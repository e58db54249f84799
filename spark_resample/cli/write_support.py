"""Whether this cluster can make a write, asked before the run and not found out after it."""

from pyspark.sql import SparkSession

from spark_resample._engine.platform.session import hadoop_setting, setting
from spark_resample.cli.job import Settings
from spark_resample.cli.lakehouse import LAKEHOUSE
from spark_resample.cli.output import Output
from spark_resample.cli.own_disks import check_shared_output
from spark_resample.cli.spark_settings import changed_settings
from spark_resample.errors import ResampleError


def refuse_second_append(spark: SparkSession, settings: Settings) -> None:
    """YARN starts a job again if its driver fails, also after the write."""
    attempt = setting(spark, "spark.app.attempt.id")
    is_guarded = settings.dry_run or "txnappid" in map(str.lower, settings.write_option)
    if settings.mode == "append" and attempt not in ("", "1") and not is_guarded:
        raise ResampleError(
            f"This is YARN's attempt {attempt} at the job, and an earlier one may have appended to {settings.output}. "
            "Look at the output and at that attempt's report or log, and submit the job again if its rows are missing."
        )


def check_support(output: Output) -> None:
    _check_settings(output)
    _check_committer(output)
    check_shared_output(output)


def _check_settings(output: Output) -> None:
    try:
        with changed_settings(output.place.spark, output.spark_settings):
            return
    except Exception as refusal:  # each platform refuses with an exception of its own
        raise ResampleError(
            f"To write to {output.place}, Spark needs the setting {' and '.join(output.spark_settings)}, which this "
            "platform doesn't let a job change. Write to a Delta table, or to the table's folder."
        ) from refusal


def _check_committer(output: Output) -> None:
    spark, path = output.place.spark, output.path
    if not (output.is_dynamic and path and path.address.scheme == "s3a") or output.format in LAKEHOUSE:
        return
    names = (f"fs.s3a.bucket.{path.address.authority}.committer.name", "fs.s3a.committer.name")
    committer = next(filter(None, (hadoop_setting(spark, name) for name in names)), "file")
    if committer != "file" and "pathoutputcommitprotocol" in setting(spark, "spark.sql.sources.commitProtocolClass"):
        raise ResampleError(
            f"S3A's {committer} committer can't make a dynamic overwrite of {output.place}. Write to a Delta or "
            "Iceberg table, overwrite the partition's own folder, or add "
            "--conf spark.hadoop.fs.s3a.committer.name=file."
        )
