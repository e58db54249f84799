"""Giving the weights that a sampler sets to the models that follow it."""

from collections.abc import Sequence
from typing import Any

from pyspark.ml import Estimator, Pipeline
from pyspark.ml.tuning import CrossValidator, TrainValidationSplit

from spark_resample._engine.schema.quoting import unquoted
from spark_resample.base.sampler import Sampler
from spark_resample.combine._chain import steps_of
from spark_resample.combine._sequence import weight_col_among
from spark_resample.ensemble._members import takes_weights, weight_col_of
from spark_resample.errors import ResampleError


def passing_weights(stages: Sequence[Any], is_corrected: bool) -> list[Any]:
    """The stages, with a weighted copy of each model that follows a sampler which sets weights.

    A model that `is_corrected` afterwards can do without the classes' totals, but not without a weight for each row.
    """
    steps_by_stage = [steps_of(stage) if isinstance(stage, Sampler) else [] for stage in stages]
    steps = [step for stage_steps in steps_by_stage for step in stage_steps]
    passed, weight, weigher = [], None, None
    for stage, stage_steps in zip(stages, steps_by_stage, strict=True):
        for step in stage_steps:
            for request in (request for request in step._column_requests() if request.changes_weights):
                name = unquoted(weight_col_among(step, steps) or request.weight_col or "")
                weigher = type(step).__name__ if request.sets_weights else weigher
                if weigher and weight and name.lower() != weight.lower():
                    raise ResampleError(
                        f"One sampler weighs the rows in {weight!r}, and a later one in {name!r}, so the model would "
                        "get only the latter. Give both the same weight_col."
                    )
                weight = name
        passed.append(_weighted(stage, weight, weigher, is_corrected) if weight else stage)
    return passed


def _weighted(stage: Any, weight: str, weigher: str | None, is_corrected: bool) -> Any:
    """`weigher` names any sampler that gave each row a weight of its own."""
    if isinstance(stage, Pipeline):
        return stage.copy().setStages([_weighted(inner, weight, weigher, is_corrected) for inner in stage.getStages()])
    if isinstance(stage, CrossValidator | TrainValidationSplit):
        tuner = stage.copy().setEstimator(_weighted(stage.getEstimator(), weight, weigher, is_corrected))
        evaluator = tuner.getEvaluator()
        if weigher and evaluator.hasParam("weightCol") and not weight_col_of(evaluator):
            tuner.setEvaluator(evaluator.copy({evaluator.getParam("weightCol"): weight}))
        return tuner
    if not (isinstance(stage, Estimator) and stage.hasParam("labelCol") and stage.hasParam("predictionCol")):
        return stage
    weight_col = weight_col_of(stage)
    if takes_weights(stage) and (weight_col is None or unquoted(weight_col).lower() == weight.lower()):
        return stage if weight_col else stage.copy({stage.getParam("weightCol"): weight})
    if is_corrected and not weigher:  # the correction goes by the weights that the model does get
        return stage
    if takes_weights(stage):
        problem, remedy = f"has weightCol={weight_col!r}", "Give the sampler and the model the same column"
    else:
        instead = "RandomUnderSampler" if weigher else "correct_prior=True instead of reweight"
        problem, remedy = "takes no weights", f"Use a model with weightCol, or {instead}"
    if weigher:
        cause, harm = f"{weigher} makes up for the rows that it drops", "it would learn from a distorted table"
    else:
        cause, harm = "reweight restores the class shares", "its risks would be far too high"
    raise ResampleError(f"{cause} in {weight!r}, but {type(stage).__name__} {problem}, so {harm}. {remedy}.")
