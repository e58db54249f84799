from fractions import Fraction

import numpy as np
import pytest

from spark_resample._kernels.generation.label_sets import stratified
from spark_resample._kernels.relevance import Relevance
from tests import reference


@pytest.mark.parametrize("seed", range(20))
def test_a_relevance_is_scipys_monotone_cubic_and_crosses_where_it_does(seed):
    rng = np.random.default_rng(seed)
    points = dict(zip(rng.normal(0, 50, 7).tolist(), rng.choice([0, 0.1, 0.45, 0.8, 1], 7).tolist(), strict=True))
    curve, theirs = Relevance.through(points), reference.relevance(None, points)
    for piece in curve.pieces():
        values = np.linspace(piece.start, piece.stop, 9)
        np.testing.assert_allclose(piece.at(values), theirs(values), atol=1e-12)
    values = rng.normal(0, 60, 2000)
    is_rare = np.searchsorted(curve.crossings(0.5), values, "right") % 2 != (curve.heights[0] >= 0.5)
    assert (is_rare == (theirs(values) >= 0.5)).all()


def test_a_value_just_on_the_threshold_is_rare_on_both_sides():
    low, high = Relevance.through({-10: 1, 10: 0, 30: 1}).crossings(0.5)
    assert 0 < low < 1e-12 and 20 - 1e-12 < high <= 20


@pytest.mark.parametrize("seed", range(20))
def test_label_sets_are_shared_out_whole_and_evenly(seed):
    rng = np.random.default_rng(seed)
    has = np.column_stack([rng.random((900, 12)) < np.geomspace(0.01, 0.5, 12), np.ones(900, bool)])
    sets, rows = np.unique(has, axis=0, return_counts=True)
    weights = [Fraction(weight) for weight in rng.permutation([0, 1, *rng.integers(1, 8, seed % 4 + 1)]).tolist()]
    shares = np.array(weights, dtype=float) / float(sum(weights))
    counts = stratified(list(map(np.flatnonzero, sets)), rows, weights, seed)
    assert (counts.sum(axis=1) == rows).all() and counts.min() >= 0
    off = np.abs(sets.T @ counts - has.sum(axis=0)[:, None] * shares)
    assert off[-1].max() < 1 and off[:-1].max() < 2 and off[:-1].mean() < 0.5 and not counts[:, shares == 0].any()
    assert (counts != stratified(list(map(np.flatnonzero, sets)), rows, weights, seed + 1)).any()
