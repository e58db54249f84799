"""Which of the user's columns play which part.

Inside the library every column goes by a generated name (``c0``, ``c1``, ...), so no user's name
needs quoting or can clash with a working column.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as dataclass_field
from typing import Literal

from pyspark.ml.linalg import VectorUDT
from pyspark.sql import types as T

from spark_resample._engine.schema.quoting import sql_text, unquoted
from spark_resample._engine.schema.times import TIME_TYPES, as_number
from spark_resample.errors import ResampleError

PROVENANCE = IS_SYNTHETIC, SEED_ID, NEIGHBOR_ID, STEP = "is_synthetic", "seed_id", "neighbor_id", "step_to_neighbor"
IS_ADDED = "spark_resample_is_added"  # tells this run's new rows from an earlier one's, and never reaches the user
EVERY_NUMBER = "*"  # as features_col: the default features, with no guess at keys and codes

LabelKind = Literal["class", "number", "flags"]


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


def id_type(parts: Sequence[Col]) -> T.DataType:
    return parts[0].type if len(parts) == 1 else T.StructType([T.StructField(col.name, col.type) for col in parts])


def listed_names(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())
