import numpy as np
import pytest
from pyspark.ml.linalg import Vectors

from spark_resample import SelfPacedEnsembleClassifier
from tests.ensemble.conftest import assembled, rows_in, spy
from tests.helpers import blobs


def quotas(hardness, bins, wanted, pace):
    """Each row's bin, and each bin's rows as a real number."""
    place = np.minimum((hardness - hardness.min()) / np.ptp(hardness) * bins, bins - 1).astype(int)
    sizes = np.bincount(place, minlength=bins)
    shares = np.array([1 / (hardness[place == at].mean() + pace) if sizes[at] else 0 for at in range(bins)])
    is_full = np.zeros(bins, dtype=bool)
    for _ in range(bins):
        rows = np.where(is_full, sizes, shares * (wanted - sizes[is_full].sum()) / shares[~is_full].sum())
        is_full |= rows > sizes
    return place, rows


@pytest.mark.parametrize("counts", [[500, 60], pytest.param([400, 200, 50], marks=pytest.mark.thorough)])
def test_each_member_gets_the_papers_share_of_each_bin(spark, counts):
    (x, y), (tree, seen) = blobs(counts, gap=0.9, width=3), spy(maxDepth=3)
    model = SelfPacedEnsembleClassifier(estimator=tree, n_estimators=4, n_bins=3).fit(assembled(spark, x, y))
    beliefs = np.array(
        [
            [member.predictProbability(Vectors.dense(row))[int(label)] for row, label in zip(x, y, strict=True)]
            for member in model.members
        ]
    )
    assert len(seen) == 4
    for number, (features, labels, _) in enumerate(seen.values()):
        taken = rows_in(features, x)
        assert np.bincount(labels.astype(int)).tolist() == [counts[-1]] * len(counts) and len(set(taken)) == len(taken)
        for label in range(len(counts) - 1) if number else ():
            hardness = 1 - beliefs[:number, y == label].mean(axis=0)
            place, expected = quotas(hardness, 3, counts[-1], np.tan(np.pi * number / 6))
            found = np.bincount(place[np.isin(np.flatnonzero(y == label), taken)], minlength=3)
            assert np.abs(found - expected).max() < 1
    assert model.predictProbability(Vectors.dense(x[0]))[0] == pytest.approx(beliefs[:, 0].mean())


@pytest.mark.thorough
def test_sums_that_are_lost_with_an_executor_are_made_again(spark):
    df, cached = assembled(spark, *blobs([300, 40], width=3)), spark.sparkContext._jsc.getPersistentRDDs

    def lose(fits):
        for rdd in cached().values() if fits == 2 and not lost else ():
            lost.append(rdd.unpersist(True))

    lost, (plain, expected), (losing, found) = [], spy(), spy(lose)
    for tree in (plain, losing):
        SelfPacedEnsembleClassifier(estimator=tree, n_estimators=4).fit(df)
    assert lost and all(np.array_equal(found[name][0], expected[name][0]) for name in expected)
