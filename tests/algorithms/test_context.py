"""What the context does for a user's sampler, where the library's own don't lead it."""

from operator import methodcaller

import numpy as np
import pytest

from spark_resample import SMOTE, ResampleError
from spark_resample.base import Cleaner, Context, OverSampler, UnderSampler, UsesFeatures, UsesNeighbors
from spark_resample.base._saving import decode, encode
from tests.helpers import blobs
from tests.memory import frame, resample


def sampler(bases, algorithm, **flags):
    return type("Mine", bases, {"resample": lambda _, context: algorithm(context), **flags})


def test_light_seeds_keep_their_share_beside_a_heavy_one_and_in_another_class():
    x = np.r_[np.zeros(30_000), 1e4, np.ones(10_000), 1e-6, 3e-6]
    table = frame(x, np.repeat([0, 1, 2], [30_000, 10_001, 2]))

    def by_feature(context):
        context.copy(weight=lambda batch: batch.features[:, 0])

    kind = sampler((UsesFeatures, OverSampler), by_feature)
    out, _ = resample(kind(id_col="id", sampling_strategy={1: 30_000, 2: 30_000}), table)
    new = out[out.id.isna()]
    assert new.label.value_counts().to_dict() == {1: 19_999, 2: 29_998}
    assert (new.f0[new.label == 1] == 1).mean() == pytest.approx(0.5, abs=0.02)
    assert (new.f0[new.label == 2] == 1e-6).mean() == pytest.approx(0.25, abs=0.001)


def test_a_second_call_makes_other_rows():
    def in_halves(context):
        half = context.to_add // 2
        for _ in range(2):
            context.interpolate(context.points([1]), 3, counts=half)

    out, _ = resample(sampler((UsesNeighbors, OverSampler), in_halves)(id_col="id"), frame(*blobs([50, 10])))
    assert len(out) == out.f0.nunique() == 100


def twice(decide):
    return lambda context: [decide(context, context.points([label]), lambda batch: batch.key) for label in (0, 1)]


@pytest.mark.parametrize(
    ("kind", "algorithm", "message"),
    [
        (Cleaner, methodcaller("copy"), "no counts to reach"),
        (UnderSampler, twice(Context.weigh), "weigh rows only once"),
        (UnderSampler, twice(lambda context, *given: context.add_column("c", *given)), "'c' only once"),
        (OverSampler, methodcaller("copy", weight=lambda batch: batch.key * np.nan), "negative, infinite or NaN"),
        (OverSampler, lambda context: context.synthesize(context.points(), lambda s, _: s.features), "UsesFeatures"),
    ],
)
def test_a_decision_that_would_be_lost_is_refused(kind, algorithm, message):
    with pytest.raises(ResampleError, match=message):
        resample(sampler((kind,), algorithm, added_columns={"c": int})(id_col="id"), frame(*blobs([20, 10])))


def test_a_saved_file_cannot_replace_a_method():
    saved = encode(SMOTE()) | {"attributes": encode({"_resetUid": "anything"})}
    with pytest.raises(ResampleError, match="replace the method '_resetUid'"):
        decode(saved)
