"""The scripts in examples/, run as they are written, on real Kafka."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.broker import free_ports
from tests.consumers.conftest import started

EXAMPLES = Path(__file__).parents[1] / "examples"

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI") and not (shutil.which("kcat") and shutil.which("curl")),
    reason="the examples need kcat and curl",
)


@pytest.fixture(scope="module")
def output_of():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run(script):
        command = [EXAMPLES / script, cluster.address, *map(str, free_ports(2))]
        return subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)

    with ExitStack() as stack:
        cluster = started(stack)
        yield run


def test_corrections_turn_the_newsletter_from_spam_to_ham(output_of):
    answers = map(json.loads, output_of("spam.sh").splitlines())
    verdicts = [(answer["id"], answer["prediction"]) for answer in answers]
    assert verdicts == [("before", "spam"), ("after", "ham")]


def test_two_workers_add_the_labelled_payments_to_the_history(output_of):
    output = output_of("fraud.sh")
    assert "NaiveBayes: 15,000 records" in output  # Half of 20,000 past and 10,000 new payments.
    flagged = int(re.search(r"(\d+) payments were flagged", output)[1])
    assert 150 < flagged < 300  # About 200 are fraud.


def test_a_drifting_sensor_raises_an_alert_and_accuracy_recovers(output_of):
    output = output_of("sensor.sh")
    alerts_before, alerts_after = map(float, re.findall(r"drift_alerts_total (.+)", output))
    assert alerts_before == 0 < alerts_after
    assert [float(each) > 0.9 for each in re.findall(r"accuracy (.+)", output)] == [True, True]
