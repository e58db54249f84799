"""Fitting scikit-learn's models."""
