"""`stream-nb inspect`: what a model file holds."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import click

from stream_nb.wording import abridged, escaped

_NAMES_SHOWN = 8  # About a line of a terminal. --json has them all.


@click.command()
@click.argument("model_path", metavar="MODEL", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--features", type=click.IntRange(0), default=5, help="Features to show per class.")
def inspect(model_path: Path, as_json: bool, features: int) -> None:
    """Describe a model file: its classes, fields, weights and most telling features."""
    import msgspec

    from stream_nb.models import load_with_place
    from stream_nb.options import Options
    from stream_nb.records.labels import label_text

    model, place = load_with_place(model_path)
    names = list(map(label_text, model.labels))
    defaults = msgspec.to_builtins(Options())
    telling = model.telling_features(features).values()
    facts = {
        "model": type(model).__name__,
        "records": model.records,
        "bytes": model.nbytes,
        "evicted_words": model.evicted_words,
        "options": {
            k: v for k, v in msgspec.to_builtins(model.options).items() if v != defaults[k]
        },
        "classes": dict(zip(names, model.class_count_.tolist(), strict=True)),
        "fields": model.kinds,
        "tuning": model.tuning,
        "telling_features": dict(zip(names, map(dict, telling), strict=True)),
        "place": place,
    }
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(facts)))
    else:
        click.echo("\n".join(map(escaped, _lines(facts))))


def _lines(facts: dict[str, Any]) -> list[str]:
    by_kind: dict[str, list[str]] = defaultdict(list)
    for name, kind in facts["fields"].items():
        by_kind[kind].append(name or "(an array)")
    total = sum(facts["classes"].values()) or 1
    sections = {
        "Options": {name: str(value) for name, value in facts["options"].items()},
        "Fields": {kind: abridged(names, _NAMES_SHOWN) for kind, names in by_kind.items()},
        "Views that carry the weight": facts["tuning"],
        "Classes": {
            name: f"{weight:>12,.0f} {weight / total:7.1%}  "
            + ", ".join(facts["telling_features"][name])
            for name, weight in facts["classes"].items()
        },
    }
    lines = [
        f"{facts['model']}: {facts['records']:,} records, {facts['bytes'] / 1e6:,.2f} MB in memory"
    ]
    if facts["evicted_words"]:
        lines.append(f"{facts['evicted_words']:,} rare words have been dropped to fit max_memory")
    for title, rows in sections.items():
        if rows:
            width = max(map(len, rows))
            lines += ["", title, *(f"  {key:<{width}}  {value}" for key, value in rows.items())]
    return lines


COMMANDS = [inspect]
