"""Judging predictions, and parting rows for that."""
