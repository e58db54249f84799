"""Store what this release offers and writes, for later releases to be tested against.

python -m tests.releases.freeze tests/releases/VERSION
"""

import inspect
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from pyspark.ml.classification import LogisticRegression
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession
from sklearn.svm import SVC

import spark_resample as sr
from spark_resample import plots
from spark_resample.cli.flags import parse_flags, parsers
from spark_resample.cli.job import Job
from spark_resample.cli.main import main


def table(spark):
    columns = "id", "100 + 40 * sin(id) + id % 20 amount", "20 + id % 47 age", "concat('c', id % 3) country"
    return spark.range(0, 400, 1, 1).selectExpr(*columns, "int(id % 20 = 19) is_fraud")


def risks(model, rows):
    return [row.probability[1] for row in model.transform(rows).orderBy("id").head(40)]


def signature(function):
    return {p.name: [p.kind.name, repr(p.default)] for p in inspect.signature(function).parameters.values()}


def _is_ours(name, value):
    return name[0] != "_" and getattr(value, "__module__", "").startswith("spark_resample")


def public_names():
    """The parameters of each public function, class and method that this package defines."""
    exported = {name: getattr(sr, name) for name in sr.__all__}
    exported |= {f"plots.{name}": value for name, value in vars(plots).items() if _is_ours(name, value)}
    found = {}
    for name, value in exported.items():
        is_error = inspect.isclass(value) and issubclass(value, Exception)
        found[name] = {} if is_error else signature(value)
        for member, item in inspect.getmembers(value) if inspect.isclass(value) else ():
            function = getattr(item, "fget", item)
            is_ours = (getattr(function, "__module__", None) or "").startswith("spark_resample")
            if is_ours and not member.startswith("_") and inspect.isroutine(function):
                found[f"{name}.{member}"] = signature(function)
    return found


def flags():
    """Each command's flags, and whether each takes a value."""
    return {
        name: {flag: action.nargs != 0 for action in parser._actions for flag in action.option_strings}
        for name, parser in parsers()[1].items()
    }


def job_contents(path):
    job = Job.parse(parse_flags(["run", str(path), "--allow-functions"])[1])
    return {"settings": vars(job.settings), "steps": [re.sub(" at 0x[0-9a-f]+", "", repr(step)) for step in job.steps]}


def freeze(folder):
    def store(name, content):
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        (folder / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")

    (folder / "jobs").mkdir(parents=True)
    for path in Path("conf").rglob("*.yaml"):
        shutil.copy(path, folder / "jobs")
    store("jobs.json", {path.name: job_contents(path) for path in sorted((folder / "jobs").iterdir())})
    store("names.json", public_names())
    store("flags.json", flags())

    os.environ["PYSPARK_PYTHON"] = sys.executable
    spark = SparkSession.builder.master("local[2]").config("spark.sql.shuffle.partitions", 2).getOrCreate()
    label = {"label_col": "is_fraud", "id_col": "id"}
    smote = sr.SMOTE(k_neighbors=3, sampling_strategy=0.5, neighbors=sr.LSH(target_recall=0.9), **label)
    chain = sr.Chain(steps=[sr.RandomUnderSampler(sampling_strategy={0: 200}, **label), smote])
    assembler = VectorAssembler(inputCols=["amount", "age"], outputCol="features")
    logistic = LogisticRegression(labelCol="is_fraud", maxIter=3)
    importance = sr.ImportanceUnderSampler(**label)
    aco = {"n_splits": 2, "n_ants": 3, "n_iterations": 2, "pheromone_bounds": (1, 3)}
    saved = {
        "pipeline": sr.ResamplingPipeline(stages=[assembler, chain, logistic]),
        "aco": sr.ACOSampling(estimator=SVC(C=2, class_weight={1: 3}), **aco, **label),
        "evaluator": sr.GMeanEvaluator(labelCol="is_fraud"),
        "calibrating": sr.ResamplingPipeline(stages=[assembler, smote, logistic], correct_prior=True),
        "ensemble": sr.RUSBoostClassifier(estimator=logistic, n_estimators=2, labelCol="is_fraud"),
        "holding-out": sr.ResamplingPipeline(stages=[assembler, importance, logistic], calibration="sigmoid"),
        "smogn": sr.SMOGN(label_col="amount", id_col="id", relevance={130: 0, 150: 1}, undersample=True),
        "mlsmote": sr.MLSMOTE(label_col=["is_fraud", "is_young"], id_col="id", max_imbalance=2),
    }
    assembled = assembler.transform(table(spark))
    saved |= {"calibrated": saved["calibrating"].fit(table(spark)), "ensemble-model": saved["ensemble"].fit(assembled)}
    scored = {"calibrated": table(spark), "ensemble-model": assembled}
    store("risks.json", {name: risks(saved[name], rows) for name, rows in scored.items()})
    for name, value in saved.items():
        value.save(str(folder / name))
    for litter in (*folder.rglob(".*.crc"), *folder.rglob("_SUCCESS")):
        litter.unlink()
    with tempfile.TemporaryDirectory() as scratch:
        table(spark).write.parquet(source := f"{scratch}/in")
        places = ["--input", source, "--output", f"{scratch}/out"]
        main(["run", str(folder / "jobs/under-then-smote.yaml"), *places, "--report", str(folder / "run.json")])
        compared = ["--label-col", "is_fraud", "--id-col", "id", "--methods", "random-under", "--n-folds", "2"]
        main(["compare", source, *compared, "--report", str(folder / "comparison.json")])
    for name in ("run.json", "comparison.json"):  # they name their input, which should be no place on one machine
        store(name, json.loads((folder / name).read_text().replace(scratch, "/data")))


if __name__ == "__main__":
    freeze(Path(sys.argv[1]).resolve())
