"""The algorithms by brute force, as their papers state them. Class 1 is the minority; sets hold row numbers."""

import math
from fractions import Fraction
from itertools import groupby

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.spatial.distance import cdist, pdist


def knn(x, queries, pool, k):
    pool = np.asarray(pool)
    distance = cdist(x[queries], x[pool], "sqeuclidean")
    distance[np.asarray(queries)[:, None] == pool] = np.inf
    return pool[np.argsort(distance, axis=1, kind="stable")[:, :k]]


def rows(mask):
    return np.flatnonzero(mask)


def majority_neighbors(x, y, k):
    """By minority row."""
    return dict(zip(rows(y == 1), (y[knn(x, rows(y == 1), rows(y >= 0), k)] == 0).sum(axis=1), strict=True))


def danger(x, y, m=10):
    return {row for row, n in majority_neighbors(x, y, m).items() if m / 2 <= n < m}


def bn_sets(x, y, k1, k2, k3):
    f = [row for row, n in majority_neighbors(x, y, k1).items() if n < k1]
    b = np.unique(knn(x, f, rows(y == 0), k2))
    return set(f), set(b), set(knn(x, b, f, k3).ravel())


def tomek_majority_ends(x, y, among):
    nearest = dict(zip(among, knn(x, among, among, 1)[:, 0], strict=True))
    return {row for row, other in nearest.items() if nearest[other] == row and (y[row], y[other]) == (0, 1)}


def oss_kept(x, y, seeds):
    start = sorted({*rows(y == 1), *seeds})
    others = sorted(set(rows(y == 0)) - set(seeds))
    misclassified = [row for row, (near,) in zip(others, knn(x, others, start, 1), strict=True) if y[near] == 1]
    kept = sorted(start + misclassified)
    return set(kept) - tomek_majority_ends(x, y, kept)


def ncl_kept(x, y, k=3):
    kept = set(range(len(y)))
    for row, near in enumerate(knn(x, rows(y >= 0), rows(y >= 0), k)):
        if (y[near] != y[row]).sum() > k / 2:
            kept -= {row} if y[row] == 0 else set(near[y[near] == 0])
    return kept


def near_miss_kept(x, y, version, k=3):
    """The majority rows."""
    minority, majority = rows(y == 1), rows(y == 0)
    if version == 3:
        majority = np.unique(knn(x, minority, majority, 3))
    distances = np.sort(cdist(x[majority], x[minority]), axis=1)
    means = (distances[:, -k:] if version == 2 else distances[:, :k]).mean(axis=1)
    return set(majority[np.argsort(-means if version == 3 else means)[: len(minority)]])


def edited_in_rounds(x, y, ks, repeats):
    left = rows(y >= 0)
    for k in ks:
        earlier, left = left, left[(y[left] == 1) | (y[knn(x, left, left, k)] == 0).all(axis=1)]
        if (y[left] == 0).sum() < y.sum() or (repeats and len(left) == len(earlier)):
            break
    return set(left)


def sparsity(x):
    return pdist(x).mean() ** (math.log(len(x), 1.6) ** 1.8 * 0.16) / len(x)


def value_differences(codes, y):
    """Between the minority's rows."""
    total = 0
    for column in codes.T:
        shares = np.array(
            [np.bincount(y[column == value], minlength=2) / (column == value).sum() for value in column[y == 1]]
        )
        total = total + cdist(shares, shares, "cityblock") ** 2
    return total


def filtered(x, y, tree, parts_in, most_wrong):
    """The rows that the iterative-partitioning filter keeps, and how many it removes in each round."""
    left, removed = np.arange(len(y)), []
    while len(removed) < 3 or max(removed[-3:]) >= 0.01 * len(y):
        parts = parts_in(len(removed))[left]
        wrong = sum(tree.fit(x[left[parts == p]], y[left[parts == p]]).predict(x[left]) != y[left] for p in set(parts))
        removed.append((wrong > most_wrong).sum())
        left = left[wrong <= most_wrong]
    return left, removed


def quantile(values, share):
    return np.sort(values)[math.ceil(Fraction(share) * len(values)) - 1]


def box_plot_points(values):
    first, median, third = (quantile(values, share) for share in (0.25, 0.5, 0.75))
    points = {float(median): 0.0}
    for side, quartile in ((-1, first), (1, third)):
        is_outlier = side * (values - quartile) > 1.5 * (third - first)
        if is_outlier.any():
            whisker = side * (side * values[~is_outlier]).max()
            points[float(whisker if whisker != median else side * (side * values[is_outlier]).min())] = 1.0
    return points


def relevance(values, points=None):
    """A function. SciPy's monotone cubic is given a level stretch at each end, so that it starts and ends flat."""
    points = points or box_plot_points(values)
    at = sorted(points)
    curve = PchipInterpolator([at[0] - 1, *at, at[-1] + 1], [points[x] for x in (at[0], *at, at[-1])])
    return lambda y: curve(np.clip(y, at[0], at[-1]))


def rare_ranges(y, relevance, threshold=0.5):
    """The rows of each stretch of the sorted values that reaches the threshold."""
    order = np.argsort(y)
    stretches = groupby(order, lambda row: relevance(y[row]) >= threshold)
    return [np.sort(list(members)) for is_rare, members in stretches if is_rare]


def smogn_seeds(x, members, k=5):
    """For each row of a range: its neighbours, those of them that it may interpolate with, and its safe distance."""
    seeds = {}
    for row, near in zip(members, knn(x, members, members, k), strict=True):
        safe = np.median([math.dist(x[row], x[other]) for other in members if other != row]) / 2
        seeds[row] = set(near), {other for other in near if math.dist(x[row], x[other]) < safe}, safe
    return seeds


def mlsmote_seeds(x, labels, k=5):
    """For each row and each rare label of it: the row, its neighbours with that label, and its new row's labels."""
    imbalance = labels.sum(axis=0).max() / labels.sum(axis=0)
    for bag in (rows(column) for column in labels.T[imbalance > imbalance.mean()]):
        for row, near in zip(bag, knn(x, bag, bag, min(k, len(bag) - 1)), strict=True):
            yield row, set(near), tuple(labels[[row, *near]].mean(axis=0) > 0.5)
