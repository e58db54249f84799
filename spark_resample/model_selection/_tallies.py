"""Counting a model's predictions in Spark, so that every score follows on the driver from a bounded table.

Spark only counts the rows by score and by block. Curves and intervals follow too, so a further score costs no job.
"""

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.platform.staging import Staging
from spark_resample.errors import ResampleError
from spark_resample.model_selection._scores import Tally

_EXACT_ROWS = 200_000
_LEVELS = 5_000
_NO_SCORE = "The model gave some rows no score, or NaN. Impute the features that are missing."
_LOG_LOSS = f"-log(greatest(if(actual, probability, 1 - probability), {np.finfo(float).eps}D))"
# Probabilities crowd near 0 and 1, and margins have long tails.
_SPREAD = "if(probability IS NULL, asinh(score), log(greatest(score, 1e-16D)) - log(greatest(1 - score, 1e-16D)))"


def tally_of(predictions: DataFrame, most_rows: int, staging: Staging) -> Tally:
    """From ``block``, ``actual``, ``predicted``, ``score``, and any ``probability`` and ``corrected`` one."""
    level = "score"
    if most_rows <= _EXACT_ROWS:
        predictions = predictions.coalesce(1)  # which avoids the shuffle
    else:
        predictions = staging.keep(predictions)
        rows, low, high = predictions.selectExpr("count(*)", f"min({_SPREAD})", f"max({_SPREAD})").collect()[0]
        if rows and (high is None or np.isnan(high)):
            raise ResampleError(_NO_SCORE)
        if rows > _EXACT_ROWS and high > low:
            level = f"floor(({_SPREAD} - {low}D) * {_LEVELS / (high - low)}D)"
    errors = [F.expr(f"sum(pow({name} - int(actual), 2))") for name in ("probability", "corrected")]
    errors.append(F.expr(f"sum(if(probability IS NULL, NULL, {_LOG_LOSS}))"))
    counted = predictions.groupBy(F.expr(level), "block", "actual", "predicted")
    entries = np.array(counted.agg(F.count("*"), F.min("score"), *errors).collect(), dtype=float).reshape(-1, 9)
    if np.isnan(entries[:, 0]).any():
        raise ResampleError(_NO_SCORE)
    return Tally.of(entries)
