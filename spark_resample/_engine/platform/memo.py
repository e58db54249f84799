"""Results that several runs on the same rows share, as the ratios of a comparison share a pilot."""

import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class Memo:
    saved_seconds: float = 0.0  # what the runs would have taken more, each by itself
    _results: dict[Hashable, tuple[Any, float]] = field(default_factory=dict)

    def get(self, name: Hashable, compute: Callable[[], T]) -> T:
        if name in self._results:
            self.saved_seconds += self._results[name][1]
        else:
            start = time.perf_counter()
            self._results[name] = compute(), time.perf_counter() - start
        return self._results[name][0]
