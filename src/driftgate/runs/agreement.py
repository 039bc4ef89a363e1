"""How far a judge's verdicts agree with the user's own labels."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Literal

import msgspec

from driftgate.runs.checks import Check, Figures, close_calls, worst_status
from driftgate.runs.record import ContractInfo, RunRecord, Verdicted, stamp
from driftgate.runs.results import CaseResult
from driftgate.stats.intervals import Estimate
from driftgate.stats.resampling import bootstrap
from driftgate.stats.summaries import ratio

# By the user's label and then the judge's verdict; True is a pass.
Table = Mapping[tuple[bool, bool], float]


class Disagreement(msgspec.Struct):
    case_id: str
    input: Any
    output: Any
    label: bool
    reason: str


class Agreement(Verdicted, kw_only=True):
    """A pass is a positive: the true-negative rate is the share of bad answers that the judge catches."""

    agreement_version: Literal["0.1"] = "0.1"
    contract: ContractInfo
    evaluator: str | None
    n: int
    n_errored: int
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int
    kappa: float | None
    true_positive_rate: float | None
    true_negative_rate: float | None
    intervals: dict[str, Estimate]
    checks: list[Check]
    disagreements: list[Disagreement]


def cohens_kappa(table: Table) -> float | None:
    """`(observed - chance) / (1 - chance)`, where chance is the agreement of two raters with these pass rates."""
    total = sum(table.values())
    labelled, judged = (sum(n for cell, n in table.items() if cell[side]) / total for side in (0, 1))
    chance = labelled * judged + (1 - labelled) * (1 - judged)
    return ratio(sum(n for (label, verdict), n in table.items() if label == verdict) / total - chance, 1 - chance)


def _verdict(case: CaseResult, evaluator: str | None) -> tuple[bool | None, str]:
    judged = [e for e in case.evaluations if evaluator in (None, e.name) and e.verdict != "skipped"]
    if not judged or any(evaluation.verdict == "errored" for evaluation in judged):
        return None, ""
    failed = [evaluation for evaluation in judged if evaluation.verdict == "failed"]
    return not failed, "; ".join(evaluation.reason for evaluation in failed or judged)


def agreement(
    record: RunRecord, labels: Mapping[str, bool], evaluator: str | None, limits: Mapping[str, float]
) -> Agreement:
    table, disagreements = Counter[tuple[bool, bool]](), []
    for case in record.results:
        label = labels[case.case_id]
        passed, reason = _verdict(case, evaluator)
        if passed is not None:
            table[label, passed] += 1
            if label != passed:
                disagreements.append(Disagreement(case.case_id, case.input, case.output, label, reason))
    figures, n = Figures(), table.total()
    # Half a case in every cell, so that perfect agreement on a few cases does not claim certainty.
    smoothed = {(label, passed): table[label, passed] + 0.5 for label in (True, False) for passed in (True, False)}
    kappa = figures.add("kappa", cohens_kappa(table) if n else None)
    if kappa is not None and (spread := bootstrap(smoothed, lambda cells: cohens_kappa(cells) or 0.0)):
        figures.intervals["kappa"] = Estimate(kappa, n, min(spread.low, kappa), max(spread.high, kappa))
    for name, side in (("true_positive_rate", True), ("true_negative_rate", False)):
        labelled = table[side, True] + table[side, False]
        figures.add_rate(name, ratio(table[side, side], labelled), labelled)
    figures.add_rate("error_rate", 1 - n / len(record.results), len(record.results))
    checks = figures.check(limits, "requirement") + figures.check({"max_error_rate": 0}, "requirement", implicit=True)
    found = Agreement(
        contract=record.contract,
        evaluator=evaluator,
        n=n,
        n_errored=len(record.results) - n,
        true_positives=table[True, True],
        false_negatives=table[True, False],
        false_positives=table[False, True],
        true_negatives=table[False, False],
        kappa=kappa,
        true_positive_rate=figures.values["true_positive_rate"],
        true_negative_rate=figures.values["true_negative_rate"],
        intervals=figures.intervals,
        checks=checks,
        disagreements=sorted(disagreements, key=lambda each: each.label),
        notices=[
            *close_calls(checks),
            *(["No limit is set, so any agreement passes; --min-kappa sets one."] if not limits else []),
        ],
    )
    found.conclude(worst_status(checks))
    return stamp(found)
