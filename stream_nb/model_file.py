"""Model files: a model, and its place in the input that it learns from."""

import os
from pathlib import Path
from typing import Any

import msgspec

from stream_nb.atomic import replacing
from stream_nb.core import Core
from stream_nb.model import Model
from stream_nb.models import model_of
from stream_nb.sealing import sealed, unsealed

Place = dict[str, Any]  # The program that saves the model decides what it holds.


def dumps(model: Model, place: Place | None = None) -> bytes:
    return sealed({"model": model.core.dump(), "place": place})


def loads(data: bytes, origin: str = "the data") -> tuple[Model, Place | None]:
    with unsealed(data, origin) as content:
        return model_of(Core.restore(content["model"])), msgspec.convert(
            content["place"], Place | None
        )


def write(path: str | os.PathLike[str], model: Model, place: Place | None = None) -> None:
    data = dumps(model, place)
    with replacing(path) as file:
        file.write(data)


def read(path: str | os.PathLike[str]) -> tuple[Model, Place | None]:
    return loads(Path(path).read_bytes(), os.fspath(path))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `save`, a command or a worker's checkpoint wrote."""
    return read(path)[0]
