"""Which CSV columns are numbers or times. Only the features and the label are parsed; the rest stay as typed."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.schema.quoting import sql_text
from spark_resample._kernels import limits
from spark_resample.errors import ResampleError

log = logging.getLogger("spark_resample")


def _number(mark: str, group: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group} \u00a0\u202f']\d{{3}})+)"
    return rf"[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"


_DOT, _COMMA = _number(".", ","), _number(",", ".")
NUMBERS = {".": _DOT, ",": _COMMA}  # by decimal mark
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_CLOCK = r"[T ]\d\d?:\d\d(:\d\d(\.\d{1,6})?)?"
# By the type that they are read as. With the year first, the day and the month can't be confused.
_TIMES = {
    "date": _DATE,
    "timestamp_ntz": _DATE + _CLOCK,
    "timestamp_ltz": _DATE + _CLOCK + r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)",
}
# Spark wants dashes in a date, and seconds before a zone.
_TO_ISO = {r"^(\d{4})[/.](\d+)[/.]": "$1-$2-", r"([T ]\d\d?:\d\d)(?= ?[ZU+-])": "$1:00"}
_SPACES = " \t\r\u00a0"
_YEAR_LAST = re.compile(r"\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d(\d\d)?\b|[A-Za-z]{3,9} \d\d?,? \d{4}")
# A cell is of the first kind that it matches.
_KINDS = {
    "code": r"0\d+|[+-]?\d{19,}",
    "integer": r"[+-]?\d+",
    "dot": rf"(?!({_COMMA})$){_DOT}",
    "comma": rf"(?!({_DOT})$){_COMMA}",
    "either": rf"(?=.*[.,]){_DOT}",
    "real": rf"{_DOT}|[+-]?(?i:inf|infinity)",
    "boolean": "(?i:true|false)",
}
# As spreadsheets show money, shares and measures: $1,250, (20.25), 12%, 3.5 kg.
_WITH_UNIT = re.compile(r"(?:[A-Z]{3} |\W{0,3})\d[\d.,'\s]*(?:\W{0,3}|[^\W\d]{1,3})")


Seen = dict[str, tuple[int, str]]  # by kind of cell: how many, and an example


@dataclass(frozen=True)
class Roles:
    """Columns by position."""

    label: int
    named_features: frozenset[int]
    possible_features: frozenset[int]  # features if they turn out to hold numbers
    fixed: frozenset[int]  # possible features that may also hold times, as named ones may
    reals: frozenset[int]  # doubles even if all are whole
    is_synthetic: int | None  # these are an earlier run's provenance, if the first holds only true and false
    step: int | None


def parse_numbers(
    cells: DataFrame,
    names: Sequence[str],
    roles: Roles,
    separator: str,
    decimal: str | None,
    missing: list[str],
) -> tuple[DataFrame, str]:
    """The table under its own names, and its decimal mark."""
    wanted = {roles.label, *roles.named_features, *roles.possible_features}
    provenance = {position for position in (roles.is_synthetic, roles.step) if position is not None}
    seen = _survey(cells, sorted(wanted | provenance), missing)
    if not seen:
        raise ResampleError("The CSV input has a header, but no row with a label. Check the file and --label-col.")
    if (flag := roles.is_synthetic) is not None and flag != roles.label and seen[flag].keys() == {"boolean"}:
        roles = replace(
            roles, named_features=roles.named_features | provenance, reals=roles.reals | (provenance - {flag})
        )
    times = _parse_times(cells, names, {p: seen[p] for p in roles.named_features | roles.fixed}, missing)
    positions = sorted((wanted | roles.named_features) - times.keys())
    numeric = [p for p in positions if _is_numeric(names[p], seen[p], p, roles)]
    decimal = decimal or _decimal_mark({names[p]: seen[p] for p in numeric}, separator)
    typed = {p: _parse(_present(f"c{p}", missing), names[p], seen[p], decimal) for p in numeric}
    typed |= {p: f"double({typed[p]})" for p in roles.reals & typed.keys()} | times
    for position in roles.named_features - typed.keys():
        typed[position] = f"boolean({_present(f'c{position}', missing)})"
    if roles.label not in typed:
        typed[roles.label] = _present(f"c{roles.label}", missing)
        _refuse_spellings(cells.selectExpr(typed[roles.label]), names[roles.label])
    return cells.selectExpr(*(f"{typed.get(p, f'c{p}')} c{p}" for p in range(len(names)))).toDF(*names), decimal


def _present(cell: str, missing: list[str]) -> str:
    """SQL, like all that is said of each column: a Column costs several calls to the JVM for each operator."""
    text, marks = f"btrim({cell}, '{_SPACES}')", ", ".join(sql_text(mark.lower()) for mark in ("", *missing))
    return f"if(lower({text}) IN ({marks}), NULL, {text})"


def _survey(cells: DataFrame, positions: list[int], missing: list[str]) -> dict[int, Seen]:
    listed = cells.selectExpr(f"posexplode(array({', '.join(f'c{p}' for p in positions)})) AS (at, cell)")
    listed = listed.selectExpr("at", f"{_present('cell', missing)} cell").where("cell IS NOT NULL")
    kind = F.coalesce(
        *(F.when(F.col("cell").rlike(f"^({pattern})$"), name) for name, pattern in _KINDS.items()),
        F.lit("text"),
    )
    seen: dict[int, Seen] = defaultdict(dict)
    for at, name, count, example in (
        listed.groupBy("at", kind).agg(F.count("*"), F.min(F.substring("cell", 1, 60))).collect()
    ):
        seen[positions[at]][name] = count, example
    return seen


def _parse_times(cells: DataFrame, names: Sequence[str], seen: dict[int, Seen], missing: list[str]) -> dict[int, str]:
    """Those of these columns that hold dates or timestamps."""
    parsed = {}
    for position, kinds in seen.items():
        if "text" not in kinds or not re.match(_DATE, kinds["text"][1]):
            continue
        cell = F.expr(iso := _present(f"c{position}", missing))
        for pattern, replacement in _TO_ISO.items():
            iso = f"regexp_replace({iso}, {sql_text(pattern)}, '{replacement}')"
        spelling = F.coalesce(*(F.when(cell.rlike(f"^{form}$"), kind) for kind, form in _TIMES.items()))
        spelt = cells.where(cell.isNotNull()).select(F.expr(iso).alias("iso"), spelling.alias("kind"))
        by_kind = spelt.groupBy(F.expr("nvl2(try_cast(iso AS timestamp_ntz), kind, NULL)"))
        examples: dict[str | None, str] = dict(by_kind.agg(F.min(F.substring("iso", 1, 60))).collect())
        if None in examples or ("timestamp_ltz" in examples and len(examples) > 1):
            problem = f"{examples[None]!r} is none" if None in examples else "only some have a time zone"
            raise ResampleError(
                f"Column {names[position]!r} holds dates or times, but {problem}. Write them all like 2024-12-31 or "
                "2024-12-31 23:59:00, or list a word for none in --na-values."
            )
        parsed[position] = f"CAST({iso} AS {next(kind for kind in reversed(_TIMES) if kind in examples)})"
    return parsed


def _is_numeric(name: str, seen: Seen, position: int, roles: Roles) -> bool:
    words = [seen[kind] for kind in ("text", "boolean") if kind in seen]
    is_named = position in roles.named_features
    if is_named and seen.keys() == {"boolean"}:
        return False
    if not is_named and 2 * sum(count for count, _ in words) >= sum(count for count, _ in seen.values()):
        if position != roles.label and seen.keys() - {"text", "boolean"}:
            log.warning("Column %r is mostly text, such as %r, so it is not a feature.", name, words[0][1])
        elif position != roles.label and "text" in seen and _WITH_UNIT.fullmatch(seen["text"][1]):
            log.warning("Column %r has units, as in %r, so it is not a feature. Remove them.", name, seen["text"][1])
        return False
    if "code" in seen and not is_named:
        if position != roles.label:
            log.warning("Column %r holds codes such as %r, so it is not a feature.", name, seen["code"][1])
        return False
    if words and position == roles.label and not is_named:
        if words[0][0] <= max(limits.STRAY_ROWS, sum(count for count, _ in seen.values()) // 1000):
            raise ResampleError(
                f"The label {name!r} holds numbers, but also {words[0][1]!r}, which would be a class of next to no "
                "rows. Mend or remove those rows, or list the word in --na-values."
            )
        log.warning("The label %r holds numbers, but also %r, which is taken as a class.", name, words[0][1])
        return False
    if words and _YEAR_LAST.match(words[0][1]):
        raise ResampleError(
            f"Column {name!r} holds dates such as {words[0][1]!r}, which are read only with the year first, so that "
            "the day and the month can't be confused. Write them like 2024-12-31."
        )
    if words:
        instead = ", or name the columns in --features-col and --categorical-cols" * (position != roles.label)
        raise ResampleError(
            f"Column {name!r} should hold numbers, but has text such as {words[0][1]!r} in {words[0][0]:,} rows. "
            f"Mend them or list the word in --na-values{instead}."
        )
    return True


def _decimal_mark(columns: dict[str, Seen], separator: str) -> str:
    if any("dot" in seen for seen in columns.values()):
        return "."
    if any("comma" in seen for seen in columns.values()):
        return ","
    for name, seen in columns.items():
        if "either" in seen and (separator == ";" or "," in seen["either"][1]):
            raise ResampleError(
                f"In column {name!r}, {seen['either'][1]!r} could have a decimal mark or a thousands "
                "separator. Give the decimal mark with --decimal . or --decimal ,"
            )
    return "."


def _parse(text: str, name: str, seen: Seen, decimal: str) -> str:
    if foreign := seen.get("comma" if decimal == "." else "dot"):
        raise ResampleError(
            f"Column {name!r} holds {foreign[1]!r}, but the decimal mark is {decimal!r}. Use one mark in all "
            "the features, and give it with --decimal if need be."
        )
    if seen.keys() <= {"integer"}:
        return f"bigint({text})"
    marks = (".," if decimal == "." else ",.") + " \u00a0\u202f'"
    return f"double(translate({text}, {sql_text(marks)}, '.'))"


def _refuse_spellings(labels: DataFrame, name: str) -> None:
    spellings: dict[str, str] = {}
    for (label,) in sorted(labels.toDF("label").dropna().distinct().head(limits.MAX_CLASSES + 1)):
        first = spellings.setdefault(unicodedata.normalize("NFKC", label).lower(), label)
        if first != label:
            # Two encodings of one accent look the same unless they are escaped.
            show = ascii if unicodedata.normalize("NFC", first) == unicodedata.normalize("NFC", label) else repr
            raise ResampleError(
                f"The label {name!r} holds both {show(first)} and {show(label)}. Spell each class one way."
            )
