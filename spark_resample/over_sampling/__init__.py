"""Samplers that add rows."""

from spark_resample.over_sampling._adasyn import ADASYN as ADASYN
from spark_resample.over_sampling._bn_smote import BNSMOTE as BNSMOTE
from spark_resample.over_sampling._borderline_smote import BorderlineSMOTE as BorderlineSMOTE
from spark_resample.over_sampling._kmeans_smote import KMeansSMOTE as KMeansSMOTE
from spark_resample.over_sampling._mlsmote import MLSMOTE as MLSMOTE
from spark_resample.over_sampling._random_over_sampler import RandomOverSampler as RandomOverSampler
from spark_resample.over_sampling._smogn import SMOGN as SMOGN
from spark_resample.over_sampling._smote import SMOTE as SMOTE
from spark_resample.over_sampling._smoten import SMOTEN as SMOTEN
from spark_resample.over_sampling._svm_smote import SVMSMOTE as SVMSMOTE
