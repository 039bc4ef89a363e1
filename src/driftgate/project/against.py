"""One job held against its baseline: what is refused beforehand, the further tries, and what is handed on."""

from collections.abc import Sequence

from driftgate.contracts.answers import Request
from driftgate.contracts.cases import Case
from driftgate.contracts.gates import Gates, Regression
from driftgate.errors import DriftgateError
from driftgate.project.baselines import (
    Found,
    find_baseline,
    last_passing,
    may_start_afresh,
    parse_baseline,
    pinned_path,
)
from driftgate.project.examiner import Examiner
from driftgate.project.job import Job
from driftgate.project.options import Options
from driftgate.project.provenance import git
from driftgate.project.state import State
from driftgate.redaction import Redactor
from driftgate.runs.baseline import Baseline, handed_on, identify, keeps_enough, keeps_latency
from driftgate.runs.record import RunRecord
from driftgate.runs.regression import has_own_verdict
from driftgate.runs.regression_record import RegressionOutcome, SinceRef
from driftgate.runs.results import CaseResult, Standing
from driftgate.runs.scoring import as_trial

# Once this many cases are confirmed as failing the verdict is clear, and more tries would only cost money.
ENOUGH_CONFIRMED = 20
_WAY_OUT = "`driftgate run --no-baseline` judges the run alone, and `driftgate baseline pin` then makes it the baseline"


def _asks_less(now: Standing, then: Standing | None) -> bool:
    if now.passed is False and (not then or then.passed):
        return True
    return bool(then and then.first is not None and (now.first or 0) < then.first)


class Against:
    """Making one raises for whatever would otherwise stay green for ever, before any call is paid for."""

    def __init__(self, job: Job, options: Options) -> None:
        self._job, self._options, terms = job, options, job.contract.terms
        self._settings = terms.regression
        self._found = found = find_baseline(job.contract, job.project) if options.baseline else None
        self._earlier: dict[str, Standing] = {}
        self.outcome = RegressionOutcome(settings=self._settings)
        self.notices = list(found.notices) if found else []
        if terms.properties.enabled() and options.mode == "test":
            self.notices.append("The contract's properties were not checked; `run --all` and `fuzz` check them.")
        is_gated = (terms.requirements, terms.regression) != (
            Gates(),
            Regression(),
        ) and self._settings.baseline != "none"
        if not found and options.baseline and options.ci and is_gated and not may_start_afresh(job.project):
            raise DriftgateError(
                f"'{job.contract.name}' has no baseline, so CI would never see a regression; {_WAY_OUT} to commit"
            )
        if not found and options.baseline and State(job.root).regtrace_runs.is_dir():
            self.notices.append("To compare with one of Regtrace's own runs, pin it: `driftgate baseline pin RUN`.")
        now = self._identified() if found or options.baseline_ref else []
        if found:
            self._pair(found, now)
        if options.baseline_ref:
            self.outcome.since_ref = self._since(options.baseline_ref, now, required=options.baseline)

    def _identified(self) -> list[Standing]:
        # As in a stored record, from which baselines are made.
        self._job.load_environment()
        cases, redactor = self._job.dataset.cases, Redactor()
        inputs = redactor.value([case.input for case in cases])
        expected = [case.expected for case in cases]
        expected = expected if self._job.contract.terms.decision else redactor.value(expected)
        return list(map(identify, [case.id for case in cases], inputs, expected))

    def _pair(self, found: Found, now: list[Standing]) -> None:
        self._earlier, self.outcome.added, self.outcome.removed, self.outcome.edited = found.baseline.pair(now)
        # Away from CI, a tag may well pick out cases that are just being written.
        selected = self._job.cases_tagged(self._options.tags if self._options.ci else ())
        paired = [self._earlier[case.id] for case in selected if case.id in self._earlier]
        decision = self._job.contract.terms.decision
        # An unlabelled case cannot break, so it does not stand in for the labelled ones.
        if any(case.expected is not None for case in selected) and decision:
            had_labels = any(case.passed is not None for case in found.baseline.cases)
            paired = [case for case in paired if case.passed is not None or not had_labels]
        way_out = _WAY_OUT if found.source == "pinned" else "`driftgate run --no-baseline` starts afresh"
        if not paired:
            raise DriftgateError(
                f"no case is the same as in the baseline {found.path}, so nothing could be compared; {way_out}"
            )
        if not self._is_enough(self._earlier):
            raise DriftgateError(
                f"the baseline {found.path} is older than the contract's regression gates or labels; {way_out}"
            )
        self.outcome.baseline_source, self.outcome.baseline_run_id = found.source, found.baseline.run_id
        self.outcome.baseline_path = str(found.path)

    def _is_enough(self, earlier: dict[str, Standing]) -> bool:
        if decision := self._job.contract.terms.decision:
            return keeps_enough(earlier.values(), self._settings, decision.all_labels)
        return self._job.is_recorded or keeps_latency(earlier.values(), self._settings)

    def _since(self, ref: str, now: list[Standing], *, required: bool) -> SinceRef | None:
        path = pinned_path(self._job.contract)
        commit = git(path.parent, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
        if commit is None and git(path.parent, "rev-parse", "--git-dir") is None:
            raise DriftgateError(f"--baseline-ref needs git; `git status` in '{path.parent}' says what is wrong")
        if commit is None:
            raise DriftgateError(f"git knows no commit '{ref}' here; in CI, fetch it first")
        if (data := git(path.parent, "show", f"{commit.decode().strip()}:./{path.name}")) is None:
            self.notices.append(f"{path.name} did not exist at {ref}.")
            return None
        if required and not path.exists():
            raise DriftgateError(f"{path} exists at {ref} and is missing here; restore it, or use --no-baseline")
        then = parse_baseline(data.decode("utf-8-sig", "replace"), f"{ref}:{path.name}").pair(now)
        accepted = {}
        for case_id, standing in self._earlier.items():
            was = then.earlier.get(case_id)
            if _asks_less(standing, was) or standing.accepted not in (None, was and was.accepted):
                accepted[case_id] = standing.accepted
        dropped = [case_id for case_id in then.earlier if required and case_id not in self._earlier]
        reasons = self._found.baseline.removed if self._found else {}
        removed = then.removed + dropped
        accepted |= {case_id: reasons[case_id] for case_id in removed if case_id in reasons}
        return SinceRef(ref, accepted, removed, then.edited)

    async def retest(self, examiner: Examiner, cases: Sequence[Case], results: Sequence[CaseResult]) -> None:
        """Give each result its standing in the baseline, and each failure its further tries."""
        for result in results:
            result.before = self._earlier.get(result.case_id)
        if self._found and self._found.baseline.judges != list(self._job.checklist.judge.engines):
            self.outcome.scores_compare = False
            self.notices.append("The baseline was scored by another judge, so only passes and failures are compared.")
        troubled = {
            case.id: result for case, result in zip(cases, results, strict=True) if self._deserves_more(case, result)
        }
        allowed = max(self._settings.max_broken_cases or 0, self._settings.warnings.max_broken_cases or 0)
        confirmed, enough = 0, max(ENOUGH_CONFIRMED, allowed + 1)

        async def try_again(first: Request) -> None:
            nonlocal confirmed
            if confirmed >= enough:
                return
            result = troubled[first.case.id]
            for repeat in range(len(result.trials), len(result.trials) + self._settings.retests):
                again = await examiner.examine(Request(first.case, first.labels, repeat))
                result.retests = [*result.retests, as_trial(again)]
                if again.verdict == "passed":
                    return
            confirmed += 1

        requests = [Request(case, examiner.contract.labels) for case in cases if case.id in troubled]
        # Those that would count as broken go first, so that other failures cannot use up their tries.
        requests.sort(key=lambda request: request.case.id not in self._earlier)
        await examiner.engine.for_each(try_again, requests, "asking failures again")
        if untried := sum(not result.retests for result in troubled.values()):
            self.notices.append(f"{untried:,} failures were not asked again, since {confirmed} were already confirmed.")

    def _deserves_more(self, case: Case, result: CaseResult) -> bool:
        job = self._job
        if (
            result.verdict not in ("failed", "errored")
            or result.ever_passed
            or case.critical
            or not self._settings.retests
        ):
            return False
        if job.is_recorded or (job.fills_gaps and case.output is not None):
            return False
        # With no allowance for errors, one has already decided the run.
        if result.error and not job.contract.terms.requirements.max_error_rate:
            return False
        failed_before = result.before and result.before.passed is False
        return not failed_before and not has_own_verdict(self._settings, is_decision=bool(job.contract.terms.decision))

    def next_baseline(self, record: RunRecord) -> Baseline | None:
        if not record.passed or record.provenance.partial:
            return None
        # A run that was compared with nothing may start a history, and may not replace one that still applies.
        last = None if self._options.baseline else last_passing(self._job.contract, self._job.project)
        if last and (earlier := last.baseline.pair(self._identified()).earlier) and self._is_enough(earlier):
            return None
        return handed_on(record, self._settings)
