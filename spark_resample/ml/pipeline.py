"""A pipeline that resamples only what it is fitted on."""

from __future__ import annotations

import warnings
from contextlib import ExitStack

from pyspark.ml import Estimator, Pipeline, PipelineModel, Transformer
from pyspark.ml.util import MLReader, MLWriter
from pyspark.sql import DataFrame

from spark_resample.base.sampler import Sampler
from spark_resample.base.saving import MetadataWriter, decode, encode, load_stage, read_metadata
from spark_resample.combine.chain import keep_between_steps
from spark_resample.errors import ResampleError, ResampleWarning
from spark_resample.frames.platform.staging import Staging

_LOST_SUMMARY = (
    "The summary of the {} can't give predictions or scores: it reads the training rows on demand, and what "
    'was staged for them in {} is deleted when fit ends. Score the model on a table, or use staging="cache".'
)


class ResamplingPipeline(Pipeline):
    """A `pyspark.ml.Pipeline` that can hold samplers. They act in ``fit`` only.

    ``fit`` returns a stock ``PipelineModel`` without them, which needs nothing of this library.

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

    def _fit(self, dataset: DataFrame) -> PipelineModel:
        stages: list[object] = list(self.getStages())
        last = max((at for at, stage in enumerate(stages) if isinstance(stage, Estimator)), default=-1)
        for at, stage in enumerate(stages):
            if not isinstance(stage, Sampler | Estimator | Transformer):
                raise TypeError(f"A stage must be a sampler, an Estimator or a Transformer, not {stage!r}.")
            if isinstance(stage, Sampler):
                stage._check_whole()
            if isinstance(stage, Sampler) and at > last:
                raise ResampleError(f"No estimator follows {stage!r}, so it would do nothing. Move it before one.")
        fitted, is_resampled, ids_may_be_null = [], False, False
        scratch: list[str] = []
        with ExitStack() as staged:
            for at, stage in enumerate(stages):
                if isinstance(stage, Sampler):
                    dataset = keep_between_steps(dataset, stage, staged) if is_resampled else dataset
                    (dataset, _), report = stage._run(dataset, staged, ids_may_be_null)
                    is_resampled, ids_may_be_null = report.after != report.before, ids_may_be_null or stage._adds_rows
                    places = (step.parameters["staging"] for step in report.steps or [report])
                    scratch += [place for place in places if Staging(place).is_lasting]
                    continue
                model = stage.fit(dataset) if isinstance(stage, Estimator) else stage
                assert isinstance(model, Transformer)
                if scratch and model is not stage and getattr(model, "hasSummary", False):
                    warnings.warn(_LOST_SUMMARY.format(type(model).__name__, scratch[0]), ResampleWarning, stacklevel=3)
                fitted.append(model)
                dataset = model.transform(dataset) if at < last else dataset
        return PipelineModel(fitted)

    def write(self) -> MLWriter:
        """Spark's own layout, with the samplers as JSON in its metadata."""
        stages: list[object] = list(self.getStages())
        parts = {f"stages/{at}": stage for at, stage in enumerate(stages) if not isinstance(stage, Sampler)}
        return MetadataWriter(self, {"stages": [encode(s) if isinstance(s, Sampler) else None for s in stages]}, parts)

    @classmethod
    def read(cls) -> MLReader[Pipeline]:  # type: ignore[override]
        return _Reader(cls)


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
        return self._kind(stages=stages)._resetUid(metadata["uid"])
