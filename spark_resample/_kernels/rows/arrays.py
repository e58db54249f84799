"""Array types, and the few index manipulations that every kernel needs."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Array = NDArray[Any]


_ROWS_PER_CALL = 256  # with fewer, a NumPy call for each column costs more than its additions


def row_sums(terms: Floats) -> Floats:
    """Each row's terms, added from left to right."""
    if len(terms) < _ROWS_PER_CALL and terms.size:
        return np.add.accumulate(terms, axis=1)[:, -1]
    sums = np.zeros(len(terms))
    for column in terms.T:
        sums += column
    return sums


def gather(matrix: Array, rows: Ints) -> Array:
    """A copy of these rows."""
    # `take` is several times faster than indexing, but first copies all of a strided or unaligned matrix.
    return matrix.take(rows, axis=0) if matrix.flags.c_contiguous and matrix.flags.aligned else matrix[rows]


def run_starts(ordered: Array) -> Mask:
    """True where a value differs from the one before it."""
    starts = np.ones(len(ordered), dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def distinct(values: Ints) -> Ints:
    """In rising order. From NumPy 2.3 on, `np.unique` hashes them, which takes many times as long as to sort."""
    ordered = np.sort(values)
    return ordered[run_starts(ordered)]


def place_in_run(starts: Mask) -> Ints:
    """Each element's position within its run, counted from zero."""
    positions = np.arange(len(starts))
    return positions - np.maximum.accumulate(np.where(starts, positions, 0))


def sums_before(values: Ints, starts: Mask) -> Ints:
    """For each value, the sum of those before it in its run. None is negative."""
    before = np.cumsum(values) - values
    return before - np.maximum.accumulate(np.where(starts, before, 0))


def sums_by(index: Ints, values: Ints, count: int) -> Ints:
    """The sum of the values at each index below `count`. It is exact up to 2**53."""
    return np.bincount(index, values, count).astype(np.int64)


def expand(counts: Ints) -> tuple[Ints, Ints]:
    """For counts (2, 0, 3): the owners (0, 0, 2, 2, 2) and the serials (0, 1, 0, 1, 2)."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def by_value(values: Array) -> Iterator[tuple[int, Ints]]:
    """Each distinct non-negative value, rising, with the positions that hold it, rising."""
    if len(values) and values[0] == values[-1] >= 0 and (values == values[0]).all():
        yield int(values[0]), np.arange(len(values))
        return
    positions = np.flatnonzero(values >= 0)
    if not len(positions):
        return
    present = values[positions]
    # NumPy sorts 16-bit integers by radix, several times faster than wider ones.
    order = np.argsort(present.astype(np.uint16) if present.max() < 1 << 16 else present, kind="stable")
    present, positions = present[order], positions[order]
    for start, stop in pairwise([*np.flatnonzero(run_starts(present)), len(present)]):
        yield int(present[start]), positions[start:stop]


def positions(ordered: Ints, values: Ints) -> Ints:
    """`np.searchsorted`, which misses the cache far less often if the values come in rising order."""
    order = np.argsort(values)
    found = np.empty(len(values), dtype=np.int64)
    found[order] = np.searchsorted(np.ascontiguousarray(ordered), values[order])
    return found


def weighted_slices(weights: Array, budget: float) -> Iterator[slice]:
    """Cover the items with slices of like weight, which passes the budget by less than one item's."""
    before = np.cumsum(weights) - weights
    total = max(float(weights.sum()), 1.0)
    firsts = np.flatnonzero(run_starts(before // (total / np.ceil(total / budget))))
    return (slice(*ends) for ends in pairwise([*firsts.tolist(), len(weights)]))


def slices(total: int, size: int) -> Iterator[slice]:
    """Cover `total` items with near-equal slices of at most `size`."""
    count = -(-total // max(size, 1))
    for index in range(count):
        yield slice(total * index // count, total * (index + 1) // count)
