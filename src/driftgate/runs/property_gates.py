"""From a fuzz run's pairs to a summary and checks for each property."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from driftgate.contracts.properties import Properties, Property
from driftgate.runs.checks import Check, Figures
from driftgate.runs.comparison import Comparer, Outcome
from driftgate.runs.pairs import Pair, PropertyRun, Summary
from driftgate.runs.results import CaseResult
from driftgate.stats.summaries import mean, ratio

_LOW_COVERAGE = 0.5


def outcome_of(case: CaseResult) -> Outcome | None:
    return None if case.error else case.result or case


def rejudged(run: PropertyRun, config: Properties, results: Sequence[CaseResult]) -> PropertyRun:
    """The stored answers compared afresh. Pairs of a property that `config` does not enable are dropped."""
    comparers = {name: Comparer(settings) for name, settings in config.enabled().items()}
    originals = {case.case_id: outcome_of(case) for case in results}
    pairs = [msgspec.structs.replace(pair) for pair in run.pairs if pair.property in comparers]
    for pair in pairs:
        comparer, before = comparers[pair.property], originals[pair.case_id]
        comparer.judge(pair, before)
        pair.reduced = msgspec.structs.replace(pair.reduced) if pair.reduced and pair.violations else None
        pair.shrunk = msgspec.structs.replace(pair.shrunk) if pair.shrunk and pair.violations else None
        if pair.reduced:
            comparer.judge(pair.reduced, before)
        if pair.shrunk:
            comparer.judge(pair.shrunk, pair.shrunk.original_result or pair.shrunk.original_answer)
    skipped = [skip for skip in run.skipped if skip.property in comparers]
    return msgspec.structs.replace(run, config=config, pairs=pairs, skipped=skipped)


class PropertyVerdict:
    def __init__(self, run: PropertyRun, results: Sequence[CaseResult], *, on_bound: bool) -> None:
        self.summaries: list[Summary] = []
        self.checks: list[Check] = []
        self.notices: list[str] = []
        by_property = defaultdict(list)
        for pair in run.pairs:
            by_property[pair.property].append(pair)
        skips = Counter(skip.property for skip in run.skipped)
        for name, settings in run.config.enabled().items():
            figures = Figures(f"{name}.", on_bound=on_bound)
            pairs = by_property[name]
            if pairs or skips[name]:
                self.summaries.append(_summary(name, settings, pairs, skips[name], len(results), figures))
            self.checks += _checks(settings, figures)
            if skips[name] > _LOW_COVERAGE * len(results):
                reason = Counter(skip.reason for skip in run.skipped if skip.property == name).most_common(1)[0][0]
                self.notices.append(f"{name} skipped {skips[name]:,} of {len(results):,} cases: {reason}.")
            if not pairs and not skips[name]:
                self.notices.append(f"{name} was not run; run `fuzz` again.")
            if settings.max_error_rate is None and any(pair.error for pair in pairs):
                self.notices.append(f"Any error fails {name} unless properties.{name}.max_error_rate allows some.")
        if wrong := sum(case.verdict == "failed" for case in results if case.evaluations):
            self.notices.append(f"{wrong:,} of {len(results):,} cases fail unchanged, so breaking them cannot show.")
        if wrong and not any(case.verdict == "passed" for case in results):
            (figures := Figures()).add("passing_originals", 0)
            self.checks += figures.check({"min_passing_originals": 1}, "requirement", implicit=True)
        inputs = {case.case_id: case.input for case in results} if by_property["inversion"] else {}
        self.notices += _rewrites_inside_words(by_property["inversion"], inputs, run.fuzz.text_field)


def _summary(name: str, settings: Property, pairs: list[Pair], skipped: int, cases: int, figures: Figures) -> Summary:
    comparer = Comparer(settings)
    compared = [pair.comparison for pair in pairs if pair.comparison]
    errors = Counter([pair.error.kind for pair in pairs if pair.error])
    violations = len([p for p in pairs if p.violations and p.comparison and comparer.broken_tolerances(p.comparison)])
    flips = len([comparison for comparison in compared if comparison.flipped])
    distances = [comparison for comparison in compared if comparison.tv_distance is not None]
    tv = [comparison.tv_distance or 0.0 for comparison in distances]
    # Variants of one case are alike, so intervals count the cases.
    tried = len({pair.case_id for pair in pairs if pair.comparison})
    figures.add_rate("error_rate", ratio(errors.total(), len(pairs)), cases - skipped)
    figures.add("coverage", tried / cases)
    return Summary(
        property=name,
        level=settings.level,
        relation=settings.relation,
        n_cases=cases,
        n_transformed=len(pairs),
        n_skipped=skipped,
        n_errors=errors.total(),
        errors_by_kind=dict(sorted(errors.items())),
        n_evaluated=len(compared),
        n_violations=violations,
        violation_rate=figures.add_rate("violation_rate", ratio(violations, len(compared)), tried),
        n_flips=flips,
        flip_rate=figures.add_rate("flip_rate", ratio(flips, len(compared)), tried),
        mean_tv_distance=mean(tv),
        max_tv_distance=max(tv, default=None),
        max_js_divergence=max([comparison.js_divergence or 0.0 for comparison in distances], default=None),
        max_abs_delta=max([comparison.max_abs_delta or 0.0 for comparison in distances], default=None),
        max_abs_confidence_delta=max(
            [abs(comparison.confidence_delta or 0.0) for comparison in distances], default=None
        ),
        max_level_decrease=max(map(comparer.level_decrease, compared), default=None) if comparer.direction else None,
        n_reduced=len([pair for pair in pairs if pair.reduced]),
    )


def _checks(settings: Property, figures: Figures) -> list[Check]:
    limits = {
        "max_violation_rate": settings.max_violation_rate
        if settings.tolerances() or settings.relation == "monotonic"
        else None,
        "max_flip_rate": settings.max_flip_rate,
        "min_coverage": settings.min_coverage,
    }
    errors = {"max_error_rate": settings.max_error_rate or 0}
    return [
        *figures.check(errors, "requirement", implicit=settings.max_error_rate is None),
        *figures.check({gate: limit for gate, limit in limits.items() if limit is not None}, settings.level),
    ]


def _rewrites_inside_words(pairs: list[Pair], inputs: Mapping[str, object], field: str | None) -> Iterator[str]:
    for pair in pairs:
        given = inputs[pair.case_id]
        step = pair.steps[0] if pair.steps else {}
        text = given.get(field) if isinstance(given, dict) else given
        if isinstance(text, str) and not step.get("whole_word") and (start := text.find(step.get("find", ""))) >= 0:
            edges = (edge for edge in (start, start + len(step.get("find", ""))) if edge)
            if any(re.fullmatch(r"[A-Za-z]{2}", text[edge - 1 : edge + 1]) for edge in edges):
                yield f"{pair.id}: '{step['find']}' matched inside a word; `whole_word: true` prevents that."
                return
