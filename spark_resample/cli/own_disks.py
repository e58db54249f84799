"""A ``file:`` path on a cluster, which may be a shared mount or else another disk on each machine."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TYPE_CHECKING
from uuid import uuid4

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from spark_resample._engine.platform.session import delete_folder, task_cores, union_of, wait_for_tasks
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.platform.whole_writes import NotSharedError, is_one_machine
from spark_resample.cli.folders import TEMPORARY_PREFIX
from spark_resample.cli.locations import Location
from spark_resample.cli.spark_settings import quick_listings
from spark_resample.cli.storage import files_at, input_files, schema_folder
from spark_resample.errors import ResampleError

if TYPE_CHECKING:
    from spark_resample.cli.output import Output

_MOST_PROBES = 32
_PROBED_FILES = 16


def check_shared_files(place: Location) -> None:
    """That many tasks find some of its files as the driver does. A copy on each machine will do."""
    spark = place.spark
    if place.address is None or place.address.scheme != "file" or is_one_machine(spark):
        return
    listed = None
    with quick_listings(spark), suppress(AnalysisException):  # Databricks lets no other reader into a Delta table
        listed = files_at(spark, str(place.address))
    files = [] if listed is None else [file.literal for file in islice(input_files(listed), _PROBED_FILES)]
    if not files:
        return
    sizes = spark.read.format("binaryFile").option("ignoreMissingFiles", False).load(files)
    sizes = sizes.selectExpr("length = _metadata.file_size")
    probes = union_of([sizes] * min(4 * (task_cores(spark) or 2), _MOST_PROBES))
    try:
        is_shared = all(is_same for (is_same,) in probes.collect())
    except Exception as failure:  # its class depends on the release
        if "does not exist" not in str(failure):
            raise
        is_shared = False
    if not is_shared:
        raise ResampleError(
            f"The executors don't have the files that the driver has, so {place} isn't the same place on every "
            "machine. Use storage that the whole cluster shares, such as HDFS, an object store or a volume."
        )


def check_shared_output(output: Output) -> None:
    with _scratch_beside(output) as scratch:
        scratch.prove_shared(output.place.spark)


@contextmanager
def through_shared_disk(data: DataFrame, output: Output) -> Iterator[DataFrame]:
    """The rows, read from a copy beside the output if that is a ``file:`` path on a cluster.

    An executor that joined after the check, and has a disk of its own, then fails to read. It would not fail to write.
    """
    with _scratch_beside(output) as scratch:
        yield scratch.keep(data)


@contextmanager
def _scratch_beside(output: Output) -> Iterator[Staging]:
    """It keeps nothing where there is no doubt."""
    place, spark = output.place, output.place.spark
    folder = place.address or (output.path.address if output.path else None)
    if folder is None and not is_one_machine(spark):  # a new table lies in its schema's folder
        with suppress(Exception):  # a catalog that doesn't tell has storage of its own
            folder = schema_folder(spark, str(place.table).rpartition(".")[0]) / "table"
    if folder is None or folder.scheme != "file" or is_one_machine(spark):
        yield Staging("none")
        return
    # Inside a folder that stays, because that folder may be the mount.
    is_added_to = output.action == "append" or (output.action == "overwrite" and output.is_dynamic)
    scratch = str((folder if is_added_to else folder.cut(-1)) / f"{TEMPORARY_PREFIX}{uuid4().hex}")
    with Staging(scratch) as staging:
        staging.on_release(lambda: delete_folder(spark, scratch))
        try:
            yield staging
        except NotSharedError:
            raise NotSharedError(place) from None
        except Exception:
            wait_for_tasks(spark)
            raise
