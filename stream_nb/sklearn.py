"""`NaiveBayes` and the five presets as scikit-learn classifiers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl

from stream_nb import models
from stream_nb.errors import MissingExtraError, OptionError
from stream_nb.kernels.arrays import Floats
from stream_nb.kinds import Kind
from stream_nb.model import Model
from stream_nb.models import Names
from stream_nb.options import DEFAULT_MAX_MEMORY
from stream_nb.records.table import dense

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_is_fitted,
        check_non_negative,
        column_or_1d,
        validate_data,
    )
except ImportError:
    raise MissingExtraError("stream_nb.sklearn", "sklearn") from None

_MATRIX = ()  # The columns of a model that learned one matrix of numbers, and so named none.


class _Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """An estimator that passes its parameters to a model, and keeps that model as `model_`."""

    _model_type: ClassVar[Callable[..., Model]]
    #: The kind that it gives to every number, if it is a preset.
    _kind: ClassVar[Kind | None] = None
    #: The model's field for each column. None if it learned dicts or strings, which have no order.
    _columns: tuple[str, ...] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._kind != Kind.COUNTS
        tags.input_tags.positive_only = self._kind == Kind.COUNTS
        tags.input_tags.categorical = self._kind == Kind.CATEGORY
        # scikit-learn's checks score on blobs of measurements, which do not suit a model of counts.
        tags.classifier_tags.poor_score = self._kind not in (None, Kind.NUMERIC)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    @property
    def class_count_(self) -> Floats:
        """The weight of each class, in the order of `classes_`."""
        check_is_fitted(self)
        return self.model_.class_count_

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, and learn these records."""
        return self._learn(self._new_model(), X, y, None, sample_weight, is_whole=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn these records too. `classes` is optional, since a class may come at any time."""
        model = self.model_ if hasattr(self, "model_") else self._new_model()
        return self._learn(model, X, y, classes, sample_weight, is_whole=classes is not None)

    def predict(self, X: Any) -> np.ndarray[Any, Any]:
        """The likeliest label of each record."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_.take(best))

    def predict_proba(self, X: Any) -> Floats:
        """Probabilities of shape (rows, classes), in the order of `classes_`."""
        check_is_fitted(self)
        return self.model_.predict_proba(self._checked(X, reset=False))

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithms of `predict_proba`, which stay finite where those round to 0."""
        check_is_fitted(self)
        return self.model_.predict_log_proba(self._checked(X, reset=False))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy."""
        return float(super().score(X, _plain_labels(y), sample_weight))

    def _new_model(self) -> Model:
        return type(self)._model_type(**self.get_params())

    def _learn(
        self, model: Model, X: Any, y: Any, classes: Any, weights: Any, is_whole: bool
    ) -> Self:
        """`is_whole` says that `classes`, or else `y`, holds every class that there will be."""
        X, y = self._checked(X, reset=not model.records), column_or_1d(_plain_labels(y), warn=True)
        check_classification_targets(y)
        if weights is not None and not np.asarray(weights).any():
            raise ValueError("every sample weight is zero")
        classes = np.unique(y) if classes is None else _plain_labels(list(classes))
        prior, count = model.options.prior, len(set(classes))
        if is_whole and isinstance(prior, tuple) and len(prior) != count:
            raise OptionError(
                f"Number of priors must match number of classes: got {len(prior)} for {count}"
            )
        self.model_ = model.partial_fit(X, y, classes, weights)
        self.classes_ = model.classes_
        return self

    def _checked(self, X: Any, reset: bool) -> Any:
        """`X` in the form that the model first learned, with its columns matched by position."""
        if hasattr(X, "columns"):
            if reset or self._columns != _MATRIX:
                return self._checked_frame(X, reset)
        elif _is_records(X):
            if reset:
                self._columns = None
                for name in ("n_features_in_", "feature_names_in_"):
                    self.__dict__.pop(name, None)
            return X
        elif (cells := _cells_with_text(X)) is not None and (reset or self._columns != _MATRIX):
            return self._checked_cells(cells, reset)
        return self._checked_matrix(X, reset)

    def _checked_frame(self, frame: Any, reset: bool) -> Any:
        validate_data(self, frame, reset=reset, skip_check_array=True)
        names = tuple(map(str, frame.columns))
        if reset:
            self._columns = names
        if self._columns is None or self._columns == names:
            return frame
        if hasattr(frame, "iloc"):
            return frame.set_axis(self._columns, axis=1)
        return frame.rename(dict(zip(names, self._columns, strict=True)))

    def _checked_cells(self, cells: np.ndarray[Any, Any], reset: bool) -> Any:
        if reset and self._kind != Kind.CATEGORY:
            with suppress(ValueError, TypeError):  # scikit-learn reads "1.5" as a number.
                cells = cells.astype(np.float64)
            if cells.dtype == np.float64:
                return self._checked_matrix(cells, reset)
        validate_data(self, cells, reset=reset, skip_check_array=True)
        if reset:
            self._columns = tuple(map(str, range(cells.shape[1])))
        if self._columns is None:
            return cells
        return [dict(zip(self._columns, row, strict=True)) for row in cells.tolist()]

    def _checked_matrix(self, X: Any, reset: bool) -> Any:
        finite = True if self._kind == Kind.COUNTS else "allow-nan"
        X = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_all_finite=finite)
        if self._kind == Kind.COUNTS:
            check_non_negative(X, f"{type(self).__name__} (input X)")
        if reset:
            self._columns = _MATRIX
        return pl.DataFrame(dense(X), self._columns, orient="row") if self._columns else X


def _is_records(X: Any) -> bool:
    """Whether `X` lists dicts or strings, and not rows."""
    if not (isinstance(X, Sequence | np.ndarray) or hasattr(X, "to_list")):
        return False
    present = (x for x in X if not (x is None or isinstance(x, float)))
    return isinstance(next(present, None), str | Mapping)


def _cells_with_text(X: Any) -> np.ndarray[Any, Any] | None:
    """Rows as an array of objects, if any cell is a string."""
    if isinstance(X, Sequence) or (isinstance(X, np.ndarray) and X.dtype.kind in "OUT"):
        cells = np.asarray(X, object)
        if cells.ndim == 2 and any(issubclass(own, str) for own in set(map(type, cells.flat))):
            return cells
    return None


def _plain_labels(y: Any) -> Any:
    """Labels with each member of an enum as its value, since numpy would garble a `str` one."""
    if isinstance(y, np.ndarray) and y.dtype != object:
        return y
    labels = np.asarray(y, object)
    if not any(issubclass(own, Enum) for own in set(map(type, labels.flat))):
        return y
    return np.reshape([x.value if isinstance(x, Enum) else x for x in labels.flat], labels.shape)


class NaiveBayesClassifier(_Classifier):
    """`stream_nb.NaiveBayes` as an estimator, with its arguments. The fitted model is `model_`.

    Arrays of numbers are checked as scikit-learn checks them. Frames, dicts, strings and rows that
    hold strings keep their types. Between a frame and an array, columns match by position.

    >>> from sklearn.datasets import load_iris
    >>> NaiveBayesClassifier().fit(*load_iris(return_X_y=True)).predict([[5, 3.5, 1.4, 0.2]])
    array([0])
    """

    _model_type = models.NaiveBayes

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


class GaussianNB(_Classifier):
    """`stream_nb.GaussianNB` as an estimator, with its arguments."""

    _model_type = models.GaussianNB
    _kind = Kind.NUMERIC

    def __init__(
        self,
        *,
        priors: Sequence[float] | None = None,
        var_smoothing: float = 1e-9,
        ignore: Names = None,
        max_memory: int | str = DEFAULT_MAX_MEMORY,
    ) -> None:
        self.priors, self.var_smoothing = priors, var_smoothing
        self.ignore, self.max_memory = ignore, max_memory


class MultinomialNB(_Classifier):
    """`stream_nb.MultinomialNB` as an estimator, with its arguments.

    >>> from sklearn.feature_extraction.text import CountVectorizer
    >>> from sklearn.pipeline import make_pipeline
    >>> pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    >>> pipeline.fit(["cheap pills", "lunch today"], ["spam", "ham"]).predict(["pills"]).tolist()
    ['spam']
    """

    _model_type = models.MultinomialNB
    _kind = Kind.COUNTS

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Sequence[float] | None = None,
        ignore: Names = None,
        max_memory: int | str = DEFAULT_MAX_MEMORY,
    ) -> None:
        self.alpha, self.force_alpha = alpha, force_alpha
        self.fit_prior, self.class_prior = fit_prior, class_prior
        self.ignore, self.max_memory = ignore, max_memory


class ComplementNB(_Classifier):
    """`stream_nb.ComplementNB` as an estimator, with its arguments."""

    _model_type = models.ComplementNB
    _kind = Kind.COUNTS

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Sequence[float] | None = None,
        norm: bool = False,
        ignore: Names = None,
        max_memory: int | str = DEFAULT_MAX_MEMORY,
    ) -> None:
        self.alpha, self.force_alpha = alpha, force_alpha
        self.fit_prior, self.class_prior, self.norm = fit_prior, class_prior, norm
        self.ignore, self.max_memory = ignore, max_memory


class BernoulliNB(_Classifier):
    """`stream_nb.BernoulliNB` as an estimator, with its arguments."""

    _model_type = models.BernoulliNB
    _kind = Kind.BINARY

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Sequence[float] | None = None,
        ignore: Names = None,
        max_memory: int | str = DEFAULT_MAX_MEMORY,
    ) -> None:
        self.alpha, self.force_alpha, self.binarize = alpha, force_alpha, binarize
        self.fit_prior, self.class_prior = fit_prior, class_prior
        self.ignore, self.max_memory = ignore, max_memory


class CategoricalNB(_Classifier):
    """`stream_nb.CategoricalNB` as an estimator, with its arguments."""

    _model_type = models.CategoricalNB
    _kind = Kind.CATEGORY

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Sequence[float] | None = None,
        min_categories: int | Sequence[int] | None = None,
        ignore: Names = None,
        max_memory: int | str = DEFAULT_MAX_MEMORY,
    ) -> None:
        self.alpha, self.force_alpha = alpha, force_alpha
        self.fit_prior, self.class_prior = fit_prior, class_prior
        self.min_categories = min_categories
        self.ignore, self.max_memory = ignore, max_memory
