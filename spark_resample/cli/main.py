"""The entry point: progress while it runs, a report at the end, and one line for a failure."""

import io
import logging
import re
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from spark_resample.cli.flags import parse_flags
from spark_resample.cli.job import Job, Settings
from spark_resample.errors import ResampleError, ResampleWarning

# PySpark 4 prints each failed query again through these, as JSON with a stack trace.
_SPARK_LOGGERS = ("DataFrameQueryContextLogger", "SQLQueryContextLogger", "py4j")


def main(words: Sequence[str] | None = None) -> None:
    """Exits with 2 for a mistake in the command or the table, and with 1 if Spark fails."""
    words = sys.argv[1:] if words is None else words
    verbose = "--verbose" in words
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A class name that the terminal can't encode must not fail a finished run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, texts = parse_flags(words)
        verbose = Settings.parse(texts).verbose
        # Imported here, so that a missing PySpark is reported like any other mistake.
        from spark_resample.cli.comparing import run_comparison
        from spark_resample.cli.resampling import run_job

        with _progress(verbose):
            print(run_comparison(texts) if command == "compare" else run_job(Job.parse(texts)))
    except KeyboardInterrupt:
        print("error: Interrupted.", file=sys.stderr)
        sys.exit(130)
    except Exception as failure:
        if verbose:
            raise
        is_mistake = isinstance(failure, ResampleError | ImportError)
        print(f"error: {' '.join((str(failure) if is_mistake else _cause(failure)).split())}", file=sys.stderr)
        sys.exit(2 if is_mistake else 1)


def _cause(failure: Exception) -> str:
    """The deepest message in a Java or worker trace."""
    text = str(failure)
    causes = re.findall(r"(?:Exception|Error): (\S.*)", text)
    message = causes[-1] if causes else text.strip().partition("\n")[0] or type(failure).__name__
    # The deepest message is often Parquet's own, which doesn't know the file.
    file = re.search(r"(?:reading file|footer for file:) (?:\w*FileStatus\{path=)?(\w+:/.*?)(?:;|\.?\s|\.?$)", text)
    # Nor does a store's own message say which of the job's places it means.
    place = re.search(r"Exception: `?(\w+://[^\s']*[^\s':])", text)
    named = f"{file[1]} can't be read: " if file else f"{place[1]}: " if place and place[1] not in message else ""
    return f"{named}{message[:600]} (--verbose shows the whole trace)"


@contextmanager
def _progress(verbose: bool) -> Iterator[None]:
    start = time.time()

    class Elapsed(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            mark = "note: " if record.levelno >= logging.WARNING else ""
            return f"[{record.created - start:6.1f} s] {mark}{record.getMessage()}"

    handler, log = logging.StreamHandler(sys.stderr), logging.getLogger("spark_resample")
    handler.setFormatter(Elapsed())
    level = log.level
    log.addHandler(handler)
    # Without a handler at the root, py4j adds one to print the trace of an interrupt.
    logging.root.addHandler(silent := logging.NullHandler())
    log.setLevel(logging.INFO)
    with warnings.catch_warnings():
        # Ours are in the report.
        warnings.simplefilter("ignore", ResampleWarning if verbose else Warning)
        if not verbose:
            _silence_spark()
        try:
            yield
        finally:
            logging.root.removeHandler(silent)
            log.removeHandler(handler)
            log.setLevel(level)


def _silence_spark() -> None:
    import pyspark

    for name in _SPARK_LOGGERS:
        # PySpark expects to have made these loggers itself.
        maker = getattr(getattr(pyspark, "logger", None), "PySparkLogger", logging)
        maker.getLogger(name).setLevel(logging.CRITICAL + 1)
