"""Fitting one member, and reading its ballot. Each member writes one column of its own."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pyspark.ml.classification import FMClassifier
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample.errors import ResampleError
from spark_resample.kernels.rows.draws import salt_of

FEATURES = "spark_resample_features"
FITTED_ON = FEATURES, "label", "weight"
_OUTPUTS = "rawPredictionCol", "probabilityCol", "predictionCol"


def takes_weights(classifier: Any) -> bool:
    if classifier.hasParam("estimator") and (inner := classifier.getOrDefault("estimator")):
        return takes_weights(inner)
    # FMClassifier has the argument, and ignores it.
    return classifier.hasParam("weightCol") and not isinstance(classifier, FMClassifier)


def weight_col_of(classifier: Any) -> str | None:
    is_given = classifier.hasParam("weightCol") and classifier.isDefined("weightCol")
    return classifier.getOrDefault("weightCol") or None if is_given else None


def output_of(member: Any) -> tuple[str, bool]:
    """Its column, and whether that holds probabilities or a class."""
    has_probability = bool(member.hasParam("probabilityCol") and member.getOrDefault("probabilityCol"))
    return member.getOrDefault("probabilityCol" if has_probability else "predictionCol"), has_probability


@dataclass(frozen=True)
class Learner:
    estimator: Any
    class_count: int
    feature_metadata: dict[str, Any]
    random_state: int
    is_weighted: bool
    name: str = "spark_resample_member"

    def __post_init__(self) -> None:
        if weight_col_of(self.estimator):
            raise ResampleError("The estimator has a weightCol, which its rows would lack. Give it to the ensemble.")

    def within(self, member: int) -> Learner:
        """For the members of a member that is an ensemble itself."""
        return replace(self, name=f"{self.name}_{member}")

    def outputs(self, member: int, wanted: str) -> dict[str, str]:
        """Spark leaves out a column that has no name."""
        return dict.fromkeys(_OUTPUTS, "") | {wanted: self.within(member).name}

    def fit(self, rows: DataFrame, member: int, output: str) -> Any:
        """`output` is the param of the column that is wanted. A classifier without probabilities gives its class."""
        estimator = self.estimator.copy()
        settings: dict[str, Any] = self.outputs(member, output if estimator.hasParam(output) else "predictionCol")
        # Spark's default seed is a hash of Python's, which changes from one process to the next.
        settings |= {"featuresCol": FEATURES, "labelCol": "label", "seed": self.seed(member)}
        settings |= {"weightCol": "weight"} if self.is_weighted else {}
        estimator._set(**{name: value for name, value in settings.items() if estimator.hasParam(name)})
        # With these, a member knows of a class that its rows lack, and spends no job on counting.
        label = {"ml_attr": {"type": "nominal", "num_vals": self.class_count}}
        features = F.col(FEATURES).alias(FEATURES, metadata=self.feature_metadata)
        return estimator.fit(rows.select(features, F.col("label").alias("label", metadata=label), "weight"))

    def seed(self, member: int) -> int:
        return salt_of(self.random_state, self.name, member) >> 32
