"""Lets an entailment model settle what the rules leave open."""

from collections.abc import Callable, Sequence

from driftgate.evaluators.facts.finding import Finding

# For each (premise, hypothesis): the probabilities of entailment, neutral and contradiction.
Infer = Callable[[Sequence[tuple[str, str]]], Sequence[tuple[float, float, float]]]
# High, because a model is often fairly sure of text that it reads badly.
THRESHOLD = 0.95


def settle(finding: Finding, infer: Infer, threshold: float = THRESHOLD) -> Finding:
    """A finding of `compare` or `supported_by` that is no longer open. What the rules decided stands."""
    if finding.outcome != "open" or not finding.doubts:
        return finding
    entailed, neutral, contradicted = min(infer(finding.doubts), key=lambda chances: chances[0])
    if entailed >= threshold:
        return Finding("agrees", f"the judge finds that it follows (entailment {entailed:.2f})", entailed)
    verdict = "finds a contradiction" if contradicted > max(neutral, entailed) else "cannot confirm it"
    return Finding("differs", f"{finding.reason}; the judge {verdict} (entailment {entailed:.2f})", min(entailed, 0.5))
