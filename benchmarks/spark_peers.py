"""What Spark itself offers: a plain copy, MLlib's LSH join and MLlib's K-means."""

import threading
from functools import cache
from pathlib import Path

from py4j.protocol import Py4JError
from pyarrow.dataset import dataset, field
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import BucketedRandomProjectionLSH, VectorAssembler
from pyspark.sql import DataFrame

from benchmarks.harness import OUTPUT, Bench, Row
from benchmarks.workloads import FEATURES


def floor(bench: Bench, folder: Path, rows_out: int) -> Row:
    """Read the table, and write it back with as many random rows as a sampler adds."""
    df = bench.read(folder)
    if (new := rows_out - dataset(folder).count_rows()) > 0:
        random = bench.spark.range(0, new, 1, bench.cores)
        texts = {"customer": "concat('customer-', hash(id) & 1073741823)", "city": "concat('city-', id % 500)"}
        values = {"id": "id", "label": "1", **texts}
        df = df.union(random.selectExpr(*(values.get(name, "rand()") for name in df.columns)))
    df.write.parquet(str(OUTPUT))
    return {"rows_out": rows_out}


def balancing_floor(bench: Bench, folder: Path) -> Row:
    return floor(bench, folder, 2 * _majority_rows(folder))


@cache
def _majority_rows(folder: Path) -> int:
    return dataset(folder).count_rows(field("label") == 0)


def sample_by(bench: Bench, folder: Path) -> None:
    """It has to count the classes too."""
    df = bench.read(folder)
    counts = dict(df.groupBy("label").count().collect())
    df.sampleBy("label", {label: min(counts.values()) / rows for label, rows in counts.items()}, 0).write.parquet(
        str(OUTPUT)
    )


def copy(bench: Bench, folder: Path) -> None:
    bench.read(folder).write.mode("overwrite").parquet(str(OUTPUT))


def _assembled(df: DataFrame) -> DataFrame:
    return VectorAssembler(inputCols=FEATURES, outputCol="features").transform(df)


def mllib_smote(bench: Bench, folder: Path, rows_out: int, cap: float) -> Row:
    """The usual recipe: an approximate self-join of the minority, and the five nearest of each row."""
    df, context = bench.read(folder), bench.spark.sparkContext
    timer = threading.Timer(cap, context.cancelAllJobs)
    timer.start()
    try:
        minority = _assembled(df.where("label = 1"))
        lsh = BucketedRandomProjectionLSH(inputCol="features", outputCol="hash", numHashTables=5, bucketLength=0.5)
        pairs = lsh.fit(minority).approxSimilarityJoin(minority, minority, float("inf"), "distance")
        pairs = pairs.selectExpr("datasetA a", "datasetB b", "distance").where("a.id != b.id")
        ranked = pairs.selectExpr("*", "row_number() OVER (PARTITION BY a.id ORDER BY distance) place")
        each = -(-(rows_out - df.count()) // (5 * minority.count()))
        new = ranked.where("place <= 5").selectExpr("*", f"explode(sequence(1, {each}))").selectExpr("*", "rand() u")
        between = (f"a.{name} + u * (b.{name} - a.{name})" for name in FEATURES)
        df.union(new.selectExpr("a.id", *between, "1")).write.parquet(str(OUTPUT))
    except Py4JError:
        if timer.is_alive() and not timer.finished.wait(5):
            raise
        return {"unfinished": True}
    finally:
        timer.cancel()
    return {}


def mllib_kmeans(bench: Bench, folder: Path, clusters: int) -> Row:
    model = KMeans(k=clusters, seed=0).fit(_assembled(bench.read(folder)).select("features"))
    return {"inertia": round(model.summary.trainingCost)}
