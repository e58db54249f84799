"""Curves from a model's probability of one class to that class's true rate."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from spark_resample._kernels.rows.arrays import Floats

MOST_LOG_ODDS = 36.0  # beyond it, a double can't tell a probability from 1

Points = tuple[Floats, Floats, Floats]  # probabilities, rates and weights, to which a rising curve is to be fitted


class Bins(NamedTuple):
    """Rows of nearly equal log-odds, in rising order, counted by their weights."""

    log_odds: Floats
    hits: Floats  # the rows of the class
    misses: Floats
    hit_weight: float  # of one such row, on average
    miss_weight: float

    @classmethod
    def of(cls, place: Floats, log_odds: Floats, is_hit: Floats, rows: Floats, weights: Floats) -> Bins:
        """From an entry for the hits, and one for the misses, at each place."""
        number = np.unique(place, return_inverse=True)[1]
        centres = np.bincount(number, log_odds * rows) / np.bincount(number, rows)
        hits, misses = (np.bincount(number, weights * side).astype(float) for side in (is_hit, 1 - is_hit))
        miss_weight = misses.sum() / max(rows @ (1 - is_hit), 1)
        return cls(centres, hits, misses, hits.sum() / max(rows @ is_hit, 1) or miss_weight, miss_weight)


def isotonic_points(bins: Bins) -> Points:
    """Half a row at either end keeps every rate above 0 and below 1."""
    hits, misses = bins.hits.copy(), bins.misses.copy()
    hits[0] += bins.hit_weight / 2
    misses[-1] += bins.miss_weight / 2
    has_weight = hits + misses > 0
    weights = (hits + misses)[has_weight]
    return _expit(bins.log_odds[has_weight]), hits[has_weight] / weights, weights


def sigmoid_points(bins: Bins) -> Points:
    """Platt's logistic curve of the log-odds, at points so close that straight lines between them are within 0.1%."""
    from sklearn.linear_model import LogisticRegression  # slow to import

    # A probability of exactly 0 or 1, as a forest gives, counts as just beyond the others.
    is_certain = np.abs(bins.log_odds) >= MOST_LOG_ODDS - 1
    others = bins.log_odds[~is_certain] if not is_certain.all() else np.zeros(1)
    low = others.min() - 1 if is_certain[0] else -MOST_LOG_ODDS
    high = others.max() + 1 if is_certain[-1] else MOST_LOG_ODDS
    x = bins.log_odds.clip(low, high)
    # As if one row of each side were of the other, which keeps the slope finite where the classes don't overlap.
    moved = bins.misses * bins.hit_weight / (bins.misses.sum() + 2 * bins.hit_weight)
    moved -= bins.hits * bins.hit_weight / (bins.hits.sum() + 2 * bins.hit_weight)
    hits, misses = bins.hits + moved, np.maximum(bins.misses - moved, 0)
    centre, spread = x.mean(), x.std() or 1.0
    fit = LogisticRegression(C=1e9, solver="newton-cholesky", tol=1e-10).fit(
        np.tile((x - centre) / spread, 2)[:, None],
        np.repeat([1, 0], len(x)),
        np.append(hits, misses) / bins.hit_weight,
    )
    slope, offset = fit.coef_[0, 0] / spread, fit.intercept_[0] - fit.coef_[0, 0] * centre / spread
    if slope <= 1e-9:
        return np.array([0.0, 1.0]), np.full(2, hits.sum() / (hits + misses).sum()), np.ones(2)
    steps = np.arange(-MOST_LOG_ODDS, MOST_LOG_ODDS, 0.05)
    grid = np.unique(np.concatenate([steps, (steps - offset) / slope, [MOST_LOG_ODDS]]).clip(low, high))
    scores, first = np.unique(_expit(grid), return_index=True)
    return scores, _expit((slope * grid[first] + offset).clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)), np.ones(len(scores))


def _expit(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(-log_odds))
