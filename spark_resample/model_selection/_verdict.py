"""What is better than the plain model, what is worse, and the cheapest that is as good."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spark_resample._kernels.rows.arrays import Floats
from spark_resample.model_selection._candidates import NO_RESAMPLING, TUNED_THRESHOLD
from spark_resample.model_selection._scores import LOSSES, SCORES, margin
from spark_resample.model_selection._trials import Trial

LEVEL = 0.95

_LEAST_GAP = 0.01  # of the plain model's score; on many rows, even a trifle is certain
_NAMES_SHOWN = 3

ByFold = Mapping[str, Trial]


class Verdict(NamedTuple):
    text: str
    best: str
    cheapest: str


def values(trials: ByFold, score: str) -> tuple[Floats, Floats]:
    """By fold; and the mean over the folds without each block, which a user's own metric lacks."""
    by_fold = np.array([trial.figures[score] for trial in trials.values()])
    without = np.mean([trial.without_each_block for trial in trials.values()], axis=0)
    return by_fold, without[:, SCORES.index(score)] if score in SCORES else np.empty(0)


def difference(one: ByFold, other: ByFold, score: str, level: float) -> tuple[float, float]:
    """With its margin. The two were scored on the same rows, so the luck that they share cancels."""
    by_fold, without = (ours - theirs for ours, theirs in zip(values(one, score), values(other, score), strict=True))
    return float(by_fold.mean()), margin(by_fold, without, level)


def verdict_on(scored: Mapping[str, ByFold], kinds: Mapping[str, str | None], score: str, tolerance: float) -> Verdict:
    sign = -1 if score in LOSSES else 1
    means = {name: mean for name in scored if not np.isnan(mean := values(scored[name], score)[0].mean())}
    plains = [name for name in (NO_RESAMPLING, TUNED_THRESHOLD) if name in means and kinds.get(name) is None]
    if not plains:
        return Verdict(f"There is no verdict, because the plain model has no {score}.", NO_RESAMPLING, NO_RESAMPLING)
    plain, others = max(plains, key=lambda name: sign * means[name]), [name for name in means if name not in plains]
    title = "the plain model" + " with a tuned threshold" * (plain == TUNED_THRESHOLD)
    if not others:
        return Verdict(f"Nothing was scored beside {title}, whose {score} is {means[plain]:.3g}.", plain, plain)

    # The more candidates, the likelier that one is lucky.
    found = {name: difference(scored[name], scored[plain], score, 1 - (1 - LEVEL) / len(others)) for name in others}
    gains = {name: (sign * gap, half) for name, (gap, half) in found.items()}
    is_clear = {
        n: abs(gain) > half and abs(gain) >= _LEAST_GAP * abs(means[plain]) for n, (gain, half) in gains.items()
    }
    ranked = sorted(others, key=lambda name: -gains[name][0])
    better = [name for name in ranked if is_clear[name] and gains[name][0] > 0]
    worse = [name for name in reversed(ranked) if is_clear[name] and gains[name][0] < 0]
    best = (better or ranked)[0]
    (gap, half), figures = found[best], f"{means[best]:.3g} against {means[plain]:.3g}"
    if np.isnan(half):
        text = f"One split gives {score} no interval, so there is no verdict. {best!r} has {figures} for {title}."
        return Verdict(text, plain, plain)

    figures += f", a difference of {gap:+.2g} ± {half:.2g} (a {LEVEL:.0%} interval"
    figures += f", widened for {len(others)} candidates)" if len(others) > 1 else ")"
    if better:
        sentences = [f"{best!r} beats {title} in {score}: {figures}."]
    else:
        sentences = [f"Nothing beats {title} in {score}. The best of the others, {best!r}, has {figures}."]
    sentences += [
        f"{kind}: {_listed(names)}." for kind, names in (("Also better", better[1:]), ("Worse", worse)) if names
    ]
    rows = {name: sum(trial.figures["training_rows"] for trial in scored[name].values()) for name in means}
    shares = {name: rows[name] / rows[plain] for name in ranked if rows[name] < rows[plain]}
    cheapest, said = _cheapest(shares, gains, tolerance, abs(means[plain]))
    return Verdict(" ".join(sentences + said), best if better else plain, cheapest or plain)


def _cheapest(
    shares: Mapping[str, float], gains: Mapping[str, tuple[float, float]], tolerance: float, plain_score: float
) -> tuple[str | None, list[str]]:
    """Of the candidates with these shares of the plain model's rows, the best first; and what to say of it."""
    floor, as_good = -tolerance * plain_score, f"as good to within {100 * tolerance:.3g}%"
    shown = min(
        (name for name in shares if gains[name][0] - gains[name][1] >= floor), key=shares.__getitem__, default=None
    )
    seeming = min((name for name in shares if gains[name][0] >= floor), key=shares.__getitem__, default=None)

    def described(name: str) -> str:
        return f"{name!r}, with {100 * shares[name]:.3g}% of the rows"

    sentences = [f"No candidate with fewer rows is shown to be {as_good}."] if shares else []
    if shown:
        sentences = [f"The cheapest that is {as_good} is {described(shown)}."]
    if seeming and (not shown or shares[seeming] < shares[shown]):
        gain, half = gains[seeming]
        sentences.append(
            f"{described(seeming)}, looks it, but could be {(half - gain) / (plain_score or 1):.1%} worse."
        )
    return shown, sentences


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:_NAMES_SHOWN])) + more
