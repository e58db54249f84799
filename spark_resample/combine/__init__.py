"""Samplers made of other samplers."""
