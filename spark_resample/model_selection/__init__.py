"""Splits, folds, samples and comparisons."""

from spark_resample.model_selection._comparison import compare as compare
from spark_resample.model_selection._results import Comparison as Comparison
from spark_resample.model_selection._sample_by import sample_by as sample_by
from spark_resample.model_selection._splits import stratified_folds as stratified_folds
from spark_resample.model_selection._splits import stratified_split as stratified_split
