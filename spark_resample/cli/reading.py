"""The input of a job."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from spark_resample._engine.platform.session import setting
from spark_resample._engine.schema.columns import IS_SYNTHETIC, PROVENANCE, STEP, ColumnRequest
from spark_resample._engine.schema.names import Names
from spark_resample.cli.addresses import Address
from spark_resample.cli.csv_dialect import read_cells
from spark_resample.cli.csv_totals import refuse_totals
from spark_resample.cli.csv_types import Roles, parse_numbers
from spark_resample.cli.folders import HUDI_LOG, marked_folder
from spark_resample.cli.job import Settings
from spark_resample.cli.lakehouse import LAKEHOUSE, Enclosing, enclosing_table, read_snapshot, require_connector
from spark_resample.cli.listing import Listing
from spark_resample.cli.locations import Location, format_by_name
from spark_resample.cli.overlap import Footprint
from spark_resample.cli.own_disks import check_shared_files
from spark_resample.cli.plain_files import PlainFiles, data_files, refuse_empty_files
from spark_resample.cli.spark_settings import quick_listings
from spark_resample.cli.storage import StoredPath, files_at, input_files, resolve
from spark_resample.errors import ResampleError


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
    check_shared_files(place)
    kept = place.provider if place.table else _lakehouse_format(place, settings.format)
    with quick_listings(spark):
        if kept in LAKEHOUSE:
            source = _read_lakehouse(place, kept, settings)
        elif place.table:
            source = _read_plain_table(place, settings)
        else:
            source = _read_files(place, settings, requests)
    if settings.where:
        source = replace(source, data=_filtered(source.data, settings.where))
    if source.format == "csv" and not place.table and requests[0].label_kind == "number":
        refuse_totals(source.data, requests[0].first_label)
    return source


def _read_lakehouse(place: Location, file_format: str, settings: Settings) -> Input:
    require_connector(place.spark, file_format)
    try:
        data, snapshot = read_snapshot(place, file_format, settings.read_option)
    except AnalysisException as mistake:
        raise ResampleError(f"The input {place} can't be read as {file_format}: {_first_line(mistake)}") from None
    try:
        listing = Listing.of(place, input_files(data))
    except Exception:  # a catalog that withholds the versions may withhold the files, in a way of its own
        if snapshot is not None:
            raise
        listing = None
    return Input(place, data, file_format, Footprint.of(place, listing), snapshot)


def _read_plain_table(place: Location, settings: Settings) -> Input:
    data = place.spark.read.options(**settings.read_option).table(place.sql_name)
    if place.provider == "parquet" and place.address and (listed := files_at(place.spark, place.address.literal)):
        refuse_empty_files(listed, sum(1 for _ in data_files(listed)), settings.read_option)
    footprint = Footprint.of(place, Listing.of(place, place.holdings(data)))
    return Input(place, data, settings.format or place.provider, footprint)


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
    files = PlainFiles.of(place, settings.read_option)
    footprint = Footprint.of(place, files.listing)
    # A glob, a link or a folder above can lead into a table too.
    folders = [resolve(place.spark, folder) for folder in sorted(files.listing.possible_tables, key=str)]
    folders += [file.parent for file in footprint.example_files]
    if table := enclosing_table(folders):
        raise _not_plain_files(place, table, table.root.address)
    if root := marked_folder(folders, HUDI_LOG):
        raise ResampleError(
            f"The input {place} is part of the Hudi table {root}. Read as plain files, it would give old versions "
            "of rows back. Give the table as table:schema.name."
        )
    found = settings.format or files.listing.format or format_by_name(place.text)
    if found is None:
        raise ResampleError(f"The name of {place} doesn't tell its format, or it has no files. Give --format.")
    if found != "csv":
        return Input(place, files.read(found), found, footprint)
    cells, names, separator = read_cells(files, requests[0].first_label)
    roles = _roles(Names(StructType([StructField(name, StringType()) for name in names]), False), requests)
    data, decimal = parse_numbers(cells, names, roles, separator, settings.decimal, settings.na_values)
    return Input(place, data, found, footprint, separator=separator, decimal=decimal)


def _first_line(mistake: Exception) -> str:
    return str(mistake).strip().splitlines()[0]


def _filtered(data: DataFrame, condition: str) -> DataFrame:
    for name in re.findall(r"\$\{([^:}\s]+)\}", condition):
        if not setting(data.sparkSession, name):
            raise ResampleError(
                f"--where {condition!r}: Spark would replace ${{{name}}} with nothing. Put the value there, or give "
                "the filter in a job file, with --var. In a text that really has these signs, write the $ as \\u0024."
            )
    try:
        filtered = data.where(condition)
        filtered.schema  # noqa: B018  (Connect analyses a query only when asked)
    except (AnalysisException, ParseException) as mistake:
        raise ResampleError(f"--where {condition!r}: {_first_line(mistake)}") from None
    return filtered


def _roles(names: Names, requests: Sequence[ColumnRequest]) -> Roles:
    labels = names.find_all(requests[0].label_col, "label_col")
    # Only a class may be text.
    label, named = labels[0], set() if requests[0].label_kind == "class" else set(labels)
    possible, reals, fixed = set(), set(), set()
    keys = {col for request in requests for col in names.find_all(request.id_col, "id_col")}
    keys |= {col for request in requests for col in names.find_all(request.group_cols, "group_cols")}
    provenance = {col for name in PROVENANCE for col in names.matches(name)}
    for request in requests:
        non_features = (request.id_col, request.group_cols, request.categorical_cols)
        others = {*labels, *(col for given in non_features for col in names.find_all(given, "categorical_cols"))}
        others |= set(names.find_all(request.exclude_cols, "exclude_cols"))
        fixed |= set(names.find_all(request.fixed_cols, "fixed_cols")) - others
        named |= (weights := set(names.matches(request.weight_col or "")))
        reals |= weights if request.changes_weights else set()
        if request.names_features:
            named |= set(names.find_all(request.features_col, "features_col")) - others
        elif request.uses_features:
            possible |= set(names.columns) - provenance - keys - others
    flag, step = (next((col.position for col in names.matches(name)), None) for name in (IS_SYNTHETIC, STEP))
    named_at, possible_at, fixed_at, reals_at = (
        frozenset(col.position for col in cols) for cols in (named, possible | fixed, fixed, reals)
    )
    return Roles(label.position, named_at, possible_at, fixed_at, reals_at, flag, step)
