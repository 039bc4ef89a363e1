"""A run against its baseline, for the terminal."""

from collections.abc import Iterator, Sequence

from driftgate.errors import first_few
from driftgate.render import parts
from driftgate.render.ansi import literal
from driftgate.render.diff import paired_lines
from driftgate.render.parts import row
from driftgate.runs.regression_record import RegressionOutcome

_MAX_NAMED = 20


def _names(ids: Sequence[str], verbose: bool) -> str:
    return literal(first_few(ids, len(ids) if verbose else _MAX_NAMED))


def regression_lines(outcome: RegressionOutcome, verbose: bool) -> Iterator[str]:
    if outcome.baseline_source:
        which = (
            outcome.baseline_path
            if outcome.baseline_source == "pinned"
            else f"the last passing run, {outcome.baseline_run_id}"
        )
        yield from parts.heading(f"Against {literal(which)}")
    else:
        yield from parts.heading("Not compared with a baseline")
    lists = {"broken": outcome.broken, "flaky": outcome.flaky, "fixed": outcome.fixed}
    lists |= {"added": outcome.added, "removed": outcome.removed, "edited": outcome.edited}
    yield from (row(title, _names(ids, verbose)) for title, ids in lists.items() if ids)
    for name, test in outcome.tests.items():
        if name == "pass_rate":
            yield from paired_lines(test)
        elif verbose or test.p_drop <= test.alpha:
            yield row("", f"{literal(name)}: {test.before:.3f} -> {test.after:.3f} (p = {test.p_drop:.2g})")
    if since := outcome.since_ref:
        yield from parts.heading(f"Since {literal(since.ref)}")
        yield from (
            row("accepted", literal(f"{case}: {why or 'no reason is given'}")) for case, why in since.accepted.items()
        )
        yield from (
            row(title, _names(ids, verbose))
            for title, ids in (("removed", since.removed), ("edited", since.edited))
            if ids
        )
        if not (since.accepted or since.removed or since.edited):
            yield "  Nothing was accepted, removed or edited."
