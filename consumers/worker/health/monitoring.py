"""Prometheus metrics, liveness and readiness over HTTP."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, Histogram, MetricsHandler, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from consumers.worker.health.status import LABEL_OUTCOMES, Status
from stream_nb.errors import StreamNBError

# Histogram buckets, from the quickest commit to the transaction timeout.
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_MOST_FIELDS = 100  # Field names come from the data, and each one named is a time series.


class _StatusCollector(Collector):
    """Reads the status when it is scraped, so that the worker's loop pays nothing."""

    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, quality = self._status, self._status.quality()
        labels = {outcome: status.labels[outcome] for outcome in LABEL_OUTCOMES}
        alerts = len(status.drift.alerts) if status.drift else 0
        lag = {str(partition): behind for partition, behind in status.lag.items()}
        yield _counter("records", "Committed records", status.records, "outcome")
        yield _counter("late_labels", "Late labels and waiting events", labels, "outcome")
        yield _counter("recoveries", "Failures outlasted", status.recoveries)
        yield _counter("drift_alerts", "Rises in the error rate", alerts)
        yield _gauge("ready", "1 while assigned and caught up", status.is_ready)
        yield _gauge("lag", "Input offsets not yet covered", lag, "partition")
        yield _gauge("accuracy", "Of recent labelled answers", quality.accuracy)
        yield _gauge("precision", "Of recent labelled answers", quality.precision, "class")
        yield _gauge("recall", "Of recent labelled answers", quality.recall, "class")
        yield _gauge("predicted_share", "Of recent answers", quality.predicted_share, "class")
        yield _gauge("field_missing", "It has vanished", _flags(status.fields.missing), "field")
        yield _gauge("field_new", "It appeared mid-stream", _flags(status.fields.new), "field")
        yield _gauge("waiting_events", "Events that wait for a label", status.waiting_events)
        yield _gauge("waiting_bytes", "The size of those events", status.waiting_bytes)
        yield _gauge("model_bytes", "The committed model's size", status.model_bytes)
        yield _gauge("model_records", "Records that the group has learned", status.model_records)
        yield _gauge("model_version", "The place in the model topic", status.model_version)
        saved_at = status.checkpoint_at or None
        yield _gauge("checkpoint_timestamp_seconds", "When it was last current", saved_at)


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    meaning: str,
    values: Mapping[str, float] | float | None,
    label: str = "",
) -> Metric:
    """A series for each of `values`, told apart by `label`; or just one; or, with None, none."""
    if not isinstance(values, Mapping):
        return kind(f"stream_nb_{name}", meaning, values)
    family = kind(f"stream_nb_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key.encode(errors="backslashreplace").decode()], value)
    return family


_counter = partial(_family, CounterMetricFamily)
_gauge = partial(_family, GaugeMetricFamily)


def _flags(fields: set[str]) -> dict[str, int]:
    return dict.fromkeys(sorted(fields.copy())[:_MOST_FIELDS], 1)


def _handler(status: Status) -> type[BaseHTTPRequestHandler]:
    metrics = CollectorRegistry()
    metrics.register(_StatusCollector(status))
    ProcessCollector(registry=metrics)
    timings = {
        stage: Histogram(
            f"stream_nb_{stage}_seconds",
            f"Time for each {stage}",
            buckets=_SECONDS,
            registry=metrics,
        )
        for stage in ("batch", "commit")
    }
    status.on_timing = lambda stage, seconds: timings[stage].observe(seconds)

    class Handler(MetricsHandler):
        registry = metrics
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
                return
            is_well = {"/live": status.is_alive, "/ready": status.is_ready}.get(path)
            self.send_response(404 if is_well is None else 200 if is_well else 503)
            self.send_header("Content-Length", "0")
            self.end_headers()

    return Handler


@contextmanager
def serving(status: Status, host: str, port: int) -> Iterator[int]:
    """Serve /metrics, /live and /ready. Yields the port, which is chosen if `port` is 0."""
    try:
        server = ThreadingHTTPServer((host, port), _handler(status))
    except OSError as error:
        raise StreamNBError(
            f"cannot listen on {host}:{port}: {error.strerror}; choose another --metrics address"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
