"""Sparing a Python worker two chores that Spark gives it for every task, and that take longer than many a task."""

import gc
import re
import sys

_SPARKS_OWN = re.compile(r"(pyspark\.zip|py4j-[^/]*\.zip|spark-core[^/]*\.jar)($|[/\\])")

_frozen_modules = 0


def lighten_next_task() -> None:
    global _frozen_modules
    # Before a task, each archive is listed anew for every package that was imported from it. Spark's never change.
    for path in list(filter(_SPARKS_OWN.search, map(str, sys.path_importer_cache))):
        del sys.path_importer_cache[path]
    # After a task, the garbage collector goes through every object, and nearly all belong to modules.
    if len(sys.modules) > _frozen_modules:
        _frozen_modules = len(sys.modules)
        gc.freeze()
