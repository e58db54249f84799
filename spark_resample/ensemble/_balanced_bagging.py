"""Balanced bagging."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame

from spark_resample.base import Argument, check
from spark_resample.base.check import UnfitError
from spark_resample.base.sampler import Sampler
from spark_resample.combine._chain import steps_of
from spark_resample.ensemble._bagging import Bagging
from spark_resample.ensemble._base import member_count
from spark_resample.ensemble._learner import Learner
from spark_resample.ensemble._members import FEATURES
from spark_resample.ensemble._subsets import Subsets
from spark_resample.ensemble._training import TrainingTable
from spark_resample.errors import ResampleError

_NAME_OTHER_COLUMNS = "id_col", "group_cols", "categorical_cols", "weight_col"


def _sampler(value: Any) -> Sampler:
    if not isinstance(value, Sampler):
        raise UnfitError("one of this library's samplers, such as SMOTE()")
    return value


class BalancedBaggingClassifier(Bagging):
    """Bagging in which each member's bootstrap sample is balanced first. The members' probabilities are averaged.

    Examples
    --------
    >>> from pyspark.ml.linalg import Vectors
    >>> df = spark.createDataFrame([(Vectors.dense(x), int(x < 10)) for x in range(100)], ["features", "label"])
    >>> model = BalancedBaggingClassifier(n_estimators=2).fit(df)
    >>> model.history["rows"].tolist(), model.predict(Vectors.dense(3))
    ([20, 20], 1.0)
    """

    n_estimators: Argument[int] = Argument(member_count, "The number of members.", default=10)
    sampler: Argument[Sampler | None] = Argument(
        check.optional(_sampler),
        "The sampler that balances each member's rows. By default they are undersampled at random.",
        default=None,
    )
    bootstrap: Argument[bool] = Argument(
        check.flag, "Whether a member's rows are drawn with replacement, within each class.", default=True
    )

    def check_arguments(self) -> None:
        super().check_arguments()
        if (sampler := self.get(self.sampler)) is None:
            return
        sampler._check_whole()
        sampler._refuse_other_labels("An ensemble", "Use SMOTE or another sampler for classes")
        if self.get(self.sampling_strategy) != "auto":
            raise ResampleError("With a sampler, the target is the sampler's. Move sampling_strategy to it.")
        for given in (step._arguments() for step in steps_of(sampler)):
            others = [name for name in _NAME_OTHER_COLUMNS if given.get(name)]
            features = self.getFeaturesCol()
            for name in others + ["features_col"] * (given.get("features_col") not in (None, features, [features])):
                raise ResampleError(f"The sampler sees only the feature vector and the label. Leave its {name} out.")

    def _subsets(self, training: TrainingTable) -> Subsets:
        # To undersample a bootstrap sample is to draw fewer rows with replacement.
        wanted = training.table.counts if self.get(self.sampler) else self._wanted(training)
        return Subsets.of(training.table, wanted, replacement=self.get(self.bootstrap))

    def _fit_member(
        self, rows: DataFrame, counts: Sequence[int], learner: Learner, member: int
    ) -> tuple[Any, Sequence[int]]:
        if (given := self.get(self.sampler)) is None:
            return super()._fit_member(rows, counts, learner, member)
        sampler = given.copy()
        settings = {"label_col": "label", "features_col": "features", "random_state": learner.seed(member)}
        for step in steps_of(sampler):
            step._set(**{name: value for name, value in settings.items() if step.hasParam(name)})
        with sampler.run(rows.withColumnRenamed(FEATURES, "features")) as result:
            after = [count or 0 for count in result.report.after.values()]
            return super()._fit_member(result.data.withColumnRenamed("features", FEATURES), after, learner, member)
