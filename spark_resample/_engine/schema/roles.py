"""Gives each column its role from a sampler's arguments, and refuses those that contradict the table or each other."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyspark.sql import types as T

from spark_resample._engine.schema.columns import (
    IS_ADDED,
    IS_SYNTHETIC,
    PROVENANCE,
    STEP,
    Col,
    ColumnRequest,
    Columns,
    NewColumn,
    id_type,
)
from spark_resample._engine.schema.names import Names
from spark_resample._kernels import limits
from spark_resample.errors import ResampleError

_LABEL_TYPES = (T.NumericType, T.StringType, T.BooleanType)
_CATEGORY_TYPES = (*_LABEL_TYPES, T.DateType)
_GROUP_TYPES = (*_CATEGORY_TYPES, T.TimestampType, T.TimestampNTZType)


def resolve_columns(schema: T.StructType, request: ColumnRequest, case_sensitive: bool) -> Columns:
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
    columns = Columns(names.columns, labels, key, (), (), provenance, weight, groups, request)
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
