"""A fitted ensemble."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pyspark.ml.classification import OneVsRestModel, ProbabilisticClassificationModel
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.linalg import DenseVector, Vector
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.session import is_case_sensitive, under_a_name
from spark_resample._engine.schema.expressions import argmax
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.quoting import quoted
from spark_resample._kernels.rows.arrays import Floats
from spark_resample.base._report import Report
from spark_resample.base._saving import MetadataWriter, load_stage, read_metadata
from spark_resample.ensemble._members import FEATURES, MARGINS, ballot_on, number_of_features, output_of
from spark_resample.errors import ResampleError

_BALLOTS, _TALLY = "spark_resample_ballots", "spark_resample_tally"
_STEPS_AT_ONCE = 100  # of a plan; Connect can't send one that is a few hundred deep
_ADD = "zip_with({}, {}, (so_far, more) -> so_far + coalesce(more, 0D))"


class EnsembleModel(ProbabilisticClassificationModel, MLWritable, MLReadable["EnsembleModel"]):
    """What the ensembles' ``fit`` gives. It scores a table or a stream in one pass, inside the JVM.

    ``rawPrediction`` is the sum of the members' votes for each class, and ``probability`` each class's share of it.
    A bagged member divides its vote by its probabilities, and a boosted one gives it all to one class.

    Attributes
    ----------
    members : list
        The fitted `pyspark.ml` models.
    history : pandas.DataFrame
        A row for each member: its ``error``, its ``vote``, the ``rows`` that it was fitted on, its ``seconds``,
        and the ``g_mean`` of the ensemble up to it, on a sample of the training rows.
    stop_reason : str
        Why no further member was fitted.
    report : Report
        The arguments, the class counts of the table and of the last member's rows, the searches and the warnings.
    """

    def __init__(
        self,
        members: Sequence[Any],
        history: pd.DataFrame,
        stop_reason: str,
        class_count: int,
        report: Report | None = None,
        classes: Sequence[int] | None = None,
    ) -> None:
        super().__init__()
        self.members, self.stop_reason, self.report = list(members), stop_reason, report
        self.history = history.set_axis(pd.RangeIndex(1, len(history) + 1, name="round"))
        self._class_count = class_count
        self._classes = classes  # that the members' own numbers stand for, if those are others

    @property
    def numClasses(self) -> int:  # noqa: N802
        return self._class_count

    @property
    def numFeatures(self) -> int:  # noqa: N802
        return number_of_features(self.members[0])

    @property
    def featureImportances(self) -> DenseVector:  # noqa: N802
        """The members' own, averaged by their votes. It is missing if they have none."""
        total = self._votes @ np.array([member.featureImportances.toArray() for member in self.members])
        return DenseVector(total / (total.sum() or 1))

    def predictRaw(self, value: Vector) -> Vector:  # noqa: N802
        tally, classes = np.zeros(self.numClasses), np.array(self._classes or range(self.numClasses))
        for member, vote in zip(self.members, self._votes, strict=True):
            if output_of(member)[1]:
                shares = ballot_on(member, value).toArray()
                tally[classes[: len(shares)]] += vote * shares
            else:
                tally[classes[int(ballot_on(member, value))]] += vote
        return DenseVector(tally)

    def predictProbability(self, value: Vector) -> Vector:  # noqa: N802
        return DenseVector(self.predictRaw(value).toArray() / self._votes.sum())

    def predict(self, value: Vector) -> float:
        return float(np.argmax(self.predictRaw(value).toArray() / self._thresholds))

    def scores_by_round(self, df: DataFrame) -> pd.DataFrame:
        """The ``error`` and the ``g_mean`` of the first member, the first two and so on, on a labelled table.

        It takes one pass. Use rows that the model was not fitted on, to see where more members stop helping.
        """
        label = Names(df.schema, is_case_sensitive(df.sparkSession)).find(self.getLabelCol(), "labelCol")
        rows = self._with_features(df).select(FEATURES, F.col(quoted(label.name)).cast("double").alias("label"))
        sizes, _, recalls = self._recalls(rows)
        scores = {"error": 1 - recalls @ sizes / sizes.sum(), "g_mean": g_mean(recalls)}
        return pd.DataFrame(scores, index=self.history.index)

    def _recalls(self, rows: DataFrame) -> tuple[Floats, Floats, Floats]:
        """The rows of each class that is there; and by round and class, the member's recall and the ensemble's."""
        step = f"(tallies, ballot) -> array_append(tallies, {_ADD.format('element_at(tallies, -1)', 'ballot')})"
        tallies = f"slice(aggregate({_BALLOTS}, array({self._no_votes}), {step}), 2, {len(self.members)})"
        known = rows.where(f"label >= 0 AND label < {self.numClasses} AND label % 1 = 0")
        found = (
            self._with_ballots(known)
            .selectExpr("label", _BALLOTS, f"{tallies} tallies")
            .selectExpr("label", f"posexplode(arrays_zip({_BALLOTS}, tallies)) AS (round, entry)")
            .selectExpr("label", "round", f"entry.{_BALLOTS} ballot", f"{self._divided('entry.tallies')} tally")
            .groupBy("round", "label")
            .agg(F.count("*"), *(F.expr(f"avg(int({argmax(votes)} = label))") for votes in ("ballot", "tally")))
            .collect()
        )
        if not found:
            raise ResampleError(f"No row has a label from 0 to {self.numClasses - 1}. Check labelCol and any filter.")
        _, _, sizes, member_recalls, together = np.array(sorted(found)).T.reshape(5, len(self.members), -1)
        return sizes[0], member_recalls, together

    def _transform(self, dataset: DataFrame) -> DataFrame:
        outputs = {
            self.getRawPredictionCol(): array_to_vector(F.col(_TALLY)),
            self.getProbabilityCol(): array_to_vector(F.expr(self._shares(_TALLY))),
            self.getPredictionCol(): F.expr(argmax(self._divided(_TALLY))),
        }
        outputs.pop("", None)
        for name in outputs.keys() & set(dataset.columns):
            raise ResampleError(f"The table already has the output column {name!r}. Drop it, or name another.")
        scored = self._with_ballots(self._with_features(dataset)).withColumn(_TALLY, F.expr(self._tally(_BALLOTS)))
        working = [_BALLOTS, _TALLY, *{FEATURES} - set(dataset.columns)]
        return scored.select("*", *(value.alias(name) for name, value in outputs.items())).drop(*working)

    def _with_features(self, rows: DataFrame) -> DataFrame:
        features = Names(rows.schema, is_case_sensitive(rows.sparkSession)).find(self.getFeaturesCol(), "featuresCol")
        return rows if features.name == FEATURES else rows.withColumn(FEATURES, F.col(quoted(features.name)))

    def _with_ballots(self, rows: DataFrame) -> DataFrame:
        """Add what each member gives to each class."""
        outputs, steps = list(map(output_of, self._leaves)), 0
        for leaf in self._leaves:
            if steps >= _STEPS_AT_ONCE:
                rows, steps = under_a_name(rows), 0
            rows, steps = leaf.transform(rows), steps + 1
            if isinstance(leaf, OneVsRestModel):
                rows, steps = rows.drop(MARGINS), steps + 5 * len(leaf.models)
        if arrays := {name: vector_to_array(F.col(name)) for name, has_probability in outputs if has_probability}:
            rows = rows.withColumns(arrays)
        return rows.withColumn(_BALLOTS, F.expr(self._ballots)).drop(*(name for name, _ in outputs))

    @property
    def _leaves(self) -> list[Any]:
        """The models that are steps of the plan. A member that is an ensemble itself is only SQL over its own."""
        return [
            leaf
            for member in self.members
            for leaf in (member._leaves if isinstance(member, EnsembleModel) else [member])
        ]

    @property
    def _ballots(self) -> str:
        """SQL over the leaves' columns."""
        ballots = []
        for member, vote in zip(self.members, self._votes.tolist(), strict=True):
            output, has_probability = output_of(member)
            if isinstance(member, EnsembleModel):
                tally = member._tally(member._ballots)
                output = member._shares(tally) if has_probability else argmax(member._divided(tally))
            if has_probability:
                ballots.append(f"transform({output}, share -> share * {vote}D)")
            else:
                ballots.append(f"transform({self._no_votes}, (none, label) -> if(label = {output}, {vote}D, none))")
        if self._classes:
            positions = (
                self._classes.index(label) if label in self._classes else -1 for label in range(self.numClasses)
            )
            places = f"array({', '.join(map(str, positions))})"
            ballots = [f"transform({places}, place -> coalesce(get({ballot}, place), 0D))" for ballot in ballots]
        return f"array({', '.join(ballots)})"

    def _tally(self, ballots: str) -> str:
        return f"aggregate({ballots}, {self._no_votes}, (tally, ballot) -> {_ADD.format('tally', 'ballot')})"

    def _shares(self, tally: str) -> str:
        return f"transform({tally}, votes -> votes / {self._votes.sum()}D)"

    @property
    def _votes(self) -> Floats:
        return self.history["vote"].to_numpy(dtype=float)

    @property
    def _no_votes(self) -> str:
        return f"array_repeat(0D, {self.numClasses})"

    @property
    def _thresholds(self) -> list[float]:
        given = self.getThresholds() if self.isDefined(self.thresholds) else [1.0] * self.numClasses
        check_thresholds(given, self.numClasses)
        return given

    def _divided(self, tally: str) -> str:
        listed = ", ".join(f"{threshold}D" for threshold in self._thresholds)
        return f"zip_with({tally}, array({listed}), (votes, threshold) -> votes / threshold)"

    def __repr__(self) -> str:
        return f"EnsembleModel: uid={self.uid}, {len(self.members)} members, {self.numClasses} classes"

    def write(self) -> MLWriter:
        content = {
            "paramMap": {param.name: value for param, value in self._paramMap.items()},
            "history": self.history.to_dict("list"),
            "stop_reason": self.stop_reason,
            "class_count": self.numClasses,
            "report": self.report and self.report.to_dict(),
            "classes": self._classes,
        }
        return MetadataWriter(self, content, {f"members/{at}": member for at, member in enumerate(self.members)})

    @classmethod
    def read(cls) -> MLReader[EnsembleModel]:
        return _Reader()


class _Reader(MLReader[EnsembleModel]):
    def load(self, path: str) -> EnsembleModel:
        saved: Mapping[str, Any] = read_metadata(self.sparkSession, path, "history")
        history, report = pd.DataFrame(saved["history"]), saved["report"] and Report.from_dict(saved["report"])
        members = [load_stage(self.sparkSession, f"{path}/members/{at}") for at in range(len(history))]
        model = EnsembleModel(
            members, history, saved["stop_reason"], saved["class_count"], report, saved.get("classes")
        )
        return model._resetUid(saved["uid"])._set(**saved["paramMap"])


def check_thresholds(thresholds: Sequence[float], class_count: int) -> None:
    if len(thresholds) != class_count or min(thresholds) <= 0:
        raise ResampleError(f"thresholds must be {class_count} numbers above 0, one a class, not {thresholds!r}.")


def g_mean(recalls: Floats) -> Floats:
    return (recalls ** (1 / recalls.shape[-1])).prod(axis=-1)
