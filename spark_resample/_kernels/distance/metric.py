"""The distance between rows: scaled Euclidean or cosine, plus a penalty for each category that differs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from spark_resample._kernels.distance.missing import Imputer, present
from spark_resample._kernels.distance.scales import Scale
from spark_resample._kernels.rows.arrays import Floats, Ints, Mask, by_value, row_sums, slices
from spark_resample._kernels.rows.batch import Batch
from spark_resample._kernels.rows.draws import draw, row_hash
from spark_resample._kernels.rows.sparse import SparseRows

_BLOCK_VALUES = 1 << 16  # temporaries of this size stay in cache


class Role(Enum):
    NUMERIC = auto()
    CATEGORY = auto()
    INDICATOR = auto()  # a vector slot that may belong to a one-hot group
    FORM = auto()  # how the row's vector is stored, or whether it is valid; it has no part in distances
    LABEL = auto()  # nor has this


@dataclass(frozen=True)
class Slot:
    """One position of `Batch.features`. Only slots of the same family can share a one-hot group."""

    name: str
    role: Role = Role.NUMERIC
    family: str = ""
    has_own_unit: bool = False  # as a column has, unlike a slot of an embedding


@dataclass(frozen=True)
class Space:
    """Rows ready to be measured. A mismatch in `codes` costs the query's `penalty`."""

    coordinates: Floats
    codes: Ints
    penalty: Floats
    sparse: SparseRows | None = None  # further coordinates

    @classmethod
    def plain(cls, coordinates: Floats) -> Space:
        rows = len(coordinates)
        return cls(coordinates, np.empty((rows, 0), dtype=np.int64), np.zeros(rows))

    def __len__(self) -> int:
        return len(self.coordinates)

    def __getitem__(self, rows: Ints | Mask | slice) -> Space:
        sparse = None if self.sparse is None else self.sparse[rows]
        return Space(self.coordinates[rows], self.codes[rows], self.penalty[rows], sparse)

    def identity(self) -> Ints:
        """Equal for rows that are at distance zero from each other."""
        hashes = np.empty(len(self), dtype=np.int64)
        for part in slices(len(self), _BLOCK_VALUES // (self.coordinates.shape[1] + self.codes.shape[1] + 1)):
            hashes[part] = draw(row_hash(self.coordinates[part]), row_hash(self.codes[part]))
        return hashes if self.sparse is None else hashes + self.sparse.hashes()

    def on_unit_sphere(self) -> Space:
        """There a squared distance is twice the cosine distance.

        Rows of zeros have no direction. They get one of their own, at right angles to every other row's.
        """
        units, factors = np.empty((len(self), self.coordinates.shape[1] + 1)), np.empty(len(self))
        squares = np.zeros(len(self)) if self.sparse is None else self.sparse.squared_norms()
        for part in slices(len(self), max(_BLOCK_VALUES // units.shape[1], 256)):
            norms = np.sqrt(squares[part] + row_sums(np.square(self.coordinates[part])))
            factors[part] = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
            units[part, :-1], units[part, -1] = self.coordinates[part] * factors[part, None], norms == 0
        return replace(self, coordinates=units, sparse=None if self.sparse is None else self.sparse.times(factors))


@dataclass(frozen=True)
class Metric:
    numeric: Ints
    scale: Scale | None
    categories: tuple[Ints, ...]  # the slots of each thing that can mismatch
    ballots: tuple[Ints, ...]  # the slots that a vote must copy together
    penalties: Floats  # by class
    is_cosine: bool = False
    imputer: Imputer | None = None  # if rows with missing cells take part

    @classmethod
    def fit(
        cls,
        slots: Sequence[Slot],
        by_class: Batch,
        scale: Scale | None,
        classes: int,
        is_cosine: bool = False,
        sparse_slots: int = 0,
    ) -> Metric:
        """Take the penalties and the one-hot groups from a sample of each class."""
        numeric = numeric_slots(slots)
        ballots = _one_hot_groups(slots, by_class.features)
        categories: list[Ints] = []
        for ballot in ballots:
            is_one_category = slots[ballot[0]].role is Role.INDICATOR
            categories += [ballot] if is_one_category else list(ballot[:, None])
        metric = cls(numeric, scale, tuple(categories), tuple(ballots), np.ones(classes), is_cosine)
        if ballots and len(numeric) + sparse_slots:
            for label, rows in by_value(by_class.label):
                space = replace(metric, categories=()).space(by_class[rows])
                deviations = space.coordinates[:, : len(numeric)].std(axis=0)
                if space.sparse is not None:
                    used = np.sqrt(space.sparse.variances()[1])
                    # Once they are over half, more zeros wouldn't move the median.
                    unused = np.zeros(min(sparse_slots - len(used), len(numeric) + len(used) + 1))
                    deviations = np.concatenate([deviations, used, unused])
                # A median of zero would make the categories count for nothing.
                metric.penalties[label] = np.median(deviations) ** 2 or deviations.max() ** 2 or 1.0
        return metric

    def rewrites(self, slots: int) -> bool:
        """Whether the coordinates of points with so many slots are more than a view of them."""
        return self.scale is not None or self.imputer is not None or len(self.numeric) < slots

    @property
    def width(self) -> int:
        """Of the coordinates in its `space`."""
        return len(self.numeric) + self.is_cosine

    def space(self, points: Batch) -> Space:
        """The coordinates are a view of `points` where they need no change."""
        x = points.features
        is_view = not self.rewrites(x.shape[1])
        coordinates = x if is_view else np.empty((len(x), len(self.numeric)))
        codes = np.empty((len(x), len(self.categories)), dtype=np.int64)
        # With many categories, small blocks would spend their time in Python.
        for part in slices(len(x), max(_BLOCK_VALUES // (x.shape[1] + 1), 16 * len(self.categories))):
            block = x[part] if self.imputer is None else self.imputer.fill(x[part])
            if not is_view:
                self._scale_into(coordinates[part], block)
            for position, slots in enumerate(self.categories):
                codes[part, position] = category_codes(block, slots)
        sparse = present(points.sparse) if self.imputer and points.sparse else points.sparse
        space = Space(coordinates, codes, self.penalties[points.label], sparse)
        return space.on_unit_sphere() if self.is_cosine else space

    def between(self, points: Batch, others: Batch) -> Floats:
        """The distance from each point to the one of the others that is in its place."""
        ours, theirs = self.space(points), self.space(others)
        squares = row_sums(np.square(ours.coordinates - theirs.coordinates))
        if ours.sparse is not None and theirs.sparse is not None:
            squares += (ours.sparse - theirs.sparse).squared_norms()
        return np.sqrt(squares + ours.penalty * (ours.codes != theirs.codes).sum(axis=1))

    def _scale_into(self, coordinates: Floats, x: Floats) -> None:
        numeric = x if len(self.numeric) == x.shape[1] else x[:, self.numeric]
        if self.scale is None:
            coordinates[:] = numeric
        else:
            np.subtract(numeric, self.scale.centre, out=coordinates)
            coordinates /= self.scale.spread


def numeric_slots(slots: Sequence[Slot]) -> Ints:
    return np.flatnonzero([slot.role is Role.NUMERIC for slot in slots])


def category_codes(x: Floats, slots: Ints) -> Ints:
    values = x[:, slots] + 0.0  # so that -0.0 is the category 0.0
    return values[:, 0].view(np.int64) if len(slots) == 1 else row_hash(values)


def dominant_slot(slots: Sequence[Slot], sample: Batch, scale: Scale | None = None) -> tuple[int, float] | None:
    """The numeric slot, of several, that holds over 90% of the variance, with its share. Sparse ones follow `slots`."""
    numeric = numeric_slots(slots)
    if not len(sample):
        return None
    variances = sample.features[:, numeric].var(axis=0) / (scale.spread**2 if scale else 1)
    if sample.sparse is not None:
        used, sparse_variances = sample.sparse.variances()
        numeric, variances = np.append(numeric, used + len(slots)), np.append(variances, sparse_variances)
    if len(numeric) < 2 or variances.max() <= 0.9 * variances.sum():
        return None
    return int(numeric[variances.argmax()]), float(variances.max() / variances.sum())


def _one_hot_groups(slots: Sequence[Slot], x: Floats) -> list[Ints]:
    """Group the categorical slots: neighbouring 0/1 slots that are never on together are one.

    Spark's metadata marks the slots of a one-hot encoding, but not where one encoding ends.
    """
    found: list[list[int]] = []
    taken: Mask | None = None  # the rows in which the open group is on
    for index, slot in enumerate(slots):
        if slot.role not in (Role.CATEGORY, Role.INDICATOR):
            taken = None
            continue
        on = x[:, index] == 1
        if not (on | (x[:, index] == 0)).all():
            found.append([index])
            taken = None
        elif taken is not None and slots[index - 1].family == slot.family and not (taken & on).any():
            found[-1].append(index)
            taken |= on
        else:
            found.append([index])
            taken = on
    return [np.array(group) for group in found]
