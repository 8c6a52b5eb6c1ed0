"""The batch methods beside scikit-learn's, in CPU time on one thread."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import naive_bayes
from sklearn.feature_extraction.text import HashingVectorizer

import stream_nb
from benchmarks import data
from benchmarks.results import Row, show
from benchmarks.timing import interleaved, microseconds

Workload = tuple[str, str, Any, Any]  # The preset, the data's name, X and y.


def run(repeats: int) -> list[Row]:
    rows = [*_raw_text(repeats), *_price_of_weights(repeats)]
    for workload in _workloads():
        rows.append(_test_then_train(workload, repeats))
        rows += _methods_alone(workload, repeats)
    return rows


def _workloads() -> Iterator[Workload]:
    mnist = data.public("mnist-train")[:20_000]
    pixels, digits = mnist.drop("label").to_numpy(order="c") * 1.0, mnist["label"].to_numpy()
    narrow, wide = data.numbers(100_000, 10, 2), data.numbers(100_000, 100, 20)
    posts = data.public("20news-train", shuffled=True)
    words = _hasher(18).transform(posts["text"].to_list())
    topics = np.unique(posts["label"].to_numpy(), return_inverse=True)[1]
    yield "GaussianNB", "10 columns", *narrow
    yield "GaussianNB", "100 columns, 20 classes", *wide
    yield "GaussianNB", "MNIST", pixels, digits
    for preset in ("MultinomialNB", "ComplementNB", "BernoulliNB"):
        yield preset, "10 columns", narrow[0].clip(0).round(), narrow[1]
        yield preset, "MNIST", pixels, digits
        yield preset, "20 Newsgroups, sparse", sparse.csr_array(words), topics
    yield "CategoricalNB", "10 columns", (narrow[0] * 2 + 4).clip(0, 8).astype(int), narrow[1]


def _hasher(bits: int) -> Any:
    return HashingVectorizer(n_features=2**bits, alternate_sign=False, norm=None)


def _batches(X: Any, y: Any, size: int, most: int = 10**9) -> list[tuple[Any, Any]]:
    starts = range(0, len(y), size)[:most]
    return [(X[start : start + size], y[start : start + size]) for start in starts]


def _ours(make: Callable[[], Any], batches: list[tuple[Any, Any]]) -> Any:
    model = make()
    for X, y in batches:
        model.test_then_train(X, y)
    return model


def _theirs(preset: str, batches: list[tuple[Any, Any]], vectorise: Any = lambda X: X) -> Any:
    model, classes = getattr(naive_bayes, preset)(), np.unique(batches[0][1])
    for number, (raw, y) in enumerate(batches):
        X = vectorise(raw)
        if number:
            model.predict_proba(X)
        model.partial_fit(X, y, classes=None if number else classes)
    return model


def _test_then_train(workload: Workload, repeats: int) -> Row:
    preset, name, X, y = workload
    batches = _batches(X, y, 1000)
    (ours, theirs), (model, peer) = interleaved(
        repeats,
        partial(_ours, getattr(stream_nb, preset), batches),
        partial(_theirs, preset, batches),
    )
    assert (model.predict(X[:1000]) == peer.predict(X[:1000])).mean() > 0.99
    return Row(
        "Predict, then learn, in batches of 1,000", f"{preset}, {name}", "µs",
        microseconds(ours, len(y)), "scikit-learn", microseconds(theirs, len(y)),
        3 if preset == "GaussianNB" else 2,
    )  # fmt: skip


def _raw_text(repeats: int) -> Iterator[Row]:
    for name, file, bits in (("SMS", "sms-spam", 14), ("20 Newsgroups", "20news-train", 18)):
        frame = data.public(file, shuffled=True)
        passes = 1 + 10_000_000 // frame["text"].str.len_chars().sum()
        texts, labels = frame["text"].to_list() * passes, frame["label"].to_list() * passes
        batches, vectorise = _batches(texts, labels, 1000), _hasher(bits).transform
        presets = (stream_nb.NaiveBayes, stream_nb.MultinomialNB)
        (*ours, theirs), (*models, peer) = interleaved(
            repeats,
            *(partial(_ours, preset, batches) for preset in presets),
            partial(_theirs, "MultinomialNB", batches, vectorise),
        )
        for preset, own, model in zip(presets, ours, models, strict=True):
            assert model.score(texts, labels) > peer.score(vectorise(texts), labels) - 0.02
            yield Row(
                "Predict, then learn, in batches of 1,000", f"{preset.__name__}, raw {name}", "µs",
                microseconds(own, len(texts)), "scikit-learn, hashing",
                microseconds(theirs, len(texts)), 5,
            )  # fmt: skip


def _price_of_weights(repeats: int) -> Iterator[Row]:
    sets = {"10 columns": data.numbers(500_000, 10, 2)}
    for name, file in {"MNIST": "mnist", "Adult": "adult", "20 Newsgroups": "20news"}.items():
        frame = data.public(f"{file}-train", shuffled=True)
        sets[name] = frame.drop("label"), frame["label"].to_numpy()  # type: ignore[assignment]
    for name, (X, y) in sets.items():
        batches = _batches(X, y, 1000)
        fixed = partial(stream_nb.NaiveBayes, smoothing=1, calibrate=False)
        (ours, plain), _ = interleaved(
            repeats, partial(_ours, stream_nb.NaiveBayes, batches), partial(_ours, fixed, batches)
        )
        yield Row(
            "The price of the weighted views", name, "µs", microseconds(ours, len(y)),
            "plain Naive Bayes", microseconds(plain, len(y)),
        )  # fmt: skip


def _methods_alone(workload: Workload, repeats: int) -> Iterator[Row]:
    preset, name, X, y = workload
    models = [getattr(library, preset)().fit(X, y) for library in (stream_nb, naive_bayes)]
    for size in (1, 32, 1000, 100_000):
        batches = _batches(X, y, size, 1 + int((4 if sparse.issparse(X) else 200) / size**0.5))
        for method, arguments in (("partial_fit", 2), ("predict_proba", 1)):
            calls = [batch[:arguments] for batch in batches]
            (ours, theirs), _ = interleaved(
                repeats, *(partial(_call, getattr(model, method), calls) for model in models)
            )
            count = sum(len(labels) for _, labels in batches)
            yield Row(
                f"`{method}` alone, beside scikit-learn's", f"{preset}, {name}", "µs",
                microseconds(ours, count), "scikit-learn", microseconds(theirs, count),
                5 if size <= 32 else 1, f"Batch {size:,}",
            )  # fmt: skip


def _call(method: Callable[..., Any], calls: list[tuple[Any, ...]]) -> None:
    for arguments in calls:
        method(*arguments)


if __name__ == "__main__":
    show(run(repeats=3))
