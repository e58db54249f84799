"""Which of the user's columns play which part.

Inside the library every column goes by a generated name (``c0``, ``c1``, ...), so no user's name
needs quoting or can clash with a working column.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from typing import Literal

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import types as T

from spark_resample._engine.schema.quoting import sql_text, unquoted
from spark_resample._engine.schema.times import TIME_TYPES, as_number
from spark_resample._kernels import limits
from spark_resample.errors import ResampleError, closest

PROVENANCE = IS_SYNTHETIC, SEED_ID, NEIGHBOR_ID, STEP = "is_synthetic", "seed_id", "neighbor_id", "step_to_neighbor"
IS_ADDED = "spark_resample_is_added"  # tells this run's new rows from an earlier one's, and never reaches the user
EVERY_NUMBER = "*"  # as features_col: the default features, with no guess at keys and codes

LabelKind = Literal["class", "number", "flags"]

_LABEL_TYPES = (T.NumericType, T.StringType, T.BooleanType)
_CATEGORY_TYPES = (*_LABEL_TYPES, T.DateType)
_GROUP_TYPES = (*_CATEGORY_TYPES, T.TimestampType, T.TimestampNTZType)


class NewColumn(str):
    """The default name of a weight column. If the table has one of that name, it may as well be a parcel's weight."""

    @property
    def refusal(self) -> str:
        return (
            f"The table already has a column {str(self)!r}. If it holds the rows' weights, give weight_col="
            f"{str(self)!r}, and they are multiplied. If not, give weight_col another name."
        )


@dataclass(frozen=True)
class Col:
    position: int
    field: T.StructField

    @property
    def alias(self) -> str:
        return f"c{self.position}"

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def type(self) -> T.DataType:
        return self.field.dataType

    @property
    def is_vector(self) -> bool:
        return isinstance(self.type, VectorUDT)

    @property
    def is_list(self) -> bool:
        """A vector, or an array of numbers."""
        return self.is_vector or (isinstance(self.type, T.ArrayType) and isinstance(self.item, T.NumericType))

    @property
    def can_be_measured(self) -> bool:
        """Whether it can be a feature without being named as a category."""
        return self.is_list or isinstance(self.type, (T.NumericType, T.BooleanType, *TIME_TYPES))

    @property
    def item(self) -> T.DataType:
        """The type of one value."""
        if self.is_vector:
            return T.DoubleType()
        return self.type.elementType if isinstance(self.type, T.ArrayType) else self.type

    @property
    def as_number(self) -> str:
        """SQL for a plain feature's value as a double."""
        return as_number(self.alias, self.type)

    @property
    def is_marked_categorical(self) -> bool:
        marked = self.field.metadata.get("ml_attr", {}).get("type") in ("nominal", "binary")
        return marked or isinstance(self.type, T.BooleanType)

    @property
    def is_collated(self) -> bool:
        return getattr(self.type, "collation", "UTF8_BINARY") != "UTF8_BINARY"

    def __hash__(self) -> int:
        return self.position

    def __str__(self) -> str:
        return f"{self.name!r} ({self.type.simpleString()})"


class MadeClass(Col):
    """The class that a rule gives each row from its labels. It is a working column, and none of the table's."""

    alias = "made_class"

    def __str__(self) -> str:
        return repr(self.name)


@dataclass(frozen=True)
class ColumnRequest:
    """The column arguments of a sampler, as the user gave them."""

    label_col: str | Sequence[str]
    features_col: str | Sequence[str] | None = None
    categorical_cols: str | Sequence[str] | None = None
    id_col: str | Sequence[str] | None = None
    exclude_cols: str | Sequence[str] | None = None
    fixed_cols: str | Sequence[str] | None = None
    new_categories: str = "seed"
    provenance: bool | str = False
    uses_features: bool = True
    new_ids: str = "null"
    weight_col: str | None = None
    reweight: bool = False
    sets_weights: bool = False
    added_columns: Mapping[str, type] = dataclass_field(default_factory=dict)  # each of `int` or `float`
    group_cols: str | Sequence[str] | None = None
    reserved: Sequence[str] = ()  # other columns that are no default features
    is_key_or_code: Mapping[str, bool] = dataclass_field(default_factory=dict)  # by name, where that is settled
    only_categories: bool = False
    hashes_weight: bool = True  # whether the weight is part of a row's key
    features_argument: str = "features_col"  # any other names one number, which is then the only feature
    label_kind: LabelKind = "class"

    @property
    def first_label(self) -> str:
        return listed_names(self.label_col)[0]

    @property
    def names_features(self) -> bool:
        return self.features_col is not None and listed_names(self.features_col) != [EVERY_NUMBER]

    @property
    def reads_one_number(self) -> bool:
        return self.features_argument != "features_col"

    @property
    def guesses_features(self) -> bool:
        return self.uses_features and self.features_col is None

    @property
    def votes(self) -> bool:
        """Whether a new row's categories come from its seed's neighbours."""
        return self.only_categories or self.new_categories == "vote"

    @property
    def generates_ids(self) -> bool:
        return self.new_ids == "generate"

    @property
    def changes_weights(self) -> bool:
        return self.reweight or (self.sets_weights and self.weight_col is not None)


@dataclass(frozen=True)
class Columns:
    all: tuple[Col, ...]
    labels: tuple[Col, ...]  # in the table's order
    id_parts: tuple[Col, ...]
    numeric: tuple[Col, ...]
    categorical: tuple[Col, ...]
    provenance: dict[str, Col]  # those that an earlier run left in the table
    weight: Col | None
    groups: tuple[Col, ...]
    request: ColumnRequest
    fixed: tuple[Col, ...] = ()  # features for which a new row has its seed's value
    excluded: tuple[Col, ...] = ()
    default_features: tuple[Col, ...] = ()  # the plain ones that nobody named, and that may be keys or codes
    keys_and_codes: tuple[Col, ...] = ()  # they would have been default features

    @property
    def label(self) -> Col:
        """The column of classes."""
        if self.request.label_kind == "class":
            return self.labels[0]
        name = " or ".join(col.name for col in self.labels[:3]) + " or another" * (len(self.labels) > 3)
        return MadeClass(-1, T.StructField(name, T.StringType()))

    @property
    def label_slots(self) -> tuple[Col, ...]:
        """The labels that travel with a point's features, since its class doesn't tell them."""
        return self.labels if self.request.label_kind != "class" and self.features else ()

    @property
    def id(self) -> Col | None:
        """The last column of the key, which a new row doesn't take from its seed."""
        return self.id_parts[-1] if self.id_parts else None

    def id_sql(self, prefix: str = "") -> str:
        """The whole key as one value, from columns with this before their aliases."""
        if len(self.id_parts) == 1:
            return prefix + self.id_parts[0].alias
        return f"named_struct({', '.join(f'{sql_text(col.name)}, {prefix}{col.alias}' for col in self.id_parts)})"

    @property
    def features(self) -> tuple[Col, ...]:
        return (*self.numeric, *self.categorical)

    @property
    def copied(self) -> set[Col]:
        """The features that a new row joins from its seed's row, so that they keep every digit."""
        return {*self.fixed, *self.groups}

    @property
    def changing(self) -> list[Col]:
        """The columns that a new row may not take from its seed, other than its key."""
        copied, features = self.copied, self.features if self.request.votes else self.numeric
        return [col for col in (*features, *self.label_slots) if col not in copied]

    @property
    def roles(self) -> dict[Col, str]:
        """In the table's order. Of a column's several roles, the later one here is given."""
        parts: dict[str, Collection[Col | None]] = {
            "carried": self.all,
            "excluded": self.excluded,
            "key or code": self.keys_and_codes,
            "provenance": self.provenance.values(),
            "feature": self.numeric,
            "category": self.categorical,
            "fixed": self.fixed,
            "group": self.groups,
            "key": self.id_parts,
            "weight": [self.weight],
            "label": self.labels,
        }
        return {col: role for role, cols in parts.items() for col in cols if col and col.name != IS_ADDED}

    def carrying(self, keys_and_codes: Collection[Col]) -> Columns:
        """Without these among the features."""
        left_out = tuple(col for col in self.features if col in keys_and_codes)
        numeric, categorical = (
            tuple(col for col in cols if col not in left_out) for cols in (self.numeric, self.categorical)
        )
        if left_out and not numeric and not categorical:
            raise ResampleError(
                f"There are no features: {', '.join(repr(col.name) for col in left_out[:10])} looks like a key or a "
                "code. Name the features in features_col or categorical_cols."
            )
        return replace(self, numeric=numeric, categorical=categorical, keys_and_codes=left_out)

    @property
    def added(self) -> list[T.StructField]:
        """The columns that a run adds: those of the provenance, the sampler's own, and last any new weight."""
        wanted = [T.StructField(IS_SYNTHETIC, T.BooleanType())]
        if self.id is not None:
            wanted += [T.StructField(name, id_type(self.id_parts)) for name in (SEED_ID, NEIGHBOR_ID)]
        wanted += [T.StructField(STEP, T.DoubleType())] * (self.request.provenance == "full")
        added = [field for field in wanted if self.request.provenance and field.name not in self.provenance]
        for name, kind in self.request.added_columns.items():
            added.append(T.StructField(name, T.DoubleType() if kind is float else T.LongType()))
        if self.request.weight_col is not None and self.weight is None:
            added.append(T.StructField(unquoted(self.request.weight_col), T.DoubleType()))
        return added

    def blank(self, added: T.StructField) -> str:
        """SQL for a row's value in one of the sampler's own columns, or in a new weight, until it is given one."""
        return f"CAST(NULL AS {added.dataType.simpleString()})" if added.name in self.request.added_columns else "1D"

    @classmethod
    def resolve(cls, schema: T.StructType, request: ColumnRequest, case_sensitive: bool) -> Columns:
        names = Names(schema, case_sensitive)
        labels, key = find_labels(names, request), tuple(names.find_all(request.id_col, "id_col"))
        for label in (label for label in labels if label in key):
            raise ResampleError(f"{label.name!r} is both id_col and label_col. Leave id_col out.")
        if request.generates_ids and not isinstance(key[-1].type, T.NumericType | T.StringType):
            raise ResampleError(f'new_ids="generate" makes numbers and strings, unlike {key[-1]}. Cast it first.')
        for name in filter(names.matches, request.added_columns):
            raise ResampleError(f"The sampler adds a column {name!r}, but the table has one. Rename it.")
        provenance, weight = _earlier_provenance(names, request, key), _weight(names, request, [*labels, *key])
        groups = _groups(names, request, {**dict.fromkeys(labels, "label_col"), weight: "weight_col"}, key)
        columns = cls(names.columns, labels, key, (), (), provenance, weight, groups, request)
        return _with_features(columns, names) if request.uses_features else columns


def find_labels(names: Names, request: ColumnRequest) -> tuple[Col, ...]:
    labels = tuple(sorted(names.find_all(request.label_col, "label_col"), key=lambda col: col.position))
    if request.label_kind == "flags" and not 2 <= len(labels) <= limits.MAX_LABELS:
        raise ResampleError(
            f"label_col must list from 2 to {limits.MAX_LABELS:,} columns of 0/1 labels here, not {len(labels):,}. "
            "For one column of classes, use SMOTE."
        )
    types, wanted = {
        "class": (_LABEL_TYPES, "an integer, a string or a boolean"),
        "number": ((T.NumericType,), "a number"),
        "flags": ((T.NumericType, T.BooleanType), "0 or 1, or a boolean"),
    }[request.label_kind]
    for label in (label for label in labels if not isinstance(label.type, types)):
        several = "For several labels, make a 0/1 column of each, and give MLSMOTE or a split the list of those."
        is_several = label.is_vector or isinstance(label.type, T.ArrayType)
        raise ResampleError(f"The label {label} must be {wanted}. {several if is_several else 'Cast it first.'}")
    return labels


def _with_features(columns: Columns, names: Names) -> Columns:
    request = columns.request
    categorical = names.find_all(request.categorical_cols, "categorical_cols")
    fixed = names.find_all(request.fixed_cols, "fixed_cols")
    excluded = names.find_all(request.exclude_cols, "exclude_cols")
    listed = names.find_all(request.features_col, request.features_argument) if request.names_features else []
    if request.reads_one_number:
        return replace(columns, numeric=(_one_number(listed[0], columns),))
    named = {*listed, *categorical, *fixed}
    parts = (
        *((col, "the label_col") for col in columns.labels),
        (columns.weight, "the weight_col"),
        *((col, "the id_col") for col in columns.id_parts),
        *((col, "in exclude_cols") for col in excluded),
    )
    for col, part in parts:
        if col in named:
            raise ResampleError(
                f"{col} is {part}, so it can't be a feature. Take it out of features_col, categorical_cols and "
                "fixed_cols."
            )
    defaults = []
    if not request.names_features and not (request.only_categories and categorical):
        taken = {*(col for col, _ in parts), *columns.groups, *columns.provenance.values()}
        taken.update(names.find_present(request.reserved))
        types = _CATEGORY_TYPES if request.only_categories else T.NumericType
        defaults = [col for col in names.matches("features") if col.is_list and col not in taken] or [
            col for col in names.columns if isinstance(col.type, types) and col not in taken
        ]
    features = list(dict.fromkeys([*listed, *defaults, *fixed]))
    marked = [col for col in features if request.only_categories or col.is_marked_categorical]
    marked += [col for col in fixed if isinstance(col.type, T.StringType)]
    categories = dict.fromkeys(categorical + marked)
    numeric = [col for col in features if col not in categories]
    _check_features(numeric, list(categories))
    unnamed = [col for col in defaults if col not in named and not (col.is_list or col.is_marked_categorical)]
    return replace(
        columns,
        numeric=tuple(numeric),
        categorical=tuple(categories),
        fixed=tuple(fixed),
        excluded=tuple(excluded),
        default_features=tuple(unnamed if request.guesses_features else ()),
    )


def _one_number(col: Col, columns: Columns) -> Col:
    argument = columns.request.features_argument
    if col in (*columns.labels, columns.weight, *columns.id_parts):
        raise ResampleError(f"{col} is the label, the key or the weight, so it can't be the {argument}. Name another.")
    if not isinstance(col.type, T.NumericType):
        remedy = "Take one of its values, as with vector_to_array(column)[1]" if col.is_list else "Cast it to double"
        raise ResampleError(f"{argument} {col} must be a number. {remedy}.")
    return col


def id_type(parts: Sequence[Col]) -> T.DataType:
    return parts[0].type if len(parts) == 1 else T.StructType([T.StructField(col.name, col.type) for col in parts])


def listed_names(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


class Names:
    """Finds columns by name, as Spark would."""

    def __init__(self, schema: T.StructType, case_sensitive: bool) -> None:
        self.columns = tuple(Col(position, field) for position, field in enumerate(schema.fields))
        self._fold = str if case_sensitive else str.lower
        self._by_name: dict[str, list[Col]] = {}
        for col in self.columns:
            self._by_name.setdefault(self._fold(col.name), []).append(col)

    def matches(self, name: str) -> list[Col]:
        return self._by_name.get(self._fold(name)) or self._by_name.get(self._fold(unquoted(name)), [])

    def find(self, name: str, argument: str) -> Col:
        found = self.matches(name)
        if len(found) > 1:
            raise ResampleError(f"{argument}: {len(found)} columns are called {name!r}. Rename all but one.")
        if not found:
            nearest = closest(name, (col.name for col in self.columns))
            raise ResampleError(f"{argument}: there is no column {name!r}. The closest are {nearest}.")
        return found[0]

    def find_present(self, names: Iterable[str]) -> list[Col]:
        return list(dict.fromkeys(col for name in names for col in self.matches(name)))

    def find_all(self, names: str | Sequence[str] | None, argument: str) -> list[Col]:
        return list(dict.fromkeys(self.find(name, argument) for name in listed_names(names)))


def _earlier_provenance(names: Names, request: ColumnRequest, key: Sequence[Col]) -> dict[str, Col]:
    present = {name: names.matches(name)[0] for name in PROVENANCE if names.matches(name)}
    is_ours = IS_SYNTHETIC in present and isinstance(present[IS_SYNTHETIC].type, T.BooleanType)
    if request.provenance:
        for name, col in present.items():
            is_written = {IS_SYNTHETIC: True, STEP: request.provenance == "full"}.get(name, bool(key))
            kind = T.DoubleType() if name == STEP else id_type(key) if key else None
            fits = is_ours and (name == IS_SYNTHETIC or kind is None or col.type.simpleString() == kind.simpleString())
            if is_written and not fits:
                raise ResampleError(f"provenance=True adds {name!r}, but the table has {col}. Rename it.")
    marker = dict(zip([IS_ADDED], names.matches(IS_ADDED), strict=False))
    return (present if is_ours else {}) | marker


def _weight(names: Names, request: ColumnRequest, taken: Sequence[Col]) -> Col | None:
    if request.weight_col is None or (request.changes_weights and not names.matches(request.weight_col)):
        return None
    if isinstance(request.weight_col, NewColumn):
        raise ResampleError(request.weight_col.refusal)
    col = names.find(request.weight_col, "weight_col")
    if col in taken:
        raise ResampleError(f"{col} is the label or the key, so it can't be the weight_col. Name another.")
    if not isinstance(col.type, T.DoubleType | T.FloatType if request.changes_weights else T.NumericType):
        raise ResampleError(
            f"weight_col {col} can't hold {'scaled ' * request.changes_weights}weights. Cast it to double."
        )
    return col


def _groups(
    names: Names, request: ColumnRequest, taken: Mapping[Col | None, str], key: Sequence[Col]
) -> tuple[Col, ...]:
    groups = tuple(names.find_all(request.group_cols, "group_cols"))
    for col in groups:
        if col in taken:
            raise ResampleError(f"{col} is the {taken[col]}, so it can't make groups. Take it out of group_cols.")
        if col in key[-1:]:
            raise ResampleError(
                f"{col} is in group_cols, but is also the last column of id_col, which a new row doesn't take from its "
                "seed. Put the column that numbers the rows last in id_col."
            )
        if not isinstance(col.type, _GROUP_TYPES):
            raise ResampleError(
                f"group_cols: {col} must be a string, boolean, number, date or timestamp. Cast it first."
            )
        if col.is_collated:
            raise ResampleError(
                f"group_cols: {col} has a collation, which Spark's hashes may not follow. Group by a column of "
                "plain strings instead, such as collate(lower(...), 'UTF8_BINARY')."
            )
    return groups


def _check_features(numeric: list[Col], categorical: list[Col]) -> None:
    if not numeric and not categorical:
        raise ResampleError(
            "There are no features: no 'features' vector and no numeric column beside the label and the "
            "id. Name them in features_col or categorical_cols."
        )
    if (count := len(numeric) + len(categorical)) > limits.MAX_FEATURES:
        raise ResampleError(
            f"The table has {count:,} features, and the limit is {limits.MAX_FEATURES:,}. Use fewer, or give "
            "a column with many categories in categorical_cols instead of one-hot encoding it."
        )
    for col in numeric:
        if not col.can_be_measured:
            raise ResampleError(
                f"The feature {col} is not a number, a date, a timestamp, an array of numbers or a pyspark.ml vector. "
                "Cast it, or name it in categorical_cols if it is a category."
            )
    for col in categorical:
        if not (col.is_list or isinstance(col.type, _CATEGORY_TYPES)):
            raise ResampleError(f"The category {col} must be a string, boolean, number or date. Cast it first.")
