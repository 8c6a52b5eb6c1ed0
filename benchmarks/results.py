"""What a benchmark reports, and how it is shown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Row:
    """One measurement, repeated. With a peer, its runs were interleaved with ours."""

    group: str  # The table that it belongs to.
    name: str
    unit: str  # One that ends in "/s" is a rate, where more is better. Otherwise less is.
    ours: Sequence[float]
    peer: str = ""
    theirs: Sequence[float] = ()
    target: float | None = None  # The least ratio or, with no peer, the worst figure allowed.

    @property
    def is_rate(self) -> bool:
        return self.unit.endswith("/s")

    @property
    def ratio(self) -> float:
        """How many times better than the peer."""
        ratio = median(self.ours) / median(self.theirs)
        return ratio if self.is_rate else 1 / ratio

    @property
    def is_miss(self) -> bool:
        if self.target is None:
            return False
        if self.theirs:
            return self.ratio < self.target
        return (median(self.ours) < self.target) == self.is_rate


def markdown(rows: Iterable[Row]) -> str:
    """A table for each group: medians, with half the range of the runs as a share of them."""
    groups: dict[str, list[str]] = {}
    for row in rows:
        target = "" if row.target is None else f"{row.target:g}{'×' if row.theirs else ''}"
        cells = (
            row.name,
            f"{_figure(row.ours)} {row.unit}",
            row.peer,
            _figure(row.theirs) if row.theirs else "",
            f"{_rounded(row.ratio)}×" if row.theirs else "",
            f"{target} **missed**" if row.is_miss else target,
        )
        groups.setdefault(row.group, []).append(f"| {' | '.join(cells)} |")
    head = "| | stream-nb | Beside | Its figure | Ratio | Target |\n|---|--:|---|--:|--:|---|"
    return "\n\n".join("\n".join((f"### {g}\n", head, *lines)) for g, lines in groups.items())


def show(rows: Iterable[Row]) -> None:
    print(markdown(rows), flush=True)


def _figure(runs: Sequence[float]) -> str:
    middle = median(runs)
    spread = f" ±{(max(runs) - min(runs)) / 2 / middle:.0%}" if len(runs) > 1 and middle else ""
    return _rounded(middle) + spread


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
