import numpy as np

from consumers.watches.drift import DriftWatch
from consumers.watches.fields import FieldWatch
from stream_nb.records.table import from_records


def test_a_renamed_field_is_named_with_its_successor(caplog):
    watch = FieldWatch()
    for name in ("amount", "amount", "amt"):
        watch.observe(from_records([{name: 1, "other": "x"}] * 100))
    assert (watch.missing, watch.new) == ({"amount"}, {"amt"})
    assert '"amount"; renamed to "amt"?' in caplog.text


def test_drift_is_reported_soon_after_the_errors_rise_and_not_before():
    random, watch = np.random.default_rng(0), DriftWatch()
    assert not watch.observe(random.random(200_000) < 0.1)
    first, *_ = watch.observe(random.random(5000) < 0.3)
    assert 200_000 < first.at < 202_000
    assert first.error_before < 0.11 < first.error_after


def test_a_short_leap_in_errors_is_reported_once():
    errors = np.random.default_rng(0).random(20_000) < 0.03
    errors[10_000:10_050] = True
    (alert,) = DriftWatch().observe(errors)
    assert 10_000 < alert.at < 10_100
