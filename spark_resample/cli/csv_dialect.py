"""The separator and the header of a CSV input, and its rows as text.

The header is the first line that names the label, which settles the separator and any title above it.
`csv.Sniffer` fails on a file with such a title, and can't tell where the header is.
"""

import csv
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from spark_resample._engine.platform.barriers import disguised
from spark_resample._engine.schema.quoting import sql_text
from spark_resample.cli.plain_files import FILE_FILTERS, PlainFiles
from spark_resample.errors import ResampleError, closest

_HEAD_LINES = 50
_SEPARATORS = ",;\t|"
_PADDING = "\ufeff\t\r\n "
_CELL_END = "\uffff"
_NOT_UTF8 = (
    "The CSV input is not UTF-8. Name its encoding, as in --read-option encoding=ISO-8859-1 (or UTF-16), "
    "or save it as UTF-8."
)


@dataclass(frozen=True)
class Dialect:
    separator: str
    header: list[str]
    above: list[list[str]]  # the records before the header

    @property
    def aliases(self) -> list[str]:
        return [f"c{position}" for position in range(len(self.header))]

    @property
    def names(self) -> list[str]:
        return [name.strip() or f"_c{position}" for position, name in enumerate(self.header)]


def read_cells(files: PlainFiles, label: str) -> tuple[DataFrame, list[str], str]:
    """The data rows as text columns ``c0``, ``c1``, ..., without titles and blank rows; their names; the separator."""
    spark, path, (partitions, given) = files.place.spark, files.place.text, files.partitioning()
    options = dict(given)
    if options.get("header", "true").lower() != "true":
        raise ResampleError("A CSV input needs a header line that names its columns. Add one.")
    for alias, name in (("delimiter", "sep"), ("charset", "encoding")):
        if alias in options:
            options[name] = options.pop(alias)
    reader = spark.read.options(
        recursiveFileLookup=True, **{name: options[name] for name in FILE_FILTERS if name in options}
    )
    is_recoded = "encoding" in options
    if is_recoded:
        as_lines = {"encoding": options["encoding"], "sep": "\x01", "quote": "", "multiLine": "true"}
        lines = reader.schema("value string").options(**as_lines).csv(path)
    else:
        lines = reader.text(path)
    # As bytes, because the Connect client fails on text that isn't UTF-8.
    head = [
        (line or b"").decode(errors="replace")
        for (line,) in lines.select(F.col("value").cast("binary")).head(_HEAD_LINES)
    ]
    dialect = _find_dialect(head, label, options, label.lower() in map(str.lower, partitions))

    # Only without quoted line breaks can Spark split one file among tasks.
    quote = options.get("quote", '"')
    is_open = (F.length("value") - F.length(F.translate("value", quote, ""))) % 2 == 1
    is_multiline = is_recoded or not lines.where(is_open).isEmpty()
    aliases = dialect.aliases
    # No partition's name can have an equals sign.
    schema = StructType(
        [StructField(name, StringType()) for name in (*(f"={alias}" for alias in (*aliases, "ragged")), *partitions)]
    )
    defaults = {"escape": '"', "multiline": str(is_multiline), "columnnameofcorruptrecord": "=ragged"}
    fixed = {"sep": dialect.separator, "header": "false", "inferschema": "false", "mode": "PERMISSIVE"}
    folders = {f"p{at}": name for at, name in enumerate(partitions)}
    cells = (
        spark.read.schema(schema).options(**(defaults | options | fixed)).csv(path).toDF(*aliases, "ragged", *folders)
    )

    if files.listing.count > 1:
        _refuse_other_headers(cells, dialect, quote)
    cells = _without_headings(cells, dialect, quote)
    _refuse_damage(cells, dialect, label, is_recoded)
    # Lines that end in a separator seem to have one more column.
    while not dialect.header[-1].strip() and cells.where(~_is_blank(aliases[-1:], quote)).isEmpty():
        dialect, aliases = replace(dialect, header=dialect.header[:-1]), aliases[:-1]
    folders = _new_columns(cells, dialect, folders)
    chosen = (f"{disguised(alias, 'hash(c0) = 0')} c{at}" for at, alias in enumerate([*aliases, *folders]))
    return cells.selectExpr(*chosen), [*dialect.names, *folders.values()], dialect.separator


def _new_columns(cells: DataFrame, dialect: Dialect, folders: Mapping[str, str]) -> dict[str, str]:
    """The partitions by alias, without those that the files repeat."""
    alias_of = dict(zip(map(str.lower, dialect.names), dialect.aliases, strict=True))
    for alias, name in folders.items():
        if name.lower() in alias_of and (odd := cells.where(f"NOT trim({alias_of[name.lower()]}) <=> {alias}").head()):
            raise ResampleError(
                f"The CSV column {name!r} holds {odd[alias_of[name.lower()]]!r} in the folder {name}={odd[alias]}. "
                "Mend one of them, or keep the files' values with --read-option recursiveFileLookup=true."
            )
    return {alias: name for alias, name in folders.items() if name.lower() not in alias_of}


def _bare(cell: str, quote: str) -> str:
    return f"btrim(coalesce({cell}, ''), {sql_text(_PADDING + quote)})"


def _is_blank(aliases: Sequence[str], quote: str) -> Column:
    return F.expr(_bare(f"concat_ws('', {', '.join(aliases)})", quote)) == ""


def _joined(dialect: Dialect, quote: str) -> Column:
    """A row's bare cells as one text. No line holds `_CELL_END`, so different rows never get the same."""
    # An expression for each cell would take Spark longer to compile than to read a small file.
    padding = "[" + "".join(rf"\x{{{ord(sign):x}}}" for sign in _PADDING + quote) + "]+"
    cells = F.array_join(F.expr(f"array({', '.join(dialect.aliases)})"), _CELL_END, "")
    return F.regexp_replace(cells, f"(?<![^{_CELL_END}]){padding}|{padding}(?![^{_CELL_END}])", "")


def _text_of(record: list[str], dialect: Dialect, quote: str) -> str:
    """As `_joined`, for a record."""
    width = len(dialect.header)
    return _CELL_END.join(cell.strip(_PADDING + quote) for cell in [*record, *[""] * width][:width])


def _reads_as(texts: Sequence[str], dialect: Dialect, quote: str, fold: Callable[[Column], Column]) -> Column:
    """Whether `_joined` is one of these, after `fold`. The first cell rules out nearly every row at once."""
    first = fold(F.expr(_bare(dialect.aliases[0], quote)))
    starts_so = first.isin([fold(F.lit(text.partition(_CELL_END)[0])) for text in texts])
    return starts_so & fold(_joined(dialect, quote)).isin([fold(F.lit(text)) for text in texts])


def _is_header(dialect: Dialect, quote: str) -> Column:
    return _reads_as([_text_of(dialect.header, dialect, quote)], dialect, quote, F.lower)


def _refuse_other_headers(cells: DataFrame, dialect: Dialect, quote: str) -> None:
    rows = cells.where(~_is_blank(dialect.aliases, quote)).select(
        F.input_file_name().alias("file"),
        (_is_header(dialect, quote) & F.col("ragged").isNull()).alias("is_header"),
        F.coalesce("ragged", F.array_join(F.array(*dialect.aliases), _CELL_END, "")).cast("binary").alias("text"),
    )
    odd = rows.groupBy("file").agg(F.max("is_header").alias("has_header"), F.first("text")).where("NOT has_header")
    for file, _, text in odd.head(1):
        start, header = text.decode(errors="replace").strip(_PADDING), _CELL_END.join(dialect.header)
        start, header = (line.replace(_CELL_END, dialect.separator)[:200] for line in (start, header))
        raise ResampleError(
            f"The CSV files have different headers: {unquote(file)} has {start!r}, and not {header!r}. Give each "
            "file the same."
        )


def _without_headings(cells: DataFrame, dialect: Dialect, quote: str) -> DataFrame:
    """Spark can't skip lines, so the header and what is above it are known by their cells, in every file."""
    width, joined = len(dialect.header), _joined(dialect, quote)
    cells = cells.where(~_is_blank(dialect.aliases, quote) & ~_is_header(dialect, quote))
    titles = [(len(record), _text_of(record, dialect, quote)) for record in dialect.above]
    # A title with another number of fields can't be a row. One with the header's can, if it comes again.
    short = [text for fields, text in titles if fields != width]
    full = [text for fields, text in titles if fields == width and text.strip(_CELL_END)]
    if full:
        is_title = _reads_as(full, dialect, quote, lambda text: text)
        found = cells.where(is_title).select(F.input_file_name().alias("file"), joined.alias("text"))
        for _, text, count in found.groupBy("file", "text").count().orderBy(F.desc("count")).head(len(full)):
            if count > full.count(text):
                raise ResampleError(
                    f"A CSV row reads the same as the line {text.replace(_CELL_END, dialect.separator)[:200]!r} "
                    "above the header, so they can't be told apart. Remove that line."
                )
        cells = cells.where(~is_title)
    return cells.where(F.col("ragged").isNull() | ~joined.isin(short)) if short else cells


def _find_dialect(lines: list[str], label: str, options: Mapping[str, str], is_label_a_folder: bool) -> Dialect:
    # A NUL is a sign of UTF-16, and Python 3.10's csv fails on it.
    text = "\n".join(lines).removeprefix("\ufeff").replace("\x00", "\ufffd")
    if not text.strip():
        raise ResampleError("The CSV input is empty.")
    widest: list[str] = []
    for separator in [options["sep"].replace("\\t", "\t")] if options.get("sep") else _SEPARATORS:
        # Python's reader takes only one character for a separator.
        marked = io.StringIO(text.replace(separator, _CELL_END), newline="")
        found = csv.reader(marked, delimiter=_CELL_END, quotechar=options.get("quote") or '"')
        records = [[cell.replace(_CELL_END, separator) for cell in record] for record in found]
        for position, record in enumerate(records):
            names = [cell.strip().lower() for cell in record if cell.strip()]
            # If a folder's name holds the label, the header is the first line that is more than a title.
            if len(names) > 1 if is_label_a_folder else label.lower() in names and len(record) > 1:
                return Dialect(separator, record, records[:position])
        widest = max(widest, *records, key=lambda record: sum(map(bool, record)))
    if is_label_a_folder:  # there is one column
        return Dialect(separator, records[0], [])
    if "\ufffd" in text:
        raise ResampleError(_NOT_UTF8)
    raise ResampleError(
        f"label_col: no header in the first {_HEAD_LINES} lines has a column {label!r}. The closest are "
        f"{closest(label, widest)}. Check --label-col, or give the separator with --read-option sep=X."
    )


def _refuse_damage(cells: DataFrame, dialect: Dialect, label: str, is_recoded: bool) -> None:
    aliases = dialect.aliases
    joined = F.expr(f"concat_ws(' ', {', '.join(aliases)})")
    undecoded = F.lit(False) if is_recoded else joined.contains("\ufffd")
    # The header of another file that was joined to this one. Most of its names are the same.
    tidy = F.expr(f"transform(array({', '.join(aliases)}), cell -> lower(trim(cell)))")
    named = F.expr(f"array({', '.join(sql_text(name.strip().lower()) for name in dialect.header if name.strip())})")
    has_most_names = 2 * F.size(F.array_intersect(named, tidy)) > F.size(named)
    is_header = F.when(F.lower(joined).contains(label.lower()), has_most_names)
    has_nul = F.lit(False) if is_recoded else joined.contains("\x00")
    faults = {"undecoded": undecoded, "is_header": is_header, "has_nul": has_nul}
    # As bytes, because the Connect client fails on text that isn't UTF-8.
    texts = F.expr(f"CAST(array({', '.join(aliases)}, ragged) AS array<binary>) texts")
    damaged = cells.select(*(fault.alias(name) for name, fault in faults.items()), "ragged", texts)
    row = damaged.where(F.expr("undecoded OR is_header OR ragged IS NOT NULL OR has_nul")).drop("ragged").head()
    if row is None:
        return
    if row.undecoded:
        raise ResampleError(_NOT_UTF8)
    *values, ragged = ((value or b"").decode(errors="replace") for value in row.texts)
    if row.has_nul:
        name, value = next(pair for pair in zip(dialect.names, values, strict=True) if "\x00" in pair[1])
        raise ResampleError(f"The CSV column {name!r} has a NUL character in the cell {value[:200]!r}. Remove it.")
    if row.is_header:
        raise ResampleError(
            f"The CSV files have different headers; one is {' '.join(values)[:200]!r}. Make them the same."
        )
    raise ResampleError(
        f"A CSV row doesn't have the header's {len(aliases)} fields: {ragged[:200]!r}. Quote any value "
        f"that holds {dialect.separator!r}, and remove notes or totals. If quotes are escaped by a "
        "backslash, add --read-option 'escape=\\'."
    )
