"""The default model's answers beside its targets, an earlier release and the online peers.

python -m benchmarks.quality [--earlier PYTHON] [--no-peers]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.quality_peers import PEERS, figures_of
from benchmarks.quality_tasks import HOLD_OUTS, TABLES, WITH_OPTIONS, Figures, class_shares_loss
from benchmarks.results import table

_TASKS = Path(__file__).with_name("quality_tasks.py")
_MEAN_ACCURACY, _MEAN_LOG_LOSS, _CALIBRATION_ERROR = 0.875, 0.30, 0.05
_BEHIND_A_PEER = 0.01
_FOLLOWS_LABELS = "elec2"  # Its peers win by following the last labels, as "auto" does.


def markdown(earlier: str | None = None, peers: bool = True) -> str:
    """A row for each data set. `earlier` is a Python that has another release installed."""
    ours, before = _measured(sys.executable), _measured(earlier) if earlier else {}
    head = "Data", "Accuracy", "Log loss", "Calibration error", "µs a record", "Earlier release"
    lines = [(*head, "Best peer", "Class shares", "Target")]

    def line(name: str, own: Figures, is_met: bool, target: str, *rest: str) -> tuple[str, ...]:
        is_met &= own.calibration_error <= _CALIBRATION_ERROR
        figures = *(f"{figure:.3f}" for figure in own[:3]), f"{own.microseconds:.1f}"
        verdict = f"{target}: {'met' if is_met else '**missed**'}"
        return name, *figures, _pair(before.get(name)), *(rest or ("", "")), verdict

    for name in TABLES:
        theirs = {peer: figures_of(peer, name) for peer in PEERS if peers}
        best = max(theirs, key=lambda peer: theirs[peer].accuracy, default=None)
        least = theirs[best].accuracy - _BEHIND_A_PEER if best and name != _FOLLOWS_LABELS else 0
        own, shares = ours[name], class_shares_loss(name)
        is_met = own.accuracy >= least and own.log_loss < shares
        target = f"{f'{least:.3f}' if least else 'any'} / {shares:.3f}"
        peer = f"{_pair(theirs[best])}, {best}" if best else ""
        lines.append(line(name, own, is_met, target, peer, f"{shares:.3f}"))
    for figures in filter(None, (ours, before)):
        figures["Mean"] = Figures(*map(mean, zip(*map(figures.get, TABLES), strict=True)))
    is_met = ours["Mean"].accuracy >= _MEAN_ACCURACY and ours["Mean"].log_loss <= _MEAN_LOG_LOSS
    lines.append(line("Mean", ours["Mean"], is_met, f"{_MEAN_ACCURACY} / {_MEAN_LOG_LOSS:.3f}"))
    for name, task in (HOLD_OUTS | WITH_OPTIONS).items():
        lines.append(line(name, ours[name], ours[name].accuracy >= task.least, f"{task.least:.3f}"))
    return table(lines)


def _pair(figures: Figures | None) -> str:
    return f"{figures.accuracy:.3f} / {figures.log_loss:.3f}" if figures else ""


def _measured(python: str) -> dict[str, Any]:
    found = json.loads(subprocess.check_output([python, "-P", _TASKS]))
    return {name: Figures(*own) for name, own in found.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.quality", description=__doc__)
    parser.add_argument("--earlier", metavar="PYTHON", help="one with another release installed")
    parser.add_argument("--no-peers", dest="peers", action="store_false", help="they take minutes")
    print(markdown(**vars(parser.parse_args())))
