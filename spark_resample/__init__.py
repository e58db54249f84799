"""Resampling for imbalanced tables on Apache Spark."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from spark_resample.errors import ResampleError as ResampleError
from spark_resample.errors import ResampleWarning as ResampleWarning

__version__ = "0.3.0"

if TYPE_CHECKING:
    from spark_resample._public import *
else:

    def __getattr__(name: str) -> Any:
        """Names load on first use: workers need only a few modules, and the command starts without PySpark."""
        if name == "__all__":
            return __dir__()
        # An import of a submodule asks for it here first.
        if name.startswith("_") or find_spec(f"{__name__}.{name}") or name not in __dir__():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}._public"), name)


def __dir__() -> list[str]:
    if find_spec("pyspark") is None:
        raise ImportError(
            "spark_resample needs PySpark. Install this package with its [spark] extra, or run "
            "`pip install pyspark`; for Databricks, `pip install databricks-connect` instead."
        )
    _check_pyarrow()
    return sorted(name for name in vars(import_module(f"{__name__}._public")) if not name.startswith("_"))


def _check_pyarrow() -> None:
    """pyarrow doesn't declare which NumPy it needs, so pip installs pairs that don't work."""
    try:
        import_module("pyarrow")
    except ImportError as failure:
        if "numpy" not in str(failure).lower():
            raise
        numpy = import_module("numpy").__version__
        wanted = "pyarrow>=14,<26" if numpy.startswith("1.") else "pyarrow>=16"
        raise ImportError(
            f"The installed pyarrow doesn't work with NumPy {numpy} ({failure}). "
            f'Run `pip install "{wanted}" "numpy=={numpy}"`, and give the executors the same.'
        ) from failure
