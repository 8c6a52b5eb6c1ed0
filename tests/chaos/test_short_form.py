"""A short chaos run, and proof that its checker can fail."""

from contextlib import ExitStack

import pytest

from tests.chaos.run import Chaos
from tests.consumers.conftest import started

pytestmark = [pytest.mark.kafka, pytest.mark.timeout(600)]


def test_three_workers_on_three_brokers_stay_exact_with_and_without_late_labels(tmp_path):
    with ExitStack() as stack:
        cluster = started(stack, brokers=3)
        Chaos(cluster, "plain", tmp_path, seed=1, records=20_000, faults=6).run()
        Chaos(cluster, "late", tmp_path, seed=2, records=10_000, faults=4, late_labels=True).run()


def test_the_checker_fails_when_the_guarantee_is_broken(tmp_path):
    with ExitStack() as stack:
        cluster = started(stack)
        for sabotage, words in (("answers", "too many"), ("learning", "records, not")):
            options = {
                "sabotage": sabotage,
                "kinds": ["kill_in_a_commit"],
                "client": "confluent-kafka",
            }
            with pytest.raises(AssertionError, match=words):
                Chaos(cluster, sabotage, tmp_path, seed=1, records=4000, faults=2, **options).run()
