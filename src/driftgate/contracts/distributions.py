"""A probability for each label."""

from collections.abc import Sequence
from typing import Any

from driftgate.errors import InvalidResponse
from driftgate.files.json_text import preview

# Limits hold to within this, so that 0.8 - 0.7 counts as 0.1.
SLACK = 1e-12


def check_distribution(value: Any, labels: Sequence[str], tolerance: float) -> dict[str, float]:
    """The probabilities in label order. They are never rescaled or clipped."""
    if type(value) is not dict:
        hint = (
            "; for a classifier that gives only a label, set decision.answers to 'label'"
            if isinstance(value, str)
            else ""
        )
        raise InvalidResponse(f"expected a probability for each label, got {preview(value)}{hint}")
    if [*value] != labels:
        if value.keys() != set(labels):
            raise InvalidResponse(f"expected the labels {preview(labels, 200)}, got {preview(list(value), 200)}")
        value = {label: value[label] for label in labels}
    total = 0.0
    for probability in value.values():
        if type(probability) is not float or not 0.0 <= probability <= 2.0:
            return check_distribution(_as_floats(value), labels, tolerance)
        total += probability
    if not -SLACK - tolerance <= total - 1.0 <= tolerance + SLACK:
        hint = "; if they are rounded, raise evaluation.probability_tolerance" if abs(total - 1) <= 0.1 else ""
        raise InvalidResponse(f"the probabilities sum to {total:.6g}, not to 1 within {tolerance:g}{hint}")
    return value  # type: ignore[no-any-return]


def _as_floats(probabilities: dict[str, Any]) -> dict[str, float]:
    for label, probability in probabilities.items():
        if type(probability) not in (int, float) or not 0 <= probability <= 2:
            raise InvalidResponse(f"the probability of '{label}' is {preview(probability)}, not a number from 0 to 1")
    return {label: float(probability) for label, probability in probabilities.items()}


def select(probabilities: dict[str, float]) -> str:
    """The likeliest label; of equals, the earliest."""
    best, highest = "", -1.0
    for label, probability in probabilities.items():
        if probability > highest:
            best, highest = label, probability
    return best
