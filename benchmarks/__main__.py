"""Runs the benchmarks, keeps their figures in docs/performance.json, and redraws the page."""

from importlib import import_module
from pathlib import Path

import click
import msgspec

from benchmarks import chart
from benchmarks.results import Row, markdown, show

_DOCS = Path(__file__).parents[1] / "docs"
_PARTS = (
    "kafka.throughput", "kafka.latency", "batches", "rows", "files", "processes",
    "kafka.endurance", "kafka.side_paths", "growth",
)  # fmt: skip
_CHARTED = {
    "Topic to topic, beside confluent-kafka, orjson and scikit-learn",
    "Predict, then learn, in batches of 1,000",
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(_PARTS))
@click.option("--repeats", default=3)
def main(parts: tuple[str, ...], repeats: int) -> None:
    """Run these PARTS, or all of them."""
    for part in parts or _PARTS:
        rows = import_module(f"benchmarks.{part}").run(repeats)
        show(rows)
