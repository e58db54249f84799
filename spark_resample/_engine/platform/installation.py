"""That each worker has this very version of the package, and its libraries."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import spark_resample

Work = Callable[[Iterable[Any]], Iterator[Any]]

_LIBRARIES = ("numpy", "pandas", "pyarrow", "scipy", "sklearn", "threadpoolctl")


def checking_workers(work: Work) -> Work:
    """The same work for a task. Another version's code would run it without an error, and might give other rows."""
    in_order = (_Check(), work)  # a worker unpickles the check first
    return lambda batches: in_order[1](batches)


class _Check:
    def __reduce__(self) -> tuple[Any, ...]:
        # A local function is pickled with its code, so it runs where the package is missing.
        def check(version: str, libraries: tuple[str, ...]) -> None:
            from importlib import import_module
            from importlib.util import find_spec
            from socket import gethostname

            worker = f"The Python of the worker {gethostname()}"
            if lacking := [name for name in libraries if not find_spec(name)]:
                raise ImportError(
                    f"{worker} lacks {', '.join(lacking)}, which spark_resample needs. Install the wheel on every "
                    "worker, send an environment with --archives, or set PYSPARK_PYTHON to a Python that has them."
                )
            found = import_module("spark_resample").__version__ if find_spec("spark_resample") else None
            if found != version:
                has = f"spark_resample {found}" if found else "no spark_resample"
                raise ImportError(
                    f"{worker} has {has}, and the driver has {version}. Install the driver's version on every "
                    "worker, or send it with --py-files."
                )
            # Now, so that none of the task's own objects is there yet.
            import_module("spark_resample._engine.platform.overhead").lighten_next_task()

        return check, (spark_resample.__version__, _LIBRARIES)
