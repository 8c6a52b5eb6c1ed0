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
    column: str = ""  # If given, its table shows only ratios, side by side.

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
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.group, []).append(row)
    return "\n\n".join(
        f"### {group}\n\n{table(_ratios(own) if own[0].column else _figures(own))}"
        for group, own in groups.items()
    )


def table(lines: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in lines)
    return "\n".join((head, "|" + "---|" * len(lines[0]), *body))


def _figures(rows: list[Row]) -> list[Sequence[str]]:
    """Medians, with half the range of the runs as a share of them."""
    lines: list[Sequence[str]] = [("", "stream-nb", "Beside", "Its figure", "Ratio", "Target")]
    for row in rows:
        target = "" if row.target is None else f"{row.target:.4g}{'×' if row.theirs else ''}"
        theirs = (_figure(row.theirs), f"{_rounded(row.ratio)}×") if row.theirs else ("", "")
        verdict = f"{target} **missed**" if row.is_miss else target
        lines.append((row.name, f"{_figure(row.ours)} {row.unit}", row.peer, *theirs, verdict))
    return lines


def _ratios(rows: list[Row]) -> list[Sequence[str]]:
    """A miss is in bold."""
    columns = list({row.column: None for row in rows})
    lines: dict[str, dict[str, str]] = {}
    for row in rows:
        cell = f"{_rounded(row.ratio)}×"
        lines.setdefault(row.name, {})[row.column] = f"**{cell}**" if row.is_miss else cell
    body = ((name, *(cells.get(own, "") for own in columns)) for name, cells in lines.items())
    return [("", *columns), *body]


def show(rows: Iterable[Row]) -> None:
    print(markdown(rows), flush=True)


def _figure(runs: Sequence[float]) -> str:
    middle = median(runs)
    spread = f" ±{(max(runs) - min(runs)) / 2 / middle:.0%}" if len(runs) > 1 and middle else ""
    return _rounded(middle) + spread


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
