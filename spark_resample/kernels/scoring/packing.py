"""Sharing out sets of rows that must stay together."""

import numpy as np

from spark_resample.kernels.rows.arrays import Floats, Ints


def packed(counts: Ints, shares: Floats) -> Ints:
    """A part for each set, from its rows by class, such that each part has about its share of every class.

    The sets that weigh most in any class go first, each to where it lowers the squared relative shortfall most.
    """
    own = counts / np.maximum(counts.sum(axis=0), 1)
    open_parts = np.flatnonzero(shares)
    filled, parts = np.zeros((len(open_parts), counts.shape[1])), np.zeros(len(counts), dtype=np.int64)
    for at in np.argsort(-own.max(axis=1), kind="stable"):
        best = ((2 * filled + own[at]) @ own[at] / shares[open_parts]).argmin()
        filled[best] += own[at]
        parts[at] = open_parts[best]
    return parts
