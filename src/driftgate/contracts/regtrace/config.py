"""`regtrace.config.yaml`."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from driftgate.contracts import aspects
from driftgate.contracts.settings import Block, Count, Faults, NonNegative, Probability, Reader, Settings, Text
from driftgate.errors import suggest
from driftgate.files.documents import Document
from driftgate.files.text import read_text

CONFIG_FILES = ("regtrace.config.yaml", "regtrace.config.yml")
METRICS = ("factuality", "format", "tone", "regression")
Positive = Annotated[int, Meta(ge=1)]


class Lenient(Settings, frozen=True):
    """Regtrace drops keys that it does not know, so files in use have them. Gates are the exception."""

    tolerates_unknown = True
    # Misspelt, or indented under another block, these would be dropped with all their gates.
    never_misspelt: ClassVar[tuple[str, ...]] = ("quality_gates", "nfr_gates")


class ProjectInfo(Lenient, frozen=True):
    name: str = ""
    version: str = "1.0"
    description: str | None = None


class SetEntry(Lenient, frozen=True):
    path: Text
    alias: str | None = None
    enabled: bool = True
    weight: NonNegative = 1.0
    store_in_db: bool = True


class Factuality(Lenient, frozen=True):
    mode: Literal["strict", "lenient", "json_structural"] = "strict"
    claim_extraction_depth: Literal["shallow", "deep"] = "shallow"
    rag_faithfulness_only: bool = False


class SubChecks(aspects.SubChecks, frozen=True):
    tolerates_unknown = True


class Format(Lenient, frozen=True):
    sub_checks: SubChecks = SubChecks()
    length_tolerance: Probability = 0.2
    strict_json: bool = False


class SubDimensions(aspects.SubDimensions, frozen=True):
    tolerates_unknown = True


class Tone(Lenient, frozen=True):
    tone_profile: str | None = None
    sub_dimensions: SubDimensions = SubDimensions()
    sub_dimension_weights: dict[str, NonNegative] = {}

    def faults(self) -> Faults:
        yield from _unknown("sub_dimension_weights", self.sub_dimension_weights, SubDimensions.__struct_fields__)


class Regression(Settings, frozen=True):
    enabled: bool = True
    baseline_strategy: Literal["last_passing", "pinned"] = "last_passing"
    pinned_run_id: str | None = None
    tolerance: Probability = 0.05
    critical_threshold: Probability = 0.15
    metric_tolerances: dict[str, NonNegative] = {}
    exclude_new_test_cases: bool = True
    branch_aware: bool = True
    fallback_baseline: str = "main"

    def faults(self) -> Faults:
        yield from _unknown("metric_tolerances", self.metric_tolerances, METRICS)
        if self.baseline_strategy == "pinned" and not self.pinned_run_id:
            yield "pinned_run_id", "missing; the strategy is 'pinned'"


class Metrics(Lenient, frozen=True):
    never_misspelt = (*Lenient.never_misspelt, "default_threshold", "regression")
    enabled: list[str] = msgspec.field(default_factory=lambda: list(METRICS))
    default_threshold: Probability = 0.7
    # Every metric has this same weight, so it cancels out of a case's score.
    default_weight: NonNegative = 1.0
    factuality: Factuality = Factuality()
    format: Format = Format()
    tone: Tone = Tone()
    regression: Regression = Regression()

    def faults(self) -> Faults:
        for name in self.enabled:
            if name not in METRICS:
                yield "enabled", f"unknown metric '{name}'; {suggest(name, METRICS)}"


class Provider(Lenient, frozen=True):
    provider: Literal["openai", "anthropic", "gemini", "groq", "ollama"]
    model: Text
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    max_tokens: Positive = 4096
    timeout_ms: Positive = 30_000
    retry_attempts: Count = 3
    local_endpoint: str | None = None

    def as_backend(self) -> dict[str, Any]:
        limits = {"timeout_s": min(self.timeout_ms / 1000, 600), "max_retries": min(self.retry_attempts, 20)}
        same = {key: getattr(self, key) for key in ("provider", "model", "temperature", "max_tokens")}
        return same | limits | {"url": self.local_endpoint or None}


class Judge(Lenient, frozen=True):
    primary: Provider
    fallback: Provider | None = None


class Run(Lenient, frozen=True):
    concurrency: Annotated[int, Meta(ge=1, le=256)] = 4


class QualityGates(Settings, frozen=True):
    suite_score_minimum: Probability = 0.7
    metric_score_minimums: dict[str, NonNegative] = {}
    max_failed_test_cases: Count = 0
    max_low_confidence_ratio: Probability = 0.1
    regression_gate: bool = True

    def faults(self) -> Faults:
        yield from _unknown("metric_score_minimums", self.metric_score_minimums, METRICS)


class NfrGates(Settings, frozen=True):
    max_latency_ms: Positive | None = None
    max_cost_usd: NonNegative | None = None
    min_coverage: Probability | None = None


class Output(Lenient, frozen=True):
    run_history_limit: Positive = 50
    default_format: Literal["terminal", "json", "markdown"] = "terminal"
    explain_by_default: bool = False
    color: Literal["auto", "always", "never"] = "auto"
    ci_mode_auto_detect: bool = True
    report_path: str | None = None


class Database(Lenient, frozen=True):
    enabled: bool = False
    path: str = ".regtrace/regtrace.db"


class Storage(Lenient, frozen=True):
    db: Database = Database()


class Config(Lenient, frozen=True):
    never_misspelt = (*Lenient.never_misspelt, "metrics", *QualityGates.__struct_fields__, *NfrGates.__struct_fields__)
    project: ProjectInfo = ProjectInfo()
    golden_sets: list[SetEntry] = []
    metrics: Metrics = Metrics()
    judge: Judge | None = None
    generator: Provider | None = None
    run: Run = Run()
    quality_gates: QualityGates = QualityGates()
    nfr_gates: NfrGates | None = None
    output: Output = Output()
    storage: Storage | None = None


class Regtrace(msgspec.Struct, frozen=True):
    """A config and its file. Without a file, the defaults."""

    config: Config
    root: Block
    path: Path | None
    notices: list[str]

    def weight_of(self, golden_set: str | None) -> float:
        folder = self.path.parent if self.path else Path()
        return next((entry.weight for entry in self.config.golden_sets if str(folder / entry.path) == golden_set), 1.0)

    @classmethod
    def defaults(cls) -> "Regtrace":
        return cls(Config(), Block({}, Document("regtrace.config.yaml", {}), ()), None, [])


def _unknown(block: str, given: dict[str, float], names: tuple[str, ...]) -> Faults:
    return ((f"{block}.{name}", f"unknown name; {suggest(name, names)}") for name in given if name not in names)


def read_config(path: Path) -> Regtrace:
    reader, file = Reader(), read_text(path)
    document = Document.parse(file)
    root = reader.root_of(document)
    config, unread = reader.read_partly(root, Config)
    if "golden_sets" not in unread and not any(entry.enabled for entry in config.golden_sets):
        reader.refuse(root, "no golden set is enabled, so nothing would be measured", "golden_sets")
    reader.finish()
    return Regtrace(config, root, path, file.notices + reader.notices)
