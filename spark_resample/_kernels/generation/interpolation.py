"""New rows on the lines between seeds and their partners."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic

import numpy as np

from spark_resample._kernels import limits
from spark_resample._kernels.distance.missing import NULL_LIST, is_missing
from spark_resample._kernels.generation.partners import Nearest, Partners
from spark_resample._kernels.rows.arrays import Floats, Ints, Mask, expand, slices
from spark_resample._kernels.rows.batch import B, Batch
from spark_resample._kernels.rows.draws import draw, uniform
from spark_resample._kernels.rows.sparse import ENTRY_BYTES, SparseRows
from spark_resample._kernels.search.neighborhoods import Neighborhoods

# The share of the way to its partner that a new row may go, or a function that gives it for each seed. A negative one
# leads away from the partner. With None it goes the whole way, to a partner that is no row of the table.
Reach = float | Callable[[Any], Floats] | None

_PENDING_BYTES = 2 * limits.MIB  # stays in cache between the passes over it
_FEWEST_PENDING_ROWS = 256


@dataclass(frozen=True)
class PendingRows:
    """Some new rows that are still to be made: for each seed, `count` of them from its number `first` on."""

    partners: Partners
    first: Ints
    count: Ints


def pending_rows(partners: Partners, quotas: Ints, neighbors: int = 0) -> Iterator[PendingRows]:
    """Pieces of like size, however the quotas differ. Each new row may need a list of so many `neighbors`."""
    ends = np.cumsum(quotas)
    starts = ends - quotas
    row_bytes = int(partners.seeds.row_bytes.max(initial=1)) + ENTRY_BYTES * partners.most_nonzeros + 16 * neighbors
    rows = max(_PENDING_BYTES // row_bytes, min(_FEWEST_PENDING_ROWS, limits.CHUNK_BYTES // row_bytes))
    for part in slices(int(quotas.sum()), rows):
        seeds = slice(int(np.searchsorted(ends, part.start, "right")), int(np.searchsorted(starts, part.stop)))
        begin, end = np.maximum(starts[seeds], part.start), np.minimum(ends[seeds], part.stop)
        yield PendingRows(partners[seeds], begin - starts[seeds], end - begin)


@dataclass(frozen=True)
class NewRows:
    points: Batch  # under their seeds' keys
    seed_keys: Ints  # of the table's rows, as the next are
    partner_keys: Ints
    serial: Ints  # among its seed's new rows
    step: Floats  # the share of the way to its partner


@dataclass(frozen=True)
class Lines(Generic[B]):
    """New rows that lie between their seeds and their partners. Each field has an entry for each new row.

    Attributes
    ----------
    rows : Batch
        The new rows, with their seeds' labels, and not yet rounded.
    hoods : Neighborhoods
        Each one's seed, in ``queries``, and that seed's neighbours.
    partners : Batch
        The neighbour that each heads for, or else its seed.
    step : array of float
        The share of the way that it has gone.
    keys : array of int
        For its random draws.
    """

    rows: Batch
    hoods: Neighborhoods[B, Any]
    partners: Batch
    step: Floats
    keys: Ints

    @property
    def has_partner(self) -> Mask:
        """False where the seed has no neighbour, or picked one that isn't within its radius."""
        return self.partners.key != self.hoods.queries.row_key


@dataclass(frozen=True)
class Interpolation:
    numeric: Mask  # the other slots are the seed's
    whole: Mask  # rounded. All the slots of a one-hot group take the same end's value, so it stays one-hot.
    reach: Reach
    salt: int
    whole_sparse: Sequence[tuple[range, Ints]] = ()  # sparse slots that are rounded, and the exceptions among them
    votes: bool = True  # or else categories and sparse flags are the seed's
    can_be_missing: Mask | None = None  # by slot, if rows with missing cells take part
    sparse_spans: Sequence[tuple[range, int]] = ()  # each sparse feature's slots, and the dense one that shows a null
    bounds: tuple[Floats, Floats] | None = None  # by slot, if a new row needn't lie between two real ones
    finish: Callable[[Lines], Floats] | None = None  # it gives the new rows' features
    labels: Mask | bool = False  # the slots that only `finish` changes

    def __call__(self, pending: PendingRows) -> NewRows:
        seed, serial = expand(pending.count)
        serial += pending.first[seed]
        seeds = pending.partners.starts() if self.votes else pending.partners.seeds
        if self.votes and self.can_be_missing is not None:  # a vote neither fills a missing cell nor empties one
            unvoted = pending.partners.seeds.features
            is_unvoted = (is_missing(unvoted) | is_missing(seeds.features)) & self.can_be_missing
            seeds = replace(seeds, features=np.where(is_unvoted, unvoted, seeds.features))
        luck = draw(draw(seeds.key, self.salt)[seed], serial)
        rows, ends = Batch(*seeds.core)[seed], pending.partners.pick(seed, luck)
        way = np.ones(len(rows))
        if self.reach is not None:
            way = uniform(luck, 1) * (self.reach(seeds)[seed] if callable(self.reach) else self.reach)
        if rows.sparse is not None and ends.sparse is not None:
            rows = replace(rows, sparse=self._between(rows.sparse, ends.sparse, ends.features, way))
        x, step = rows.features, ends.features if self.finish is None else ends.features.copy()
        with np.errstate(invalid="ignore", over="ignore"):  # a category or a missing cell may be infinite
            step -= x
        step[:, ~self.numeric] = 0
        if self.can_be_missing is not None:
            step[is_missing(step)] = 0
        step *= way[:, None]
        x += step
        if self.finish is not None and isinstance(pending.partners, Nearest):
            way = np.where(ends.key == seeds.row_key[seed], 0, way)
            finished = self.finish(Lines(rows, pending.partners.hoods[seed], ends, way, luck))
            np.copyto(x, finished, where=(self.numeric | self.labels) & ~is_missing(x))
        if self.bounds is not None:
            np.copyto(x, np.clip(x, *self.bounds), where=x != seeds.features[seed])
        x[:, self.whole] = np.rint(x[:, self.whole])
        return NewRows(rows, seeds.row_key[seed], ends.key, serial, way)

    def _between(self, starts: SparseRows, ends: SparseRows, dense_ends: Floats, way: Floats) -> SparseRows:
        step = ends - starts
        if self.can_be_missing is not None:
            stays = is_missing(step.values)
            for span, slot in self.sparse_spans:
                stays |= (dense_ends[:, slot] == NULL_LIST)[step.owners] & step.is_in(span)
            step = step.keeping(~stays)
        if not self.votes:
            return starts + step.keeping(~self._are_flags(step)).times(way)
        new = starts + step.times(way)
        if self.whole_sparse:
            new = new.with_values(np.where(self._are_flags(new), np.rint(new.values.clip(0, 1)), new.values))
        return new

    def _are_flags(self, rows: SparseRows) -> Mask:
        """For each of their nonzeros."""
        are_flags = np.zeros(len(rows.values), dtype=bool)
        for span, exceptions in self.whole_sparse:
            are_flags |= rows.is_in(span) & ~np.isin(rows.slots, exceptions)
        return are_flags
