import json
import subprocess
import sys
import time
from collections import Counter
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import accuracy_score, precision_score, recall_score

from consumers.kafka import Properties, connect
from consumers.watches.drift import DriftWatch
from consumers.watches.fields import FieldWatch
from consumers.worker.health.monitoring import serving
from consumers.worker.health.status import Status
from stream_nb.errors import StreamNBError
from tests.support.round_trip import put, readings, records_in
from tests.support.waiting import eventually

fetch = build_opener(ProxyHandler({})).open


def code_of(url):
    try:
        with fetch(url) as response:
            return response.status
    except HTTPError as error:
        with error:
            return error.code


def scraped(url):
    """Each sample's value, by its name without the prefix and its label's value."""
    with fetch(f"{url}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return {
        (sample.name.removeprefix("stream_nb_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


@pytest.fixture
def status():
    return Status(FieldWatch(), DriftWatch())


@pytest.fixture
def url(status):
    with serving(status, "127.0.0.1", 0) as port:
        yield f"http://127.0.0.1:{port}"


def test_a_worker_is_live_before_it_is_ready(status, url):
    assert [code_of(url + path) for path in ("/live", "/ready", "/other")] == [200, 503, 404]
    status.is_ready = True
    assert code_of(f"{url}/ready?probe=1") == 200


def test_a_stuck_worker_is_not_live(status, url):
    status._alive_at = time.monotonic() - 3600
    assert code_of(f"{url}/live") == 503
    status.mark_alive()
    assert code_of(f"{url}/live") == 200


def test_drift_and_late_labels_are_counted(status, url):
    status.drift.observe(np.arange(8000) >= 6000)
    status.labels.update(joined=5, expired=2)
    status.waiting_events, status.waiting_bytes = 3, 400
    found = scraped(url)
    assert found["drift_alerts_total",] == len(status.drift.alerts) > 0
    outcomes = ("joined", "expired", "unmatched")
    assert [found["late_labels_total", each] for each in outcomes] == [5, 2, 0]
    assert (found["waiting_events",], found["waiting_bytes",]) == (3, 400)
    assert ("accuracy",) not in found


def test_names_from_the_data_stay_text_and_are_bounded(status, url):
    awkward = 'a"} 1\nstream_nb_ready 7 \\'
    status.fields.missing = {awkward, "\ud800"}
    status.fields.new = {f"field{number}" for number in range(5000)}
    found = scraped(url)
    assert (found["field_missing", awkward], found["ready",]) == (1, 0)
    assert sum(key[0] == "field_new" for key in found) == 100


def test_a_port_in_use_is_a_clear_error(status, url):
    with (
        pytest.raises(StreamNBError, match="choose another --metrics"),
        serving(status, "127.0.0.1", int(url.rpartition(":")[2])),
    ):
        pass


def test_a_running_worker_reports_what_it_did(cluster, name, tmp_path):
    client = connect(Properties(cluster.address))
    noisy = [r | {"label": "big"} if n % 5 == 0 else r for n, r in enumerate(readings(200))]
    first = [record | {"weight": 1} for record in noisy]
    renamed = [record | {"mass": 1} for record in noisy]
    put(client, name, [*first, b"{not json", None])
    command = [sys.executable, "-m", "consumers", "run", "-b", cluster.address, "--group", name]
    command += ["--input", name, "--output", f"{name}-out", "--checkpoint", tmp_path / "m.nb"]
    command += ["--metrics", "0", "--log-format", "json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as worker:
        try:
            url = json.loads(worker.stderr.readline())["message"].split()[-1]
            assert url.startswith("http://127.0.0.1:")
            url = url.removesuffix("/metrics")
            for learned, more in ((200, renamed), (400, renamed), (600, [])):
                eventually(lambda due=learned: scraped(url)["model_records",] == due)
                put(client, name, more)
            eventually(lambda: scraped(url)["lag", "0"] == 0)
            found = scraped(url)
            assert code_of(f"{url}/ready") == code_of(f"{url}/live") == 200
        finally:
            worker.terminate()
        lines = list(map(json.loads, worker.stderr))
    assert worker.returncode == 0

    outcomes = {"answered": 600, "learned": 600, "dead_letter": 1, "tombstone": 1}
    assert {each: found["records_total", each] for each in outcomes} == outcomes
    assert found["field_missing", "weight"] == found["field_new", "mass"] == 1
    assert found["checkpoint_timestamp_seconds",] == pytest.approx(time.time(), abs=600)
    assert all(found[f"{stage}_seconds_count",] >= 3 for stage in ("batch", "commit"))
    assert found["model_bytes",] > 0

    predictions = [answer["prediction"] for answer in records_in(client, f"{name}-out")]
    pairs = [(r["label"], p) for r, p in zip(noisy * 3, predictions, strict=True) if p]
    truth, said = zip(*pairs, strict=True)
    assert found["accuracy",] == pytest.approx(accuracy_score(truth, said))
    for metric, oracle in (("precision", precision_score), ("recall", recall_score)):
        assert found[metric, "big"] == pytest.approx(oracle(truth, said, pos_label="big"))
    assert found["predicted_share", "big"] == pytest.approx(Counter(said)["big"] / len(said))

    assert all({"time", "level", "message"} <= line.keys() for line in lines)
    assert any(line["level"] == "warning" and "weight" in line["message"] for line in lines)
    assert outcomes.items() <= lines[-1].items()
