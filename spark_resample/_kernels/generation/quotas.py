"""Whole numbers that sum exactly to a target: largest remainders, ties by keyed draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from spark_resample._kernels.rows.arrays import Ints, Mask, run_starts, sums_before, sums_by
from spark_resample._kernels.rows.draws import draw


@dataclass(frozen=True)
class Shares:
    """Totals, each shared among the rows of its stratum in proportion to their weights.

    It is worked out on levels. A level is some rows of one stratum that have one weight.
    """

    base: Ints  # by level
    is_tied: Mask  # the levels whose remainder is on the line
    winners: Ints  # by stratum: how many rows of those get one more

    @classmethod
    def of(cls, stratum: Ints, weight: Ints, rows: Ints, totals: Ints) -> Shares:
        count = len(totals)
        whole = np.maximum(sums_by(stratum, weight * rows, count), 1)[stratum]
        products = totals[stratum].astype(object) * weight  # which can pass 2**63
        base, remainder = (products // whole).astype(np.int64), (products % whole).astype(np.int64)
        left = totals - sums_by(stratum, base * rows, count)
        order = np.lexsort((-remainder, stratum))
        is_first = run_starts(stratum[order])
        starts_tie = is_first | run_starts(remainder[order])
        tie = np.empty(len(order), dtype=np.int64)
        tie[order] = np.cumsum(starts_tie) - 1
        room = left[stratum] - sums_before(rows[order], is_first)[starts_tie][tie]
        all_win = sums_by(tie, rows, 0)[tie] <= room
        is_tied = ~all_win & (room > 0)
        winners = left - sums_by(stratum, rows * all_win, count)
        return cls(base + all_win, is_tied, winners)


def shared_out(totals: Ints, stratum: Ints, weights: Ints) -> Ints:
    """Each stratum's total in proportion to its weights. The strata rise, and the first of the tied get one more."""
    shares = Shares.of(stratum, weights, np.ones_like(weights), totals)
    tied_before = sums_before(shares.is_tied.astype(np.int64), run_starts(stratum))
    return shares.base + (shares.is_tied & (tied_before < shares.winners[stratum]))


def capped_shares(ratios: Sequence[Fraction], caps: Sequence[int], total: int, salt: int) -> list[int]:
    """`total` shared in proportion to the ratios. What a cap refuses goes to the others by the same rule."""
    unit = math.lcm(*(ratio.denominator for ratio in ratios))
    weights = {i: int(ratio * unit) for i, ratio in enumerate(ratios) if ratio}
    shares, whole = [0] * len(caps), sum(weights.values())
    for i in sorted(weights, key=lambda i: caps[i] / ratios[i]):
        if total * weights[i] < caps[i] * whole:
            break
        shares[i], total, whole = caps[i], total - caps[i], whole - weights.pop(i)
    remainders, luck = {}, draw(np.arange(len(caps)), salt)
    for i, weight in weights.items():
        shares[i], remainders[i] = divmod(total * weight, whole)
    left = total - sum(shares[i] for i in weights)
    for i in sorted(weights, key=lambda i: (-remainders[i], luck[i]))[:left]:
        shares[i] += 1
    return shares
