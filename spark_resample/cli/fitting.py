"""Whether the result's columns fit what is at the output."""

from __future__ import annotations

import json
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_resample._engine.schema.columns import NEIGHBOR_ID, SEED_ID, STEP, ColumnRequest
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.quoting import quoted, unquoted, words_in
from spark_resample._engine.schema.roles import resolve_columns
from spark_resample.cli.folders import Folder
from spark_resample.cli.lakehouse import describe_delta, read_table
from spark_resample.cli.locations import Location
from spark_resample.errors import ResampleError

log = logging.getLogger("spark_resample")


@dataclass(frozen=True)
class Shape:
    """The columns of a job's result, known before the run. The sets hold names in lower case."""

    schema: T.StructType
    nulled: frozenset[str]  # the run puts nulls there
    altered: frozenset[str]  # a new row doesn't take these from its seed
    guessed_from: DataFrame | None = None  # an input of text, whose types may be others tomorrow

    @classmethod
    def of(cls, schema: T.StructType, steps: Sequence[tuple[ColumnRequest, bool]]) -> Shape:
        """Each step comes with whether it adds rows."""
        nulled: set[str] = set()
        altered: set[str] = set()
        for request, adds_rows in steps:
            columns = resolve_columns(schema, request, case_sensitive=False)
            schema = T.StructType([*schema.fields, *columns.added])
            nulled |= {field.name for field in columns.added} & {SEED_ID, NEIGHBOR_ID, STEP, *request.added_columns}
            altered |= (
                {unquoted(request.weight_col).lower()} if request.weight_col and request.changes_weights else set()
            )
            if adds_rows:
                key = {col.name.lower() for col in columns.id_parts[-1:]}
                (altered if request.generates_ids else nulled).update(key)
                altered |= {col.name.lower() for col in columns.changing}
        return cls(schema, frozenset(nulled), frozenset(nulled | altered))

    @property
    def names(self) -> Names:
        return Names(self.schema, case_sensitive=False)

    def check_writable(self, file_format: str | None) -> None:
        names = self.names
        for col in names.columns:
            if len(names.matches(col.name)) > 1:
                raise ResampleError(f"Several columns are called {col.name!r}, so they can't be written. Rename one.")
            if file_format == "csv" and (not isinstance(col.type, T.AtomicType) or isinstance(col.type, T.BinaryType)):
                raise ResampleError(f"CSV can't hold the column {col}. Use --output-format parquet.")

    def check_table(self, place: Location) -> None:
        assert place.table is not None
        _check_same(place, _typed(place.spark.table(place.table).schema), _typed(self.schema))

    def check_files(self, place: Location, folder: Folder, file_format: str, options: Mapping[str, str]) -> None:
        """Spark adds any file to a folder, and a reader then takes one file's columns for those of all."""
        if not (files := folder.data_files):
            return
        partitions = {name.lower() for name in folder.partitioning}
        ours = T.StructType([field for field in self.schema if field.name.lower() not in partitions])
        theirs = _schema_of(place.spark, (folder.path / "/".join(files[0])).address.literal, file_format, options)
        if file_format == "csv":
            if options.get("header", "").lower() == "true" and theirs.names != ours.names:
                raise ResampleError(
                    f"The files in {place} have the header {theirs.names}, and the result would have {ours.names}. "
                    "Give their separator with --write-option sep=X, or choose a new place."
                )
            return
        present, wanted = (_typed(schema, with_types=file_format != "json") for schema in (theirs, ours))
        # JSON may leave out what is null, and a reader that merges schemas can take more or fewer columns.
        if file_format == "json":
            wanted = {name: wanted[name] for name in present.keys() & wanted.keys()}
        elif options.get("mergeschema", "").lower() == "true":
            present, wanted = wanted | present, present | wanted
        _check_same(place, present, wanted)

    def check_replaced_partitions(self, place: Location, partitioning: Sequence[str]) -> None:
        """A dynamic overwrite replaces each partition that gets a row, even one that the input has none of."""
        if name := next((name for name in partitioning if name.lower() in self.altered), None):
            raise ResampleError(
                f"{place} is partitioned by {name!r}, which new rows don't take from their seed. They could fall in "
                "a partition that the input has no rows of, and a dynamic overwrite would replace it. Name that "
                "column in --fixed-cols or --exclude-cols, or if it is a label, partition by another."
            )

    def whole_doubles(self, place: Location, file_format: str) -> list[str]:
        """The columns of a CSV or JSON input that are whole tonight, and fit the table's doubles exactly."""
        if (rows := self.guessed_from) is None:
            return []
        doubles = (
            field.name for field in read_table(place, file_format, {}).schema if field.dataType == T.DoubleType()
        )
        whole = (col.name for name in doubles for col in self.names.matches(name) if col.type == T.LongType())
        return [name for name in whole if rows.where(~F.col(quoted(name)).between(-(2**53), 2**53)).isEmpty()]

    def check_constraints(self, place: Location, file_format: str, as_doubles: Collection[str]) -> None:
        """Delta and Iceberg would round these rows, or refuse them only at the end of the run."""
        fields = read_table(place, file_format, {}).schema.fields
        declared = _delta_metadata(place) if file_format == "delta" else {}
        for field in (field for field in fields if self.names.matches(field.name)):
            name, metadata = field.name.lower(), declared.get(field.name, {})
            col = self.names.matches(field.name)[0]
            if _is_lossy(ours := col.type, field.dataType) and col.name not in as_doubles:
                raise ResampleError(
                    f"The column {field.name!r} of {place} is {field.dataType.simpleString()}, which can't hold "
                    f"every {ours.simpleString()} of the result. Make them the same, or choose a new place."
                )
            expression = metadata.get("delta.generationExpression")
            read = words_in(expression or "")
            if metadata.get("delta.identity.allowExplicitInsert") is False:
                problem = "an identity column that takes no values"
            elif name in self.nulled and (not field.nullable or "delta.identity.start" in metadata):
                problem = (
                    f"{'an identity column' if 'delta.identity.start' in metadata else 'NOT NULL'}, and gets nulls"
                )
            elif expression and self.altered & {name, *read}:
                problem = f"generated as {expression}, which new rows don't keep to"
            else:
                continue
            raise ResampleError(
                f"The column {field.name!r} of {place} is {problem}. Write to a table in which it is a plain, "
                "nullable column"
                + (", or give new rows keys with --new-ids generate." if problem.startswith("NOT") else ".")
            )


def _is_lossy(ours: T.DataType, theirs: T.DataType) -> bool:
    """Whether Spark would round on the way. A number that is too large fails the write instead."""
    if isinstance(ours, T.ArrayType) and isinstance(theirs, T.ArrayType):
        return _is_lossy(ours.elementType, theirs.elementType)
    if isinstance(ours, T.MapType) and isinstance(theirs, T.MapType):
        return _is_lossy(ours.keyType, theirs.keyType) or _is_lossy(ours.valueType, theirs.valueType)
    if isinstance(ours, T.StructType) and isinstance(theirs, T.StructType):
        present = Names(theirs, case_sensitive=False)
        return any(_is_lossy(field.dataType, col.type) for field in ours for col in present.matches(field.name))
    if isinstance(ours, T.TimestampType | T.TimestampNTZType):
        return isinstance(theirs, T.DateType)
    if not isinstance(ours, T.NumericType) or not isinstance(theirs, T.NumericType) or ours == theirs:
        return False
    if isinstance(ours, T.FloatType | T.DoubleType):
        return not isinstance(theirs, T.DoubleType)
    if isinstance(theirs, T.DoubleType):  # it holds 15 digits
        return isinstance(ours, T.LongType) or getattr(ours, "precision", 0) > 15
    return isinstance(theirs, T.FloatType) or getattr(ours, "scale", 0) > getattr(theirs, "scale", 0)


def _schema_of(spark: SparkSession, file: str, file_format: str, options: Mapping[str, str]) -> T.StructType:
    if file_format == "json":
        # One line, since Spark would read the whole file.
        names = (name for (line,) in spark.read.text(file).head(1) for name in json.loads(line))
        return T.StructType([T.StructField(name, T.StringType()) for name in names])
    return spark.read.options(**options).format(file_format).load(file).schema


def _typed(schema: T.StructType, with_types: bool = True) -> dict[str, str]:
    return {field.name.lower(): field.dataType.simpleString().lower() * with_types for field in schema}


def _check_same(place: Location, present: Mapping[str, str], wanted: Mapping[str, str]) -> None:
    theirs, ours = ({f"{name} {kind}".strip() for name, kind in columns.items()} for columns in (present, wanted))
    if theirs != ours:
        raise ResampleError(
            f"The columns of {place} differ from the result's. Only it has {sorted(theirs - ours)}, and only the "
            f"result has {sorted(ours - theirs)}. Make them the same, or choose a new place."
        )


def _delta_metadata(place: Location) -> dict[str, dict[str, Any]]:
    """Each column's own metadata, which Delta hides from its readers."""
    detail = describe_delta(place, "DETAIL")
    if not {"generatedColumns", "identityColumns"} & set(detail.asDict().get("tableFeatures") or ()):
        return {}
    reader = place.spark.read.schema("metaData struct<schemaString: string>")
    try:
        for file_format, files in (("json", "*.json"), ("parquet", "*.checkpoint*.parquet")):
            actions = reader.format(file_format).load(f"{detail.location}/_delta_log/{files}")
            found = actions.where("metaData IS NOT NULL").orderBy(F.desc("_metadata.file_name")).head()
            if found:
                return {field["name"]: field["metadata"] for field in json.loads(found[0].schemaString)["fields"]}
    except Exception as refusal:  # a catalog may forbid it, and the commit is then refused as a whole
        log.debug("The log of %s can't be read: %s", place, refusal)
    return {}
