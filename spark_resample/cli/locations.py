"""Paths and table names: what is there, in which format, and whether two of them overlap."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import dropwhile, takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import pyspark
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from spark_resample.errors import ResampleError

LAKEHOUSE = ("delta", "iceberg")

_SUFFIXES = {
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
    ".orc": "orc",
    ".json": "json",
    ".jsonl": "json",
}


@dataclass(frozen=True)
class Location:
    text: str

    def __str__(self) -> str:
        return self.text

    @property
    def table(self) -> str | None:
        return self.text.removeprefix("table:") if self.text.startswith("table:") else None

    @property
    def format_by_name(self) -> str | None:
        suffixes = [] if self.table else PurePosixPath(self.text.lower()).suffixes[-2:]
        return next((_SUFFIXES[suffix] for suffix in reversed(suffixes) if suffix in _SUFFIXES), None)

    def for_format(self, file_format: str | None) -> str:
        """The path. Iceberg stores it in its metadata, and takes one without a slash for a table's name."""
        is_relative = not urlsplit(self.text).scheme and not self.text.startswith("/")
        return str(Path(self.text).resolve()) if file_format == "iceberg" and is_relative else self.text

    def contains(self, other: Location) -> bool:
        """Whether the other is this place, or lies inside it. This one may be a glob."""
        if self.table or other.table:
            return self.text.lower() == other.text.lower()
        outer, inner = self._parts(), other._parts()
        return len(outer) <= len(inner) and all(
            pattern == part or fnmatchcase(part, pattern) for pattern, part in zip(outer, inner, strict=False)
        )

    def _parts(self) -> tuple[str, ...]:
        address = urlsplit(self.text)
        if address.scheme in ("", "file"):
            return "file", "", *Path(address.path if address.scheme else self.text).resolve().parts
        return address.scheme, address.netloc, *PurePosixPath(posixpath.normpath(address.path or "/")).parts

    def exists(self, spark: SparkSession) -> bool:
        return spark.catalog.tableExists(self.table) if self.table else _files(spark, self.text) is not None

    def format_found(self, spark: SparkSession) -> str | None:
        """The format of what is there now."""
        if self.table:
            provider = self._described(spark, "Provider")
            return provider and provider.lower()
        # Read as plain Parquet, these two would give deleted rows back.
        if _files(spark, f"{self.text}/_delta_log") is not None:
            return "delta"
        if _files(spark, f"{self.text}/metadata/*.metadata.json"):
            return "iceberg"
        files = _files(spark, self.text)
        return Location(files[0]).format_by_name if files else None

    def folder(self, spark: SparkSession) -> Location:
        """Where an existing table keeps its files, if it tells; else this place."""
        found = self._described(spark, "Location") if self.table else None
        return Location(found) if found else self

    def files(self, spark: SparkSession) -> list[str]:
        """The existing data files, spelt as Spark spells them."""
        return spark.table(self.table).inputFiles() if self.table else _files(spark, self.text) or []

    def partitioning(self, spark: SparkSession) -> list[str]:
        """The partition columns of an existing table, or of a folder of plain files."""
        if self.table:
            return [column.name for column in spark.catalog.listColumns(self.table) if column.isPartition]
        folders = unquote("".join(self.files(spark)[:1])).split("/")[:-1]
        names = _partitions_at_end(folders)[len(_partitions_at_end(self._parts())) :]
        return [unquote(name) for name in names]

    def _described(self, spark: SparkSession, item: str) -> str | None:
        rows = spark.sql("DESCRIBE TABLE EXTENDED IDENTIFIER(:name)", {"name": self.table}).collect()
        # The columns come first, and may have any name.
        details = dropwhile(lambda row: not row.col_name.startswith("# Detailed"), rows)
        return next((row.data_type for row in details if row.col_name == item), None)


def refuse_overlap(one: Location, other: Location, part: str) -> None:
    if one.contains(other) or other.contains(one):
        raise ResampleError(f"The {part} {other} is, holds or lies inside {one}. Choose a separate place.")


def _partitions_at_end(folders: Sequence[str]) -> list[str]:
    return [folder.partition("=")[0] for folder in takewhile(lambda name: "=" in name, reversed(folders))][::-1]


def _files(spark: SparkSession, path: str) -> list[str] | None:
    """The data files at a path, or None if there is no such path. This works on Spark Connect too."""
    try:
        return sorted(spark.read.format("binaryFile").option("recursiveFileLookup", True).load(path).inputFiles())
    except AnalysisException as failure:
        if "PATH_NOT_FOUND" in str(failure):
            return None
        raise


def require_connector(spark: SparkSession, file_format: str | None) -> None:
    if file_format not in LAKEHOUSE:
        return
    try:
        spark.read.format(file_format).load().schema  # noqa: B018
    except Exception as failure:  # with the connector it fails too, for want of a path
        if "DATA_SOURCE_NOT_FOUND" in str(failure) or "ClassNotFoundException" in str(failure):
            raise ResampleError(missing_connector(file_format)) from None


def missing_connector(file_format: str) -> str:
    line = ".".join(pyspark.__version__.split(".")[:2])
    if line == "3.5":
        delta, iceberg = "delta-spark_2.12:3.3.2", "iceberg-spark-runtime-3.5_2.12:1.10.0"
    else:
        delta, iceberg = f"delta-spark_{line}_2.13:VERSION", f"iceberg-spark-runtime-{line}_2.13:VERSION"
    package = f"io.delta:{delta}" if file_format == "delta" else f"org.apache.iceberg:{iceberg}"
    return f"Spark has no {file_format} connector. Add --packages {package}, with a release built for Spark {line}."
