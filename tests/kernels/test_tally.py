import numpy as np
from scipy.stats import norm

from spark_resample.model_selection._scores import BLOCKS, SCORES, Tally, margin


def tally(y, score, block):
    return Tally.of(np.column_stack([score, block, y, score > 0.5, np.ones(len(y)), score, score, score, score]))


def test_an_interval_of_one_split_covers_the_truth_19_times_in_20():
    rng, at, covered, widths = np.random.default_rng(0), SCORES.index("roc_auc"), [], []
    for _ in range(200):
        y = rng.random(1000) < 0.1
        own = tally(y, rng.normal(size=1000) + y, rng.integers(BLOCKS, size=1000))
        auc = own.scores(0.01, 10)[at]
        widths.append(margin(np.array([auc]), own.without_each_block(0.01, 10)[:, at], 0.95))
        covered.append(abs(auc - norm.cdf(0.5**0.5)) < widths[-1])
    assert 0.9 < np.mean(covered) < 0.99 and np.mean(widths) < 0.06


def test_the_curves_of_a_calibrated_model():
    rng = np.random.default_rng(1)
    risk = rng.beta(0.5, 5, 200_000)
    y = rng.random(len(risk)) < risk
    own = tally(y, risk, np.zeros(len(y)))
    rows, predicted, observed = own.calibration()
    np.testing.assert_allclose(observed, predicted, rtol=0.2)
    assert rows[0] == 40_000 and rows[-1] == 2_000 and (np.diff(predicted / rows) > 0).all()
    half = np.sort(risk[y])[::-1][int(np.ceil(y.sum() / 2)) - 1]
    assert own.precisions()[49] == y[risk >= half].mean()
