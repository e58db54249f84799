"""The scores of one class against the rest, from counts of rows by their score."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from spark_resample._kernels.rows.arrays import Floats, Ints, Mask, run_starts

BLOCKS = 20
MAIN_SCORES = "average_precision", "roc_auc", "log_loss"  # those that a comparison prints; no threshold decides them
LOSSES = "brier", "brier_corrected", "log_loss"  # lower is better
SCORES = (
    "f_measure",
    "g_mean",
    "roc_auc",
    "pr_auc",
    "brier",
    "average_precision",
    "precision",
    "recall",
    "recall_at_fpr",
    "precision_at_k",
    "brier_corrected",
    "log_loss",
)
RECALLS = np.linspace(0.01, 1, 100)
_CALIBRATION_ENDS = np.array([0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99])  # the risk is in the top rows


@dataclass(frozen=True)
class Tally:
    """An entry for each set of like rows, by falling level. Rows of one level count as tied."""

    level: Floats
    block: Ints  # a random one of `BLOCKS`, which is the same for a row under every model
    actual: Mask
    predicted: Mask
    rows: Floats
    score: Floats  # the least
    squared_error: Floats  # the sum
    corrected_error: Floats
    log_loss: Floats

    @classmethod
    def of(cls, entries: Floats) -> Tally:
        """From a row for each entry, with the fields in their order."""
        level, block, actual, predicted, *sums = entries[np.argsort(-entries[:, 0], kind="stable")].T
        return cls(level, block.astype(np.int64), actual > 0, predicted > 0, *sums)

    def cut_at(self, threshold: float) -> Tally:
        return replace(self, predicted=self.score >= threshold)

    def scores(self, max_fpr: float, top_k: float) -> Floats:
        """In the order of `SCORES`. They are NaN if a class is absent."""
        if self.actual.all() or not self.actual.any():
            return np.full(len(SCORES), np.nan)
        hits, alarms = self._curve
        positives, negatives, rows = hits[-1], alarms[-1], hits + alarms
        hit, alarm = (self.rows[self.predicted & in_class].sum() for in_class in (self.actual, ~self.actual))
        precision, gained, top = hits / rows, np.diff(hits, prepend=0) / positives, min(top_k, rows[-1])
        return np.array(
            [
                *_at_threshold(hit, alarm, positives, negatives).values(),
                np.diff(alarms, prepend=0) / negatives @ (hits / positives - gained / 2),
                gained @ (precision + np.append(precision[0], precision[:-1])) / 2,
                self.squared_error.sum() / rows[-1],
                gained @ precision,
                hit / max(hit + alarm, 1),
                hit / positives,
                hits[alarms / negatives <= max_fpr].max(initial=0) / positives,
                np.interp(top, np.append(0, rows), np.append(0, hits)) / top,
                self.corrected_error.sum() / rows[-1],
                self.log_loss.sum() / rows[-1],
            ]
        )

    def without_each_block(self, max_fpr: float, top_k: int) -> Floats:
        """The scores by block left out, for a jackknife."""
        parts = (Tally(*(getattr(self, f.name)[self.block != block] for f in fields(self))) for block in range(BLOCKS))
        return np.array([part.scores(max_fpr, top_k * part.rows.sum() / self.rows.sum()) for part in parts])

    def best_threshold(self, score: str) -> float:
        """For ``f_measure`` or ``g_mean``."""
        hits, alarms = self._curve
        best = _at_threshold(hits, alarms, hits[-1], alarms[-1])[score].argmax()
        return float(np.minimum.reduceat(self.score, self._starts)[best])

    def precisions(self) -> Floats:
        """At the first threshold that reaches each of `RECALLS`."""
        hits, alarms = self._curve
        return (hits / (hits + alarms))[np.searchsorted(hits, RECALLS * hits[-1] - 1e-9)]

    def calibration(self) -> Floats:
        """The rows, the sum of their scores and the positives, in bands of rising score."""
        rows = self._curve.sum(axis=0)
        by_level = np.searchsorted(_CALIBRATION_ENDS, 1 - (rows - np.diff(rows, prepend=0) / 2) / rows[-1])
        band, bands = by_level[np.cumsum(run_starts(self.level)) - 1], len(_CALIBRATION_ENDS) + 1
        return np.array([np.bincount(band, self.rows * factor, bands) for factor in (1, self.score, self.actual)])

    @cached_property
    def _starts(self) -> Ints:
        return np.flatnonzero(run_starts(self.level))

    @cached_property
    def _curve(self) -> Floats:
        """The positives and the negatives at or above each level."""
        return np.add.reduceat(self.rows * np.array([self.actual, ~self.actual]), self._starts, axis=1).cumsum(axis=1)


def _at_threshold(hits: Floats, alarms: Floats, positives: float, negatives: float) -> dict[str, Floats]:
    return {
        "f_measure": 2 * hits / (positives + hits + alarms),
        "g_mean": np.sqrt(hits / positives * (1 - alarms / negatives)),
    }


def margin(by_fold: Floats, without_each_block: Floats, level: float) -> float:
    """Half an interval for the mean over the folds: by the jackknife or by the folds' spread, whichever is wider."""
    from scipy.special import stdtrit  # slow to import

    left, errors = without_each_block[~np.isnan(without_each_block)], []
    if len(left) > 1:
        errors.append(np.sqrt((len(left) - 1) * left.var()))
    if len(by_fold) > 1:
        errors.append(by_fold.std(ddof=1) / np.sqrt(len(by_fold)))
    return float(stdtrit(max(len(left), len(by_fold)) - 1, (1 + level) / 2) * np.max(errors)) if errors else np.nan
