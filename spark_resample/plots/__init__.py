"""Pictures of runs and comparisons, from bounded samples. Each function returns a matplotlib Figure."""

from importlib.util import find_spec as _find_spec

if _find_spec("matplotlib") is None:
    raise ImportError("Pictures need matplotlib. Install this package with its [plot] extra.")

from spark_resample.plots._charts import broken_rules as broken_rules
from spark_resample.plots._charts import class_counts as class_counts
from spark_resample.plots._charts import convergence as convergence
from spark_resample.plots._charts import rounds as rounds
from spark_resample.plots._comparisons import calibration as calibration
from spark_resample.plots._comparisons import comparison as comparison
from spark_resample.plots._comparisons import precision_recall as precision_recall
from spark_resample.plots._comparisons import sampling_rates as sampling_rates
from spark_resample.plots._comparisons import training_rows as training_rows
from spark_resample.plots._rows import projection as projection
