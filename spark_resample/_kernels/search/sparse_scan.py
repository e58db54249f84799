"""The scan of rows with sparse slots.

Most of the products come from the few slots that many rows share, such as common words. Those join the dense
features in the GEMM, and a sparse product adds the rest.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from spark_resample._kernels.distance.metric import Space
from spark_resample._kernels.rows.arrays import Array, Ints, positions, weighted_slices
from spark_resample._kernels.rows.sparse import SparseRows
from spark_resample._kernels.search.numpy_scan import NumpyScan

_COMMON_SHARE = 1 / 32  # from this share of the rows on, a slot costs less in the GEMM
_MOST_COMMON = 1024
_TILE_MEMBERS, _TILE_QUERIES = 8192, 1024
_TILE_VALUES = 1 << 20


class SparseScan(NumpyScan):
    def compare(self, rows: Ints, members: Ints) -> None:
        for part in self._tiles(self.pool, members, max(_TILE_MEMBERS, 8 * self.k)):
            self._compare_part(rows, members[part])

    def _compare_part(self, rows: Ints, members: Ints) -> None:
        centre, theirs = self._centre_of(members), _sparse(self.pool)[members]
        slots, place, shares = np.unique(theirs.slots, return_inverse=True, return_counts=True)
        # The slots are numbered anew, the commonest first. The last number is for those that no member has.
        number = np.append(np.argsort(np.argsort(-shares)), len(slots))
        common = min(int((shares >= _COMMON_SHARE * len(members)).sum()), _MOST_COMMON)
        slots = np.append(slots, np.iinfo(np.int64).max)

        def parted(space: Space, at: Ints, sparse: SparseRows, places: Ints) -> tuple[Array, Any, Array]:
            """The dense columns with two extra ones, the rare slots, and the squared norms."""
            sparse = SparseRows.of(sparse.counts, number[places], sparse.values * self.zoom)
            padded, norms = self._centred(space, at, centre)
            dense = sparse.keeping(sparse.slots < common).matrix(common, np.float32).toarray()
            rare = sparse.keeping(sparse.slots >= common).matrix(len(slots), np.float32)
            return np.hstack([dense, padded]), rare, norms + sparse.squared_norms().astype(np.float32)

        left, their_rare, their_norms = parted(self.pool, members, theirs, place)
        left[:, :-2] *= -2
        left[:, -2], left[:, -1] = their_norms * (1 - self.error), 1
        their_rare *= np.float32(-2)
        for part in self._tiles(self.queries, rows, _TILE_QUERIES):
            ours = _sparse(self.queries)[rows[part]]
            places = positions(slots, ours.slots)
            places[slots[places] != ours.slots] = len(slots) - 1
            right, our_rare, norms = parted(self.queries, rows[part], ours, places)
            right[:, -2], right[:, -1] = 1, norms * (1 - self.error)
            lower = left @ right.T
            lower += (their_rare @ our_rare.T.tocsr()).toarray()
            self._shortlist(lower, rows[part], members, norms)

    def _tiles(self, space: Space, at: Ints, most: int) -> Iterator[slice]:
        starts = _sparse(space).starts
        return weighted_slices(np.maximum(starts[at + 1] - starts[at] + self.width, _TILE_VALUES / most), _TILE_VALUES)


def _sparse(space: Space) -> SparseRows:
    assert space.sparse is not None
    return space.sparse
