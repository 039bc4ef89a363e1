"""What an HTTP status means for a call, and for the calls after it."""

import math
import time
from collections.abc import Callable, Container, Mapping

from driftgate.errors import BackendError, Cause

_CAUSES: dict[int, Cause] = {401: "unauthorized", 402: "quota", 403: "forbidden", 429: "throttled"}
UNAVAILABLE = frozenset({429, 502, 503, 504})
# Asking a model twice does no harm, so its client retries more than one for an unknown service may.
MODEL_UNAVAILABLE = frozenset({408, 409, 429, *range(500, 600)})
_QUOTA_CODES = ("insufficient_quota", "billing_hard_limit_reached", "billing_not_active", "credit_balance_exhausted")


def status_error(
    status: int, headers: Mapping[str, str], body: str, *, retried: Container[int], detail: str = ""
) -> BackendError:
    """The error for a reply that is not 2xx. `body` is looked at, and only `detail` is shown."""
    message = f"HTTP {status}" + (f": {detail}" if detail else "")
    if status in (400, 429) and any(code in body for code in _QUOTA_CODES):
        return BackendError(message, cause="quota")
    if 300 <= status < 400:
        message += "; redirects are not followed, so give the final address"
    retry = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), status in retried)
    kind = "unavailable" if status in retried else "backend_error"
    return BackendError(message, kind=kind, retry=retry, retry_after=_retry_after(headers), cause=_CAUSES.get(status))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    from email.utils import parsedate_to_datetime

    readings: tuple[Callable[[], float], ...] = (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(headers["retry-after"]),
        lambda: parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(),
    )
    for reading in readings:
        try:
            seconds = reading()
        except (KeyError, ValueError):
            continue
        return max(0.0, seconds) if math.isfinite(seconds) else None
    return None
