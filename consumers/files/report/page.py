"""An evaluation as one HTML page that needs no other file and no network."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from pathlib import Path

from consumers.files.evaluating import Plan
from consumers.files.readers.source import source_name
from consumers.files.report import charts, summary_tables
from consumers.files.report.findings import findings
from consumers.files.report.summary_tables import TextTable
from consumers.watches.drift import Drift
from stream_nb.answers.evaluation import Summary
from stream_nb.kinds import Kind
from stream_nb.model import Model
from stream_nb.records.labels import label_text
from stream_nb.wording import abridged

_FEW_CLASSES = 10  # With more, the confusion matrix and the table of classes take the full width.
_MOST_FIELDS_NAMED = 12  # A few lines of a table that takes half the width.
_MOST_ALERTS_LISTED = 15  # As many rows as the table of thresholds beside it.


def report_page(plan: Plan, summary: Summary, model: Model, drifts: Sequence[Drift] | None) -> str:
    """The report's HTML. `drifts` is None if drift was not watched for."""
    title = escape(Path(source_name(plan.file)).name)
    overall = summary_tables.overall(summary)
    figures = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in overall.rows)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}: stream-nb evaluation</title>
<style>{files(__package__).joinpath("report.css").read_text("utf-8")}</style>
</head>
<body>
<h1>{title}</h1>
<p>{escape(str(plan))}. {overall.title}.</p>
<dl>{figures}</dl>
<main>
{"".join(_sections(plan, summary, model, drifts))}</main>
</body>
</html>
"""


def _sections(
    plan: Plan, summary: Summary, model: Model, drifts: Sequence[Drift] | None
) -> list[str]:
    points = "".join(f"<li>{escape(point)}</li>" for point in findings(plan, summary, drifts))
    over_time = charts.accuracy_over_time(summary, [drift.at for drift in drifts or ()])
    many = "wide" if len(summary.classes) > _FEW_CLASSES else ""
    colours = "Colour is the share of each true class."
    if len(summary.classes) > charts.MOST_CLASSES_DRAWN:
        colours += f" Only the {charts.MOST_CLASSES_DRAWN} commonest classes are drawn."
    curve = "Below the line is overconfident. A dot's area is its records."
    halves = [
        _section("Confusion matrix", charts.confusion_matrix(summary), many, colours),
        _section("Calibration", charts.calibration_curve(summary), "", curve),
        _table(summary_tables.by_class(summary), many),
        _table(summary_tables.class_quality(summary), many),
        _table(_model_table(model), "prose"),
    ]
    if many:
        halves[1], halves[2] = halves[2], halves[1]
    extras = list(filter(None, [summary_tables.thresholds(summary), _drift_table(drifts or ())]))
    return [
        _section("What stands out", f"<ul>{points}</ul>", "wide"),
        _section("Accuracy over time", over_time, "wide"),
        *halves,
        *(_table(table, "" if len(extras) > 1 else "wide") for table in extras),
        _section(
            "Most telling features",
            _features(model),
            "wide",
            "What most sets each class apart in the final model, in nats of evidence.",
        ),
    ]


def _section(title: str, body: str, style: str, note: str = "") -> str:
    paragraph = f"<p>{note}</p>" if note else ""
    return f'<section class="{style}"><h2>{escape(title)}</h2>{paragraph}{body}</section>\n'


def _table(table: TextTable, style: str) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    header = row("th", table.header) if table.header else ""
    rows = "".join(row("td", cells) for cells in table.rows)
    return _section(table.title, f"<table>{header}{rows}</table>", style)


def _model_table(model: Model) -> TextTable:
    fields = defaultdict(list)
    for name, kind in model.kinds.items():
        fields[kind].append(name)
    rows = [["learned", f"{model.records:,} records"]]
    rows += [["preset", model.options.preset]] if model.options.preset else []
    for kind, names in fields.items():
        rows.append([f"{kind} fields", abridged(names, _MOST_FIELDS_NAMED)])
    for name, setting in model.tuning.items():
        rows.append([f"weight of {name}", setting])
    return TextTable("The model", [], rows)


def _drift_table(drifts: Sequence[Drift]) -> TextTable | None:
    rows = [
        [f"{drift.at:,}", f"{drift.error_before:.1%}", f"{drift.error_after:.1%}"]
        for drift in drifts[:_MOST_ALERTS_LISTED]
    ]
    title = "Drift alerts" + (f" (the first {len(rows)})" if len(rows) < len(drifts) else "")
    return TextTable(title, ["at record", "errors before", "errors after"], rows) if rows else None


def _features(model: Model) -> str:
    used = [name for name, kind in model.kinds.items() if kind != Kind.IGNORED]
    prefix = f"{used[0]}=" if len(used) == 1 else ""  # With one field, its name says nothing.
    cards = []
    for label, features in model.telling_features().items():
        strongest = max((abs(strength) for _, strength in features), default=0) or 1
        items = "".join(
            f'<li style="--bar:{abs(strength) / strongest:.0%}">'
            f"<bdi>{escape(name.removeprefix(prefix))}</bdi><span>{strength:.3f}</span></li>"
            for name, strength in features
        )
        cards.append(f"<div><h3>{escape(label_text(label))}</h3><ol>{items}</ol></div>\n")
    return f'<div class="features">{"".join(cards)}</div>'
