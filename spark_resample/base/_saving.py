"""Samplers as JSON, in the ``metadata`` folder of Spark ML's own layout."""

import inspect
import json
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

import numpy as np
from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReader, MLReader, MLWritable, MLWriter
from pyspark.sql import SparkSession

import spark_resample
from spark_resample._engine.platform.session import delete_folder, is_connect
from spark_resample._engine.schema.columns import EVERY_NUMBER, NewColumn
from spark_resample._kernels.hashing.options import LSH
from spark_resample.base._constructor import arguments_of
from spark_resample.base._params import HasArguments
from spark_resample.errors import ResampleError

# 2 added a pipeline's correct_prior. 3 added its calibration, an ensemble's classes and users' own samplers, and
# has other defaults.
FORMAT_VERSION = 3

_DEFAULTS_BEFORE_3 = {"features_col": EVERY_NUMBER, "scaling": "none", "new_categories": "vote"}

_OF_PARAMS = ("uid", "_paramMap", "_defaultParamMap", "_params")

_allowed: dict[str, Callable[..., Any]] = {}


class MetadataWriter(MLWriter):
    """It records the class by its public name, so modules can move. Each of the `parts` saves itself in a folder."""

    def __init__(self, instance: Params, content: Mapping[str, Any], parts: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        # What can't be saved is found here, before anything is overwritten.
        for part in (parts or {}).values():
            if not isinstance(part, MLWritable):
                raise ResampleError(f"The stage {part!r} can't be saved. Make it MLWritable.")
        self._writers = {folder: part.write() for folder, part in (parts or {}).items()}
        kind = type(instance)
        self._metadata = {
            "class": f"{'spark_resample' if _is_public(kind) else kind.__module__}.{kind.__name__}",
            "format_version": FORMAT_VERSION,
            "uid": instance.uid,
            "paramMap": {},
            "defaultParamMap": {},
            **content,
        }

    def _handleOverwrite(self, path: str) -> None:  # noqa: N802
        delete_folder(self.sparkSession, path)

    def saveImpl(self, path: str) -> None:  # noqa: N802
        spark = self.sparkSession
        text = json.dumps(self._metadata | {"timestamp": int(time.time() * 1000), "sparkVersion": spark.version})
        spark.createDataFrame([(text,)], "value string").coalesce(1).write.text(f"{path}/metadata")
        for folder, writer in self._writers.items():
            writer.save(f"{path}/{folder}")


class SamplerReader(MLReader[Any]):
    def load(self, path: str) -> Any:
        return decode(read_metadata(self.sparkSession, path, "sampler")["sampler"])


def read_metadata(spark: SparkSession, path: str, needed: str) -> dict[str, Any]:
    metadata = json.loads(spark.read.text(f"{path}/metadata").head(1)[0][0])
    if needed not in metadata:
        raise ResampleError(f"{path} holds a {metadata['class']}. Load it with that class.")
    if metadata["format_version"] > FORMAT_VERSION:
        raise ResampleError(f"{path} has format {metadata['format_version']}. Upgrade spark-resample to load it.")
    return metadata


def load_stage(spark: SparkSession, path: str) -> Any:
    """Whichever estimator, model or transformer was saved there."""
    reader: Any = DefaultParamsReader
    return reader.loadParamsInstance(path, spark if is_connect(spark) else spark.sparkContext)


def allow(function: Callable[..., Any]) -> None:
    """A sampler's class is allowed by being defined, which takes an import of the user's own."""
    _allowed[_name_of(function)] = function


def _name_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__}:{getattr(function, '__qualname__', '')}"


def _is_public(kind: type) -> bool:
    return kind.__module__.startswith("spark_resample.") and getattr(spark_resample, kind.__name__, None) is kind


def _importable_name(function: Callable[..., Any]) -> str:
    name = _name_of(function)
    with suppress(ValueError, ImportError, AttributeError):
        if function.__module__ != "__main__" and resolve_name(name) is function:
            return name
    raise ResampleError(
        f"{function!r} can't be saved, because it can't be imported by name. Define it with def at the top "
        "of a module, and not in a script or a notebook."
    )


def encode(value: Any) -> Any:
    """JSON for a sampler or an argument. Whatever JSON would change is an object with a ``type``."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, NewColumn):
        return {"type": "new column", "name": str(value)}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"type": "tuple", "items": encode(list(value))}
    if isinstance(value, Mapping):
        return {"type": "dict", "items": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, LSH):
        return {"type": "LSH", "arguments": asdict(value)}
    kind = type(value)
    if isinstance(value, HasArguments) and _name_of(kind) in _allowed:
        arguments = {name: encode(item) for name, item in value._arguments().items()}
        saved = {"type": "sampler", "class": kind.__name__, "uid": value.uid, "arguments": arguments}
        if _is_public(kind):
            return saved
        # A constructor of the user's may have kept other things.
        others = {
            name: item for name, item in vars(value).items() if not isinstance(item, Param) and name not in _OF_PARAMS
        }
        return saved | {"class": _name_of(kind), "attributes": encode(others)}
    if kind.__module__.startswith("sklearn.") and hasattr(value, "get_params"):
        arguments = {name: encode(item) for name, item in _changed(kind, value.get_params(deep=False)).items()}
        return {
            "type": "sklearn",
            "module": kind.__module__.partition("._")[0],
            "class": kind.__name__,
            "arguments": arguments,
        }
    if callable(value) and not hasattr(value, "get_params"):
        return {"type": "function", "name": _importable_name(value)}
    raise ResampleError(f"{value!r} can't be saved. Use plain values, samplers and scikit-learn's own classes.")


def decode(saved: Any) -> Any:
    if isinstance(saved, list):
        return [decode(item) for item in saved]
    if not isinstance(saved, dict):
        return saved
    if "items" in saved:
        return (tuple if saved["type"] == "tuple" else dict)(decode(saved["items"]))
    if saved["type"] == "new column":
        return NewColumn(saved["name"])
    if saved["type"] == "function":  # nothing is imported, since that would run code
        if saved["name"] not in _allowed:
            raise ResampleError(
                f"The saved sampler calls {saved['name']!r}. If you trust it, import that function and pass it to "
                "FunctionSampler.allow first."
            )
        return _allowed[saved["name"]]
    arguments = {name: decode(item) for name, item in saved["arguments"].items()}
    if saved["type"] == "LSH":
        return LSH(**arguments)
    if saved["type"] == "sampler":
        return _sampler(saved["class"], arguments, decode(saved.get("attributes")) or {})._resetUid(saved["uid"])
    kind = getattr(import_module(saved["module"]), saved["class"]) if saved["module"].startswith("sklearn.") else None
    if not isinstance(kind, type) or not hasattr(kind, "get_params"):
        raise ResampleError(f"The saved estimator {saved['module']}.{saved['class']} is not one of scikit-learn's.")
    return kind(**arguments)


def earlier_defaults(kind: type) -> dict[str, Any]:
    """The arguments with which it does what it did by default when formats 1 and 2 were written."""
    return {name: value for name, value in _DEFAULTS_BEFORE_3.items() if name in arguments_of(kind)}


def _sampler(name: str, arguments: Mapping[str, Any], attributes: Mapping[str, Any]) -> HasArguments:
    """Past any constructor of the user's, which may take other things than the arguments."""
    kind = _allowed.get(name) if ":" in name else getattr(spark_resample, name, None)
    if not (isinstance(kind, type) and issubclass(kind, HasArguments)):
        raise ResampleError(f"The saved sampler is a {name!r}. If you trust that class, import or define it first.")
    for attribute in (attribute for attribute in attributes if callable(getattr(kind, attribute, None))):
        raise ResampleError(f"The saved sampler would replace the method {attribute!r} of {name!r}, so it is refused.")
    declared, sampler = arguments_of(kind), object.__new__(kind)
    vars(sampler).update(attributes)
    if "exclude_cols" in declared and "exclude_cols" not in arguments:  # format 3 would have stored it
        arguments = earlier_defaults(kind) | {key: value for key, value in arguments.items() if value is not None}
    of_spark = {
        key: value
        for key, value in arguments.items()
        if isinstance(getattr(kind, key, None), Param) and key not in declared
    }
    changed = {
        key: value
        for key, value in arguments.items()
        if key not in declared or (type(value), repr(value)) != (type(default := declared[key].default), repr(default))
    }
    HasArguments.__init__(sampler, **{key: value for key, value in changed.items() if key not in of_spark})
    return sampler._set(**of_spark)


def _changed(kind: type, arguments: Mapping[str, Any]) -> dict[str, Any]:
    defaults = {name: repr(parameter.default) for name, parameter in inspect.signature(kind).parameters.items()}
    return {name: value for name, value in arguments.items() if repr(value) != defaults.get(name)}
