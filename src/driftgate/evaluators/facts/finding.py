"""What a comparison found."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

Outcome = Literal["agrees", "differs", "open"]


class Finding(NamedTuple):
    """`open` means that the rules can establish neither. It agrees if, in each of its `doubts`, the first text entails
    the second."""

    outcome: Outcome
    reason: str
    score: float
    doubts: tuple[tuple[str, str], ...] = ()


Faults = Iterator[Finding]


def agrees(reason: str) -> Finding:
    return Finding("agrees", reason, 1.0)


def differs(reason: str) -> Finding:
    return Finding("differs", reason, 0.0)


def undecided(reason: str) -> Finding:
    return Finding("open", reason, 0.5)
