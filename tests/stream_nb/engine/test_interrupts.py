"""Ctrl-C, and other threads, never leave half of a batch in a model."""

import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stream_nb import NaiveBayes
from stream_nb.models import from_bytes
from tests.support.statistics import assert_same_statistics, statistics
from tests.support.streams import EVERY_KIND, mixed

X, y = mixed(400)


def interrupt_at(step, work):
    """Sends a real SIGINT before that line of the library, in whichever thread runs it."""
    left, was_sent = iter(range(step, -1, -1)), threading.Event()

    def trace(frame, event, _):
        if "stream_nb" not in frame.f_globals["__name__"].split(".")[:1]:
            return None
        if event == "line" and next(left, None) == 0:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            was_sent.set()
        return trace

    before = sys.gettrace()
    threading.settrace_all_threads(trace)
    try:
        work()
        was_sent.is_set()  # A call, at which a signal that is on its way is handled.
    except KeyboardInterrupt:
        return True
    finally:
        threading.settrace_all_threads(before)
    assert not was_sent.is_set(), "the interrupt was swallowed"
    return False


@pytest.fixture(autouse=True)
def _ctrl_c_raises():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def check_every_point(start, change, stride):
    before, after = start(), start()
    change(after)
    counted = {model.records: model for model in (before, after)}
    learned_on = {n: model.copy().partial_fit(X[-3:], y[-3:]) for n, model in counted.items()}
    for step in range(0, 10**6, stride):
        model = start()
        if not interrupt_at(step, lambda model=model: change(model)):
            break
        records = model.records
        assert statistics(from_bytes(model.to_bytes())[0]) == statistics(counted[records])
        assert statistics(model.partial_fit(X[-3:], y[-3:])) == statistics(learned_on[records])
    assert step > 10 * stride


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.partial_fit(X[10:30], y[10:30]),
        lambda model: model.test_then_train(X[10:30], y[10:30]),
        lambda model: model.fit(X[10:30], y[10:30]),
        lambda model: model.unlearn(X[:5], y[:5]),
        lambda model: model.merge(model),
    ],
    ids=["partial_fit", "test_then_train", "fit", "unlearn", "merge"],
)
def test_an_interrupted_batch_is_learned_wholly_or_not_at_all(change):
    start = NaiveBayes(**EVERY_KIND).fit(X[:10], y[:10])
    lines = next(2**n for n in range(8, 20) if not interrupt_at(2**n, lambda: change(start.copy())))
    check_every_point(start.copy, change, stride=lines // 48)


def test_an_interrupted_row_is_learned_wholly_or_not_at_all():
    rows = [{"n": n, "note": f"word{n} common", "c": f"c{n}"} for n in range(9)]
    start = NaiveBayes(category="c").fit(rows[:8], [*"ab"] * 4)
    check_every_point(start.copy, lambda model: model.learn_one(rows[8], "a"), stride=2)


def test_threads_that_learn_at_once_take_turns():
    model = NaiveBayes(**EVERY_KIND)

    def learn(start):
        if start % 20:
            model.partial_fit(X[start : start + 10], y[start : start + 10])
        for row in range(start, start + 10) if start % 20 == 0 else ():
            model.learn_one(X[row], y[row])
        return np.sum(model.predict_proba([{}]))

    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(learn, range(0, len(X), 10))) == pytest.approx([1] * 40)
    finally:
        sys.setswitchinterval(before)
    assert_same_statistics(model, NaiveBayes(**EVERY_KIND).fit(X, y))
