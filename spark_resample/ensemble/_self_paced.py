"""The self-paced ensemble."""

import logging
import math
import time
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from pyspark.ml.functions import vector_to_array
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.output.cutoffs import find_cutoffs
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.schema import expressions as sql
from spark_resample._kernels.generation.quotas import capped_shares
from spark_resample.base import Argument, check
from spark_resample.ensemble._base import ALL_FITTED, Member, Undersamples, member_count
from spark_resample.ensemble._learner import Learner
from spark_resample.ensemble._members import FITTED_ON, output_of
from spark_resample.ensemble._running import RunningRows
from spark_resample.ensemble._training import TrainingTable

log = logging.getLogger("spark_resample")

_WHOLE_DOUBT = 1 << 16  # doubts are whole numbers, whose sums are the same in any order


class SelfPacedEnsembleClassifier(Undersamples):
    """Members in turn, each on an undersample that has more of the rows which those before it found hard.

    References
    ----------
    Liu, Cao, Gao, Bian, Chen, Chang and Liu, "Self-paced Ensemble for Highly Imbalanced Massive Data
    Classification", 2020.

    Examples
    --------
    >>> from pyspark.ml.linalg import Vectors
    >>> df = spark.createDataFrame([(Vectors.dense(x), int(x < 10)) for x in range(100)], ["features", "label"])
    >>> SelfPacedEnsembleClassifier(n_estimators=2).fit(df).predict(Vectors.dense(3))
    1.0
    """

    n_estimators: Argument[int] = Argument(member_count, "The number of members.", default=50)
    n_bins: Argument[int] = Argument(
        check.whole(1, 100), "The number of equal ranges that a class's hardness is cut into.", default=5
    )

    _default_depth = 10

    def _members(self, training: TrainingTable, learner: Learner) -> tuple[list[Member], str]:
        wanted, count, where = self._wanted(training), self.get(self.n_estimators), self.get(self.staging)
        members: list[Member] = []

        def next_member(running: RunningRows, number: int) -> Any:
            if members:
                running.change(partial(_with_doubts, members[-1].model), keep=True)
            pace = math.tan(math.pi / 2 * number / max(count - 1, 1))
            with Staging(where) as staging:
                rows = _undersample(training, running.rows, wanted, self.get(self.n_bins), number, pace)
                return learner.fit(staging.keep(rows), number, "probabilityCol")

        first = training.rows.withColumn("doubts", F.lit(0).cast("long"))
        with training.table.journal.stage("fitting the members"), RunningRows(first, where) as running:
            for number in range(count):
                start = time.perf_counter()
                model = running.surviving(partial(next_member, running, number))
                members.append(Member(model, wanted, {"vote": 1.0, "seconds": time.perf_counter() - start}))
                log.info("Member %d of %d is fitted", number + 1, count)
        return members, ALL_FITTED


def _with_doubts(model: Any, rows: DataFrame) -> DataFrame:
    """Add to each row's ``doubts`` what this member gives to the other classes. So no round asks an earlier member."""
    output, has_probability = output_of(model)
    label = F.col("label").cast("int")
    belief = vector_to_array(F.col(output))[label] if has_probability else (F.col(output) == label).cast("int")
    doubts = F.col("doubts") + F.round((1 - belief) * _WHOLE_DOUBT).cast("long")
    return model.transform(rows).withColumn("doubts", doubts).select(rows.columns)


def _undersample(
    training: TrainingTable, rows: DataFrame, wanted: list[int], bins: int, members: int, pace: float
) -> DataFrame:
    """After so many members, a bin of hardness gets rows in proportion to 1 / (its mean hardness + the pace)."""
    table, classes = training.table, len(wanted)
    sizes, quotas = np.zeros((2, classes, bins), dtype=np.int64)
    sizes[:, 0], quotas[:, 0], place = table.counts, wanted, "0"
    if members:
        ranges = rows.groupBy("cls").agg(F.min("doubts"), F.max("doubts")).collect()
        low = sql.by_number({label: least for label, least, _ in ranges}, "cls")
        width = sql.by_number({label: max(most - least, 1) for label, least, most in ranges}, "cls")
        place = f"least((doubts - {low}) * {bins} div {width}, {bins - 1})"
        found = rows.groupBy("cls", F.expr(place)).agg(F.count("*"), F.sum("doubts")).collect()
        shares = np.full((classes, bins), Fraction(0))
        for label, at, size, doubts in found:
            hardness = doubts / size / members / _WHOLE_DOUBT
            sizes[label, at], shares[label, at] = size, Fraction(1 / (hardness + pace))
        for label in range(classes):
            quotas[label] = capped_shares(list(shares[label]), sizes[label].tolist(), wanted[label], table.salt("bins"))
    salt, rows = table.salt(f"member {members}"), rows.selectExpr("*", f"cls * {bins} + {place} stratum")
    cutoffs = dict(enumerate(find_cutoffs(table, rows, sizes.ravel(), quotas.ravel(), salt).tolist()))
    return rows.where(f"{sql.draw_of('key', salt)} <= {sql.by_number(cutoffs, 'stratum')}").select(*FITTED_ON)
