"""What scores a record's numbers together, worked out from their co-moments."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import msgspec
import numpy as np

from stream_nb.kernels.arrays import Floats, enlarged
from stream_nb.packing import Saved, pack, unpack

FREEDOM = 8  # Student's degrees of freedom, for a class's own covariance.

# Added to the shared covariance's diagonal: a share of each column's own variance or, which suits
# columns in one unit such as pixels, of a typical column's.
_OWN_RIDGE, _TYPICAL_RIDGE = 1e-3, 0.1
_LARGEST = 1e100  # Of a stored number, so that every score stays finite.


class Discriminants(NamedTuple):
    """Two linear scores, and a quadratic one unless there are no `whiteners`."""

    known: Floats  # (classes,): 1 for those that had been learned
    centre: Floats  # (columns,)
    slopes: Floats  # (columns, 2, classes)
    constants: Floats  # (3, classes)
    centres: Floats  # (classes, columns)
    whiteners: Floats  # (classes or 0, columns, columns)

    @classmethod
    def none(cls, classes: int, width: int) -> Self:
        """Those that give no evidence."""
        return cls(
            np.zeros(classes), np.zeros(width), np.zeros((width, 2, classes)),
            np.zeros((3, classes)), np.zeros((0, width)), np.zeros((0, width, width)),
        )  # fmt: skip

    @classmethod
    def of(
        cls, weights: Floats, means: Floats, comoments: Floats, apart: bool, unit: float
    ) -> Self:
        """From each class's weight and mean, and the lower triangles of the co-moments."""
        (classes, width), records = means.shape, weights / unit
        if not width or np.count_nonzero(records) < 2:
            return cls.none(classes, width)
        centre = records @ means / records.sum()
        # Each class has one more record, at the centre.
        gaps = (means - centre) * (records / (records + 1))[:, None]
        squares = comoments.diagonal(axis1=1, axis2=2).sum(axis=0).clip(0) / unit
        variance = (squares + records @ gaps**2) / records.sum()
        varies = variance > np.maximum(1e-24 * centre**2, 1e-180)
        if not varies.any():
            return cls.none(classes, width)
        scale = np.divide(1, np.sqrt(variance), np.zeros(width), where=varies)
        scatter = comoments * scale[:, None] * scale / unit
        scatter += np.tril(scatter, -1).swapaxes(1, 2)
        gaps, eye = gaps * scale, np.eye(width)
        # With few records beside the columns, the covariance is shrunk to its diagonal.
        shared = (scatter.sum(axis=0) + width * eye) / (records.sum() + width)
        typical = np.minimum(variance, np.quantile(variance[varies], 0.9, method="lower")).mean()
        ridges = np.full(width, _OWN_RIDGE), _TYPICAL_RIDGE * typical * scale**2 + _OWN_RIDGE
        constants, whiteners = np.zeros((3, classes)), np.zeros((0, width, width))
        try:
            slopes = np.stack([np.linalg.solve(shared + np.diag(own), gaps.T) for own in ridges], 1)
            constants[:2] = -0.5 * np.einsum("jkc,cj->kc", slopes, gaps)
            if apart:
                own = (scatter + width * shared) / (records + width)[:, None, None]
                roots = np.linalg.cholesky(own + _OWN_RIDGE * eye)
                whiteners = np.triu(np.linalg.inv(roots).swapaxes(1, 2)) * scale[:, None]
                constants[2] = -np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        except np.linalg.LinAlgError:  # Unlearning has taken records that it had not sampled.
            return cls.none(classes, width)
        centres = centre + np.divide(gaps, scale, np.zeros_like(gaps), where=varies)
        parts = (
            np.sign(records),
            centre,
            slopes * scale[:, None, None],
            constants,
            centres[: len(whiteners)],
            whiteners,
        )
        return cls(*(np.ascontiguousarray(own.clip(-_LARGEST, _LARGEST)) for own in parts))

    def grown(self, classes: int) -> Self:
        """With room for more classes, which are not `known`."""
        apart = classes * bool(len(self.whiteners))
        return type(self)(
            enlarged(self.known, classes), self.centre, enlarged(self.slopes, 0, 0, classes),
            enlarged(self.constants, 0, classes), enlarged(self.centres, apart, 0),
            enlarged(self.whiteners, apart, 0, 0),
        )  # fmt: skip

    def by_column(self, values: Floats) -> Iterator[Floats]:
        """Each score in parts of (columns, classes). Its constant is spread evenly."""
        constants = self.constants / len(values)
        for k in range(2):
            yield (values - self.centre)[:, None] * self.slopes[:, k] + constants[k]
        if len(self.whiteners):
            gaps = values - self.centres
            white = np.einsum("cj,cjk->ck", gaps, self.whiteners)
            squares = gaps * np.einsum("cjk,ck->cj", self.whiteners, white)
            distances = squares.sum(axis=1) + 1e-12
            spreads = (FREEDOM + len(values)) / 2 * np.log1p(distances / FREEDOM)
            yield constants[2] - squares.T * (spreads / distances)

    def dump(self) -> Saved:
        """Their stored form."""
        arrays = {name: pack(own) for name, own in self._asdict().items()}
        return arrays | {"is_apart": len(self.whiteners) > 0}

    @classmethod
    def restored(cls, saved: Saved, classes: int, width: int) -> Self:
        """From `dump`."""
        own = classes * msgspec.convert(saved["is_apart"], bool)
        shapes = (
            (classes,),
            (width,),
            (width, 2, classes),
            (3, classes),
            (own, width),
            (own, width, width),
        )
        pairs = zip(cls._fields, shapes, strict=True)
        return cls(
            *(unpack(saved[n], *shape, least=-_LARGEST, most=_LARGEST) for n, shape in pairs)
        )
