"""What a comparison found, and its verdict."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from spark_resample.errors import ResampleError
from spark_resample.model_selection._candidates import NO_RESAMPLING
from spark_resample.model_selection._scores import MAIN_SCORES, RECALLS, SCORES, margin
from spark_resample.model_selection._shipping import Shipping
from spark_resample.model_selection._trials import Trial
from spark_resample.model_selection._verdict import LEVEL, difference, values, verdict_on
from spark_resample.pipeline._pipeline import ResamplingPipeline

FORMAT_VERSION = 3  # 2 added all but `comparison`, and 3 `cheapest`, `training_rows` and `log_loss`

_COSTS = {"training_rows": "{:,.0f}", "seconds": "{:.1f}"}
_TABLES = "folds", "intervals", "curves"


class Comparison(pd.DataFrame):  # type: ignore[misc]
    """What `compare` gives: a pandas table with a row for each candidate, and these further attributes.

    Attributes
    ----------
    verdict : str
        What is better than the plain model, what is worse, and the cheapest that is as good.
    best : str
        The name of the best candidate that beats the plain model; or else that of the plain model.
    cheapest : str
        The name of the one with the fewest training rows that is shown to be as good; or else that of the plain model.
    folds : pandas.DataFrame
        The scores of each candidate on each fold.
    intervals : pandas.DataFrame
        For each candidate and score, the 95% interval from ``low`` to ``high``; and its ``difference`` from the plain
        model, with an interval of its own.
    curves : pandas.DataFrame
        The points of each candidate's precision-recall and calibration curves.
    about : dict
        The data, the model, the folds and the settings.
    """

    _metadata: ClassVar[list[str]] = ["verdict", "best", "cheapest", "about", "_first_types", *_TABLES]

    verdict: str
    best: str
    cheapest: str
    about: dict[str, Any]
    folds: pd.DataFrame
    intervals: pd.DataFrame
    curves: pd.DataFrame
    _first_types: pd.Series  # of the columns, before a user changed any

    def to_report(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        tables = {"comparison": self.reset_index()} | {name: getattr(self, name) for name in _TABLES}
        rows = {
            name: json.loads(table.to_json(orient="records", double_precision=15)) for name, table in tables.items()
        }
        return {
            "format_version": FORMAT_VERSION,
            "verdict": self.verdict,
            "best": self.best,
            "cheapest": self.cheapest,
            "about": self.about,
        } | rows

    @classmethod
    def from_report(cls, saved: Mapping[str, Any]) -> Comparison:
        """The comparison that gave this `to_report`, or the command's JSON report. What an older one lacks is empty."""
        if (version := saved.get("format_version")) not in (1, 2, FORMAT_VERSION) or "comparison" not in saved:
            raise ResampleError(
                f"This release reads comparisons of format_version 1 to {FORMAT_VERSION}, not {version!r}."
            )
        rows = pd.DataFrame(saved["comparison"]).set_index("name")
        found = cls(rows.astype(dict.fromkeys(rows.columns.drop("sampler"), float)))
        found._first_types = found.dtypes
        found.verdict, found.best, found.about = saved.get("verdict", ""), saved.get("best", ""), saved.get("about", {})
        found.cheapest = saved.get("cheapest", "")
        found.folds, found.intervals, found.curves = (pd.DataFrame(saved.get(name, [])) for name in _TABLES)
        return found

    def to_pipeline(self, name: str | None = None) -> ResamplingPipeline:
        """The pipeline of the `cheapest` candidate, or of the one with this name, ready to be fitted."""
        if (shipping := vars(self).get("_shipping")) is None:
            raise ResampleError("A comparison that was stored or copied has no pipelines. Use the result of compare.")
        return shipping.pipeline(name or self.cheapest)

    def __repr__(self) -> str:
        return f"{self._at_a_glance().to_string() if self._is_unedited() else repr(pd.DataFrame(self))}\n{self._said()}"

    def _repr_html_(self) -> str:
        table = self._at_a_glance() if self._is_unedited() else pd.DataFrame(self)
        return f"<p>{escape(self._said())}</p>{table._repr_html_() or ''}"

    def _at_a_glance(self) -> pd.DataFrame:
        """pandas would show only the first and the last of the many columns."""
        return _main_scores(pd.DataFrame(self), self.about.get("score", ""))

    def _is_unedited(self) -> bool:
        return self.dtypes.equals(getattr(self, "_first_types", None))

    def _said(self) -> str:
        return getattr(self, "verdict", "")


def _main_scores(table: pd.DataFrame, deciding: str) -> pd.DataFrame:
    """As text: the score behind the verdict, what it cost, and then the others that no threshold decides."""
    scores = [name for name in table if f"{name}_std" in table]
    others = [name for name in (*MAIN_SCORES, *(name for name in scores if name not in SCORES)) if name in scores]
    shown = pd.DataFrame(index=table.index.rename(None))
    for name in dict.fromkeys(name for name in (deciding, *_COSTS, *others) if name in table):
        number = _COSTS.get(name, "{:.3f}" if name in SCORES else "{:.4g}").format  # a user's own can be of any size
        text = table[name].map(number) + (" ± " + table[f"{name}_std"].map(number) if name in scores else "")
        shown[name] = text.to_numpy()
    return shown.replace(" ± nan|nan", "", regex=True)


def comparison_of(
    trials: Mapping[str, Mapping[str, Trial]],
    kinds: Mapping[str, str | None],
    user_metrics: Sequence[str],
    about: dict[str, Any],
    shipping: Shipping,
) -> Comparison:
    """`trials` are by candidate and fold; one that failed has none. `user_metrics` are the names of further scores."""
    scores, scored = [*SCORES, *user_metrics], {name: by_fold for name, by_fold in trials.items() if by_fold}
    records = [{"name": n, "fold": fold, **t.figures} for n, by_fold in scored.items() for fold, t in by_fold.items()]
    folds = pd.DataFrame(records)
    by_name = folds.groupby("name", sort=False)
    means, spreads = by_name[[*scores, *_COSTS, "ratio"]].mean(), by_name[scores].std().add_suffix("_std")
    table = means.join(spreads).reindex(pd.Index(trials, name="name")).assign(sampler=[kinds.get(n) for n in trials])
    paired = [column for score in scores for column in (score, f"{score}_std")]
    found = Comparison(table[[*paired, *_COSTS, "ratio", "sampler"]])
    found.about, found.folds, found._first_types = about, folds, found.dtypes
    found.intervals = pd.DataFrame(_interval(scored, name, score) for name in scored for score in scores)
    found.curves = pd.concat(
        [_curves(name, list(by_fold.values())) for name, by_fold in scored.items()], ignore_index=True
    )
    found.verdict, found.best, found.cheapest = verdict_on(scored, kinds, about["score"], about["tolerance"])
    object.__setattr__(found, "_shipping", shipping)  # past pandas, which would pickle it with the table
    return found


def _interval(scored: Mapping[str, Mapping[str, Trial]], name: str, score: str) -> dict[str, Any]:
    by_fold, without = values(scored[name], score)
    mean, half = by_fold.mean(), margin(by_fold, without, LEVEL)
    gap, other_half = difference(scored[name], scored[NO_RESAMPLING], score, LEVEL)
    least, most = (0, np.inf if score == "log_loss" else 1) if score in SCORES else (-np.inf, np.inf)
    low, high = np.clip([mean - half, mean + half], least, most)
    lower, higher = np.clip([gap - other_half, gap + other_half], least - most, most - least)
    interval = {"name": name, "score": score, "mean": mean, "low": low, "high": high}
    return interval | {"difference": gap, "difference_low": lower, "difference_high": higher}


def _curves(name: str, trials: Sequence[Trial]) -> pd.DataFrame:
    precisions = np.mean([trial.precisions for trial in trials], axis=0)
    curves = [pd.DataFrame({"name": name, "curve": "precision-recall", "x": RECALLS, "y": precisions})]
    if bands := [trial.calibration for trial in trials if trial.calibration is not None]:
        rows, predicted, observed = (sums := sum(bands[1:], bands[0]))[:, sums[0] > 0]
        curves.append(pd.DataFrame({"name": name, "curve": "calibration", "x": predicted / rows, "y": observed / rows}))
    return pd.concat(curves)
