"""The input of a job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from spark_resample.cli.addresses import Address
from spark_resample.cli.csv_dialect import read_cells
from spark_resample.cli.csv_types import Roles, parse_numbers
from spark_resample.cli.folders import HUDI_LOG, marked_folder
from spark_resample.cli.job import Settings
from spark_resample.cli.lakehouse import LAKEHOUSE, Enclosing, enclosing_table, read_snapshot, require_connector
from spark_resample.cli.locations import Location, format_by_name
from spark_resample.cli.overlap import Footprint
from spark_resample.cli.storage import StoredPath, files_at, input_files, resolve
from spark_resample.errors import ResampleError
from spark_resample.frames.schema.columns import PROVENANCE, ColumnRequest, Names, quoted


@dataclass(frozen=True)
class Input:
    place: Location
    data: DataFrame
    format: str | None
    footprint: Footprint
    snapshot: str | None = None  # of a Delta or Iceberg table
    separator: str = ","
    decimal: str = "."

    def refuse_overlap(self, path: StoredPath, subject: str) -> None:
        if self.footprint.overlaps(path):
            raise ResampleError(f"The {subject} is, holds or lies inside {self.place}. Choose a separate place.")


def read_input(spark: SparkSession, settings: Settings, requests: Sequence[ColumnRequest]) -> Input:
    place = Location(spark, settings.input)
    if place.table and place.details is None:
        raise ResampleError(f"The input {place} does not exist.")
    kept = place.provider if place.table else _lakehouse_format(place, settings.format)
    if kept in LAKEHOUSE:
        require_connector(spark, kept)
        try:
            data, snapshot = read_snapshot(place, kept, settings.read_option)
        except AnalysisException as mistake:
            raise ResampleError(f"The input {place} can't be read as {kept}: {_first_line(mistake)}") from None
        source = Input(place, data, kept, Footprint.of(place, input_files(data)), snapshot)
    elif place.table:
        data = spark.read.options(**settings.read_option).table(place.table)
        if kept == "parquet" and place.address:
            _refuse_empty_files(files_at(spark, place.address.literal), settings)
        source = Input(place, data, settings.format or kept, Footprint.of(place, place.holdings(data)))
    else:
        source = _read_files(place, settings, requests)
    return replace(source, data=_filtered(source.data, settings.where)) if settings.where else source


def _lakehouse_format(place: Location, given: str | None) -> str | None:
    if given in LAKEHOUSE:
        return given
    assert place.path is not None
    table = enclosing_table([place.path])
    if table and (given or table.root != place.path):
        raise _not_plain_files(place, table, place.path.address)
    return table and table.format


def _not_plain_files(place: Location, table: Enclosing, inside: Address) -> ResampleError:
    folders = [part.split("=", 1) for part in inside.parts[len(table.root.address.parts) :] if "=" in part]
    condition = " AND ".join(f"{unquote(name)} = '{unquote(value)}'" for name, value in folders if "*" not in value)
    return ResampleError(
        f"The input {place} is part of the {table.format} table {table.root}. Read as plain files, it would give "
        f"deleted rows back. Give the table itself, without --format"
        + (condition and f', and --where "{condition}"')
        + "."
    )


def _read_files(place: Location, settings: Settings, requests: Sequence[ColumnRequest]) -> Input:
    spark = place.spark
    if (listing := files_at(spark, place.text)) is None:
        raise ResampleError(f"The input {place} does not exist.")
    files = input_files(listing)
    footprint = Footprint.of(place, files)
    # A glob, a link or a folder above can lead into a table too.
    folders = dict.fromkeys(resolve(spark, file).parent for file in files if file.scheme == "file")
    folders |= dict.fromkeys(file.parent for file in footprint.witnesses)
    if table := enclosing_table(folders):
        raise _not_plain_files(place, table, table.root.address)
    if root := marked_folder(folders, HUDI_LOG):
        raise ResampleError(
            f"The input {place} is part of the Hudi table {root}. Read as plain files, it would give old versions "
            "of rows back. Give the table as table:schema.name."
        )
    found = settings.format or (files and format_by_name(files[0].path)) or format_by_name(place.text)
    if found is None:
        raise ResampleError(f"The name of {place} doesn't tell its format, or it has no files. Give --format.")
    if found == "csv":
        cells, dialect = read_cells(spark, place.text, requests[0].label_col, settings.read_option)
        schema = StructType([StructField(name, StringType()) for name in dialect.names])
        roles, separator = _roles(Names(schema, case_sensitive=False), requests), dialect.separator
        data, decimal = parse_numbers(cells, dialect.names, roles, separator, settings.decimal, settings.na_values)
        for request in (request for request in requests if request.reweights and request.weight_col):
            for col in Names(data.schema, case_sensitive=False).matches(request.weight_col or ""):
                data = data.withColumn(col.name, F.col(quoted(col.name)).cast("double"))  # even if all are whole
        return Input(place, data, found, footprint, separator=separator, decimal=decimal)
    if found == "parquet":
        _refuse_empty_files(listing, settings)
    # Spark would turn a line that isn't JSON into a row of nulls.
    options = ({"mode": "FAILFAST"} if found == "json" else {}) | settings.read_option
    return Input(place, spark.read.options(**options).format(found).load(place.text), found, footprint)


def _refuse_empty_files(listing: DataFrame | None, settings: Settings) -> None:
    """Spark skips them, but a Parquet file of no bytes is one whose rows were lost on the way."""
    options = {name.lower(): value.lower() for name, value in settings.read_option.items()}
    if listing is None or options.get("ignorecorruptfiles") == "true":
        return
    filled = {Address.of(row.path).parts for row in listing.select("path").collect()}
    for file in input_files(listing):
        if file.parts not in filled and format_by_name(file.path) in ("parquet", None):
            raise ResampleError(f"The input file {file} is empty, so it is no Parquet file. Restore it, or delete it.")


def _first_line(mistake: Exception) -> str:
    return str(mistake).strip().splitlines()[0]


def _filtered(data: DataFrame, condition: str) -> DataFrame:
    try:
        filtered = data.where(condition)
        filtered.schema  # noqa: B018  (Connect analyses a query only when asked)
    except (AnalysisException, ParseException) as mistake:
        raise ResampleError(f"--where {condition!r}: {_first_line(mistake)}") from None
    return filtered


def _roles(names: Names, requests: Sequence[ColumnRequest]) -> Roles:
    label = names.find(requests[0].label_col, "label_col")
    named, possible = set(), set()
    for request in requests:
        others = {
            label,
            *names.find_all(request.id_col, "id_col"),
            *names.find_all(request.group_cols, "group_cols"),
            *names.find_all(request.categorical_cols, "categorical_cols"),
        }
        named |= set(names.matches(request.weight_col or ""))
        if request.features_col is not None:
            named |= set(names.find_all(request.features_col, "features_col")) - others
        elif request.uses_features:
            possible |= {col for col in names.columns if col.name not in PROVENANCE} - others
    return Roles(label.position, frozenset(col.position for col in named), frozenset(col.position for col in possible))
