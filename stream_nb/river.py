"""`NaiveBayes` as a river classifier."""

from collections.abc import Callable
from typing import Any, Literal

from river import base
from river.utils.dataframe import into_frame, to_native_frame, to_native_series

from stream_nb.errors import UnknownFieldsError
from stream_nb.models import NaiveBayes, Names
from stream_nb.options import DEFAULT_MAX_MEMORY


class NaiveBayesClassifier(base.Classifier):
    """Takes the arguments of `NaiveBayes`. The model itself is `model`.

    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(
    ...     datasets.Phishing(), NaiveBayesClassifier(), metrics.Accuracy()
    ... ).get() > 0.87
    True
    """

    def __init__(
        self,
        numeric: Names = None,
        counts: Names = None,
        binary: Names = None,
        category: Names = None,
        text: Names = None,
        correlated: Names = None,
        ignore: Names = None,
        word_pairs: bool = False,
        smoothing: float | Literal["auto"] = "auto",
        calibrate: bool = True,
        half_life: float | str | None = None,
        time: str | None = None,
        max_memory: int | str = DEFAULT_MAX_MEMORY,
    ) -> None:
        self.numeric, self.counts, self.binary = numeric, counts, binary
        self.category, self.text, self.correlated, self.ignore = category, text, correlated, ignore
        self.word_pairs, self.smoothing, self.calibrate = word_pairs, smoothing, calibrate
        self.half_life, self.time, self.max_memory = half_life, time, max_memory
        self.model = NaiveBayes(**vars(self))

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: dict[Any, Any], y: Any, w: float = 1.0) -> None:
        self.model.learn_one(x, y, w)

    def predict_one(self, x: dict[Any, Any], **kwargs: Any) -> Any:
        return self._answer(self.model.predict_one, x)

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        return self._answer(self.model.predict_proba_one, x)

    @staticmethod
    def _answer[Answer](method: Callable[[Any], Answer], x: dict[Any, Any]) -> Answer:
        """In river, features come and go, and a record of only new ones gets the prior."""
        try:
            return method(x)
        except UnknownFieldsError:
            return method({})

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        self.model.partial_fit(X, y, sample_weight=w)

    def predict_many(self, X: Any) -> Any:
        return to_native_series(self.model.predict(X), name=None, like=into_frame(X))

    def predict_proba_many(self, X: Any) -> Any:
        columns = dict(zip(self.model.labels, self.model.predict_proba(X).T, strict=True))
        return to_native_frame(columns, like=into_frame(X))
