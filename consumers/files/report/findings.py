"""What an evaluation's figures mean, in a few sentences."""

from collections.abc import Iterator, Sequence

import numpy as np

from consumers.files.evaluating import Plan
from consumers.watches.drift import Drift
from stream_nb.answers.evaluation import Summary
from stream_nb.records.labels import label_text

_WELL_CALIBRATED = 0.05  # On a few hundred records, chance alone gives about this much error.


def findings(plan: Plan, summary: Summary, drifts: Sequence[Drift] | None) -> Iterator[str]:
    """What stands out: the baselines, calibration, commonest mistake, best threshold and drift."""
    yield _against_baselines(plan, summary)
    if summary.calibration:
        yield _calibration(summary)
    mistakes = np.array(summary.confusion)
    np.fill_diagonal(mistakes, 0)
    if mistakes.any():
        names = list(summary.classes)
        true, predicted = divmod(int(mistakes.argmax()), len(names))
        share = mistakes.max() / summary.classes[names[true]].support
        yield (
            f"The commonest mistake is “{names[true]}” taken for “{names[predicted]}”:"
            f" {mistakes.max():,} records, or {share:.0%} of that class."
        )
    if summary.two_class:
        best = max(summary.two_class.thresholds, key=lambda row: row.f1)
        yield (
            f"Of the thresholds tried for “{label_text(summary.two_class.positive)}”,"
            f" {best.threshold:g} gives the best F1: it catches {best.recall:.0%},"
            f" and {best.precision:.0%} of those flagged are right."
        )
    if drifts:
        yield (
            f"Drift alerts: {len(drifts):,}, the first after {drifts[0].at:,} records."
            " A model with a half-life forgets what no longer holds."
        )
    elif drifts is not None:
        yield "There was no drift alert."


def _against_baselines(plan: Plan, summary: Summary) -> str:
    gain = 100 * (summary.accuracy - summary.majority_baseline)
    verdict = (
        f"The model is right {summary.accuracy:.1%} of the time, {abs(gain):.1f} points"
        f" {'above' if gain >= 0 else 'below'} always naming the commonest class."
    )
    rival = summary.last_label_baseline
    if not (plan.test or plan.split) and rival > max(summary.accuracy, summary.majority_baseline):
        verdict += (
            f" Repeating the last label does better, at {rival:.1%}, so classes come in runs:"
            " try --half-life auto or, if the file is sorted by class, --shuffle."
        )
    return verdict


def _calibration(summary: Summary) -> str:
    off = f"{100 * summary.calibration_error:.1f} points"
    if summary.calibration_error <= _WELL_CALIBRATED:
        return f"Its confidence is close to the truth: {off} off, on average."
    excess = sum((each.confidence - each.accuracy) * each.records for each in summary.calibration)
    return f"Its confidence is {off} off on average, mostly too {'high' if excess > 0 else 'low'}."
