"""The examples in the docstrings, the docs and the notebook run."""

import doctest
import inspect
import io
import re
import shlex
from contextlib import redirect_stdout
from importlib import import_module

import imblearn
import pytest

import spark_resample
from spark_resample.base import Sampler
from spark_resample.cli.flags import parse_flags
from spark_resample.cli.job import Job
from spark_resample.testing import check_sampler
from tests.conftest import ROOT
from tests.helpers import bag, settings
from tests.releases.freeze import table

IMBLEARN_MODULES = {
    "combine",
    "datasets",
    "ensemble",
    "keras",
    "metrics",
    "model_selection",
    "over_sampling",
    "pipeline",
    "tensorflow",
    "under_sampling",
    "utils",
}
PAGES = [
    *(ROOT / f"{name}.md" for name in ("README", "CONTRIBUTING", "CHANGELOG")),
    *sorted((ROOT / "docs").glob("*.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "name", [name for name in spark_resample.__all__ if ">>>" in getattr(spark_resample, name).__doc__]
)
def test_docstrings(spark, name):
    public = getattr(spark_resample, name)
    example = doctest.DocTestParser().get_doctest(public.__doc__, {"spark": spark, name: public}, name, None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
    spark.catalog.clearCache()


def checked_samplers(spark, file, code):
    """The samplers of a user's module, which lies outside the package."""
    file.write_text(code)
    spark.sparkContext.addPyFile(str(file))
    module = import_module(file.stem)
    classes = [kind for _, kind in inspect.getmembers(module, inspect.isclass) if kind.__module__ == file.stem]
    (kind,) = (kind for kind in classes if issubclass(kind, Sampler))
    check_sampler(kind(), spark)
    return {kind.__name__: kind}


def run_python_blocks(spark, page, folder):
    """A text block straight after one is what it prints."""
    names = {"spark": spark, "df": table(spark)}
    for code, output in re.findall(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", page.read_text(), re.S | re.M):
        if module := re.match(r"# (\w+)\.py\n", code):
            names |= checked_samplers(spark, folder / f"{module[1]}.py", code)
            continue
        with redirect_stdout(io.StringIO()) as printed:
            exec(code.replace("/tmp/", f"{folder}/"), names)
        assert not output or printed.getvalue() == output
    assert bag(names["df"].collect()) == bag(table(spark).collect())  # the README defines it for every page
    spark.catalog.clearCache()


@pytest.mark.thorough
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python") and page.stem != "mlflow"], ids=lambda page: page.name
)
def test_python_blocks(spark, page, tmp_path):
    run_python_blocks(spark, page, tmp_path)


def test_the_page_for_imbalanced_learns_users_has_all_its_names_and_arguments():
    text = (ROOT / "docs/imbalanced-learn.md").read_text()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("| `")]
    named = lambda *cells: set(re.findall(r"`(\w+)`", " ".join(cells)))  # noqa: E731
    common = named(*(row[0] for row in rows if len(row) == 2))
    listed = {name: row[1:] for row in rows if len(row) == 3 for name in named(row[0])}
    modules = [import_module(f"imblearn.{name}") for name in IMBLEARN_MODULES]
    public = {name: getattr(module, name) for module in modules for name in module.__all__}
    public |= {"FunctionSampler": imblearn.FunctionSampler}
    assert set(imblearn.__all__) - IMBLEARN_MODULES <= {"FunctionSampler", "__version__", "exceptions"}
    assert public.keys() <= listed.keys()
    for name, theirs in public.items():
        here, notes = listed[name]
        if not here.startswith("We lack"):
            ours = [name] if "same name" in here else named(here) & set(spark_resample.__all__)
            takes = {
                argument for own in ours for argument in inspect.signature(getattr(spark_resample, own)).parameters
            }
            assert set(inspect.signature(theirs).parameters) <= takes | common | named(notes), name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_job_files_and_links(page, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    lines = "".join(blocks(page, "sh")).replace("\\\n", "")
    for shipped in re.findall(r"--files (\S+)", lines):  # spark-submit puts it into the job's working folder
        lines = lines.replace(f" run {(ROOT / shipped).name}", f" run {shipped}")
    commands = re.findall(r"(?:^spark-resample|jobs/resample.py) (.*)", lines, re.MULTILINE)
    for text in blocks(page, "yaml"):
        (tmp_path / "job.yaml").write_text(text)
        assert Job.parse(parse_flags(["run", str(tmp_path / "job.yaml")])[1]).steps
    for words in commands:
        name, texts = parse_flags(shlex.split(words))
        assert name == "compare" or Job.parse(texts).steps
    for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


@pytest.mark.slow
def test_the_notebook(spark, tmp_path):
    text, shown = (ROOT / "examples/flights_notebook.py").read_text(), []
    assert text.startswith("# Databricks notebook source\n")
    with settings(spark, {"spark.sql.execution.arrow.pyspark.enabled": "true"}):
        exec(text.replace("/tmp/", f"{tmp_path}/"), names := {"spark": spark, "display": shown.append})
    (rate, risk), found = shown[-1].head(), names["found"]
    assert found.cheapest.startswith("importance") and risk == pytest.approx(rate, rel=0.1)
    (report,) = names["model"].reports
    assert sum(report.before.values()) > 7 * sum(report.after.values())
