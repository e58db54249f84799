"""How much each value of a continuous label matters, from 0 to 1 (Ribeiro, 2011)."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple


class Piece(NamedTuple):
    """The cubic between two points, in the share of the way from one to the other."""

    start: float
    stop: float
    coefficients: tuple[float, float, float, float]  # the constant first

    def at(self, value: Any) -> Any:
        """Of a number, or of anything else that has arithmetic."""
        way, (constant, linear, square, cube) = (value - self.start) / (self.stop - self.start), self.coefficients
        return constant + way * (linear + way * (square + way * cube))


@dataclass(frozen=True)
class Relevance:
    """A cubic through some points, which is monotone between each two and level beyond the outer ones."""

    values: list[float]  # rising
    heights: list[float]

    @classmethod
    def through(cls, points: Mapping[float, float]) -> Relevance:
        return cls(sorted(points), [points[value] for value in sorted(points)])

    def pieces(self) -> Iterator[Piece]:
        ends = zip(self.values, self.heights, self._slopes(), strict=True)
        for (start, first, first_slope), (stop, last, last_slope) in pairwise(ends):
            rise, leaving, arriving = last - first, first_slope * (stop - start), last_slope * (stop - start)
            yield Piece(start, stop, (first, leaving, 3 * rise - 2 * leaving - arriving, leaving + arriving - 2 * rise))

    def crossings(self, threshold: float) -> list[float]:
        """The first value of each range but the lowest. The ranges reach the threshold and stay below it in turn."""
        sides = pairwise(height >= threshold for height in self.heights)
        return [
            _first_value(piece, threshold, ends_above)
            for piece, (starts_above, ends_above) in zip(self.pieces(), sides, strict=True)
            if starts_above != ends_above
        ]

    def _slopes(self) -> list[float]:
        """Fritsch and Butland's, with which no piece overshoots."""
        widths = [stop - start for start, stop in pairwise(self.values)]
        secants = [(last - first) / width for (first, last), width in zip(pairwise(self.heights), widths, strict=True)]
        slopes = [0.0] * len(self.values)
        for at, (before, after) in enumerate(pairwise(secants), 1):
            if min(before, after) > 0 or max(before, after) < 0:
                weight = (widths[at - 1] + 2 * widths[at]) / (3 * (widths[at - 1] + widths[at]))
                slopes[at] = 1 / (weight / before + (1 - weight) / after)
        return slopes


def _first_value(piece: Piece, threshold: float, is_above: bool) -> float:
    """By halving, down to the last bit: a whole-numbered label often lies just on the threshold."""
    low, high = piece.start, piece.stop
    while low < (middle := (low + high) / 2) < high:
        low, high = (low, middle) if (piece.at(middle) >= threshold) == is_above else (middle, high)
    return high
