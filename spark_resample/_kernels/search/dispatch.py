"""Which kernel runs a search. They differ only in how they rule pairs out, so both give the same bits.

Compiling costs each process about a second, and nobody knows how much work is still to come. So, as
one rents skis until the rent would have bought them, a process stays with NumPy until its searches,
with the one at hand, would have paid for the compiler.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from spark_resample._kernels.distance.metric import Space
from spark_resample._kernels.rows.arrays import Floats, Ints
from spark_resample._kernels.search import usage
from spark_resample._kernels.search.numpy_scan import NumpyScan
from spark_resample._kernels.search.sparse_scan import SparseScan
from spark_resample.errors import ResampleError

# Measured on one core. Only their ratios matter, and those vary little between machines.
_COMPILE_SECONDS = 1.2
_SECONDS_PER_PAIR = 1.5e-9
_SECONDS_PER_PRODUCT = 2.5e-11
_SECONDS_PER_VALUE = 5e-9
_SECONDS_PER_NEIGHBOR = 2e-7
_SECONDS_PER_VISIT = 6e-5


class Scan(Protocol):
    """One search under way."""

    def compare(self, rows: Ints, members: Ints) -> None:
        """Let these queries meet these distinct pool rows."""

    def finish(self) -> tuple[Ints, Floats]:
        """Each query's k best pool indices and their distances, padded with -1 and inf."""


Kernel = Callable[[Space, Space, int, Floats], Scan]


class Chooser:
    """A process's account of its work in NumPy, and the compiled kernel once it has one."""

    def __init__(self) -> None:
        self.numpy_seconds = 0.0
        self.compiled: Kernel | None = None
        self.failure: Exception | None = None

    def choose(self, seconds: float) -> Kernel:
        """The kernel for a search that would take NumPy this long."""
        forced = usage.forced()
        if forced == "numba" or (not forced and self.numpy_seconds + seconds > _COMPILE_SECONDS):
            self.compile()
        if forced != "numpy" and self.compiled is not None:
            usage.record("numba")
            return self.compiled
        if forced == "numba":
            raise ResampleError(
                f"{usage.KERNEL_VARIABLE} is 'numba', but that kernel failed to load: {self.failure!r}. "
                "Install 'spark-resample[fast]' on the driver and the workers, or unset the variable."
            ) from self.failure
        self.numpy_seconds += seconds
        usage.record("numpy")
        return NumpyScan

    def compile(self) -> None:
        if self.compiled is None and self.failure is None:
            try:
                from spark_resample._kernels.search.compiled_scan import CompiledScan
            except Exception as failure:  # numba and LLVM raise many kinds, and NumPy can serve after any
                self.failure = failure
            else:
                self.compiled = CompiledScan


_chooser = Chooser()


def foresee(multiplications: float) -> None:
    """Say how much work is coming, so that a process that will compile anyway doesn't rent first."""
    if not usage.forced() and multiplications * (_SECONDS_PER_PRODUCT + _SECONDS_PER_PAIR / 32) > _COMPILE_SECONDS:
        _chooser.compile()


def start_scan(queries: Space, pool: Space, k: int, bound: Floats, visits: Sequence[tuple[Ints, Ints]]) -> Scan:
    if queries.sparse is not None:  # compiling their product makes no job quicker
        usage.record("numpy")
        return SparseScan(queries, pool, k, bound)
    width = queries.coordinates.shape[1] + queries.codes.shape[1]
    pairs = sum(len(rows) * len(members) for rows, members in visits)
    rows_read = sum(len(rows) + len(members) for rows, members in visits)
    seconds = _numpy_seconds(pairs, rows_read, min(len(queries) * k, pairs), width) + len(visits) * _SECONDS_PER_VISIT
    return _chooser.choose(seconds)(queries, pool, k, bound)


def _numpy_seconds(pairs: int, rows_read: int, neighbors: int, width: int) -> float:
    return (
        pairs * (_SECONDS_PER_PAIR + width * _SECONDS_PER_PRODUCT)
        + rows_read * width * _SECONDS_PER_VALUE
        + neighbors * _SECONDS_PER_NEIGHBOR
    )
