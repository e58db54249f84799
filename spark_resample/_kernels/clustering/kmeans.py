"""Many small K-means problems, solved in step. The answer to one doesn't depend on which others are beside it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy.sparse import csc_matrix

from spark_resample._kernels.distance.encoding import Encoder
from spark_resample._kernels.distance.metric import Space
from spark_resample._kernels.rows.arrays import Floats, Ints, Mask, gather, place_in_run, run_starts
from spark_resample._kernels.rows.batch import Batch, Shape
from spark_resample._kernels.rows.buckets import SampledBuckets
from spark_resample._kernels.rows.draws import draw, row_hash, salt_of, uniform
from spark_resample._kernels.search.topk import nearest_in_cells

MAX_STEPS = 20
TOLERANCE = 1e-3  # a step that lowers the inertia by a smaller share is the last

_DRAWN_SINGLY = 8
_STEP_WORK = 400  # a value of a small problem takes as long as so many multiplications of a search


@dataclass(frozen=True)
class Centres:
    """Those of each problem, one problem after another. It has fewer than asked for only for lack of distinct rows."""

    x: Floats
    problem: Ints

    @classmethod
    def fit(cls, x: Floats, keys: Ints, problem: Ints, clusters: int | Ints, salt: int) -> Centres:
        """The problems are numbered from 0, and the rows are sorted by problem and key."""
        starts = _starts(x, keys, problem, clusters, salt)
        return cls(x[starts], problem[starts]).refined(x, problem, MAX_STEPS, TOLERANCE)

    def refined(self, x: Floats, problem: Ints, steps: int, tolerance: float) -> Centres:
        """After Lloyd's steps. A centre that loses all its rows stays where it is."""
        centres, inertia = Centres(self.x.copy(), self.problem), np.full(problem[-1] + 1, np.inf)
        for _ in range(steps):
            home, distance = centres.nearest(x, problem)
            rows = np.bincount(home, minlength=len(self.x))
            # It adds each cluster's rows in their order, unlike a dense product.
            sums = csc_matrix((np.ones(len(x)), home, np.arange(len(x) + 1)), (len(self.x), len(x))) @ x
            centres.x[rows > 0] = sums[rows > 0] / rows[rows > 0, None]
            earlier, inertia = inertia, np.bincount(problem, distance, len(inertia))
            goes_on = (inertia < (1 - tolerance) * earlier)[problem]
            if not goes_on.any():
                break
            if not goes_on.all():
                x, problem = x[goes_on], problem[goes_on]
        return centres

    def cluster_of(self, x: Floats, problem: Ints) -> Ints:
        """Counted from 0 in each problem."""
        return self.nearest(x, problem)[0] - np.searchsorted(self.problem, problem)

    def nearest(self, x: Floats, problem: Ints) -> tuple[Ints, Floats]:
        """Each row's nearest centre, and the squared distance."""
        found = nearest_in_cells(Space.plain(x), problem[:, None], Space.plain(self.x), self.problem[:, None], 1)
        return found[0][:, 0], found[1][:, 0]


@dataclass(frozen=True)
class Clustered(Batch):
    """A batch in which each row has the number of its ``cluster``."""

    cluster: Ints


@dataclass(frozen=True)
class BucketKMeans:
    """K-means in each bucket, on its sample."""

    encoder: Encoder
    row_bytes: int
    salt: int

    @classmethod
    def of(cls, encoder: Encoder, shape: Shape, salt: int) -> BucketKMeans:
        return cls(encoder, max(shape.bytes, 8 * encoder.width), salt)

    @property
    def row_work(self) -> int:
        return self.row_bytes // 8 * MAX_STEPS * _STEP_WORK

    def clustered(self, clusters: Ints, firsts: Ints, part: SampledBuckets) -> Clustered:
        """By set: how many `clusters` it has, and the number of its first."""
        x, sampled, home = self.encoder(part.points), part.is_sampled, part.is_home
        centres = Centres.fit(
            x[sampled], part.points.key[sampled], part.bucket[sampled], clusters[part.sets], self.salt
        )
        cluster = firsts[part.sets[part.bucket[home]]] + centres.cluster_of(x[home], part.bucket[home])
        return Clustered(*part.points[home].core, cluster)


def _starts(x: Floats, keys: Ints, problem: Ints, clusters: int | Ints, salt: int) -> Ints:
    """k-means++: each next row is drawn in proportion to its squared distance from those before it.

    After the first few they are drawn in growing batches, so that many clusters take few turns.
    """
    chosen, weights = [], np.ones(len(x))
    taken, identity = np.zeros(problem[-1] + 1, dtype=np.int64), draw(row_hash(x + 0.0), problem)
    for turn in count():
        batch = np.minimum(np.where(taken < _DRAWN_SINGLY, 1, taken // 2), clusters - taken)
        rows = np.flatnonzero((weights > 0) & (batch[problem] > 0))
        if not len(rows):
            break
        # The highest weight over an exponential draw wins in proportion to the weight.
        race = weights[rows] / -np.log(uniform(keys[rows], salt_of(salt, turn)) * (1 - 2.0**-52) + 2.0**-53)
        leads = _leading(race, weights[rows], problem[rows], batch)
        ranked = rows[leads][np.lexsort((-race[leads], problem[rows[leads]]))]
        winners = ranked[place_in_run(run_starts(problem[ranked])) < batch[problem[ranked]]]
        chosen.append(winners := np.sort(winners[np.unique(identity[winners], return_index=True)[1]]))
        taken += np.bincount(problem[winners], minlength=len(taken))
        racing = x if len(rows) == len(x) else gather(x, rows)
        distance = Centres(x[winners], problem[winners]).nearest(racing, problem[rows])[1]
        weights[rows] = np.minimum(weights[rows], distance) if turn else distance
    rows = np.concatenate(chosen)
    return rows[np.argsort(problem[rows], kind="stable")]


def _leading(race: Floats, weights: Floats, problem: Ints, wanted: Ints) -> Mask:
    """Few rows, among which are each problem's `wanted` highest, so that the others need no sorting."""
    # About the sum of the weights divided by t pass t.
    passes = race > (np.bincount(problem, weights, len(wanted)) / (4 * wanted + 16))[problem]
    return passes | (np.bincount(problem, passes, len(wanted)) < wanted)[problem]
