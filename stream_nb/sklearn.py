"""`NaiveBayes` as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np

from stream_nb.errors import MissingExtraError
from stream_nb.kernels.arrays import Floats
from stream_nb.models import NaiveBayes, Names
from stream_nb.options import DEFAULT_MAX_MEMORY

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
except ImportError:
    raise MissingExtraError("stream_nb.sklearn", "sklearn") from None


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes the arguments of `NaiveBayes`. The fitted model is `model_`.

    Arrays are checked as scikit-learn checks them. Frames, dicts and strings keep their types.

    >>> from sklearn.datasets import load_iris
    >>> NaiveBayesClassifier().fit(*load_iris(return_X_y=True)).predict([[5, 3.5, 1.4, 0.2]])
    array([0])
    """

    def __init__(
        self,
        *,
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._learn(NaiveBayes(**self.get_params()), X, y, None, sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        model = getattr(self, "model_", None) or NaiveBayes(**self.get_params())
        return self._learn(model, X, y, classes, sample_weight)

    def predict(self, X: Any) -> np.ndarray[Any, Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_.take(best))

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.model_.predict_proba(self._checked(X, reset=False))

    def predict_log_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.model_.predict_log_proba(self._checked(X, reset=False))

    def _learn(self, model: NaiveBayes, X: Any, y: Any, classes: Any, weights: Any) -> Self:
        X, y = self._checked(X, reset=not model.records), column_or_1d(y, warn=True)
        check_classification_targets(y)
        if weights is not None and not np.asarray(weights).any():
            raise ValueError("every sample weight is zero")
        self.model_ = model.partial_fit(X, y, np.unique(y) if classes is None else classes, weights)
        self.classes_ = model.classes_
        return self

    def _checked(self, X: Any, reset: bool) -> Any:
        if hasattr(X, "columns"):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        is_listed = isinstance(X, Sequence | np.ndarray) or hasattr(X, "to_list")
        if is_listed and isinstance(next(iter(X), None), str | dict):
            return X
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )
