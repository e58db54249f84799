"""The output of a job, checked before the run: nothing may fail, or harm the input, only after it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from spark_resample.cli.job import Settings
from spark_resample.cli.locations import LAKEHOUSE, Location, refuse_overlap, require_connector
from spark_resample.cli.reading import Input
from spark_resample.errors import ResampleError
from spark_resample.frames.columns import ColumnRequest, Columns, Names
from spark_resample.frames.platform import setting


@dataclass(frozen=True)
class Output:
    place: Location
    format: str | None
    exists: bool
    partition_by: list[str]
    is_dynamic: bool  # an overwrite spares the partitions that get no rows

    @classmethod
    def prepare(cls, settings: Settings, source: Input, requests: Sequence[ColumnRequest]) -> Output:
        spark, place = source.data.sparkSession, Location(settings.output)
        exists = place.exists(spark)
        if exists and settings.mode == "error":
            raise ResampleError(f"The output {place} exists. Give another, or --mode overwrite or append.")
        _refuse_input(source.data, Location(settings.input), place, exists)
        is_dynamic = _is_dynamic(spark, settings)
        present = place.format_found(spark) if exists else None
        chosen = settings.output_format or present or place.format_by_name
        if chosen is None and (not place.table or source.format in LAKEHOUSE):
            chosen = source.format if source.format != "hive" else "parquet"
        # Only a folder of plain files can be replaced whole. Anything else keeps its format and partitioning.
        lasts = settings.mode == "append" or is_dynamic or place.table or present in LAKEHOUSE or chosen in LAKEHOUSE
        if present and lasts and chosen != present:
            raise ResampleError(
                f"The output {place} is {present}, not {chosen}. Leave --output-format out, or choose a new place."
            )
        require_connector(spark, chosen)
        schema = _result_schema(source.data.schema, requests)
        names = Names(schema, case_sensitive=False)
        _check_columns(names, chosen)
        partition_by = [col.name for col in names.find_all(settings.partition_by, "partition_by")]
        if present in LAKEHOUSE:
            if place.table and partition_by:
                _check_partitioning(place, place.partitioning(spark), partition_by)
        elif present and lasts:
            own = place.partitioning(spark)
            _check_partitioning(place, own, partition_by or own)
            partition_by = [col.name for col in names.find_all(own, f"The partitioning of {place}")]
            if place.table:
                _check_same_columns(place, spark.table(place.table).schema, schema)
        return cls(place, chosen, exists, partition_by, is_dynamic)


def _is_dynamic(spark: SparkSession, settings: Settings) -> bool:
    options = {name.lower(): value.lower() for name, value in settings.write_option.items()}
    asked = options.get("partitionoverwritemode") or options.get("overwrite-mode")
    return (asked or setting(spark, "spark.sql.sources.partitionOverwriteMode")) == "dynamic"


def _refuse_input(data: DataFrame, source: Location, place: Location, exists: bool) -> None:
    """A table and a path, or two spellings of one name, can be the same files."""
    spark = data.sparkSession
    refuse_overlap(source.folder(spark), place.folder(spark) if exists else place, "output")
    if exists and {*data.inputFiles(), *source.files(spark)} & set(place.files(spark)):
        raise ResampleError(f"The output {place} holds the input's files. Choose a separate place.")


def _result_schema(schema: T.StructType, requests: Sequence[ColumnRequest]) -> T.StructType:
    for request in requests:
        added = Columns.resolve(schema, request, case_sensitive=False).added
        schema = T.StructType([*schema.fields, *added])
    return schema


def _check_columns(names: Names, file_format: str | None) -> None:
    for col in names.columns:
        if len(names.matches(col.name)) > 1:
            raise ResampleError(f"Several columns are called {col.name!r}, so they can't be written. Rename one.")
        if file_format == "csv" and (not isinstance(col.type, T.AtomicType) or isinstance(col.type, T.BinaryType)):
            raise ResampleError(f"CSV can't hold the column {col}. Use --output-format parquet.")


def _check_partitioning(place: Location, present: list[str], wanted: list[str]) -> None:
    if {name.lower() for name in present} != {name.lower() for name in wanted}:
        how = f"partitioned by {present}" if present else "not partitioned"
        raise ResampleError(f"The output {place} is {how}. Leave --partition-by out, or choose a new place.")


def _check_same_columns(place: Location, present: T.StructType, wanted: T.StructType) -> None:
    theirs, ours = ({f"{f.name} {f.dataType.simpleString()}".lower() for f in schema} for schema in (present, wanted))
    if theirs != ours:
        raise ResampleError(
            f"The columns of {place} differ from the result's in {sorted(theirs ^ ours)}. "
            "Drop the table first, or choose a new one."
        )
