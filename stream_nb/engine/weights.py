"""How much each term of the score counts, learned from predictions made before learning.

    score(class) = log prior(class) + bias(class) + Σ weight(term) × evidence(term, class)

A term's weight is its sort's plus its own. All follow AdaGrad (Duchi and others, 2011) on the log
loss. The latest weights follow drift, and their running mean is steadier, so an answer blends the
two, in a share and at a scale that are learned too.
All this depends on the order of the records, but not on how those are cut into batches.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, Self

import msgspec
import numpy as np

from stream_nb.kernels import lanes
from stream_nb.kernels.arrays import Floats, Ints, enlarged
from stream_nb.kernels.compiled import inlined, kernel
from stream_nb.kernels.lanes import LANES, load, store, where
from stream_nb.packing import Saved, pack_each, unpack_each, unpack_names
from stream_nb.views.base import IMPORTANCE, LABEL, SCORED, Sort, Term

#: The first term of every score. Its weight comes on top of the prior's own, which is 1.
PRIOR = Term(Sort("prior", 0.0))

# Of a term, a sort or a bias: its LATEST weight, the MEAN of that of late, and the fading sum of
# its squared gradients. SIZE is how far a term sets a record's class apart; a sort has TERMS there.
LATEST, MEAN, SQUARES, SIZE = range(4)
# A bias has an OFFSET there, learned on the blend, which would otherwise make a rare class rarer.
TERMS = OFFSET = SIZE
_PARTS = ("latest", "mean", "squares", "size")
_BIAS_PARTS = (*_PARTS[:OFFSET], "offset")
# Of them all: the records that they have been fitted on, the share of the latest weights in an
# answer and what that blend is multiplied by, and the squared gradients of those two.
AGE, HASTE, SCALE, _HASTE_SQUARES, _SCALE_SQUARES = range(5)
_OVERALL = ("age", "haste", "scale", "haste_squares", "scale_squares")

_YOUNG = 100  # Records, until which the weights stay as they start: so few would only mislead.
_KEPT = 1 - 2**-16  # Of the squares, at each step. So steps never shrink to nothing.
_STEEPEST = 100.0  # One absurd gradient would otherwise freeze a weight for long.
_MOST_UNSENT = 256  # Records. Weights outweigh a small delta, and change little in so few.
_MOST_LAYOUTS = 64  # Batches that always have other fields would otherwise leave one each.
# AdaGrad's steps. A sort's is divided by the root of how many terms it moves.
_TERM_STEP, _SORT_STEP, _BIAS_STEP, _BLEND_STEP = 0.1, 0.15, 0.8, 0.1
_SLOW_BIAS_STEP = 0.1
# An offset takes Newton's steps, which die down faster, after a start worth this many errors.
_OFFSET_STEP, _OFFSET_DOUBT = 2.0, 20.0
_RECENT_SHARE = 1 / 4  # Of all the records, over which the mean weights are taken.
_LEAST_SCALE = 0.25  # It only trims: the weights themselves do the rest.
_DOUBT = 1.0  # The squares that a weight starts with, so that a first small slope is a small step.
_FLAT = 1e-9  # A gradient under this is rounding.


class Weights:
    """The weights of a model's terms and of their sorts, and a bias for each class."""

    def __init__(self, has_recent: bool) -> None:
        """With recent views to follow drift, a quick bias would only fight them."""
        self._bias_step = _SLOW_BIAS_STEP if has_recent else _BIAS_STEP
        self.overall = np.array([0, 0.5, 1, 0, 0])
        self.copies = 0  # Goes up whenever its arrays may have been replaced.
        self.starts_at_zero = False  # For a sort that is new beside others which answer well.
        self.biases = np.zeros((4, 0))
        self._set({}, np.zeros((0, 4)), {}, np.zeros((0, 4)))

    def _set(
        self, sorts: dict[str, int], of_sorts: Floats, terms: dict[tuple[Any, ...], int],
        of_terms: Floats,
    ) -> None:  # fmt: skip
        self._sorts, self._terms, self.of_sorts, self.of_terms = sorts, terms, of_sorts, of_terms
        self._places: dict[tuple[Term, ...], Ints] = {}

    def grow(self, classes: int) -> None:
        """Make room for that many classes."""
        self.biases = enlarged(self.biases, 0, classes)

    def places(self, terms: tuple[Term, ...]) -> Ints:
        """Each term's row in `of_terms` and its sort's in `of_sorts`, as (2, terms)."""
        if (places := self._places.get(terms)) is None:
            self.copies += 1
            for sort in dict.fromkeys(term.sort for term in terms):
                if sort.name not in self._sorts:
                    start = 0.0 if self.starts_at_zero else sort.start
                    self.of_sorts = np.vstack([self.of_sorts, [start, start, 0, 0]])
                    self._sorts[sort.name] = len(self.of_sorts) - 1
            rows = [
                self._terms.setdefault((t.sort.name, *t.fields), len(self._terms)) for t in terms
            ]
            self.of_terms = enlarged(self.of_terms, len(self._terms), 0)
            if len(self._places) > _MOST_LAYOUTS:
                self._places.clear()
            sorts = [self._sorts[term.sort.name] for term in terms]
            places = self._places[terms] = np.array([rows, sorts], np.int64)
        return places

    def of(self, places: Ints) -> Floats:
        """The whole weight of each of these terms."""
        return self._blended((self.of_terms[places[0]] + self.of_sorts[places[1]]).T)

    @property
    def bias(self) -> Floats:
        """What is added to each class's score."""
        return self._blended(self.biases) + self.biases[OFFSET]  # type: ignore[no-any-return]

    @property
    def age(self) -> float:
        """How many records they have been fitted on."""
        return float(self.overall[AGE])

    def _blended(self, parts: Floats) -> Floats:
        blend = parts[MEAN] + self.overall[HASTE] * (parts[LATEST] - parts[MEAN])
        return self.overall[SCALE] * blend  # type: ignore[no-any-return]

    def arguments(self, places: Ints) -> tuple[Any, ...]:
        """What the kernel needs."""
        return places, self.of_terms, self.of_sorts, self.biases, self.overall, self._bias_step

    def influence(self) -> dict[str, tuple[float, dict[str, float]]]:
        """For each sort, the nats that it adds to a record's own class, and those of its terms."""
        found: dict[str, dict[str, float]] = defaultdict(dict)
        for (sort, *fields), row in self._terms.items():
            own = self.of_terms[row]
            if own[SQUARES]:
                weight = self._blended(own + self.of_sorts[self._sorts[sort]])
                found[sort][" and ".join(fields)] = float(weight * own[SIZE])
        return {sort: (sum(own.values()), own) for sort, own in found.items()}

    def is_well_past(self, other: Self) -> bool:
        """Whether these have been fitted on enough more records to be worth sending."""
        return bool(self.age - other.age > min(other.age / 64, _MOST_UNSENT))

    def adopt(self, other: Self, classes: Ints) -> None:
        """Become the same as `other`. `classes` has our number for each of its."""
        self.overall[:], self.starts_at_zero = other.overall, other.starts_at_zero
        self.biases[:] = 0
        self.biases[:, classes] = other.biases[:, : len(classes)]
        self._set({**other._sorts}, other.of_sorts.copy(), {**other._terms}, other.of_terms.copy())

    def drop(self, fields: Collection[str]) -> None:
        """Forget the terms of these fields."""
        kept = {
            key: row for key, row in self._terms.items() if not any(f in fields for f in key[1:])
        }
        rows = {key: row for row, key in enumerate(kept)}
        self._set(self._sorts, self.of_sorts, rows, self.of_terms[list(kept.values())])

    def dump(self) -> Saved:
        """Those that have been learned, by name. To predict may name others, but changes none."""
        terms = sorted(key for key, row in self._terms.items() if self.of_terms[row, SQUARES])
        sorts = sorted(
            name
            for name, row in self._sorts.items()
            if self.of_sorts[row, SQUARES] or (self.starts_at_zero and self.of_sorts[row, LATEST])
        )
        return {
            "overall": pack_each(_OVERALL, self.overall[:, None]),
            "starts_at_zero": self.starts_at_zero,
            "biases": pack_each(_BIAS_PARTS, self.biases),
            "sorts": {"names": sorts}
            | pack_each(_PARTS, self.of_sorts[[self._sorts[name] for name in sorts]].T),
            "terms": {"names": terms}
            | pack_each(_PARTS, self.of_terms[[self._terms[key] for key in terms]].T),
        }

    def restore(self, saved: Saved, classes: int) -> None:
        """Take the state from `dump`."""
        self.overall = unpack_each(saved["overall"], _OVERALL, 1).ravel()
        self.starts_at_zero = msgspec.convert(saved["starts_at_zero"], bool)
        self.biases = unpack_each(saved["biases"], _BIAS_PARTS, classes, least=-np.inf)
        sorts = unpack_names(saved["sorts"]["names"])
        listed = msgspec.convert(saved["terms"]["names"], list[tuple[str, ...]])
        terms = {key: row for row, key in enumerate(listed)}
        of_sorts, of_terms = (
            unpack_each(saved[part], _PARTS, len(names), axis=1, least=-np.inf)
            for part, names in (("sorts", sorts), ("terms", terms))
        )
        everything = np.vstack([of_sorts, of_terms, self.biases.T])
        if not (
            self.overall[HASTE] <= 1
            and self.overall[SCALE] <= 1 / _LEAST_SCALE
            and (np.abs(everything[:, :SQUARES]) < 1e9).all()
            and (everything[:, SQUARES] >= 0).all()
            and (of_sorts[:, TERMS] >= 0).all()
            and len(terms) == len(listed)
            and all(key and key[0] in sorts for key in terms)
        ):
            raise ValueError("the weights are out of range")
        self._set(sorts, of_sorts, terms, of_terms)


@kernel
def sweep(
    arguments: tuple[Any, ...], steps: Floats, priors: Floats, evidence: Floats, scores: Floats
) -> None:
    """Sets each scored row's score, without its prior, and then learns from it.

    It leaves `evidence` cleared, for the next span.
    """
    places, of_terms, of_sorts, biases, overall, bias_step = arguments
    terms, classes = evidence.shape[1:]
    weights, work, slopes = np.empty((2, terms)), np.empty((4, classes)), np.empty(len(of_sorts))
    latest, lead, blend, errors, is_stale = work[0], work[1], work[2], work[3], True
    for i in range(len(scores)):
        if not steps[i, SCORED]:
            continue
        for term in range(terms if is_stale else 0):
            own, sort = np.uint64(places[0, term]), np.uint64(places[1, term])
            weights[LATEST, term] = of_terms[own, LATEST] + of_sorts[sort, LATEST]
            weights[MEAN, term] = of_terms[own, MEAN] + of_sorts[sort, MEAN]
        for c in range(0, classes, LANES):
            prior = load(priors, (i, c))
            store(evidence, (i, 0, c), where(prior > 0, lanes.log(prior), 0.0))
            hasty, steady = load(biases, (LATEST, c)), load(biases, (MEAN, c))
            for term in range(terms):
                hasty += weights[LATEST, term] * load(evidence, (i, term, c))
                steady += weights[MEAN, term] * load(evidence, (i, term, c))
            store(latest, c, hasty)
            store(lead, c, hasty - steady)
            blended = steady + overall[HASTE] * (hasty - steady)
            store(blend, c, blended)
            store(scores, (i, c), overall[SCALE] * blended + load(biases, (OFFSET, c)))
        label, importance = int(steps[i, LABEL]), steps[i, IMPORTANCE]
        overall[AGE] += importance > 0
        is_stale = importance > 0 and overall[AGE] > _YOUNG
        if is_stale:
            _set_errors(errors, scores[i], evidence[i, 0], priors[i], label, importance)
            _learn_blend(overall, biases, errors, lead, blend)
            _set_errors(errors, latest, evidence[i, 0], priors[i], label, importance)
            pull = max(1 / (1 + _RECENT_SHARE * (overall[AGE] - _YOUNG)), 1 - _KEPT)
            _learn(places, of_terms, of_sorts, evidence[i], errors, label, pull, slopes)
            _learn_biases(biases, errors, bias_step, pull)
        evidence[i].fill(0.0)


@inlined
def _set_errors(
    errors: Floats, scores: Floats, logs: Floats, priors: Floats, label: int, importance: float
) -> None:
    """For each class, 1 if it is the record's and else 0, less its probability."""
    best, added = lanes.repeated(-np.inf), lanes.repeated(0.0)
    for c in range(0, len(errors), LANES):
        own = where(load(priors, c) > 0, load(scores, c) + load(logs, c), -np.inf)
        best = lanes.at_least(own, best)
    top = lanes.largest(best)
    for c in range(0, len(errors), LANES):
        odds = where(load(priors, c) > 0, lanes.exp(load(scores, c) + load(logs, c) - top), 0.0)
        store(errors, c, odds)
        added += odds
    scale = -importance / lanes.total(added)
    for c in range(len(errors)):
        errors[c] = errors[c] * scale + importance * (c == label)


@inlined
def _learn_blend(
    overall: Floats, biases: Floats, errors: Floats, lead: Floats, blend: Floats
) -> None:
    """`lead` is how far the latest weights' scores are above the mean ones'."""
    haste = scale = 0.0
    for c in range(len(errors)):
        haste, scale = haste + errors[c] * lead[c], scale + errors[c] * blend[c]
    for c in range(0, len(errors), LANES):
        steps = _OFFSET_STEP * load(errors, c) / (load(biases, (SQUARES, c)) + _OFFSET_DOUBT)
        store(biases, (OFFSET, c), load(biases, (OFFSET, c)) + steps)
    _nudge(overall, HASTE, _HASTE_SQUARES, haste, 0.0, 1.0)
    _nudge(overall, SCALE, _SCALE_SQUARES, scale, _LEAST_SCALE, 1 / _LEAST_SCALE)


@inlined
def _nudge(overall: Floats, at: int, squares: int, slope: float, least: float, most: float) -> None:
    slope = min(max(slope, -_STEEPEST), _STEEPEST)
    overall[squares] = overall[squares] * _KEPT + slope * slope
    step = _BLEND_STEP * slope / np.sqrt(overall[squares] + _DOUBT)
    overall[at] = min(max(overall[at] + step, least), most)


@inlined
def _step(states: Floats, row: np.uint64, slope: float, rate: float, pull: float) -> None:
    slope = min(max(slope, -_STEEPEST), _STEEPEST)
    squares = states[row, SQUARES] = states[row, SQUARES] * _KEPT + slope * slope
    latest = states[row, LATEST] = states[row, LATEST] + rate * slope / np.sqrt(squares + _DOUBT)
    states[row, MEAN] += pull * (latest - states[row, MEAN])


@inlined
def _learn(
    places: Ints, of_terms: Floats, of_sorts: Floats, evidence: Floats,
    errors: Floats, label: int, pull: float, slopes: Floats,
) -> None:  # fmt: skip
    slopes.fill(0.0)
    for term in range(len(evidence)):
        slope = mean = 0.0
        for c in range(len(errors)):
            slope, mean = slope + errors[c] * evidence[term, c], mean + evidence[term, c]
        if abs(slope) > _FLAT:
            own, sort = np.uint64(places[0, term]), np.uint64(places[1, term])
            if of_terms[own, SQUARES] == 0:
                of_sorts[sort, TERMS] += 1
            apart = evidence[term, label] - mean * (1 / len(errors))
            of_terms[own, SIZE] += pull * (apart - of_terms[own, SIZE])
            _step(of_terms, own, slope, _TERM_STEP, pull)
            slopes[sort] += slope
    for row in range(len(slopes)):
        if slopes[row]:
            _step(
                of_sorts,
                np.uint64(row),
                slopes[row],
                _SORT_STEP / np.sqrt(max(of_sorts[row, TERMS], 1)),
                pull,
            )


@inlined
def _learn_biases(biases: Floats, errors: Floats, rate: float, pull: float) -> None:
    for c in range(0, len(errors), LANES):
        slope, mean = load(errors, c), load(biases, (MEAN, c))
        squares = load(biases, (SQUARES, c)) * _KEPT + slope * slope
        latest = load(biases, (LATEST, c)) + rate * slope / lanes.sqrt(squares + _DOUBT)
        store(biases, (SQUARES, c), squares)
        store(biases, (LATEST, c), latest)
        store(biases, (MEAN, c), mean + pull * (latest - mean))
