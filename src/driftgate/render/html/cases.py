"""Which of a run's cases a page shows, and in what order."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from rapidfuzz.distance import Indel

from driftgate.render.diff import judgement
from driftgate.render.html.text import whole
from driftgate.runs.diff_record import Change, Diff
from driftgate.runs.pairs import Pair, is_failure
from driftgate.runs.record import RunRecord
from driftgate.runs.results import CaseResult
from driftgate.runs.side_by_side import SideBySide

# Worst first.
STATES = ("broken", "errored", "failed", "flaky", "fixed", "passed", "unlabeled")


class Shown(NamedTuple):
    """`counts` are of the whole run, by state. Each property failure comes with its original case."""

    counts: dict[str, int]
    cases: list[tuple[str, CaseResult]]
    pairs: list[tuple[Pair, CaseResult]]
    n_pairs: int


def states_of(record: RunRecord) -> list[str]:
    outcome = record.regression
    named = {case: state for state in ("fixed", "flaky", "broken") if outcome for case in getattr(outcome, state)}
    return [named.get(case.case_id) or case.verdict or "unlabeled" for case in record.results]


def worst_first(states: Sequence[str], order: Sequence[str] = STATES) -> list[int]:
    rank_of = defaultdict(int, zip(order, itertools.count()))
    ranks = [rank_of[state] for state in states]
    return sorted(range(len(states)), key=ranks.__getitem__)


def counted(states: Sequence[str]) -> dict[str, int]:
    counts = Counter(states)
    return {state: counts[state] for state in STATES if counts[state]}


def failed_pairs(record: RunRecord) -> list[int]:
    """Their positions: one of each case before a second of any."""
    pairs = record.properties.pairs if record.properties else []
    return sorted((at for at, pair in enumerate(pairs) if is_failure(pair)), key=lambda at: pairs[at].sample)


def first(record: RunRecord, limit: int | None) -> Shown:
    states, failed = states_of(record), failed_pairs(record)
    pairs = [record.properties.pairs[at] for at in failed[:limit]] if record.properties else []
    originals = {case.case_id: case for case in record.results} if pairs else {}
    return Shown(
        counted(states),
        [(states[at], record.results[at]) for at in worst_first(states)[:limit]],
        [(pair, originals[pair.case_id]) for pair in pairs],
        len(failed),
    )


def are_alike(expected: Any, output: Any) -> bool:
    """Whether marking their differences helps: `expected` may be only a phrase to look for."""
    return Indel.normalized_similarity(whole(expected).split(), whole(output).split()) >= 0.5


def judged_changes(diff: Diff) -> list[tuple[str, Change]]:
    judged = [(judgement(change, not diff.contract.labels), change) for change in diff.changes]
    return [(word.lower(), change) for (_, word, _), change in sorted(judged, key=lambda each: each[0])]


def across(found: SideBySide) -> list[tuple[str, tuple[CaseResult, ...]]]:
    """Each case's answers from all backends; those on which they disagree come first."""
    rows = list(zip(*(run.results for run in found.runs), strict=True))
    states = ["mixed" if len(set(row.verdicts)) > 1 else row.verdicts[0] or "unlabeled" for row in found.grid]
    return [(states[at], rows[at]) for at in worst_first(states, ("mixed", *STATES))]
