import imblearn.under_sampling
import numpy as np
import pytest

from spark_resample import EditedNearestNeighbours, NeighbourhoodCleaningRule, OneSidedSelection, TomekLinks
from spark_resample._neighbors.search import NeighborSearch
from tests import reference
from tests.helpers import blobs, warned
from tests.memory import frame, resample


def kept(kind, df, **arguments):
    return set(resample(kind(id_col="id", neighbors="exact", scaling="none", **arguments), df)[0].id)


def kept_by_peer(kind, x, y, **arguments):
    peer = getattr(imblearn.under_sampling, kind.__name__)(**arguments)
    peer.fit_resample(x, y)
    assert len(peer.sample_indices_) < len(y)
    return set(peer.sample_indices_)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [(TomekLinks, {}), (EditedNearestNeighbours, {}), (EditedNearestNeighbours, {"kind_sel": "mode"})],
)
def test_the_rows_are_those_of_imbalanced_learn(real, kind, arguments):
    assert kept(kind, real.df, **arguments) == kept_by_peer(kind, real.x, real.y, **arguments)


@pytest.mark.parametrize("strategy", ["auto", "all", [1]])
def test_tomek_links_among_three_classes(strategy):
    x, y = blobs([200, 120, 50])
    expected = kept_by_peer(TomekLinks, x, y, sampling_strategy=strategy)
    assert kept(TomekLinks, frame(x, y), sampling_strategy=strategy) == expected


def test_ncl_is_that_of_brute_force(real):
    assert kept(NeighbourhoodCleaningRule, real.df) == reference.ncl_kept(real.x, real.y)


def test_ncl_spares_classes_below_its_threshold():
    x, y = blobs([90, 40])
    outvoted = kept(EditedNearestNeighbours, frame(x, y), kind_sel="mode")
    assert kept(NeighbourhoodCleaningRule, frame(x, y), threshold_cleaning=3) == outvoted
    assert outvoted > reference.ncl_kept(x, y)


@pytest.mark.parametrize("first_rivals", [25, 10_000])
def test_oss_is_that_of_brute_force(real, monkeypatch, first_rivals):
    monkeypatch.setattr("spark_resample.under_sampling._one_sided_selection._FIRST_RIVALS", first_rivals)
    pools, search = [], NeighborSearch.nearest
    monkeypatch.setattr(
        NeighborSearch,
        "nearest",
        lambda self, q, pool, *rest, **named: pools.append(pool) or search(self, q, pool, *rest, **named),
    )
    found = kept(OneSidedSelection, real.df, n_seeds_S=20)
    seeds = real.ids(pools[0].of_classes([0]))
    assert len(seeds) == 20 and found == reference.oss_kept(real.x, real.y, seeds)


def test_oss_cleans_and_does_not_balance():
    _, report = resample(OneSidedSelection(id_col="id"), frame(*blobs([950, 50], gap=0.3, width=5)))
    assert 800 < report.after[0] < 950 and report.after[1] == 50
    assert report.details["condensed"][0]["redundant"] < 150


def test_of_one_link_only_the_majority_end_goes():
    assert kept(TomekLinks, frame([0, 1, 5, 5.5, 9, 10], [0, 0, 0, 1, 0, 0])) == {0, 1, 3, 4, 5}


def test_a_cleaner_says_when_it_removed_nothing_or_a_whole_class():
    _, report = resample(TomekLinks(id_col="id"), frame(*blobs([30, 10], gap=100)))
    assert report.after == report.before and warned(report, "No row was removed")
    _, report = resample(EditedNearestNeighbours(id_col="id"), frame(np.arange(7), np.arange(7) % 2))
    assert report.after == {0: 0, 1: 3} and warned(report, "Every row of class 0")


def test_oss_calibrates_its_second_search_when_nearly_every_row_is_redundant(given_limits):
    given_limits(sample_rows=100)
    _, report = resample(
        OneSidedSelection(id_col="id", n_seeds_S=5, neighbors="lsh"), frame(*blobs([3600, 400], gap=30))
    )
    assert report.after == {0: 5, 1: 400}
