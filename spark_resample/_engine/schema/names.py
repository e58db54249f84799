"""Finds columns by the names that a user gave, as Spark would."""

from collections.abc import Iterable, Sequence

from pyspark.sql import types as T

from spark_resample._engine.schema.columns import Col, listed_names
from spark_resample._engine.schema.quoting import unquoted
from spark_resample.errors import ResampleError, closest


class Names:
    def __init__(self, schema: T.StructType, case_sensitive: bool) -> None:
        self.columns = tuple(Col(position, field) for position, field in enumerate(schema.fields))
        self._fold = str if case_sensitive else str.lower
        self._by_name: dict[str, list[Col]] = {}
        for col in self.columns:
            self._by_name.setdefault(self._fold(col.name), []).append(col)

    def matches(self, name: str) -> list[Col]:
        return self._by_name.get(self._fold(name)) or self._by_name.get(self._fold(unquoted(name)), [])

    def find(self, name: str, argument: str) -> Col:
        found = self.matches(name)
        if len(found) > 1:
            raise ResampleError(f"{argument}: {len(found)} columns are called {name!r}. Rename all but one.")
        if not found:
            nearest = closest(name, (col.name for col in self.columns))
            raise ResampleError(f"{argument}: there is no column {name!r}. The closest are {nearest}.")
        return found[0]

    def find_present(self, names: Iterable[str]) -> list[Col]:
        return list(dict.fromkeys(col for name in names for col in self.matches(name)))

    def find_all(self, names: str | Sequence[str] | None, argument: str) -> list[Col]:
        return list(dict.fromkeys(self.find(name, argument) for name in listed_names(names)))
