"""Whole numbers of rows for the parts of a split."""

from collections.abc import Sequence
from fractions import Fraction
from math import lcm

import numpy as np

from spark_resample._kernels.rows.arrays import Ints
from spark_resample._kernels.rows.draws import uniform


def apportioned(counts: Sequence[int], weights: Sequence[Fraction], salt: int) -> Ints:
    """Rows by class and part. Each cell and each part's total is its share, rounded up or down, and right on average.

    This is Cox's controlled rounding: the remainders move round a cycle of cells, which changes no class's and no
    part's total, until one of them is whole.
    """
    scale = lcm(*(weight.denominator for weight in weights))
    shares = [int(weight * scale) for weight in weights]
    whole, classes = sum(shares), len(counts)
    # A further class fills each part up to a whole number of rows. Sizes are in 1/whole of a row.
    cells = [[count * share for share in shares] for count in counts]
    cells.append([-sum(counts) * share % whole for share in shares])
    # The classes and then the parts are the nodes of a graph, whose edges are the cells that aren't whole yet.
    edges: list[dict[int, None]] = [{} for _ in range(len(cells) + len(shares))]
    for label, part in zip(*np.nonzero(np.array(cells, dtype=object) % whole), strict=True):
        edges[label][len(cells) + int(part)] = edges[len(cells) + part][int(label)] = None
    chances = iter(uniform(np.arange(len(cells) * len(shares)), salt).tolist())
    for start in range(len(cells)):
        while edges[start]:
            cycle = [(min(ends), max(ends) - len(cells)) for ends in _cycle(edges, start)]
            # How far each cell could go, if the even ones rise and the odd ones fall.
            rooms = [
                (cells[label][part] if at % 2 else -cells[label][part]) % whole
                for at, (label, part) in enumerate(cycle)
            ]
            forth, back = min(rooms), whole - max(rooms)
            step = forth if next(chances) < back / (forth + back) else -back
            for at, (label, part) in enumerate(cycle):
                cells[label][part] += -step if at % 2 else step
                if not cells[label][part] % whole:
                    del edges[label][len(cells) + part], edges[len(cells) + part][label]
    return np.array([[cell // whole for cell in row] for row in cells[:classes]], dtype=np.int64)


def _cycle(edges: Sequence[dict[int, None]], start: int) -> list[tuple[int, int]]:
    """Every total is whole, so a node with one edge has another."""
    path = [start, next(iter(edges[start]))]
    while path[-1] not in path[:-1]:
        path.append(next(node for node in edges[path[-1]] if node != path[-2]))
    first = path.index(path[-1])
    return list(zip(path[first:-1], path[first + 1 :], strict=True))
