"""Comparing two JSON values, and naming each place where they differ."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from driftgate.contracts.distributions import SLACK
from driftgate.files.json_text import encode, preview


class Matching(NamedTuple):
    extra_keys: bool = False
    any_order: bool = False
    tolerance: float = 0.0


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def differences(wanted: Any, got: Any, rules: Matching, path: str = "$") -> Iterator[str]:
    if isinstance(wanted, dict) and isinstance(got, dict):
        for key, item in wanted.items():
            if key in got:
                yield from differences(item, got[key], rules, f"{path}.{key}")
            else:
                yield f"{path}.{key} is missing"
        if not rules.extra_keys:
            yield from (f"{path}.{key} is not expected" for key in got if key not in wanted)
    elif isinstance(wanted, list) and isinstance(got, list):
        if len(wanted) != len(got):
            yield f"{path} has {len(got)} items, expected {len(wanted)}"
        elif rules.any_order:
            yield from (f"{path} lacks {preview(item)}" for item in unmatched(wanted, got, rules))
        else:
            for index, (left, right) in enumerate(zip(wanted, got, strict=True)):
                yield from differences(left, right, rules, f"{path}[{index}]")
    elif not _same_scalar(wanted, got, rules.tolerance):
        yield f"{path} is {preview(got)}, expected {preview(wanted)}"


def _same_scalar(wanted: Any, got: Any, tolerance: float) -> bool:
    if _is_number(wanted) and _is_number(got):
        return bool(wanted == got or (tolerance and abs(wanted - got) <= tolerance + SLACK))
    return type(wanted) is type(got) and wanted == got


def unmatched(wanted: list[Any], got: list[Any], rules: Matching) -> list[Any]:
    """The wanted items left over once as many as possible have a partner of their own."""
    partners: dict[int, int] = {}
    # Equal items pair off at once, so that a long list that is right takes no search.
    free = defaultdict(list)
    for other, item in enumerate(got):
        free[encode(item, sort_keys=True)].append(other)
    for index, item in enumerate(wanted):
        if equal := free.get(encode(item, sort_keys=True)):
            partners[equal.pop()] = index
    paired = set(partners.values())

    # A loose item may have taken the only partner of a strict one, and then has to move.
    def place(index: int, tried: set[int]) -> bool:
        for other in sorted(range(len(got)), key=partners.__contains__):
            if other not in tried and not any(differences(wanted[index], got[other], rules)):
                tried.add(other)
                if other not in partners or place(partners[other], tried):
                    partners[other] = index
                    return True
        return False

    return [item for index, item in enumerate(wanted) if index not in paired and not place(index, set())]


def summarise(faults: list[str], most: int = 5) -> str:
    return "; ".join(faults[:most]) + (f"; and {len(faults) - most} more" if len(faults) > most else "")
