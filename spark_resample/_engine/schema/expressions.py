"""SQL over generated column names. The only text of the user's in these is a field's name, as a literal.

An expression as text costs one call to the JVM, where the Column API costs several for each operator.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_resample._engine.schema.columns import Col, Columns
from spark_resample._engine.schema.quoting import sql_text
from spark_resample._engine.schema.times import EPOCH
from spark_resample._kernels import limits
from spark_resample._kernels.rows.arrays import Ints
from spark_resample._kernels.rows.draws import draw

CHECKSUM_SHIFT = 36  # leaves so few bits of each hash that no sum of them overflows
_NULL_MARK = 0x5DEECE66D1F3A700  # far from any value that a column is likely to hold

INPUT_CHANGED = (
    "The input changed between two evaluations: a column such as current_timestamp() or a random UDF, "
    "a limit or a sample, or a table that is being written. Save the input or pin its version first; "
    "id_col is enough if only columns other than the features and the label change."
)


def draw_of(key: str, salt: int) -> str:
    """The same as the `draw` kernel."""
    return f"xxhash64({key} ^ {salt}L)"


def flags(values: Iterable[bool]) -> str:
    return f"array({', '.join(str(bool(value)) for value in values)})"


def by_number(values: Mapping[int, float], number: str) -> str:
    """A long or a double that depends on a small number; null for a number that isn't listed."""
    kind, suffix = ("double", "D") if any(isinstance(value, float) for value in values.values()) else ("bigint", "L")
    listed = ", ".join(f"{values[n]}{suffix}" if n in values else "NULL" for n in range(max(values, default=0) + 1))
    return f"{kind}(get(array({listed}), int({number})))"


def range_of(value: str, starts: Sequence[float], names: Sequence[object] = ()) -> str:
    """The number of the range that a value is in, or else its name. Each of the rising `starts` begins one."""
    *lower, highest = names or range(len(starts) + 1)
    cases = " ".join(f"WHEN {value} < {start!r}D THEN {name}" for start, name in zip(starts, lower, strict=True))
    return f"CASE {cases} ELSE {highest} END" if starts else str(highest)


def argmax(values: str) -> str:
    """The place of an array's highest value, as Spark ML's predictions have it. A tie goes to the first."""
    return f"double(array_position({values}, array_max({values})) - 1)"


def is_one_of(column: str, values: Iterable[int]) -> str:
    listed = ", ".join(f"{value}L" for value in values)
    return f"{column} IN ({listed})" if listed else "false"


def has_null_id(columns: Columns) -> str:
    return balanced("OR", [f"{col.alias} IS NULL" for col in columns.id_parts] or ["false"])


def content_hash(columns: Iterable[Col]) -> str:
    # xxhash64 skips nulls, so without the markers (null, 1) and (1, null) would collide.
    parts = (f"{_hashable(c.alias, c.type)}, if({c.alias} IS NULL, {_NULL_MARK + c.position}L, NULL)" for c in columns)
    return f"xxhash64({', '.join(parts)})"


def group_hash(columns: Iterable[Col]) -> str:
    """Equal for the rows that ``GROUP BY`` puts together: it takes -0.0 as 0.0, and some Sparks hash them apart."""
    parts = (f"{c.alias}{' + 0' * isinstance(c.type, T.DoubleType | T.FloatType)}, isnull({c.alias})" for c in columns)
    return f"xxhash64({', '.join(parts)})"


def id_or_content_hash(columns: Columns, ids_may_be_null: bool) -> str:
    """Of the id, or else of the row. Provenance is left out, so asking for it changes no answer."""
    left_out = {*columns.provenance.values(), None if columns.request.hashes_weight else columns.weight}
    content = content_hash(col for col in columns.all if col not in left_out)
    if columns.id is None:
        return content
    of_id = f"xxhash64({', '.join(_hashable(col.alias, col.type) for col in columns.id_parts)})"
    return f"if({has_null_id(columns)}, {content}, {of_id})" if ids_may_be_null else of_id


def checksum(*values: str) -> str:
    """A row's part of a checksum, which is the same for the same rows in any order and can't overflow."""
    return f"shiftright(xxhash64({', '.join(values)}), {CHECKSUM_SHIFT})"


def checksum_of(hashes: Ints) -> int:
    """What Spark gives for the sum of their `checksum`."""
    return int((draw(hashes, 0) >> CHECKSUM_SHIFT).sum())


def spelling(col: Col) -> str:
    """The value as a string without a collation, which is equal only to the same characters."""
    return f"string(binary({col.alias}))" if col.is_collated else f"string({col.alias})"


def _hashable(value: str, kind: T.DataType) -> str:
    """The value, with what xxhash64 refuses in another form: a geometry as bytes, a map or a variant as text."""
    value = _without_geometries(value, kind)
    if not holds(kind, lambda part: part.typeName() in ("map", "variant")):
        return value
    if isinstance(kind, T.MapType):  # the order of a map's entries is an accident
        return f"sort_array(transform(map_entries({value}), entry -> {_as_text('entry')}))"
    return _as_text(value)


def _as_text(value: str) -> str:
    return f"to_json(array({value}), map('timeZone', 'UTC'))"


def _without_geometries(value: str, kind: T.DataType) -> str:
    if not holds(kind, is_geospatial):
        return value
    if isinstance(kind, T.ArrayType):
        return f"transform({value}, item -> {_without_geometries('item', kind.elementType)})"
    if isinstance(kind, T.MapType):
        return f"transform_values({value}, (name, item) -> {_without_geometries('item', kind.valueType)})"
    if isinstance(kind, T.StructType):
        fields = (_without_geometries(f"{value}[{sql_text(field.name)}]", field.dataType) for field in kind)
        return f"struct({', '.join(fields)})"
    return f"struct(st_asbinary({value}), st_srid({value}))"


def is_geospatial(kind: T.DataType) -> bool:
    return kind.typeName() in ("geometry", "geography")


def holds(kind: T.DataType, is_sought: Callable[[T.DataType], bool]) -> bool:
    """Whether it is such a type, or has one at any depth."""
    if isinstance(kind, T.ArrayType):
        parts = [kind.elementType]
    elif isinstance(kind, T.MapType):
        parts = [kind.keyType, kind.valueType]
    else:
        parts = [field.dataType for field in kind] if isinstance(kind, T.StructType) else []
    return is_sought(kind) or any(holds(part, is_sought) for part in parts)


def with_unwrapped(rows: DataFrame, columns: Iterable[Col]) -> DataFrame:
    """Add the `unwrapped` column of each vector."""
    vectors = {unwrapped(col): F.unwrap_udt(col.alias) for col in columns if col.is_vector}
    return rows.withColumns(vectors) if vectors else rows  # Connect refuses an empty mapping


def unwrapped(col: Col) -> str:
    """The working column that holds a vector as a struct."""
    return f"v{col.position}"


def length(col: Col) -> str:
    if col.is_vector:
        vector = unwrapped(col)
        return f"if({vector}.type = 0, {vector}.size, if({vector} IS NULL, NULL, size({vector}.values)))"
    return f"if({col.alias} IS NULL, NULL, size({col.alias}))"


def magnitude(col: Col) -> str:
    """The largest absolute value in the column's cell; infinite or NaN where that is invalid."""
    infinite = "double('inf')"
    if not col.is_list:
        return f"coalesce(abs({col.as_number}), {infinite})"
    values = f"{unwrapped(col)}.values" if col.is_vector else f"CAST({col.alias} AS array<double>)"
    largest = f"greatest(array_max({values}), -array_min({values}), 0D)"
    # array_contains gives null for a null array, and for one with a null element.
    return f"if(array_contains({values}, {infinite}) IS NULL, {infinite}, {largest})"


def is_not_binary(value: str) -> str:
    """Whether it is a valid value other than 0 and 1."""
    return f"{value} NOT IN (0D, 1D) AND abs({value}) < {limits.MAX_MAGNITUDE}D"


def balanced(operator: str, terms: Sequence[str]) -> str:
    """Joined as a tree, because a chain of thousands would overflow the planner's stack."""
    if len(terms) == 1:
        return f"({terms[0]})"
    half = len(terms) // 2
    return f"({balanced(operator, terms[:half])} {operator} {balanced(operator, terms[half:])})"


def may_be_invalid(columns: Sequence[Col]) -> str:
    """True for every invalid row and next to no other, in far less generated code than `is_valid`."""
    sizes = [magnitude(col) if col.is_list else f"abs({col.as_number})" for col in columns]
    return f"coalesce({balanced('+', sizes or ['0D'])} >= {limits.MAX_MAGNITUDE}D, true)"


def is_valid(columns: Sequence[Col]) -> str:
    if not columns:
        return "true"
    return f"greatest(0D, {', '.join(map(magnitude, columns))}) < {limits.MAX_MAGNITUDE}D"


def zero(kind: T.DataType) -> str:
    """A literal of the type, which Spark knows not to be null."""
    if isinstance(kind, T.DecimalType):
        return f"0.{'0' * kind.scale}BD" if kind.scale else "0BD"
    literals = {T.StringType: "''", T.BooleanType: "false", **EPOCH}
    return literals.get(type(kind)) or f"CAST(0Y AS {kind.simpleString()})"


def never_null(value: str, kind: T.DataType) -> str:
    """The value is never null; this tells Spark so, which keeps a NOT NULL column as it was."""
    return f"coalesce({value}, {zero(kind)})"
