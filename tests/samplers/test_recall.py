"""Forced LSH, with no tuning, against brute force."""

import numpy as np
import pytest
from sklearn.neighbors import NearestNeighbors

from benchmarks import workloads
from benchmarks.real_data import keel
from spark_resample import LSH, SMOTE
from spark_resample.frames.staging import Staging
from tests.helpers import frame

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("family", ["kmeans", "projection"])
@pytest.mark.parametrize("name", ["clustered", "isotropic", "phoneme", "satimage", "magic"])
def test_recall_reaches_the_target_and_is_reported_truly(spark, name, family):
    x, y = workloads.KINDS[name](30_000, 0.3) if name in workloads.KINDS else keel(name)
    sampler, staging = SMOTE(id_col="id", neighbors=LSH(family=family)), Staging("auto")
    table = sampler._table(frame(spark, x, y), staging, ids_may_be_null=False)
    points = table.points(table.classes)
    blocks = sampler._search(table, points).nearest(points, points, 5, "test").map(lambda h: (h.queries.x, h.distance))
    asked, found = (np.concatenate(part) for part in zip(*blocks.collect(), strict=True))
    staging.release()
    fifth = NearestNeighbors(n_neighbors=6).fit(x).kneighbors(asked)[0][:, -1]
    recall = (np.sqrt(found) <= fifth[:, None] + 1e-6).mean()
    (reported,) = table.journal.searches
    assert len(asked) == len(x) and reported["method"] == f"lsh-{family}"
    assert recall >= 0.945 and abs(reported["recall"] - recall) <= 0.03
