"""The input of a job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType, StructField, StructType

from spark_resample.cli.csv_dialect import read_cells
from spark_resample.cli.csv_types import Roles, parse_numbers
from spark_resample.cli.job import Settings
from spark_resample.cli.locations import Location, require_connector
from spark_resample.errors import ResampleError
from spark_resample.frames.columns import PROVENANCE, ColumnRequest, Names


@dataclass(frozen=True)
class Input:
    data: DataFrame
    format: str | None
    separator: str = ","
    decimal: str = "."


def read_input(spark: SparkSession, settings: Settings, requests: Sequence[ColumnRequest]) -> Input:
    place = Location(settings.input)
    if not place.exists(spark):
        raise ResampleError(f"The input {place} does not exist.")
    found = settings.format or place.format_found(spark) or place.format_by_name
    require_connector(spark, found)
    reader = spark.read.options(**settings.read_option)
    if place.table:
        source = Input(reader.table(place.table), found)
    elif found == "csv":
        source = _read_csv(spark, settings, requests)
    elif found is None:
        raise ResampleError(f"The name of {place} doesn't tell its format, or it has no files. Give --format.")
    else:
        # Spark would turn a line that isn't JSON into a row of nulls.
        strict = {"mode": "FAILFAST"} if found == "json" else {}
        reader = reader.options(**(strict | settings.read_option)).format(found)
        source = Input(reader.load(place.for_format(found)), found)
    return replace(source, data=_filtered(source.data, settings.where)) if settings.where else source


def _filtered(data: DataFrame, condition: str) -> DataFrame:
    try:
        filtered = data.where(condition)
        filtered.schema  # noqa: B018  (Connect analyses a query only when asked)
    except (AnalysisException, ParseException) as mistake:
        raise ResampleError(f"--where {condition!r}: {str(mistake).strip().splitlines()[0]}") from None
    return filtered


def _read_csv(spark: SparkSession, settings: Settings, requests: Sequence[ColumnRequest]) -> Input:
    cells, dialect = read_cells(spark, settings.input, requests[0].label_col, settings.read_option)
    schema = StructType([StructField(name, StringType()) for name in dialect.names])
    roles = _roles(Names(schema, case_sensitive=False), requests)
    data, decimal = parse_numbers(cells, dialect.names, roles, dialect.separator, settings.decimal, settings.na_values)
    return Input(data, "csv", dialect.separator, decimal)


def _roles(names: Names, requests: Sequence[ColumnRequest]) -> Roles:
    label = names.find(requests[0].label_col, "label_col")
    named, possible = set(), set()
    for request in requests:
        others = {
            label,
            *names.find_all(request.id_col, "id_col"),
            *names.find_all(request.categorical_cols, "categorical_cols"),
        }
        if request.features_col is not None:
            named |= set(names.find_all(request.features_col, "features_col")) - others
        elif request.uses_features:
            possible |= {col for col in names.columns if col.name not in PROVENANCE} - others
    return Roles(label.position, frozenset(col.position for col in named), frozenset(col.position for col in possible))
