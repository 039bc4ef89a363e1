"""Tokens and cost. What is not known is None, and never counts as nothing."""

from collections.abc import Iterable, Mapping
from typing import Any

Totals = dict[str, float | None]


def total_usage(usages: Iterable[Mapping[str, Any]]) -> Totals:
    totals: Totals = {}
    for usage in usages:
        for key, amount in usage.items():
            if amount is None or type(amount) in (int, float):
                so_far = totals.get(key, 0)
                totals[key] = None if amount is None or so_far is None else so_far + amount
    return totals
