"""Whole numbers of rows for the parts of a split by several labels: iterative stratification, on counts."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import combinations, cycle, islice

import numpy as np

from spark_resample._kernels.generation.rounding import apportioned
from spark_resample._kernels.rows.arrays import Floats, Ints, by_value, sums_by
from spark_resample._kernels.rows.draws import draw, uniform

_TRADED_SETS = 200
_TRADES = 2_000


def stratified(sets: Sequence[Ints], rows: Ints, weights: Sequence[Fraction], salt: int) -> Ints:
    """Rows by label set and part. Each set lists its labels, and one of those is the label that every row has.

    Each part first gets its share of each set, rounded down. The rows that are left over are taken rarest label first
    (Sechidis et al., 2011), and each goes to the part that most lacks that label. The parts' sizes are exact, which
    leaves the last rows no choice, so parts then trade rows.
    """
    shares = [weight / sum(weights) for weight in weights]
    counts = np.array([rows.astype(object) * share.numerator // share.denominator for share in shares], np.int64).T
    labels, owners = np.concatenate(sets), np.repeat(np.arange(len(sets)), list(map(len, sets)))
    due = sums_by(labels, rows[owners], 0)[:, None] * np.array(shares, dtype=float)
    lacking = due - np.column_stack([sums_by(labels, of_part[owners], 0) for of_part in counts.T])
    room, left_over = apportioned([int(rows.sum())], weights, salt)[0] - counts.sum(axis=0), rows - counts.sum(axis=1)

    luck, holders = draw(np.arange(len(sets)), salt), {label: owners[at] for label, at in by_value(labels)}
    tie_breaks, waiting = uniform(luck[:, None], np.arange(len(shares))), sums_by(labels, left_over[owners], 0)
    while waiting.any():
        rarest = int(np.where(waiting > 0, waiting, waiting.max() + 1).argmin())
        in_turn = holders[rarest][np.argsort(luck[holders[rarest]])]
        for at in np.repeat(in_turn, left_over[in_turn]).tolist():
            all_lacking = lacking[sets[at]].sum(axis=0)
            part = np.lexsort((tie_breaks[at], all_lacking, lacking[rarest].round(6), room > 0))[-1]
            counts[at, part] += 1
            room[part] -= 1
            lacking[sets[at], part] -= 1
            waiting[sets[at]] -= 1
        left_over[in_turn] = 0

    commonest = np.lexsort((luck, -rows))[:_TRADED_SETS]
    has = np.array([np.isin(np.arange(len(due)), sets[at]) for at in commonest], dtype=float)
    counts[commonest] = _traded(counts[commonest], has, lacking, due)
    return counts


def _traded(counts: Ints, has: Floats, lacking: Floats, due: Floats) -> Ints:
    """Two parts swap a row each, as long as that lowers the labels' chi-squared distance from what is due."""
    urgency = np.divide(1, due, out=np.zeros_like(due), where=due > 0)
    pairs, in_vain = list(combinations(np.flatnonzero(due[-1]).tolist(), 2)), 0
    for one, other in islice(cycle(pairs), _TRADES):
        slopes = has @ (urgency[:, one] * lacking[:, one] - urgency[:, other] * lacking[:, other])
        products = has * (urgency[:, one] + urgency[:, other]) @ has.T
        # By the set that the one part gives, and the set that it gets.
        costs = 2 * (slopes[:, None] - slopes - products) + np.diag(products)[:, None] + np.diag(products)
        costs = costs.round(12) * np.outer(counts[:, one] > 0, counts[:, other] > 0)
        in_vain = 0 if costs.min() < 0 else in_vain + 1
        if in_vain == len(pairs):
            break
        if not in_vain:
            given, got = np.unravel_index(costs.argmin(), costs.shape)
            for at, source, target in ((given, one, other), (got, other, one)):
                counts[at, [source, target]] += -1, 1
                lacking[:, [source, target]] += np.outer(has[at], [1, -1])
    return counts
