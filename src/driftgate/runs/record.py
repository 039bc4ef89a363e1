"""The run record: DecGuard's report, widened to text answers, with a run id, provenance and intervals."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from driftgate.contracts.contract import Contract, EvaluationSettings, Kind
from driftgate.contracts.decisions import Policy
from driftgate.contracts.distributions import select
from driftgate.contracts.gates import Gates
from driftgate.errors import DriftgateError
from driftgate.files.json_stream import Large
from driftgate.runs.checks import Check, Status
from driftgate.runs.metrics import Metrics, Question
from driftgate.runs.pairs import PropertyRun
from driftgate.runs.regression_record import RegressionOutcome
from driftgate.runs.results import CaseResult, DecisionResult
from driftgate.stats.intervals import Estimate
from driftgate.version import __version__

FORMAT_VERSION = 1
MAX_SHARDS = 10_000
# The DecGuard release whose documents ours extend.
DECGUARD_VERSION = "0.1.1"


def now(timespec: str = "seconds") -> str:
    return datetime.now(UTC).isoformat(timespec=timespec)


class ContractInfo(msgspec.Struct):
    name: str
    type: Kind
    labels: list[str]
    schema_version: str
    hash: str
    path: str | None
    # Of the contract's evaluators; stored verdicts say nothing about other ones.
    evaluators_hash: str | None = None
    # A golden set's.
    version: str | None = None

    @classmethod
    def of(cls, contract: Contract) -> "ContractInfo":
        terms = contract.terms
        labels = terms.decision.all_labels if terms.decision else []
        path = str(contract.path) if contract.path else None
        return cls(
            contract.name,
            terms.kind,
            labels,
            terms.schema_version,
            contract.digest,
            path,
            contract.evaluators_digest,
            contract.origin.version if contract.origin else None,
        )

    def result_of(self, case_id: str, answer: dict[str, float] | str, latency_ms: float = 0.0) -> DecisionResult:
        """For an answer that no backend has just given: a baseline's, or a stand-in."""
        odds = {label: answer.get(label, 0.0) for label in self.labels} if isinstance(answer, dict) else None
        selected = select(odds) if odds else str(answer)
        return DecisionResult(
            case_id=case_id,
            decision=self.name,
            decision_type=self.type,
            labels=self.labels,
            probabilities=odds,
            selected=selected,
            confidence=odds[selected] if odds else None,
            backend="",
            provider="",
            model=None,
            model_version=None,
            latency_ms=latency_ms,
            metadata={},
        )


class DatasetInfo(msgspec.Struct):
    path: str | None
    hash: str
    n_cases: int = 0
    n_labeled: int = 0


class BackendInfo(msgspec.Struct):
    name: str
    provider: str
    model: str | None
    model_version: str | None
    details: dict[str, Any]


class Health(msgspec.Struct):
    status: Literal["ok", "unknown", "unhealthy"]
    detail: str | None


class Calls(msgspec.Struct):
    """Where the answers came from."""

    asked: int = 0
    retries: int = 0
    resumed: int = 0
    cached: int = 0


class Shard(msgspec.Struct):
    """The part of a run that a record holds, and what `merge` needs to know of the whole."""

    index: Annotated[int, msgspec.Meta(ge=1)]
    count: Annotated[int, msgspec.Meta(ge=1, le=MAX_SHARDS)]
    all_cases: Annotated[int, msgspec.Meta(ge=1)]
    # Of their ids, in order.
    all_cases_hash: str
    # Of all that the answers of the backend, the judge and the paraphraser depend on.
    backends_hash: str
    whole_is_partial: bool
    # Those that do not follow from the answers.
    notices: list[str]


class Provenance(msgspec.Struct):
    started_at: str | None = None
    duration_ms: float = 0.0
    calls: Calls = msgspec.field(default_factory=Calls)
    # It did not cover exactly the contract's own cases: some by tag or shard, or those of another file.
    partial: bool = False
    tags: list[str] = []
    commit: str | None = None
    branch: str | None = None
    trigger: Literal["cli", "ci", "watch"] = "cli"
    # By the name of each judge that was set up.
    judges: dict[str, Calls] = {}
    shard: Shard | None = None


class Failure(msgspec.Struct, gc=False):
    case_id: str
    kind: Literal["mismatch", "error"]
    input: Any
    expected: Any
    selected: str | None
    confidence: float | None
    error: str | None


class Verdicted(Large, kw_only=True):
    """What every document that ends in a verdict begins with. Those that DecGuard wrote have no `format_version`."""

    format_version: int | None = None
    driftgate_version: str | None = None
    decguard_version: str = DECGUARD_VERSION
    created_at: str = msgspec.field(default_factory=now)
    status: Status | Literal["error"] = "fail"
    exit_code: int = 1
    # Things worth knowing that do not change the verdict.
    notices: list[str] = []

    @property
    def passed(self) -> bool:
        """True unless a requirement failed."""
        return self.exit_code == 0

    def __bool__(self) -> bool:
        """`assert driftgate.test(...)` must not pass for a run that failed."""
        return self.passed

    def conclude(self, status: Status | Literal["error"]) -> None:
        self.status = status
        self.exit_code = {"fail": 1, "error": 2}.get(status, 0)


Document = TypeVar("Document", bound=Verdicted)


def stamp(document: Document) -> Document:
    """Mark a document as written by this version."""
    document.format_version, document.driftgate_version = FORMAT_VERSION, __version__
    return document


class RunRecord(Verdicted, kw_only=True):
    """One contract's run. `results` holds the answers; metrics, checks and status are derived from them."""

    report_version: Literal["0.1"] = "0.1"
    run_id: str | None = None
    mode: Literal["test", "fuzz", "all"] = "test"
    contract: ContractInfo
    dataset: DatasetInfo
    backend: BackendInfo
    health: Health | None
    provenance: Provenance = msgspec.field(default_factory=Provenance)
    evaluation: EvaluationSettings
    requirements: Gates
    warnings: Gates
    policy: Policy | None = None
    metrics: Metrics = msgspec.field(default_factory=Metrics)
    intervals: dict[str, Estimate] = {}
    checks: list[Check] = []
    regression: RegressionOutcome | None = None
    failures: list[Failure] = []
    results: list[CaseResult]
    properties: PropertyRun | None = None

    @property
    def question(self) -> Question:
        is_free = self.backend.provider in ("recorded", "mock")
        return Question(self.contract.labels, self.contract.type == "score", self.evaluation, self.policy, is_free)

    def __repr__(self) -> str:
        failed = "".join(f"; {check.message}" for check in self.checks if check.status == "fail")
        return f"<RunRecord {self.contract.name}: {self.status}{failed}>"


def require_same_question(first: ContractInfo, second: ContractInfo, which: str) -> None:
    for field in ("name", "type", "labels"):
        if (one := getattr(first, field)) != (other := getattr(second, field)):
            raise DriftgateError(f"{which} do not match: the {field} is {one!r} in one and {other!r} in the other")
