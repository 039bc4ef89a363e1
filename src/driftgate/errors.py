"""Every exception that Driftgate raises on purpose.

DriftgateError          could not evaluate: exit code 2
├── InvalidInput        a contract, cases file or report has problems; all of them are listed
├── RunStopped          the backend would fail every remaining call alike
│   └── OverBudget
└── BackendError        one call failed: that case is errored and the run goes on
    └── InvalidResponse
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

MAX_PROBLEMS_SHOWN = 50


class DriftgateError(Exception):
    """Something kept Driftgate from reaching a verdict."""


class Problem(NamedTuple):
    """One fault in a file that a person wrote."""

    file: str
    line: int | None
    key: str
    message: str

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return ": ".join(filter(None, (place, self.key, self.message)))


class InvalidInput(DriftgateError):
    """One or more files cannot be used as they are. `problems` holds every fault found."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = list(problems)

    @classmethod
    def at(cls, file: object, line: int | None, message: str) -> "InvalidInput":
        return cls([Problem(str(file), line, "", message)])

    @classmethod
    def unreadable(cls, file: object, error: Exception) -> "InvalidInput":
        return cls.at(file, None, f"cannot read the file: {getattr(error, 'strerror', None) or error}")

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return str(self.problems[0])
        lines = [f"{len(self.problems)} problems", *map(str, self.problems[:MAX_PROBLEMS_SHOWN])]
        if len(self.problems) > MAX_PROBLEMS_SHOWN:
            lines.append(f"and {len(self.problems) - MAX_PROBLEMS_SHOWN} more")
        return "\n  ".join(lines)


class RunStopped(DriftgateError):
    """The run ended early because more calls would be wasted. The answers received so far are kept."""


class OverBudget(RunStopped):
    """The next call might pass the limit on spending."""


Cause = Literal["throttled", "unauthorized", "forbidden", "unreachable", "quota"]


class BackendError(DriftgateError):
    """One call failed. Raise it from your own function to say how.

    `retry` allows another attempt within `max_retries`, no sooner than `retry_after` seconds.
    `cause` is set when the fault says something about the other calls too.
    """

    def __init__(
        self,
        message: str,
        *,
        kind: str = "backend_error",
        retry: bool = False,
        retry_after: float | None = None,
        cause: Cause | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry = retry
        self.retry_after = retry_after
        self.cause = cause
        # What the call was billed for, although it gave no answer.
        self.usage: dict[str, Any] | None = None


class InvalidResponse(BackendError):
    """The backend replied, but not with a usable answer."""

    def __init__(self, message: str) -> None:
        super().__init__(message, kind="invalid_response")


def missing_extra(what: str, extra: str) -> DriftgateError:
    """It names the extra's own packages, so that its command works in any folder."""
    from importlib.metadata import requires

    declared = (each.replace('"', "'").partition(";") for each in requires("driftgate") or ())
    packages = " ".join(f'"{package.strip()}"' for package, _, marker in declared if f"extra == '{extra}'" in marker)
    return DriftgateError(f"{what} needs the {extra} extra: pip install {packages}")


def describe(error: BaseException) -> str:
    """`Type: text`, for an exception that is not ours."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def cannot_write(path: object, error: OSError) -> DriftgateError:
    return DriftgateError(f"cannot write {path}: {error.strerror}")


def field_fault(error: Exception) -> str:
    """msgspec's message, with `$.field` as `field`."""
    return str(error).replace("`$.", "`")


def first_few(names: Sequence[str], most: int = 5) -> str:
    """`a, b, c and 2 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def nearest(name: str, names: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The valid name that `name` most resembles, if any does."""
    import difflib

    by_folded = {candidate.casefold(): candidate for candidate in names}
    matches = difflib.get_close_matches(name[:100].casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def suggest(name: str, names: Iterable[str]) -> str:
    """What to say after an unknown name: the nearest valid one, or else all of them."""
    valid = list(names)
    if match := nearest(name, valid):
        return f"did you mean '{match}'?"
    return f"use one of: {', '.join(valid[:30])}" + (", …" if len(valid) > 30 else "")
