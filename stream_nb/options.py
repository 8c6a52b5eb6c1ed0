"""The options that shape a model. They are stored with it."""

import math
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal, Self

import msgspec

from stream_nb.errors import OptionError
from stream_nb.kinds import DECLARABLE, PRESETS, Kind
from stream_nb.wording import escaped, shown

DEFAULT_MAX_MEMORY = 2**30  # Room for a million words, and within a small container's limit.
LEAST_ALPHA = 1e-10  # With none at all, one unseen word would rule out every class.

_LEAST_FORCED_ALPHA = 1e-100  # Stands for 0. The largest count divided by it is still finite.
_RECENT = (512.0, 8.0, 1.0)  # Half-lives under "auto": for a new regime, a burst, and the last few.
_LEAST_MEMORY = 2**16  # Below it, a model's empty tables would not fit.
_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in {"": 1024, "ib": 1024, "b": 1000}.items()
}


def _quantity(text: str, units: dict[str, Any], example: str) -> float:
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]*)\s*", text.lower())
    if not found or found[2] not in units:
        raise OptionError(f"expected {example}, but got {text!r}")
    return float(float(found[1]) * units[found[2]])


def seconds(duration: str) -> float:
    """The length of a duration that is written with its unit.

    >>> seconds("6h")
    21600.0
    """
    return _quantity(duration, _SECONDS, 'a duration such as "90s", "30m", "6h" or "7d"')


def byte_count(size: str) -> int:
    """The bytes in a size that is written with its unit.

    >>> byte_count("1.5 KiB")
    1536
    """
    return int(_quantity(size, _BYTES, 'a size such as "500MB" or "2GiB"'))


class Options(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True):
    """See `NaiveBayes` for their meaning. The last five belong to the presets."""

    preset: str | None = None
    numeric: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    binary: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    correlated: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    word_pairs: bool = False
    smoothing: float | Literal["auto"] = "auto"
    calibrate: bool = True
    half_life: float | str | None = None
    time: str | None = None
    max_memory: int = DEFAULT_MAX_MEMORY
    prior: tuple[float, ...] | Literal["learned", "uniform"] = "learned"
    binarize: float = 0.0
    norm: bool = False
    min_categories: tuple[int, ...] = ()
    force_alpha: bool = False  # True only for an alpha under 1e-10 that is to be used as given.

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Check options as a user writes them: a lone name for a list, a size with its unit."""
        plain = {name: _plain(value) for name, value in given.items()}
        for kind in plain.keys() & {*DECLARABLE, "ignore"}:
            names = plain[kind] if plain[kind] is not None else []
            plain[kind] = sorted(set(map(str, names if isinstance(names, list) else [names])))
        if isinstance(size := plain.get("max_memory"), str | float):
            plain["max_memory"] = byte_count(size) if isinstance(size, str) else int(size)
        if isinstance(span := plain.get("half_life"), str) and span.replace(".", "", 1).isdigit():
            plain["half_life"] = float(span)
        try:
            return msgspec.convert(plain, cls)
        except msgspec.ValidationError as error:
            raise OptionError(str(error).replace("`$.", "`")) from None

    def __post_init__(self) -> None:
        if self.preset is not None and self.preset not in PRESETS:
            raise OptionError(f"preset must be one of {', '.join(PRESETS)}, not {self.preset!r}")
        if self.smoothing != "auto" and not 0 <= self.smoothing <= 1e15:
            raise OptionError(f"smoothing must be from 0 to 1e15, not {self.smoothing}")
        if self.half_life not in (None, "auto") and not 1e-3 <= self.half_lives[0] < math.inf:
            raise OptionError(f"half_life must be positive, not {self.half_life}")
        if self.time is not None and not self.ages_by_time:
            raise OptionError('time needs a half_life that is a duration, such as "6h"')
        if math.isnan(self.binarize):
            raise OptionError("binarize must be a number, not nan")
        if self.max_memory < _LEAST_MEMORY:
            raise OptionError(f"max_memory must be at least 64 KiB, not {self.max_memory} bytes")
        if isinstance(self.prior, tuple) and not (
            min(self.prior, default=-1) >= 0 and math.isclose(sum(self.prior), 1, rel_tol=1e-5)
        ):
            raise OptionError(f"priors must not be negative and must sum to 1: {self.prior}")
        names = [name for kind in DECLARABLE for name in getattr(self, kind)]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise OptionError(f"field {shown(twice[0])} is declared with two kinds")

    @cached_property
    def declarations(self) -> list[tuple[str, Kind]]:
        """Each name or glob that is given a kind, the most specific first."""
        declared = [(pattern, kind) for kind in DECLARABLE for pattern in getattr(self, kind)]
        return sorted(declared, key=lambda own: -len(own[0].replace("*", "")))

    def kind_of(self, name: str) -> Kind | None:
        """The kind that is declared for a field, or for an object that it is in."""
        for pattern, kind in self.declarations:
            if covers(pattern, name):
                return kind
        if name == self.time or any(covers(pattern, name) for pattern in self.ignore):
            return Kind.IGNORED
        return None

    @property
    def ages_by_time(self) -> bool:
        """Whether the half-life is a duration, and not a number of records."""
        return isinstance(self.half_life, str) and self.half_life != "auto"

    @property
    def text_layers(self) -> int:
        """Text is counted raw and, unless α is fixed, damped too."""
        return 2 if self.smoothing == "auto" else 1

    @property
    def half_lives(self) -> tuple[float, ...]:
        """One for each set of statistics that the model keeps, in records or in seconds."""
        if self.half_life is None:
            return (math.inf,)
        if self.half_life == "auto":
            return (math.inf, *_RECENT)
        return (seconds(self.half_life) if isinstance(self.half_life, str) else self.half_life,)

    def differences(self, other: Options) -> list[str]:
        """Each option that differs, in words. Degrees of next to no smoothing do not count."""
        mine, theirs = self._compared(), other._compared()
        return [
            f"{name} is {_worded(mine[name])}, not {_worded(theirs[name])}"
            for name in mine
            if mine[name] != theirs[name]
        ]

    def _compared(self) -> dict[str, Any]:
        options = msgspec.structs.asdict(self) | {"force_alpha": False}
        if self.preset not in (None, "gaussian"):
            options["smoothing"] = max(options["smoothing"], LEAST_ALPHA)
        return options | {"prior": "uniform"} if self.preset == "complement" else options

    @property
    def alpha(self) -> float:
        """What is added to each count, in plain Naive Bayes."""
        least = _LEAST_FORCED_ALPHA if self.force_alpha else LEAST_ALPHA
        return 1.0 if self.smoothing == "auto" else max(self.smoothing, least)


def covers(pattern: str, name: str) -> bool:
    """Whether a name or glob stands for this field, or for an object that it is in."""
    return name == pattern or name.startswith(f"{pattern}.") or fnmatchcase(name, pattern)


def _worded(value: Any) -> str:
    if value is None or value == ():
        return "unset"
    return escaped(",".join(map(str, value)) if isinstance(value, tuple) else str(value))


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return value
