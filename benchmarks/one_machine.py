"""imbalanced-learn from Parquet to Parquet, SAMPLER plain|faiss|csr INPUT OUTPUT ARGUMENTS."""

import json
import resource
import sys
import time
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from imblearn import over_sampling, under_sampling
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator

from benchmarks.workloads import FEATURES, SLOTS

searched = []


class FaissNeighbors(BaseEstimator):
    """An IVF index with √n lists and 8 probes."""

    def __init__(self, n_neighbors: int = 6) -> None:
        self.n_neighbors = n_neighbors

    def fit(self, x: np.ndarray, y: None = None) -> "FaissNeighbors":
        self.pool_ = np.ascontiguousarray(x, dtype=np.float32)
        self.index_ = faiss.index_factory(x.shape[1], f"IVF{int(np.sqrt(len(x)))},Flat")
        self.index_.train(self.pool_)
        self.index_.add(self.pool_)
        self.index_.nprobe = 8
        return self

    def kneighbors(self, x: np.ndarray, n_neighbors: None = None, return_distance: bool = False) -> np.ndarray:
        queries = np.ascontiguousarray(x, dtype=np.float32)
        found = self.index_.search(queries, self.n_neighbors)[1]
        searched.append((self.pool_, queries[:500].copy(), found[:500].copy()))
        return found

    def kneighbors_graph(self) -> None:
        raise NotImplementedError("imbalanced-learn looks for this method, and doesn't call it")


def recall(pool: np.ndarray, queries: np.ndarray, found: np.ndarray) -> float:
    exact = faiss.knn(queries, pool, found.shape[1])[1][:, 1:]
    return float((exact[:, :, None] == found[:, None, :]).any(axis=2).mean())


def _resample(sampler: BaseEstimator, source: str, target: Path) -> int:
    rows = pd.read_parquet(source)
    x, y = sampler.fit_resample(rows[FEATURES], rows["label"])
    x.assign(label=y).to_parquet(target)
    return len(y)


def _resample_text(sampler: BaseEstimator, source: str, target: Path) -> int:
    rows = pq.read_table(source).combine_chunks()
    _, _, slots, values = rows["features"].chunk(0).flatten()
    x = csr_matrix((values.flatten(), slots.flatten(), slots.offsets), shape=(len(rows), SLOTS), copy=True)
    x, y = sampler.fit_resample(x, rows["label"].to_numpy())
    slots, values = (pa.ListArray.from_arrays(x.indptr, own) for own in (x.indices, x.data))
    pq.write_table(pa.table({"indices": slots, "values": values, "label": y}), target)
    return len(y)


def main(name: str, search: str, source: str, target: str, arguments: str) -> None:
    given = {"kmeans_estimator" if key == "n_clusters" else key: value for key, value in json.loads(arguments).items()}
    on_faiss = {
        "SMOTE": {"k_neighbors": FaissNeighbors(6)},
        "BorderlineSMOTE": {"k_neighbors": FaissNeighbors(6), "m_neighbors": FaissNeighbors(11)},
        "ADASYN": {"n_neighbors": FaissNeighbors(6)},
    }
    kind = getattr(over_sampling, name, None) or getattr(under_sampling, name)
    start = time.perf_counter()
    sampler = kind(**on_faiss[name] if search == "faiss" else given)
    if name == "InstanceHardnessThreshold":  # the others use every core, or have no way to
        sampler.set_params(n_jobs=-1)
    Path(target).mkdir()
    rows_out = (_resample_text if search == "csr" else _resample)(sampler, source, Path(target) / "part.parquet")
    figures = {
        "seconds": round(time.perf_counter() - start, 2),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10),
        "recall": round(min((recall(*one) for one in searched), default=1.0), 4),
        "rows_out": rows_out,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    # Its NearMiss 2 asks for all the distances at once, and must fail before the machine does.
    resource.setrlimit(resource.RLIMIT_DATA, (int(0.7 * psutil.virtual_memory().total),) * 2)
    main(*sys.argv[1:])
