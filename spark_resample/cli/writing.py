"""Writing a result without risk to what is there."""

from __future__ import annotations

import json
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from pyspark.sql import DataFrame, DataFrameWriter
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_resample.base.report import Report
from spark_resample.cli.job import Settings
from spark_resample.cli.locations import LAKEHOUSE
from spark_resample.cli.output import Output
from spark_resample.cli.reading import Input
from spark_resample.frames.columns import Names, quoted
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


@dataclass(frozen=True)
class Writing:
    output: Output
    settings: Settings
    source: Input

    def write(self, data: DataFrame, report: Report) -> None:
        if self.output.format == "csv" and self.source.decimal == ",":
            data = _with_decimal_commas(data)
        options = self._options(report)
        if self.output.exists and self.settings.mode == "overwrite":
            self._overwrite(data, options)
        elif self.output.exists:
            self._save(self._writer(data, options).mode("append"))
        else:
            self._create(data, options)

    def _create(self, data: DataFrame, options: dict[str, str]) -> None:
        spark, writer = data.sparkSession, self._writer(data, options)
        if self.output.format == "delta" and self.output.place.table:
            # Delta records no user metadata for CREATE TABLE AS, so the rows are a commit of their own.
            self._save(self._writer(data.limit(0), options).mode("error"))
            try:
                self._save(writer.mode("append"))
            except BaseException:
                spark.sql("DROP TABLE IDENTIFIER(:name)", {"name": self.output.place.table})
                raise
        elif self.output.format == "iceberg" and not self.output.place.table:
            # Spark can create an Iceberg table only through a catalog, so the parent folder is one for a moment.
            folder, _, name = self.output.place.for_format("iceberg").rstrip("/").rpartition("/")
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
        table = self.output.place.table
        if self.output.format in LAKEHOUSE and table:
            # Unlike saveAsTable, this keeps the table's partitioning and properties.
            writer = data.writeTo(table).options(**options)
            writer.overwritePartitions() if self.output.is_dynamic else writer.overwrite(F.lit(True))
        elif self.output.format in LAKEHOUSE:
            self._save(self._writer(data, options).mode("overwrite"))
        elif table:
            self._overwrite_table(data, options, table)
        else:
            self._overwrite_folder(data, options)

    def _overwrite_table(self, data: DataFrame, options: dict[str, str], table: str) -> None:
        """Through a spare, because Spark empties a plain table before it computes the first new row."""
        spark = data.sparkSession
        spare = f"{table.rpartition('.')[0]}.spark_resample_{uuid4().hex}".lstrip(".")
        data.write.saveAsTable(spare)
        rows = spark.table(spare).select(*map(quoted, spark.table(table).columns))
        rows.write.options(**options).insertInto(table, overwrite=True)
        spark.sql("DROP TABLE IDENTIFIER(:name) PURGE", {"name": spare})

    def _overwrite_folder(self, data: DataFrame, options: dict[str, str]) -> None:
        spark, spare = data.sparkSession, f"{self.output.place.text.rstrip('/')}.{uuid4().hex}.tmp"
        swaps = not is_connect(spark) and not self.output.is_dynamic
        try:
            self._writer(data, options).save(spare) if swaps else data.write.parquet(spare)
        except BaseException:
            delete_folder(spark, spare)
            raise
        if swaps:
            replace_folder(spark, self.output.place.text, spare)
        else:
            self._save(self._writer(spark.read.parquet(spare), options).mode("overwrite"))
            delete_folder(spark, spare)

    def _options(self, report: Report) -> dict[str, str]:
        whole = report.to_dict()
        summary = json.dumps(_summary(whole) | {"format_version": whole["format_version"]})
        own = {
            "csv": {"sep": "\t" if self.output.place.text.endswith(".tsv") else self.source.separator},
            "delta": {"userMetadata": summary},
            "iceberg": {
                "snapshot-property.spark-resample": summary,
                "overwrite-mode": "dynamic" if self.output.is_dynamic else "static",
            },
        }
        return (
            _FAITHFUL.get(self.output.format or "", {})
            | own.get(self.output.format or "", {})
            | self.settings.write_option
        )

    def _writer(self, data: DataFrame, options: dict[str, str]) -> DataFrameWriter:
        writer = data.write.options(**options)
        writer = writer.format(self.output.format) if self.output.format else writer
        return writer.partitionBy(*self.output.partition_by) if self.output.partition_by else writer

    def _save(self, writer: DataFrameWriter) -> None:
        if self.output.place.table:
            writer.saveAsTable(self.output.place.table)
        else:
            writer.save(self.output.place.for_format(self.output.format))


def _summary(report: dict[str, Any]) -> dict[str, Any]:
    kept = {name: report[name] for name in ("sampler", "parameters", "classes")}
    return kept | {"steps": [_summary(step) for step in report["steps"]]}


def _with_decimal_commas(data: DataFrame) -> DataFrame:
    columns = Names(data.schema, case_sensitive=True).columns
    values = [f"replace(string({c.alias}), '.', ',')" if c.type == T.DoubleType() else c.alias for c in columns]
    return data.toDF(*(col.alias for col in columns)).selectExpr(*values).toDF(*data.columns)
