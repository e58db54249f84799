"""What Python and a type checker see of the constructors that are made from declarations. No session is needed."""

from __future__ import annotations

import importlib
import inspect
import pydoc
import re
import subprocess
import sys
from collections.abc import Sequence
from typing import Any, Literal, get_type_hints

import pytest

import spark_resample
from spark_resample import LSH, SMOTE, TomekLinks
from spark_resample.base import Argument
from spark_resample.base.check import whole
from tests.conftest import ROOT
from tests.helpers import EVERY_SAMPLER

NOT_CALLED = {"Comparison", "EnsembleModel", "Report", "Result", "ResampleError", "ResampleWarning"}
each_kind = pytest.mark.parametrize("kind", EVERY_SAMPLER)


def declared(kind):
    return {name: value.default for name, value in inspect.getmembers(kind) if isinstance(value, Argument)}


@each_kind
def test_the_signature_has_every_declared_argument_with_its_default(kind):
    shown = {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}
    assert shown == declared(kind) == kind().get_params()


@each_kind
def test_help_shows_every_argument_with_its_type_and_default(kind):
    line = re.search(r"__init__\(\s*self,.*?\) -> ", pydoc.plain(pydoc.render_doc(kind)), re.DOTALL)[0]
    for name, default in declared(kind).items():
        assert re.search(rf" {name}: [^=]+ = {re.escape(repr(default))}[,)\n]", line), name


@pytest.mark.parametrize("name", sorted(set(spark_resample.__all__) - NOT_CALLED))
def test_help_explains_every_argument(name):
    public = getattr(spark_resample, name)
    for argument in inspect.signature(public).parameters:
        assert re.search(rf"^(\w+, )*{argument}(, \w+)*( :.*)?\n(\w.*\n)*    \S", inspect.getdoc(public), re.M), (
            argument
        )
    assert "docs/" not in public.__doc__


def test_the_algorithms_arguments_come_first():
    assert list(SMOTE().get_params())[:4] == ["k_neighbors", "fixed_cols", "new_categories", "label_col"]


def test_type_hints_resolve_though_the_samplers_module_does_not_import_them():
    hints = get_type_hints(TomekLinks.__init__)
    assert hints["neighbors"] == Literal["auto", "exact", "lsh"] | LSH
    assert hints["sampling_strategy"] == str | Sequence[Any]


def test_one_declaration_gives_a_sampler_an_argument():
    class Repeated(SMOTE):
        rounds: Argument[int] = Argument(whole(1), "How often.", default=2)

    assert Repeated().get_params() == SMOTE().get_params() | {"rounds": 2}
    assert repr(Repeated(label_col="y", rounds=3)) == "Repeated(rounds=3, label_col='y')"


def test_an_argument_needs_no_type_and_without_a_default_it_must_be_given():
    class Required(SMOTE):
        rounds = Argument(whole(1), "How often.")

    assert Required(rounds=3).get_params()["rounds"] == 3
    with pytest.raises(TypeError, match="Required needs the argument 'rounds'"):
        Required()


USERS_CODE = """\
from spark_resample import *
class Plain(SMOTE): ...
class Fixing(SMOTE):
    def __init__(self, seed: int) -> None:
        super().__init__(random_state=seed, k_neighbors=2)
"""
RIGHT = [
    "SMOTE(features_col=('a', 'b'), sampling_strategy={1: 5}, neighbors=LSH(), sampling_rate=2)",
    "TomekLinks(sampling_strategy=[0], features_col='a')",
    "Plain(k_neighbors=3, label_col='y')",
    "Fixing(3)",
    "SMOTE().k_neighbors = 3",
    "SMOTE().copy({SMOTE().k_neighbors: 3})",
    "{SMOTE(): 'hashable'}",
]
WRONG = {
    "SMOTE(3)": "Too many positional",
    "SMOTE(k_neighbors='3')": "arg-type",
    "SMOTE(scaling='robust')": "arg-type",
    "TomekLinks(sampling_strategy=0.5)": "arg-type",
    "TomekLinks(sampling_rate=2)": "call-arg",
    "RandomUnderSampler(features_col='a')": "call-arg",
    "SBC(neighbors='exact')": "call-arg",
    "Plain(label_col=1)": "arg-type",
    "Fixing(3, k_neighbors=2)": "call-arg",
    "SMOTE().k_neighbors = '3'": "assignment",
}


def test_mypy_accepts_right_arguments_and_rejects_wrong_ones(tmp_path):
    pytest.importorskip("mypy", reason="only the newest platform has the tools for development")
    right, wrong = [*USERS_CODE.splitlines(), *RIGHT], dict(WRONG)
    for kind in EVERY_SAMPLER:
        defaults = ", ".join(f"{name}={default!r}" for name, default in declared(kind).items())
        right += [f"{kind.__name__}()", f"{kind.__name__}({defaults})"]
        wrong |= {f"{kind.__name__}(labelCol='y')": "call-arg", f"{kind.__name__}(random_state='1')": "arg-type"}
    lines = [*right, *wrong]
    (script := tmp_path / "script.py").write_text("\n".join(lines))
    run = subprocess.run([sys.executable, "-m", "mypy", script], cwd=ROOT, capture_output=True, text=True)
    errors = [(lines[int(row) - 1], text) for row, text in re.findall(r"script\.py:(\d+): error: (.*)", run.stdout)]
    assert {line for line, _ in errors} == wrong.keys(), run.stdout + run.stderr
    assert {line for line, text in errors if wrong[line] in text} == wrong.keys(), run.stdout


@pytest.mark.parametrize("module", ["over_sampling", "under_sampling", "combine", "ensemble", "pipeline"])
def test_an_import_from_imbalanced_learn_ports_by_the_packages_name(module):
    theirs, ours = (importlib.import_module(f"{package}.{module}") for package in ("imblearn", "spark_resample"))
    shared = set(theirs.__all__) & set(spark_resample.__all__)
    assert shared or module == "pipeline"
    assert all(getattr(ours, name) is getattr(spark_resample, name) for name in shared)
