"""The models: `NaiveBayes` for real records, and five textbook presets of the same core."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn

import msgspec

from stream_nb.engine.core import Core
from stream_nb.errors import OptionError
from stream_nb.model import Model
from stream_nb.options import DEFAULT_MAX_MEMORY, LEAST_ALPHA, Options
from stream_nb.storage import model_file
from stream_nb.storage.model_file import Place
from stream_nb.wording import escaped

Names = str | Iterable[str | int] | None


class _Standalone(Model):
    """A model that is no scikit-learn estimator, and names the one to use when taken for one."""

    def _refuse_scikit_learn(self, **_params: Any) -> NoReturn:
        own = BY_PRESET[self.options.preset].__name__
        estimator = own if self.options.preset else "NaiveBayesClassifier"
        raise TypeError(
            f"stream_nb.{own} is not a scikit-learn estimator; in a pipeline, a search or clone,"
            f" use stream_nb.sklearn.{estimator}, which takes the same arguments"
        )

    __sklearn_tags__ = __sklearn_clone__ = set_params = _refuse_scikit_learn


class NaiveBayes(_Standalone):
    """One model for records that mix numbers, categories, text and gaps, with no set-up.

    Args:
        numeric, counts, binary, category, text, correlated: Names or globs of the fields of each
            kind. Any other field's kind is inferred from its name and its first value.
        ignore: Names or globs of fields to leave out. A declared kind beats it.
        word_pairs: Whether pairs of neighbouring words count in long texts too.
        smoothing: "auto" scores counts and words in several ways. A number is one alpha for all.
        calibrate: Whether to weigh several views of a record, so that answers are strong and 0.9
            means nine times in ten. False is plain Naive Bayes.
        half_life: Forget at this rate: a number of records, a duration such as "6h", or "auto".
        time: The field that holds the event's time, for a half-life that is a duration.
        max_memory: Bytes, or a size such as "2GiB". At this cap the rarest words are dropped.

    >>> model = NaiveBayes()
    >>> model.learn_one({"amount": 900, "country": "XX", "note": "urgent wire"}, "fraud")
    >>> model.learn_one({"amount": 12.5, "country": "NZ", "note": "coffee"}, "ok")
    >>> model.predict_one({"note": "Urgent!", "country": None})
    'fraud'
    >>> model.kinds
    {'amount': 'numeric', 'country': 'text', 'note': 'text'}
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
        super().__init__(
            Options.of(
                numeric=numeric, counts=counts, binary=binary, category=category, text=text,
                correlated=correlated, ignore=ignore, word_pairs=word_pairs, smoothing=smoothing,
                calibrate=calibrate, half_life=half_life, time=time, max_memory=max_memory,
            )
        )  # fmt: skip


def _textbook(preset: str, smoothing: float, prior: Any, fit_prior: bool, **rest: Any) -> Options:
    """A preset's options, from scikit-learn's parameters."""
    if isinstance(smoothing, str):
        raise OptionError(f"a preset's smoothing is a number, not {smoothing!r}")
    if prior is None:
        prior = "learned" if fit_prior else "uniform"
    return Options.of(preset=preset, smoothing=smoothing, calibrate=False, prior=prior, **rest)


def _counting(
    preset: str, alpha: float, force_alpha: bool, prior: Any, fit_prior: bool, **rest: Any
) -> Options:
    """The options of a preset that counts. A tiny alpha is raised, unless it is forced."""
    options = _textbook(preset, alpha, prior, fit_prior, **rest)
    if alpha >= LEAST_ALPHA:
        return options
    if force_alpha:
        return msgspec.structs.replace(options, force_alpha=True)
    warnings.warn(
        f"alpha too small will result in numeric errors, setting alpha = {LEAST_ALPHA:.1e}."
        " Use `force_alpha=True` to keep alpha unchanged.",
        stacklevel=3,
    )
    return msgspec.structs.replace(options, smoothing=LEAST_ALPHA)


class GaussianNB(_Standalone):
    """A Gaussian for each class and column, with the numbers of scikit-learn's `fit`.

    >>> model = GaussianNB().partial_fit([[0.0], [1.0]], ["low", "low"])
    >>> model.partial_fit([[9.0], [11.0]], ["high", "high"]).predict([[8.0]]).tolist()
    ['high']
    """

    def __init__(
        self,
        *,
        priors: Sequence[float] | None = None,
        var_smoothing: float = 1e-9,
        ignore: Names = None,
        max_memory: int | str = DEFAULT_MAX_MEMORY,
    ) -> None:
        super().__init__(
            _textbook("gaussian", var_smoothing, priors, True, ignore=ignore, max_memory=max_memory)
        )


class MultinomialNB(_Standalone):
    """Multinomial Naive Bayes, for counts or for raw text.

    >>> model = MultinomialNB().fit([{"a": 98}, {"b": 2}], ["long", "short"])
    >>> round(model.predict_proba_one({"a": 1, "unseen": 2})["long"], 2)
    0.8
    """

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
        super().__init__(
            _counting(
                "multinomial", alpha, force_alpha, class_prior, fit_prior,
                ignore=ignore, max_memory=max_memory,
            )
        )  # fmt: skip


class ComplementNB(_Standalone):
    """Complement Naive Bayes, for counts or text with unbalanced classes.

    As in scikit-learn, `class_prior` needs a share for each class, but plays no part in a score.

    >>> ComplementNB().fit(["cheap pills", "lunch?"], ["spam", "ham"]).predict_one("pills")
    'spam'
    """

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
        # Equal shares change no score, and their number is still checked against the classes.
        equal = None if class_prior is None else [1 / len(class_prior) for _ in class_prior]
        super().__init__(
            _counting(
                "complement", alpha, force_alpha, equal, False,
                norm=norm, ignore=ignore, max_memory=max_memory,
            )
        )  # fmt: skip


class BernoulliNB(_Standalone):
    """Bernoulli Naive Bayes, for flags or the presence of words. Over `binarize` is present.

    >>> BernoulliNB().fit([[1, 0], [0, 1]], ["a", "b"]).predict([[0, 3]]).tolist()
    ['b']
    """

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
        super().__init__(
            _counting(
                "bernoulli", alpha, force_alpha, class_prior, fit_prior,
                binarize=binarize or 0.0, ignore=ignore, max_memory=max_memory,
            )
        )  # fmt: skip


class CategoricalNB(_Standalone):
    """Categorical Naive Bayes. Whole numbers are codes: a column has its largest + 1 values.

    >>> model = CategoricalNB().fit([{"sky": "grey"}, {"sky": "blue"}], ["rain", "dry"])
    >>> model.predict_one({"sky": "grey"})
    'rain'
    """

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
        least = (
            min_categories
            if isinstance(min_categories, Iterable)
            else filter(None, [min_categories])
        )
        super().__init__(
            _counting(
                "categorical", alpha, force_alpha, class_prior, fit_prior,
                min_categories=least, ignore=ignore, max_memory=max_memory,
            )
        )  # fmt: skip


BY_PRESET: dict[str | None, type[Model]] = {
    None: NaiveBayes,
    "gaussian": GaussianNB,
    "multinomial": MultinomialNB,
    "complement": ComplementNB,
    "bernoulli": BernoulliNB,
    "categorical": CategoricalNB,
}


def model_of(core: Core) -> Model:
    """The model, of the class that its options name, around an existing state."""
    return BY_PRESET[core.options.preset].around(core)


def from_bytes(data: bytes, origin: str = "the data") -> tuple[Model, Place | None]:
    """The model and the place in what `Model.to_bytes` gave. `origin` names it in an error."""
    core, place = model_file.loads(data, escaped(origin))
    return model_of(core), place


def load_with_place(path: str | os.PathLike[str]) -> tuple[Model, Place | None]:
    """A model file's model, and how far the program that saved it had read."""
    return from_bytes(Path(path).read_bytes(), os.fspath(path))


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that `save`, a command or a worker's checkpoint wrote."""
    return load_with_place(path)[0]
