"""Records without what differs from one run to the next, and contracts that put most of a record to use."""

import json

import msgspec
from builders import DECISION

_TIMING_AND_IDS = {"run_id", "created_at", "started_at", "duration_ms", "latency", "latency_ms", "latency_p95_ms"}

# It is thrown by a doubled space, and fails on one input.
CLASSIFIER = """
def classify(text, labels):
    if "broken" in text:
        raise ValueError("cannot read this")
    sure = 0.9 if ("good" in text) != ("  " in text) else 0.2
    return {label: sure if "a" in label.lower() else 1 - sure for label in labels}
"""


def timeless(value, *ignored):
    if isinstance(value, msgspec.Struct):
        value = json.loads(msgspec.json.encode(value))
    if isinstance(value, dict):
        return {key: timeless(item, *ignored) for key, item in value.items() if key not in {*_TIMING_AND_IDS, *ignored}}
    return [timeless(item, *ignored) for item in value] if isinstance(value, list) else value


def fuzzed_contract(count):
    texts = [f"The {'good' if n % 3 else 'poor'} soup came at {n}. We left early." for n in range(count - 2)]
    cases = [{"id": f"c{n}", "input": text, "expected": "ab"[n % 4 == 0]} for n, text in enumerate(texts)]
    flips = {"max_flip_rate": 0}
    return {
        "decision": DECISION,
        "backend": {"provider": "python", "function": "classifier:classify"},
        "cases": [{"id": "broken", "input": "broken text"}, *cases, {"id": "no text", "input": {"n": 1}}],
        "requirements": {"min_accuracy": 0.5, "max_error_rate": 0.5},
        "properties": {"whitespace": flips, "option_order": flips, "typos": flips, "paraphrase": flips},
        "fuzz": {"max_shrunk_pairs": 3, "max_shrink_calls": 10},
    }
