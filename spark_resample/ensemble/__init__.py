"""Ensembles of `pyspark.ml` classifiers, each fitted on rows that are balanced anew."""

from spark_resample.ensemble._balanced_bagging import BalancedBaggingClassifier as BalancedBaggingClassifier
from spark_resample.ensemble._balanced_random_forest import (
    BalancedRandomForestClassifier as BalancedRandomForestClassifier,
)
from spark_resample.ensemble._databoost_im import DataBoostIMClassifier as DataBoostIMClassifier
from spark_resample.ensemble._easy_ensemble import EasyEnsembleClassifier as EasyEnsembleClassifier
from spark_resample.ensemble._model import EnsembleModel as EnsembleModel
from spark_resample.ensemble._ramoboost import RAMOBoostClassifier as RAMOBoostClassifier
from spark_resample.ensemble._rusboost import RUSBoostClassifier as RUSBoostClassifier
from spark_resample.ensemble._self_paced import SelfPacedEnsembleClassifier as SelfPacedEnsembleClassifier
from spark_resample.ensemble._smoteboost import SMOTEBoostClassifier as SMOTEBoostClassifier
