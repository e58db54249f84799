"""A pipeline that resamples only what it is fitted on."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from pyspark.ml import Estimator, Pipeline, PipelineModel, Transformer
from pyspark.ml.feature import RFormula
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import MLReader, MLWriter
from pyspark.sql import DataFrame

from spark_resample._engine.platform.memo import Memo
from spark_resample._engine.platform.session import task_cores, under_a_name
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.schema.columns import listed_names
from spark_resample._engine.schema.names import Names
from spark_resample.base import check
from spark_resample.base._report import Report
from spark_resample.base._saving import MetadataWriter, decode, encode, load_stage, read_metadata
from spark_resample.base._table_sampler import TableSampler
from spark_resample.base.common import ColumnNames
from spark_resample.base.sampler import Sampler, Surroundings
from spark_resample.combine._chain import Chain, steps_of
from spark_resample.combine._sequence import Succession
from spark_resample.ensemble._base import Ensemble
from spark_resample.errors import ResampleError, ResampleWarning
from spark_resample.pipeline._calibration import METHODS, Calibration
from spark_resample.pipeline._correction import (
    Totals,
    check_probabilities,
    class_count,
    corrected,
    warn_if_far_off,
    with_numeric_label,
)
from spark_resample.pipeline._priors import refuse_groups
from spark_resample.pipeline._weighting import passing_weights

_FEWEST_TASK_ROWS, _MOST_TASK_ROWS = 10_000, 100_000
_OPTIONS = "correct_prior", "calibration", "calibration_col"
_LOST_SUMMARY = (
    "The summary of the {} can't give predictions or scores: it reads the training rows on demand, and what "
    'was staged for them in {} is deleted when fit ends. Score the model on a table, or use staging="cache".'
)


class ResamplingPipeline(Pipeline):
    """A `pyspark.ml.Pipeline` that can hold samplers. They act in ``fit`` only.

    ``fit`` returns a stock ``PipelineModel`` without them, which needs nothing of this library. Its attribute
    ``reports`` has each sampler's `Report`.

    Parameters
    ----------
    stages : list
        Transformers, estimators and samplers, in order. An estimator must follow the last sampler.
    correct_prior : bool, default=False
        Whether the fitted model's ``probability`` and ``prediction`` are corrected back to the class shares of the
        table that it was given. The last estimator must then be a classifier that gives probabilities.
    calibration : {"sigmoid", "isotonic"}, optional
        Make the model's ``probability`` a true risk, by a curve that is fitted on real rows which no sampler or
        classifier saw. Unlike `correct_prior`, it works after any sampler, with groups, and for an ensemble.
    calibration_col : str, optional
        A boolean column that marks those rows. By default they are a stratified fifth, or less of a large table.

    Examples
    --------
    >>> from pyspark.ml.classification import LogisticRegression
    >>> from pyspark.ml.feature import VectorAssembler
    >>> from spark_resample import SMOTE
    >>> df = spark.range(100).selectExpr("double(id) x", "int(id < 30 AND id % 3 > 0) label")
    >>> assembler = VectorAssembler(inputCols=["x"], outputCol="features")
    >>> model = ResamplingPipeline(stages=[assembler, SMOTE(), LogisticRegression(maxIter=3)]).fit(df)
    >>> model.transform(df).count()
    100
    """

    correct_prior: Param[bool] = Param(
        Params._dummy(), "correct_prior", "Correct the model to the input's class shares.", TypeConverters.toBoolean
    )

    calibration: Param[str | None] = Param(Params._dummy(), "calibration", "How to calibrate on held-out rows.")
    calibration_col: Param[str | None] = Param(Params._dummy(), "calibration_col", "What marks the held-out rows.")

    def __init__(
        self,
        *,
        stages: Sequence[Any] | None = None,
        correct_prior: bool = False,
        calibration: str | None = None,
        calibration_col: str | None = None,
    ) -> None:
        Params.__init__(self)
        self._setDefault(correct_prior=False, calibration=None, calibration_col=None)
        self._set(**{} if stages is None else {"stages": list(stages)}, correct_prior=correct_prior)
        self._set(calibration=calibration, calibration_col=calibration_col)
        calibration_of(self)

    def setParams(self, **values: Any) -> ResamplingPipeline:  # type: ignore[override]  # noqa: N802
        """Change any of the constructor's arguments."""
        return self._set(**values)

    def _fit(self, dataset: DataFrame) -> PipelineModel:
        corrects, calibration = corrects_prior(self), calibration_of(self)
        stages = passing_weights(checked_stages(self), corrects or calibration is not None)
        if (last := last_estimator(stages)) < 0:
            return _with_reports(stages, [])
        # The stages that never see the label are fitted on every row, so that they know every category.
        first = next(at for at, stage in enumerate(stages) if at == last or _sees_label(stage)) if calibration else 0
        classifier = stages[last]
        with ExitStack() as staged:
            early, rows, _ = fit_stages(stages[:first], dataset, staged)
            if calibration:
                parts = calibration.parted(rows, _class_col(stages[first:]), *seed_and_key_of(stages, rows))
                rows, held = map(under_a_name, parts)
            fitted, rows, reports = fit_stages(stages[first:last], rows, staged)
            if corrects:
                refuse_groups(reports)
            if is_cut(reports):
                rows = compacted(rows, reports, staged)
            model = classifier.fit(with_numeric_label(rows, classifier))
            _warn_of_lost_summary(model, reports)
            if calibration:
                _warn_of_evened_groups(reports)
                ending = calibration.stages(classifier, model, PipelineModel(fitted).transform(held))
            elif corrects and reports:
                before = PipelineModel(fitted).transform(dataset)
                classes = class_count(model, before)
                totals, fitted_on = (Totals.of(df, classifier, classes) for df in (before, rows))
                ending = corrected(model, totals.factors(fitted_on))
                warn_if_far_off(ending, classifier, before, totals, " and ".join(one.sampler for one in reports))
            else:
                ending = [model]
        return _with_reports([*early, *fitted, *ending, *stages[last + 1 :]], reports)

    def write(self) -> MLWriter:
        """Spark's own layout, with the samplers as JSON in its metadata."""
        stages: list[object] = list(self.getStages())
        parts = {f"stages/{at}": stage for at, stage in enumerate(stages) if not isinstance(stage, Sampler)}
        samplers = [encode(stage) if isinstance(stage, Sampler) else None for stage in stages]
        return MetadataWriter(self, {"stages": samplers} | {name: self.getOrDefault(name) for name in _OPTIONS}, parts)

    @classmethod
    def read(cls) -> MLReader[Pipeline]:  # type: ignore[override]
        return _Reader(cls)


def last_estimator(stages: Sequence[Any]) -> int:
    return max((at for at, stage in enumerate(stages) if isinstance(stage, Estimator)), default=-1)


def corrects_prior(pipeline: Any) -> bool:
    return isinstance(pipeline, ResamplingPipeline) and pipeline.getOrDefault(pipeline.correct_prior)


def calibration_of(pipeline: Any) -> Calibration | None:
    if not isinstance(pipeline, ResamplingPipeline):
        return None
    method = check.checked("calibration", pipeline.getOrDefault("calibration"), check.optional(check.one_of(*METHODS)))
    marker = check.checked("calibration_col", pipeline.getOrDefault("calibration_col"), check.optional(check.column))
    if marker and not method:
        raise ResampleError('calibration_col marks the rows to calibrate on. Give calibration="sigmoid" too.')
    if method and corrects_prior(pipeline):
        raise ResampleError("calibration does all that correct_prior does. Give only one.")
    return Calibration(method, marker) if method else None


def _sees_label(stage: Any) -> bool:
    if isinstance(stage, Pipeline):
        return any(map(_sees_label, stage.getStages()))
    is_supervised = stage.hasParam("labelCol") or stage.hasParam("estimator")
    return isinstance(stage, Sampler) or (
        isinstance(stage, Estimator) and is_supervised and not isinstance(stage, RFormula)
    )


def _class_col(stages: Sequence[Any]) -> str:
    """That of the first stage which has one."""
    for stage in filter(_sees_label, stages):
        if not isinstance(stage, Sampler) or stage._column_requests()[0].label_kind == "class":
            return _label_of(stage)
    return _label_of(stages[last_estimator(stages)])


def _label_of(stage: Any) -> str:
    if isinstance(stage, Sampler):
        return stage._column_requests()[0].first_label
    if isinstance(stage, Pipeline):
        return _label_of(next(filter(_sees_label, stage.getStages())))
    return stage.getOrDefault("labelCol") if stage.hasParam("labelCol") else _label_of(stage.getOrDefault("estimator"))


def seed_and_key_of(stages: Sequence[Any], rows: DataFrame) -> tuple[int, ColumnNames]:
    """The ``random_state`` of the first sampler or ensemble, and its ``id_col`` if these rows have that."""
    steps = (step for stage in stages for step in (steps_of(stage) if isinstance(stage, Sampler) else [stage]))
    given = next((step._arguments() for step in steps if isinstance(step, TableSampler | Ensemble)), {})
    names, id_col = Names(rows.schema, case_sensitive=False), given.get("id_col")
    return given.get("random_state", 0), id_col if all(map(names.matches, listed_names(id_col))) else None


def _warn_of_evened_groups(reports: Sequence[Report]) -> None:
    steps = (step for report in reports for step in report.steps or [report])
    for step in (step for step in steps if step.groups and not step.parameters.get("reweight")):
        warnings.warn(
            f"{step.sampler} changes each group's class shares by another factor, so the calibrated risks are right "
            "over all the rows but not within each group. Set reweight=True on it for that.",
            ResampleWarning,
            stacklevel=5,
        )


def _with_reports(stages: list[Any], reports: list[Report]) -> PipelineModel:
    model = PipelineModel(stages)
    model.reports = reports  # type: ignore[attr-defined]
    return model


def checked_stages(pipeline: Pipeline) -> list[Any]:
    stages: list[Any] = list(pipeline.getStages())
    last = last_estimator(stages)
    for at, stage in enumerate(stages):
        if not isinstance(stage, Sampler | Estimator | Transformer):
            raise TypeError(f"A stage must be a sampler, an Estimator or a Transformer, not {stage!r}.")
        if isinstance(stage, Sampler):
            stage._check_whole()
            if at > last:
                raise ResampleError(f"No estimator follows {stage!r}, so it would do nothing. Move it before one.")
    if last >= 0 and (corrects_prior(pipeline) or calibration_of(pipeline)):
        check_probabilities(stages[last], "correct_prior" if corrects_prior(pipeline) else "calibration")
    return stages


def fit_stages(
    stages: Sequence[Any], rows: DataFrame, staged: ExitStack, memo: Memo | None = None
) -> tuple[list[Transformer], DataFrame, list[Report]]:
    """The stages before a last estimator. The rows that it gives are what the next stage is to be fitted on."""
    models: list[Transformer] = []
    reports: list[Report] = []
    steps_by_stage = [
        [step.copy() for step in steps_of(stage)] if isinstance(stage, Sampler) else [] for stage in stages
    ]
    succession = Succession(rows, Surroundings(staged, memo=memo))
    steps = [step for stage_steps in steps_by_stage for step in stage_steps]
    for stage, stage_steps, next_steps in zip(stages, steps_by_stage, [*steps_by_stage[1:], []], strict=False):
        for step in stage_steps:
            succession.run(step, steps)
        if stage_steps and not next_steps:  # Connect can't send an estimator a plan that is nested over 100 deep
            succession.rows = under_a_name(succession.rows)
        if isinstance(stage, Chain):
            reports.append(Report.of_steps(type(stage).__name__, {}, succession.reports[-len(stage_steps) :]))
        elif stage_steps:
            reports.append(succession.reports[-1])
        else:
            models.append(stage.fit(succession.rows) if isinstance(stage, Estimator) else stage)
            if models[-1] is not stage:
                _warn_of_lost_summary(models[-1], reports)
            succession.rows = models[-1].transform(succession.rows)
    return models, succession.rows, reports


def is_cut(reports: Sequence[Report]) -> bool:
    return bool(reports) and 2 * _rows_after(reports) <= sum(reports[0].before.values())


def compacted(rows: DataFrame, reports: Sequence[Report], staged: ExitStack) -> DataFrame:
    """Else each of a classifier's passes would read the whole table, or start a task for each of its partitions."""
    count, where = _rows_after(reports), (reports[-1].steps or reports)[-1].parameters["staging"]
    busy_cores = min(task_cores(rows.sparkSession) or 8, 1 + count // _FEWEST_TASK_ROWS)
    return staged.enter_context(Staging(where)).keep(rows.repartition(max(busy_cores, count // _MOST_TASK_ROWS)))


def _rows_after(reports: Sequence[Report]) -> int:
    return sum(filter(None, reports[-1].after.values()))


def _warn_of_lost_summary(model: Any, reports: Sequence[Report]) -> None:
    places = (step.parameters["staging"] for report in reports for step in report.steps or [report])
    if (lasting := [place for place in places if Staging(place).is_lasting]) and getattr(model, "hasSummary", False):
        warnings.warn(_LOST_SUMMARY.format(type(model).__name__, lasting[0]), ResampleWarning, stacklevel=4)


class _Reader(MLReader[Pipeline]):
    def __init__(self, kind: type[ResamplingPipeline]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Pipeline:
        spark = self.sparkSession
        metadata = read_metadata(spark, path, "stages")
        stages = [
            load_stage(spark, f"{path}/stages/{at}") if sampler is None else decode(sampler)
            for at, sampler in enumerate(metadata["stages"])
        ]
        return (
            self._kind(stages=stages)
            ._resetUid(metadata["uid"])
            ._set(**{name: metadata[name] for name in _OPTIONS if name in metadata})
        )
