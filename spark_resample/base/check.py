"""Checks for arguments. A check takes a value, and gives it in its plain form or raises `UnfitError`."""

import math
import re
from collections.abc import Callable, Iterator, KeysView, Mapping, Sequence, ValuesView
from itertools import islice
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
from pyspark.ml import Estimator

from spark_resample._kernels import limits
from spark_resample._kernels.hashing.options import LSH
from spark_resample.errors import ResampleError

T = TypeVar("T")
S = TypeVar("S", bound=str)

STRATEGIES = ("auto", "minority", "majority", "not minority", "not majority", "all")

_MAX_YIELDED = 100_000  # far more than any argument holds, so an iterator that gets there is endless


class UnfitError(Exception):
    """Raised by a check, with what the value must be, as in ``UnfitError("an odd number")``."""


def checked(name: str, value: Any, check: Callable[[Any], T]) -> T:
    try:
        return check(_plain(value))
    except UnfitError as requirement:
        raise ResampleError(f"{name} must be {requirement}, not {value!r}.") from None


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def as_list(value: Any) -> list[Any] | None:
    """The items of any ordered, one-dimensional collection, as plain Python values; else None.

    Text, a mapping and a set give None: a set's order, and so the result, would change from run to run.
    """
    if isinstance(value, Iterator):
        items = list(islice(value, _MAX_YIELDED))
        # An empty iterator is most likely one that an earlier use has spent.
        if not 0 < len(items) < _MAX_YIELDED:
            return None
    elif hasattr(type(value), "tolist") and getattr(value, "ndim", 1) == 1:
        items = value.tolist()
    elif isinstance(value, Sequence | KeysView | ValuesView) and not isinstance(value, str | bytes | bytearray):
        items = list(value)
    else:
        return None
    return [_plain(item) for item in items]


def optional(check: Callable[[Any], T]) -> Callable[[Any], T | None]:
    """None, or what the other check takes."""
    return lambda value: None if value is None else check(value)


def one_of(*options: S) -> Callable[[Any], S]:
    """One of these strings."""

    def check(value: Any) -> Any:
        if not isinstance(value, str) or value not in options:
            raise UnfitError(f"one of {', '.join(map(repr, options))}")
        return value

    return check


def whole(low: int, high: float = math.inf) -> Callable[[Any], int]:
    """A whole number within these bounds."""

    def check(value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
            limit = f"from {low} to the limit of {high:,}" if high < math.inf else f"of at least {low}"
            raise UnfitError(f"a whole number {limit}")
        return int(value)

    return check


def number(low: float, high: float = math.inf, *, above: bool = False) -> Callable[[Any], float]:
    """A number within these bounds. With `above`, it can't be the lower one."""

    def check(value: Any) -> float:
        is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
        if not is_number or not low <= value <= high or (above and value == low):
            upper = f" and at most {high:g}" if high < math.inf else ""
            raise UnfitError(f"a number {'above' if above else 'of at least'} {low:g}{upper}")
        return float(value)

    return check


neighbor_count = whole(1, limits.MAX_NEIGHBORS)


def _numbers(value: Any, count: int | None = None) -> tuple[float, ...]:
    """Empty unless the value is numbers, none negative, and this many if a count is given."""
    items = as_list(value) or []
    try:
        return tuple(map(number(0), items)) if count in (None, len(items)) else ()
    except UnfitError:
        return ()


def bounds(value: Any) -> tuple[float, float]:
    if not (found := _numbers(value, 2)) or not 0 < found[0] <= found[1]:
        raise UnfitError("two numbers above 0, the lower first")
    return found[0], found[1]


def three_weights(value: Any) -> tuple[float, float, float]:
    if not any(found := _numbers(value, 3)):
        raise UnfitError("three numbers of at least 0, not all 0")
    return found[0], found[1], found[2]


def classifier_with(*methods: str, example: str) -> Callable[[Any], Any]:
    """A scikit-learn classifier that has any of these methods. The error names the `example`."""

    def check(value: Any) -> Any:
        is_estimator = hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)
        if not is_estimator or not any(hasattr(value, method) for method in methods):
            raise UnfitError(f"a scikit-learn classifier with {' or '.join(methods)}, such as {example}")
        return value

    return check


def spark_classifier(value: Any) -> Any:
    if not isinstance(value, Estimator) or not all(
        map(value.hasParam, ("featuresCol", "labelCol", "rawPredictionCol"))
    ):
        raise UnfitError("a pyspark.ml classifier, such as DecisionTreeClassifier(maxDepth=3)")
    return value


def thresholds(value: Any) -> list[float]:
    found = _numbers(value)
    if len(found) < 2 or not all(found):
        raise UnfitError("a list with a number above 0 for each class")
    return list(found)


def part_weights(value: Any) -> list[float]:
    if not 2 <= len(found := _numbers(value)) <= limits.MAX_FOLDS or not any(found):
        raise UnfitError(f"a list of 2 to {limits.MAX_FOLDS} numbers of at least 0, not all 0")
    return list(found)


def auto_or(check: Callable[[Any], float]) -> Callable[[Any], Any]:
    """The string auto, or what the other check takes."""

    def either(value: Any) -> Any:
        try:
            return value if isinstance(value, str) and value == "auto" else check(value)
        except UnfitError as requirement:
            raise UnfitError(f"'auto' or {requirement}") from None

    return either


def number_by_class(value: Any) -> float | dict[Any, float]:
    try:
        if isinstance(value, Mapping):
            return {_plain(label): number(0)(_plain(amount)) for label, amount in value.items()}
        return number(0)(value)
    except UnfitError:
        raise UnfitError("a number of at least 0, or a dict of them by class") from None


def function(value: Any) -> Callable[..., Any]:
    """Anything that can be called."""
    if not callable(value):
        raise UnfitError("a function")
    return value


def keyword_arguments(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(name, str) for name in value):
        raise UnfitError("a dict of arguments by name")
    return dict(value)


def flag(value: Any) -> bool:
    """True or False."""
    if not isinstance(value, bool):
        raise UnfitError("True or False")
    return value


def provenance(value: Any) -> bool | Literal["full"]:
    if not isinstance(value, bool) and not (isinstance(value, str) and value == "full"):
        raise UnfitError("True or False, or 'full'")
    return value  # type: ignore[return-value]  # mypy does not narrow a str by `==`


def column(value: Any) -> str:
    """A column's name."""
    if not isinstance(value, str) or not value:
        raise UnfitError("a column name")
    return value


def class_column(value: Any) -> str:
    if len(as_list(value) or ()) > 1:
        raise UnfitError("a column name (for several labels, use MLSMOTE)")
    return column(value)


def label_columns(value: Any) -> str | list[str]:
    if not (names := columns(value)):
        raise UnfitError("a column name or a list of them")
    return names


def relevance_points(value: Any) -> dict[float, float]:
    points = value.items() if isinstance(value, Mapping) and 2 <= len(value) <= limits.MAX_BINS else ()
    try:
        is_value, is_height = number(-limits.MAX_MAGNITUDE, limits.MAX_MAGNITUDE), number(0, 1)
        found = {is_value(_plain(at)): is_height(_plain(height)) for at, height in points}
    except UnfitError:
        found = {}
    if len(set(found.values())) < 2:
        raise UnfitError(
            f"a dict of 2 to {limits.MAX_BINS} values of the label, each with its relevance from 0 to 1, and those not "
            "all equal, such as {20: 0, 50: 1}"
        )
    return dict(sorted(found.items()))


def columns(value: Any) -> str | list[str]:
    """A column's name, or a list of them."""
    if isinstance(value, str) and value:
        return value
    names = as_list(value)
    if names is None or not all(isinstance(name, str) for name in names):
        raise UnfitError("a column name or a list of them")
    return names


def search_method(value: Any) -> Literal["auto", "exact", "lsh"] | LSH:
    if not isinstance(value, LSH) and not (isinstance(value, str) and value in ("auto", "exact", "lsh")):
        raise UnfitError("'auto', 'exact', 'lsh' or an LSH(...)")
    return value  # type: ignore[return-value]  # mypy does not narrow a str by `in`


def staging_place(value: Any) -> str:
    if isinstance(value, PathLike):
        value = fspath(value) if "/" in fspath(value) else f"./{fspath(value)}"
    name = r"(\w+|`[^`/]+`)"
    if not isinstance(value, str) or not ("/" in value or re.fullmatch(rf"{name}(\.{name})*", value)):
        raise UnfitError("'auto', 'cache', 'none', a path with a '/' in it, or a schema such as 'main.scratch'")
    return value


def final_counts(value: Any) -> dict[Any, int]:
    if isinstance(value, pd.Series) and value.index.is_unique:
        value = value.to_dict()
    if not isinstance(value, Mapping) or not value:
        raise UnfitError("a dict of final counts by class")
    return {_plain(label): whole(0)(count) for label, count in value.items()}


def counts_strategy(barred: str) -> Callable[[Any], Any]:
    """For samplers that reach a count. One of imbalanced-learn's strings makes no sense for each."""
    names = [name for name in STRATEGIES if name != barred]

    def check(value: Any) -> Any:
        if callable(value):
            return value
        try:
            if isinstance(value, Mapping | pd.Series):
                return final_counts(value)
            return one_of(*names)(value) if isinstance(value, str) else number(0, 1, above=True)(value)
        except UnfitError:
            raise UnfitError(
                f"one of {', '.join(map(repr, names))}, a minority/majority ratio above 0 and at most 1, "
                "a dict of final counts by class, or a function that gives one"
            ) from None

    return check


def _holds_counts(value: Any) -> bool:
    """Whether it is a Series of numbers by class, as from ``value_counts()``, rather than a column's values."""
    if not isinstance(value, pd.Series) or value.dtype.kind not in "iuf":
        return False
    if value.name == "count" or value.index.dtype.kind not in "iu":
        return True
    return value.name is None and not isinstance(value.index, pd.RangeIndex)


def classes_strategy(value: Any) -> Any:
    """For cleaners, which can be told where to clean but not how much."""
    labels = None if _holds_counts(value) else as_list(value)
    if labels and all(isinstance(label, int | float | str) for label in labels):
        return labels
    if not isinstance(value, str) or value not in STRATEGIES:
        raise UnfitError(f"one of {', '.join(map(repr, STRATEGIES))} or a list of classes (a cleaner reaches no count)")
    return value
