"""Class shares as weights before a fit, and as a correction after it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.run import Run
from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.reading.opening import open_table
from spark_resample._engine.reading.table import Table, TableOptions
from spark_resample._engine.schema.columns import ColumnRequest
from spark_resample._engine.schema.quoting import quoted
from spark_resample._kernels import limits
from spark_resample.base._inputs import spark_frame
from spark_resample.base._report import Report
from spark_resample.base._strategy import Classes
from spark_resample.base.check import as_list
from spark_resample.errors import ResampleError


def class_weights(df: DataFrame, label_col: str = "label") -> Column:
    """Weights with which every class counts the same: scikit-learn's ``class_weight="balanced"``.

    Parameters
    ----------
    df : DataFrame
        The table whose classes are counted. The result is a column, for ``withColumn``.
    label_col : str, default="label"
        The class column.

    Examples
    --------
    >>> df = spark.range(100).selectExpr("int(id < 20) label")
    >>> sorted(row.weight for row in df.withColumn("weight", class_weights(df)).distinct().collect())
    [0.625, 2.5]
    """
    table = count_classes(df, label_col)
    weights = F.array(*(F.lit(sum(table.counts) / len(table.counts) / count) for count in table.counts))
    return F.get(weights, table.census.class_of(F.col(quoted(table.columns.label.name))).cast("int"))


def count_classes(
    df: DataFrame, label_col: str, random_state: int = 0, id_col: str | Sequence[str] | None = None
) -> Table:
    df = spark_frame(df)
    options = TableOptions(ColumnRequest(label_col, id_col=id_col, uses_features=False), random_state=random_state)
    return open_table(df, options, Run.of(df.sparkSession, Staging("none"), "Classes"))


def correct_prior(
    report: Report, probability_col: str = "probability", *, labels: Sequence[Any] | None = None
) -> Column:
    """The probability vector of a model fitted on resampled rows, mapped back to the true class shares.

    Parameters
    ----------
    report : Report
        Of the run that made the training rows.
    probability_col : str, default="probability"
        The column with the model's probability vector.
    labels : list, optional
        The class of each position of the vector, such as a ``StringIndexerModel``'s labels. Not
        needed if the model was fitted on the labels themselves: whole numbers from 0, or false and true.

    Examples
    --------
    >>> from pyspark.ml.linalg import Vectors
    >>> from spark_resample import RandomUnderSampler
    >>> report = RandomUnderSampler().plan(spark.range(100).selectExpr("int(id < 25) label"))
    >>> scored = spark.createDataFrame([(Vectors.dense(0.5, 0.5),)], ["probability"])
    >>> scored.select(correct_prior(report)).head()[0]
    DenseVector([0.75, 0.25])
    """
    if not isinstance(report, Report):
        raise ResampleError(
            f"correct_prior needs the class counts in a Report, not a {type(report).__name__}. Give the run's "
            "result.report. For a pipeline, fit ResamplingPipeline(correct_prior=True) instead."
        )
    refuse_groups([report])
    factors = _factors(report, labels)
    shares = vector_to_array(F.col(quoted(probability_col)))
    misfit = F.raise_error(f"The probability vector doesn't have {len(factors)} classes. Give their order in labels.")
    return array_to_vector(F.when(F.size(shares) == len(factors), rescaled(shares, factors)).otherwise(misfit))


def rescaled(shares: Column, factors: Sequence[float]) -> Column:
    """Each probability times its factor, scaled to add up to 1 again."""
    scaled = F.zip_with(shares, F.array(*map(F.lit, factors)), lambda share, factor: share * factor)
    return F.aggregate(
        scaled, F.lit(0.0), lambda so_far, share: so_far + share, lambda total: F.transform(scaled, lambda s: s / total)
    )


def has_groups(reports: Sequence[Report]) -> bool:
    return any(step.groups for report in reports for step in (report, *report.steps))


def refuse_groups(reports: Sequence[Report]) -> None:
    if has_groups(reports):
        raise ResampleError(
            "With group_cols, each group's class shares change by another factor, so no one correction fits. "
            'Set reweight=True on the sampler, and use a ResamplingPipeline with calibration="sigmoid".'
        )


def _factors(report: Report, labels: Any) -> list[float]:
    """By position in the vector. A position whose class the table lacks has a prior of zero."""
    known, before = list(report.before), list(report.before.values())
    if labels is None:
        if any(isinstance(label, str) or not 0 <= label < limits.MAX_CLASSES for label in known):
            raise ResampleError(f"The classes are {known[:20]}, so give labels: the class of each position.")
        labels = range(int(max(known)) + 1)
    if (listed := as_list(labels)) is None:
        raise ResampleError(f"labels must be a list with the class of each position, not {labels!r}.")
    classes, positions = Classes.counted(known, [before]), {}
    for position, label in enumerate(listed):
        with suppress(ResampleError):
            positions[classes.index(label)] = position
    factors = [0.0] * len(listed)
    for index, label in enumerate(known):
        if index in positions and (after := report.after[label]):
            factors[positions[index]] = before[index] / after
        elif index in positions:
            raise ResampleError(f"The report has no rows of class {label!r} after resampling. Give a run's.")
        elif report.after[label] != 0:
            raise ResampleError(f"labels lacks the class {label!r}. The classes are {known[:20]}.")
    return factors
