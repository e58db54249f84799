"""Samplers by their command-line names, and their arguments from text."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import yaml

import spark_resample
from spark_resample.errors import ResampleError, closest

if TYPE_CHECKING:
    from spark_resample.base import Argument, Sampler

ENTRY_POINTS = "spark_resample.samplers"

_BUILT_IN = {
    "smote": "SMOTE",
    "borderline-smote": "BorderlineSMOTE",
    "adasyn": "ADASYN",
    "bn-smote": "BNSMOTE",
    "kmeans-smote": "KMeansSMOTE",
    "svm-smote": "SVMSMOTE",
    "smoten": "SMOTEN",
    "smogn": "SMOGN",
    "mlsmote": "MLSMOTE",
    "random-over": "RandomOverSampler",
    "random-under": "RandomUnderSampler",
    "importance": "ImportanceUnderSampler",
    "sbc": "SBC",
    "aco": "ACOSampling",
    "near-miss": "NearMiss",
    "cluster-centroids": "ClusterCentroids",
    "iht": "InstanceHardnessThreshold",
    "tomek": "TomekLinks",
    "oss": "OneSidedSelection",
    "enn": "EditedNearestNeighbours",
    "repeated-enn": "RepeatedEditedNearestNeighbours",
    "all-knn": "AllKNN",
    "ncl": "NeighbourhoodCleaningRule",
    "cnn": "CondensedNearestNeighbour",
    "ipf": "IterativePartitioningFilter",
    "smote-tomek": "SMOTETomek",
    "smote-enn": "SMOTEENN",
    "smote-ipf": "SMOTEIPF",
    "function": "FunctionSampler",
}

_OF_THE_COMMAND = ("help", "job", "command", "method", "steps", "var", "allow_functions", "full_provenance")

UNSET = ("", "~", "null")

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def methods() -> dict[str, type[Sampler]]:
    """Ours, and those of other installed packages. One that can't be loaded fails only a job that names it."""
    return {name: kind for name, kind in _registered().items() if not isinstance(kind, ResampleError)}


def sampler_class(method: str) -> type[Sampler]:
    refuse_broken(method)
    if _spelt(method) not in methods():
        raise ResampleError(f"There is no method {method!r}. The closest are {closest(method, methods())}.")
    return methods()[_spelt(method)]


def refuse_broken(method: str) -> None:
    if isinstance(failure := _registered().get(_spelt(method)), ResampleError):
        raise failure


@cache
def _registered() -> dict[str, Any]:
    found = {method: getattr(spark_resample, name) for method, name in _BUILT_IN.items()}
    for entry in entry_points(group=ENTRY_POINTS):
        if (method := _spelt(entry.name)) in (*_BUILT_IN, "run", "compare"):
            continue
        kind = _loaded(entry)
        if found.setdefault(method, kind) is not kind:
            found[method] = ResampleError(
                f"Several installed packages offer the method {method!r}. Uninstall all but one."
            )
    return found


def _loaded(entry: EntryPoint) -> Any:
    from spark_resample.base import Sampler  # the command starts without PySpark
    from spark_resample.cli.job import SETTINGS

    try:
        kind = entry.load()
    except Exception as failure:  # it is another package's code
        return ResampleError(
            f"The method {entry.name!r} can't be loaded from {entry.value}: {failure!r}. Mend that package."
        )
    if not (isinstance(kind, type) and issubclass(kind, Sampler)):
        return ResampleError(
            f"The method {entry.name!r} is {entry.value}, which is no sampler's class. Mend that package."
        )
    for name in arguments_of(kind).keys() & {*SETTINGS, *_OF_THE_COMMAND}:
        return ResampleError(f"The method {entry.name!r} has an argument {name!r}, as the command does. Rename it.")
    return kind


def _spelt(method: str) -> str:
    return method.lower().replace("_", "-")


@cache
def arguments_of(kind: type[Sampler]) -> Mapping[str, Argument[Any]]:
    """By their names in lower case, as flags and job files have them."""
    return {name.lower(): argument for name, argument in kind.declared_arguments().items()}


def methods_taking(name: str) -> list[str]:
    return [method for method, kind in methods().items() if name in arguments_of(kind)]


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def build_sampler(method: str, texts: Mapping[str, Any]) -> Sampler:
    """`texts` holds strings, and lists and dicts of them, from flags or from a job file."""
    kind = sampler_class(method)
    known = arguments_of(kind)
    values = {}
    for name, text in texts.items():
        if name not in known:
            raise ResampleError(f"{method} has no argument {name!r}. The closest are {closest(name, known)}.")
        is_unset = text in UNSET and known[name].default is None
        if not is_unset:
            values[known[name].name] = _PARSERS.get(name, _by_type(known[name].type))(text)
    return kind(**values)


def scalar(text: Any) -> Any:
    """A number if the text is one. Anything else goes on as it is, for the argument's check to refuse."""
    if isinstance(text, str):
        for convert in (int, float):
            try:
                return convert(text)
            except ValueError:
                continue
    return text


def boolean(text: Any) -> Any:
    return _BOOLEANS.get(text.lower(), text) if isinstance(text, str) else text


def names(text: Any) -> Any:
    return [name.strip() for name in text.split(",") if name.strip()] if isinstance(text, str) else text


def _inline(text: Any) -> Any:
    """A flag can hold what a job file would: ``{a: 1}`` or ``[a, b]``."""
    if not (isinstance(text, str) and text.lstrip().startswith(("{", "["))):
        return text
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        raise ResampleError(f"{text!r} is not of the form {{name: value, ...}} or [value, ...].") from None


def _choice(text: Any) -> Any:
    return text.lower() if isinstance(text, str) else text


def _by_type(kind: Any) -> Callable[[Any], Any]:
    annotation = inspect.formatannotation(kind)
    if kind is bool:
        return boolean
    if "Sequence[str]" in annotation or "list[str]" in annotation:
        return lambda text: names(_inline(text))
    if re.search(r"tuple|Sequence|list", annotation):
        return lambda text: [scalar(item) for item in names(_inline(text))]
    if "Literal" in annotation:
        return lambda text: scalar(_choice(text))
    return scalar if re.search(r"\b(int|float|Any)\b", annotation) else lambda text: text


def _strategy(text: Any) -> Any:
    value = _inline(text)
    if isinstance(value, dict):
        return {label: scalar(count) for label, count in value.items()}
    return scalar(re.sub("not[-_]", "not ", value.lower())) if isinstance(value, str) else value


def _relevance(text: Any) -> Any:
    points = _inline(text)
    return {scalar(value): scalar(height) for value, height in points.items()} if isinstance(points, dict) else points


def _neighbors(text: Any) -> Any:
    value = _inline(text)
    if not isinstance(value, dict):
        return _choice(value)
    known = inspect.signature(spark_resample.LSH).parameters
    for name in value.keys() - known:
        raise ResampleError(f"neighbors has no setting {name!r}. It has {closest(name, known)}.")
    return spark_resample.LSH(**{name: scalar(_choice(item)) for name, item in value.items()})


def _estimator_settings(text: Any) -> tuple[str, dict[str, Any]]:
    """``SVC``, or ``{name: SVC, C: 2}``: a class name and its arguments."""
    value = _inline(text)
    settings = dict(value) if isinstance(value, dict) else {"name": value}
    name = settings.pop("name", None)
    if not isinstance(name, str):
        raise ResampleError(f"A classifier needs a class name, as in {{name: SomeClassifier, ...}}, not {text!r}.")
    return name, _plain_values(settings)


def _plain_values(texts: Any) -> Any:
    if not isinstance(texts, dict):
        return texts
    plain = {"true": True, "false": False, "none": None, "null": None}
    return {key: plain.get(str(item).lower(), scalar(item)) for key, item in texts.items()}


def _function(text: Any) -> Any:
    try:
        return resolve_name(text) if isinstance(text, str) else text
    except (ValueError, ImportError, AttributeError) as failure:
        raise ResampleError(
            f"func must be a function's module:name, and {text!r} can't be imported: {failure}. Put its folder on "
            "PYTHONPATH, or give its file to spark-submit's --py-files."
        ) from None


def make_estimator(text: Any, known: Mapping[str, Any], source: str) -> Callable[[], Any]:
    """Checked now but made later, because Spark's classifiers need a session."""
    name, settings = _estimator_settings(text)
    kind = next((kind for own, kind in known.items() if own.lower() == name.lower()), None)
    if kind is None:
        raise ResampleError(f"{source} has no classifier {name!r}. The closest are {closest(name, known)}.")
    takes = inspect.signature(kind).parameters
    for key in settings.keys() - takes:
        raise ResampleError(f"{kind.__name__} has no argument {key!r}. The closest are {closest(key, takes)}.")
    return partial(kind, **settings)


def _sklearn_estimator(text: Any) -> Any:
    from sklearn.utils import all_estimators

    return make_estimator(text, dict(all_estimators("classifier")), "scikit-learn")()


_PARSERS: dict[str, Callable[[Any], Any]] = {
    "sampling_strategy": _strategy,
    "id_col": _inline,  # a comma is part of one name, and a composite key is [a, b]
    "provenance": lambda text: _choice(boolean(text)),
    "neighbors": _neighbors,
    "estimator": _sklearn_estimator,
    "svm_estimator": _sklearn_estimator,
    "shrinkage": _strategy,
    "relevance": _relevance,
    "func": _function,
    "kw_args": lambda text: _plain_values(_inline(text)),
}
