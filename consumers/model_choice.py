"""The model that a user asks for, and how that squares with one that is already stored."""

import inspect
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import msgspec

from stream_nb.errors import OptionError
from stream_nb.options import Options

if TYPE_CHECKING:
    from stream_nb.model import Model


@dataclass(frozen=True)
class ModelChoice:
    """The options that a user gave for a model.

    `given` has them by their names in Python. Those left out take a stored model's values.
    """

    given: dict[str, Any] = field(default_factory=dict)
    _built: Model | None = None

    @classmethod
    def exactly(cls, model: Model) -> Self:
        """The choice of this very model, with all its options."""
        return cls(msgspec.to_builtins(model.options), model)

    def build(self) -> Model:
        """The model for a run that has no stored one."""
        from stream_nb.models import BY_PRESET

        if self._built is not None:
            return self._built
        given = dict(self.given)
        preset = given.pop("preset", None)
        if preset and "smoothing" in given:
            given["var_smoothing" if preset == "gaussian" else "alpha"] = given.pop("smoothing")
        accepted = inspect.signature(BY_PRESET[preset]).parameters
        if unfit := sorted(given.keys() - accepted.keys()):
            flag = "--" + unfit[0].replace("_", "-")
            raise OptionError(f"{flag} does not go with --preset, which is the textbook model")
        return BY_PRESET[preset](**given)

    def check(self, stored: Model, origin: str) -> None:
        """Raise OptionError if a given option contradicts `stored`, which `origin` names."""
        if differences := stored.options.differences(self._over(stored.options)):
            is_memory = len(differences) == 1 and differences[0].startswith("max_memory")
            start = "a new model from it with --from-model" if is_memory else "a new model"
            raise OptionError(
                f"the options contradict {origin}, in which {'; '.join(differences)};"
                f" leave them out, or start {start}"
            )

    def adopt(self, stored: Model, origin: str) -> Model:
        """`stored`, as the start of a new model. Only its memory may change: it shapes no count."""
        stored = stored.with_max_memory(self._over(stored.options).max_memory)
        self.check(stored, origin)
        return stored

    def _over(self, stored: Options) -> Options:
        return Options.of(**(msgspec.to_builtins(stored) | self.given))
