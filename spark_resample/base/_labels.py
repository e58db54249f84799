"""Labels from which no target should follow unasked: a measurement, or a class that is a slip of the pen."""

from collections.abc import Sequence

import numpy as np

from spark_resample._engine.reading.census import IF_CONTINUOUS, Label
from spark_resample._kernels import limits
from spark_resample.errors import ResampleError

_FEWEST_MEASURED_VALUES = 20
_LOWEST_HILL = 50  # in rows; a lower one could be chance


def refuse_measurement(labels: Sequence[Label], counts: Sequence[int], remedy: str) -> None:
    if len(labels) >= _FEWEST_MEASURED_VALUES and not isinstance(labels[0], str) and _is_one_hill(counts):
        raise ResampleError(
            f"The label looks like a measurement, and not like classes: it has {len(labels):,} values from {labels[0]} "
            f"to {labels[-1]}, which get rarer on both sides of {labels[int(np.argmax(counts))]}. Set label_col to "
            f"the class column. {IF_CONTINUOUS} If these are classes, {remedy}."
        )


def refuse_stray(
    labels: Sequence[Label], counts: Sequence[int], deciding: Sequence[int], harm: str, remedy: str
) -> None:
    """Of two classes, one is the minority however small it is."""
    strays = [label for label in deciding if counts[label] <= limits.STRAY_ROWS]
    if strays and np.count_nonzero(counts) > 2:
        rows, others = counts[strays[0]], sum(0 < count <= limits.STRAY_ROWS for count in counts) - 1
        like_it = f" So few rows are also all of {others:,} more: if the label is a measurement, use SMOGN."
        raise ResampleError(
            f"Class {labels[strays[0]]!r} has only {rows} row{'s' * (rows > 1)}, so it may be a mistake, and {harm}. "
            f"Mend or filter out such rows, or {remedy}.{like_it * (others > 0 and not isinstance(labels[0], str))}"
        )


def _is_one_hill(counts: Sequence[int]) -> bool:
    """Codes lie in no order of their sizes, or fall from the first as StringIndexer's do."""
    rows = np.array(counts, dtype=float)
    top, peak = int(rows.argmax()), rows.max()
    if peak < _LOWEST_HILL or 4 * max(rows[0], rows[-1]) > peak or 2 * min(rows[top - 1], rows[top + 1]) < peak:
        return False
    beyond_chance = np.maximum(np.abs(np.diff(rows)) - np.sqrt(rows[1:] + rows[:-1]), 0)
    return bool(beyond_chance.sum() <= 3 * peak)  # to climb one hill and leave it makes twice its height
