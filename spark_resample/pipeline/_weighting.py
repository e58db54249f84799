"""Giving the weights that a sampler sets to the models that follow it."""

from collections.abc import Sequence
from typing import Any

from pyspark.ml import Estimator, Pipeline
from pyspark.ml.tuning import CrossValidator, TrainValidationSplit

from spark_resample._engine.schema.quoting import unquoted
from spark_resample.base.sampler import Sampler
from spark_resample.combine._chain import steps_of
from spark_resample.ensemble._members import takes_weights, weight_col_of
from spark_resample.errors import ResampleError


def passing_weights(stages: Sequence[Any], is_corrected: bool) -> list[Any]:
    """The stages, with a weighted copy of each model that follows a sampler which sets weights.

    A model that `is_corrected` afterwards can do without the classes' totals, but not without a weight for each row.
    """
    passed, weight, weigher = [], None, None
    for stage in stages:
        for step in steps_of(stage) if isinstance(stage, Sampler) else ():
            for request in (one for one in step._column_requests() if one.changes_weights and one.weight_col):
                name = unquoted(request.weight_col or "")
                if weigher and weight and name.lower() != weight.lower():
                    raise ResampleError(
                        f"{weigher} weighs the rows in {weight!r}, and a later sampler in {name!r}, so the model would "
                        "get only the latter. Give both the same weight_col."
                    )
                weight, weigher = name, type(step).__name__ if request.sets_weights else weigher
        passed.append(_weighted(stage, weight, weigher, is_corrected) if weight else stage)
    return passed


def _weighted(stage: Any, weight: str, weigher: str | None, is_corrected: bool) -> Any:
    if isinstance(stage, Pipeline):
        return stage.copy().setStages([_weighted(inner, weight, weigher, is_corrected) for inner in stage.getStages()])
    if isinstance(stage, CrossValidator | TrainValidationSplit):
        return stage.copy().setEstimator(_weighted(stage.getEstimator(), weight, weigher, is_corrected))
    if not (isinstance(stage, Estimator) and stage.hasParam("labelCol") and stage.hasParam("predictionCol")):
        return stage
    weight_col = weight_col_of(stage)
    if takes_weights(stage) and (weight_col is None or unquoted(weight_col).lower() == weight.lower()):
        return stage if weight_col else stage.copy({stage.getParam("weightCol"): weight})
    if is_corrected and not weigher:  # the correction goes by the weights that the model does get
        return stage
    problem, remedy = f"has weightCol={weight_col!r}", "Give the sampler and the model the same column"
    if not takes_weights(stage):
        problem, remedy = "takes no weights", "Use a model with weightCol, or correct_prior=True instead of reweight"
    if weigher:
        remedy = remedy if takes_weights(stage) else "Use a model with weightCol, or RandomUnderSampler"
        raise ResampleError(
            f"{weigher} makes up in {weight!r} for the rows that it drops, but {type(stage).__name__} {problem}, so it "
            f"would learn from a distorted table. {remedy}."
        )
    raise ResampleError(
        f"reweight restores the class shares in {weight!r}, but {type(stage).__name__} {problem}, so its risks would "
        f"be far too high. {remedy}."
    )
