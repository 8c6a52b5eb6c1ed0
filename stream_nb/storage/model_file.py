"""Model files: a model's state, and its place in the input that it learns from."""

from typing import Any

import msgspec

from stream_nb.engine.core import Core
from stream_nb.storage.sealing import sealed, unsealed

type Place = dict[str, Any]  # The program that saves the model decides what it holds.


def dumps(core: Core, place: Place | None = None) -> bytes:
    """The bytes of a model file."""
    return sealed({"model": core.dump(), "place": place})


def loads(data: bytes, origin: str) -> tuple[Core, Place | None]:
    """What a model file holds. `origin` names the data in an error."""
    with unsealed(data, origin) as content:
        return Core.restore(content["model"]), msgspec.convert(content["place"], Place | None)
