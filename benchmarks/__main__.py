"""Runs every benchmark, prints the tables of docs/performance.md, and redraws its chart."""

from pathlib import Path

from benchmarks import accuracy, batches, chart, files, growth, processes, quality, rows
from benchmarks.kafka import endurance, latency, side_paths, throughput
from benchmarks.results import show

_REPEATS = 3

measured = throughput.run(_REPEATS, held_aside=True)
show(measured)
for part in (latency, batches, rows, files, processes, endurance, side_paths, growth):
    show(own := part.run(_REPEATS))
    measured += own
print(quality.markdown())
print(accuracy.markdown())
chart.draw(measured, Path(__file__).parents[1] / "docs" / "speed.svg")
