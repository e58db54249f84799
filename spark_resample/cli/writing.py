"""The output of a job: checked before the run, and written without risk to what is there."""

from __future__ import annotations

import json
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

from pyspark.sql import DataFrame, DataFrameWriter, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_resample.base.report import Report
from spark_resample.cli.job import Settings
from spark_resample.cli.locations import LAKEHOUSE, Location, require_connector
from spark_resample.cli.reading import Input
from spark_resample.errors import ResampleError
from spark_resample.frames.columns import IS_SYNTHETIC, Names, quoted
from spark_resample.frames.platform import delete_folder, is_connect, replace_folder

# Spark's defaults would trim spaces, cut microseconds, drop nulls and escape quotes its own way.
_TIMESTAMPS = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_FAITHFUL = {
    "csv": {
        "header": "true",
        "escape": '"',
        "ignoreLeadingWhiteSpace": "false",
        "ignoreTrailingWhiteSpace": "false",
        **_TIMESTAMPS,
    },
    "json": {"ignoreNullFields": "false", **_TIMESTAMPS},
}


def refuse_overlap(source: str, target: str, part: str) -> None:
    one, other = Location(source), Location(target)
    if one.contains(other) or other.contains(one):
        raise ResampleError(f"The {part} {target} is, holds or lies inside {source}. Choose a separate place.")


@dataclass(frozen=True)
class Output:
    place: Location
    format: str | None
    exists: bool
    partition_by: list[str]
    settings: Settings
    source: Input

    @classmethod
    def prepare(cls, settings: Settings, source: Input) -> Output:
        """Refuse now whatever would make the write fail, or harm the input, after a long run."""
        spark, place = source.data.sparkSession, Location(settings.output)
        exists = place.exists(spark)
        if exists and settings.mode == "error":
            raise ResampleError(f"The output {place} exists. Give another, or --mode overwrite or append.")
        present = place.format_found(spark) if exists else None
        chosen = settings.output_format or present or place.format_by_name
        if chosen is None and (not place.table or source.format in LAKEHOUSE):
            chosen = source.format if source.format != "hive" else "parquet"
        if present and chosen != present and (settings.mode == "append" or present in LAKEHOUSE):
            raise ResampleError(f"The output {place} is {present}, not {chosen}. Leave --output-format out.")
        require_connector(spark, chosen)
        if exists:
            _refuse_input_files(source.data, place)
        names = Names(source.data.schema, case_sensitive=False)
        for col in names.columns:
            if len(names.matches(col.name)) > 1:
                raise ResampleError(f"Several columns are called {col.name!r}, so they can't be written. Rename one.")
            if chosen == "csv" and (not isinstance(col.type, T.AtomicType) or isinstance(col.type, T.BinaryType)):
                raise ResampleError(f"CSV can't hold the column {col}. Use --output-format parquet.")
        partition_by = [
            name if name == IS_SYNTHETIC else names.find(name, "partition_by").name for name in settings.partition_by
        ]
        if partition_by and present in LAKEHOUSE and place.table:
            _check_partitioning(spark, place.table, partition_by)
        return cls(place, chosen, exists, partition_by, settings, source)

    def write(self, data: DataFrame, report: Report) -> None:
        if self.format == "csv" and self.source.decimal == ",":
            data = _with_decimal_commas(data)
        options = self._options(report)
        if self.exists and self.settings.mode == "overwrite":
            self._overwrite(data, options)
        elif self.exists:
            self._save(self._writer(data, options).mode("append"))
        else:
            self._create(data, options)

    def _create(self, data: DataFrame, options: dict[str, str]) -> None:
        spark, writer = data.sparkSession, self._writer(data, options)
        if self.format == "delta" and self.place.table:
            # Delta records no user metadata for CREATE TABLE AS, so the rows are a commit of their own.
            self._save(self._writer(data.limit(0), options).mode("error"))
            try:
                self._save(writer.mode("append"))
            except BaseException:
                spark.sql("DROP TABLE IDENTIFIER(:name)", {"name": self.place.table})
                raise
        elif self.format == "iceberg" and not self.place.table:
            # Spark can create an Iceberg table only through a catalog, so the parent folder is one for a moment.
            folder, _, name = self.place.for_format("iceberg").rstrip("/").rpartition("/")
            catalog = f"spark_resample_{uuid4().hex}"
            settings = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".warehouse": f"{folder}/"}
            with ExitStack() as restore:
                for key, value in settings.items():
                    spark.conf.set(f"spark.sql.catalog.{catalog}{key}", value)
                    restore.callback(spark.conf.unset, f"spark.sql.catalog.{catalog}{key}")
                writer.saveAsTable(f"{catalog}.{quoted(name)}")
        else:
            self._save(writer.mode("error"))

    def _overwrite(self, data: DataFrame, options: dict[str, str]) -> None:
        spark, table = data.sparkSession, self.place.table
        if self.format in LAKEHOUSE and table:
            # Unlike saveAsTable, this keeps the table's partitioning and properties.
            data.writeTo(table).options(**options).overwrite(F.lit(True))
        elif self.format in LAKEHOUSE:
            self._save(self._writer(data, options).mode("overwrite"))
        elif table:
            # Spark drops a plain table, or empties a folder, before it computes the first new row.
            spare = f"{table.rpartition('.')[0]}.spark_resample_{uuid4().hex}".lstrip(".")
            data.write.saveAsTable(spare)
            self._save(self._writer(spark.table(spare), options).mode("overwrite"))
            spark.sql("DROP TABLE IDENTIFIER(:name) PURGE", {"name": spare})
        else:
            spare = f"{self.place.text.rstrip('/')}.{uuid4().hex}.tmp"
            try:
                self._writer(data, options).save(spare) if not is_connect(spark) else data.write.parquet(spare)
            except BaseException:
                delete_folder(spark, spare)
                raise
            if is_connect(spark):
                self._save(self._writer(spark.read.parquet(spare), options).mode("overwrite"))
                delete_folder(spark, spare)
            else:
                replace_folder(spark, self.place.text, spare)

    def _options(self, report: Report) -> dict[str, str]:
        whole = report.to_dict()
        summary = json.dumps(_summary(whole) | {"format_version": whole["format_version"]})
        own = {
            "csv": {"sep": "\t" if self.place.text.endswith(".tsv") else self.source.separator},
            "delta": {"userMetadata": summary},
            "iceberg": {"snapshot-property.spark-resample": summary, "overwrite-mode": "static"},
        }
        return _FAITHFUL.get(self.format or "", {}) | own.get(self.format or "", {}) | self.settings.write_option

    def _writer(self, data: DataFrame, options: dict[str, str]) -> DataFrameWriter:
        writer = data.write.options(**options)
        writer = writer.format(self.format) if self.format else writer
        return writer.partitionBy(*self.partition_by) if self.partition_by else writer

    def _save(self, writer: DataFrameWriter) -> None:
        if self.place.table:
            writer.saveAsTable(self.place.table)
        else:
            writer.save(self.place.for_format(self.format))


def _check_partitioning(spark: SparkSession, table: str, wanted: list[str]) -> None:
    present = [column.name for column in spark.catalog.listColumns(table) if column.isPartition]
    if {name.lower() for name in present} != {name.lower() for name in wanted}:
        raise ResampleError(
            f"The table {table} is partitioned by {present}. Leave --partition-by out, or drop it first."
        )


def _refuse_input_files(data: DataFrame, place: Location) -> None:
    """A table and a path, or two spellings of one name, can be the same files."""
    read = data.inputFiles()
    if place.table:
        shared = set(read) & set(data.sparkSession.table(place.table).inputFiles())
    else:
        folders = {unquote(file.rpartition("/")[0]) for file in read}
        shared = {folder for folder in folders if place.contains(Location(folder))}
    if shared:
        raise ResampleError(f"The output {place} holds the input's files. Choose a separate place.")


def _summary(report: dict[str, Any]) -> dict[str, Any]:
    kept = {name: report[name] for name in ("sampler", "parameters", "classes")}
    return kept | {"steps": [_summary(step) for step in report["steps"]]}


def _with_decimal_commas(data: DataFrame) -> DataFrame:
    columns = Names(data.schema, case_sensitive=True).columns
    values = [f"replace(string({c.alias}), '.', ',')" if c.type == T.DoubleType() else c.alias for c in columns]
    return data.toDF(*(col.alias for col in columns)).selectExpr(*values).toDF(*data.columns)
