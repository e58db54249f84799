"""An input of plain files: each of them is read, with its partition's values as they were written, or none is.

The `Listing` tells whether Spark would read every file and value, and under which options.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql.types import BooleanType, DataType, StringType, StructField, StructType

from spark_resample._engine.platform.session import is_connect, task_cores
from spark_resample._engine.schema.columns import IS_SYNTHETIC
from spark_resample._engine.schema.quoting import glob_escaped
from spark_resample.cli.addresses import Address
from spark_resample.cli.failures import one_line
from spark_resample.cli.listing import Listing
from spark_resample.cli.locations import Location
from spark_resample.cli.storage import files_at, input_files, qualified
from spark_resample.errors import ResampleError

log = logging.getLogger("spark_resample")

FILE_FILTERS = ("pathglobfilter", "modifiedbefore", "modifiedafter")

_WHOLE = {
    "parquet": {"mergeschema": "true"},  # else Spark takes one file's columns for those of all
    "orc": {"mergeschema": "true"},
    "json": {"mode": "FAILFAST"},  # else a line that isn't JSON becomes a row of nulls
}


@dataclass(frozen=True)
class PlainFiles:
    place: Location
    listed: DataFrame  # a row for each file that isn't empty
    listing: Listing
    given: dict[str, str]  # the user's read options, in lower case

    @classmethod
    def of(cls, place: Location, read_option: Mapping[str, str]) -> PlainFiles:
        given = {name.lower(): value for name, value in read_option.items()}
        filters = {name: given[name] for name in FILE_FILTERS if name in given}
        if (listed := files_at(place.spark, place.text, **filters)) is None:
            # On a cluster, a path that was meant for the user's own disk is looked for on the cluster's.
            is_elsewhere = place.address and place.address.scheme not in ("file", Address.of(place.text).scheme)
            sought = f" Spark takes that path for {place.address}." if is_elsewhere else ""
            raise ResampleError(f"The input {place} does not exist.{sought}")
        base = qualified(place.spark, given["basepath"]) if "basepath" in given else None
        return cls(place, listed, Listing.of(place, data_files(listed), base), given)

    def partitioning(self) -> tuple[list[str], dict[str, str]]:
        """The columns that the folders' names hold, and the options under which Spark reads them and every file."""
        listing, address = self.listing, self.place.address
        assert address and listing.base
        if self.given.get("recursivefilelookup", "").lower() == "true" or not listing.count:
            if names := sorted(listing.value_kinds):
                log.warning("With recursiveFileLookup, the folders' names give no column %r.", names[0])
            return [], self.given
        # Spark reads the files in each folder that a glob matches, but no folder's name above them without a base.
        matched = max(min(len(glob.parts) for glob in address.alternatives) - len(listing.base.parts), 0)
        usual = listing.files_by_layout.most_common(1)[0][0]
        is_wild = [glob_escaped(part) != part for part in address.parts[len(listing.base.parts) :][:matched]]
        varies = any(name and wild for layout in listing.layouts for name, wild in zip(layout, is_wild, strict=False))
        skipped = 0 if varies or "basepath" in self.given else matched
        columns = [name for name in usual[skipped:] if name]
        for layout, file in listing.layouts.items():
            if [name.lower() for name in layout[skipped:]] != [name.lower() for name in columns]:
                other = listing.layouts[usual]
                raise ResampleError(
                    f"Spark would leave out files or partition values of {self.place}: {file} lies in "
                    + (f"other folders than {other}" if all(layout) else "a folder that is no partition")
                    + ". Give the files that you want as a glob, or read all of them with --read-option "
                    "recursiveFileLookup=true, which makes no columns of the folders' names."
                )
        return columns, ({"basepath": str(listing.base)} if columns and matched > skipped else {}) | self.given

    def read(self, file_format: str) -> DataFrame:
        """Any format but CSV."""
        spark, (partitions, options) = self.place.spark, self.partitioning()
        if file_format == "parquet":
            refuse_empty_files(self.listed, self.listing.count, options)
        reader = spark.read.format(file_format).options(**_WHOLE.get(file_format, {}) | options)
        try:
            schema = (data := reader.load(self.place.text)).schema
        except Exception as failure:  # its class depends on the release, and on where the merge failed
            if "CANNOT_MERGE" not in str(failure) and "Failed merging schema" not in str(failure):
                raise
            raise ResampleError(
                f"The files of {self.place} have one column in different types: {one_line(failure)}. Rewrite the odd "
                "ones, or read all with the first file's columns by --read-option mergeSchema=false."
            ) from None
        types: dict[str, DataType] = {
            name.lower(): StringType() for name in partitions if not self.listing.is_typed(name)
        }
        if partitions and self.listing.value_kinds.get(IS_SYNTHETIC) == {"flag"}:  # Spark takes true for a word
            types[IS_SYNTHETIC] = BooleanType()
        kept = StructType(
            [StructField(f.name, types[f.name.lower()]) if f.name.lower() in types else f for f in schema]
        )
        # Connect would go through the files for their columns again in each query.
        return reader.schema(kept).load(self.place.text) if kept != schema or is_connect(spark) else data


def data_files(listed: DataFrame) -> Iterator[Address]:
    """Spark also lists Parquet's summaries, which hold no rows."""
    return (file for file in input_files(listed) if not file.parts[-1].startswith(("_metadata", "_common_metadata")))


def refuse_empty_files(listed: DataFrame, count: int, options: Mapping[str, str]) -> None:
    """Spark skips them, but a Parquet file of no bytes is one whose rows were lost on the way."""
    if {name.lower(): value.lower() for name, value in options.items()}.get("ignorecorruptfiles") == "true":
        return
    paths = listed.select("path").coalesce(task_cores(listed.sparkSession) or 16)
    if paths.count() == count:
        return
    # A hash for each file, and only on the way to a refusal.
    filled = {hash(Address.of(row.path).parts) for row in paths.toLocalIterator()}
    for file in (file for file in data_files(listed) if hash(file.parts) not in filled):
        raise ResampleError(f"The input file {file} is empty, so it is no Parquet file. Restore it, or delete it.")
