"""A failure in one line."""

import re

from spark_resample.errors import ResampleError


def is_mistake(failure: BaseException) -> bool:
    """Whether it lies in the command or the table, and not in Spark."""
    return isinstance(failure, ResampleError | ImportError)


def one_line(failure: BaseException) -> str:
    return " ".join((str(failure) if is_mistake(failure) else _cause(failure)).split())


def _cause(failure: BaseException) -> str:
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
