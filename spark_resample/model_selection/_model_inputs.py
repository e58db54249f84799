"""Which of a table's columns a model reads, from the arguments of its stages."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import FeatureHasher, Imputer, ImputerModel, RFormula, RFormulaModel, SQLTransformer

from spark_resample._engine.schema.columns import Col, listed_names
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.quoting import words_in
from spark_resample.errors import ResampleError

_ENCODERS = ("StringIndexer", "OneHotEncoder", "TargetEncoder")  # or their models; Spark 3.5 lacks the last
_ONE_SELECT = re.compile(r"\s*select\s(?!.*\bselect\b)(.*?)\sfrom\s+__this__\b", re.DOTALL)


def model_inputs(stages: Sequence[Any], names: Names) -> dict[Col, bool]:
    """The columns from which these stages make the last one's features, each with whether it is taken as a category."""
    *earlier, classifier = _flattened(stages)
    features = named_in(classifier, "features_cols") or named_in(classifier, "featuresCol")
    needed = dict.fromkeys(map(str.lower, features), False)
    for stage in reversed(earlier):
        sources = _sources(stage, list(needed), names)
        are_categories = {output: needed.pop(output) for output in sources}
        for output, inputs in sources.items():
            fills_a_category = are_categories[output] and isinstance(stage, Imputer | ImputerModel)
            for name in inputs:
                needed[name] = needed.get(name, False) or fills_a_category or _encodes(stage, name, names)
    for name in (name for name in needed if not names.matches(name)):
        raise ResampleError(
            f"It can't be told which columns the model makes {name!r} from, so a sampler can't be kept to them. Name "
            "them in its features_col, or put it after that stage in a ResamplingPipeline."
        )
    return {names.matches(name)[0]: is_category for name, is_category in needed.items()}


def named_in(stage: Any, argument: str) -> list[str]:
    given = stage.getOrDefault(argument) if stage.hasParam(argument) and stage.isDefined(argument) else None
    return listed_names(given)


def _flattened(stages: Sequence[Any]) -> Iterator[Any]:
    for stage in stages:
        if isinstance(stage, Pipeline | PipelineModel):
            yield from _flattened(stage.getStages() if isinstance(stage, Pipeline) else stage.stages)
        else:
            yield stage


def _encodes(stage: Any, name: str, names: Names) -> bool:
    """Whether the stage takes this input as a category."""
    if type(stage).__name__.startswith(_ENCODERS) or name in map(str.lower, named_in(stage, "categoricalCols")):
        return True
    is_string = any(col.type.typeName() == "string" for col in names.matches(name))
    return is_string and isinstance(stage, FeatureHasher | RFormula | RFormulaModel | SQLTransformer)


def _sources(stage: Any, needed: Sequence[str], names: Names) -> dict[str, list[str]]:
    """The inputs of each needed column that the stage makes. All are in lower case."""
    if isinstance(stage, SQLTransformer):
        selected = _selected(stage.getStatement().lower(), names)
        return {name: selected[name] for name in needed if name in selected}
    if isinstance(stage, RFormula | RFormulaModel):
        return {name: _terms(stage.getFormula(), names) for name in needed if name == stage.getFeaturesCol().lower()}
    outputs = named_in(stage, "outputCols") or named_in(stage, "outputCol")
    inputs = named_in(stage, "inputCols") or named_in(stage, "inputCol") or named_in(stage, "featuresCol")
    inputs, is_one_to_one = [name.lower() for name in inputs], len(inputs) == len(outputs)
    made = {output.lower(): [inputs[at]] if is_one_to_one else inputs for at, output in enumerate(outputs)}
    return {name: made[name] for name in needed if made.get(name)}


def _selected(statement: str, names: Names) -> dict[str, list[str]]:
    """Each column that a plain SELECT computes from the table's own, with those. Any other stays untraced."""
    select = _ONE_SELECT.match(re.sub(r"'[^']*'", "''", statement))
    items, depth = [""], 0
    for character in select[1] if select else "":
        depth += (character == "(") - (character == ")")
        items[-1:] = [items[-1], ""] if character == "," and not depth else [items[-1] + character]
    read = {words[-1]: [word for word in words[:-1] if names.matches(word)] for words in map(words_in, items) if words}
    return {name: inputs for name, inputs in read.items() if inputs}


def _terms(formula: str, names: Names) -> list[str]:
    label, _, terms = formula.partition("~")
    left_out = set(words_in(label + " " + " ".join(re.findall(r"-\s*(`[^`]+`|\w+)(?![\w:])", terms))))
    every = [col.name.lower() for col in names.columns] if re.search(r"(?<!\w)\.(?!\w)", terms) else []
    return [name for name in (*words_in(terms), *every) if name not in left_out and not name.isdigit()]
