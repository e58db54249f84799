"""Undersampling by importance: a quick pilot model says which rows matter, and weights make up for the others."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from spark_resample._kernels import limits
from spark_resample._kernels.distance.encoding import Encoder
from spark_resample._kernels.estimators import blaming_estimator, estimator_failures, seeded
from spark_resample._kernels.rows.arrays import Array, by_value, slices
from spark_resample.base import (
    Argument,
    Batch,
    Context,
    Floats,
    Ints,
    Mask,
    NewColumn,
    PointSet,
    UnderSampler,
    UsesFeatures,
    Valued,
    check,
    common,
    is_missing,
    uniform,
)
from spark_resample.errors import ResampleError

PointValues = Callable[[Batch], Floats]
Trial = Callable[[int], tuple[Floats, Floats]]  # by class, the risks of some of its rows and of some other rows

_PILOT_ROWS = 15_000  # a third of them may be of the smallest class
_TEMPERING = 0.75  # a power of its hardness; trusted fully, a pilot drops rows that a model of another form needs
_BOOSTED_CLASSES = 10  # boosting fits and asks a tree for each class
_SCORE_WORK = 40_000  # the pilot's answer for a row takes about as long as so many multiplications
_LEAST_DEVIATIONS = 2.58  # by which an AUC must pass one half; chance does that once in 200 times
_WEIGHT_STEP = 2.0**-20  # sums of its multiples are exact, and so the same in any order
_FEW_ROWS = 20
_MOST_DEVIATIONS = 1e6


class ImportanceUnderSampler(UsesFeatures, UnderSampler):
    """Keep the majority rows that a model has most to learn from, with weights that make up for the others.

    Fit the model with those weights. A `ResamplingPipeline` does that for you.

    References
    ----------
    Wang, Zhang and Wang, "Nonuniform Negative Sampling and Log Odds Correction with Rare Events Data", 2021.
    Duffield, Lund and Thorup, "Priority Sampling for Estimation of Arbitrary Subset Sums", 2007.

    Examples
    --------
    >>> df = spark.range(1000).selectExpr("sin(id) x", "int(sin(id) > 0.9 AND id % 3 = 0) label")
    >>> ImportanceUnderSampler().fit_resample(df).columns
    ['x', 'label', 'weight']
    """

    estimator: Argument[Any] = Argument(
        check.optional(check.classifier_with("predict_proba", example="LogisticRegression()")),
        "The pilot: a scikit-learn classifier that gives probabilities, and is fitted on up to 15,000 rows. By default "
        "it is 40 boosted trees.",
        default=None,
    )
    score_col: Argument[str | None] = Argument(
        check.optional(check.column),
        "A column with a risk that you already have, such as the last model's probability of the rare class. It takes "
        "the pilot's place, and no features are read.",
        default=None,
    )
    uniform_share: Argument[float] = Argument(
        check.number(0.001, 1),
        "The part of each row's chance that doesn't depend on the pilot. It bounds the weights, and 1 gives a random "
        "sample.",
        default=0.1,
    )
    sampling_strategy: Argument[common.Strategy] = Argument(
        UnderSampler.sampling_strategy.check,
        "The target: a minority/majority ratio, so that 0.25 keeps four rows for each rare one. It can also be auto, "
        "majority, not minority, not majority or all, which cut to the smallest class; or a dict of final counts.",
        default=0.25,
    )
    weight_col: Argument[str | None] = Argument(
        check.optional(check.column),
        "The column for the rows' weights. Name one that the table has, to have its weights multiplied.",
        default=NewColumn("weight"),
    )

    sets_weights = True

    @property
    def features_argument(self) -> str:
        return "score_col" if self.get(self.score_col) else "features_col"

    def check_arguments(self) -> None:
        super().check_arguments()
        if self.get(self.score_col) and self.get(self.estimator) is not None:
            raise ResampleError("score_col takes the place of the estimator. Give only one.")

    def resample(self, context: Context) -> None:
        with estimator_failures():
            with context.stage("fitting the pilot"):
                hardness = self._hardness(context)
                importance = _importance(context, hardness, self.get(self.uniform_share))
            kept, chance = _priority_sample(context, importance)
        few = int(((kept.strata > 0) & (kept.strata < _FEW_ROWS)).any(axis=1).sum())
        if few and context.classes.is_grouped and self.get(self.reweight):
            context.warn(
                f"{few:,} groups keep under {_FEW_ROWS} rows of a class. reweight lets those few stand for all, so "
                "hard rows count for too much. Use coarser group_cols, or leave reweight out."
            )
        context.keep(kept)
        context.weigh(kept, _weights(context, kept, chance))

    def _hardness(self, context: Context) -> PointValues:
        """One minus the probability of a row's own class; or NaN, where nothing is known of that."""
        if name := self.get(self.score_col):
            hardness, trial = _given_risks(context, name)
        else:
            hardness, trial = context.reused("pilot", lambda: _fitted_pilot(context, self.get(self.estimator)))
        is_informed = _judged(context, trial, f"score_col {name!r}" if name else "The pilot")
        if not is_informed.any():
            return _unknown
        return lambda batch: np.where(is_informed[batch.label], hardness(batch), np.nan)


# The pilot


def _unknown(batch: Batch) -> Floats:
    return np.full(len(batch), np.nan)


def _given_risks(context: Context, name: str) -> tuple[PointValues, Trial]:
    sample = context.points().sample.by_class
    sample = sample[~is_missing(sample.features[:, 0])]
    if (least := sample.features.min(initial=0)) < 0:
        raise ResampleError(
            f"score_col {name!r} holds {least:g}, but a risk can't be negative. Give a probability of the rare class, "
            "and not a margin or log-odds."
        )
    is_rare = np.isin(sample.label, context.classes.named("minority"))

    def risk(batch: Batch) -> Floats:
        return np.where(is_missing(batch.features[:, 0]), np.nan, np.maximum(batch.features[:, 0], 0))

    return risk, lambda label: (risk(sample[sample.label == label]), risk(sample[is_rare]))


@dataclass(frozen=True)
class _Inputs:
    """What the pilot sees: the features, which of them are missing, and how mixed the row's group is."""

    encoder: Encoder
    gaps: Ints  # the slots that are missing in some of the sample
    mixes: Floats | None  # by group

    def __call__(self, batch: Batch) -> Floats:
        further: list[Array] = [is_missing(batch.features[:, self.gaps])] if len(self.gaps) else []
        further += [] if self.mixes is None else [self.mixes[batch.group, None]]
        return np.hstack([self.encoder(batch), *further]) if further else self.encoder(batch)


@dataclass(frozen=True)
class _Pilot:
    inputs: _Inputs
    centre: Floats
    spread: Floats
    model: Any
    factors: Floats  # by the model's classes, the rows that one of its training rows stands for

    def __call__(self, batch: Batch) -> Floats:
        hardness = np.empty(len(batch))
        for part in slices(len(batch), limits.CHUNK_BYTES // (8 * max(len(self.centre), len(self.factors)))):
            with blaming_estimator("the rows to score"):
                shares = self.model.predict_proba(_standard(self.inputs(batch[part]), self.centre, self.spread))
            shares = shares * self.factors
            others = shares * (batch.label[part, None] != self.model.classes_)
            hardness[part] = others.sum(axis=1) / shares.sum(axis=1)
        # The last bits of a matrix product depend on the batch.
        return (hardness**_TEMPERING).astype(np.float32).astype(float)


def _standard(x: Floats, centre: Floats, spread: Floats) -> Floats:
    standard = x - centre
    standard /= spread
    return np.clip(standard, -_MOST_DEVIATIONS, _MOST_DEVIATIONS, out=standard)


def _fitted_pilot(context: Context, estimator: Any) -> tuple[PointValues, Trial]:
    """Also a trial of it, in which each half of its rows is scored by a fit on the other."""
    points, classes = context.points(), context.classes
    encoder, sample = context.encoder(), points.sample.by_class
    most, smallest = context.fitted_rows(encoder, _PILOT_ROWS), min(points.sizes, key=points.sizes.__getitem__)
    each = max(2 * most // 3 // max(len(points.sizes) - 1, 1), 2)
    by_class = [at[: min(each, most // 3) if label == smallest else each] for label, at in by_value(sample.label)]
    rows, half = sample[np.concatenate(by_class)], np.concatenate([np.arange(len(at)) % 2 for at in by_class])
    if sum(len(at) > 1 for at in by_class) < 2:
        return _unknown, lambda label: (np.empty(0), np.empty(0))
    mixes = np.log((classes.minority_rows[:, 0] + 0.5) / (classes.strata.sum(axis=1) + 1))
    gaps = np.flatnonzero(is_missing(rows.features).any(axis=0))
    inputs = _Inputs(encoder, gaps, mixes if classes.is_grouped else None)
    x = inputs(rows)
    centre, spread = x.mean(axis=0), np.where(np.ptp(x, axis=0) > 0, np.maximum(x.std(axis=0), 1e-150), 1)
    x, seed = _standard(x, centre, spread), context.salt("pilot") % 2**31
    estimator = _default_pilot(len(by_class), min(map(len, by_class))) if estimator is None else estimator
    unseen = np.zeros((len(rows), len(classes.labels)))
    tried = x[:, :-1] if classes.is_grouped else x  # a group's mix tells the classes apart, but not its own rows
    # With more threads, sums would depend on which finishes first.
    with threadpool_limits(1), blaming_estimator("its training rows"):
        for is_held in (half == 0, half == 1):
            model = seeded(estimator, seed).fit(tried[~is_held], rows.label[~is_held])
            unseen[np.ix_(is_held, model.classes_)] = model.predict_proba(tried[is_held])
        model = seeded(estimator, seed).fit(x, rows.label)
    factors = np.array([points.sizes[label] / len(at) for label, at in zip(model.classes_, by_class, strict=True)])
    pilot, risks = _Pilot(inputs, centre, spread, model, factors), (1 - unseen).round(9)
    return pilot, lambda label: (risks[rows.label == label, label], risks[rows.label != label, label])


def _default_pilot(classes: int, fewest_rows: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import
    from sklearn.linear_model import LogisticRegression

    if classes > _BOOSTED_CLASSES:
        return LogisticRegression(C=0.1, max_iter=200)
    return HistGradientBoostingClassifier(
        max_iter=40,
        max_depth=6,
        learning_rate=0.2,
        l2_regularization=5,
        min_samples_leaf=min(20, 1 + fewest_rows // 5),
        early_stopping=False,
    )


def _judged(context: Context, trial: Trial, source: str) -> Mask:
    """By class, whether the risks tell it from the others better than chance would. The report says so too."""
    from sklearn.metrics import roc_auc_score  # slow to import

    is_informed, figures = np.zeros(len(context.classes.labels), dtype=bool), []
    for label in context.targets.classes:
        (inside, outside), auc = trial(label), 0.5
        rows = len(inside) + len(outside)
        if pairs := len(inside) * len(outside):
            auc = float(roc_auc_score(np.arange(rows) >= len(inside), np.append(inside, outside)))
            is_informed[label] = auc - 0.5 > _LEAST_DEVIATIONS * np.sqrt((rows + 1) / (12 * pairs))
        figures.append((label, {"auc": round(auc, 4), "is_random": not is_informed[label]}))
        if not is_informed[label]:
            context.warn(
                f"{source} tells class {context.classes.labels[label]!r} from the others no better than chance (an AUC "
                f"of {auc:.2f} on {rows:,} rows), so the rows that it keeps are a random sample."
            )
    context.details["pilot"] = context.by_label(figures)
    return is_informed


# The draw


def _importance(context: Context, hardness: PointValues, uniform_share: float) -> PointValues:
    """What a row's chance is in proportion to. Its mean is about 1 in each stratum."""
    strata, sample = context.classes.strata, context.points(context.targets.classes).sample.by_class
    # Rows are harder in a group where the other classes are commoner.
    usual = (strata.sum(axis=1, keepdims=True) - strata + 0.5) / (strata.sum(axis=1, keepdims=True) + 1)
    relative = hardness(sample) / usual[sample.group, sample.label]
    for label, at in by_value(sample.label):
        known = relative[at][~np.isnan(relative[at])]
        usual[:, label] *= known.mean() if known.any() else 1

    def importance(batch: Batch) -> Floats:
        relative = np.nan_to_num(hardness(batch) / usual[batch.group, batch.label], nan=1)
        return (1 - uniform_share) * relative + uniform_share

    return importance


def _priority_sample(context: Context, importance: PointValues) -> tuple[PointSet[Valued], Callable[[Valued], Floats]]:
    """The points whose draw, over their importance, is least; and the chance that each had."""
    salt, wanted = context.salt("priorities"), context.to_keep

    def priority(batch: Valued) -> Floats:
        return uniform(batch.key, salt) / batch.value

    candidates = _candidates(context, importance, priority)
    first_left_out = context.cutoffs(candidates, wanted + 1, priority).values.reshape(wanted.shape)
    kept = context.lowest(candidates, wanted, priority)
    return kept, lambda batch: np.minimum(first_left_out[batch.group, batch.label] * batch.value, 1)


def _candidates(context: Context, importance: PointValues, priority: Callable[[Valued], Floats]) -> PointSet[Valued]:
    """A few more of each stratum's first points than are wanted. The others never leave the task that scores them."""
    points, chosen = context.points(context.targets.classes), context.targets.chosen
    needed = np.minimum(context.to_keep + 1, points.strata) * chosen
    expected = 1.2 * needed + 5 * np.sqrt(needed)
    sample, bounds, levels = points.sample.by_class, np.zeros(chosen.shape), np.geomspace(1e-12, 1e3, 150)
    for label, at in by_value(sample.label):
        sampled = importance(sample[at])
        shares = np.array([np.minimum(level * sampled, 1).mean() for level in levels])
        bounds[:, label] = np.interp(expected[:, label] / np.maximum(points.strata[:, label], 1), shares, levels)
    bounds = np.where(chosen, np.maximum(bounds, levels[0]), 0)

    def within(bounds: Floats) -> PointSet[Valued]:
        def first(batch: Batch) -> Valued:
            scored = Valued.like(batch, importance(batch))
            return scored[priority(scored) < bounds[batch.group, batch.label]]

        blocks, like = points.stream(_SCORE_WORK).map(first), Valued.like(points.shape.empty, np.empty(0))
        return points.derive(blocks, like, min(int(2 * expected.sum()), len(points)))

    with context.stage("scoring the rows"):
        # The sample may have misjudged a group. The bounds decide only the time, and never the rows.
        while (is_short := (found := within(bounds)).strata < needed).any():
            found.release()
            bounds, expected = np.where(is_short, 30 * bounds, bounds), np.where(is_short, 30 * expected, expected)
    return found


def _weights(
    context: Context, kept: PointSet[Valued], chance: Callable[[Valued], Floats]
) -> Callable[[Valued], Floats]:
    """One over each point's chance, scaled so that their mean is 1 in each class, and is expected to be in each group.

    To make it exactly 1 in a group that keeps few rows would let those stand for all, however hard they are.
    """
    classes = context.classes
    # Ignored rows all stay and weigh 1, so the others of their class must stand for all that went.
    has_ignored = (classes.strata > classes.valid_strata).any(axis=0)
    expected = np.where(has_ignored, classes.valid_strata * (kept.strata > 0), kept.strata)
    scales = expected / np.maximum(classes.valid_strata, 1) / _WEIGHT_STEP

    def rounded(batch: Valued) -> Floats:
        return np.maximum(np.rint(scales[batch.group, batch.label] / chance(batch)), 1)

    by_class = kept.stream().map(lambda batch: np.bincount(batch.label, rounded(batch), scales.shape[1]))
    means = by_class.reduce(operator.add) / np.maximum(expected.sum(axis=0), 1)
    return lambda batch: rounded(batch) / means[batch.label]
