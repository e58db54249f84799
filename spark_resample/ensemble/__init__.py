"""Ensembles of `pyspark.ml` classifiers, each fitted on rows that are balanced anew."""
