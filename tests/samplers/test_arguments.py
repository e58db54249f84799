"""Samplers as Python objects. None of this needs a session."""

import copy
import inspect
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from pyspark import cloudpickle
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.tuning import ParamGridBuilder
from sklearn.base import clone

from spark_resample import (
    ADASYN,
    LSH,
    SMOTE,
    SMOTEENN,
    ACOSampling,
    Chain,
    RandomUnderSampler,
    ResampleError,
    TomekLinks,
)
from spark_resample.base import Argument
from spark_resample.base._saving import decode, encode
from spark_resample.base.check import whole
from tests.helpers import EVERY_SAMPLER

COPIERS = {
    "pickle": lambda value: pickle.loads(pickle.dumps(value)),
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "method": lambda sampler: sampler.copy(),
    "clone": clone,
}
each_kind = pytest.mark.parametrize("kind", EVERY_SAMPLER)
each_copier = pytest.mark.parametrize("copier", COPIERS.values(), ids=COPIERS)


class Forwarding(SMOTE):
    def __init__(self, **kw):
        super().__init__(**kw)


class Fixing(SMOTEENN):
    def __init__(self, label_col=None):
        super().__init__(label_col=label_col or "y", k_neighbors=2)


class Extended(SMOTE):
    rounds = Argument(whole(1), "A checked argument of its own.")
    share = Param(Params._dummy(), "share", "One of Spark's kind.", TypeConverters.toFloat)

    def __init__(self, seed=4, *, rounds=2, **kw):
        super().__init__(random_state=seed, **kw)
        self.seed = seed
        self.rounds = rounds
        self._set(share=1)


@each_kind
@each_copier
def test_a_copy_is_equal_and_independent(kind, copier):
    sampler = kind(label_col="y", random_state=3)
    grid = ParamGridBuilder().addGrid(sampler.random_state, [7]).build()
    twin = copier(sampler)
    assert repr(twin) == repr(sampler) and encode(twin) == encode(sampler)
    assert twin.copy(COPIERS["pickle"](grid)[0]).getOrDefault("random_state") == 7
    with pytest.raises(ResampleError, match="random_state must be"):
        twin.random_state = -1
    twin.random_state = 9
    twin._resetUid("other")
    assert (sampler.getOrDefault(sampler.random_state), twin.getOrDefault(twin.random_state)) == (3, 9)


@each_copier
def test_a_copied_chain_takes_the_grid_of_its_steps(copier):
    step = SMOTE(features_col=["a"], neighbors=LSH(target_recall=0.9))
    chain = Chain(steps=[TomekLinks(), step])
    grid = COPIERS["pickle"]({step.k_neighbors: 2})
    assert repr(copier(chain).copy(grid)) == repr(chain).replace("SMOTE(", "SMOTE(k_neighbors=2, ")


@each_copier
def test_a_subclass_has_the_declared_arguments_whatever_its_signature(copier):
    defaults = {name: p.default for name, p in inspect.signature(SMOTE).parameters.items()}
    for sampler, given in [
        (Forwarding(k_neighbors=3), {"k_neighbors": 3}),
        (Fixing(), {"k_neighbors": 2, "label_col": "y"}),
        (Extended(6, id_col="id"), {"rounds": 2, "id_col": "id", "random_state": 6, "share": 1.0}),
    ]:
        twin = copier(sampler)
        assert twin.get_params() == defaults | given
        assert repr(twin) == f"{type(sampler).__name__}({', '.join(f'{k}={v!r}' for k, v in given.items())})"
        assert twin.copy({sampler.label_col: "z"})._column_requests()[0].label_col == "z"
    assert copier(Extended(6)).seed == 6
    with pytest.raises(ResampleError, match="rounds must be"):
        Extended(rounds=0)


def test_a_class_attribute_cannot_stand_in_for_an_argument():
    with pytest.raises(TypeError, match="Pass k_neighbors= to super"):
        type("Hiding", (SMOTE,), {"k_neighbors": 3})


def test_a_notebooks_subclass_travels_by_value():
    class Local(SMOTE):
        rounds = Argument(whole(1), "A checked argument of its own.")

        def __init__(self, *, rounds):
            super().__init__(k_neighbors=2)
            self.rounds = rounds

    assert repr(pickle.loads(cloudpickle.dumps(Local(rounds=3)))) == "Local(k_neighbors=2, rounds=3)"


@each_kind
def test_assignment_sets_the_argument_and_reading_gives_the_param(kind):
    sampler = kind()
    param = sampler.random_state
    sampler.random_state = np.int64(3)
    assert sampler.setParams(label_col="y") is sampler.set_params(id_col="id") is sampler
    assert repr(sampler) == repr(decode(encode(sampler))) == repr(kind(label_col="y", id_col="id", random_state=3))
    assert sampler.random_state is param and isinstance(param, Param)
    assert repr(kind(**sampler.get_params())) == repr(sampler)


def test_arguments_that_are_tuples_can_be_explained():
    assert "path. (default: (0.5, 2.0), current: (1.0, 3.0))\n" in ACOSampling(pheromone_bounds=(1, 3)).explainParams()


def test_assigned_steps_are_checked_and_flattened():
    chain = Chain(steps=[SMOTE()])
    chain.steps = (TomekLinks(), Chain(steps=[ADASYN()]))
    with pytest.raises(ResampleError, match="steps must be"):
        chain.steps = []
    assert repr(chain) == "Chain(steps=[TomekLinks(), ADASYN()])"


def test_a_refused_change_leaves_the_sampler_as_it_was():
    sampler = SMOTE(sampling_rate=2, features_col=["a"])
    with pytest.raises(ResampleError, match="k_neighbors must be"):
        sampler.setParams(label_col="y", k_neighbors=0)
    with pytest.raises(TypeError, match="Use 'random_state'"):
        sampler.setParams(label_col="y", seed=1)
    with pytest.raises(ResampleError, match="Give only one"):
        sampler.sampling_strategy = 0.5
    sampler.get_params()["features_col"].append(1)
    assert repr(sampler) == "SMOTE(sampling_rate=2.0, features_col=['a'])"
    assert sampler.setParams(sampling_strategy=0.5, sampling_rate=None).getOrDefault("sampling_strategy") == 0.5


@pytest.mark.parametrize(
    ("kind", "name", "remedy"),
    [
        *((kind, "labelCol", "Use 'label_col'") for kind in [*EVERY_SAMPLER, Forwarding, Fixing]),
        (SMOTE, "seed", "Use 'random_state'"),
        (SMOTE, "featuresCol", "Use 'features_col'"),
        (SMOTE, "inputCols", "Use 'features_col'"),
        (SMOTEENN, "categorical_features", "Use 'categorical_cols'"),
        (SMOTE, "n_jobs", "Spark decides"),
        (SMOTE, "lable_col", "Did you mean 'label_col'"),
        (SMOTE, "k_neighbours", "Did you mean 'k_neighbors'"),
        (ADASYN, "k_neighbors", "Use 'n_neighbors'"),
        (RandomUnderSampler, "featuresCol", "It has no such setting"),
        (RandomUnderSampler, "categorical_features", "It has no such setting"),
        (Chain, "stages", "Use 'steps'"),
        (Chain, "seed", "Give arguments to its steps"),
    ],
)
def test_a_foreign_or_misspelt_name_is_answered_with_ours(kind, name, remedy):
    sampler = Chain(steps=[SMOTE()]) if kind is Chain else kind()
    message = f"^{kind.__name__} has no argument '{name}'. {remedy}"
    for call in (kind, sampler.setParams, sampler.set_params):
        with pytest.raises(TypeError, match=message):
            call(**{name: 1})
    with pytest.raises(AttributeError, match=message):
        setattr(sampler, name, 1)


@pytest.mark.parametrize("kind", [*EVERY_SAMPLER, Chain])
def test_another_samplers_argument_is_no_attribute_but_a_note_is(kind):
    sampler = Chain(steps=[SMOTE()]) if kind is Chain else kind()
    takes = inspect.signature(kind).parameters
    assert {p.kind for p in takes.values()} == {inspect.Parameter.KEYWORD_ONLY}
    for name in {name for other in [*EVERY_SAMPLER, Chain] for name in inspect.signature(other).parameters} - set(
        takes
    ):
        with pytest.raises(AttributeError, match=f"no argument '{name}'"):
            setattr(sampler, name, 1)
    sampler.note = "mine"
    assert sampler.copy().note == "mine"
    with pytest.raises(TypeError, match=r"no argument 'note'\. The closest are"):
        sampler.setParams(note=1)


SEQUENCES = {
    "index": pd.Index,
    "series": pd.Series,
    "filtered column": lambda items: pd.Series(items, index=[7, 3, 9][: len(items)], name="label"),
    "array": np.array,
    "object array": lambda items: np.array(items, dtype=object),
    "pandas array": pd.array,
    "keys": lambda items: dict.fromkeys(items).keys(),
    "values": lambda items: dict(enumerate(items)).values(),
    "generator": lambda items: (item for item in items),
}


@pytest.mark.parametrize("make", SEQUENCES.values(), ids=SEQUENCES)
def test_any_sequence_does_for_a_list(make):
    for kind, name, items in [
        (SMOTE, "features_col", ["b", "a"]),
        (SMOTE, "categorical_cols", ["b", "a"]),
        (TomekLinks, "sampling_strategy", ["ok", "fraud"]),
        (TomekLinks, "sampling_strategy", [2, 0]),
        (ACOSampling, "pheromone_bounds", (0.25, 3.0)),
        (ACOSampling, "fitness_weights", (1.0, 2.0, 0.0)),
        (Chain, "steps", [RandomUnderSampler(), SMOTE()]),
    ]:
        stored = kind(**{name: make(list(items))}).getOrDefault(name)
        assert stored == items and list(map(type, stored)) == list(map(type, items))


def test_a_range_and_numpy_strings_are_stored_as_plain_values():
    assert TomekLinks(sampling_strategy=range(2)).getOrDefault("sampling_strategy") == [0, 1]
    assert type(SMOTE(features_col=list(np.array(["a"]))).getOrDefault("features_col")[0]) is str


def test_a_series_of_counts_is_a_mapping_and_never_a_list_of_classes():
    for counts, expected in [
        (pd.Series({1: 2, 0: 1}), {1: 2, 0: 1}),
        (pd.Series(["a", "b", "a"]).value_counts(), {"a": 2, "b": 1}),
        (pd.DataFrame({"y": [0, 0, 1]}).groupby("y").size(), {0: 2, 1: 1}),
    ]:
        for kind in (SMOTE, RandomUnderSampler):
            assert repr(kind(sampling_strategy=counts)) == f"{kind.__name__}(sampling_strategy={expected})"
        with pytest.raises(ResampleError, match="a cleaner reaches no count"):
            TomekLinks(sampling_strategy=counts)
    with pytest.raises(ResampleError, match="sampling_strategy must be"):
        SMOTE(sampling_strategy=pd.Series([5, 6], index=["a", "a"]))


def test_only_ordered_flat_finite_collections_do_for_a_list():
    spent = iter(["a"])
    assert SMOTE(features_col=spent).getOrDefault("features_col") == ["a"]
    table = pd.DataFrame({"a": ["x"]})
    for value in (spent, itertools.repeat("a"), {"a", "b"}, {"a": 1}, b"", table, table.to_numpy(), table.a == "x"):
        with pytest.raises(ResampleError, match="features_col must be a column name or a list"):
            SMOTE(features_col=value)
