"""The output of a job, checked before the run: nothing may fail, or harm other data, only after it.

The checks go by the files and by a table's metadata, never by how a path is spelt. `writing` only carries out what
they decided.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from spark_resample._engine.platform.session import setting
from spark_resample.cli.addresses import Address
from spark_resample.cli.csv_marks import decimal_marks
from spark_resample.cli.fitting import Shape
from spark_resample.cli.folders import HUDI_LOG, STREAM_LOG, Folder, marked_folder, refuse_unfinished_write
from spark_resample.cli.job import Settings
from spark_resample.cli.lakehouse import (
    LAKEHOUSE,
    describe_delta,
    enclosing_table,
    iceberg_partition_sources,
    is_uncommitted_delta,
    read_table,
    require_connector,
)
from spark_resample.cli.locations import Location, format_by_name
from spark_resample.cli.own_disks import check_shared_files
from spark_resample.cli.reading import Input
from spark_resample.cli.storage import MovablePath, StoredPath, qualified, refuse_read_only, resolve
from spark_resample.errors import ResampleError

OVERWRITE_MODE = "spark.sql.sources.partitionOverwriteMode"

_FILES_FOR_MARKS = 16
_MODE_OPTION = re.compile(r"(?i).*overwrite[-_]?mode")  # Spark's, Iceberg's, or the setting's name
# Iceberg commits to a path by a rename, which these can't refuse when another writer got there first.
_OBJECT_STORES = ("s3", "s3a", "s3n", "gs", "oss", "cos", "wasb", "wasbs")
# Folders whose readers go by a log, and would miss our files or fail for want of their own.
_OTHER_LOGS = {STREAM_LOG: "a streaming query's output", HUDI_LOG: "a Hudi table"}

# Spark's defaults would trim spaces, cut microseconds, drop nulls and escape quotes its own way.
_TIMESTAMPS = {
    "timestampformat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampntzformat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_FAITHFUL = {
    "csv": {
        "header": "true",
        "escape": '"',
        "ignoreleadingwhitespace": "false",
        "ignoretrailingwhitespace": "false",
        **_TIMESTAMPS,
    },
    "json": {"ignorenullfields": "false", **_TIMESTAMPS},
}


@dataclass(frozen=True)
class Output:
    place: Location
    path: StoredPath | None  # unknown for most new tables
    format: str | None  # None leaves it to the catalog
    action: str  # create, append or overwrite
    is_dynamic: bool  # an overwrite keeps the partitions that get no rows
    partition_by: list[str]
    options: dict[str, str]  # for Spark's writer
    decimal_marks: dict[str, str] = field(default_factory=dict)  # of the CSV files that stay, by column
    as_doubles: list[str] = field(default_factory=list)  # whole-number columns that the table has as doubles

    @classmethod
    def prepare(cls, settings: Settings, source: Input, shape: Shape) -> Output:
        place = Location(source.data.sparkSession, settings.output)
        path = _path_of(place, settings)
        if path:
            source.refuse_overlap(path, f"output {place}")
        present = _kept_format(place, path)
        exists = place.details is not None if place.table else bool(present or (path and path.exists()))
        if path and not place.table and is_uncommitted_delta(path):
            settings = replace(settings, output_format=settings.output_format or present)
            present, exists = None, settings.output_format != "delta"
        if exists and settings.mode == "error":
            raise ResampleError(f"The output {place} exists. Give another, or --mode overwrite or append.")
        folder = None
        if exists:  # tasks may be about to read it
            check_shared_files(place)
        if exists and path and present not in LAKEHOUSE:
            folder = Folder.survey(path, settings.mode == "overwrite", source.footprint.stamps)
            if source.footprint.has_file_among(path, folder.files.items()):
                raise ResampleError(f"The output {place} holds the input's files. Choose a separate place.")
            present = present or (format_by_name(place.text) if path.stamp() else folder.format)
        if place.table and exists and present not in LAKEHOUSE and settings.mode == "overwrite":
            for held in place.holdings(place.spark.table(place.table)):
                if not (place.address and place.address.overlaps(held)):
                    source.refuse_overlap(resolve(place.spark, held), f"output's partition at {held}")
        chosen = settings.output_format or present or (None if place.table else format_by_name(place.text))
        if chosen is None and (not place.table or source.format in LAKEHOUSE):
            chosen = source.format if source.format != "hive" else "parquet"
        output = cls(
            place,
            path,
            chosen,
            settings.mode if exists else "create",
            _is_dynamic(place, settings),
            [col.name for col in shape.names.find_all(settings.partition_by, "partition_by")],
            _options(settings, chosen, source),
        )
        return output._fitted(present, folder, shape)

    def option(self, name: str) -> str:
        return next((value for key, value in self.options.items() if key.lower() == name.lower()), "")

    def earlier_rows(self) -> DataFrame | None:
        """Those that are there, if the write may leave any. Only the result tells which partitions it replaces."""
        if self.action == "create" or not (self.action == "append" or self.is_dynamic or self.option("replaceWhere")):
            return None
        options = {"multiline": "true", **self.options} if self.format == "csv" else {}
        try:
            return read_table(self.place, self.format or "", options)
        except AnalysisException as failure:
            if "UNABLE_TO_INFER_SCHEMA" not in str(failure):  # as in a folder with no data files
                raise
            return None

    @property
    def overwrite_mode(self) -> str:
        return "dynamic" if self.is_dynamic else "static"

    @property
    def spark_settings(self) -> dict[str, str]:
        """Those that the write needs changed, since insertInto and Hive take no options."""
        if not (self.place.table and self.partition_by) or self.format in LAKEHOUSE:
            return {}
        needed = {"hive.exec.dynamic.partition.mode": "nonstrict"} if self.format == "hive" else {}
        if (
            self.action == "overwrite"
            and (setting(self.place.spark, OVERWRITE_MODE) or "static") != self.overwrite_mode
        ):
            needed[OVERWRITE_MODE] = self.overwrite_mode
        return needed

    @property
    def replaces_schema(self) -> bool:
        return (
            self.format == "delta" and self.action == "overwrite" and self.option("overwriteSchema").lower() == "true"
        )

    def _fitted(self, present: str | None, folder: Folder | None, shape: Shape) -> Output:
        """With the partitioning of what is there, once it is clear that the write can be made."""
        place, columns = self.place, self._present_partitioning(present, folder)
        output = replace(
            self, is_dynamic=self.is_dynamic and bool(columns or self.partition_by or present == "iceberg")
        )
        # Only a folder of plain files can be replaced whole. Anything else must keep its format and partitioning.
        lasts = self.action == "append" or output.is_dynamic or place.table or {present, self.format} & {*LAKEHOUSE}
        if present and lasts and self.format != present:
            raise ResampleError(
                f"The output {place} is {present}, not {self.format}. Leave --output-format out, or choose a new place."
            )
        require_connector(place.spark, self.format)
        shape.check_writable(self.format)
        if (present or columns) and lasts and columns is not None and not (self.replaces_schema and self.partition_by):
            _check_partitioning(place, columns, self.partition_by or columns)
            columns = [col.name for col in shape.names.find_all(columns, f"The partitioning of {place}")]
            output = replace(output, partition_by=columns)
        elif columns and not self.partition_by and all(map(shape.names.matches, columns)):
            output = replace(output, partition_by=[col.name for col in shape.names.find_all(columns, "partition_by")])
        if self.action == "overwrite" and output.is_dynamic and not self.option("replaceWhere"):
            deciding = iceberg_partition_sources(place) if present == "iceberg" else output.partition_by
            shape.check_replaced_partitions(place, deciding)
        if present in LAKEHOUSE:
            if not self.replaces_schema:
                output = replace(output, as_doubles=shape.whole_doubles(place, present))
                shape.check_constraints(place, present, output.as_doubles)
        elif place.table and self.action != "create":
            shape.check_table(place)
        elif folder and lasts:
            output = output._adding_to(folder, shape)
        output._check_format()
        output.check_files(folder)
        return output

    def _present_partitioning(self, present: str | None, folder: Folder | None) -> list[str] | None:
        """None where it is the table's own business, as Iceberg's transforms are."""
        if present == "delta":
            require_connector(self.place.spark, present)
            return describe_delta(self.place, "DETAIL").partitionColumns
        if present == "iceberg" and not (self.place.table and self.partition_by):
            return None
        if self.place.table:
            return self.place.partitioning() if self.action != "create" else None
        return folder.partitioning if folder else None

    def _adding_to(self, folder: Folder, shape: Shape) -> Output:
        """With the decimal marks of the files that are there, once it is clear that ours can join them."""
        if folder.path.stamp():
            raise ResampleError(f"The output {self.place} is a single file, which can't be added to. Choose a folder.")
        if self.format in LAKEHOUSE and (folder.files or folder.others):
            raise ResampleError(
                f"The output {self.place} holds other files, so no {self.format} table can start there."
            )
        folder.refuse_mixed_partitioning()
        if self.format and self.format not in LAKEHOUSE:
            shape.check_files(self.place, folder, self.format, {k.lower(): v for k, v in self.options.items()})
        if self.format != "csv" or not folder.data_files:
            return self
        some = [(folder.path / "/".join(parts)).address.literal for parts in folder.data_files[:_FILES_FOR_MARKS]]
        texts = self.place.spark.read.options(**{"multiline": "true", **self.options}).csv(some)
        return replace(self, decimal_marks=decimal_marks(texts))

    def _check_format(self) -> None:
        place = self.place
        for name, what in _OTHER_LOGS.items():
            if self.path and self.format not in LAKEHOUSE and (root := marked_folder([self.path], name)):
                raise ResampleError(f"The output {place} is part of {what}, {root}. Choose another place.")
        if self.option("replaceWhere") and self.action == "overwrite" and self.format != "delta":
            raise ResampleError(
                f"Only Delta knows replaceWhere, so all of {place} would be replaced. To replace some partitions, "
                "give --write-option partitionOverwriteMode=dynamic instead."
            )
        provider = self.format or setting(place.spark, "spark.sql.sources.default") or "delta"  # as on serverless
        if (self.option("txnAppId") or self.option("txnVersion")) and provider != "delta":
            raise ResampleError(
                f"Only Delta knows txnAppId and txnVersion, so a second run would write to {place} again. Write to "
                "a Delta table, or leave them out and replace the run's partition with a dynamic overwrite."
            )
        if bool(self.option("txnAppId")) != bool(self.option("txnVersion")):
            raise ResampleError("Delta takes txnAppId and txnVersion only together. Add the other with --write-option.")
        if self.format == "iceberg" and not place.table and self.path and self.path.address.scheme in _OBJECT_STORES:
            raise ResampleError(
                f"Iceberg can't commit to the path {place} safely: on an object store, one of two writers would "
                "lose its rows. Put the table in a catalog, and give it as table:catalog.schema.name."
            )

    def check_files(self, folder: Folder | None = None) -> None:
        """What may change while the run lasts, and so is checked again just before the write."""
        path = self.path
        if path is None or self.format in LAKEHOUSE:
            return
        refuse_read_only(path, "output")
        if self.action == "append":
            refuse_unfinished_write(path)
        elif self.action == "overwrite":
            if path.stamp() and not format_by_name(path.address.path):
                raise ResampleError(
                    f"The output {self.place} is a file that doesn't look like a table. Choose another."
                )
            (folder or Folder.survey(path, whole=True)).refuse_strangers(bool(self.place.table), self.is_dynamic)
            if not (self.place.table or self.is_dynamic) and isinstance(path, MovablePath) and not path.is_movable():
                raise ResampleError(
                    f"{path} can't be swapped for a new folder: it is a mount point, or the folder above it is "
                    "read-only. Write to a folder inside it."
                )


def _path_of(place: Location, settings: Settings) -> StoredPath | None:
    given = next((value for name, value in settings.write_option.items() if name.lower() == "path"), None)
    if given and not place.table:
        raise ResampleError(f"The output is {place}, and --write-option path names another. Leave the option out.")
    return resolve(place.spark, qualified(place.spark, given)) if given and not place.details else place.path


def _kept_format(place: Location, path: StoredPath | None) -> str | None:
    """The format that a catalog or a table's own log gives for this place."""
    if place.details is not None:
        if "VIEW" in place.details.get("Type", "VIEW").upper() and not place.provider:
            raise ResampleError(f"The output {place} is a view. Choose a table.")
        return place.provider
    table = enclosing_table([path]) if path else None
    if table and table.root != path:
        raise ResampleError(
            f"The output {place} lies inside the {table.format} table {table.root}, which a write there would break. "
            "Give the table itself; --write-option partitionOverwriteMode=dynamic then replaces only some partitions."
        )
    if table and place.table:
        raise ResampleError(f"{path} is already a {table.format} table. Give that path as the output.")
    return table and table.format


def _is_dynamic(place: Location, settings: Settings) -> bool:
    asked = set()
    for name, value in settings.write_option.items():
        if _MODE_OPTION.fullmatch(name):
            asked.add(value.lower())
        elif value.lower() == "dynamic":
            raise ResampleError(f"Spark would ignore the write option {name}. Give partitionOverwriteMode=dynamic.")
    if len(asked) > 1 or asked - {"static", "dynamic"}:
        raise ResampleError(f"partitionOverwriteMode must be static or dynamic, not {' and '.join(sorted(asked))}.")
    if settings.mode != "overwrite":
        return False
    # A plain table's own option beats every other.
    table_mode = re.search(r"(?i)\bpartitionOverwriteMode=(\w+)", (place.details or {}).get("Storage Properties", ""))
    if table_mode and asked - {table_mode[1].lower()}:
        raise ResampleError(
            f"{place} is defined with {table_mode[0]}, which Spark would follow. Leave the write option out, or "
            "define the table without it."
        )
    return (asked or {table_mode[1].lower() if table_mode else setting(place.spark, OVERWRITE_MODE)}) == {"dynamic"}


def _options(settings: Settings, file_format: str | None, source: Input) -> dict[str, str]:
    given = {name: value for name, value in settings.write_option.items() if not _MODE_OPTION.fullmatch(name)}
    defaults = dict(_FAITHFUL.get(file_format or "", {}))
    names = {name.lower() for name in given}
    if file_format == "csv" and "delimiter" not in names:
        defaults["sep"] = "\t" if Address.of(settings.output).path.endswith(".tsv") else source.separator
    return {name: value for name, value in defaults.items() if name not in names} | given


def _check_partitioning(place: Location, present: list[str], wanted: list[str]) -> None:
    if {name.lower() for name in present} != {name.lower() for name in wanted}:
        how = f"partitioned by {present}" if present else "not partitioned"
        raise ResampleError(f"The output {place} is {how}. Leave --partition-by out, or choose a new place.")
