"""The report's charts, as SVG."""

import io
import warnings
from collections.abc import Sequence

import numpy as np

from stream_nb.answers.evaluation import Summary
from stream_nb.errors import MissingExtraError

try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter
except ImportError:
    raise MissingExtraError("--report", "report") from None

MOST_CLASSES_DRAWN = 40  # With more, their names would overlap.
_MOST_CLASSES_NUMBERED = 20  # With more, a count would not fit in its cell.
_LONGEST_NAME = 26  # Longer ones would squeeze the matrix out of its figure.
_BLUE, _PALE, _GREY, _ORANGE = "#1f5fa8", "#9cc0e7", "#6b7280", "#d9730d"


def accuracy_over_time(summary: Summary, drifts: Sequence[int]) -> str:
    """A chart of accuracy along the stream, with the baselines and a mark at each of `drifts`."""
    axes = _axes(10, 3.4)
    periods = summary.over_time
    ends = [period.end for period in periods]
    recent = [period.accuracy for period in periods]
    each = f"each {ends[0]:,} records" if ends[0] > 1 else "each record"
    axes.stairs(recent, [0, *ends], baseline=None, color=_PALE, lw=1.3, label=each)
    axes.plot(ends, [p.accuracy_so_far for p in periods], color=_BLUE, lw=2, label="so far")
    axes.axhline(summary.majority_baseline, color=_GREY, ls="--", lw=1, label="majority baseline")
    axes.axhline(summary.last_label_baseline, color=_GREY, ls=":", label="last-label baseline")
    if drifts:
        top = axes.get_xaxis_transform()
        axes.vlines(drifts, 0, 1, _ORANGE, transform=top, lw=0.6, alpha=0.5)
        axes.plot(drifts, [1] * len(drifts), "v", color=_ORANGE, transform=top, label="drift alert")
        axes.lines[-1].set_clip_on(False)
    axes.set(xlabel="records scored", ylabel="accuracy", xlim=(0, ends[-1]))
    axes.set_ylim(max(axes.get_ylim()[0], -0.01), min(axes.get_ylim()[1], 1.01))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1.03), ncols=5, frameon=False)
    return _svg(axes)


def confusion_matrix(summary: Summary) -> str:
    """A heat map of true against predicted class, for the commonest classes."""
    support = np.array([scores.support for scores in summary.classes.values()])
    drawn = np.sort(np.argsort(-support, kind="stable")[:MOST_CLASSES_DRAWN])
    counts = np.array(summary.confusion)[np.ix_(drawn, drawn)]
    shares = counts / np.maximum(support[drawn, None], 1)
    every_name = list(summary.classes)
    names = [_shortened(every_name[i]) for i in drawn]

    side = 4.8 if len(names) <= 10 else 10
    axes = _axes(side, side * 0.92)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=1)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    middles = np.arange(len(names)) + 0.5
    angle, anchor = (45, "right") if sum(map(len, names)) > 7 * side else (0, "center")
    axes.set_xticks(middles, names, parse_math=False, rotation=angle, ha=anchor)
    axes.set_yticks(middles, names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true", ylim=(len(names), 0))
    if len(names) <= _MOST_CLASSES_NUMBERED:
        for row, column in np.argwhere(counts):
            axes.annotate(
                f"{counts[row, column]:,}",
                (column + 0.5, row + 0.5),
                ha="center",
                va="center",
                fontsize=11 if len(names) <= 4 else 8,
                color="white" if shares[row, column] > 0.55 else "black",
            )
    return _svg(axes)


def calibration_curve(summary: Summary) -> str:
    """A reliability diagram: the share that was right at each level of confidence."""
    axes = _axes(4.8, 4.4)
    bins = summary.calibration
    confidence, accuracy = [b.confidence for b in bins], [b.accuracy for b in bins]
    axes.plot([0, 1], [0, 1], color=_GREY, ls="--", lw=1)
    axes.plot(confidence, accuracy, color=_PALE)
    areas = [8 + 400 * b.records / summary.records for b in bins]
    axes.scatter(confidence, accuracy, areas, color=_BLUE, zorder=3, clip_on=False)
    axes.set(xlabel="confidence", ylabel="share that was right", xlim=(0, 1), ylim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _svg(axes)


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def _axes(width: float, height: float) -> Axes:
    axes = Figure((width, height), layout="constrained").add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color("#c3c9d2")
    axes.tick_params(color="#c3c9d2")
    return axes


def _svg(axes: Axes) -> str:
    figure = axes.get_figure(root=True)
    assert figure
    text = io.StringIO()
    # Text stays text, for the browser to draw in scripts that matplotlib's own font lacks.
    style = matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "stream-nb"})
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]
