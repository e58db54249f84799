"""The spark-resample command."""
