"""Where the charts put their marks. None of this needs a session."""

import numpy as np
import pandas as pd
import pytest

from spark_resample import Comparison, plots


def drawn(**ratios):
    """The axes, and how far across them each sampler's marks are, from 0 to 1."""
    rows = [(None, np.nan), *((sampler, ratio) for sampler, own in ratios.items() for ratio in own)]
    table = pd.DataFrame(rows, columns=["sampler", "ratio"]).assign(g_mean=0.7, g_mean_std=0.01)
    figure = plots.sampling_rates(table)
    figure.draw_without_rendering()
    (axes,) = figure.axes
    across = axes.transData + axes.transAxes.inverted()
    return axes, {bars.get_label(): across.transform(bars[0].get_xydata())[:, 0] for bars in axes.containers}


def test_samplers_that_reach_all_but_the_same_ratio_share_a_position():
    axes, places = drawn(A=[0.25], B=[0.2497])
    assert places["A"] == places["B"] and 0.2 < places["A"][0] < 0.8
    assert axes.get_xlim()[0] == 0


def test_a_small_difference_looks_small():
    _, places = drawn(A=[0.25], B=[0.26])
    assert 0 < places["B"][0] - places["A"][0] < 0.05


@pytest.mark.parametrize("ratios", [[0.1, 0.5, 1], [0.001, 0.002, 0.004], [0.001, 0.01, 0.1, 1], [0.02, 0.05, 0.5]])
def test_different_ratios_stay_apart_and_inside(ratios):
    _, places = drawn(A=ratios, B=[ratio * 0.999 for ratio in ratios])
    assert (places["A"] == places["B"]).all()
    assert np.diff(places["A"]).min() > 0.1 and places["A"][0] > 0.02 and places["A"][-1] < 0.98


@pytest.mark.parametrize("ratios", [[], [0.0], [0.0, 1.0], [1.0]])
def test_the_axis_shows_no_negative_ratio(ratios):
    assert drawn(A=ratios)[0].get_xlim() == (0, 1.05)


def test_a_tiny_gap_in_a_score_looks_tiny():
    table = pd.DataFrame({"roc_auc": [0.9700, 0.9702], "roc_auc_std": np.nan, "sampler": [None, "SMOTE"]})
    low, high = plots.comparison(table).axes[0].get_xlim()
    assert low < 0.97 < high and 0.0002 / (high - low) < 0.01


def test_a_comparison_prints_its_main_scores_until_its_columns_are_edited():
    scores = {"g_mean": 0.5, "g_mean_std": 0.125, "recall": 0.75, "recall_std": 0.25, "risk": 2e-5, "risk_std": None}
    rows = [{"name": "plain", **scores, "seconds": 1.26, "sampler": None}]
    found = Comparison.from_report({"format_version": 2, "comparison": rows, "verdict": "No gain."})
    found.about = {"score": "g_mean"}
    assert " ".join(repr(found).split()) == "g_mean seconds risk plain 0.500 ± 0.125 1.3 2e-05 No gain."
    found["g_mean"] = found["g_mean"].map("{:.1%}".format)
    found["cost"] = 17
    assert all(text in repr(found) for text in ("50.0%", "17", "No gain."))
