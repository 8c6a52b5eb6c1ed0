"""Numbers as spreadsheets write them, with either decimal mark and with thousands grouped."""

import polars as pl

# 1,234 is a thousand and more in London, and little over one in Berlin.
_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def _written_with(mark: str) -> str:
    group = "[, '\u2019]" if mark == "." else "[. '\u2019]"
    whole = rf"(\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    return rf"^[+-]?{whole}([{mark}]\d*)?([eE][+-]?\d+)?$"


def decimal_mark(cells: pl.Series) -> str | None:
    """The mark that most of these cells prove, or None if none of them proves either."""
    telling = cells.filter(~cells.str.contains(_EITHER_WAY) & cells.str.contains(r"[.,]\d"))
    points, commas = (telling.str.contains(_written_with(mark)).sum() for mark in ".,")
    return "," if commas > points else "." if points else None


def is_ambiguous(cells: pl.Series) -> pl.Series:
    """Which cells cannot be read until the decimal mark is known."""
    return cells.str.contains(",", literal=True) & cells.str.contains(_EITHER_WAY)


def to_numbers(cells: pl.Series, mark: str | None) -> pl.Series:
    """Each cell as a number, or null. With no mark, a point is tried before a comma."""
    numbers = cells.cast(pl.Float64, strict=False)
    odd = numbers.is_null() & cells.is_not_null()
    if mark == ",":
        odd |= cells.str.contains(".", literal=True).fill_null(False)
    if not odd.any():
        return numbers
    text = cells.filter(odd).str.normalize("NFKC").str.replace("\u2212", "-", literal=True)
    readings = [_read(text, each) for each in mark or ".,"]
    return numbers.scatter(odd.arg_true(), pl.select(pl.coalesce(readings)).to_series())


def _read(text: pl.Series, mark: str) -> pl.Expr:
    plain = text.str.replace_all(rf"[^\d{mark}eE+-]", "").str.replace(",", ".", literal=True)
    return pl.when(text.str.contains(_written_with(mark))).then(
        plain.cast(pl.Float64, strict=False)
    )
