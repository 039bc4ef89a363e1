"""Compares answers by the facts in them. Everything here is pure, and is imported when it is first used."""

from driftgate.evaluators.facts.comparing import compare, supported_by
from driftgate.evaluators.facts.entailment import Infer, settle
from driftgate.evaluators.facts.finding import Finding
from driftgate.evaluators.facts.structured import compare_json

__all__ = ["Finding", "Infer", "compare", "compare_json", "settle", "supported_by"]
