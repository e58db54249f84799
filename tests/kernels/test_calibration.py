import numpy as np
import pytest
from scipy.optimize import root
from scipy.special import expit

from spark_resample._kernels.calibration import MOST_LOG_ODDS, Bins, isotonic_points, sigmoid_points


def binned(log_odds, y):
    ones = np.ones(len(y))
    return Bins.of(np.floor(log_odds * 200), log_odds, y.astype(float), ones, ones)


@pytest.mark.parametrize(("spread", "slope", "offset"), [(2, 1, -4), (0.05, 40, -3), (8, 0.2, 0), (1, 30, -40)])
def test_the_sigmoid_is_platts(spread, slope, offset):
    rng = np.random.default_rng(0)
    log_odds = (rng.normal(size=5000) * spread).round(2).clip(-30, 30) + 0.001
    y = rng.random(len(log_odds)) < expit(slope * log_odds + offset)
    scores, rates, _ = sigmoid_points(binned(log_odds, y))
    targets = np.where(y, (y.sum() + 1) / (y.sum() + 2), 1 / ((~y).sum() + 2))
    terms = np.array([log_odds, np.ones(len(y))])
    a, b = root(lambda line: terms @ (expit(line @ terms) - targets), [slope / 2, offset / 2], tol=1e-12).x
    np.testing.assert_allclose(
        np.interp(expit(log_odds), scores, rates), expit(a * log_odds + b), rtol=0.002, atol=1e-6
    )


@pytest.mark.parametrize("points", [sigmoid_points, isotonic_points])
def test_certain_votes_and_classes_that_do_not_overlap_give_no_certain_risk(points):
    log_odds, y = np.repeat([-MOST_LOG_ODDS, -1, 1, MOST_LOG_ODDS], [900, 50, 25, 25]), np.arange(1000) >= 950
    scores, rates, _ = points(binned(log_odds, y))
    risks = np.interp(expit(log_odds), scores, rates)
    assert 0 < risks[0] < 0.01 and 0.9 < risks[-1] < 1 and risks.mean() == pytest.approx(0.05, rel=0.05)


@pytest.mark.parametrize("log_odds", [np.zeros(1000), -np.linspace(-1, 1, 1000)], ids=["constant", "reversed"])
def test_a_model_without_skill_gets_the_true_rate(log_odds):
    assert sigmoid_points(binned(log_odds, np.arange(1000) >= 900))[1] == pytest.approx([0.1, 0.1], rel=0.02)
