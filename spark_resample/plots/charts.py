"""Pictures of reports and of comparison tables."""

from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter
from pyspark.sql import DataFrame

from spark_resample.base.report import Report
from spark_resample.ensemble.model import EnsembleModel
from spark_resample.errors import ResampleError
from spark_resample.plots.style import COLORS, GREY, picture, plain

_TITLES = {
    "f_measure": "F-measure",
    "g_mean": "G-mean",
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "brier": "Brier (lower is better)",
}
_CLASSES_SHOWN = 20
_SAME_RATIO = 1.01  # whole rows make samplers miss one target by slightly different amounts
_LOG_SPAN = 20  # past this, the smaller ratios would crowd on a linear axis


def class_counts(report: Report) -> Figure:
    """The rows of each class before and after; of many classes, the largest and the smallest."""
    labels = sorted(report.before, key=lambda label: -report.before[label])
    shown = labels if len(labels) <= _CLASSES_SHOWN else labels[: _CLASSES_SHOWN // 2] + labels[-_CLASSES_SHOWN // 2 :]
    figure, (axes,) = picture(7, 1.2 + 0.55 * len(shown))
    for name, counts, offset, color in (("before", report.before, -0.2, GREY), ("after", report.after, 0.2, COLORS[0])):
        bars = axes.barh(np.arange(len(shown)) + offset, [counts[c] or 0 for c in shown], 0.38, color=color, label=name)
        axes.bar_label(bars, ["?" if counts[c] is None else f"{counts[c]:,}" for c in shown], padding=3)
    axes.set_yticks(range(len(shown)), [plain(label) for label in shown])
    axes.set(title=f"Rows by class: {report.sampler}", xticks=[], xmargin=0.18, ylim=(len(shown) - 0.5, -0.5))
    axes.spines["bottom"].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def comparison(table: pd.DataFrame) -> Figure:
    """Each score of `compare`'s table, with its standard deviation over the folds. The baselines are grey."""
    scores = [name for name in _TITLES if table[name].notna().any()]
    figure, panels = picture(2 + 1.9 * len(scores), 1 + 0.36 * len(table), len(scores), sharey=True)
    colors, places = np.where(table["sampler"].isna(), GREY, COLORS[0]), np.arange(len(table))
    for axes, name in zip(panels, scores, strict=True):
        spread = table[f"{name}_std"].fillna(0)
        axes.hlines(places, table[name] - spread, table[name] + spread, colors=colors)
        axes.scatter(table[name], places, c=colors, zorder=3)
        axes.axvline(table[name].iloc[0], color=GREY, linestyle=":", linewidth=1)
        axes.set_title(_TITLES[name], fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(3))
    panels[0].set_yticks(places, [plain(name) for name in table.index])
    panels[0].set_ylim(len(table) - 0.5, -0.5)
    return figure


def sampling_rates(table: pd.DataFrame, score: str = "g_mean") -> Figure:
    """A score against the class ratio, from a `compare` of the same samplers at several rates."""
    if score not in _TITLES:
        raise ResampleError(f"score must be one of {', '.join(map(repr, _TITLES))}, not {score!r}.")
    figure, (axes,) = picture(7, 3.8)
    table = table.assign(ratio=_merged(table["ratio"].astype(float)))
    for (name, rows), color in zip(table.sort_values("ratio").groupby("sampler"), cycle(COLORS), strict=False):
        spread = rows[f"{score}_std"].fillna(0)
        axes.errorbar(rows["ratio"], rows[score], spread, marker="o", capsize=3, color=color, label=plain(name))
    for (name, value), dashes in zip(table[table["sampler"].isna()][score].items(), (":", "--"), strict=False):
        axes.axhline(value, color=GREY, linestyle=dashes, label=plain(name))
    _scale_ratios(axes, table["ratio"].dropna())
    axes.set(xlabel="minority rows for each majority row, after resampling", ylabel=_TITLES[score])
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _merged(ratios: pd.Series) -> pd.Series:
    """Each ratio, or the largest of those that are all but equal to it."""
    places, place = {}, np.inf
    for ratio in sorted(ratios.dropna(), reverse=True):
        place = places[ratio] = place if ratio * _SAME_RATIO >= place else ratio
    return ratios.map(places)


def _scale_ratios(axes: Axes, ratios: pd.Series) -> None:
    """From zero, or by powers of ten. Fitted to the data, the axis would blow up the least difference."""
    low, high = ratios.min(), ratios.max()
    if low > 0 and high > _LOG_SPAN * low:
        axes.set(xscale="log", xlim=(low / 1.4, high * 1.4))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_xlim(0, 1.05 * (max(high, min(2 * high, 1)) if high > 0 else 1))


def convergence(report: Report) -> Figure:
    """ACOSampling's best fitness by iteration, and how often its colonies kept the majority rows."""
    votes = [entry for step in report.steps or [report] for entry in step.details.get("votes", [])]
    if not votes:
        raise ResampleError("The report has no colonies. Give that of an ACOSampling run.")
    figure, (left, right) = picture(9, 3.4, 2)
    for entry, color in zip(votes, COLORS, strict=False):
        fitness, rows = entry["best_fitness"], entry["rows_by_frequency"]
        left.plot(np.arange(len(fitness)) + 1, fitness, color=color, label=f"class {plain(entry['label'])}")
        right.bar(range(len(rows)), rows, color=color, alpha=0.7)
    left.set(xlabel="iteration", ylabel="mean best fitness")
    right.set(xlabel="best subsets that a row is in", ylabel="rows")
    for axes in (left, right):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    left.legend(frameon=False)
    return figure


def rounds(model: EnsembleModel, df: DataFrame | None = None) -> Figure:
    """An ensemble's G-mean as its members are added, on its training rows and on any `df`; and each member's error."""
    figure, (left, right) = picture(9, 3.4, 2)
    left.plot(model.history["g_mean"], color=GREY, marker=".", label="training rows")
    if df is not None:
        left.plot(model.scores_by_round(df)["g_mean"], color=COLORS[0], marker=".", label="given rows")
    right.bar(model.history.index, model.history["error"], color=COLORS[0])
    left.set(xlabel="members", ylabel="the ensemble's G-mean", ylim=(0, 1.02))
    right.set(xlabel="member", ylabel="its error")
    for axes in (left, right):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    left.legend(frameon=False)
    return figure
