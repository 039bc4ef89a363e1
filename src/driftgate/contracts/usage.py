"""Tokens and cost. What is not known is None, and never counts as nothing."""

from collections.abc import Iterable, Mapping
from typing import Any

# `input_tokens` (cached ones included), `output_tokens` (reasoning included) and `cost_usd`, which is None if unknown.
Usage = dict[str, Any]
Totals = dict[str, float | None]


def total_usage(usages: Iterable[Mapping[str, Any]]) -> Totals:
    totals: Totals = {}
    for usage in usages:
        for key, amount in usage.items():
            if amount is None or type(amount) in (int, float):
                so_far = totals.get(key, 0)
                totals[key] = None if amount is None or so_far is None else so_far + amount
    return totals


def add_usage(first: Usage | None, second: Usage | None) -> Usage | None:
    return total_usage((first, second)) if first and second else first or second
