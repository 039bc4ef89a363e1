"""What a model service means when it refuses a call. The wordings are told apart here, whoever relays them."""

import re
from collections.abc import Mapping

from driftgate.errors import BackendError
from driftgate.files import json_text
from driftgate.providers.statuses import MODEL_UNAVAILABLE, status_error

# Groq says 498 when its spare capacity is used up.
_RETRIED = MODEL_UNAVAILABLE | {498}
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (not valid|expired)")
# Gemini speaks of quota for per-minute limits too; only the quota's id tells a daily one.
_SPENT = re.compile(
    r"credit balance is too low|specified (workspace )?API usage limits|blocked_api_access"
    r"|quotaId\W+\w*PerDay|credits are depleted|spending cap"
)
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d+(?:\.\d+)?)s")


class Refusal(BackendError):
    """A reply that is not 2xx. `body` is looked at, and only its stated reason is shown."""

    def __init__(self, status: int, headers: Mapping[str, str], body: str) -> None:
        error = status_error(status, headers, body, retried=_RETRIED, detail=stated_reason(body))
        super().__init__(
            str(error), kind=error.kind, retry=error.retry, retry_after=error.retry_after, cause=error.cause
        )
        self._status, self._body = status, body
        if status == 400 and _BAD_KEY.search(body):
            self.cause = "unauthorized"
        elif status in (400, 403, 429) and _SPENT.search(body):
            self.kind, self.cause, self.retry = "backend_error", "quota", False
        elif status == 404 or "model_decommissioned" in body:
            # A wrong address or model name is wrong for every case.
            self.cause = "unreachable"
        elif delay := _RETRY_DELAY.search(body):
            self.retry_after = float(delay[1])

    def objects_to(self, pattern: str) -> bool:
        """Whether the request was turned down for a part of it that `pattern` names. Local servers say so with 500."""
        return self._status in (400, 403, 422, 500, 501) and bool(re.search(pattern, self._body, re.IGNORECASE))


def stated_reason(body: str) -> str:
    try:
        reason = json_text.parse(body)
    except json_text.BadJson:
        return ""
    if isinstance(reason, list) and reason:
        reason = reason[0]
    while isinstance(reason, dict):
        reason = reason.get("error") or reason.get("message") or reason.get("detail")
    return json_text.preview(reason, 300) if reason else ""
