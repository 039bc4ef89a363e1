"""Finding the same case in two runs."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from driftgate.files.json_text import encode

_POSITIONAL = re.compile(r"case-\d+")


class Identified(Protocol):
    case_id: str
    input: Any


A = TypeVar("A", bound=Identified)
B = TypeVar("B", bound=Identified)


def pair_cases(earlier: Sequence[A], later: Sequence[B]) -> list[tuple[A, B]]:
    """By id, in the later run's order. Ids that count positions shift when a line is added, so they go by input."""
    by_id = {case.case_id: case for case in earlier}
    partners = [by_id.get(case.case_id) for case in later]
    moved = [
        index
        for index, (partner, case) in enumerate(zip(partners, later, strict=True))
        if case.case_id.startswith("case-") and (partner is None or partner.input != case.input)
        if _POSITIONAL.fullmatch(case.case_id)
    ]
    if moved:
        settled = {case.case_id for case in later} - {later[index].case_id for index in moved}
        free = {key: case for key, case in by_id.items() if key not in settled and _POSITIONAL.fullmatch(key)}
        by_input: defaultdict[bytes, deque[str]] = defaultdict(deque)
        for key, case in free.items():
            by_input[encode(case.input, sort_keys=True)].append(key)
        for index in moved:
            same = by_input[encode(later[index].input, sort_keys=True)]
            partners[index] = free.pop(same.popleft()) if same else None
        for index in moved:
            partners[index] = partners[index] or free.pop(later[index].case_id, None)
    return [(partner, case) for partner, case in zip(partners, later, strict=True) if partner is not None]
