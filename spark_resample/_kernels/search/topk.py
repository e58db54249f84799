"""Exact k nearest rows, inside given cells. Routing, scanning and K-means all go through here.

Float32 products give a lower bound on each distance, with their rounding error already taken off.
Only pairs whose bound could beat the query's k-th best are measured in float64. The answer is thus
that of float64 brute force, with ties to the lower pool index, whatever the batch, CPU or kernel.
"""

import numpy as np

from spark_resample._kernels.distance.metric import Space
from spark_resample._kernels.rows.arrays import Array, Floats, Ints, Mask, by_value, place_in_run, run_starts
from spark_resample._kernels.rows.numbering import shared
from spark_resample._kernels.search.dispatch import start_scan
from spark_resample._kernels.search.small_cells import SmallCells


def nearest(queries: Space, pool: Space, k: int) -> tuple[Ints, Floats]:
    """Pool indices and squared distances, nearest first; -1 and inf where the pool runs out.

    A row whose squared distance overflows never counts.
    """
    visit = np.arange(len(queries)), np.arange(len(pool))
    return _search(queries, pool, k, None, [visit] if len(queries) and len(pool) else [])


def nearest_in_cells(
    queries: Space, query_cells: Array, pool: Space, pool_cells: Array, k: int, *, bound: Floats | None = None
) -> tuple[Ints, Floats]:
    """As `nearest`, among the pool rows that share a cell with the query.

    Cell -1 is no cell. A pool row names no other cell twice.
    `bound` is, for each query, the greatest squared distance at which a pool row still counts.
    """
    if (len(query_cells), len(pool_cells)) != (len(queries), len(pool)):
        raise ValueError("each query and each pool row must have one row of cells")
    small = SmallCells.find(query_cells, pool_cells, queries.coordinates.shape[1] + queries.codes.shape[1])
    visited, homes = (small.others(cells) if small else cells for cells in (query_cells, pool_cells))
    members = {cell: at // homes.shape[1] for cell, at in by_value(homes.ravel())}
    is_any_order = visited.shape[1] == 1 or (bound is not None and np.isfinite(bound).all())
    visits = [
        (at // cells.shape[1], members[cell])
        for cells in ([visited] if is_any_order else _best_then_others(visited))
        for cell, at in by_value(cells.ravel())
        if cell in members
    ]
    index, distance = _search(queries, pool, k, bound, visits)
    if small:
        small.add_to(index, distance, queries, query_cells, pool, distance[:, -1] if bound is None else bound)
    return index, distance


def first_duplicates(identity: Ints, keys: Ints, most: int) -> Mask:
    """Mark the `most` lowest keys of each identical vector: the rest can never win a tie."""
    keep = np.ones(len(keys), dtype=bool)
    if len(crowded := shared(identity, most)):
        rows = np.flatnonzero(np.isin(identity, crowded))
        rows = rows[np.lexsort((keys[rows], identity[rows]))]
        keep[rows[place_in_run(run_starts(identity[rows])) >= most]] = False
    return keep


def _best_then_others(query_cells: Array) -> tuple[Array, Array]:
    """A query's best cell goes first: it sets a bound that little in the other cells beats."""
    first = np.arange(len(query_cells)), (query_cells >= 0).argmax(axis=1)
    others = query_cells.copy()
    others[first] = -1
    return query_cells[first][:, None], others


def _search(
    queries: Space, pool: Space, k: int, bound: Floats | None, visits: list[tuple[Ints, Ints]]
) -> tuple[Ints, Floats]:
    """Each visit names some queries, and the pool rows that they all meet."""
    # The compiled scan checks no index, so shapes that disagree must stop here.
    if k < 1:
        raise ValueError(f"k must be at least 1, not {k}")
    if queries.coordinates.shape[1] != pool.coordinates.shape[1] or queries.codes.shape[1] != pool.codes.shape[1]:
        raise ValueError("the queries and the pool must have the same features")
    if bound is not None and bound.shape != (len(queries),):
        raise ValueError(f"there are {len(queries)} queries, but the bounds have shape {bound.shape}")
    scan = start_scan(queries, pool, k, np.full(len(queries), np.inf) if bound is None else bound, visits)
    for rows, members in visits:
        scan.compare(rows, members)
    return scan.finish()
