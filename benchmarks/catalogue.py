"""The samplers that no other part times: beside the floor, beside imbalanced-learn, and as the table grows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import spark_resample as sr
from benchmarks import spark_peers
from benchmarks.harness import Bench, Row, measure, on_one_machine, table

_MINORITY = 0.05
_JOBS: dict[str, dict[str, Any]] = {
    "KMeansSMOTE": {"n_clusters": 64},
    "SVMSMOTE": {},
    "SMOTEN": {},
    "RandomOverSampler": {"shrinkage": 1},
    "RandomUnderSampler": {"replacement": True},
    "NearMiss 1": {"version": 1},
    "NearMiss 2": {"version": 2},
    "NearMiss 3": {"version": 3},
    "CondensedNearestNeighbour": {},
    "IterativePartitioningFilter": {},
}


def catalogue(bench: Bench) -> None:
    """Each job at three sizes, once each. The floor is measured beside the middle one."""
    for job, name, arguments in _jobs(bench):
        sampler, first = getattr(sr, name)(id_col="id", **arguments), None
        for rows in (own for own in (200_000, 1_000_000, 2_000_000) if bench.wants(name, own)):
            folder = table(_kind(name), bench.size(rows), _MINORITY)
            own = _ours(bench, sampler, folder)
            own["growth"] = round(own["seconds"] / (first := first or own["seconds"]), 1)
            if rows == 1_000_000:
                own["floor"] = measure(partial(spark_peers.floor, bench, folder, own["rows_out"]), 1)["seconds"]
                own["over_floor"] = round(own["seconds"] / own["floor"], 1)
            if rows == 200_000 and "Filter" not in name:
                cap = bench.patience and round(bench.patience * own["seconds"], 2)
                peer = on_one_machine(name, "plain", folder, cap, arguments)
                own |= {"imbalanced_learn": peer["seconds"], "unfinished": peer.get("unfinished", False)}
            bench.note(job, f"{bench.size(rows):,} rows", own)


def _jobs(bench: Bench) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for name in ("SVMSMOTE", "AllKNN"):  # compiles the queries and the kernel, and starts the workers
        bench.resample(getattr(sr, name)(id_col="id"), table("clustered", bench.size(100_000), _MINORITY))
    return ((job, job.split()[0], arguments) for job, arguments in _JOBS.items())


def _kind(name: str) -> str:
    return "binned" if name == "SMOTEN" else "clustered"


def _ours(bench: Bench, sampler: Any, folder: Any) -> Row:
    return measure(partial(bench.resample, sampler, folder), repeats=1)
