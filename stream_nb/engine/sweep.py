"""A batch on its way through a model: each record is scored, and then learned.

What a view learns never depends on an answer. So each view passes through a span of the batch
alone, and leaves its evidence for the weights, which pass through last.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_nb.encoding.batch import Batch
from stream_nb.engine import priors, weights
from stream_nb.engine.priors import INFLATED
from stream_nb.engine.probabilities import set_probabilities
from stream_nb.engine.submodel import Submodel
from stream_nb.engine.weights import PRIOR, Weights
from stream_nb.kernels.arrays import Floats, Ints
from stream_nb.views.base import IMPORTANCE, SCORED, STEP, Span, Term, View
from stream_nb.views.registry import VIEWS
from stream_nb.views.reining import rein_in_terms, reined_shares

NOTHING: Floats = np.empty((0, 0))

_EVIDENCE_AT_ONCE = 2**17  # Numbers. A megabyte stays in the second cache.
_RECENT_NATS = 0.2  # A few records make a short memory far too sure, so it is reined in early.
_LEAST_SPAN = 16  # Records. With fewer, the calls cost more than the cache saves.


class _Part:
    """One submodel's share of a sweep."""

    def __init__(self, submodel: Submodel, batch: Batch, scores: bool) -> None:
        self.submodel, self._batch = submodel, batch
        learned = batch.labels >= 0 if len(batch.weights) else None
        self.bound: list[tuple[View[Any], Any]] = []
        for name in submodel.names_for(batch.data):
            if learned is not None or name in submodel.views:
                view, reads = submodel.view(name), VIEWS[name].reads
                data = batch.data[reads[0]] if len(reads) == 1 else batch.data
                self.bound.append((view, view.bind(data, learned)))
        self.steps = np.empty((batch.size, STEP))
        self.priors = np.empty((batch.size, submodel.classes)) if scores else NOTHING
        self.firsts = [0] * len(self.bound)  # Where each view's terms begin.
        self.prior_term = 0
        self.is_reined = submodel.prior_term is not None and not submodel.settings

    def count_classes(self, start: int, stop: int, mode: int, most: int) -> tuple[Span, int]:
        """Sweep the priors, which may stop early. Returns the span, and the records learned."""
        batch, counts = self._batch, self.submodel.class_counts
        inflation = counts.state[INFLATED].copy()
        stop, learned = priors.sweep(
            batch.labels, batch.weights, batch.times, counts.state, counts.now, self.steps,
            self.priors, counts.half_life, counts.kept_at_least, mode, most, start, stop,
        )  # fmt: skip
        return Span(start, stop, self.steps, inflation, NOTHING), learned

    def sweep_views(self, span: Span) -> None:
        """Sweep every view through a span whose classes have been counted."""
        for (view, bound), first in zip(self.bound, self.firsts, strict=True):
            view.sweep(bound, span, first)


class Sweep:
    """Takes one batch through some submodels, of which the first is the model's own.

    With `weights` of None, the views' evidence is simply added, as in plain Naive Bayes.
    """

    def __init__(
        self, submodels: list[Submodel], weights: Weights | None, batch: Batch, order: Ints | None,
        fixed_prior: Floats, fits: bool,
    ) -> None:  # fmt: skip
        """`order` lists the classes to answer for. `fits` is whether to fit more than counts."""
        self.weights, self._order, self.fixed_prior = weights, order, fixed_prior
        self._fits = fits and weights is not None and len(batch.weights) > 0
        self._is_late = batch.is_late and not (weights is None or weights.starts_at_zero)
        scores, lead = order is not None or self._fits, submodels[0]
        self.parts = [_Part(submodel, batch, scores) for submodel in submodels]
        self.position = 0
        self._scores = np.zeros((batch.size * scores, lead.classes))
        self.probabilities = NOTHING if order is None else np.empty((batch.size, len(order)))
        self._evidence: Floats | None = None
        self._size = batch.size
        if weights is not None and scores:
            self._lay_out(weights)

    def _lay_out(self, weights: Weights) -> None:
        terms: tuple[Term, ...] = ()
        for part in self.parts:
            part.prior_term, terms = len(terms), (*terms, part.submodel.prior_term or PRIOR)
            for at, (view, bound) in enumerate(part.bound):
                part.firsts[at], terms = len(terms), terms + view.terms(bound)
        self.places = weights.places(terms)
        shape = len(terms), self._scores.shape[1]
        rows = max(_EVIDENCE_AT_ONCE // max(shape[0] * shape[1], 1), _LEAST_SPAN)
        self._evidence = np.zeros((min(rows, self._size), *shape))

    def advance(self, stop: int, as_logs: bool = False) -> None:
        """Sweep the rows up to `stop`."""
        lead = self.parts[0]
        while (start := self.position) < stop:
            end = stop if self._evidence is None else min(stop, start + len(self._evidence))
            until_round = lead.submodel.until_round if self._fits else -1
            mode = lead.submodel.mode(self._order is not None, self._fits)
            span, learned = lead.count_classes(start, end, mode, until_round)
            rows = slice(start, span.stop)
            span.evidence = self._scores[rows, None] if self._evidence is None else self._evidence
            lead.sweep_views(span)
            for part in self.parts[1:]:
                self._sweep_recent(part, span)
            if self.weights is not None and self._evidence is not None:
                weights.sweep(
                    self.weights.arguments(self.places), lead.steps[rows], lead.priors[rows],
                    self._evidence, self._scores[rows],
                )  # fmt: skip
            if self._order is not None:
                set_probabilities(
                    self._scores[rows], lead.priors[rows], self.fixed_prior, self._order,
                    self.probabilities[rows], as_logs,
                )  # fmt: skip
            self.position = span.stop
            lead.submodel.account_for(learned)
            if self._fits and self.weights is not None and learned == until_round:
                lead.submodel.refit(leads=True, age=self.weights.age)
                self._lay_out(self.weights)

    def _sweep_recent(self, part: _Part, whole: Span) -> None:
        start, steps = whole.start, whole.steps
        while start < whole.stop:
            span, learned = part.count_classes(start, whole.stop, 0, -1)
            rows, span.evidence = slice(start, span.stop), whole.evidence[start - whole.start :]
            # Scored when its label comes, a late record would flatter a short memory.
            is_scored = (steps[rows, SCORED] > 0) & ~(self._is_late & (steps[rows, IMPORTANCE] > 0))
            part.steps[rows, SCORED] = is_scored
            if self._evidence is not None:
                logs = np.log(part.priors[rows] + 1e-300).clip(-700)
                span.evidence[: len(logs), part.prior_term] = logs * is_scored[:, None]
            part.sweep_views(span)
            if self._evidence is not None and part.is_reined:
                first, last = part.prior_term, part.prior_term + 1 + len(part.bound)
                rein_in_terms(span.evidence, part.priors[rows], first, last, _RECENT_NATS)
            part.submodel.account_for(learned)
            start = span.stop

    def shares(self, row: int) -> Iterator[tuple[list[str], Floats]]:
        """The features of the next row, view by view, and what each adds to each class's score."""
        for part in self.parts:
            span = part.submodel.span_for_scoring(row)
            for (view, bound), first in zip(part.bound, part.firsts, strict=True):
                own = np.ones(1)
                if self.weights is not None:
                    own = self.weights.of(self.places[:, first : first + len(view.terms(bound))])
                if own.any() and part.is_reined:
                    names, shares = view.shares(bound, span, np.ones(1))
                    known = part.submodel.class_counts.prior()[0]
                    yield names, own * reined_shares(shares, known, _RECENT_NATS)
                elif own.any():
                    yield view.shares(bound, span, own)

    def next_prior(self) -> tuple[Floats, Floats]:
        """The next row's prior, and what the biases and the weighted priors add to its score."""
        learned = [part.submodel.class_counts.prior() for part in self.parts]
        if self.weights is None:
            return learned[0], np.zeros_like(learned[0])
        own = self.weights.of(self.places[:, [part.prior_term for part in self.parts]])
        logs = np.log(np.vstack(learned) + 1e-300).clip(-700)
        for at in (at for at, part in enumerate(self.parts) if part.is_reined):
            logs[at] = reined_shares(logs[[at]], learned[at][0], _RECENT_NATS)
        return learned[0], (own @ logs + self.weights.bias)[None]
