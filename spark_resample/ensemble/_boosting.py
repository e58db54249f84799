"""The boosting loop, SAMME. A variant only says which rows each round's member is fitted on."""

from __future__ import annotations

import logging
import math
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.staging import Staging
from spark_resample.base import Argument, check
from spark_resample.ensemble._base import ALL_FITTED, Ensemble, Member, member_count
from spark_resample.ensemble._learner import Learner
from spark_resample.ensemble._members import output_of
from spark_resample.ensemble._running import RunningRows
from spark_resample.ensemble._training import TrainingTable
from spark_resample.errors import ResampleError

log = logging.getLogger("spark_resample")


class Round(NamedTuple):
    number: int  # from 0
    rows: DataFrame  # the original rows. Their mean weight is 1.
    wrong: int  # how many of them the last member got wrong
    staging: Staging  # released when the round ends


class Given(NamedTuple):
    """What a round's member is fitted on."""

    rows: DataFrame
    counts: Sequence[int]
    figures: tuple[tuple[str, float], ...] = ()  # for the history


Variant = Callable[[Round], Given]


class Boosts(Ensemble):
    learning_rate: Argument[float] = Argument(
        check.number(0, 10, above=True),
        "The factor on each boosted member's vote, and so on how fast the weights change.",
        default=1.0,
    )

    _default_depth = 3
    _boosts = True

    def _boost(
        self, rows: DataFrame, counts: Sequence[int], learner: Learner, rounds: int, variant: Variant | None = None
    ) -> tuple[list[Member], str]:
        """Also why it stopped. Without a variant, each member is fitted on all the weighted rows."""
        where, classes = self.get(self.staging), sum(map(bool, counts))
        members: list[Member] = []

        def attempt(running: RunningRows, number: int, wrong: int) -> tuple[Any, Given, float, int]:
            with Staging(where) as staging:
                now = Round(number, running.rows, wrong, staging)
                given = variant(now) if variant else Given(now.rows, counts)
                model = learner.fit(given.rows, number, "predictionCol")
            running.change(partial(_judged, model), keep=True)
            measures = "sum(if(wrong, weight, 0)) / sum(weight)", "count_if(wrong)"
            error, wrong = running.rows.selectExpr(*measures).collect()[0]
            return model, given, error, wrong

        if self.get(self.weightCol):
            rows = rows.withColumn("weight", F.col("weight") / rows.selectExpr("avg(weight)").collect()[0][0])
        wrong = 0
        with RunningRows(rows, where) as running:
            for number in range(rounds):
                start = time.perf_counter()
                model, given, error, wrong = running.surviving(partial(attempt, running, number, wrong))
                log.info("Round %d of %d has an error of %.4f", number + 1, rounds, error)
                if error >= 1 - 1 / classes:
                    return _some(members), f"The member of round {number + 1} was no better than chance ({error:.3f})."
                vote = (
                    self.get(self.learning_rate) * math.log((1 - error) / error * (classes - 1))
                    if error
                    else 1 + sum(member.figures["vote"] for member in members)
                )
                figures = {"error": error, "vote": vote, "seconds": time.perf_counter() - start}
                members.append(Member(model, given.counts, figures | dict(given.figures)))
                if not error:
                    return members, f"The member of round {number + 1} got every row right."
                running.change(partial(_reweighted, error, vote), keep=False)
        return members, ALL_FITTED


class Boosting(Boosts):
    n_estimators: Argument[int] = Argument(member_count, "The most rounds, each with one member.", default=50)

    @abstractmethod
    def _variant(self, training: TrainingTable) -> Variant:
        """Whatever is the same in every round is worked out here."""

    def _members(self, training: TrainingTable, learner: Learner) -> tuple[list[Member], str]:
        table, variant = training.table, self._variant(training)
        with table.journal.stage("boosting"):
            return self._boost(training.rows, table.counts, learner, self.get(self.n_estimators), variant)


def _some(members: list[Member]) -> list[Member]:
    if not members:
        raise ResampleError(
            "The first member is no better than chance, so there is nothing to boost. "
            "Give a stronger estimator, such as a deeper tree."
        )
    return members


def _judged(model: Any, rows: DataFrame) -> DataFrame:
    return model.transform(rows).selectExpr(*rows.columns, f"{output_of(model)[0]} != label wrong")


def _reweighted(error: float, vote: float, judged: DataFrame) -> DataFrame:
    # The rows that it got right lose the factor that the others would gain, which can't overflow.
    total = error + (1 - error) * math.exp(-vote)
    if_wrong, if_right = 1 / total, math.exp(-vote) / total
    return judged.withColumn("weight", F.expr(f"weight * if(wrong, {if_wrong}D, {if_right}D)")).drop("wrong")
