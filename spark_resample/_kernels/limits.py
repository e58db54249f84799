"""Stated limits, and the sizes that keep the driver and the workers within their memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

MAX_CLASSES = 1_000
MAX_LABELS = 1_000  # the 0/1 columns of one table
MAX_LISTED_LABELS = 5_000_000  # in all the distinct label sets of a split
MAX_BINS = 100  # of a continuous label, and the points of its relevance
MAX_FEATURES = 10_000
MAX_SPARSE_SLOTS = 1 << 30
MAX_NONZEROS = 100_000  # in one sparse vector
MAX_NEIGHBORS = 1_000
MAX_CLUSTERS = 2_000
MAX_CLUSTER_QUOTAS = 20_000  # clusters times the classes that are cut
MAX_GROUPED_CLUSTER_QUOTAS = 2_000_000  # that times the groups
MAX_STRATA = 500_000  # groups times classes or rare labels, and label sets times the parts of a split
MAX_CATEGORY_VALUES = 200_000  # pairs of a value and a class, in the value difference metric
MAX_MODELS = 2_000_000  # groups times the models of each
MAX_TARGET = 10**14  # the rows of a class
STRAY_ROWS = 2  # a class of so few rows is likely a mistake
# The squared distance between larger values would overflow a double.
MAX_MAGNITUDE = 1e150

MIB = 1 << 20

MAX_FOLDS = 100
MAX_CALIBRATED_CLASSES = 50  # each has a stage of its own
MAX_MEMBERS = 300  # the models of an ensemble, each a step in the plan that scores a table
MAX_SPLITS = 10_000
MAX_ANTS = 1_000
MAX_ITERATIONS = 10_000
MAX_COLONY_ROWS = 6_000  # an SVC's kernel matrices grow with the square of this
MAX_COLONY_BYTES = 160 * MIB

# The answer depends on these, because they decide which rows a model or a hash is fitted on.
SAMPLE_BYTES = 32 * MIB
TRIAL_BYTES = 256 * MIB  # of the true neighbours that calibrate a hash; where they would be more, the search is exact
CELL_ROWS = 2_000  # the pool rows in a cell, wherever there are enough queries to repay so many cells
TREE_VALUES = 1 << 24  # in the centres of a search's cell trees: 32 MiB on their way, and 128 MiB in a worker

HEAD_BYTES = 8 * MIB
CONNECT_COPY_BYTES = 12 * MIB  # there, a plan of at most 128 MiB holds each copy, and a chain repeats it four times
BATCH_ROW_BYTES = 8192  # an Arrow batch has 10,000 rows by default, and so about 80 MB
CHUNK_BYTES = 24 * MIB  # what a task works on at a time
TASK_WORK = 250_000_000_000  # multiplications in one task: a few seconds


@dataclass(frozen=True)
class Limits:
    """The sizes that a run is given. With lower ones, a small table takes the routes of a large one."""

    # These only decide where the work is done: the rows out are the same for any value.
    head_rows: int = 20_000  # a table within this, and within HEAD_BYTES, is read once and resampled on the driver
    copy_bytes: int = 256 * MIB  # a set this small is held on the driver and copied to the tasks, if there is room
    held_bytes: int = 256 * MIB  # the same, for the classes that the first scan brings to the driver
    worker_bytes: int = 512 * MIB  # of copies and what is derived from them, which leaves a worker under 1 GB
    listed_keys: int = 10_000  # so few keys are written into the plan, which takes no job
    chunk_bytes: int = CHUNK_BYTES
    driver_work: float = 8e9  # multiplications that are done before tasks could be started
    shard_pool_bytes: int = 32 * MIB
    shard_query_bytes: int = 64 * MIB
    shard_merge_bytes: int = 160 * MIB
    shard_pairs: int = 4_000_000_000  # distances in one task: a few seconds
    crowd_rows: int = 1_000_000  # identical rows that one task numbers
    task_output_bytes: int = 128 * MIB
    broadcast_bytes: int = 64 * MIB  # for a join

    # The answer depends on these.
    sample_rows: int = 50_000  # of each of two classes
    fitted_rows: int = 20_000  # that one model learns from, at most
    bucket_rows: int = 90_000  # of one group, in a task that fits K-means on it
    centroid_cell_rows: int = 1_000  # in one of the cells that ClusterCentroids clusters each by itself
    exact_pairs: int = 1_000_000_000  # up to here, exact search is done before LSH could be calibrated
    hashed_scopes: int = 1_000  # the groups, or classes within them, that a search gives a hash of their own
    first_shell_rows: int = 512  # the outermost rows, among which the farthest are sought first
    spare_neighbors: int = 12  # the most that a row lists beyond its k, to stand in for those that are removed


SMALL_TASKS = Limits(
    head_rows=3,
    copy_bytes=0,
    listed_keys=0,
    chunk_bytes=20_000,
    driver_work=0,
    shard_pool_bytes=24_000,
    shard_query_bytes=120_000,
    shard_merge_bytes=300_000,
    task_output_bytes=30_000,
    broadcast_bytes=0,
)

current: ContextVar[Limits] = ContextVar("limits", default=Limits())  # noqa: B039  # it is frozen


@contextmanager
def given(limits: Limits) -> Iterator[None]:
    """Give these to the runs that begin inside the block."""
    token = current.set(limits)
    try:
        yield
    finally:
        current.reset(token)
