"""Measures of a classifier, gathered a batch at a time in constant memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_nb.answers.class_quality import ClassQuality, ClassTallies
from stream_nb.errors import InputError
from stream_nb.kernels.arrays import Flags, Floats, Ints, enlarged
from stream_nb.records.labels import UNLABELLED, Label, Labels, label_text

CALIBRATION_BINS = 15  # As in Guo and others (2017), so that calibration errors compare.
# Closer together at the ends, where the threshold for a rare or costly class lies.
THRESHOLDS = (0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)  # Where scikit-learn's log loss clips.
_MOST_PERIODS = 128  # Enough points for a chart. Even, as periods merge in pairs.
# Scores are ranked by the arcsinh of their log-odds, which stays fine near 0, 1/2 and 1 alike.
_RANKS = 2**16  # Few scores share a rank, and the counts take only 2 MiB.
_RANK_SPAN = 7.5  # The arcsinh of 904, past the log-odds of any float64.


@dataclass(frozen=True)
class ClassScores:
    """Precision, recall and F1 of a class, or their average. `support` counts true records."""

    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True)
class Threshold:
    """What comes of choosing the positive class from this probability up."""

    threshold: float
    flagged: int
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class CalibrationBin:
    """Records of like confidence: their mean confidence, and the share that was right."""

    confidence: float
    accuracy: float
    records: int


@dataclass(frozen=True)
class Period:
    """The accuracy of one stretch of the stream, and of everything up to its end."""

    end: int  # The number of records scored when it ended.
    accuracy: float
    accuracy_so_far: float


@dataclass(frozen=True)
class TwoClassScores:
    """How well the positive class of two is ranked, and what each threshold would give."""

    positive: Label
    average_precision: float
    thresholds: list[Threshold]


@dataclass(frozen=True)
class Summary:
    """Every measure of an evaluation, as `evaluate --json` prints them."""

    records: int
    unanswered: int
    accuracy: float
    log_loss: float
    calibration_error: float
    majority_baseline: float
    last_label_baseline: float
    classes: dict[str, ClassScores]
    class_quality: dict[str, ClassQuality]
    macro_average: ClassScores
    weighted_average: ClassScores
    confusion: list[list[int]]  # [true][predicted], in the order of `classes`.
    calibration: list[CalibrationBin]
    over_time: list[Period]
    two_class: TwoClassScores | None


class Evaluation:
    """Scores predictions against labels. Classes may first appear at any time.

    A record with no prediction counts as wrong. With a `label_delay`, the last-label baseline
    has to wait as long for its label as the model did.

    >>> evaluation = Evaluation()
    >>> evaluation.add(["a", "b"], ["a", "a"], np.array([[0.9, 0.1], [0.6, 0.4]]), ["a", "b"])
    array([ True, False])
    >>> evaluation.summary().accuracy
    0.5
    """

    def __init__(self, label_delay: int = 0) -> None:
        self.records = 0
        self._labels = Labels()
        self._confusion = np.zeros((0, 1), np.int64)  # Column 0 is for no prediction.
        self._loss = 0.0
        self._calibration = np.zeros((3, CALIBRATION_BINS))  # Records, confidence, hits.
        self._tallies = ClassTallies()
        self._lag = label_delay + 1
        self._recent = np.zeros(0, np.int64)
        self._repeats = 0
        self._period = 1
        self._period_hits = np.zeros(_MOST_PERIODS)
        # For each of the first two classes as the positive one: [is positive][rank or threshold].
        self._ranks = np.zeros((2, 2, _RANKS), np.int64)
        self._passed = np.zeros((2, 2, len(THRESHOLDS) + 1), np.int64)

    def add(
        self,
        labels: Sequence[Any],
        predictions: Sequence[Any],
        probabilities: Floats,
        classes: Sequence[Label],
    ) -> Flags:
        """Take a batch, and tell which of its labelled records were predicted rightly.

        `probabilities` has shape (records, classes). Unlabelled records are left out.
        """
        return self._add(self._numbers(labels), self._numbers(predictions), probabilities, classes)

    def add_positions(
        self, labels: Ints, predictions: Ints, probabilities: Floats, classes: Sequence[Label]
    ) -> Flags:
        """Take a batch as `add` does, but quicker, with each class as a position in `classes`.

        A negative position is no label, or no prediction.
        """
        numbers = np.append(self._numbers(classes), UNLABELLED)
        truth, predicted = (numbers[np.maximum(each, -1)] for each in (labels, predictions))
        return self._add(truth, predicted, probabilities, classes)

    def _add(
        self, truth: Ints, predicted: Ints, probabilities: Floats, classes: Sequence[Label]
    ) -> Flags:
        if not (labelled := truth != UNLABELLED).all():
            truth, predicted, probabilities = (
                a[labelled] for a in (truth, predicted, probabilities)
            )
        is_right: Flags = truth == predicted
        if not len(truth):
            return is_right
        columns = self._numbers(classes)
        count = len(self._labels)
        # A class's values lie together, since numpy is slow to reduce many short rows.
        chances = np.zeros((len(truth), max(count, 2)), order="F")
        chances[:, columns] = probabilities

        self._confusion = enlarged(self._confusion, count, count + 1)
        np.add.at(self._confusion.ravel(), truth * (count + 1) + predicted + 1, 1)
        own = chances[np.arange(len(truth)), truth]
        self._loss -= np.log(np.maximum(own, _LEAST_PROBABILITY)).sum()
        self._add_calibration(chances, own)
        self._tallies.add(chances, truth)
        self._add_repeats(truth)
        self._add_periods(is_right)
        if count <= 2:
            self._add_ranks(chances, truth)
        self.records += len(truth)
        return is_right

    def _numbers(self, labels: Sequence[Any]) -> Ints:
        refused: dict[int, str] = {}
        numbers, new = self._labels.encode(labels, refused, is_declared=bool)
        if refused:
            raise InputError(refused[min(refused)])
        self._labels.add(new)
        return numbers

    def _add_calibration(self, chances: Floats, own: Floats) -> None:
        """Bin by the likeliest class's probability (Guo and others, 2017), whatever was chosen."""
        confidence = chances.max(axis=1)
        # Where classes tie for first place, each has an equal share of the guess.
        shares = (own == confidence) / (chances == confidence[:, None]).sum(axis=1)
        bins = np.minimum(np.ceil(confidence * CALIBRATION_BINS), CALIBRATION_BINS).astype(np.int64)
        for total, weights in zip(self._calibration, (None, confidence, shares), strict=True):
            total += np.bincount(bins, weights, CALIBRATION_BINS + 1)[1:]  # Bin 0 has no answer.

    def _add_repeats(self, truth: Ints) -> None:
        labels = np.concatenate([self._recent, truth])
        self._repeats += int((labels[self._lag :] == labels[: -self._lag]).sum())
        self._recent = labels[-self._lag :]

    def _add_periods(self, hits: Flags) -> None:
        end = self.records + len(hits)
        while end > self._period * _MOST_PERIODS:
            self._period *= 2
            self._period_hits = enlarged(self._period_hits.reshape(-1, 2).sum(1), _MOST_PERIODS)
        periods = np.arange(self.records, end) // self._period
        self._period_hits += np.bincount(periods, hits, _MOST_PERIODS)

    def _add_ranks(self, chances: Floats, truth: Ints) -> None:
        logs = np.log(np.maximum(chances, np.finfo(np.float64).smallest_subnormal))
        for positive in (0, 1):
            own = chances[:, positive]
            scaled = np.arcsinh(logs[:, positive] - logs[:, 1 - positive]) / _RANK_SPAN
            ranks = np.where(own > 0, (scaled + 1) * (_RANKS / 2), 0).astype(np.int64)
            is_positive = (truth == positive).astype(np.int64)
            np.add.at(self._ranks[positive], (is_positive, ranks), 1)
            passed = np.searchsorted(THRESHOLDS, own, side="right")
            np.add.at(self._passed[positive], (is_positive, passed), 1)

    def summary(self, positive: Label | None = None) -> Summary:
        """The measures so far. Of two classes, the rarer is the positive one unless told."""
        if not self.records:
            raise InputError("there is no labelled record to evaluate")
        values = self._labels.values
        answered = enlarged(self._confusion, len(values), len(values) + 1)[:, 1:]
        support = enlarged(self._confusion.sum(axis=1), len(values))
        order = [i for i in self._labels.in_order() if support[i] or answered[:, i].any()]
        confusion = answered[np.ix_(order, order)]
        scores = np.array(_scores(confusion.diagonal(), confusion.sum(axis=0), support[order]))
        counts, confidence, hits = self._calibration
        return Summary(
            records=self.records,
            unanswered=int(self._confusion[:, 0].sum()),
            accuracy=float(confusion.trace() / self.records),
            log_loss=float(self._loss / self.records),
            calibration_error=float(np.abs(confidence - hits).sum() / max(counts.sum(), 1)),
            majority_baseline=float(support.max() / self.records),
            last_label_baseline=self._repeats / self.records,
            classes={
                label_text(values[i]): _class_scores(row, support[i])
                for i, row in zip(order, scores.T, strict=True)
            },
            class_quality={label_text(values[i]): self._tallies.quality(i) for i in order},
            macro_average=_class_scores(scores.mean(axis=1), self.records),
            weighted_average=_class_scores(scores @ support[order] / self.records, self.records),
            confusion=confusion.tolist(),
            calibration=[
                CalibrationBin(total / count, right / count, int(count))
                for count, total, right in self._calibration.T.tolist()
                if count
            ],
            over_time=self._periods(),
            two_class=self._two_class(positive, support) if len(values) == 2 else None,
        )

    def _periods(self) -> list[Period]:
        starts = np.arange(0, self.records, self._period)
        ends = np.minimum(starts + self._period, self.records)
        hits = self._period_hits[: len(starts)]
        columns = (ends, hits / (ends - starts), hits.cumsum() / ends)
        return list(map(Period, *(column.tolist() for column in columns), strict=True))

    def _two_class(self, label: Label | None, support: Ints) -> TwoClassScores:
        values = self._labels.values
        rarer = min(reversed(self._labels.in_order()), key=lambda i: support[i] or np.inf)
        positive = rarer if label is None else self._labels.find(label)
        if positive is None or positive == UNLABELLED:
            raise InputError(f"the positive class must be one of {values}, not {label!r}")
        total = support[positive]

        false, true = self._ranks[positive, :, ::-1].cumsum(axis=1)
        precision, recall, _ = _scores(true, true + false, total)
        average_precision = float(np.diff(recall, prepend=0) @ precision)

        false, true = self._passed[positive, :, ::-1].cumsum(axis=1)[:, -2::-1]
        columns = (true + false, *_scores(true, true + false, total))
        thresholds = list(
            map(Threshold, THRESHOLDS, *(column.tolist() for column in columns), strict=True)
        )
        return TwoClassScores(values[positive], average_precision, thresholds)


def _scores(right: Ints, chosen: Ints, support: Ints) -> tuple[Floats, Floats, Floats]:
    """Precision, recall and F1, each 0 where it is undefined."""
    return (
        right / np.maximum(chosen, 1),
        right / np.maximum(support, 1),
        2 * right / np.maximum(chosen + support, 1),
    )


def _class_scores(scores: Floats, support: int) -> ClassScores:
    precision, recall, f1 = scores.tolist()
    return ClassScores(precision, recall, f1, int(support))
