"""From the words of a command line to the keys of a job."""

import argparse
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from spark_resample import __version__
from spark_resample.cli.job import SETTINGS, read_job_file, with_variables
from spark_resample.cli.methods import arguments_of, flag_of, methods, refuse_broken, sampler_class
from spark_resample.errors import ResampleError, closest

_WRITING = ("input", "output", "output_format", "partition_by", "write_option", "dry_run", "allow_single_class")
_ANY_STRATEGY = "The classes to resample; or, except for cleaners, a ratio or final counts by class."

COMPARE_FLAGS: dict[str, tuple[Any, str]] = {
    "methods": ("random-under,importance,smote", "The methods to compare, beside no resampling and class weights."),
    "ratios": (None, "Minority/majority ratios to try each method at, such as 0.1,0.5,1."),
    "tolerance": ("0.02", "The share of the plain model's score that the cheapest candidate may lose."),
    "classifier": ("LogisticRegression", "A pyspark.ml classifier, or {name: GBTClassifier, maxIter: 10}."),
    "n_folds": ("5", "The number of stratified folds."),
    "fold_col": (None, "A column that names each row's fold instead."),
    "rolling": (False, "Take the values of --fold-col as periods, and train on the earlier ones only."),
    "score": ("average_precision", "The score that the verdict goes by, such as f_measure or recall_at_fpr."),
    "max_fpr": ("0.01", "The false-positive rate of recall_at_fpr."),
    "top_k": ("100", "The highest-scored rows of a fold that precision_at_k looks at."),
}
COMPARE_SHARED = (
    "label_col",
    "features_col",
    "categorical_cols",
    "exclude_cols",
    "fixed_cols",
    "new_categories",
    "id_col",
    "group_cols",
    "small_groups",
    "scaling",
    "metric",
    "neighbors",
    "staging",
    "random_state",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ResampleError(f"{message}. See `{self.prog} --help`.")


class _Option(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, found: argparse.Namespace, text: Any, flag: Any = None) -> None:
        name, equals, value = text.partition("=")
        if not equals:
            parser.error(f"{flag} takes NAME=VALUE, not {text!r}")
        setattr(found, self.dest, getattr(found, self.dest, {}) | {name: value})


def parsers() -> tuple[argparse.ArgumentParser, Mapping[str, argparse.ArgumentParser]]:
    """The whole command line's, and each command's."""
    parser = _Parser(prog="spark-resample", description="Resample an imbalanced table on Spark.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="METHOD", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=summary, description=summary, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )

    for method, kind in methods().items():
        command = add_command(method, (kind.__doc__ or kind.__name__).strip().splitlines()[0].replace("%", "%%"))
        for name in ("input", "output"):
            command.add_argument(name, metavar=name.upper(), help=SETTINGS[name].metadata["help"])
        _add_arguments(command, kind, list(arguments_of(kind)))
        _add_settings(command, [name for name in SETTINGS if name not in ("input", "output")])
    command = add_command("run", "Run the steps of a job file. Flags override its keys.")
    command.add_argument("job", metavar="JOB.yaml")
    command.usage = "%(prog)s JOB.yaml [flags]"
    _add_settings(command, list(SETTINGS))
    command.add_argument("--allow-functions", action="store_true", help="let the file name a func to import and run")
    command.add_argument("--var", action=_Option, metavar="NAME=VALUE", help="fill in the file's ${NAME}; repeatable")
    _add_overrides(command)
    command = add_command("compare", "Cross-validate a classifier with and without resampling.")
    command.add_argument("input", metavar="INPUT", help=SETTINGS["input"].metadata["help"])
    for name, (default, doc) in COMPARE_FLAGS.items():
        _add_flag(command, name, default, doc)
    _add_arguments(command, sampler_class("smote"), COMPARE_SHARED)
    _add_settings(command, [name for name in SETTINGS if name not in _WRITING])
    return parser, commands.choices


def parse_flags(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and the keys that the flags and any job file give."""
    parser, commands = parsers()
    if words and not words[0].startswith("-") and words[0] not in commands:
        refuse_broken(words[0])
        raise ResampleError(f"There is no method {words[0]!r}. The closest are {closest(words[0], commands)}.")
    texts = vars(parser.parse_args(words))
    name = texts.pop("command")
    if name == "run":
        in_file = read_job_file(texts.pop("job"), texts.pop("allow_functions", False))
        overridden = [key for key, text in texts.items() if key in SETTINGS and not isinstance(text, dict)]
        in_file = with_variables(in_file, texts.pop("var", {}), overridden)
        # The steps' arguments keep their dashes, which tell them from the file's keys.
        texts = {key if key in SETTINGS else flag_of(key): text for key, text in texts.items()}
        merged = {
            k: in_file[k] | v for k, v in texts.items() if isinstance(v, dict) and isinstance(in_file.get(k), dict)
        }
        return name, in_file | texts | merged
    if "version" in texts:  # NearMiss's, where a job's own key of that name is the format's
        texts["--version"] = texts.pop("version")
    return name, texts if name == "compare" else texts | {"method": name}


def _add_arguments(command: argparse.ArgumentParser, kind: Any, names: Sequence[str]) -> None:
    group = command.add_argument_group("the sampler")
    for name in names:
        argument = arguments_of(kind)[name]
        _add_flag(group, name, argument.default, argument.doc.replace("%", "%%"))
    if "provenance" in names:
        _add_full_provenance(group)


def _add_flag(group: Any, name: str, default: Any, doc: str) -> None:
    if default is False:
        group.add_argument(flag_of(name), action="store_true", help=doc)
    else:
        group.add_argument(flag_of(name), metavar="X", help=doc if default is None else f"{doc} Default: {default}")


def _add_full_provenance(group: Any) -> None:
    # A flag of its own, because --provenance would take the word after it for its value.
    doc = "As --provenance, and add step_to_neighbor."
    group.add_argument("--full-provenance", dest="provenance", action="store_const", const="full", help=doc)


def _add_overrides(command: argparse.ArgumentParser) -> None:
    """Every method's arguments. The rarer ones are only listed by method, since their meanings and defaults differ."""
    common = command.add_argument_group(
        "the samplers", "Each overrides the file in every step that takes it. A method's --help says more."
    )
    takers: dict[str, list[str]] = {}
    rarer: dict[str, list[str]] = {method: [] for method in methods()}
    for method, kind in methods().items():
        for name in arguments_of(kind):
            takers.setdefault(name, []).append(method)
    for name, taking in takers.items():
        argument = arguments_of(sampler_class(taking[0]))[name]
        form: dict[str, Any] = (
            {"action": argparse.BooleanOptionalAction} if argument.default is False else {"metavar": "X"}
        )
        if len(taking) > len(rarer) / 3:
            gist = re.split(r"[.:] ", _ANY_STRATEGY if name == "sampling_strategy" else argument.doc)[0]
            common.add_argument(flag_of(name), help=gist.removesuffix(".").replace("%", "%%") + ".", **form)
        else:
            common.add_argument(flag_of(name), help=argparse.SUPPRESS, **form)
            for method in taking:
                rarer[method].append(flag_of(name))
    _add_full_provenance(common)
    lines = (f"{method}: {' '.join(flags)}" for method, flags in rarer.items() if flags)
    command.add_argument_group("some methods only, which `spark-resample METHOD --help` explains", "\n".join(lines))
    command.formatter_class = argparse.RawDescriptionHelpFormatter


def _add_settings(command: argparse.ArgumentParser, names: Sequence[str]) -> None:
    group = command.add_argument_group("reading, writing and Spark")
    for name in names:
        about = SETTINGS[name].metadata
        forms: dict[type, dict[str, Any]] = {
            bool: {"action": "store_true"},
            dict: {"action": _Option, "metavar": "NAME=VALUE"},
            list: {"metavar": "A,B"},
            str: {"metavar": "|".join(about["choices"]) or "X"},
        }
        group.add_argument(flag_of(name), help=about["help"], **forms[about["kind"]])
