from fractions import Fraction

import numpy as np
import pytest

from spark_resample._kernels.generation.rounding import apportioned
from spark_resample.model_selection._grouped_splits import with_every_class


@pytest.mark.parametrize("seed", range(40))
def test_every_cell_and_every_part_is_within_a_row_of_its_share(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 10 ** rng.integers(1, 12), rng.integers(1, 40)).tolist()
    weights = [Fraction(int(n), 10) for n in (*rng.integers(0, 30, rng.integers(1, 12)), 1)]
    rows, exact = apportioned(counts, weights, seed), np.outer(counts, np.array(weights) / sum(weights))
    assert rows.sum(axis=1).tolist() == counts
    assert abs(rows - exact).max() < 1 and abs(rows.sum(axis=0) - exact.sum(axis=0)).max() < 1


def test_the_remainders_fall_in_proportion():
    counts, weights = [1, 1, 2, 7], [Fraction(7), Fraction(2), Fraction(1)]
    mean = np.mean([apportioned(counts, weights, salt) for salt in range(2000)], axis=0)
    np.testing.assert_allclose(mean, np.outer(counts, [0.7, 0.2, 0.1]), atol=0.04)


def test_a_part_takes_a_missing_class_only_from_one_that_can_spare_it():
    counts = np.array([[9, 1], [9, 5], [1, 0], [0, 1], [4, 0]])
    assert with_every_class(counts, np.array([0, 0, 1, 2, 2]), 3).tolist() == [1, 0, 1, 2, 2]
