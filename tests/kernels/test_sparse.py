"""Sparse rows against the same rows spelt out."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist

from spark_resample._engine.transport.packets import pack, unpack
from spark_resample._kernels import limits
from spark_resample._kernels.distance.encoding import Encoder
from spark_resample._kernels.distance.metric import Metric, Role, Slot, Space, dominant_slot
from spark_resample._kernels.generation.interpolation import pending_rows
from spark_resample._kernels.generation.partners import Nearest
from spark_resample._kernels.rows.arrays import expand
from spark_resample._kernels.rows.batch import Batch, Shape, in_chunks
from spark_resample._kernels.rows.sparse import SparseRows
from spark_resample._kernels.search import sparse_scan
from spark_resample._kernels.search.neighborhoods import Neighborhoods
from spark_resample._kernels.search.topk import nearest, nearest_in_cells
from tests.kernels.brute_force import SHAPES, brute, random_cells, share_a_cell

SLOTS = np.sort(np.random.default_rng(0).choice(limits.MAX_SPARSE_SLOTS, 60, replace=False))


def thinned(rng, x):
    """Some slots are in most rows and most in few, as words are. Some rows are empty."""
    return x * (rng.random(x.shape) < 1 / (1 + np.arange(x.shape[1]))) * (rng.random((len(x), 1)) < 0.95)


def spelt(sparse):
    x = np.zeros((len(sparse), len(SLOTS)))
    x[sparse.owners, np.searchsorted(SLOTS, sparse.slots)] = sparse.values
    return x


def points_of(x, dense=2):
    points = Batch.of(np.arange(len(x)), np.zeros(len(x), int), x[:, :dense])
    return replace(points, sparse=SparseRows.of_dense(x[:, dense:], SLOTS))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(4))
def test_the_nearest_are_those_of_brute_force(shape, seed, monkeypatch):
    monkeypatch.setattr(sparse_scan, "_TILE_MEMBERS", 90)
    monkeypatch.setattr(sparse_scan, "_TILE_QUERIES", 16)
    rng = np.random.default_rng(seed)
    x, k = thinned(rng, SHAPES[shape](rng, 340, 60)), [1, 3, 11, 40][seed]
    codes, penalty = rng.integers(0, 2, (340, seed % 2)), np.full(340, np.abs(x).mean() ** 2)
    # With no dense column before them, the squares are added in one order either way.
    ours, theirs = Space(x[:, :0], codes[:, :0], penalty, SparseRows.of_dense(x, SLOTS)), Space.plain(x)
    cells = random_cells(rng, 40, 4, 2), random_cells(rng, 300, 4, 1)
    np.testing.assert_equal(nearest(ours[:40], ours[40:], k), brute(theirs[:40], theirs[40:], k))
    found = nearest_in_cells(ours[:40], cells[0], ours[40:], cells[1], k)
    np.testing.assert_equal(found, brute(theirs[:40], theirs[40:], k, share_a_cell(*cells)))
    mixed, whole = Space(x[:, :2], codes, penalty, SparseRows.of_dense(x[:, 2:], SLOTS)), Space(x, codes, penalty)
    distances = nearest(mixed[:40], mixed[40:], k)[1], brute(whole[:40], whole[40:], k)[1]
    np.testing.assert_allclose(*distances, rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_cosine_is_half_the_squared_distance_and_a_zero_row_is_nobodys_friend(is_sparse):
    rng = np.random.default_rng(0)
    x = thinned(rng, rng.normal(size=(200, 62))) * 10.0 ** rng.integers(-5, 5, (200, 1))
    x[:4] = 0
    points = points_of(x, 2) if is_sparse else Batch.of(np.arange(200), np.zeros(200, int), x)
    space = Metric.fit([Slot("x")] * points.features.shape[1], points, None, 1, is_cosine=True).space(points)
    is_zero, expected = ~x.any(axis=1), np.nan_to_num(cdist(x, x, "cosine"), nan=1)
    expected[np.ix_(is_zero, is_zero)] = 0
    np.testing.assert_allclose(nearest(space, space, 200)[1] / 2, np.sort(expected, axis=1), atol=1e-12)


def test_rows_survive_selection_chunks_and_packets(monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ROW_BYTES", 400)
    rng = np.random.default_rng(0)
    x = thinned(rng, rng.normal(size=(300, 62)))
    points = points_of(x)
    for rows in (rng.integers(300, size=500), rng.random(300) < 0.5, slice(7, 90), slice(9, 3), slice(None, None, 3)):
        np.testing.assert_equal(spelt(points[rows].sparse), x[rows, 2:])
    chunks = list(in_chunks([points[:100], points[:0], points[100:]], 20_000))
    assert len(chunks) > 10 and (Batch.join(chunks).hashes() == points.hashes()).all()
    firsts, packets = pack(points, runs := np.arange(300) // 37)
    batch, sizes = pa.RecordBatch.from_pydict(packets), np.diff(firsts, append=300)
    assert (runs[firsts] == runs[firsts + sizes - 1]).all() and max(map(len, batch["entries"].to_pylist())) < 700
    back = unpack(batch.take(rng.permutation(len(batch))), Shape.of(2, 5).empty).in_key_order()
    np.testing.assert_equal(np.hstack([back.features, spelt(back.sparse)]), x)


def test_a_billion_slots_cost_no_memory():
    rng = np.random.default_rng(0)
    points = points_of(thinned(rng, rng.normal(size=(300, 62))))
    metric = Metric.fit([Slot("x")] * 2, points, None, 1, is_cosine=True)
    nearest(metric.space(points[:2]), metric.space(points[:2]), 1)  # importing allocates too
    tracemalloc.start()
    try:
        nearest(metric.space(points), metric.space(points), 5), Encoder.of(metric, 1.0, True)(points)
        assert tracemalloc.get_traced_memory()[1] < 8 * limits.MIB
    finally:
        tracemalloc.stop()


def test_a_sketch_keeps_distances_roughly():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 60))
    sketch = SparseRows.of_dense(x, SLOTS).sketch()
    ratios = cdist(sketch[:50], sketch[50:]) / cdist(x[:50], x[50:])
    assert abs(ratios.mean() - 1) < 0.05 and ratios.std() < 0.1


@pytest.mark.parametrize("share", [0.02, 0.5])
@pytest.mark.parametrize("is_cosine", [False, True])
def test_the_penalty_and_the_dominant_slot_are_those_of_the_same_rows_dense(share, is_cosine):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(20, 62)) * (rng.random((20, 62)) < share)
    x[:, 0], x[:, 9] = np.arange(20) % 3, 2020 + 1000 * rng.random(20)
    slots, dense = [Slot("c", Role.CATEGORY), *[Slot("x")] * 61], Batch.of(np.arange(20), np.zeros(20, int), x)
    ours, theirs = (
        Metric.fit(slots[:2], points_of(x), None, 1, is_cosine, 60),
        Metric.fit(slots, dense, None, 1, is_cosine),
    )
    assert ours.penalties == pytest.approx(theirs.penalties) and ours.penalties[0] != 1
    assert dominant_slot(slots[:2], points_of(x)) == (2 + SLOTS[7], pytest.approx(dominant_slot(slots, dense)[1]))


def test_a_large_pool_is_hashed_and_normalised_in_blocks_and_long_partners_make_small_pieces():
    counts = np.append(np.ones(100, int), np.full(400, 10_000))
    sparse = SparseRows.of(counts, expand(counts)[1], np.random.default_rng(0).random(counts.sum()))
    points = replace(Batch.of(np.arange(500), np.zeros(500, int), np.zeros((500, 0))), sparse=sparse)
    metric = Metric.fit([], points, None, 1, is_cosine=True)
    tracemalloc.start()
    try:
        metric.space(points).identity()
        assert tracemalloc.get_traced_memory()[1] < 1.3 * points.bytes
    finally:
        tracemalloc.stop()
    hoods = Neighborhoods(points[:100], points, np.arange(100, 200)[:, None], np.ones((100, 1)))
    pieces = pending_rows(Nearest(hoods, metric), np.full(100, 100))
    assert max(piece.count.sum() for piece in pieces) * 160_000 <= limits.CHUNK_BYTES
