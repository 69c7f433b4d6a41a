"""The request log and the metrics."""

import json
import logging

from msgspec import to_builtins

from ..integrations import RequestRecord
from ..support.extras import needs

with needs("gateway"):
    from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

log = logging.getLogger("codexbridge.requests")
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)


class Observer:
    """No label takes its value from a request, so that a client cannot make the series grow."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self._active = Gauge("codexbridge_active_requests", "Requests being served.", registry=registry)
        self._requests, self._tokens, self._failovers = (
            Counter(f"codexbridge_{name}", about, labels, registry=registry)
            for name, about, labels in (
                ("requests", "Requests that have ended.", ("direction", "candidate", "status")),
                ("tokens", "Tokens, as upstreams reported them.", ("candidate", "kind")),
                ("failovers", "Times that a candidate was given up for the next.", ("candidate",)),
            )
        )
        self._first_output, self._duration = (
            Histogram(f"codexbridge_{name}_seconds", about, ["candidate"], buckets=_SECONDS, registry=registry)
            for name, about in (("first_output", "Time to the first output."), ("duration", "Time to the end."))
        )

    def began(self) -> None:
        self._active.inc()

    def ended(self, record: RequestRecord) -> None:
        self._active.dec()
        self._requests.labels(record.direction, record.candidate, record.status).inc()
        self._duration.labels(record.candidate).observe(record.duration_seconds)
        if record.first_output_seconds is not None:
            self._first_output.labels(record.candidate).observe(record.first_output_seconds)
        if record.usage is not None:
            for kind in ("input", "output", "cached", "reasoning"):
                self._tokens.labels(record.candidate, kind).inc(max(0, getattr(record.usage, f"{kind}_tokens")))
        for failover in record.failovers:
            self._failovers.labels(failover.rpartition(":")[0]).inc()
        if log.isEnabledFor(logging.INFO):
            log.info(json.dumps(to_builtins(record), separators=(",", ":")))  # ASCII, so no name can break the line
