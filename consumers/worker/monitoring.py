"""Prometheus metrics, liveness and readiness over HTTP."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CollectorRegistry, Histogram, MetricsHandler, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from consumers.worker.status import Status
from stream_nb.errors import StreamNBError

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_MOST_FIELDS = 100  # Field names come from the data, and each one named is a time series.


class _StatusCollector(Collector):
    """Reads the status when it is scraped, so that the worker's loop pays nothing."""

    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status, quality = self._status, self._status.quality()
        records = CounterMetricFamily("stream_nb_records", "Committed records", labels=["outcome"])
        for outcome, count in status.records.items():
            records.add_metric([outcome], count)
        yield records
        yield CounterMetricFamily("stream_nb_recoveries", "Failures outlasted", status.recoveries)
        alerts = len(status.drift.alerts) if status.drift else 0
        yield CounterMetricFamily("stream_nb_drift_alerts", "Rises in the error rate", alerts)

        for name, meaning, value in (
            ("accuracy", "Of recent labelled answers", quality.accuracy),
            ("model_bytes", "The committed model's size", status.model_bytes),
            ("model_records", "Records that the group has learned", status.model_records),
            ("model_version", "The place in the model topic", status.model_version),
            ("checkpoint_timestamp_seconds", "When it was current", status.checkpoint_at or None),
            ("ready", "1 while assigned and caught up", int(status.is_ready)),
        ):
            if value is not None:
                yield GaugeMetricFamily(f"stream_nb_{name}", meaning, value)

        lag = {str(partition): behind for partition, behind in status.lag.items()}
        missing, new = (
            dict.fromkeys(sorted(names.copy())[:_MOST_FIELDS], 1)
            for names in (status.fields.missing, status.fields.new)
        )
        for name, meaning, label, values in (
            ("lag", "Input offsets not yet covered", "partition", lag),
            ("precision", "Of recent labelled answers", "class", quality.precision),
            ("recall", "Of recent labelled answers", "class", quality.recall),
            ("predicted_share", "Of recent answers", "class", quality.predicted_share),
            ("field_missing", "A usual field that has vanished", "field", missing),
            ("field_new", "A field that appeared mid-stream", "field", new),
        ):
            gauge = GaugeMetricFamily(f"stream_nb_{name}", meaning, labels=[label])
            for key, each in values.items():
                gauge.add_metric([key.encode(errors="backslashreplace").decode()], each)
            yield gauge


def _handler(status: Status) -> type[BaseHTTPRequestHandler]:
    metrics = CollectorRegistry()
    metrics.register(_StatusCollector(status))
    ProcessCollector(registry=metrics)
    timings = {
        stage: Histogram(
            f"stream_nb_{stage}_seconds", f"Time for each {stage}", buckets=_SECONDS, registry=metrics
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
