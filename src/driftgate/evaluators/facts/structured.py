"""Compares an answer with expected JSON."""

from typing import Any

from driftgate.evaluators.facts.finding import Finding, agrees, differs
from driftgate.evaluators.json_answers import containers_inside, value_of
from driftgate.evaluators.structure import Matching, differences, summarise
from driftgate.files.json_text import BadJson


def compare_json(wanted: Any, actual: Any, matching: Matching) -> Finding:
    try:
        found = [value_of(actual)]
    except BadJson as error:
        if not (found := containers_inside(actual)):
            return differs(f"not JSON: {error}")
    faults = [fault for value in found for fault in differences(wanted, value, matching)]
    return differs(summarise(faults)) if faults else agrees("matches the expected JSON")
