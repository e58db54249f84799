"""Run the benchmarks. Each part prints a table, and saves its figures in benchmarks/data."""

import argparse
import json
import warnings

import pandas as pd

from benchmarks import aco, billion, catalogue, ensembles, headline, importance, pictures, speed
from benchmarks.harness import DATA, Bench
from benchmarks.quality import calibration, fewer_rows, papers, peer, pilots
from benchmarks.quality.ensembles import ensemble_quality
from benchmarks.quality.regression import rare_values

PARTS = {
    "peers": headline.peers,
    "slow-tail": headline.slow_tail,
    "random-under": headline.random_under,
    "demo": headline.demo,
    "scaling": headline.scaling,
    "text": headline.text,
    "other-labels": headline.other_labels,
    "clustering": speed.clustering,
    "nightly": speed.nightly,
    "catalogue": catalogue.catalogue,
    "ensembles": ensembles.ensembles,
    "small": speed.small,
    "slow-peers": speed.slow_peers,
    "extremes": speed.extremes,
    "growth": speed.growth,
    "billion": billion.billion,
    "memory": speed.memory,
    "aco": aco.aco,
    "importance": importance.importance,
    "fewer-rows": fewer_rows.fewer_rows,
    "pilots": pilots.pilots,
    "calibration": calibration.calibration,
    "smote-paper": papers.smote_paper,
    "bn-smote-paper": papers.bn_smote_paper,
    "quality": peer.beside_imbalanced_learn,
    "rare-values": rare_values,
    "ensemble-quality": ensemble_quality,
}
ON_REQUEST = {"pictures": pictures.pictures}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"{', '.join(PARTS)} (the default); or {', '.join(ON_REQUEST)}")
    parser.add_argument("--quick", action="store_true", help="a twentieth of the rows, and fewer data sets")
    parser.add_argument("--only", nargs="+", default=(), metavar="SAMPLER[:ROWS]", help="run these jobs of a part")
    parser.add_argument("--patience", type=float, metavar="RATIO", help="stop imbalanced-learn at this times our time")
    parser.add_argument("--against", default="c07beb7", metavar="COMMIT", help="the earlier one; by default, 0.2.0")
    parser.add_argument("--without", nargs="+", default=(), choices=("earlier", "faiss", "numpy", "one-core"))
    parser.add_argument("--turns", type=int, default=3, help="how often each of the jobs that take turns runs")
    flags = parser.parse_args()
    for name in set(flags.parts) - PARTS.keys() - ON_REQUEST.keys():
        parser.error(f"there is no part {name!r}")
    warnings.simplefilter("ignore")
    DATA.mkdir(exist_ok=True)
    bench = Bench(flags.quick, flags.only, flags.patience, flags.against, flags.without, flags.turns)
    try:
        for name in flags.parts or PARTS:
            bench.rows = []
            (PARTS | ON_REQUEST)[name](bench)
            (DATA / f"{name}{'-quick' * flags.quick}.json").write_text(json.dumps(bench.rows, indent=1))
            shown = pd.DataFrame(bench.rows).drop(columns="stages", errors="ignore")
            print(f"\n{name}\n{shown.to_string(index=False, na_rep='')}", flush=True)
    finally:
        bench.close()


if __name__ == "__main__":
    main()
