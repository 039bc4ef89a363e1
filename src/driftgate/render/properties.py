"""Property results and replays for the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from driftgate.render import parts
from driftgate.render.ansi import literal, paint
from driftgate.render.parts import badge, detail, figure, plural
from driftgate.runs.pairs import Example, Pair, PropertyRun, is_failure
from driftgate.runs.replay_record import Replay, ReplayOutcome
from driftgate.runs.results import CaseResult, DecisionResult, Trial


def properties_lines(run: PropertyRun, results: list[CaseResult], verbose: bool) -> Iterator[str]:
    yield from parts.heading(f"Properties (seed {run.seed})")
    rows = [
        [
            s.property,
            *(f"{n:,}" for n in (s.n_evaluated, s.n_flips, s.n_violations, s.n_errors, s.n_skipped)),
            figure(s.max_tv_distance),
        ]
        for s in run.summaries
    ]
    yield from parts.table(["", "compared", "flipped", "over a limit", "errored", "skipped", "max TV"], rows)
    failures = sorted(filter(is_failure, run.pairs), key=lambda pair: pair.sample)
    heading, shown = parts.listed("Property failures", failures, verbose)
    yield from heading
    originals = {case.case_id: case for case in results} if shown else {}
    for pair in shown:
        yield from _failure(pair, originals, None if verbose else parts.VALUE_WIDTH)


def _said(given: Any, outcome: DecisionResult | Trial | None, width: int | None) -> str:
    if isinstance(outcome, DecisionResult):
        answer = outcome.selected + (f" {outcome.confidence:.3f}" if outcome.confidence else "")
    else:
        answer = f"{outcome.verdict}: {literal(outcome.output, width)}" if outcome else "no answer"
    return f'"{literal(given, width)}" -> {answer}'


def _failure(pair: Pair, originals: Mapping[str, CaseResult], width: int | None) -> Iterator[str]:
    note = paint(" (shrunk)", "dim") if pair.shrunk else ""
    yield f"  {badge('error' if pair.error else 'fail')}  {paint(literal(pair.id), 'bold')}{note}"
    yield from (detail(title, text, None) for title, text in failure_facts(pair, originals, width))


def failure_facts(pair: Pair, originals: Mapping[str, CaseResult], width: int | None) -> Iterator[tuple[str, str]]:
    """The last is why it failed."""
    case = originals[pair.case_id]
    smallest: Example = pair.shrunk or pair.reduced or pair
    if shrunk := pair.shrunk:
        yield "before", _said(shrunk.original_input, shrunk.original_result or shrunk.original_answer, width)
    else:
        yield "before", _said(case.input, case.result or case, width)
    yield "after", _said(smallest.input, smallest.outcome, width)
    if smallest.presentation:
        yield "labels", literal(", ".join(shown for shown, _ in smallest.presentation), width)
    yield "why", literal(str(pair.error or "; ".join(smallest.violations)), width)


def replay_summary(replay: Replay) -> str:
    reproduced = sum(outcome.reproduced for outcome in replay.outcomes)
    unknown = sum(not o.reproduced and any(example.inconclusive for example in o.examples) for o in replay.outcomes)
    summary = f"{reproduced} of {plural(len(replay.outcomes), 'stored pair')} still fail"
    return summary + (f", and {unknown} could not be judged" if unknown else "")


def replayed(outcome: ReplayOutcome, width: int | None) -> tuple[Literal["fail", "error", "pass"], dict[str, str]]:
    example = max(reversed(outcome.examples), key=lambda found: (found.reproduced, found.inconclusive))
    facts = {"sent": _said(example.input, example.outcome, width)}
    if not example.reproduced and not example.inconclusive:
        return "pass", facts
    cause = "; ".join(example.violations) or example.error or outcome.original_error or example.stored_error
    return "fail" if example.reproduced else "error", facts | {
        "why": literal(str(cause or "the unchanged case now fails too"), width)
    }


def replay_lines(replay: Replay, verbose: bool) -> Iterator[str]:
    summary = replay_summary(replay)
    yield f"{badge(replay.status)}  {summary}"
    yield ""
    yield parts.row("report", literal(replay.source))
    yield parts.row(
        "contract",
        literal(replay.contract_path or "") + (" (changed since the report)" if replay.contract_changed else ""),
    )
    yield parts.row("backend", literal(f"{replay.backend.name}: {replay.backend.provider}"))
    heading, shown = parts.listed("Pairs", sorted(replay.outcomes, key=lambda outcome: not outcome.reproduced), verbose)
    yield from heading
    width = None if verbose else parts.VALUE_WIDTH
    for outcome in shown:
        status, facts = replayed(outcome, width)
        yield f"  {badge(status)}  {paint(literal(outcome.id), 'bold')}"
        yield from (detail(title, text, None) for title, text in facts.items())
    yield from parts.verdict_lines(replay.status, summary)
