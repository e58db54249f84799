import operator
from fractions import Fraction
from functools import reduce

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from spark_resample._kernels.clustering.kmeans import Centres, _leading
from spark_resample._kernels.clustering.sums import Sums
from spark_resample.under_sampling._sbc import capped_shares


@pytest.mark.parametrize("seed", range(5))
def test_a_step_gives_the_means_and_the_same_bits_in_any_order(kernel, seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy((500, 3)) ** 3
    centres, keys, grid = x[:4], np.arange(500) << 20, 1e-6
    moved = []
    for parts in (1, 7):
        blocks = np.array_split(rng.permutation(500), parts)
        sums = reduce(operator.add, (Sums.of(x[rows], keys[rows], centres, grid) for rows in blocks))
        moved.append(sums.step(centres, grid)[0])
    home = cdist(x, centres).argmin(axis=1)
    assert (moved[0] == moved[1]).all() and len(sums.digits) > 1
    np.testing.assert_allclose(moved[0], [x[home == c].mean(axis=0) for c in range(4)], atol=grid)


def test_both_kernels_take_the_same_steps_to_the_means(under_both_kernels):
    x = np.random.default_rng(0).integers(0, 3, (12_000, 30)).astype(float)  # with ties, and clusters of several blocks

    def steps():
        path = [x[:3]]
        for _ in range(3):
            path.append(Sums.of(x, np.arange(len(x)), path[-1], 1e-6).step(path[-1], 1e-6)[0])
        return path

    path, compiled_path = under_both_kernels(steps)
    np.testing.assert_equal(path, compiled_path)
    home = cdist(x, x[:3]).argmin(axis=1)
    np.testing.assert_allclose(path[1], [x[home == c].mean(axis=0) for c in range(3)], atol=1e-6)


def test_an_empty_cluster_moves_to_a_far_row():
    x, centres = np.array([[0.0], [1], [9]]), np.array([[1.0], [-50]])
    moved, gain = Sums.of(x, np.arange(3), centres, 1e-6).step(centres, 1e-6)
    assert moved[1] == 9 and gain == np.inf


@pytest.mark.parametrize("seed", range(30))
def test_capped_shares_are_the_repeated_rule_rounded(seed):
    rng = np.random.default_rng(seed)
    caps = rng.integers(0, 60, 8).tolist()
    ratios = [Fraction(cap, int(rng.integers(1, 30))) for cap in caps]
    total, full = int(rng.integers(0, sum(caps) + 1)), {i for i in range(8) if not caps[i]}
    for _ in range(9):
        left, weight = total - sum(caps[i] for i in full), sum(r for i, r in enumerate(ratios) if i not in full)
        exact = [caps[i] if i in full else left * ratios[i] / weight for i in range(8)]
        full |= {i for i in range(8) if exact[i] > caps[i]}
    shares = capped_shares(ratios, caps, total, seed)
    assert sum(shares) == total and all(abs(share - e) < 1 for share, e in zip(shares, exact, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_many_problems_are_each_solved_as_if_alone(seed):
    rng = np.random.default_rng(seed)
    problem = np.repeat(range(400), np.r_[1, 2, 500, 500, rng.integers(1, 30, 396)])
    x, keys = rng.normal(size=(len(problem), 3)).round(1), np.arange(len(problem))
    x[problem == 3] = x[problem == 3][rng.integers(0, 3, 500)]
    together = Centres.fit(x, keys, problem, 5, seed)
    cluster, ours, theirs = together.cluster_of(x, problem), 0.0, 0.0
    assert np.bincount(together.problem)[:4].tolist() == [1, 2, 5, 3]
    for own in range(30):
        rows = problem == own
        centres = Centres.fit(x[rows], keys[rows], 0 * problem[rows], 5, seed).x
        np.testing.assert_equal(together.x[together.problem == own], centres)
        distances = ((x[rows, None] - centres) ** 2).sum(axis=2)
        np.testing.assert_allclose(distances[np.arange(rows.sum()), cluster[rows]], distances.min(axis=1))
        ours += distances.min(axis=1).sum()
        theirs += KMeans(len(centres), n_init=5, random_state=0).fit(x[rows]).inertia_
    assert ours < 1.2 * theirs


@pytest.mark.parametrize("spread", [0, 1, 8])
def test_the_leading_rows_include_the_winners_however_uneven_the_weights(spread):
    rng = np.random.default_rng(spread)
    problem, wanted = np.repeat([0, 2, 3], [3, 500, 2000]), np.array([5, 0, 1, 40])
    weights = rng.lognormal(0, spread, len(problem))
    race = weights / rng.exponential(size=len(problem))
    leads = _leading(race, weights, problem, wanted)
    for number, count in enumerate(wanted):
        rows = np.flatnonzero(problem == number)
        assert leads[rows[np.argsort(-race[rows])[:count]]].all()
    assert spread == 8 or leads.sum() < 300
