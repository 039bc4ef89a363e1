"""What an operator sees of a server: its log and its metrics."""

import logging
import sys
import time
from typing import Any

import prometheus_client as prometheus
from litestar.enums import ScopeType
from litestar.types import ASGIApp, Message, Receive, Scope, Send

from driftgate.agents.traces import timestamp
from driftgate.files.json_text import encode
from driftgate.redaction import Redactor

log = logging.getLogger("driftgate.server")
_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")
_POLLED = ("/healthz", "/metrics")


class _JsonLines(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self._redactor = Redactor()

    def format(self, record: logging.LogRecord) -> str:
        entry = {"time": timestamp(int(record.created * 1e6)), "level": record.levelname.lower()}
        entry |= {"message": record.getMessage().strip(), **getattr(record, "facts", {})}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return encode(self._redactor.value(entry)).decode()


def log_to_stderr() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)


class Metrics:
    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "driftgate", "registry": self.registry}
        prometheus.ProcessCollector(registry=self.registry)
        self.requests = prometheus.Counter("requests", "Requests answered.", ["method", "route", "status"], **ours)
        self.seconds = prometheus.Histogram("request_seconds", "Time to answer.", ["method", "route"], **ours)
        self.in_hand = prometheus.Gauge("requests_in_hand", "Requests waiting or being worked on.", ["lane"], **ours)
        self.spans = prometheus.Counter("otlp_spans", "Spans received over OTLP.", ["outcome"], **ours)
        self.unscored = prometheus.Gauge("traces_waiting_for_scores", "Traces that are yet to be scored.", **ours)
        self.spent = prometheus.Gauge("judge_usd_today", "What the judge has cost today, in UTC.", **ours)

    def count_spans(self, accepted: int, rejected: int) -> None:
        self.spans.labels("accepted").inc(accepted)
        self.spans.labels("rejected").inc(rejected)


def watched(app: ASGIApp, metrics: Metrics) -> ASGIApp:
    """Logs and counts each request. The query is left out, as it may hold a token."""

    async def watching(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != ScopeType.HTTP:
            return await app(scope, receive, send)
        started = time.perf_counter()
        status = 500
        path = scope["path"]
        method = str(scope.get("method"))

        async def noting(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        try:
            return await app(scope, receive, noting)
        finally:
            seconds = time.perf_counter() - started
            state = scope.get("state", {})
            key, refused = state.get("key"), state.get("refused")
            labels = method if method in _METHODS else "other", scope.get("path_template") or "unknown"
            metrics.requests.labels(*labels, status).inc()
            metrics.seconds.labels(*labels).observe(seconds)
            if status != 200 or path not in _POLLED:
                facts = {"method": method, "path": path[:500], "status": status, "ms": round(seconds * 1000, 1)}
                facts |= {"key": key and key.name, "key_id": key and key.id}
                # The reply was a success, so its sender may never notice.
                if refused:
                    facts["refused"] = refused
                log.log(logging.WARNING if refused else logging.INFO, "request", extra={"facts": facts})

    return watching
