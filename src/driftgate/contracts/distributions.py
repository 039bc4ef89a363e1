"""A probability for each label."""

import math
from collections.abc import Sequence
from typing import Any

from driftgate.errors import InvalidResponse
from driftgate.files.json_text import preview

# Limits hold to within this, so that 0.8 - 0.7 counts as 0.1.
SLACK = 1e-12


def check_distribution(value: Any, labels: Sequence[str], tolerance: float) -> dict[str, float]:
    """The probabilities in label order. They are never rescaled or clipped."""
    if type(value) is not dict:
        hint = "; for a classifier that gives only a label, set decision.answers to 'label'" * isinstance(value, str)
        raise InvalidResponse(f"expected a probability for each label, got {preview(value)}{hint}")
    ordered = {}
    for label in labels:
        probability = value.get(label)
        if type(probability) is not float and type(probability) is not int:
            break
        if not 0 <= probability <= 2:
            break
        ordered[label] = probability + 0.0
    if len(ordered) != len(labels) or len(value) != len(labels):
        if value.keys() != set(labels):
            raise InvalidResponse(f"expected the labels {preview(labels, 200)}, got {preview(list(value), 200)}")
        label = labels[len(ordered)]
        raise InvalidResponse(f"the probability of '{label}' is {preview(value[label])}, not a number from 0 to 1")
    if abs((total := math.fsum(ordered.values())) - 1) > tolerance + SLACK:
        hint = "; if they are rounded, raise evaluation.probability_tolerance" * (abs(total - 1) <= 0.1)
        raise InvalidResponse(f"the probabilities sum to {total:.6g}, not to 1 within {tolerance:g}{hint}")
    return ordered


def select(probabilities: dict[str, float]) -> str:
    """The likeliest label; of equals, the earliest."""
    return max(probabilities, key=probabilities.__getitem__)
