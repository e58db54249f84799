"""What the ensembles cost beside their members' own fits, and whether a round slows down."""

from functools import partial

from pyspark.ml.classification import DecisionTreeClassifier
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import DataFrame

import spark_resample as sr
from benchmarks.harness import DATA, Bench, Row, measure, table
from benchmarks.workloads import FEATURES

_MEMBERS = 10


def ensembles(bench: Bench) -> None:
    rows = bench.read(table("clustered", bench.size(2_000_000), 0.05))
    df = VectorAssembler(inputCols=FEATURES, outputCol="features").transform(rows).select("features", "label")

    def bagged(members: int, parallelism: int) -> Row:
        ensemble = sr.BalancedBaggingClassifier(n_estimators=members, parallelism=parallelism)
        return {"stages": ensemble.fit(df).report.seconds}

    if bench.wants("BalancedBaggingClassifier", 0):
        bagged(2, 1)  # compiles the queries
        with sr.RandomUnderSampler().run(df) as result:
            result.data.write.mode("overwrite").parquet(sample_path := str(DATA / "sample"))

        def bare_fits(sample: DataFrame) -> None:
            for seed in range(_MEMBERS):
                DecisionTreeClassifier(maxDepth=5, seed=seed).fit(sample)

        sample, scan = bench.spark.read.parquet(sample_path), measure(df.write.format("noop").mode("overwrite").save)
        bare = {"read": measure(partial(bare_fits, sample), 1)["seconds"]}
        sample.cache().count()
        bare["cached"] = measure(partial(bare_fits, sample), 1)["seconds"]
        sample.unpersist()
        bench.note("bagging", "ten bare fits, and one pass", bare | {"one_pass": scan["seconds"]})
        for parallelism in (4, 1):
            own = measure(partial(bagged, _MEMBERS, parallelism), 1)
            own |= {f"over_{name}": round(own["seconds"] / (fits + scan["seconds"]), 2) for name, fits in bare.items()}
            bench.note("bagging", f"parallelism={parallelism}", own)

    def boosted() -> Row:
        # With the defaults, a member soon raises so many false alarms here that boosting stops.
        ensemble = sr.RUSBoostClassifier(n_estimators=50, learning_rate=0.01, sampling_strategy=0.25)
        seconds = ensemble.fit(df).history["seconds"].round(2)
        early, late = seconds.loc[3:7].median(), seconds.iloc[-5:].median()
        own = {"rounds": len(seconds), "round_5": seconds[5], "last_round": seconds.iloc[-1]}
        return own | {"ratio": round(late / early, 2), "stages": seconds.tolist()}

    if bench.wants("RUSBoostClassifier", 0):
        bench.note("RUSBoost", "50 rounds", measure(boosted, 1))
