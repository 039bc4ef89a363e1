"""What a caller is told when a request is not served."""

from litestar.exceptions import HTTPException

from driftgate.errors import DriftgateError
from driftgate.redaction import Redactor
from driftgate.server.watching import log
from driftgate.store.database import Conflict, NotFound, StoreUnavailable
from driftgate.workspace.base import TooLarge

_STATUSES = {NotFound: 404, Conflict: 409, TooLarge: 413, DriftgateError: 400}


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> HTTPException:
    return HTTPException(status_code=status, detail=message, headers=headers)


def busy() -> HTTPException:
    return refusal(503, "the server is busy; try again shortly", {"Retry-After": "1"})


def as_refusal(error: Exception) -> HTTPException:
    """What the caller may be told. The rest goes to the log."""
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, StoreUnavailable):
        log.warning("%s", error)
        return busy()
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return refusal(status, Redactor().text(str(error)))
    log.error("a request failed", exc_info=error)
    return refusal(500, "internal error; the server's log says more")
