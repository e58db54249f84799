"""Undersampling by ant colony optimisation."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import Any

from pyspark.sql import DataFrame

from spark_resample import limits
from spark_resample.base import arguments as check
from spark_resample.base.arguments import Argument
from spark_resample.base.constructor import with_constructor
from spark_resample.base.inputs import like, releasing, spark_frame
from spark_resample.base.strategy import Classes
from spark_resample.errors import ResampleError
from spark_resample.frames.output.delivery import Delivery, deliver
from spark_resample.frames.output.key_set import KeySet
from spark_resample.frames.output.selection import is_among_best, with_ranks
from spark_resample.frames.platform.session import union_of
from spark_resample.frames.platform.staging import Staging
from spark_resample.frames.reading.opening import Needs
from spark_resample.frames.reading.table import Table
from spark_resample.frames.schema.columns import Names
from spark_resample.frames.transport.point_set import PointSet
from spark_resample.kernels.aco.colony import Colony
from spark_resample.kernels.aco.splits import Deal, Election
from spark_resample.kernels.rows.points import HEADER_WORDS
from spark_resample.under.base import Selector, flat_metric, valid_rows_to_keep
from spark_resample.under.colonies import hold_election

_RANK_COLUMNS = ("frequency", "rank")


@with_constructor
class ACOSampling(Selector):
    """Keep the majority rows that ant colonies most often find useful to a classifier.

    Parameters
    ----------
    n_splits : int, default=100
        Random halvings into a training and a validation part, counting each direction. Rounded up to even.
    n_ants, n_iterations : int, default=50
        The subsets that a colony tries at a time, and how many times.
    evaporation : float, default=0.2
        The share of pheromone that is lost in each iteration.
    pheromone_initial : float, default=1
    pheromone_bounds : (float, float), default=(0.5, 2)
    fitness_weights : (float, float, float), default=a third each
        The weights of F-measure, G-mean and AUC.
    estimator : scikit-learn classifier or None, default=None
        None is a fast least-squares SVM. The paper uses ``SVC()``.
    max_rows_per_colony : int, default=2000
        A larger table is dealt into blocks of this size, with a colony for each.

    The other arguments are common to the samplers: see docs/arguments.md.

    References
    ----------
    Yu, Ni and Zhao, "ACOSampling: An Ant Colony Optimization-based Undersampling Method for
    Classifying Imbalanced DNA Microarray Data", 2013.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("double(id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> ACOSampling(n_splits=10).run(df).report.after
    {0: 20, 1: 20}
    """

    n_splits: Argument[int] = Argument(
        check.whole(1, limits.MAX_SPLITS), "Training and validation splits; rounded up to even.", default=100
    )
    n_ants: Argument[int] = Argument(
        check.whole(1, limits.MAX_ANTS), "The subsets that a colony tries in each iteration.", default=50
    )
    n_iterations: Argument[int] = Argument(
        check.whole(1, limits.MAX_ITERATIONS), "The iterations of each colony.", default=50
    )
    evaporation: Argument[float] = Argument(
        check.number(0, 1), "The share of pheromone lost in each iteration.", default=0.2
    )
    pheromone_initial: Argument[float] = Argument(
        check.number(0, above=True), "The pheromone on every path at the start.", default=1.0
    )
    pheromone_bounds: Argument[tuple[float, float]] = Argument(
        check.bounds, "The least and the most pheromone on a path.", default=(0.5, 2.0)
    )
    fitness_weights: Argument[tuple[float, float, float]] = Argument(
        check.three_weights, "The weights of F-measure, G-mean and AUC.", default=(1 / 3, 1 / 3, 1 / 3)
    )
    estimator: Argument[Any] = Argument(
        check.optional(check.classifier), "A scikit-learn classifier, such as SVC.", default=None
    )
    max_rows_per_colony: Argument[int] = Argument(
        check.whole(100, limits.MAX_COLONY_ROWS), "Larger tables are dealt into blocks.", default=2000
    )

    def rank(self, df: DataFrame) -> DataFrame:
        """The majority rows, with their ``frequency`` in the best subsets and their ``rank`` in their class.

        The rows of rank up to n are those that the sampler keeps when it keeps n valid rows. Invalid rows that
        take no part have neither. The result's ``unpersist()`` releases what was staged.
        """
        rows = spark_frame(df)
        for name in _RANK_COLUMNS:
            if Names(rows.schema, case_sensitive=False).matches(name):
                raise ResampleError(f"rank() adds a column {name!r}, but the table has one. Rename it.")
        with ExitStack() as staged:
            staging = Staging(self._get(self.staging))
            staged.callback(staging.release)
            table = self._table(rows, staging, False, lambda labels, _: Needs(searched=range(len(labels))))
            classes = Classes.of(table)
            if not (majority := [label for label in classes.named("not minority") if table.valid_counts[label]]):
                raise ResampleError("No class is larger than the others, so there is no majority to rank.")
            self._foresee(classes, dict.fromkeys(majority, 1))
            points = _points_of(table)
            scores, _ = self._frequencies(table, points, majority)
            ranks = with_ranks(scores, max(table.counts), table.salt("kept")).toDF("cls", "key", *_RANK_COLUMNS)
            ranked = table.keyed(majority).join(ranks, ["cls", "key"], "left")
            return releasing(
                like(df, deliver(table, ranked, basis=[points], extra=_RANK_COLUMNS).rows), staged.pop_all().close
            )

    @property
    def _splits(self) -> int:
        return (self._get(self.n_splits) + 1) // 2 * 2

    def _deal(self, classes: Classes, label: int) -> Deal:
        own, max_rows = classes.valid_counts[label], self._get(self.max_rows_per_colony)
        others, row_bytes = sum(classes.valid_counts) - own, 8 * (HEADER_WORDS + classes.slots)
        if min(own, others) < 2:
            raise ResampleError(
                f"Class {classes.labels[label]!r} has {own:,} usable rows and the rest of the table {others:,}, but "
                "each needs two to be split into a training and a validation part. Use RandomUnderSampler."
            )
        if min(max_rows, own + others) * row_bytes > limits.MAX_COLONY_BYTES:
            raise ResampleError(
                f"With rows as large as {classes.slots:,} features, max_rows_per_colony can be at most "
                f"{limits.MAX_COLONY_BYTES // row_bytes:,}. Lower it."
            )
        return Deal.of(own, others, max_rows, row_bytes)

    def _foresee(self, classes: Classes, targets: Mapping[int, int]) -> dict[str, Any]:
        colonies = self._splits * sum(self._deal(classes, label).blocks for label in targets)
        return {"colonies": colonies, "fits": colonies * self._get(self.n_ants) * self._get(self.n_iterations)}

    def _resample(self, table: Table, targets: Mapping[int, int]) -> tuple[Delivery, Mapping[int, int]]:
        wanted = valid_rows_to_keep(table, targets)
        points = _points_of(table)
        scores, histograms = self._frequencies(table, points, targets)
        with table.journal.stage("choosing the rows"):
            best = scores.where(is_among_best(scores, histograms, wanted, table.salt("kept")))
        return KeySet(best.selectExpr("grp cls", "key"), wanted).kept_in(table, targets, [points]), targets

    def _frequencies(
        self, table: Table, points: PointSet, majority: Collection[int]
    ) -> tuple[DataFrame, dict[int, dict[int, int]]]:
        """Each valid row's ``grp``, ``key`` and frequency as ``score``; and each class's rows by frequency."""
        given = self._arguments()
        colony = Colony(**{name: given[name] for name in Colony.__annotations__})
        metric = flat_metric(table, points, "standard" if given["estimator"] is None else None)
        outcomes = {}
        for label in majority:
            deal, salt = self._deal(Classes.of(table), label), table.salt(f"colonies {label}")
            with table.journal.stage("running the colonies"):
                election = Election(label, deal, colony, given["estimator"], metric, salt)
                outcomes[label] = hold_election(table, points, election, self._splits)
        table.journal.details["votes"] = table.by_label(
            (
                label,
                {
                    "best_fitness": outcome.best_fitness,
                    "rows_by_frequency": [outcome.histogram.get(n, 0) for n in range(self._splits // 2 + 1)],
                },
            )
            for label, outcome in outcomes.items()
        )
        scores = union_of(outcome.frequencies for outcome in outcomes.values())
        return scores, {label: outcome.histogram for label, outcome in outcomes.items()}


def _points_of(table: Table) -> PointSet:
    points = table.points(table.classes)
    with table.journal.stage("reading the features"):
        return points.staged()
