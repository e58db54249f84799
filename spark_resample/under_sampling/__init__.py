"""Samplers that remove rows."""

from spark_resample.under_sampling._aco.sampler import ACOSampling as ACOSampling
from spark_resample.under_sampling._all_knn import AllKNN as AllKNN
from spark_resample.under_sampling._cluster_centroids import ClusterCentroids as ClusterCentroids
from spark_resample.under_sampling._condensed_nearest_neighbour import (
    CondensedNearestNeighbour as CondensedNearestNeighbour,
)
from spark_resample.under_sampling._edited_nearest_neighbours import EditedNearestNeighbours as EditedNearestNeighbours
from spark_resample.under_sampling._importance_under_sampler import ImportanceUnderSampler as ImportanceUnderSampler
from spark_resample.under_sampling._instance_hardness_threshold import (
    InstanceHardnessThreshold as InstanceHardnessThreshold,
)
from spark_resample.under_sampling._iterative_partitioning_filter import (
    IterativePartitioningFilter as IterativePartitioningFilter,
)
from spark_resample.under_sampling._near_miss import NearMiss as NearMiss
from spark_resample.under_sampling._neighbourhood_cleaning_rule import (
    NeighbourhoodCleaningRule as NeighbourhoodCleaningRule,
)
from spark_resample.under_sampling._one_sided_selection import OneSidedSelection as OneSidedSelection
from spark_resample.under_sampling._random_under_sampler import RandomUnderSampler as RandomUnderSampler
from spark_resample.under_sampling._repeated_edited_nearest_neighbours import (
    RepeatedEditedNearestNeighbours as RepeatedEditedNearestNeighbours,
)
from spark_resample.under_sampling._sbc import SBC as SBC
from spark_resample.under_sampling._tomek_links import TomekLinks as TomekLinks
