"""The chart on the performance page."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.results import Row

_GROUPS = (
    "Topic to topic, beside confluent-kafka, orjson and scikit-learn",
    "Predict, then learn, in batches of 1,000",
)


def draw(measured: Sequence[Row], path: Path) -> None:
    """A panel for each main group, with a bar for each row's ratio. A miss is orange."""
    groups = {group: [row for row in measured if row.group == group] for group in _GROUPS}
    sizes = [len(rows) + 1 for rows in groups.values()]
    figure = Figure(figsize=(8, 0.24 * sum(sizes) + 0.5 * len(sizes)), layout="constrained")
    panels = figure.subplots(len(groups), height_ratios=sizes, squeeze=False)[:, 0]
    for axes, (title, rows) in zip(panels, groups.items(), strict=True):
        colours = ["#d08c3c" if row.is_miss else "#2f6f9f" for row in rows]
        bars = axes.barh([row.name for row in rows], [row.ratio for row in rows], color=colours)
        axes.bar_label(bars, fmt="%.2f×", padding=3, fontsize=8)
        axes.axvline(1, color="#444", linewidth=0.8)
        axes.set_title(title, loc="left", fontsize=10)
        axes.tick_params(labelsize=8, length=0, labelbottom=False)
        axes.spines[:].set_visible(False)
        axes.margins(x=0.08, y=0.01)
        axes.invert_yaxis()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(
            path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else {}
        )
