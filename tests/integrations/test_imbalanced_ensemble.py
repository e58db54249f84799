import numpy as np
import pytest
from pyspark.ml.classification import DecisionTreeClassifier
from sklearn import tree
from sklearn.metrics import average_precision_score

from benchmarks.real_data import keel
from spark_resample import SelfPacedEnsembleClassifier
from tests.ensemble.conftest import assembled

pytestmark = pytest.mark.integration


def test_the_self_paced_ensemble_ranks_as_well_as_the_peers(spark):
    from imbens import ensemble

    x, y = keel("letter")  # its features have 16 values, so Spark's bins lose nothing
    train, test = (x[::2], y[::2]), (x[1::2], y[1::2])

    def peers(kind):
        models = (
            kind(tree.DecisionTreeClassifier(max_depth=10), n_estimators=10, random_state=seed) for seed in range(10)
        )
        return [average_precision_score(test[1], model.fit(*train).predict_proba(test[0])[:, 1]) for model in models]

    ours = SelfPacedEnsembleClassifier(estimator=DecisionTreeClassifier(maxDepth=10), n_estimators=10)
    rows = ours.fit(assembled(spark, *train)).transform(assembled(spark, *test)).collect()
    found = average_precision_score([row.label for row in rows], [row.probability[1] for row in rows])
    self_paced, bagged = peers(ensemble.SelfPacedEnsembleClassifier), peers(ensemble.UnderBaggingClassifier)
    assert abs(found - np.mean(self_paced)) < 3 * np.std(self_paced) and found > max(bagged)
