"""The pages on runs: all of them, one, and two side by side."""

from functools import lru_cache
from itertools import chain
from typing import Any, Literal

import msgspec

from driftgate.contracts.gates import Regression
from driftgate.errors import DriftgateError
from driftgate.render.html import cases
from driftgate.runs.paired import PairedTest, paired_test
from driftgate.runs.pairing import pair_cases
from driftgate.server.dashboard.history import History
from driftgate.server.dashboard.skimming import Skimmed, SkimmedCase
from driftgate.server.dashboard.visits import Download, Page, PageNumber, Redirect, Reply, Visit, fetched, page_of, view
from driftgate.workspace.runs import RunFilter

_TREND_RUNS = 40
_MAX_TRENDS = 12
_MAX_CHOICES = 200
# How a case fared from one run to another, worst first.
_MOVES = ("broken", "errored", "failing", "fixed", "changed", "added", "removed", "same")


class _Listing(RunFilter, kw_only=True):
    page: PageNumber = 1


@view("/")
def all_runs(visit: Visit) -> Reply:
    history = History(visit.workspace, visit.root)
    asked = visit.asked(_Listing)
    contracts = history.contracts()
    runs = fetched(lambda limit, offset: history.newest(asked, limit, offset), asked.page)
    # Those that ran last come first.
    charted = [asked.contract] if asked.contract else [*dict.fromkeys([*(r.contract for r in runs.items), *contracts])]
    trends = {}
    for name in charted[:_MAX_TRENDS]:
        recent = history.newest(RunFilter(contract=name, branch=asked.branch), _TREND_RUNS)
        if whole := [run for run in reversed(recent) if run.passing and not run.partial and run.command != "fuzz"]:
            trends[name] = whole
    return Page("runs", asked=asked, contracts=contracts, runs=runs, trends=trends)


@view("/runs")
def runs_section(visit: Visit) -> Reply:
    return Redirect("/")


class _Cases(msgspec.Struct):
    q: str = ""
    state: str | None = None
    tag: str | None = None
    evaluator: str | None = None
    expected: str | None = None
    selected: str | None = None
    page: PageNumber = 1
    pairs: PageNumber = 1
    download: Literal["json"] | None = None

    def matching(self, results: list[SkimmedCase]) -> list[int]:
        """The positions of those that pass every filter but the state's."""
        found = list(range(len(results)))
        text = self.q.strip().casefold()
        if self.tag:
            found = [at for at in found if self.tag in results[at].tags]
        if self.evaluator:
            found = [at for at in found if results[at].is_failed_by(self.evaluator)]
        if self.expected:
            found = [at for at in found if (results[at].expected, results[at].output) == (self.expected, self.selected)]
        return [at for at in found if results[at].mentions(text)] if text else found


@view("/runs/{id:str}")
def one_run(visit: Visit) -> Reply:
    history = History(visit.workspace, visit.root)
    asked = visit.asked(_Cases)
    run = history.skimmed(visit.id)
    if asked.download:
        return Download(visit.id, bytes(run.data))
    record = run.record
    states = cases.states_of(record)
    matching = asked.matching(record.results)
    chosen = [at for at in matching if asked.state in (None, states[at])]
    listed = page_of([chosen[index] for index in cases.worst_first([states[at] for at in chosen])], asked.page)
    failed = page_of(cases.failed_pairs(record), asked.pairs)
    shown = cases.Shown(
        cases.counted([states[at] for at in matching]),
        [(states[at], run.case(at)) for at in listed.items],
        run.pairs(failed.items),
        failed.total or 0,
    )
    others = history.newest(RunFilter(contract=record.contract.name), _MAX_CHOICES)
    ids = [other.run_id for other in others]
    earlier = ids[ids.index(record.run_id) + 1 :] if record.run_id in ids else []
    baseline = record.regression.baseline_run_id if record.regression else None
    return Page(
        "run",
        record=record,
        asked=asked,
        shown=shown,
        listed=listed,
        failed=failed,
        tags=sorted({tag for case in record.results for tag in case.tags})[:_MAX_CHOICES],
        baseline=baseline if baseline in ids else None,
        previous=earlier[0] if earlier else None,
    )


class _Comparison(msgspec.Struct):
    old: str | None = None
    new: str | None = None
    q: str = ""
    state: str | None = None
    page: PageNumber = 1


def _move(was: SkimmedCase | None, now: SkimmedCase | None) -> str:
    if was is None or now is None:
        return "removed" if now is None else "added"
    if now.verdict == "errored":
        return "errored"
    if now.verdict == "failed":
        return "broken" if was.verdict == "passed" else "failing"
    if was.verdict in ("failed", "errored") and now.verdict == "passed":
        return "fixed"
    return "same" if was.output == now.output else "changed"


def _mentions(text: str, was: SkimmedCase | None, now: SkimmedCase | None) -> bool:
    return bool((now and now.mentions(text)) or (was and was.mentions(text)))


@lru_cache(1)
def _compared(old: Skimmed, new: Skimmed) -> tuple[dict[str, list[Any]], PairedTest | None]:
    """Each case before and after, by how it fared. It is kept for paging on."""
    earlier, later = old.record.results, new.record.results
    rows: list[tuple[Any, Any]] = pair_cases(earlier, later)
    if len(rows) < max(len(earlier), len(later)):
        paired = {id(case) for row in rows for case in row}
        rows += [(None, now) for now in later if id(now) not in paired]
        rows += [(was, None) for was in earlier if id(was) not in paired]
    by_move: dict[str, list[Any]] = {move: [] for move in _MOVES}
    shares = []
    for row in rows:
        was, now = row
        by_move[_move(was, now)].append(row)
        if was and now and was.verdict and now.verdict:
            shares.append((was.pass_share, now.pass_share))
    gates = new.record.regression.settings if new.record.regression else Regression()
    return by_move, paired_test(shares, gates.alpha, gates.tolerance)


@view("/compare")
def two_runs(visit: Visit) -> Reply:
    history = History(visit.workspace, visit.root)
    asked = visit.asked(_Comparison)
    if not (asked.old and asked.new):
        raise DriftgateError("choose two runs of one contract to compare")
    old, new = history.skimmed(asked.old), history.skimmed(asked.new)
    if old.record.contract.name != new.record.contract.name:
        raise DriftgateError("these are runs of two different contracts")
    rows, test = _compared(old, new)
    if text := asked.q.strip().casefold():
        rows = {move: [row for row in own if _mentions(text, *row)] for move, own in rows.items()}
    listed = page_of(rows.get(asked.state, []) if asked.state else [*chain(*rows.values())], asked.page)
    return Page(
        "compare",
        asked=asked,
        old=old.record,
        new=new.record,
        test=test,
        counts={move: len(own) for move, own in rows.items() if own},
        listed=listed,
        rows=[(_move(*row), *row) for row in listed.items],
        choices=history.newest(RunFilter(contract=new.record.contract.name), _MAX_CHOICES),
    )
