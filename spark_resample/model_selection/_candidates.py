"""What a comparison tries: the user's model with and without samplers, and other models in its place."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.ml import Estimator, Pipeline
from pyspark.ml.feature import StringIndexer
from pyspark.sql import DataFrame

from spark_resample._engine.platform.session import is_case_sensitive
from spark_resample._engine.reading.identifiers import keys_and_codes_among
from spark_resample._engine.schema.columns import NewColumn, listed_names
from spark_resample._engine.schema.names import Names
from spark_resample._engine.schema.roles import resolve_columns
from spark_resample.base.check import as_list
from spark_resample.base.sampler import Sampler
from spark_resample.combine._chain import Chain, steps_of
from spark_resample.combine._sequence import reserved_by
from spark_resample.ensemble._members import takes_weights, weight_col_of
from spark_resample.errors import ResampleError, ResampleWarning
from spark_resample.model_selection._model_inputs import model_inputs, named_in
from spark_resample.pipeline._calibration import Calibration
from spark_resample.pipeline._pipeline import (
    ResamplingPipeline,
    calibration_of,
    checked_stages,
    corrects_prior,
    last_estimator,
)

NO_RESAMPLING, CLASS_WEIGHTS, TUNED_THRESHOLD, PIPELINE = (
    "no resampling",
    "class weights",
    "tuned threshold",
    "pipeline",
)

REWEIGHTED = ", reweighted"  # ends the name of a candidate whose classes keep their total weights

NEW_WEIGHT = "resampling_weight"

_NO_CLASSES = "Score its ResamplingPipeline with a CrossValidator instead, on stratified_folds"

Stages = tuple[Any, ...]


@dataclass(frozen=True)
class Candidate:
    shared: tuple[Stages, ...]  # runs of stages that no sampler precedes; each is fitted once a fold for all
    unshared: Stages  # from the first sampler up to the classifier
    classifier: Any
    kind: str | None = None  # the class of what is tried; None for a baseline
    corrects_prior: bool = False
    calibration: Calibration | None = None
    is_weighted: bool = False
    is_as_given: bool = True  # or else its sampler was put into the user's model
    family: str | None = None  # the name that it shares with the same sampler at other ratios

    @classmethod
    def of(cls, estimator: Any) -> Candidate:
        """As it is. Transformers after the classifier change no score."""
        stages = checked_stages(estimator) if isinstance(estimator, Pipeline) else [estimator]
        if (last := last_estimator(stages)) < 0 or not stages[last].hasParam("rawPredictionCol"):
            raise ResampleError("estimator must be a pyspark.ml classifier, or a Pipeline that ends in one.")
        first = next((at for at, stage in enumerate(stages) if isinstance(stage, Sampler)), 0)
        correction = corrects_prior(estimator), calibration_of(estimator)
        candidate = cls((tuple(stages[:first]),), tuple(stages[first:last]), stages[last], None, *correction)
        for sampler in candidate.samplers:
            sampler._refuse_other_labels("compare", _NO_CLASSES)
        if candidate.samplers and not isinstance(estimator, ResamplingPipeline):
            raise ResampleError("A stock Pipeline can't hold a sampler. Make it a ResamplingPipeline.")
        return replace(
            candidate, kind="+".join(type(one).__name__ for one in candidate.samplers or [candidate.classifier])
        )

    @property
    def samplers(self) -> list[Sampler]:
        return [stage for stage in self.unshared if isinstance(stage, Sampler)]

    @property
    def stages(self) -> list[Any]:
        return [*(stage for run in self.shared for stage in run), *self.unshared, self.classifier]

    @property
    def _rest(self) -> Stages:
        return tuple(stage for stage in self.unshared if not isinstance(stage, Sampler))

    def without_made_weights(self, rows: DataFrame, makers: Sequence[Sampler]) -> Candidate:
        """If the classifier names weights that only these samplers make. One that has such a sampler gets them back."""
        requests = (request for sampler in makers for request in sampler._column_requests() if request.changes_weights)
        name = weight_col_of(self.classifier)
        if name not in (request.weight_col for request in requests):
            return self
        if Names(rows.schema, case_sensitive=False).matches(name or ""):
            return self
        unweighted = self.classifier.copy()
        unweighted.clear(unweighted.weightCol)
        return replace(self, classifier=unweighted)

    def plain(self) -> Candidate:
        return Candidate((*self.shared, self._rest), (), self.classifier, calibration=self.calibration)

    def trying(self, other: Any) -> Candidate:
        """A sampler in the place of its samplers, a classifier in that of its classifier, or a whole pipeline."""
        if isinstance(other, Sampler):
            other._check_whole()
            other._refuse_other_labels("compare", _NO_CLASSES)
            other = _with_each_step(_with_each_step(other, self._on_the_same_features), self._on_the_same_weights)
            unshared = (other, *self._rest)
            return replace(self, unshared=unshared, kind=type(other).__name__, is_as_given=False)
        whole = Candidate.of(other)
        if isinstance(other, Pipeline):
            return whole
        features = {other.getParam("featuresCol"): self.classifier.getOrDefault("featuresCol")}
        calibration = self.calibration if other.hasParam("probabilityCol") else None
        return replace(self.plain(), classifier=other.copy(features), kind=whole.kind, calibration=calibration)

    def _on_the_same_features(self, other: Sampler) -> Sampler:
        """A sampler that names no features takes those of the one that it replaces."""
        names, given = ("features_col", "categorical_cols"), self.samplers[0]._arguments() if self.samplers else {}
        if not other.hasParam(names[0]) or any(map(other._arguments().get, (*names, "exclude_cols"))):
            return other
        return other.copy().setParams(**{name: given[name] for name in names if given.get(name)})

    def _on_the_same_weights(self, other: Sampler) -> Sampler:
        """A sampler that adds weights multiplies any that the classifier has."""
        weight_col = weight_col_of(self.classifier)
        is_open = isinstance(other._arguments().get("weight_col"), NewColumn)
        return other.copy().setParams(weight_col=weight_col) if is_open and weight_col else other

    def at_ratios(self, name: str, ratios: Sequence[float], columns: Names) -> dict[str, Candidate]:
        """Under both weightings, if the classifier takes weights. There are none unless one sampler sets the counts."""
        if len(self.samplers) != 1 or not self.samplers[0].hasParam("sampling_rate"):
            return {}
        sampler, given = self.samplers[0], self.samplers[0]._arguments()
        weight_col = given["weight_col"] or weight_col_of(self.classifier) or NEW_WEIGHT
        weightings: dict[str, dict[str, Any]] = {"": {"reweight": False}}
        if given["reweight"] and not sampler._column_requests()[0].sets_weights and not columns.matches(weight_col):
            weightings[""]["weight_col"] = None
        if takes_weights(self.classifier):
            weightings[REWEIGHTED] = {"reweight": True, "weight_col": weight_col}
        variants = {
            f"{name} {ratio:g}{suffix}": sampler.copy().setParams(
                sampling_rate=None, sampling_strategy=ratio, **weighting
            )
            for suffix, weighting in weightings.items()
            for ratio in ratios
        }
        return {title: replace(self, unshared=(one, *self._rest), family=name) for title, one in variants.items()}

    def on_model_inputs(self, rows: DataFrame) -> Candidate:
        """A sampler that still names no features gets the model's. Any other column may give the label away."""
        if self.is_as_given:
            return self
        sampler, names = self.samplers[0], Names(rows.schema, case_sensitive=False)

        def kept_to_inputs(step: Sampler) -> Sampler:
            (request,) = step._column_requests()
            is_named = request.names_features or (request.only_categories and request.categorical_cols)
            if is_named or not request.uses_features:
                return step
            taken = [*listed_names(request.categorical_cols), *reserved_by([sampler])]
            inputs = model_inputs([*self._rest, self.classifier], names)
            for col in names.find_present(taken):
                inputs.pop(col, None)
            categories = [col.name for col, is_category in inputs.items() if is_category and not col.is_list]
            return step.copy().setParams(
                features_col=[col.name for col in inputs if col.can_be_measured],
                categorical_cols=[*listed_names(request.categorical_cols), *categories],
            )

        return replace(self, unshared=(_with_each_step(sampler, kept_to_inputs), *self._rest))


def _with_each_step(sampler: Sampler, change: Callable[[Sampler], Sampler]) -> Sampler:
    steps = list(map(change, steps_of(sampler)))
    return sampler.copy().setParams(steps=steps) if isinstance(sampler, Chain) else steps[0]


def candidates_of(model: Candidate, others: Any, ratios: Sequence[float], columns: Names) -> dict[str, Candidate]:
    listed = list(others.values()) if isinstance(others, Mapping) else as_list(others)
    if listed is None or not all(isinstance(other, Sampler | Estimator) for other in listed):
        raise ResampleError(
            f"samplers must be a list of samplers and classifiers, or a dict of them by name, not {others!r}."
        )
    kinds = [type(other).__name__ for other in listed]
    numbered = [
        kind if kinds.count(kind) == 1 else f"{kind} {kinds[: at + 1].count(kind)}" for at, kind in enumerate(kinds)
    ]
    named = dict(zip(others if isinstance(others, Mapping) else numbered, listed, strict=True))
    found = {NO_RESAMPLING: model.plain(), CLASS_WEIGHTS: replace(model.plain(), is_weighted=True)}
    found |= {PIPELINE: model} if model.samplers else {}
    for name in named.keys() & found.keys():
        raise ResampleError(f"{name!r} is the name of a baseline. Give the sampler another.")
    found |= model.at_ratios(PIPELINE, ratios, columns)
    for name, other in named.items():
        candidate = model.trying(other)
        found |= candidate.at_ratios(name, ratios, columns) or {name: candidate}
    if ratios and not any(candidate.family for candidate in found.values()):
        raise ResampleError("ratios needs an oversampler or an undersampler to try at them. Add one to the samplers.")
    return found


def label_of(df: DataFrame, candidates: Sequence[Candidate]) -> str:
    """The samplers' label, else ``label``, else the classifier's; or the column that a stage indexes to make it."""
    named = [
        request.first_label for one in candidates for sampler in one.samplers for request in sampler._column_requests()
    ]
    if not named and "label" in map(str.lower, df.columns):
        return "label"
    return _unindexed([*named, candidates[0].classifier.getOrDefault("labelCol")][0], candidates[0])


def _unindexed(name: str, model: Candidate) -> str:
    for stage in (stage for stage in model.stages if isinstance(stage, StringIndexer)):
        if name in (outputs := named_in(stage, "outputCols") or named_in(stage, "outputCol")):
            return (named_in(stage, "inputCols") or named_in(stage, "inputCol"))[outputs.index(name)]
    return name


def check_columns(df: DataFrame, candidates: Mapping[str, Candidate], label: str) -> None:
    """What the schema alone can tell, before anything is fitted."""
    case_sensitive, plain = is_case_sensitive(df.sparkSession), candidates[NO_RESAMPLING]
    names, features = Names(df.schema, case_sensitive), plain.classifier.getOrDefault("featuresCol")
    if len(plain.stages) == 1 and not names.matches(features):
        raise ResampleError(
            f"The classifier reads the vector {features!r}, which the table lacks. Give it as "
            "Pipeline(stages=[VectorAssembler(...), classifier])."
        )
    for candidate in candidates.values():
        for request in (request for sampler in candidate.samplers for request in sampler._column_requests()):
            if names.find(_unindexed(request.first_label, candidate), "label_col").name != label:
                raise ResampleError(f"A sampler has label_col {request.label_col!r}. Give them all the same.")


def warn_of_unused(name: str, candidate: Candidate, rows: DataFrame) -> None:
    """For features that the user chose, and for a pipeline that is tried as it is. `rows` are what its sampler gets."""
    names = Names(rows.schema, case_sensitive=False)
    try:
        inputs = model_inputs([*candidate._rest, candidate.classifier], names)
    except ResampleError:  # a stage that names no input may read any column
        return
    requests = [request for request in candidate.samplers[0]._column_requests() if not request.reads_one_number]
    resolved = [resolve_columns(rows.schema, request, is_case_sensitive(rows.sparkSession)) for request in requests]
    searched = dict.fromkeys(col for columns in resolved for col in columns.features if col not in inputs)
    unnamed = [col for col in searched if any(col in columns.default_features for columns in resolved)]
    carried = keys_and_codes_among(rows, unnamed)
    if unused := [col.name for col in searched if col not in carried]:
        warnings.warn(
            f"{name} searches {', '.join(map(repr, unused[:10]))}, which the model doesn't use. Name the model's "
            "columns in features_col, or put the sampler after the assembler in a ResamplingPipeline.",
            ResampleWarning,
            stacklevel=4,
        )
