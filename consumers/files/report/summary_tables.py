"""An evaluation's figures as tables of text, for the terminal and for the report."""

from typing import NamedTuple

from rich.cells import cell_len

from stream_nb.answers.evaluation import Summary
from stream_nb.records.labels import label_text
from stream_nb.wording import escaped


class TextTable(NamedTuple):
    """A titled table of strings. `str` aligns and escapes it for a terminal."""

    title: str
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        rows = [self.header, *self.rows] if self.header else self.rows
        lines = [list(map(escaped, cells)) for cells in rows]
        widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

        def aligned(cells: list[str]) -> str:
            gaps = [" " * (w - cell_len(cell)) for cell, w in zip(cells, widths, strict=True)]
            return "  ".join(
                [cells[0] + gaps[0], *map(str.__add__, gaps[1:], cells[1:], strict=True)]
            )

        return "\n".join([escaped(self.title), *map(aligned, lines)])


def overall(summary: Summary) -> TextTable:
    """The measures of the whole evaluation, with its baselines."""
    measures = {
        "accuracy": summary.accuracy,
        "majority baseline": summary.majority_baseline,
        "last-label baseline": summary.last_label_baseline,
        "log loss": summary.log_loss,
        "calibration error": summary.calibration_error,
    }
    if summary.two_class:
        measures["average precision"] = summary.two_class.average_precision
    title = f"{summary.records:,} records"
    if summary.unanswered:
        title += f" ({summary.unanswered:,} with no prediction, counted as wrong)"
    return TextTable(title, [], [[name, f"{value:.4f}"] for name, value in measures.items()])


def by_class(summary: Summary) -> TextTable:
    """Each class's precision, recall and F1, and their averages."""
    averages = [("macro avg", summary.macro_average), ("weighted avg", summary.weighted_average)]
    rows = [
        [name, f"{s.precision:.4f}", f"{s.recall:.4f}", f"{s.f1:.4f}", f"{s.support:,}"]
        for name, s in (*summary.classes.items(), *averages)
    ]
    return TextTable("By class", ["class", "precision", "recall", "F1", "support"], rows)


def class_quality(summary: Summary) -> TextTable:
    """How each class's probabilities compare with its records."""
    rows = [
        [name, f"{summary.classes[name].support:,}", f"{own.expected:,.1f}",
         f"{own.calibration_error:.4f}", f"{own.average_precision:.4f}"]
        for name, own in summary.class_quality.items()
    ]  # fmt: skip
    header = ["class", "support", "expected", "calibration error", "average precision"]
    return TextTable("Probabilities by class", header, rows)


def thresholds(summary: Summary) -> TextTable | None:
    """What each threshold for the positive class gives. None unless there are two classes."""
    if not summary.two_class:
        return None
    rows = [
        [
            f"{t.threshold:g}",
            f"{t.flagged:,}",
            f"{t.precision:.4f}",
            f"{t.recall:.4f}",
            f"{t.f1:.4f}",
        ]
        for t in summary.two_class.thresholds
    ]
    title = f'Choosing a threshold for "{label_text(summary.two_class.positive)}"'
    return TextTable(title, ["threshold", "flagged", "precision", "recall", "F1"], rows)


def summary_text(summary: Summary) -> str:
    """All the tables, as `evaluate` prints them."""
    tables = (overall(summary), by_class(summary), class_quality(summary), thresholds(summary))
    return "\n\n".join(str(table) for table in tables if table)
