"""Pipelines that resample, corrections for what that does to the class shares, and weights to use instead."""

from spark_resample.pipeline._pipeline import ResamplingPipeline as ResamplingPipeline
from spark_resample.pipeline._priors import class_weights as class_weights
from spark_resample.pipeline._priors import correct_prior as correct_prior
from spark_resample.pipeline._relevance import relevance_weights as relevance_weights
