"""An evaluation as one HTML page that needs no other file and no network."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

from consumers.drift import Drift
from consumers.files import charts, summary_tables
from consumers.files.evaluating import Plan
from consumers.files.source import source_name
from consumers.files.summary_tables import TextTable
from stream_nb.evaluation import Summary, label_text
from stream_nb.model import Model

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2937; background: #fff;
       max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 1.6rem }
h2 { margin: 2rem 0 0; font-size: 1.15rem }
h3 { margin: 0 0 .3rem; font-size: 1rem }
p { margin: .2rem 0 .8rem; color: #59626f }
svg { width: 100%; height: auto }
dl, .features { display: grid; gap: .8rem; margin: 1rem 0 }
dl { grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)) }
dl div, .features div { border: 1px solid #e2e5ea; border-radius: 6px; padding: .6rem .8rem }
dt { color: #59626f; font-size: .85rem }
dd { margin: 0; font-size: 1.5rem; font-weight: 600 }
.pair { display: grid; gap: 0 2.5rem;
        grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)) }
.wide { grid-column: 1 / -1 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .5rem; border-bottom: 1px solid #e2e5ea; text-align: right }
tr > :first-child { text-align: left }
tr > :not(:first-child) { white-space: nowrap }
.features { grid-template-columns: repeat(auto-fill, minmax(14rem, 1fr)) }
ol { list-style: none; margin: 0; padding: 0; font-size: .9rem }
li { display: flex; justify-content: space-between; gap: .5rem; margin: 2px 0; padding: 0 .3rem;
     background: linear-gradient(to right, #d7e6f7 var(--bar), transparent var(--bar)) }
li span { white-space: nowrap; color: #59626f }
"""


def report_page(plan: Plan, summary: Summary, model: Model, drifts: Sequence[Drift] | None) -> str:
    features = model.telling_features()
    title = Path(source_name(plan.file)).name
    overall = summary_tables.overall(summary)
    figures = "".join(f"<div><dt>{name}</dt><dd>{value}</dd></div>" for name, value in overall.rows)
    tables = (summary_tables.by_class(summary), summary_tables.thresholds(summary))
    confusion_note = "Colour is the share of each true class."
    if len(summary.classes) > charts.MOST_CLASSES_DRAWN:
        confusion_note += f" Only the {charts.MOST_CLASSES_DRAWN} commonest classes are drawn."
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}: stream-nb evaluation</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{escape(title)}</h1>
<p>{escape(str(plan))}. {overall.title}.</p>
<dl>{figures}</dl>
<h2>Accuracy over time</h2>
{charts.accuracy_over_time(summary, [drift.at for drift in drifts or ()])}
<div class="pair">
<section class="{"wide" if len(summary.classes) > 10 else ""}">
<h2>Confusion matrix</h2>
<p>{confusion_note}</p>
{charts.confusion_matrix(summary)}
</section>
<section>
<h2>Calibration</h2>
<p>Below the line is overconfident. A dot's area is its records.</p>
{charts.calibration_curve(summary)}
</section>
{"".join(_table(table) for table in tables if table)}
</div>
<h2>Most telling features</h2>
<p>What most sets each class apart, in the model as it ended.</p>
<div class="features">{"".join(_features(*each) for each in features.items())}</div>
</body>
</html>
"""


def _table(table: TextTable) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>\n"

    rows = row("th", table.header) + "".join(row("td", cells) for cells in table.rows)
    return f"<section><h2>{escape(table.title)}</h2><table>{rows}</table></section>"


def _features(label: Any, features: Sequence[tuple[str, float]]) -> str:
    strongest = max((abs(strength) for _, strength in features), default=0) or 1
    items = "".join(
        f'<li style="--bar:{abs(strength) / strongest:.0%}">'
        f"<bdi>{escape(name)}</bdi><span>{strength:.3g}</span></li>"
        for name, strength in features
    )
    return f"<div><h3>{escape(label_text(label))}</h3><ol>{items}</ol></div>\n"
