"""imbalanced-learn from Parquet to Parquet, as it comes or on a faiss index: SAMPLER plain|faiss INPUT OUTPUT."""

import json
import resource
import sys
import time
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
from imblearn import over_sampling, under_sampling
from sklearn.base import BaseEstimator

from benchmarks.workloads import FEATURES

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


def main(name: str, search: str, source: str, target: str) -> None:
    on_faiss = {
        "SMOTE": {"k_neighbors": FaissNeighbors(6)},
        "BorderlineSMOTE": {"k_neighbors": FaissNeighbors(6), "m_neighbors": FaissNeighbors(11)},
        "ADASYN": {"n_neighbors": FaissNeighbors(6)},
    }
    kind = getattr(over_sampling, name, None) or getattr(under_sampling, name)
    start = time.perf_counter()
    rows = pd.read_parquet(source)
    x, y = kind(**on_faiss[name] if search == "faiss" else {}).fit_resample(rows[FEATURES], rows["label"])
    Path(target).mkdir()
    x.assign(label=y).to_parquet(Path(target) / "part.parquet")
    figures = {
        "seconds": round(time.perf_counter() - start, 2),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10),
        "recall": round(min((recall(*one) for one in searched), default=1.0), 4),
        "rows_out": len(y),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(*sys.argv[1:])
