"""The compare command."""

import inspect
import json
import logging
import shlex
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, cast

import pandas as pd
from pyspark.ml import Estimator, Pipeline, Transformer, classification
from pyspark.ml.feature import FeatureHasher, Imputer, VectorAssembler
from pyspark.ml.functions import array_to_vector
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from spark_resample._engine.platform.staging import Staging
from spark_resample._engine.reading.opening import Needs
from spark_resample._engine.reading.table import Table
from spark_resample._engine.schema.columns import Col, NewColumn, listed_names
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.quoting import quoted, sql_column
from spark_resample._engine.schema.times import as_number
from spark_resample.base._table_sampler import TableSampler
from spark_resample.base.sampler import Sampler, Surroundings
from spark_resample.cli.addresses import without_passwords
from spark_resample.cli.flags import COMPARE_FLAGS, COMPARE_SHARED
from spark_resample.cli.job import Settings
from spark_resample.cli.methods import arguments_of, build_sampler, make_estimator, names, sampler_class, scalar
from spark_resample.cli.reading import read_input
from spark_resample.cli.report_file import check_report_name, pages, report_path, wants_page
from spark_resample.cli.resampling import check_side_files
from spark_resample.cli.session import spark_session
from spark_resample.errors import ResampleError, ResampleWarning
from spark_resample.model_selection._candidates import NEW_WEIGHT
from spark_resample.model_selection._comparison import compare, described
from spark_resample.model_selection._giveaways import giveaways
from spark_resample.model_selection._results import Comparison

log = logging.getLogger("spark_resample")

_CATEGORY_SLOTS = 1024
_FEATURES = "_model_features"


def run_comparison(texts: Mapping[str, Any]) -> str:
    settings = Settings.parse(texts)
    flags = {name: texts.get(name, default) for name, (default, _) in COMPARE_FLAGS.items()}
    shared = {name: texts[name] for name in COMPARE_SHARED if name in texts}
    # SMOTE takes every shared argument, so it checks them and says which columns the model gets.
    common = cast(TableSampler, build_sampler("smote", shared))
    samplers = _samplers(names(flags["methods"]), shared)
    classifiers = {
        name: kind
        for name in classification.__all__
        if inspect.isclass(kind := getattr(classification, name)) and issubclass(kind, Estimator)
    }
    classifier = make_estimator(flags["classifier"], classifiers, "pyspark.ml")
    check_report_name(settings)
    log.info("Starting Spark")
    staging = common.getOrDefault("staging")
    with spark_session(settings, [staging]) as spark, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", ResampleWarning)
        log.info("Reading %s", settings.input)
        (request,) = common._column_requests()
        source = read_input(spark, settings, [request])
        report_file = report_path(spark, settings)
        check_side_files(report_file, [staging], source, None)
        data = source.data
        around = Surroundings(reserved=listed_names(flags["fold_col"]))
        opened = common._table(data, Staging("none"), around, lambda census, _: Needs(range(len(census.labels))))
        features = _features(opened, flags["fold_col"])
        model, about_features = _model(opened, features, classifier()), _about_features(opened, features)
        table = compare(
            data,
            {name: _searching(sampler, opened, features) for name, sampler in samplers.items()},
            model,
            ratios=[scalar(ratio) for ratio in names(flags["ratios"])] if flags["ratios"] else None,
            tolerance=scalar(flags["tolerance"]),
            label_col=request.first_label,
            n_folds=scalar(flags["n_folds"]),
            fold_col=flags["fold_col"],
            rolling=flags["rolling"],
            score=flags["score"],
            max_fpr=scalar(flags["max_fpr"]),
            top_k=scalar(flags["top_k"]),
            data_name=without_passwords(settings.input),
            staging=staging,
            random_state=common.getOrDefault("random_state"),
        )
        table.about |= {
            "model": f"{described(classifier())}, on imputed numbers and hashed categories"
        } | about_features
        if report_file:
            report_file.write_text(_report(table, settings))
        left_out = [*(names(shared.get("exclude_cols")) or ()), *listed_names(flags["fold_col"])]
        how_to = _command_for(table, list(samplers), shared | ({"exclude_cols": left_out} if left_out else {}))
    for message in dict.fromkeys(str(w.message) for w in warned if w.category is ResampleWarning):
        log.warning("%s", message)
    return "\n".join([*(f"{name}: {text}" for name, text in about_features.items()), repr(table), *how_to])


def _samplers(methods: list[str], shared: Mapping[str, Any]) -> dict[str, Sampler]:
    samplers: dict[str, Sampler] = {}
    for method in methods:
        takes = arguments_of(sampler_class(method))
        samplers[method] = sampler = build_sampler(
            method, {name: text for name, text in shared.items() if name in takes}
        )
        if isinstance(sampler.get_params().get("weight_col"), NewColumn):  # the table's own `weight` is a feature here
            sampler.setParams(weight_col=NEW_WEIGHT)
    return samplers


def _command_for(table: Comparison, methods: Sequence[str], shared: Mapping[str, Any]) -> list[str]:
    """How to write the cheapest candidate's rows."""
    for sampler in (stage for stage in _stages_of_cheapest(table) if isinstance(stage, Sampler)):
        method = next(method for method in methods if type(sampler) is sampler_class(method))
        given, takes = sampler.get_params(), arguments_of(type(sampler))
        texts = {name: text for name, text in shared.items() if name in takes}
        texts |= {
            name: given[name] for name in ("sampling_strategy", "weight_col") if sampler.isSet(name) and given[name]
        }
        flags = [word for name, text in texts.items() for word in (f"--{name.replace('_', '-')}", _as_flag(text))]
        words = shlex.join([method, "INPUT", "OUTPUT", *flags, *["--reweight"] * given["reweight"]])
        weights = f", and fit with the weights in {given['weight_col']}" if given["weight_col"] else ""
        return [f"To write its rows, run `spark-resample {words}`{weights}."]
    return []


def _as_flag(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else str(value)


def _stages_of_cheapest(table: Comparison) -> list[Any]:
    return [] if pd.isna(table.at[table.cheapest, "sampler"]) else table.to_pipeline().getStages()


def _features(table: Table, fold_col: str | None) -> list[Col]:
    schema = StructType([col.field for col in table.columns.all])
    fold = Names(schema, case_sensitive=False).find_all(fold_col, "fold_col")
    return [col for col in table.columns.features if col not in fold]


def _about_features(table: Table, features: list[Col]) -> dict[str, str]:
    """What the user should know before trusting the scores."""
    about = {"features": ", ".join(col.name for col in features)}
    if keys := table.columns.keys_and_codes:
        about["left out"] = f"{', '.join(col.name for col in keys)}, as they look like keys or codes"
    if telling := giveaways(table):
        about["warning"] = (
            f"{', '.join(telling[:10])}: this alone all but gives the label away. If it isn't known when a prediction "
            "is due, leave it out with --exclude-cols."
        )
    return about


def _searching(sampler: Sampler, table: Table, features: list[Col]) -> Sampler:
    """The sampler, on the classifier's features."""
    if not sampler.hasParam("features_col"):
        return sampler
    categories = [col.name for col in features if col in table.columns.categorical]
    return sampler.setParams(features_col=[col.name for col in features], categorical_cols=categories)


def _model(table: Table, features: list[Col], classifier: Any) -> Pipeline:
    """The classifier, on imputed numbers and hashed categories."""
    lists = [col for col in features if col.is_list]
    numbers = [col for col in features if not col.is_list and col in table.columns.numeric]
    categories = [col for col in features if not col.is_list and col in table.columns.categorical]
    _check_imputable(table, lists + numbers)

    def working(group: list[Col], part: str = "") -> list[str]:
        return [f"_model_{col.alias}{part}" for col in group]

    class Encode(Transformer):
        """Under plain names, which Spark's feature stages need."""

        def _transform(self, rows: DataFrame) -> DataFrame:
            cells = {col: F.col(quoted(col.name)) for col in features}
            doubles = (F.expr(as_number(sql_column(col.name), col.type)) for col in numbers)
            values = [
                *(cells[col] if col.is_vector else array_to_vector(cells[col]) for col in lists),
                *(F.when(F.abs(number) < float("inf"), number) for number in doubles),
                *(cells[col].cast("string") for col in categories),
            ]
            return rows.withColumns(dict(zip(working(lists + numbers + categories), values, strict=True)))

    stages: list[Any] = [Encode()]
    if numbers:
        stages.append(Imputer(inputCols=working(numbers), outputCols=working(numbers, "_filled")))
    if categories:
        stages.append(
            FeatureHasher(inputCols=working(categories), outputCol="_model_hashed", numFeatures=_CATEGORY_SLOTS)
        )
    inputs = working(lists) + working(numbers, "_filled") + ["_model_hashed"] * bool(categories)
    stages += [VectorAssembler(inputCols=inputs, outputCol=_FEATURES), classifier.setFeaturesCol(_FEATURES)]
    return Pipeline(stages=stages)


def _check_imputable(table: Table, features: list[Col]) -> None:
    for col in features:
        count = table.features.invalid_by_column.get(col.name, 0)
        if count and (col.is_list or count == sum(table.census.counts)):
            raise ResampleError(
                f"The feature {col.name!r} is null, NaN or infinite in {count:,} rows, which compare can't fill "
                "for the classifier. Filter them out with --where, or leave it out with --exclude-cols."
            )


def _report(table: Comparison, settings: Settings) -> str:
    if wants_page(settings):
        return pages().comparison_page(table)
    return json.dumps(table.to_report(), indent=2) + "\n"
