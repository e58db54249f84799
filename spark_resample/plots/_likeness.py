"""How like the real rows of their class the new rows are, from bounded samples of both."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_resample._engine.reading.census import Label
from spark_resample._engine.schema.columns import Col, Columns
from spark_resample._kernels import limits
from spark_resample._kernels.distance.metric import Space
from spark_resample._kernels.rows.arrays import Floats
from spark_resample._kernels.search.topk import nearest
from spark_resample.base._report import Report, Result
from spark_resample.inspection._samples import (
    added_rows,
    aliased,
    columns_of,
    distinct_sample,
    emit_of,
    flat_values,
    identified,
    numbers_of,
)

_REAL_ROWS = 20_000
_NEW_ROWS = 3_000
_FEWEST_ROWS = 50
_CLASSES_SHOWN = 3
_TEXT_LENGTH = 64


@dataclass(frozen=True)
class Rows:
    """A sample of distinct rows."""

    numbers: pd.DataFrame  # a column for each slot; NaN where it is null, NaN or infinite
    categories: pd.DataFrame
    weights: Floats  # how often each occurs


@dataclass(frozen=True)
class Likeness:
    label: Label
    real: Rows
    new: Rows
    is_whole: bool  # whether the sample has every real row of the class

    def table(self) -> pd.DataFrame:
        """A row for each feature."""
        samples = {"real": self.real, "new": self.new}
        figures = {kind: pd.DataFrame.from_dict(dict(_figures(rows)), orient="index") for kind, rows in samples.items()}
        return pd.DataFrame({f"{name}, {kind}": figures[kind][name] for name in figures["real"] for kind in samples})

    @cached_property
    def distances(self) -> tuple[Floats, Floats] | None:
        """From each real row to the nearest other, and from each new row to the nearest real one, standardized."""
        real = self.real.numbers.dropna(axis=1, how="all")
        if len(real) < 2 or real.empty:
            return None
        centre, spread = real.median(), real.std(ddof=0).where(lambda deviation: deviation > 0, 1.0)
        pool, new = (
            Space.plain(np.ascontiguousarray(((rows[real.columns] - centre) / spread).fillna(0.0), dtype=float))
            for rows in (real, self.new.numbers)
        )
        return np.sqrt(nearest(pool[:_NEW_ROWS], pool, 2)[1][:, 1]), np.sqrt(nearest(new, pool, 1)[1][:, 0])


def likenesses(df: DataFrame, result: Result) -> Iterator[Likeness]:
    """Of the classes that got the most new rows. `df` is the table that gave `result`."""
    report, added = result.report, added_rows(result.report)
    if not added or emit_of(report) == "removed":
        return
    columns = columns_of(df, report)
    before, after = (_shown(aliased(rows, columns, report), columns) for rows in (df, result.data))
    widths = [_width(before, col) for col in columns.numeric]
    room = max(limits.SAMPLE_BYTES // 16 // (sum(widths) + 8 * len(columns.categorical) + 1), _FEWEST_ROWS)
    for label in sorted(added, key=lambda label: -added[label])[:_CLASSES_SHOWN]:
        most_real, most_new, rows = min(_REAL_ROWS, room), min(_NEW_ROWS, room), report.before[label]
        # Copies share a hash, so there may be no more distinct new rows than real ones.
        share = 2 * most_new / (min(added[label], rows) if _only_copies(report) else added[label])
        real, new = distinct_sample(before, {label: 2 * most_real / rows}), distinct_sample(after, {label: share})
        if emit_of(report) == "all":
            known = distinct_sample(before, {label: share}).selectExpr("hash", "n known")
            new = new.join(known, "hash", "left").withColumn("n", F.expr("n - coalesce(known, 0)")).where("n > 0")
        samples = _sample(real, most_real, columns, widths), _sample(new, most_new, columns, widths)
        if all(len(sample.weights) for sample in samples):
            yield Likeness(label, *samples, is_whole=bool(samples[0].weights.sum() == rows))


def _only_copies(report: Report) -> bool:
    return not any("new_ids" in step.parameters and step.features for step in report.steps or [report])


def _shown(rows: DataFrame, columns: Columns) -> DataFrame:
    texts = (f"left(string({col.alias}), {_TEXT_LENGTH}) {col.alias}" for col in columns.categorical)
    return identified(rows, columns, columns.features, *numbers_of(columns), *texts)


def _width(rows: DataFrame, col: Col) -> int:
    if not col.is_list:
        return 1
    first = rows.select(col.alias).where(f"{col.alias} IS NOT NULL").head()
    return len(flat_values(first)) if first else 0


def _sample(rows: DataFrame, most: int, columns: Columns, widths: list[int]) -> Rows:
    found = rows.select("hash", "n", "cells").orderBy("hash").head(most)
    numbers = {}
    for at, (col, width) in enumerate(zip(columns.numeric, widths, strict=True)):
        cells = [row.cells[at] for row in found]
        if not col.is_list:
            numbers[col.name] = np.array(cells, dtype=float)
            continue
        slots = np.reshape([np.full(width, np.nan) if c is None else flat_values([c]) for c in cells], (-1, width))
        is_sketch = any(getattr(cell, "size", width) != width for cell in cells)
        numbers |= {f"{col.name}[{'projection ' * is_sketch}{slot}]": slots[:, slot] for slot in range(width)}
    texts = {col.name: [row.cells[at] for row in found] for at, col in enumerate(columns.categorical, len(widths))}
    return Rows(
        pd.DataFrame(numbers, dtype=float).where(lambda values: values.abs() < limits.MAX_MAGNITUDE),
        pd.DataFrame(texts, dtype=object),
        np.array([row.n for row in found], dtype=float),
    )


def _figures(rows: Rows) -> Iterator[tuple[str, dict[str, float]]]:
    for name, values in (*rows.numbers.items(), *rows.categories.items()):
        known = values.notna().to_numpy()
        figures = {"null rate": float(np.average(~known, weights=rows.weights)), "mean": np.nan, "deviation": np.nan}
        if name in rows.numbers and known.any():
            figures["mean"] = mean = float(np.average(values[known], weights=rows.weights[known]))
            figures["deviation"] = float(np.average((values[known] - mean) ** 2, weights=rows.weights[known])) ** 0.5
        yield str(name), figures
