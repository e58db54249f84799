"""Pictures of what `compare` found."""

import re
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from spark_resample.errors import ResampleError
from spark_resample.model_selection._candidates import NO_RESAMPLING, REWEIGHTED, TUNED_THRESHOLD
from spark_resample.model_selection._scores import LOSSES, MAIN_SCORES
from spark_resample.plots._style import COLORS, GREY, picture, plain

_TITLES = {
    "average_precision": "Average precision",
    "roc_auc": "ROC AUC",
    "log_loss": "Log loss (lower is better)",
    "f_measure": "F-measure",
    "g_mean": "G-mean",
    "brier": "Brier (lower is better)",
    "pr_auc": "PR AUC",
    "precision": "Precision",
    "recall": "Recall",
    "recall_at_fpr": "Recall at the given FPR",
    "precision_at_k": "Precision in the top k",
    "brier_corrected": "Brier, corrected",
}
_LEAST_SPAN = 0.1  # of a panel, as a share of its scores; fitted to the data, an axis would blow up any gap
_SAME_RATIO = 1.01  # whole rows make samplers miss one target by slightly different amounts
_LOG_SPAN = 20  # past this, the smaller ratios would crowd on a linear axis


def comparison(table: pd.DataFrame, scores: Sequence[str] | None = None) -> Figure:
    """The main scores of `compare`'s result, or these, with their intervals. The baselines are grey."""
    if scores is None:
        first = dict.fromkeys([_deciding(table), *MAIN_SCORES])
        scores = [name for name in first if name in table and table[name].notna().any()]
    figure, panels = picture(2.8 + 2.1 * len(scores), 1.2 + 0.3 * len(table), len(scores), sharey=True)
    colors, places = np.where(table["sampler"].isna(), GREY, COLORS[0]), np.arange(len(table))
    for axes, name in zip(panels, scores, strict=True):
        title, (low, high) = _title(table, name), _ends(table, name)
        axes.hlines(places, low, high, colors=colors)
        axes.scatter(table[name], places, c=colors, zorder=3)
        axes.axvline(table[name].iloc[0], color=GREY, linestyle=":", linewidth=1)
        axes.set_title(title, fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.set_xlim(_wide_enough(*axes.get_xlim()))
    panels[0].set_yticks(places, [plain(name) for name in table.index])
    panels[0].set_ylim(len(table) - 0.5, -0.5)
    figure.supxlabel(f"Bars: {'95% intervals' if _has_intervals(table) else 'standard deviations'}", fontsize=9)
    return figure


def precision_recall(table: pd.DataFrame) -> Figure:
    """Each candidate's precision at each recall, as the mean over the folds of a `compare`."""
    figure, axes = _curves(table, "precision-recall", marker="")
    highest = max(np.max(line.get_ydata()) for line in axes.lines)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.05 * highest))
    return figure


def calibration(table: pd.DataFrame) -> Figure:
    """The true rate against each candidate's predicted risk. A calibrated model lies on the diagonal."""
    figure, axes = _curves(table, "calibration", marker="o")
    highest = min(1.2 * max(np.max(line.get_xydata()) for line in axes.lines), 1) or 1
    axes.plot([0, 1], [0, 1], color="black", linewidth=0.6, zorder=1)
    # On a linear scale, the many rows of low risk would hide in a corner.
    root, ticks = (lambda x: np.sqrt(np.abs(x)), np.square), [0, 0.01, 0.05, 0.1, 0.25, 0.5, 1]
    axes.set_xscale("function", functions=root)
    axes.set_yscale("function", functions=root)
    axes.set(xlabel="predicted risk", ylabel="true rate", xticks=ticks, yticks=ticks)
    axes.set(xlim=(0, highest), ylim=(0, highest))
    return figure


def _curves(table: pd.DataFrame, kind: str, marker: str) -> tuple[Figure, Axes]:
    if not has_curve(table, kind):
        raise ResampleError(f"The table has no {kind} curves. Give the whole result of compare, for a model with them.")
    figure, (axes,) = picture(7, 4.2)
    curves, colors, dashes = table.curves, cycle(COLORS), cycle(("-", "--"))
    points = curves[(curves["curve"] == kind) & curves["name"].isin(_worth_a_curve(table))]
    for name, curve in points.groupby("name", sort=False):
        if not pd.isna(table.at[name, "sampler"]):
            axes.plot(curve["x"], curve["y"], marker=marker, markersize=3, color=next(colors), label=plain(name))
        elif name != TUNED_THRESHOLD:  # it has the plain model's curves
            axes.plot(curve["x"], curve["y"], next(dashes), marker=marker, markersize=3, color=GREY, label=plain(name))
    figure.legend(loc="outside right upper", frameon=False)
    return figure, axes


def _worth_a_curve(table: pd.DataFrame) -> pd.Index:
    """Of a sampler at several ratios, only its best, and the cheapest. More curves than that hide each other."""
    if "ratios" not in getattr(table, "about", {}) or (score := _deciding(table)) not in table:
        return table.index
    ranked = table[score].sort_values(ascending=score in LOSSES).index
    return ranked[~_families(table, ranked).duplicated() | (ranked == table.cheapest)]


def _families(table: pd.DataFrame, names: pd.Index) -> pd.Index:
    """The names without what `ratios` added to them."""
    ratios = "|".join(map(re.escape, table.about["ratios"].split(", ")))
    return names.str.replace(f" ({ratios})({REWEIGHTED})?$", "", regex=True)


def _deciding(table: pd.DataFrame) -> str:
    return getattr(table, "about", {}).get("score", "average_precision" if "average_precision" in table else "g_mean")


def has_curve(table: pd.DataFrame, kind: str) -> bool:
    return kind in set(getattr(table, "curves", pd.DataFrame()).get("curve", ()))


def _title(table: pd.DataFrame, score: str) -> str:
    if f"{score}_std" not in table:
        known = (repr(name) for name in table if f"{name}_std" in table)
        raise ResampleError(f"score must be one of {', '.join(known)}, not {score!r}.")
    return _TITLES.get(score) or plain(score)


def _has_intervals(table: pd.DataFrame) -> bool:
    """A table that was sorted, cut or renamed since has none."""
    return set(table.dropna(subset="roc_auc").index) <= set(getattr(table, "intervals", {}).get("name", ()))


def _ends(table: pd.DataFrame, score: str) -> tuple[pd.Series, pd.Series]:
    """Of the intervals; or, for a table that has none, a standard deviation either way."""
    if _has_intervals(table):
        intervals = table.intervals[table.intervals["score"] == score].set_index("name").reindex(table.index)
        return intervals["low"].astype(float), intervals["high"].astype(float)
    return table[score] - table[f"{score}_std"].fillna(0), table[score] + table[f"{score}_std"].fillna(0)


def _wide_enough(low: float, high: float) -> tuple[float, float]:
    lacking = max(_LEAST_SPAN * max(abs(low), abs(high)) - (high - low), 0)
    return low - lacking / 2, high + lacking / 2


def sampling_rates(table: pd.DataFrame, score: str = "g_mean") -> Figure:
    """A score against the class ratio, from a `compare` of the same samplers at several rates."""
    ratios = _merged(table["ratio"].astype(float))
    figure, axes = _against(table, ratios, score, "minority rows for each majority row, after resampling")
    _scale_ratios(axes, ratios.dropna())
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def training_rows(table: pd.DataFrame, score: str | None = None) -> Figure:
    """The score behind the verdict, or this one, against the rows that each model was fitted on."""
    if "training_rows" not in table:
        raise ResampleError("The table has no training_rows. Give the whole result of a compare of this release.")
    score, rows = score or _deciding(table), table["training_rows"]
    figure, axes = _against(table, rows.where(table["sampler"].notna()), score, "training rows")
    if NO_RESAMPLING in table.index:
        plain_rows, plain_score = rows[NO_RESAMPLING], table.at[NO_RESAMPLING, score]
        axes.plot(plain_rows, plain_score, "o", color=GREY)
        if score == _deciding(table) and (tolerance := getattr(table, "about", {}).get("tolerance")):
            edge = plain_score + (1 if score in LOSSES else -1) * tolerance * abs(plain_score)
            axes.axhspan(plain_score, edge, color=GREY, alpha=0.2, linewidth=0, label=f"within {100 * tolerance:.3g}%")
    if (cheapest := getattr(table, "cheapest", "")) in table.index:
        ring: dict[str, Any] = {
            "markersize": 14,
            "markerfacecolor": "none",
            "color": "black",
            "label": "the cheapest that is as good",
        }
        axes.plot(rows[cheapest], table.at[cheapest, score], "o", **ring)
    _by_powers_of_ten(axes, rows.min(), rows.max(), "{x:,.0f}")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _against(table: pd.DataFrame, x: pd.Series, score: str, meaning: str) -> tuple[Figure, Axes]:
    """A line for each sampler, which is dashed where it was reweighted; and a grey level for each baseline."""
    title, names = _title(table, score), table.index.astype(str)
    figure, (axes,) = picture(8.5, 4)
    has_ratios = "ratios" in getattr(table, "about", {})
    points = pd.DataFrame({"x": x, "y": table[score], "spread": table[f"{score}_std"].fillna(0)}).assign(
        line=_families(table, names) if has_ratios else table["sampler"],
        is_reweighted=names.str.endswith(REWEIGHTED),
    )
    for (name, rows), color in zip(points.dropna().sort_values("x").groupby("line"), cycle(COLORS), strict=False):
        for is_reweighted, line in rows.groupby("is_reweighted"):
            style = {"linestyle": "--", "markerfacecolor": "white"} if is_reweighted else {}
            label = plain(name) + REWEIGHTED * bool(is_reweighted)
            axes.errorbar(
                line["x"], line["y"], line["spread"], marker="o", capsize=3, color=color, label=label, **style
            )
    baselines = table[table["sampler"].isna()][score].dropna().drop_duplicates()
    for (name, value), dashes in zip(baselines.items(), ("-", ":", "-."), strict=False):
        axes.axhline(value, color=GREY, linestyle=dashes, label=plain(name))
    axes.set(xlabel=meaning, ylabel=title)
    axes.set_ylim(_wide_enough(*axes.get_ylim()))
    return figure, axes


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
        _by_powers_of_ten(axes, low, high, "{x:g}")
    else:
        axes.set_xlim(0, 1.05 * (max(high, min(2 * high, 1)) if high > 0 else 1))


def _by_powers_of_ten(axes: Axes, low: float, high: float, number: str) -> None:
    axes.set(xscale="log", xlim=(low / 1.4, high * 1.4))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axes.xaxis.set_major_formatter(number)
    axes.xaxis.set_minor_formatter(NullFormatter())
